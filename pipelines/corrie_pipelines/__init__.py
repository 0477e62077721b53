"""Long work on a lake: syncing documents, evaluating a corpus, tracked runs and flows."""

import lazy_loader

# The public names are in __init__.pyi. Each loads at its first use, since some take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
