"""Runs the query of a write, and hands its rows over: as a stream, or by way of a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import pyarrow as pa

from corrie.catalog.model import State
from corrie.connections.connection import Connection
from corrie.errors import LimitError
from corrie.sql import rendering, worker
from corrie.sql.binding import Binder
from corrie.sql.engine import Deadline, Engine
from corrie.sql.planner import Params
from corrie.sql.worker_pool import borrow_worker

_BATCH_ROWS = 32_768

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """A query's rows. Each call of `batches` starts from the first, and ends earlier calls."""

    schema: pa.Schema
    batches: Callable[[], Iterable[pa.RecordBatch]]

    def tables(self) -> Iterator[pa.Table]:
        return (pa.Table.from_batches([batch]) for batch in self.batches() if len(batch))

    def count(self) -> int:
        return sum(map(len, self.batches()))


def with_result(
    connection: Connection,
    query: str,
    params: Params,
    state: State,
    work: Callable[[Result], T],
    *,
    deadline: Deadline | None = None,
    spooled: bool = False,
) -> T:
    """`work` on a query's rows. Unless they are `spooled` to disk, each pass may run it anew.

    A server runs it in a worker, under its limits, and always spools. Elsewhere it spills as early.
    """
    if connection.serves_caller:
        deadline = deadline or Deadline()
        with _from_worker(connection, query, params, state, deadline) as file:
            return work(_stored(file, deadline.check, connection.check_cancelled))

    def attempt(**options: str) -> T:
        with Engine(connection, **options) as engine:
            rows = engine.select(query, state, params)
            if not spooled:
                schema = rows.limit(0).to_arrow_table().schema
                return work(Result(schema, lambda: rows.to_arrow_reader(_BATCH_ROWS)))
            with (engine.scratch / "rows").open("w+b") as file:
                rendering.write(rows, file, rendering.Reply("arrow", state.commit))
                return work(_stored(file))

    try:
        return attempt(memory_limit=f"{connection.settings.sql_memory_bytes // 2}B")
    except LimitError:
        return attempt()  # What cannot spill may still fit the machine.


def fenced(connection: Connection, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that parses a caller's text: on a server, in a worker."""
    if not connection.serves_caller:
        return function(*arguments)
    with borrow_worker(connection) as process:
        return process.call(function, *arguments)


def _from_worker(
    connection: Connection, query: str, params: Params, state: State, deadline: Deadline
) -> IO[bytes]:
    """The worker is free again before the rows are stored, which may need one for features."""
    most = connection.settings.sql_memory_bytes * worker.DISK_PER_MEMORY
    reply = rendering.Reply("arrow", state.commit, max_bytes=most)
    with borrow_worker(connection) as process:
        process.seconds_left = deadline.left or process.seconds_left
        statement = Binder(connection, process.files, process.call).bind(query, params, state)
        path = process.files / "reply"
        if process.call(worker.render, process.config, statement, path, reply).truncated:
            raise LimitError(
                f"The rows are past the server's limit of {most / 2**30:,g} GiB. Write them in "
                "parts, or on your own machine with `corrie sql --write`."
            )
        return path.open("rb")


def _stored(file: IO[bytes], *checks: Callable[[], None]) -> Result:
    def batches() -> Iterator[pa.RecordBatch]:
        file.seek(0)
        for batch in pa.ipc.open_stream(file):
            for check in checks:
                check()
            yield batch

    file.seek(0)
    return Result(pa.ipc.open_stream(file).schema.remove_metadata(), batches)
