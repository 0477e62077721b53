"""Runs SQL over the lake in this process, with DuckDB."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Self

import duckdb

from corrie.catalog.model import State
from corrie.connections.connection import Connection
from corrie.errors import LimitError
from corrie.sql.binding import Binder
from corrie.sql.cache import FileCache
from corrie.sql.database import borrow, empty_session, is_duckdb_error, translate
from corrie.sql.planner import Params


class Deadline:
    """A time limit on work in the server's own process, such as a diff. None is no limit."""

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = seconds
        self._started = time.monotonic()

    @property
    def left(self) -> float | None:
        """The seconds that are left, to hand on to a part of the work."""
        self.check()
        return self._seconds and self._started + self._seconds - time.monotonic()

    def check(self) -> None:
        if self._seconds is not None and time.monotonic() > self._started + self._seconds:
            raise LimitError(
                f"Reading the table's rows ran past the server's limit of {self._seconds:,} s, and "
                "nothing was changed. The lake's owner can run this with no limit, or raise "
                "CORRIE_SQL_SECONDS."
            )

    @contextmanager
    def interrupting(self, session: duckdb.DuckDBPyConnection) -> Iterator[None]:
        """Interrupt whatever the session runs once the time is up."""
        if self._seconds is None:
            yield
            return
        done = threading.Event()

        def watch(pause: float) -> None:
            # Again and again: an interrupt between two statements is lost.
            while not done.wait(pause):
                session.interrupt()
                pause = 0.02

        left = self._started + self._seconds - time.monotonic()
        watcher = threading.Thread(target=watch, args=(left,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


class Engine:
    """A locked DuckDB session, for a `with` block. DuckDB's errors leave it as CorrieErrors.

    `db` is the session, and `scratch` the one folder that it can read and write, into which
    `fetch` copies files. Relations are lazy: read them within the block. `options` are DuckDB's
    settings, such as `memory_limit`.
    """

    def __init__(
        self, connection: Connection, deadline: Deadline | None = None, /, **options: str | int
    ) -> None:
        self.deadline = deadline or Deadline()
        with ExitStack() as stack:
            sandbox = stack.enter_context(borrow(FileCache(connection.settings).sandboxes, options))
            self.db = stack.enter_context(empty_session(sandbox.database))
            stack.enter_context(self.deadline.interrupting(self.db))
            self.scratch = sandbox.files
            self._binder = Binder(connection, sandbox.files)
            self.fetch = self._binder.fetch
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType
    ) -> None:
        self._stack.__exit__(kind, error, trace)
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
            raise KeyboardInterrupt from None  # DuckDB has turned Ctrl-C into this.
        if isinstance(error, Exception) and is_duckdb_error(error):
            self.deadline.check()
            raise translate(error, self.scratch.parent) from error

    def select(self, query: str, state: State, params: Params = None) -> duckdb.DuckDBPyRelation:
        """A caller's query, checked, on the tables of `state`. Read it before the next one."""
        statement = self._binder.bind(query, params, state)
        self.db.execute(statement.setup)
        return self.db.sql(statement.query, params=statement.params)

    def expose(self, names: Iterable[str], state: State) -> None:
        """Make whole tables and views visible by name, for an expression with subqueries."""
        for name in names:
            self.db.execute(self._binder.define_whole(name, state))
