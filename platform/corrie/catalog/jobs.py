"""The job queue. It is in the catalog, so that a job outlives the server that accepted it."""

import hashlib
import secrets
import time
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from corrie import errors
from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.database import Database, moment
from corrie.catalog.schema.jobs import jobs
from corrie.catalog.schema.schedules import schedules
from corrie.errors import CorrieError, InvalidInputError, NotFoundError, UnavailableError
from corrie.storage import layout
from corrie.storage.store import ObjectInfo, Store

LEASE_SECONDS = 15.0
_OPEN = jobs.c.state.in_(["queued", "running"])


@dataclass(frozen=True)
class Job:
    """A queued piece of long work. It has a `result` when done, or an `error` when failed.

    An upload names its `path`, and a sync its `source`.
    """

    id: str
    kind: str
    subject: str
    state: Literal["queued", "running", "done", "failed"]
    created_at: datetime
    finished_at: datetime | None
    result: dict[str, Any] | None
    error: str | None
    error_type: str | None
    corpus: str | None = None
    ref: str | None = None
    path: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Claim:
    """A server's lease on a job. When the lease ends, another server may take the job."""

    id: str
    kind: str
    principal: Principal
    payload: dict[str, Any]
    attempt: int

    def require(self, sql: sa.Connection) -> None:
        """Raise if another server has taken the job: later ones of its key may have run since."""
        if not sql.scalar(sa.select(jobs.c.id).where(_held(self))):
            raise CorrieError(f"Another server has taken over job {self.id}.")


class Jobs:
    """Lists jobs: the caller's own or, for an admin, everyone's."""

    def __init__(self, database: Database, principal: Principal) -> None:
        self._database = database
        self._principal = principal

    def get(self, id: str) -> Job:
        """One job."""
        with self._database.read() as sql:
            row = sql.execute(jobs.select().where(jobs.c.id == id)).first()
        if row is None or not policy.may_manage(self._principal, row.subject):
            raise NotFoundError(f"There is no job {id!r}.")
        return _job(row)

    def recent(self, limit: int = 100, after: str = "") -> list[Job]:
        """The last jobs, newest first. For the next ones, pass the last id as `after`."""
        if not 0 < limit <= 10_000:
            raise InvalidInputError("limit must be from 1 to 10,000.")
        query = jobs.select().order_by(jobs.c.created_at.desc(), jobs.c.id.desc()).limit(limit)
        if after:
            last = jobs.alias()
            since = sa.select(last.c.created_at).where(last.c.id == after).scalar_subquery()
            query = query.where(sa.tuple_(jobs.c.created_at, jobs.c.id) < sa.tuple_(since, after))
        if not self._principal.is_admin:
            query = query.where(jobs.c.subject == self._principal.subject)
        with self._database.read() as sql:
            return [_job(row) for row in sql.execute(query)]


class JobQueue(Jobs):
    """Also submits jobs, which only the server may do."""

    def submit(self, kind: str, payload: dict[str, Any], concurrency_key: str | None = None) -> Job:
        """Queue work to run with the caller's rights. It may run again after a crash.

        It waits for the earlier jobs of its `concurrency_key`, such as a corpus's. The files
        of the payload's `batch`, if it has one, are kept until the job has ended.
        """
        with self._database.write() as sql:
            id = insert(sql, kind, asdict(self._principal), payload, concurrency_key)
            # Read here, or an outage could make an accepted job look refused.
            return _job(sql.execute(jobs.select().where(jobs.c.id == id)).one())


def insert(
    sql: sa.Connection, kind: str, who: dict[str, Any], payload: dict[str, Any], lane: str | None
) -> str:
    """Queue a job as part of a transaction, and return its id. `who` is a `Principal`'s fields."""
    id = secrets.token_hex(12)
    sql.execute(
        jobs.insert().values(
            id=id,
            kind=kind,
            lane=lane,
            subject=who["subject"],
            principal=who,
            payload=payload,
            state="queued",
            attempts=0,
            lease_until=0,
            created_at=time.time(),
        )
    )
    return id


def wait(queue: Jobs, id: str, seconds: float | None = None) -> Job:
    """The job once it is done, or as it stands after `seconds`. A failed job's error is raised."""
    started, pause = time.monotonic(), 0.05
    while True:
        try:
            job = queue.get(id)
        except UnavailableError as error:
            raise type(error)(f"{error} Job {id} goes on: see /v1/jobs/{id}.") from error
        if is_done(job) or (seconds is not None and time.monotonic() - started > seconds):
            return job
        time.sleep(pause)
        pause = min(pause * 1.3, 1.0)


def is_done(job: Job) -> bool:
    """A failed job's error is raised."""
    if job.state == "failed":
        raise errors.named(job.error_type)(job.error)
    return job.state == "done"


def claim(database: Database) -> Claim | None:
    """Take the oldest job that is queued or whose lease has ended, if none of its key runs."""
    now, other = time.time(), jobs.alias()
    key_is_taken = sa.exists().where(
        other.c.state == "running", other.c.lease_until >= now, other.c.lane == jobs.c.lane
    )
    due = jobs.select().where(_OPEN, jobs.c.lease_until < now, ~key_is_taken)
    with database.read() as sql:  # an idle server should not take the write lock
        if not sql.execute(due.limit(1)).first():
            return None
    with database.write() as sql:
        row = sql.execute(due.order_by(jobs.c.created_at).limit(1)).first()
        if row is None:
            return None
        lease = {"attempts": row.attempts + 1, "lease_until": time.time() + LEASE_SECONDS}
        sql.execute(jobs.update().where(jobs.c.id == row.id).values(state="running", **lease))
    who = row.principal
    principal = Principal(who["subject"], who["role"], tuple(who["groups"]))
    return Claim(row.id, row.kind, principal, row.payload, row.attempts + 1)


def renew(database: Database, taken: Claim) -> bool:
    """Extend the lease. False if another server has taken the job."""
    with database.write() as sql:
        return _update(sql, taken, lease_until=time.time() + LEASE_SECONDS)


def finish(database: Database, taken: Claim, outcome: dict[str, Any] | CorrieError) -> bool:
    """Save the outcome, also on the job's schedule. False if another server has taken the job."""
    now = time.time()
    if isinstance(outcome, CorrieError):
        error = {"type": type(outcome).__name__, "message": str(outcome)}
        ended = {"state": "failed", "error": error}
        report: dict[str, Any] = {"failed_at": now, "error": str(outcome)}
    else:
        ended = {"state": "done", "result": outcome}
        report = {"succeeded_at": now, "result": outcome.get("counts")}
    with database.write() as sql:
        if is_ours := _update(sql, taken, finished_at=now, payload=_labels(taken.payload), **ended):
            sql.execute(schedules.update().where(schedules.c.job == taken.id).values(report))
        return is_ours


def expire(sql: sa.Connection, before: float, *, dry_run: bool = False) -> int:
    """Delete the jobs that ended before a Unix time, and count them."""
    ended = jobs.c.finished_at < before
    if dry_run:
        return sql.execute(sa.select(sa.func.count()).where(ended)).scalar_one()
    return sql.execute(jobs.delete().where(ended)).rowcount


def batch_prefix(subject: str, batch: str) -> str:
    """Where the files that a caller has sent for one job wait in the store."""
    owner = hashlib.sha256(subject.encode()).hexdigest()[:32]
    return f"{layout.UPLOADS}{owner}/{layout.check_id(batch)}/"


def abandoned_uploads(database: Database, root: Store, older_than: datetime) -> list[ObjectInfo]:
    """The old uploads that no queued or running job needs, for `gc` to delete."""
    old = [found for found in root.list(layout.UPLOADS) if found.modified < older_than]
    with database.read() as sql:  # after the listing, so as to see a job submitted during it
        rows = sql.execute(sa.select(jobs.c.subject, jobs.c.payload).where(_OPEN)).all()
    needed = {batch_prefix(who, payload["batch"]) for who, payload in rows if "batch" in payload}
    return [found for found in old if layout.write_of(found.key) not in needed]


def _held(taken: Claim) -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.id == taken.id, jobs.c.attempts == taken.attempt)


def _update(sql: sa.Connection, taken: Claim, **values: Any) -> bool:
    return sql.execute(jobs.update().where(_held(taken)).values(values)).rowcount == 1


def _job(row: Any) -> Job:
    error = row.error or {}
    return Job(
        row.id,
        row.kind,
        row.subject,
        row.state,
        moment(row.created_at),
        moment(row.finished_at) if row.finished_at else None,
        row.result,
        error.get("message"),
        error.get("type"),
        **_labels(row.payload),
    )


def _labels(payload: dict[str, Any]) -> dict[str, str]:
    """What is kept of a payload once its job has ended: the optional fields of a `Job`."""
    names = (field.name for field in fields(Job) if field.default is None)
    return {name: payload[name] for name in names if isinstance(payload.get(name), str)}
