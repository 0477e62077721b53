"""The caller's identity, and the audit log."""

from dataclasses import dataclass, field
from datetime import datetime

from fastapi import APIRouter

from corrie.access.principal import Principal
from corrie.catalog.auth import audit as audit_log
from corrie.catalog.auth.audit import AuditEvent
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["callers"])


@dataclass
class AuditLog:
    """`next` is the `before` of the next page, if this one is full."""

    events: list[AuditEvent]
    next: int | None = None
    paths: dict[str, str] = field(default_factory=dict)


@router.get("/whoami")
def whoami(caller: Caller) -> Principal:
    """The subject, role and groups of the token."""
    return caller.principal


@router.get("/audit")
def audit(
    caller: Caller,
    subject: str | None = None,
    action: str | None = None,
    since: datetime | None = None,
    before: int | None = None,
    limit: int = 100,
    paths: bool = False,
) -> AuditLog:
    """Questions asked and rights changed, newest first. For admins.

    With `paths`, the reply names the first 20 documents of each event, unless they were erased.
    """
    events = caller.directory.audit(subject, action, since, before, limit)
    with caller.database.read() as sql:
        named = audit_log.paths(sql, (event.detail for event in events if paths))
    return AuditLog(events, events[-1].id if len(events) == limit else None, named)
