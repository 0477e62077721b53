"""The audit log: who searched or asked what, and who changed whose rights."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from corrie.access.principal import Principal
from corrie.catalog.database import batches, moment
from corrie.catalog.schema.access import answers, audit
from corrie.catalog.schema.documents import document_revisions

_DOCUMENTS_NAMED = 20


@dataclass(frozen=True)
class AuditEvent:
    """Who did what, and when. `detail` names documents by id."""

    id: int
    time: datetime
    subject: str
    action: str
    detail: dict[str, Any]


def add(sql: sa.Connection, principal: Principal, action: str, detail: dict[str, Any]) -> int:
    """Record an event in the transaction that causes it. Name documents by id, never by text."""
    event = {"time": time.time(), "subject": principal.subject, "action": action, "detail": detail}
    return sql.execute(audit.insert().values(event).returning(audit.c.id)).scalar_one()


def expire(
    sql: sa.Connection, principal: Principal, before: float, *, dry_run: bool = False
) -> int:
    """Delete the events from before a Unix time, and count them. That is an event itself."""
    old, newest = audit.c.time < before, sa.func.max(audit.c.id)
    count, last = sql.execute(sa.select(sa.func.count(), newest).where(old)).one()
    if count and not dry_run:
        # Added first, since SQLite would give the ids of an emptied table out again.
        add(sql, principal, "audit.expire", {"before": moment(before).isoformat(), "events": count})
        doomed = sa.and_(old, audit.c.id <= last)
        sql.execute(
            answers.delete().where(answers.c.event.in_(sa.select(audit.c.id).where(doomed)))
        )
        sql.execute(audit.delete().where(doomed))
    return count


def search(
    sql: sa.Connection,
    subject: str | None,
    action: str | None,
    since: datetime | None,
    before: int | None,
    limit: int,
) -> list[AuditEvent]:
    query = audit.select().order_by(audit.c.id.desc()).limit(limit)
    if subject:
        query = query.where(audit.c.subject == subject)
    if action:
        query = query.where(audit.c.action.startswith(action, autoescape=True))
    if since:
        query = query.where(audit.c.time >= since.replace(tzinfo=since.tzinfo or UTC).timestamp())
    if before is not None:
        query = query.where(audit.c.id < before)
    rows = sql.execute(query)
    return [AuditEvent(r.id, moment(r.time), r.subject, r.action, r.detail) for r in rows]


def paths(sql: sa.Connection, details: Iterable[dict[str, Any]]) -> dict[str, str]:
    """By id, a path that the first documents of each event have had. An erased one has none."""
    ids = {id for detail in details for id in detail.get("documents", ())[:_DOCUMENTS_NAMED]}
    known = document_revisions.c
    query = sa.select(known.document, known.path).order_by(known.path)
    found = (sql.execute(query.where(known.document.in_(some))) for some in batches(ids))
    return {id: path for rows in found for id, path in rows}
