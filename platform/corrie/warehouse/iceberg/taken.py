"""The record of what a table has taken in: a sorted map beside its data, a row for each file.

The lineage holds only the location of the map's root, so the metadata does not grow with it.
"""

import uuid
from collections.abc import Iterable

import pyarrow as pa

from corrie.sortedmap import Edit, RangeWriter, SortedMap
from corrie.storage.store import Store
from corrie.warehouse.iceberg.fileio import TableIO, Uploads

# In place of a file's location, the key of a cursor's row.
CURSOR = "cursor:"

_SCHEMA = pa.schema(
    {
        "location": pa.string(),
        # While the stamp is the same, the file need not be read to compare its digest.
        "stamp": pa.string(),
        "digest": pa.string(),
        # The import that last took it in, and how many have.
        "load": pa.string(),
        "loads": pa.int64(),
        # Whether that import meant its rows to be added only once.
        "once": pa.bool_(),
    }
)


def read(store: Store, root: str | None) -> SortedMap:
    if root is None:
        return SortedMap(store, _SCHEMA)
    io = TableIO(store)
    found = SortedMap.open(store, _SCHEMA, io.key(root))
    for range in found.ranges:
        io.key(store.uri(range.key))
    return found


def write(before: SortedMap, edits: Iterable[Edit], uploads: Uploads) -> str:
    """Store the map after these edits, which are in order, and return its root."""
    store, root = uploads.store, f"taken/root-{uuid.uuid4().hex}.parquet"
    after = before.apply(edits, RangeWriter(store, f"{store.prefix}taken/"))
    SortedMap(store, _SCHEMA, after.ranges).save(store.prefix + root)
    return uploads.location(root)
