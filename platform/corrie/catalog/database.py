"""The SQL database behind a direct catalog: SQLite or PostgreSQL."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from corrie.errors import InvalidInputError, UnavailableError, require

T = TypeVar("T")
_WRITE_LOCK = 0xC0221E
# Else a connection to a host that has vanished hangs for a quarter of an hour or more.
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 15, "tcp_user_timeout": 30_000}
# InternalError is what a standby answers to a write, during a failover.
_OUTAGES = sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError

Check = Callable[[sa.Connection], object]
_fence: ContextVar[Check | None] = ContextVar("fence", default=None)


class Database:
    """A connection pool, with read transactions and writes that take the catalog's one lock."""

    def __init__(self, url: str, password: str = "") -> None:
        try:
            address = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError) as error:
            raise InvalidInputError("CORRIE_CATALOG_URL is not a database URL.") from error
        self.is_sqlite = address.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = sa.create_engine(
                address, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True
            )
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        elif address.get_backend_name() in ("postgresql", "postgres"):
            require("psycopg", "postgres")
            self.engine = sa.create_engine(
                address.set(drivername="postgresql+psycopg", password=password or address.password),
                connect_args=_TIMEOUTS,
                pool_pre_ping=True,
                max_overflow=25,
                hide_parameters=True,
            )
        else:
            raise InvalidInputError("CORRIE_CATALOG_URL must start with sqlite: or postgresql:.")
        self.before_writing: Check = lambda _: None
        _open.add(self)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._errors(), self.engine.connect() as sql:
            yield sql

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Reads that all see one moment, and block no writer."""
        with self.read() as sql:
            repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            sql.exec_driver_sql("BEGIN" if self.is_sqlite else repeatable)
            yield sql

    @contextmanager
    def write(self, *, serial: bool = True) -> Iterator[sa.Connection]:
        """One transaction. Serial ones run one at a time across all processes, so each can
        read, decide and write without a race. Keep them short, and never nest them."""
        with self._errors(), self.engine.begin() as sql:
            if self.is_sqlite:
                sql.exec_driver_sql("BEGIN IMMEDIATE")
            elif serial:
                sql.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            self.before_writing(sql)
            if fence := _fence.get():
                fence(sql)
            yield sql

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DataError, UnicodeEncodeError, OverflowError) as error:
            raise InvalidInputError(
                "A value cannot be stored: it holds a NUL or a broken character, or is too large."
            ) from error
        except _OUTAGES as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The catalog's database is not available: {cause}") from error


@contextmanager
def fenced(check: Check) -> Iterator[None]:
    """Begin each of this thread's write transactions with `check`, which raises to refuse it."""
    token = _fence.set(check)
    try:
        yield
    finally:
        _fence.reset(token)


def insert(sql: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT clauses, which both databases spell alike."""
    return sqlite.insert(table) if sql.dialect.name == "sqlite" else postgresql.insert(table)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Few enough for one statement's parameters."""
    rest = iter(items)
    while some := list(islice(rest, 1000)):
        yield some


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # `write` begins its own transactions
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")  # erased rows must not linger in free pages


_open: weakref.WeakSet[Database] = weakref.WeakSet()


def _forget_parents_connections() -> None:
    for database in _open:
        database.engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_connections)
