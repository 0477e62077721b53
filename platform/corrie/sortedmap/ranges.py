"""A map's objects: ranges of rows, and the roots that list them. Both are Parquet files."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import cachetools
import pyarrow as pa
import pyarrow.parquet as pq

from corrie.errors import CorruptDataError, NotFoundError, check_format
from corrie.sortedmap import canonical
from corrie.storage.store import Store

FORMAT_VERSION = 1
# Clients write these objects too, so none may decode to more than this.
_MOST_DECODED = 8 * canonical.MOST_BYTES
_ROOT = pa.schema(
    [
        ("first", pa.string()),
        ("last", pa.string()),
        ("rows", pa.int64()),
        ("digest", pa.string()),
        ("key", pa.string()),
        ("size", pa.int64()),
    ]
)

_ADDED = {b"corrie.added": b""}

Row = dict[str, Any]

_cache = cachetools.LRUCache[tuple[str, str], pa.Table](64 * 2**20, lambda table: table.nbytes)
_lock = threading.Lock()


class Range(NamedTuple):
    """A root's entry: the bounds, count and digest of some rows, and the object that has them."""

    first: str
    last: str
    rows: int
    digest: str
    key: str
    size: int


class RangeWriter:
    """Stores ranges under one write's own prefix, so that it can overwrite no shared object.

    It stores equal rows once, also for several maps.
    """

    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self._written: dict[str, Range] = {}

    @property
    def keys(self) -> list[str]:
        """The objects that it has stored."""
        return [range.key for range in self._written.values()]

    def write(self, rows: pa.Table, known: Sequence[Range] = ()) -> Range:
        """The range with these rows, which may be one of the `known`."""
        digest = canonical.digest(rows)
        if found := self._written.get(digest) or {r.digest: r for r in known}.get(digest):
            return found
        key, data, keys = f"{self._prefix}{digest[:32]}.parquet", _encode(rows), rows.column(0)
        self._store.put(key, data)
        stored = Range(keys[0].as_py(), keys[-1].as_py(), len(rows), digest, key, len(data))
        _remember(self._store, stored, rows.take(pa.arange(0, len(rows))))  # a slice keeps it all
        return self._written.setdefault(digest, stored)


def added_column(name: str, type: pa.DataType) -> pa.Field:
    """A column at the end of a schema that earlier ranges lack. It is NULL in their rows."""
    return pa.field(name, type, metadata=_ADDED)


def read(store: Store, range: Range, schema: pa.Schema) -> pa.Table:
    """A range's rows, from memory if they are there."""
    with _lock:
        rows = _cache.get((store.uri(range.key), range.digest))
    if rows is None:
        _remember(store, range, rows := fetch(store, range, schema))
    return rows


def fetch(store: Store, range: Range, schema: pa.Schema) -> pa.Table:
    """A range's rows from the store, checked against its digest."""
    rows = _decode(store, range.key, schema)
    if canonical.digest(rows) != range.digest:
        raise _damaged(range.key)
    for column in list(schema)[rows.num_columns :]:
        rows = rows.append_column(column, pa.nulls(len(rows), column.type))
    return rows


def write_root(store: Store, key: str, ranges: Sequence[Range]) -> None:
    columns = list(zip(*ranges, strict=True)) or [()] * len(_ROOT)
    store.put(key, _encode(pa.table(columns, _ROOT)))


def read_root(store: Store, key: str) -> tuple[Range, ...]:
    table = _decode(store, key, _ROOT)
    if any(column.null_count for column in table.columns):
        raise _damaged(key)
    return tuple(map(Range, *table.to_pydict().values()))


def drop_cache() -> None:
    with _lock:
        _cache.clear()


def _remember(store: Store, range: Range, rows: pa.Table) -> None:
    with _lock:
        _cache[store.uri(range.key), range.digest] = rows


def _encode(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Without dictionaries, the footer's sizes bound what a reader must hold.
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(sink, rows.schema, compression="zstd", **options) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata({"corrie.sortedmap": str(FORMAT_VERSION)})
    return sink.getvalue().to_pybytes()


def _decode(store: Store, key: str, schema: pa.Schema) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(store.get(key)))
        found = int((file.metadata.metadata or {})[b"corrie.sortedmap"])
        check_format(f"The list {key}", found, FORMAT_VERSION)
        if file.schema_arrow.names == (first := [f.name for f in schema if f.metadata != _ADDED]):
            schema = pa.schema(map(schema.field, first))
        if not _is_bounded(file.metadata) or file.schema_arrow != schema:
            raise _damaged(key)
        rows = pa.table(file.read(use_threads=False).columns, schema)
        rows.validate(full=True)
    except (NotFoundError, pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise _damaged(key) from error
    return rows


def _is_bounded(file: pq.FileMetaData) -> bool:
    groups = map(file.row_group, range(file.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    decoded = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    return decoded <= _MOST_DECODED and all({*c.encodings} <= {"PLAIN", "RLE"} for c in chunks)


def _damaged(key: str) -> CorruptDataError:
    return CorruptDataError(f"{key} is missing or damaged. Run `corrie fsck`.")
