"""Credential vending: temporary S3 keys for a remote caller, as narrow as their rights."""

import time
from collections.abc import Collection

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.policy import Level
from corrie.access.principal import Principal
from corrie.catalog.auth import rights
from corrie.catalog.database import Database
from corrie.catalog.model import Entry, check_name
from corrie.catalog.schema.access import open_writes
from corrie.catalog.schema.engines import engine_writes
from corrie.errors import AccessDeniedError, InvalidInputError
from corrie.kinds import KINDS, noun_of
from corrie.storage import layout
from corrie.storage.credentials import Credentials, narrowed
from corrie.storage.storage import WriteAccess
from corrie.storage.store import Store


class SqlVendor:
    """Implements `Vendor` on the catalog. `endpoint` is the store's address for callers."""

    def __init__(self, database: Database, principal: Principal, root: Store, endpoint: str):
        self._database = database
        self._principal = principal
        self._root = root
        self._endpoint = endpoint

    def read(self, kind: str, id: str) -> Credentials:
        with self._database.write() if kind == "run" else self._database.read() as sql:
            self._require(sql, kind, id, "read")
        return self._credentials(kind, id)

    def write(self, kind: str, name: str, id: str) -> WriteAccess:
        prefix = layout.fresh_prefix(kind, id)
        if kind in KINDS and KINDS[kind].credentials and KINDS[kind].content_addressed:
            raise AccessDeniedError(f"No credentials that write are given for a {noun_of(kind)}.")
        with self._database.write() as sql:
            if kind != "run":
                rights.claim(sql, self._principal, kind, id, check_name(kind, name))
            self._require(sql, kind, id, "write")
            sql.execute(
                open_writes.insert().values(
                    prefix=prefix,
                    kind=kind,
                    id=id,
                    subject=self._principal.subject,
                    renewed_at=time.time(),
                )
            )
        return WriteAccess(prefix, self._credentials(kind, id, prefix))

    def renew(self, prefix: str) -> Credentials:
        held = open_writes.c.prefix == prefix, open_writes.c.subject == self._principal.subject
        with self._database.write() as sql:
            write = sql.execute(open_writes.select().where(*held)).first()
            if write is None:
                raise AccessDeniedError("That prefix is committed or another's. Start a new write.")
            self._require(sql, write.kind, write.id, "write")
            sql.execute(open_writes.update().where(*held).values(renewed_at=time.time()))
        return self._credentials(write.kind, write.id, prefix)

    def discard(self, run: str, prefix: str) -> None:
        folder = layout.prefix("run", run)
        if prefix != f"{folder}{layout.check_id(prefix.removeprefix(folder).rstrip('/'))}/":
            raise InvalidInputError(f"{prefix} is not a write of the run {run}.")
        with self._database.write() as sql:
            self._require(sql, "run", run, "write")
            sql.execute(open_writes.delete().where(open_writes.c.prefix == prefix))
        self._root.delete(found.key for found in self._root.list(prefix))

    def _require(self, sql: sa.Connection, kind: str, id: str, level: Level) -> None:
        if kind == "run":
            self._require_run(sql, id)
        elif kind in KINDS and KINDS[kind].credentials:
            rights.require_id(sql, self._principal, kind, id, level)
        else:
            raise AccessDeniedError(f"No storage credentials are given for a {kind}.")

    def _require_run(self, sql: sa.Connection, run: str) -> None:
        """A run belongs to whoever used its name first."""
        policy.require(self._principal, "write checkpoints")
        owners = rights.names_of(sql, "run", run)
        if not owners:
            # Files with no owner are the lake owner's, who needs no credentials to write.
            unowned = next(self._root.list(layout.prefix("run", run)), None)
            owners = ["" if unowned else self._principal.subject]
            rights.bind(sql, "run", run, owners[0])
        if not policy.may_manage(self._principal, owners[0]):
            raise AccessDeniedError(f"The run {run} is another caller's. Choose another name.")

    def _credentials(self, kind: str, id: str, *write: str) -> Credentials:
        read = layout.prefix(kind, id)
        return narrowed(self._root.credentials, read, *write, endpoint=self._endpoint)


def close_writes(database: Database, entry: Entry, keys: Collection[str]) -> None:
    """Renew no more credentials for the prefixes of these objects, which `entry` brings in.

    The entry's own prefix is left to its commit, since a writer that loses a race goes on there.
    """
    others = {prefix for prefix in map(layout.write_of, keys) if prefix not in entry.location}
    with database.write() as sql:
        held = sa.select(open_writes.c.prefix).where(open_writes.c.id == entry.id)
        for prefix in others.intersection(sql.scalars(held)):
            sql.execute(open_writes.delete().where(open_writes.c.prefix == prefix))
        # An engine's next credentials start one level down. Others' go on, for their long jobs.
        engines = sa.select(engine_writes.c.prefix).where(engine_writes.c.id == entry.id)
        used = [p for p in sql.scalars(engines) if any(key.startswith(p) for key in keys)]
        closed = engine_writes.update().where(engine_writes.c.prefix.in_(used))
        sql.execute(closed.values(committed=True))
