"""The process in which a server runs callers' SQL. It holds no credentials.

It answers calls, each a function and its arguments, until its channel closes.
"""

import math
import signal
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection as Channel
from pathlib import Path

import duckdb
import pyarrow as pa

from corrie.errors import CorrieError
from corrie.sql import rendering
from corrie.sql.database import empty_session, is_duckdb_error, open_database, translate
from corrie.sql.planner import Statement

DISK_PER_MEMORY = 8


@dataclass(frozen=True)
class Config:
    """A worker's folder, and the memory that its whole process may use."""

    folder: Path
    memory_bytes: int


def render(
    config: Config, statement: Statement, path: Path, reply: rendering.Reply
) -> rendering.Sent:
    """Run a statement, and write its result to a file, which is new or empty."""
    # Not "wb": ext4 flushes a truncated file to the disk when it is closed.
    with empty_session(_database(config)) as session, pa.OSFile(str(path), "ab") as out:
        session.execute(statement.setup)
        return rendering.write(session.sql(statement.query, params=statement.params), out, reply)


def evaluate(config: Config, rows: pa.Table, alias: str, select: str) -> pa.Table:
    """Checked expressions over rows that the server has read."""
    with empty_session(_database(config)) as session:
        return session.from_arrow(rows).set_alias(alias).project(select).to_arrow_table()


@cache
def _database(config: Config) -> duckdb.DuckDBPyConnection:
    # DuckDB spills at its own limit, which does not count all that it allocates.
    options = {
        "memory_limit": f"{config.memory_bytes // 2}B",
        "max_temp_directory_size": f"{config.memory_bytes * DISK_PER_MEMORY}B",
    }
    return open_database(config.folder, options)


def serve(descriptor: int, folder: str) -> None:
    channel = Channel(descriptor)
    channel.send((None, None))
    while True:
        try:
            seconds, function, arguments = channel.recv()
        except EOFError:
            return
        # The server enforces the limit. This ends a runaway query whose server has died.
        signal.alarm(math.ceil(seconds) + 10)
        try:
            channel.send((function(*arguments), None))
        except CorrieError as error:
            channel.send((None, error))
        except Exception as error:
            if not is_duckdb_error(error):
                raise
            channel.send((None, translate(error, Path(folder))))
        signal.alarm(0)
