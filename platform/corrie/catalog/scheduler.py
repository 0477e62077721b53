"""Queues a job for each schedule that is due. Every replica calls it, and one of them wins."""

import time
from typing import Any

import sqlalchemy as sa

from corrie.catalog import jobs
from corrie.catalog.database import Database
from corrie.catalog.schema.jobs import jobs as job_rows
from corrie.catalog.schema.schedules import schedules

KIND = "scheduled sync"
FORMAT = 1
ONE_RUN = "allow_removal"
"""The option that holds only for the next run."""
_HAS_OPEN_JOB = sa.exists().where(
    job_rows.c.id == schedules.c.job, job_rows.c.finished_at.is_(None)
)
_PAYLOAD = schedules.c.ref, schedules.c.corpus, schedules.c.source, schedules.c.options


def lane(corpus: str) -> str:
    """Not the corpus's own, so that an upload does not wait for a long crawl."""
    return f"{corpus}/scheduled"


def queue_due(database: Database, most: int) -> None:
    """Keep up to `most` jobs open. Runs that were missed are not made up for."""
    with database.read() as sql:  # an idle server should not take the write lock
        if not _due(sql, most):
            return
    with database.write() as sql:
        for row in _due(sql, most):
            payload = {"format": FORMAT} | {each.name: row._mapping[each] for each in _PAYLOAD}
            job = jobs.insert(sql, KIND, row.principal, payload, lane(row.corpus))
            options = {name: value for name, value in row.options.items() if name != ONE_RUN}
            started = {"job": job, "next_at": time.time() + row.every, "options": options}
            sql.execute(schedules.update().where(schedules.c.id == row.id).values(started))


def _due(sql: sa.Connection, most: int) -> list[Any]:
    due = schedules.select().where(schedules.c.next_at <= time.time(), ~_HAS_OPEN_JOB)
    if not (rows := sql.execute(due.order_by(schedules.c.next_at).limit(most)).all()):
        return []
    busy = sql.execute(sa.select(sa.func.count()).select_from(schedules).where(_HAS_OPEN_JOB))
    return list(rows[: max(most - busy.scalar_one(), 0)])
