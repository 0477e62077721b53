"""A table or a packed dataset as a Ray dataset, which workers read straight from the store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.executors import worker_credentials
from corrie.formats.scan import RowFilter, ScanFile, TableScan
from corrie.storage import layout
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store
from corrie.training.loader.batch_source import coalesce
from corrie.training.loader.pins import PIN_SECONDS
from corrie.training.readers.rowgroups import ParquetFile
from corrie.training.shards.manifest import Manifest
from corrie.training.shards.rows import checked, fields_in


@dataclass(frozen=True)
class _Piece:
    """One file or shard. `rows` is None where only reading it can tell."""

    read: Callable[[], Iterator[pa.Table]]
    rows: int | None
    bytes: int


class _Datasource(ray.data.Datasource):
    def __init__(self, schema: pa.Schema, pieces: list[_Piece]) -> None:
        super().__init__()
        self._schema, self._pieces = schema, pieces

    def get_name(self) -> str:
        return "Corrie"

    def estimate_inmemory_data_size(self) -> int:
        return sum(piece.bytes for piece in self._pieces)

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        empty = _Piece(partial(iter, [self._schema.empty_table()]), 0, 0)
        return [
            ray.data.ReadTask(
                piece.read,
                BlockMetadata(piece.rows, piece.bytes, exec_stats=None),
                schema=self._schema,
            )
            for piece in self._pieces or [empty]
        ]


def of_table(
    connection: Connection, scan: TableScan, fit: Callable[[pa.Table], pa.Table]
) -> ray.data.Dataset:
    """`fit` gives rows their final types. It and the scan's filter travel to the workers."""
    store = _pinned_store(connection, scan.entry, scan.commit)
    read = partial(_read_file, store, scan.schema, scan.columns, scan.filter, fit)
    schema = fit(scan.schema.empty_table().select(scan.columns)).schema
    pieces = [_Piece(partial(read, file), None, file.size) for file in scan.files]
    return ray.data.read_datasource(_Datasource(schema, pieces))


def of_samples(
    connection: Connection,
    entry: Entry,
    commit: str,
    manifest: Manifest,
    index: pa.Table,
    attributes: Mapping[str, pa.ChunkedArray],
) -> ray.data.Dataset:
    """The samples of `index`, which is in stored order: key, fields, label and `attributes`."""
    store = _pinned_store(connection, entry, commit)
    fields = dict.fromkeys(manifest.fields, pa.large_binary())
    known = pa.table({"label": index["label"], **attributes})
    schema = pa.schema([("key", pa.large_string()), *fields.items(), *known.schema])
    numbers, pieces = index["shard"].to_numpy(), []
    for start, end in pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)), len(numbers)]):
        # A slice would be pickled with the whole index.
        rows, rest = (table.take(np.arange(start, end)) for table in (index, known))
        read = partial(_read_shard, store, manifest.shards[numbers[start]].key, rows, rest, schema)
        pieces.append(_Piece(read, len(rows), int(rows["length"].to_numpy().sum())))
    return ray.data.read_datasource(_Datasource(schema, pieces))


def _pinned_store(connection: Connection, entry: Entry, commit: str) -> Store:
    """Reads this entry alone. Each renewal of its keys also renews the commit's pin."""
    pin = None

    def renew() -> Credentials:
        nonlocal pin
        keys = connection.storage.vendor.read(entry.kind, entry.id)
        pin = connection.catalog.pin(commit, PIN_SECONDS, pin)
        return keys

    return worker_credentials.lend(Store(renew(), layout.prefix(entry.kind, entry.id), renew))


def _read_file(
    store: Store,
    schema: pa.Schema,
    columns: Sequence[str],
    row_filter: RowFilter | None,
    fit: Callable[[pa.Table], pa.Table],
    file: ScanFile,
) -> Iterator[pa.Table]:
    parquet = ParquetFile(store, file, schema)
    needed = list(dict.fromkeys([*columns, *(row_filter.columns if row_filter else ())]))
    for group in range(parquet.metadata.num_row_groups):
        rows = parquet.read(group, needed, store.get_range)
        if len(deleted := parquet.deleted(group)):
            rows = rows.take(np.delete(np.arange(len(rows)), deleted))
        if row_filter:
            rows = rows.filter(row_filter.keeps(rows.select(row_filter.columns)))
        yield fit(rows.select(columns))


def _read_shard(
    store: Store, key: str, index: pa.Table, rest: pa.Table, schema: pa.Schema
) -> Iterator[pa.Table]:
    starts = index["offset"].to_numpy()
    ends = starts + index["length"].to_numpy()
    fields: dict[str, list[bytes | None]] = {
        name: [] for name in schema.names[1 : -rest.num_columns]
    }
    for run in coalesce(starts, ends):
        content = store.get_range(key, int(starts[run][0]), int(ends[run][-1]))
        for row in index[run].to_pylist():
            record = content[row["offset"] - starts[run][0] :][: row["length"]]
            for name, value in fields_in(checked(record, row, key), row, fields).items():
                fields[name].append(value)
    yield pa.table([index["key"], *fields.values(), *rest.columns], schema=schema)
