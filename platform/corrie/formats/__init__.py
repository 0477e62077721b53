"""The table importer: reads files as people save them, and data frames, into Arrow batches.

`sources` finds the files, and `readers` opens each as a `Part`. `schema_inference` passes over
all the text once, for `inference` to find each column's type, and `reading` passes again to give
the rows. `databases` makes frames of a query. `encoding` turns bytes into text, for documents too.
"""

import lazy_loader

# A document's parser needs only `encoding`, and starts much sooner without Arrow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
