"""Queries and writes. A query runs when its ticket is used, and a write as soon as it is sent."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from corrie import statements
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, LimitError, NotFoundError
from corrie.sql.engine import Deadline
from corrie.sql.planner import Params
from corrie.sql.queries import describe
from corrie.sql.streaming import stream
from corrie_services.flight import column_types
from corrie_services.flight import messages as m

_WRITTEN = pa.schema({"rows": pa.int64()})
_MOST_PARAMETER_ROWS = 1000
# They travel in the ticket, which must fit a client's messages.
_MOST_PARAMETER_BYTES = 2**20


def prepare(checkout: Checkout, query: str) -> m.ActionCreatePreparedStatementResult:
    """JDBC and ODBC tell a query from a write by this result's schema, and bind by its types."""
    is_query = statements.is_query(checkout.connection, query)
    handle = m.Handle(query=query, names=statements.parameters_of(checkout.connection, query))
    result = m.ActionCreatePreparedStatementResult(
        prepared_statement_handle=m.Handle.serialize(handle), is_update=not is_query
    )
    types: Mapping[str, str] = {}
    if is_query:
        try:
            shape = describe(checkout.connection, checkout.state(), query, _values(handle)[0])
        except (InvalidInputError, NotFoundError):
            if not handle.names:
                raise  # Otherwise it may well bind, once it has values in place of NULLs.
        else:
            result.dataset_schema, types = _bytes(column_types.annotated(shape)), shape.parameters
    fields = [(name, column_types.in_arrow(types.get(name, ""))) for name in handle.names]
    result.parameter_schema = _bytes(pa.schema(fields))
    return result


def bind(handle: m.Handle, batches: Iterable[pa.RecordBatch]) -> None:
    """Put rows of parameters into a handle."""
    taken, size = [], 0
    for batch in batches:
        taken.append(batch)
        if (size := size + batch.get_total_buffer_size() + 1) > _MOST_PARAMETER_BYTES:
            raise _too_many()
    if taken and taken[0].num_columns:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, taken[0].schema) as writer:
            writer.write_table(pa.Table.from_batches(taken))
        handle.parameters = sink.getvalue().to_pybytes()


def result_schema(checkout: Checkout, handle: m.Handle) -> pa.Schema:
    if not statements.is_query(checkout.connection, handle.query):
        return _WRITTEN
    return describe(
        checkout.connection, checkout.state(), handle.query, _one(_values(handle))
    ).schema


def start(checkout: Checkout, handle: m.Handle) -> tuple[pa.Schema, m.Handle]:
    """The result's schema, and the handle that gets its rows at the same commit."""
    if statements.is_query(checkout.connection, handle.query):
        frozen = checkout.frozen()
        schema = describe(
            frozen.connection, frozen.state(), handle.query, _one(_given(handle))
        ).schema
        handle.commit, handle.id = frozen.ref, secrets.token_bytes(16)
    else:
        # Drivers send any statement this way. They may use a ticket twice, or never.
        rows, commit = update(checkout, handle)
        schema, handle = _WRITTEN, m.Handle(commit=commit, written=rows)
    return schema.with_metadata({"commit": handle.commit}), handle


def result(checkout: Checkout, handle: m.Handle) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if "written" in handle:
        schema = _WRITTEN.with_metadata({"commit": handle.commit})
        return schema, iter([pa.record_batch([[handle.written]], schema)])
    at_commit = Checkout(checkout.connection, handle.commit)
    return stream(at_commit, handle.query, _one(_given(handle)))


def update(checkout: Checkout, handle: m.Handle) -> tuple[int, str]:
    """Run a script once for each row of parameters. Gives the rows changed, and the one commit."""
    rows, deadline = _given(handle), Deadline(checkout.connection.settings.sql_seconds)

    def run(staging: Checkout) -> int:
        changed = 0
        for params in rows:
            deadline.check()
            changed += statements.execute(staging, handle.query, params).rows
        return changed

    return checkout.atomically(run, None)


def _given(handle: m.Handle) -> list[Params]:
    return _values(handle) if handle.parameters else [None]


def _values(handle: m.Handle) -> list[Params]:
    """The rows of parameters, or one of NULLs if none are bound. Columns fill `?` in order."""
    names: list[str] = list(handle.names)
    rows: Iterable[Any] = [[None] * len(names)]
    if handle.parameters:
        try:
            table = pa.ipc.open_stream(handle.parameters).read_all()
            table.validate(full=True)
            if len(table) > _MOST_PARAMETER_ROWS:
                raise _too_many()
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InvalidInputError(f"The parameters cannot be read: {error}") from None
        names = table.column_names
    if all(name.isdecimal() for name in handle.names):
        return [list(row) for row in rows]
    return [dict(zip(names, row, strict=True)) for row in rows]


def _one(rows: list[Params]) -> Params:
    if len(rows) != 1:
        raise InvalidInputError(f"A query takes one row of parameters, and got {len(rows):,}.")
    return rows[0]


def _too_many() -> LimitError:
    return LimitError(
        f"The parameters are past the limit of {_MOST_PARAMETER_ROWS:,} rows or "
        f"{_MOST_PARAMETER_BYTES >> 20} MiB. Load rows with `corrie table import`."
    )


def _bytes(schema: pa.Schema) -> bytes:
    return schema.serialize().to_pybytes()
