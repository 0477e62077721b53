"""The syncs that the service repeats."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Query

from corrie.connections.rpc import procedure
from corrie.host.paging import first_page
from corrie.schedules import Schedule, Sources
from corrie_pipelines.documents import scheduled
from corrie_services.api import wording
from corrie_services.api.auth import Caller
from corrie_services.api.rpc import expose

if TYPE_CHECKING:
    from pydantic import BaseModel as NewSchedule
else:
    NewSchedule = procedure(Sources, "add").arguments

JOBS = scheduled.JOBS
router = APIRouter()
expose(router, Sources)
_sources = APIRouter(prefix="/v1/sources", tags=["sources"])


@dataclass
class SourceList:
    """`next` is the `after` of the next page, if there is one."""

    sources: list[Schedule]
    next: str | None = None


@_sources.get("")
def list_sources(
    caller: Caller,
    corpus: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    after: str = "",
) -> SourceList:
    """The scheduled syncs, each with its last success, last error and age. For admins."""
    found = Sources(caller).list(corpus, limit=limit + 1, after=after)
    return SourceList(*first_page([*map(_worded, found)], limit, lambda source: source.id))


@_sources.post("", status_code=201)
def add_source(schedule: NewSchedule, caller: Caller) -> Schedule:
    """Sync a source now, and then `every` so often, as in `1h`. For admins."""
    return _worded(Sources(caller).add(**dict(schedule)))


@_sources.post("/{id}/refresh", status_code=202)
def refresh_source(id: str, caller: Caller, allow_removal: bool = False) -> Schedule:
    """Sync a source ahead of its time. For admins."""
    return _worded(Sources(caller).refresh(id, allow_removal=allow_removal))


@_sources.delete("/{id}")
def remove_source(id: str, caller: Caller) -> Schedule:
    """Stop syncing a source. Its documents stay. For admins."""
    return _worded(Sources(caller).remove(id))


def _worded(schedule: Schedule) -> Schedule:
    error = schedule.last_error and wording.for_caller(schedule.last_error)
    return replace(schedule, source=wording.for_caller(schedule.source), last_error=error)


router.include_router(_sources)
