"""A whole lake in a folder, and back.

`catalog.db` is the catalog as SQLite, with one more table that lists the objects. Each object is
a file in `objects/`, named by its hash. Replacing `catalog.db` is what completes a backup, so an
interrupted one leaves the one before it whole.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from corrie.access import policy
from corrie.catalog import schema, setup
from corrie.catalog.commits import retention
from corrie.catalog.database import Database
from corrie.catalog.schema.documents import corpora
from corrie.catalog.schema.files import remapped_roots
from corrie.catalog.schema.history import commits, lake
from corrie.catalog.schema.models import stored_models
from corrie.connections.connection import Connection
from corrie.errors import ConflictError, CorruptDataError, InvalidInputError, NotFoundError
from corrie.host.progress import notice, progress
from corrie.maintenance import fsck
from corrie.storage import layout
from corrie.storage.store import ObjectInfo, Store, is_readable

_CATALOG = "catalog.db"
_RUN = re.compile(rf"{layout.FOLDERS['run']}[^/]+/")
_listing = sa.Table(
    "backup_objects",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("etag", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
)


@dataclass(frozen=True)
class Backup:
    """What a backup holds."""

    objects: int
    bytes: int


def back_up(connection: Connection, folder: Path) -> Backup:
    """Safe beside writers. Into an earlier backup's folder, it fetches only what is new."""
    policy.require(connection.principal, "maintain the lake")
    root, live, files = connection.storage.root, connection.database, folder / "objects"
    if folder.exists() and not (folder / "backup.lock").exists() and any(folder.iterdir()):
        raise InvalidInputError(f"{folder} holds other files. Choose a new or empty folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / "backup.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        files.mkdir(exist_ok=True)
        earlier = _earlier_objects(folder, live)
        with closing(Database(f"sqlite:///{scratch}/{_CATALOG}")) as copy:
            # The catalog first: all that it names is in the store by then.
            with live.snapshot() as source, copy.write() as sql:
                schema.complete().create_all(sql)
                _copy_rows(source, sql)
            folders = *layout.FOLDERS.values(), layout.UPLOADS
            found = [o for top in folders for o in root.list(top) if is_readable(o.key)]
            save = partial(_save, root, earlier, files, scratch)
            rows = _with_whole_runs(root, save, found)
            _require_whole(connection, folder)
            with live.read() as source, copy.write() as sql:
                _require_nothing_deleted(sql, source)
                _listing.create(sql)
                for row in rows:
                    sql.execute(_listing.insert().values(row))
        Path(scratch, _CATALOG).replace(folder / _CATALOG)
        for name in {file.name for file in files.iterdir()} - {row["sha256"] for row in rows}:
            (files / name).unlink()
    return Backup(len(rows), sum(row["size"] for row in rows))


def restore(connection: Connection, folder: Path) -> Backup:
    """Into an empty lake. The catalog comes last, so an interrupted restore can be run again."""
    policy.require(connection.principal, "maintain the lake")
    root = connection.storage.root
    with connection.database.read() as sql:
        _require_empty(sql)
    with _opened(folder) as saved:
        setup.migrate(saved)
        if (bucket := setup.bucket_of(saved)) != root.bucket:
            raise InvalidInputError(
                f"This backup's tables name the bucket {bucket}, not {root.bucket}. "
                f"Restore it into a new lake that was started with CORRIE_S3_BUCKET={bucket}."
            )
        with saved.read() as source:
            rows = source.execute(_listing.select()).all()
            _each("Restoring", rows, lambda row: _upload(root, row, folder / "objects"))
            with connection.database.write() as sql:
                _require_empty(sql)
                _copy_rows(source, sql)
                sql.execute(lake.update().values(copied_at=time.time()))
    return Backup(len(rows), sum(row.size for row in rows))


@contextmanager
def _opened(folder: Path) -> Iterator[Database]:
    """A private copy of a backup's catalog: the backup itself is never changed."""
    if not (folder / _CATALOG).is_file():
        raise NotFoundError(f"{folder} holds no complete backup: it has no {_CATALOG}.")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copyfile(folder / _CATALOG, Path(scratch, _CATALOG))
        try:
            with closing(Database(f"sqlite:///{copy}")) as database:
                yield database
        except sa.exc.DatabaseError as error:
            raise CorruptDataError(f"{folder / _CATALOG} is damaged: {error.orig}") from error


def _earlier_objects(folder: Path, live: Database) -> dict[tuple[str, int, str], str]:
    if not (folder / _CATALOG).exists():
        return {}
    first = sa.select(commits.c.id).where(commits.c.generation == 0)  # a restore keeps it
    with _opened(folder) as earlier, earlier.read() as sql, live.read() as now:
        if sql.scalar(first) != now.scalar(first):
            raise ConflictError(
                f"{folder} is the backup of another lake, and was left as it is. "
                "Restore it, or choose another folder."
            )
        return {(r.key, r.size, r.etag): r.sha256 for r in sql.execute(_listing.select())}


def _copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    for table in schema.complete().sorted_tables:
        target.execute(table.delete())
        rows = source.execute(table.select().execution_options(yield_per=1000))
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])
        if target.dialect.name == "postgresql" and (id := table.autoincrement_column) is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, id.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(id))))


def _with_whole_runs(
    root: Store, save: Callable[[ObjectInfo], dict[str, Any] | None], found: list[ObjectInfo]
) -> list[dict[str, Any]]:
    """Save `found`. A training run that replaces its checkpoints meanwhile is copied again."""
    rows: list[dict[str, Any]] = []
    for _ in range(5):
        saved = _each("Backing up", found, save)
        gone = (o.key for o, row in zip(found, saved, strict=True) if not row)
        runs = tuple({run[0] for key in gone if (run := _RUN.match(key))})
        rows += (row for row in saved if row and not row["key"].startswith(runs))
        found = [o for run in runs for o in root.list(run) if is_readable(o.key)]
        if not found:
            return rows
    raise ConflictError(f"{runs[0]} changes faster than it can be copied. Back up after that run.")


def _save(
    root: Store, earlier: dict[Any, str], files: Path, scratch: str, found: ObjectInfo
) -> dict[str, Any] | None:
    digest = earlier.get((found.key, found.size, found.etag))
    if not (digest and (files / digest).is_file() and _digest(files / digest) == digest):
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as draft:
            try:
                root.download(found.key, draft)
            except NotFoundError:
                return None  # garbage, or else `_require_nothing_deleted` objects
            draft.flush()
            os.fsync(draft.fileno())
        digest = _digest(Path(draft.name))
        Path(draft.name).replace(files / digest)
    return {"key": found.key, "size": found.size, "etag": found.etag, "sha256": digest}


def _upload(root: Store, row: Any, files: Path) -> None:
    file = files / Path(row.sha256).name
    if not file.is_file() or _digest(file) != row.sha256:
        raise CorruptDataError(f"The backup's copy of {row.key} is missing or damaged: {file}")
    root.put(row.key, file)


def _require_whole(connection: Connection, folder: Path) -> None:
    """The earlier backup may hold the only good copy of what the store has lost."""
    if problems := fsck.check(connection).problems:
        damage = f"The lake is damaged: {problems[0]}. `corrie fsck` lists all that is."
        if (folder / _CATALOG).exists():
            raise CorruptDataError(f"{damage} The earlier backup in {folder} was left as it is.")
        notice(f"Warning: {damage} This backup has the same damage.")


def _require_nothing_deleted(then: sa.Connection, now: sa.Connection) -> None:
    def held(sql: sa.Connection) -> set[Any]:
        erasures = sql.execute(sa.select(corpora.c.id, corpora.c.erasures))
        models = sql.scalars(sa.select(stored_models.c.hash))
        return {*(vertex.id for vertex in retention.kept(sql)), *map(tuple, erasures), *models}

    roots = [set(sql.execute(remapped_roots.select())) for sql in (then, now)]
    if not held(then) <= held(now) or roots[0] != roots[1]:
        raise ConflictError("History, a document or a model was deleted meanwhile. Back up again.")


def _require_empty(sql: sa.Connection) -> None:
    if sql.scalar(sa.select(sa.func.count()).select_from(commits)) != 1:
        raise ConflictError("This lake has commits. Restore into a new, empty one.")


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _each(label: str, items: Sequence[Any], work: Callable[[Any], Any]) -> list[Any]:
    results = []
    with ThreadPoolExecutor(8) as pool, progress(label, len(items)) as advance:
        for result in pool.map(work, items):
            results.append(result)
            advance(1)
    return results
