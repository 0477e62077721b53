"""Backfills a feature column: runs its query, and attaches the values to the rows by number.

Only the columns that the query reads pass through its joins, windows and sorts. The rest of
each row is streamed file by file, and keeps its place.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corrie.catalog.kind import Fetch
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.sql import Engine, check_query, literal
from corrie.sql.binding import Binder
from corrie.sql.queries import run_in_worker
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import IcebergScan
from corrie.warehouse.write.draft import state_with
from corrie.warehouse.write.relations import count, read_file, row_count

ROWS = "corrie_numbered"


def number_rows(engine: Engine, table: StoredTable) -> None:
    """Define the view `ROWS`: the table, with a number for each row in `corrie_row`."""
    engine.db.execute(_numbered(table, engine.fetch))


def _numbered(table: StoredTable, fetch: Fetch) -> str:
    starts = _starts(table)
    rows = IcebergScan(table).select(table.tasks(), None, fetch, origin=True)
    return f"""
        CREATE OR REPLACE VIEW {ROWS} AS
        SELECT corrie_row + corrie_pos AS corrie_row,
               * EXCLUDE (corrie_file, corrie_pos, corrie_row)
        FROM ({rows}) JOIN (
            SELECT unnest([{", ".join(map(literal, starts))}]::VARCHAR[]) AS corrie_file,
                   unnest({list(starts.values())}::BIGINT[]) AS corrie_row
        ) USING (corrie_file)"""


def compute_checked(engine: Engine, checkout: Checkout, table: StoredTable, query: str) -> pa.Table:
    """As `compute`, for a caller's query over `ROWS` and the checkout's tables."""
    names, state = check_query(query).tables - {ROWS}, state_with(checkout, table)
    if not checkout.connection.serves_caller:
        engine.expose(names, state)
        number_rows(engine, table)
        return compute(engine, query)

    def define(binder: Binder) -> str:
        others = (binder.define_whole(name, state) for name in names)
        return ";\n".join([*others, _numbered(table, binder.fetch)])

    with run_in_worker(checkout.connection, define, query) as file:
        engine.db.register("corrie_computed", pa.ipc.open_stream(file))
        return compute(engine, "FROM corrie_computed")


def compute(engine: Engine, query: str) -> pa.Table:
    """Run a query that selects `corrie_row` and then the values. Returns their columns, empty."""
    engine.db.execute(f"CREATE OR REPLACE TABLE corrie_values AS {query}")
    return engine.db.sql("FROM corrie_values LIMIT 0").to_arrow_table().drop_columns("corrie_row")


def rows_with_values(engine: Engine, table: StoredTable) -> Iterator[pa.Table]:
    """The table's rows with the computed values, which replace columns of the same name."""
    if count(engine, "corrie_values") != row_count(engine, table):
        raise _not_once()
    starts = _starts(table)
    for task in table.tasks():
        first = starts[task.file.file_path]
        span = f"corrie_row >= {first} AND corrie_row < {first + task.file.record_count}"
        query = f"FROM corrie_values WHERE {span} ORDER BY corrie_row"
        values = engine.db.sql(query).to_arrow_table().combine_chunks()
        numbers, values = values["corrie_row"].to_numpy(), values.drop_columns("corrie_row")
        for rows in read_file(engine, table, task, origin=True):
            wanted = rows["corrie_pos"].to_numpy() + first
            places = np.searchsorted(numbers, wanted)
            # With the counts equal, finding every row means finding each once.
            if (places >= len(numbers)).any() or (numbers[places] != wanted).any():
                raise _not_once()
            beside = values.take(places)
            columns = {name: rows[name] for name in table.arrow_schema.names}
            yield pa.table(columns | {name: beside[name] for name in beside.column_names})


def _starts(table: StoredTable) -> dict[str, int]:
    files = [task.file for task in table.tasks()]
    starts = itertools.accumulate((file.record_count for file in files), initial=0)
    return {file.file_path: start for file, start in zip(files, starts, strict=False)}


def _not_once() -> InvalidInputError:
    return InvalidInputError(
        "The join must give each row of the table exactly once, but it repeats or loses some. "
        "Use a LEFT JOIN on a key that is unique in the other table, or an ASOF LEFT JOIN. "
        "Nothing was written."
    )
