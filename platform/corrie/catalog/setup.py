"""Creates a catalog, migrates an older one, and refuses a newer one."""

import secrets
from collections.abc import Callable

import sqlalchemy as sa

from corrie.catalog import schema
from corrie.catalog.commits import graph
from corrie.catalog.database import Database
from corrie.catalog.model import MAIN
from corrie.catalog.schema.history import lake, refs
from corrie.errors import ConflictError, InvalidInputError, check_format
from corrie.storage import layout
from corrie.storage.store import Store


def _to_format_2(sql: sa.Connection) -> None:
    for statement in (
        "ALTER TABLE bindings ADD COLUMN lasting BOOLEAN NOT NULL DEFAULT false",
        "ALTER TABLE documents ADD COLUMN holdbacks JSON",
        "CREATE TABLE sweeps (entry TEXT NOT NULL PRIMARY KEY, begun INTEGER NOT NULL)",
        "CREATE TABLE condemned (sweep TEXT NOT NULL, key TEXT NOT NULL, entry TEXT NOT NULL, "
        "until DOUBLE PRECISION, PRIMARY KEY (sweep, key))",
        "CREATE INDEX ix_condemned_entry ON condemned (entry)",
    ):
        sql.exec_driver_sql(statement)


def _to_format_3(sql: sa.Connection) -> None:
    for statement in (
        "CREATE TABLE document_revisions (key BIGINT NOT NULL PRIMARY KEY, corpus TEXT NOT NULL, "
        "document TEXT NOT NULL, hash TEXT NOT NULL, path TEXT NOT NULL)",
        "CREATE INDEX ix_document_revisions_document ON document_revisions (document)",
        "CREATE INDEX ix_document_revisions_hash ON document_revisions (hash)",
        "CREATE TABLE derivations (id TEXT NOT NULL, position INTEGER NOT NULL, "
        "earlier JSON NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, entry TEXT NOT NULL, "
        '"commit" TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, source_kind TEXT NOT NULL, '
        "source_name TEXT NOT NULL, source_entry TEXT NOT NULL, source_origins JSON NOT NULL, "
        "source_commit TEXT NOT NULL, source_path TEXT NOT NULL, PRIMARY KEY (id, position))",
        "CREATE INDEX ix_derivations_entry ON derivations (entry)",
        "CREATE INDEX ix_derivations_source_entry ON derivations (source_entry)",
        "ALTER TABLE documents ADD COLUMN requested JSON",
        "CREATE TABLE closures (kind TEXT NOT NULL, id TEXT NOT NULL, source TEXT NOT NULL, "
        "maker TEXT NOT NULL, closed_to TEXT, PRIMARY KEY (kind, id, source, maker))",
        "CREATE TABLE remapped_roots (location TEXT NOT NULL PRIMARY KEY, root TEXT NOT NULL)",
    ):
        sql.exec_driver_sql(statement)


def _to_format_4(sql: sa.Connection) -> None:
    for statement in (
        "CREATE TABLE schedules (id TEXT NOT NULL PRIMARY KEY, ref TEXT NOT NULL, "
        "corpus TEXT NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL, options JSON NOT NULL, "
        "principal JSON NOT NULL, every DOUBLE PRECISION NOT NULL, "
        "created_at DOUBLE PRECISION NOT NULL, next_at DOUBLE PRECISION NOT NULL, job TEXT, "
        "succeeded_at DOUBLE PRECISION, result JSON, failed_at DOUBLE PRECISION, error TEXT)",
        "CREATE TABLE answers (id TEXT NOT NULL PRIMARY KEY, event BIGINT NOT NULL, "
        "declined BOOLEAN NOT NULL, helpful BOOLEAN, comment TEXT)",
        "CREATE INDEX ix_answers_event ON answers (event)",
        "ALTER TABLE document_revisions ADD COLUMN sent_by TEXT",
        "ALTER TABLE document_revisions ADD COLUMN sent_at DOUBLE PRECISION",
    ):
        sql.exec_driver_sql(statement)


MIGRATIONS: list[Callable[[sa.Connection], None]] = [_to_format_2, _to_format_3, _to_format_4]
"""Step n takes a catalog from format n + 1 to n + 2. A released step never changes."""


def current_format() -> int:
    return 1 + len(MIGRATIONS)


def prepare(database: Database, root: Store) -> None:
    """Make an existing lake ready for use, or a new one of an empty database."""
    with database.read() as sql:
        exists = sa.inspect(sql).has_table(lake.name)
    if not exists:
        _create(database, root)
    migrate(database)
    database.before_writing = _format  # a newer release may migrate it while this one runs
    if (own := bucket_of(database)) != root.bucket:
        raise InvalidInputError(
            f"This catalog belongs with the bucket {own}, not {root.bucket}. "
            f"Set CORRIE_S3_BUCKET={own}."
        )


def migrate(database: Database) -> None:
    """All steps run in one transaction, so a failure leaves the older catalog as it was."""
    with database.read() as sql:
        if _format(sql) == current_format():
            return
    with database.write() as sql:
        for step in MIGRATIONS[_format(sql) - 1 :]:
            step(sql)
        sql.execute(lake.update().values(format=current_format()))


def bucket_of(database: Database) -> str:
    with database.read() as sql:
        return sql.execute(sa.select(lake.c.bucket)).scalar_one()


def _format(sql: sa.Connection) -> int:
    found = sql.execute(sa.select(lake.c.format)).scalar_one()
    check_format("The catalog", found, current_format())
    return found


def _create(database: Database, root: Store) -> None:
    with database.write() as sql:
        if sa.inspect(sql).has_table(lake.name):
            return  # another process was first
        root.ensure_bucket()
        # A second catalog would see the first one's objects as garbage, and collect them.
        if any(next(root.list(folder), None) for folder in layout.FOLDERS.values()):
            raise ConflictError(
                f"The bucket {root.bucket} holds another lake, but this catalog is empty. Set "
                "CORRIE_CATALOG_URL to that lake's catalog, or CORRIE_S3_BUCKET to a new bucket."
            )
        schema.complete().create_all(sql)
        sql.execute(lake.insert().values(format=current_format(), bucket=root.bucket, copied_at=0))
        first = graph.add(sql, secrets.token_hex(16), [], "corrie", "Create the lake", {})
        sql.execute(
            refs.insert().values(name=MAIN, kind="branch", commit=first.id, created_by="corrie")
        )
