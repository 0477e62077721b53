"""An Iceberg table as a DuckDB relation: for callers' SQL, and for Corrie's own reads."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import accumulate

import duckdb
import pyarrow as pa
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table import FileScanTask

from corrie.catalog.kind import Columns, Fetch, Filters
from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.sql import Engine, check_expression, planner
from corrie.sql.database import translate
from corrie.sql.names import quote, quote_table, split_name
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.mapping import columns_of, layout_of
from corrie.warehouse.scan.pruning import matching
from corrie.warehouse.scan.statements import (
    FILE_COLUMN,
    POSITION_COLUMN,
    ROW_COLUMN,
    Column,
    LocalFile,
    scan_sql,
)


class NumberedEntry(Entry):
    """A table that SQL reads with one more column, `corrie_row`: the number of each row."""


class IcebergScan:
    """The `Scan` of a table, or of some of its files. A plan is a list of file scan tasks."""

    def __init__(self, table: StoredTable, tasks: Sequence[FileScanTask] | None = None) -> None:
        self._table, self._tasks = table, tasks

    @cached_property
    def _columns(self) -> tuple[Column, ...]:
        return columns_of(self._table.metadata)

    def columns(self) -> Columns:
        columns = {c.id: (c.name, c.type) for c in self._columns}
        if isinstance(self._table.entry, NumberedEntry):
            columns[self._table.metadata.last_column_id + 1] = ROW_COLUMN, "BIGINT"
        return columns

    def files(self) -> dict[str, int]:
        return {task.file.file_path: task.file.file_size_in_bytes for task in self.plan([[]])}

    def plan(self, filters: Filters) -> list[FileScanTask]:
        if self._tasks is None:
            self._tasks = self._table.tasks()
        return matching(self._table.metadata, self._tasks, filters)

    def select(
        self,
        plan: Sequence[FileScanTask],
        columns: Collection[int] | None,
        fetch: Fetch,
        origin: bool = False,
    ) -> str:
        table, data = self._table, [task.file for task in plan]
        deletes = {file for task in plan for file in task.delete_files}
        for file in (*data, *deletes):
            by_equality = file.content == DataFileContent.EQUALITY_DELETES
            if by_equality or file.file_format != FileFormat.PARQUET:
                raise InvalidInputError(
                    f"Cannot read {table.name}: {file.file_path} is not a Parquet file of rows "
                    "or of position deletes. Rewrite it with the engine that wrote it."
                )
        paths = fetch(table.store, {f.file_path: f.file_size_in_bytes for f in data}, columns)
        paths |= fetch(table.store, {f.file_path: f.file_size_in_bytes for f in deletes}, None)
        schema, numbered = self._columns, isinstance(table.entry, NumberedEntry)
        every = table.tasks() if numbered else []
        starts = dict(zip((task.file.file_path for task in every), first_rows(every), strict=False))
        local = [
            LocalFile(
                task.file.file_path,
                str(paths[task.file.file_path]),
                task.file.record_count,
                layout_of(table.metadata, schema, task.file, paths[task.file.file_path]),
                tuple(str(paths[file.file_path]) for file in task.delete_files),
                starts.get(task.file.file_path, 0),
            )
            for task in plan
        ]
        return scan_sql(schema, local, origin=origin, numbered=numbered)


def first_rows(tasks: Sequence[FileScanTask]) -> list[int]:
    """The number of each file's first row, and last that of the first new row."""
    return list(accumulate((task.file.record_count for task in tasks), initial=0))


def scan_table(
    engine: Engine,
    table: StoredTable,
    tasks: Sequence[FileScanTask] | None = None,
    *,
    columns: Iterable[str] | None = None,
    where: str | None = None,
    origin: bool = False,
) -> duckdb.DuckDBPyRelation:
    """A table's live rows in its present schema, or those of some of its files.

    They come in file order unless delete files apply. `origin` adds the columns
    `corrie_file`, the file's URL, and `corrie_pos`, the row's position in it.
    """
    tasks, alias = prune(table, where, tasks), split_name(table.name)[1]
    condition = check_expression(where) if where else None
    ids = None
    if columns is not None:
        columns = list(columns)
        read = {name.lower() for name in columns} | (condition.columns if condition else set())
        whole_row = condition and alias in condition.columns
        ids = {f.field_id for f in table.schema.fields if whole_row or f.name.lower() in read}
    engine.deadline.check()
    rows = engine.db.sql(IcebergScan(table).select(tasks, ids, engine.fetch, origin))
    if condition:
        rows = rows.set_alias(alias).filter(condition.sql)
    if columns is not None:
        extra = (FILE_COLUMN, POSITION_COLUMN) if origin else ()
        rows = rows.project(", ".join(map(quote, (*columns, *extra))))
    return rows


def prune(
    table: StoredTable, where: str | None, tasks: Sequence[FileScanTask] | None = None
) -> list[FileScanTask]:
    """The files of a table, in their order, that may hold rows for which `where` is true."""
    scan = IcebergScan(table, tasks)
    if not where or (condition := check_expression(where)).tables:
        return scan.plan([[]])
    query = f"SELECT 1 FROM {quote_table(table.name)} WHERE {condition.sql}"
    try:
        pushed = planner.plan(query, None, {table.name: scan.columns()})
    except duckdb.Error as error:
        raise translate(error) from error
    return scan.plan(pushed[table.name].filters)


def selected(table: StoredTable, columns: str | Sequence[str] | None) -> list[str]:
    """The table's own spelling of these columns; by default, all of them."""
    if columns is None:
        return table.arrow_schema.names
    return [field.name for field in schemas.columns(table.schema, columns, table.name)]


def to_arrow(
    connection: Connection,
    table: StoredTable,
    columns: str | Sequence[str] | None,
    where: str | None,
    limit: int | None,
) -> pa.Table:
    names = selected(table, columns)
    with Engine(connection) as engine:
        relation = scan_table(engine, table, columns=names, where=where)
        rows = (relation if limit is None else relation.limit(limit)).to_arrow_table()
    return schemas.fit(rows, pa.schema(map(table.arrow_schema.field, names)))
