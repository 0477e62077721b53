"""Expiry of history, garbage collection, and checking that nothing is missing."""

import math
import time
from dataclasses import dataclass
from datetime import datetime

from corrie.access import policy
from corrie.catalog import jobs
from corrie.catalog.auth import audit, rights
from corrie.catalog.commits import collection, retention
from corrie.catalog.database import moment
from corrie.catalog.kind import Reclaimed, kind_of, reclaim
from corrie.catalog.model import Entry
from corrie.catalog.schema.access import open_writes
from corrie.catalog.schema.history import lake
from corrie.connections.connection import DirectConnection
from corrie.errors import InvalidInputError
from corrie.kinds import STORED
from corrie.maintenance.fsck import FsckResult, check
from corrie.storage import layout

_DAY = 24 * 3600.0
DEFAULT_GRACE = _DAY


@dataclass(frozen=True)
class ExpireResult:
    """How many commits, ended jobs and audit events expired, or in a dry run would."""

    commits: int
    dry_run: bool
    jobs: int = 0
    audit_events: int = 0


@dataclass(frozen=True)
class GcResult:
    """What garbage collection removed, or in a dry run would remove."""

    commits: int
    objects: int
    bytes: int
    dry_run: bool


class Upkeep:
    """Expiry, garbage collection and fsck. For admins."""

    def __init__(self, connection: DirectConnection) -> None:
        policy.require(connection.principal, "maintain the lake")
        self._connection = connection
        self._database = connection.database

    def expire(
        self,
        older_than: float,
        dry_run: bool = False,
        jobs_older_than: float | None = None,
        audit_older_than: float | None = None,
    ) -> ExpireResult:
        """Expire commits and ended jobs older than so many seconds; audit events only if asked."""
        events, ended_before = 0, _ago(older_than if jobs_older_than is None else jobs_older_than)
        with self._database.write() as sql:
            ended = jobs.expire(sql, ended_before, dry_run=dry_run)
            if audit_older_than is not None:
                caller = self._connection.principal
                events = audit.expire(sql, caller, _ago(audit_older_than), dry_run=dry_run)
            doomed = retention.old(sql, _ago(older_than))
            if not dry_run:
                expiring = (vertex for vertex in retention.kept(sql) if vertex.id in doomed)
                rights.keep_names(sql, retention.entries(sql, expiring))
                retention.expire(sql, doomed)
        return ExpireResult(len(doomed), dry_run, ended, events)

    def gc(self, grace: float = DEFAULT_GRACE, dry_run: bool = False) -> GcResult:
        """Delete objects that no kept commit reaches, if they are older than `grace` seconds."""
        from corrie.models.weights import stored

        cutoff = _ago(grace)
        # Commits expire before their objects go, so no new ref or pin can reach a deleted one.
        with self._database.write() as sql:
            doomed = retention.unreachable(sql, cutoff)
            kept = retention.entries(sql, (v for v in retention.kept(sql) if v.id not in doomed))
            if not dry_run:
                retention.expire(sql, doomed)
                sql.execute(
                    open_writes.delete().where(open_writes.c.renewed_at < _ago(grace + 900))
                )
        root = self._connection.storage.root
        freed = [
            self._collect(kind, kept, moment(cutoff), dry_run)
            for kind in STORED
            if next(root.list(layout.FOLDERS[kind]), None)
        ]
        freed.append(stored.collect(self._connection, moment(cutoff), dry_run=dry_run))
        abandoned = jobs.abandoned_uploads(self._database, root, moment(_ago(grace + _DAY)))
        freed.append(reclaim(root, abandoned, dry_run=dry_run))
        if not dry_run:
            # Last, since what was written under a closed name stays closed while it is stored.
            with self._database.write() as sql:
                rights.forget_names(sql, [*kept, *retention.entries(sql, retention.kept(sql))])
        return GcResult(
            len(doomed), sum(f.objects for f in freed), sum(f.bytes for f in freed), dry_run
        )

    def fsck(self, copied: bool = False) -> FsckResult:
        """Check every object that a kept commit needs. `copied`: trust their times up to now."""
        if copied:
            with self._database.write() as sql:
                sql.execute(lake.update().values(copied_at=time.time()))
        return check(self._connection)

    def _collect(self, name: str, kept: list[Entry], cutoff: datetime, dry_run: bool) -> Reclaimed:
        kind, root = kind_of(self._connection, name), self._connection.storage.root
        folder = root.under(layout.FOLDERS[name])
        garbage = kind.garbage([entry for entry in kept if entry.kind == name], folder, cutoff)
        if not dry_run:
            garbage = collection.collect(self._database, root, name, kind, kept, garbage)
        return Reclaimed.of(garbage)


def _ago(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise InvalidInputError("An age is a number, 0 or more.")
    return max(time.time() - seconds, 0)
