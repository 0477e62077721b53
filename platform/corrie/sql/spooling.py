"""Runs the query of a write, and keeps its result on disk until the rows are stored."""

from collections.abc import Callable, Iterator
from typing import IO, Any, Self, TypeVar

import pyarrow as pa

from corrie.catalog.model import State
from corrie.connections.connection import Connection
from corrie.errors import LimitError
from corrie.sql import rendering, worker
from corrie.sql.binding import Binder
from corrie.sql.engine import Deadline, Engine
from corrie.sql.planner import Params
from corrie.sql.worker_pool import borrow_worker

T = TypeVar("T")


class Spooled:
    """A result in a file, which vanishes at the end of a `with` block."""

    def __init__(self, file: IO[bytes], rows: int) -> None:
        self._file, self.rows = file, rows
        self.schema = self.reader().schema.remove_metadata()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def reader(self) -> pa.RecordBatchReader:
        """The rows from the start. It ends the use of an earlier reader."""
        self._file.seek(0)
        return pa.ipc.open_stream(self._file)

    def tables(self) -> Iterator[pa.Table]:
        return (pa.Table.from_batches([batch]) for batch in self.reader())


def spool(
    connection: Connection, query: str, params: Params, state: State, deadline: Deadline
) -> Spooled:
    """A server runs it in a worker, under its limits. Elsewhere it spills just as early."""
    memory = connection.settings.sql_memory_bytes
    if connection.serves_caller:
        reply = rendering.Reply("arrow", state.commit, max_bytes=memory * worker.DISK_PER_MEMORY)
        with borrow_worker(connection) as process:
            process.seconds_left = min(process.seconds_left, deadline.left or process.seconds_left)
            statement = Binder(connection, process.files, process.call).bind(query, params, state)
            path = process.files / "reply"
            sent = process.call(worker.render, process.config, statement, path, reply)
            if sent.truncated:
                raise LimitError(
                    f"The rows are past the server's limit of {reply.max_bytes / 2**30:,g} GiB. "
                    "Write them in parts, or on your own machine with `corrie sql --write`."
                )
            return Spooled(path.open("rb"), sent.rows)

    def run(**options: str) -> Spooled:
        with Engine(connection, **options) as engine:
            result, path = engine.select(query, state, params), engine.scratch / "reply"
            with path.open("wb") as out:
                sent = rendering.write(result, out, rendering.Reply("arrow", state.commit))
            return Spooled(path.open("rb"), sent.rows)

    try:
        return run(memory_limit=f"{memory // 2}B")
    except LimitError:
        return run()  # What cannot spill may still fit the machine.


def fenced(connection: Connection, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that parses a caller's text: on a server, in a worker."""
    if not connection.serves_caller:
        return function(*arguments)
    with borrow_worker(connection) as process:
        return process.call(function, *arguments)
