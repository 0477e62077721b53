"""Running callers' SQL. A server does it in a worker, under limits; anyone else, in process."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from corrie.catalog.commits.derivations import Read
from corrie.catalog.model import State
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import LimitError
from corrie.sql import worker
from corrie.sql.binding import Binder
from corrie.sql.engine import Engine
from corrie.sql.names import quote
from corrie.sql.planner import Params, Shape, Statement
from corrie.sql.relations import resolving
from corrie.sql.rendering import Format, Reply, Sent
from corrie.sql.syntax import Expression
from corrie.sql.worker_pool import borrow_worker

_LARGEST_REPLY = 2**30


def query(checkout: Checkout, query: str, params: Params = None) -> pa.Table:
    """Run one read-only statement at a ref. The schema's metadata names the `commit`."""
    if checkout.connection.serves_caller:
        file, sent = answer(checkout, query, params, "arrow")
        with file:
            if sent.truncated:
                raise LimitError(f"The result is past the server's cap of {sent.rows:,} rows.")
            return pa.ipc.open_stream(file).read_all()
    state = checkout.state()
    with Engine(checkout.connection) as engine:
        rows = engine.select(query, state, params).to_arrow_table()
    return rows.replace_schema_metadata({"commit": state.commit})


def answer(
    checkout: Checkout, query: str, params: Params, format: Format, max_rows: int | None = None
) -> tuple[IO[bytes], Sent]:
    """A server's finished reply, as an open file that vanishes when it is closed.

    So an error or a cap is known before the first byte is sent, and a slow client holds no worker.
    """
    connection, state = checkout.connection, checkout.state()
    cap = connection.settings.sql_max_rows
    rows = cap if max_rows is None else min(max_rows, cap)
    reply = Reply(format, state.commit, rows, _LARGEST_REPLY)
    with borrow_worker(connection) as process:
        statement = Binder(connection, process.files, process.call).bind(query, params, state)
        path = process.files / "reply"
        sent = process.call(worker.render, process.config, statement, path, reply)
        return path.open("rb"), sent


def describe(connection: Connection, state: State, query: str, params: Params = None) -> Shape:
    """The columns that a query would give. No rows are fetched."""
    with _fenced(connection) as call:
        return resolving.describe(connection, call, state, query, params)


def view_reads(connection: Connection, state: State) -> list[tuple[Read, Read]]:
    """Each entry that one of these views names, with that view."""
    with _fenced(connection) as call:
        return resolving.Resolver(connection, call, state).view_reads()


@contextmanager
def _fenced(connection: Connection) -> Iterator[resolving.Call]:
    if not connection.serves_caller:
        yield operator.call
        return
    with borrow_worker(connection) as process:
        yield process.call


def run_in_worker(connection: Connection, define: Callable[[Binder], str], query: str) -> IO[bytes]:
    """All rows of a checked query on the views that `define` makes, as an Arrow stream."""
    with borrow_worker(connection) as process:
        statement = Statement(define(Binder(connection, process.files, process.call)), query)
        path = process.files / "reply"
        process.call(worker.render, process.config, statement, path, Reply("arrow", ""))
        return path.open("rb")


def evaluate(
    connection: Connection, rows: pa.Table, columns: Mapping[str, Expression], alias: str = "rows"
) -> pa.Table:
    """The values of row-wise expressions over one batch, which they may call by `alias`."""
    select = ", ".join(f"{value.sql} AS {quote(name)}" for name, value in columns.items())
    if connection.serves_caller:
        with borrow_worker(connection) as process:
            return process.call(worker.evaluate, process.config, rows, alias, select)
    with Engine(connection) as engine:
        return engine.db.from_arrow(rows).set_alias(alias).project(select).to_arrow_table()
