"""The LanceDB table of a corpus's chunks, with its vector and full-text indexes."""

import os

# Lance warns of each empty partition whenever it extends an index.
os.environ.setdefault("LANCEDB_LOG", "error")
