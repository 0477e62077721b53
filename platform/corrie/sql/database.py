"""Sandboxed DuckDB databases, which load no extension and open only their own folder."""

import atexit
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from corrie.errors import CorrieError, InvalidInputError, LimitError

Options = Mapping[str, str | int | bool]

_ALWAYS: Options = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Databases are reused and store nothing, so one query's internal error must not end them.
    "disable_database_invalidation": True,
    # Every file is local and was read a moment ago, for its check. Reading ahead only costs time.
    "async_threads": 0,
    "enable_external_file_cache": False,
}
# No namespace can have this name, so `namespace.table` is never ambiguous.
_CATALOG = '"the lake"'
_MAX_IDLE = 4
_STREAMED = re.compile(r"[A-Z][A-Za-z ]+ Error: ")


def literal(text: str) -> str:
    """Any text as one SQL string."""
    return "'" + text.replace("'", "''") + "'"


def exact_path(path: str | Path) -> str:
    """DuckDB reads a path as a glob, and the cache's folder may have any name."""
    return re.sub(r"[\[*?]", r"[\g<0>]", str(path))


def open_database(folder: Path | None, options: Options) -> duckdb.DuckDBPyConnection:
    """A locked in-memory database in UTC. It spills to `folder`, and reads nothing else."""
    spill = str(folder / "spill") if folder else ""
    database = duckdb.connect(config={**options, **_ALWAYS, "temp_directory": spill})
    allowed = f"{literal(str(folder))}, {literal(exact_path(folder))}" if folder else ""
    database.execute(f"""
        SET GLOBAL TimeZone = 'UTC';
        SET GLOBAL Calendar = 'gregorian';
        SET GLOBAL parquet_metadata_cache = true;
        -- Parquet's bounds leave NaN out, so by default `x > 1` would lose those rows.
        SET GLOBAL parquet_can_have_nan = true;
        SET allowed_directories = [{allowed}];
        SET enable_external_access = false;
        SET allowed_configs = ['enable_progress_bar'];
        SET lock_configuration = true;
    """)
    return database


@contextmanager
def empty_session(database: duckdb.DuckDBPyConnection) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection whose tables and views vanish with it. One at a time for each database."""
    try:
        with database.cursor() as session:
            session.execute(
                f"SET enable_progress_bar = false; ATTACH ':memory:' AS {_CATALOG}; USE {_CATALOG}"
            )
            yield session
    finally:
        database.execute(f"DETACH DATABASE IF EXISTS {_CATALOG}")


def new_folder(parent: Path) -> Path:
    """A private folder, named after this process so that it can be swept if the process dies."""
    parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent.resolve()))
    (folder / "files").mkdir()
    return folder


def empty_folder(folder: Path) -> None:
    for path in folder.glob("*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


class Sandbox:
    """One database and its folder. Opening one takes 20 ms, so they are lent and reused."""

    def __init__(self, parent: Path, options: Options) -> None:
        self.key = _key(parent, options)
        self.folder = new_folder(parent)
        self.files = self.folder / "files"
        self.database = open_database(self.folder, options)

    def close(self) -> None:
        self.database.close()
        shutil.rmtree(self.folder, ignore_errors=True)


_idle: list[Sandbox] = []
_lock = threading.Lock()


def _key(parent: Path, options: Options) -> tuple[object, ...]:
    # A forked child has none of the database's threads, and must open its own.
    return (os.getpid(), parent, *sorted(options.items()))


@contextmanager
def borrow(parent: Path, options: Options) -> Iterator[Sandbox]:
    """An idle sandbox under `parent` with these settings, or a new one."""
    key = _key(parent, options)
    with _lock:
        sandbox = next((s for s in _idle if s.key == key and s.files.is_dir()), None)
        if sandbox:
            _idle.remove(sandbox)
    sandbox = sandbox or Sandbox(parent, options)
    try:
        yield sandbox
    except BaseException:
        sandbox.close()
        raise
    empty_folder(sandbox.files)
    with _lock:
        _idle.append(sandbox)
    _close_idle(keep=_MAX_IDLE)


@atexit.register
def _close_idle(keep: int = 0) -> None:
    with _lock:
        mine = [sandbox for sandbox in _idle if sandbox.key[0] == os.getpid()]
        for sandbox in mine[: max(len(mine) - keep, 0)]:
            _idle.remove(sandbox)
            sandbox.close()


def is_duckdb_error(error: Exception) -> bool:
    """An error in the middle of a stream arrives as Arrow's."""
    streamed = isinstance(error, OSError | pa.ArrowException) and _STREAMED.match(str(error))
    return bool(streamed) or isinstance(error, duckdb.Error | MemoryError)


def translate(error: Exception, folder: Path | None = None) -> CorrieError:
    """DuckDB's complaint as a CorrieError, without paths or advice about settings."""
    message = str(error).strip()
    if folder:
        message = message.replace(str(folder), "")
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError) or "Out of Memory" in message:
        return LimitError(
            "The query needs more memory than it may use. Select fewer rows or columns."
        )
    if not message.startswith(("Parser", "Binder", "Catalog")):
        # By the time that it runs the query has been wrapped, so its line numbers are off.
        message = re.sub(r"(?m)^LINE \d+:", lambda found: " " * len(found[0]), message)
    message = re.sub(r' Use "SET max_expression_depth.*', " Split it up with WITH.", message)
    if "it exists in the" in message:
        message = re.sub(
            r"\n\s*Please try installing.*", " Corrie loads none.", message, flags=re.S
        )
    return InvalidInputError(message)
