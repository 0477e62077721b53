"""A table as a list of Parquet files and a row filter, for the training loader and Ray Data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import FileScanTask
from pyiceberg.transforms import IdentityTransform

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.formats.scan import RowFilter, ScanFile, TableScan
from corrie.sql import check_expression
from corrie.sql.database import open_database, translate
from corrie.sql.names import split_name
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable, find
from corrie.warehouse.scan.reading import prune, selected
from corrie.warehouse.scan.splitting import Split
from corrie.warehouse.write import rowwise


def scan(
    checkout: Checkout,
    name: str,
    columns: Sequence[str] | None,
    filter: str | None,
    split: Split | None = None,
) -> TableScan:
    """Plan the read. The plan holds no connection or keys, so it can go to another machine."""
    checkout = checkout.frozen()
    table = find(checkout, name)
    where = split.condition(filter) if split else filter
    tasks = prune(table, where)
    deleted = _deleted_positions(table, tasks)
    files = (
        ScanFile(
            table.io.key(task.file.file_path),
            task.file.file_size_in_bytes,
            deleted.get(task.file.file_path, ()),
            _constants(table, task),
        )
        for task in tasks
    )
    return TableScan(
        table.entry,
        checkout.state().commit,
        schema_to_pyarrow(table.schema),
        tuple(selected(table, columns)),
        tuple(files),
        _row_filter(table, where) if where else None,
        str(split or ""),
        filter or "",
    )


def _deleted_positions(table: StoredTable, tasks: Sequence[FileScanTask]) -> dict[str, list[int]]:
    """For each data file, the positions of the rows that delete files take out."""
    positions: dict[str, set[int]] = {}
    for file in {file for task in tasks for file in task.delete_files}:
        content = pa.BufferReader(table.io.read(file.file_path))
        deletes = pq.ParquetFile(content).read(["file_path", "pos"])
        for group in deletes.group_by("file_path").aggregate([("pos", "list")]).to_pylist():
            positions.setdefault(group["file_path"], set()).update(group["pos_list"])
    return {path: sorted(found) for path, found in positions.items()}


def _constants(table: StoredTable, task: FileScanTask) -> dict[str, Any]:
    """Values for columns that a file may lack: defaults, and those of its partition."""
    columns = schemas.by_id(table.schema)
    values = {f.name: f.initial_default for f in columns.values() if f.initial_default is not None}
    for place, part in enumerate(table.metadata.specs()[task.file.spec_id].fields):
        if isinstance(part.transform, IdentityTransform) and part.source_id in columns:
            values[columns[part.source_id].name] = task.file.partition[place]
    return values


def _row_filter(table: StoredTable, where: str) -> RowFilter:
    condition = check_expression(where)
    if not condition.row_wise:
        raise InvalidInputError(
            f"This filter must depend on the row alone, and {where!r} does not. "
            "Store it as a feature, and filter on that."
        )
    alias = split_name(table.name)[1]
    return RowFilter(
        tuple(rowwise.inputs_of(condition, table.schema, alias)) or (table.schema.fields[0].name,),
        partial(_keeps, condition.sql, alias),
    )


def _keeps(condition: str, alias: str, rows: pa.Table) -> pa.ChunkedArray:
    try:
        with open_database(None, {"threads": 1}) as database:
            verdicts = database.from_arrow(rows).set_alias(alias).project(f"{condition}::BOOLEAN")
            return verdicts.to_arrow_table().column(0)
    except duckdb.Error as error:
        raise translate(error) from error
