"""DuckDB helpers for writes, diffs and merges: a spilling engine, streams, and SQL pieces."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import FileScanTask

from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, LimitError
from corrie.formats import Reading
from corrie.sql import Engine, literal
from corrie.sql.engine import Deadline
from corrie.sql.names import quote
from corrie.warehouse.iceberg.datafiles import ROW_GROUP_ROWS
from corrie.warehouse.iceberg.snapshots import live_rows
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.scan.statements import POSITION_COLUMN

_BATCH_ROWS = ROW_GROUP_ROWS // 4
_BATCH_BYTES = 16 << 20

T = TypeVar("T")


def with_engine(
    connection: Connection,
    work: Callable[[Engine], T],
    server_seconds: float | None = None,
    deadline: Deadline | None = None,
) -> T:
    """Run `work` in an engine that spills to disk early, so that memory does not grow with rows.

    What cannot spill, such as very wide rows, is done again with more memory. A server stops
    the work after `server_seconds`, or at the `deadline` of a larger work.
    """
    deadline = deadline or Deadline(server_seconds if connection.serves_caller else None)
    threads = min(os.cpu_count() or 1, 4)
    memory = f"{max(threads, 2) * 128}MB"
    try:
        with Engine(connection, deadline, threads=threads, memory_limit=memory) as lean:
            return work(lean)
    except LimitError:
        deadline.check()
        capped = {"memory_limit": f"{connection.settings.sql_memory_bytes}B"}
        with Engine(connection, deadline, **(capped if connection.serves_caller else {})) as roomy:
            return work(roomy)


def stream(relation: duckdb.DuckDBPyRelation, rows: int = _BATCH_ROWS) -> Iterator[pa.Table]:
    """A result in pieces. The engine can run nothing else until the last is taken."""
    try:
        for batch in relation.to_arrow_reader(rows):
            yield pa.Table.from_batches([batch])
    except OSError as error:
        # Past its first rows, DuckDB's own error arrives through Arrow's stream.
        raise duckdb.Error(str(error)) from error


def read_file(
    engine: Engine, table: StoredTable, task: FileScanTask, *, origin: bool = False
) -> Iterator[pa.Table]:
    """The live rows of one data file, in pieces of about the same size whatever their width."""
    width = task.file.file_size_in_bytes // max(task.file.record_count, 1) + 1
    rows = min(max(_BATCH_BYTES // width, 16), _BATCH_ROWS)
    live = scan_table(engine, table, [task], origin=origin)
    for piece in stream(
        live.order(POSITION_COLUMN) if origin and task.delete_files else live, rows
    ):
        engine.deadline.check()
        yield piece


def read_files(
    engine: Engine, table: StoredTable, tasks: Iterable[FileScanTask]
) -> Iterator[pa.Table]:
    for task in tasks:
        yield from read_file(engine, table, task)


def spool(engine: Engine, view: str, reading: Reading, key: Sequence[str]) -> None:
    """Copy an input to local disk as a view, and refuse duplicate keys. A retry reuses it."""
    path = engine.scratch / f"{view}.parquet"
    if path.exists():
        return
    with pq.ParquetWriter(path, reading.schema, store_schema=False) as writer:
        for batch in reading.batches():
            writer.write_batch(batch, ROW_GROUP_ROWS)
    source = f"read_parquet({literal(str(path))}, hive_partitioning = false)"
    engine.db.execute(f"CREATE VIEW {view} AS FROM {source}")
    repeated = f"(SELECT {column_list(key)} FROM {view} GROUP BY ALL HAVING count(*) > 1)"
    if example := show_key(engine, repeated, key):
        raise InvalidInputError(
            f"The input has duplicate keys, such as {example} ({count(engine, repeated):,} in "
            "all). Keep one row for each key, or add a column to the key. Nothing was written."
        )


def count(engine: Engine, source: str) -> int:
    """The number of rows of `FROM source`."""
    return engine.db.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0]


def row_count(engine: Engine, table: StoredTable, where: str | None = None) -> int:
    """Of all rows, from the metadata alone, unless another engine has left delete files."""
    if not where and not table.delete_files():
        return sum(map(live_rows, table.manifests()))
    rows = scan_table(engine, table, columns=[], where=where, origin=True)
    return rows.count("*").fetchall()[0][0]


def column_list(names: Iterable[str], alias: str | None = None) -> str:
    return ", ".join(f"{alias}.{quote(name)}" if alias else quote(name) for name in names)


def null_safe_equal(names: Iterable[str], left: str, right: str) -> str:
    """A join condition under which NULL equals NULL, so that a row with one can be replaced."""
    return " AND ".join(f"{left}.{n} IS NOT DISTINCT FROM {right}.{n}" for n in map(quote, names))


def show_key(engine: Engine, source: str, key: Sequence[str]) -> str | None:
    """The key of the first row of `FROM source`, for a message."""
    texts = ", ".join(f"{quote(name)}::VARCHAR" for name in key)
    for row in engine.db.execute(f"SELECT {texts} FROM {source} LIMIT 1").fetchall():
        values = ("NULL" if value is None else value[:80] for value in row)
        return ", ".join(f"{name}={value}" for name, value in zip(key, values, strict=True))
    return None
