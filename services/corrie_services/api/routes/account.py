"""The caller's identity and jobs, and the audit log."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter

from corrie.access.principal import Principal
from corrie.catalog.auth.audit import AuditEvent
from corrie.catalog.jobs import Job
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["callers"])


@dataclass
class JobList:
    jobs: list[Job]


@dataclass
class AuditLog:
    """`next` is the `before` of the next page, if this one is full."""

    events: list[AuditEvent]
    next: int | None = None


@router.get("/whoami")
def whoami(caller: Caller) -> Principal:
    """The subject, role and groups of the token."""
    return caller.principal


@router.get("/jobs")
def list_jobs(caller: Caller) -> JobList:
    """The caller's last 100 jobs; for an admin, everyone's."""
    return JobList(caller.jobs.recent())


@router.get("/jobs/{id}")
def get_job(id: str, caller: Caller) -> Job:
    """A job's state, and its result or error once it has ended."""
    return caller.jobs.get(id)


@router.get("/audit")
def audit(
    caller: Caller,
    subject: str | None = None,
    action: str | None = None,
    since: datetime | None = None,
    before: int | None = None,
    limit: int = 100,
) -> AuditLog:
    """Questions asked and rights changed, newest first. For admins."""
    events = caller.directory.audit(subject, action, since, before, limit)
    return AuditLog(events, events[-1].id if len(events) == limit else None)
