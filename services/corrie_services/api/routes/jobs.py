"""The caller's jobs."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query

from corrie.catalog.jobs import Job
from corrie.host.paging import first_page
from corrie_services.api import wording
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["callers"])


@dataclass
class JobList:
    """`next` is the `after` of the next page, if there is one."""

    jobs: list[Job]
    next: str | None = None


@router.get("/jobs")
def list_jobs(
    caller: Caller, limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: str = ""
) -> JobList:
    """The caller's jobs, newest first; for an admin, everyone's."""
    found = [*map(_worded, caller.jobs.recent(limit + 1, after))]
    return JobList(*first_page(found, limit, lambda job: job.id))


@router.get("/jobs/{id}")
def get_job(id: str, caller: Caller) -> Job:
    """A job's state, and its result or error once it has ended."""
    return _worded(caller.jobs.get(id))


def _worded(job: Job) -> Job:
    return replace(
        job,
        source=job.source and wording.for_caller(job.source),
        error=job.error and wording.for_caller(job.error),
        result=wording.in_report(job.result),
    )
