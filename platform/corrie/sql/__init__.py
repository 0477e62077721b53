"""Read-only SQL through DuckDB, over every kind of entry that declares a `Kind.scan`.

A query is checked (`syntax`), its names are resolved (`relations`), and it is planned over empty
tables (`planner`). The files that it needs come through the disk cache (`cache`, `sparse`) and
become views (`binding`). It runs in this process (`engine`) or, on a server, in a worker under
limits (`worker_pool`, `worker`).
"""

import lazy_loader

# A worker needs no catalog, and starts much sooner without it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
