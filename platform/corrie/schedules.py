"""`lake.sources`: the syncs that the service repeats, and how fresh each one is."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, cast

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.principal import check_identities
from corrie.catalog.auth import audit
from corrie.catalog.database import moment
from corrie.catalog.model import MAIN, check_name
from corrie.catalog.scheduler import ONE_RUN
from corrie.catalog.schema.jobs import jobs
from corrie.catalog.schema.schedules import schedules
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection, DirectConnection
from corrie.corpus.records.documents import Metadata
from corrie.errors import InvalidInputError, NotFoundError
from corrie.sources import ListOptions, open_source

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST = 366 * 86400
_WITH_JOB = sa.select(schedules, jobs.c.state).outerjoin(jobs, jobs.c.id == schedules.c.job)


@dataclass(frozen=True)
class Schedule:
    """A sync that the service repeats `every` so many seconds.

    `age` is the seconds since `last_success`, whose counts are in `last_result`. `last_error`
    stays after a later success: `status` says which came last. `job` is the latest run.
    """

    id: str
    corpus: str
    source: str
    ref: str
    every: float
    options: dict[str, Any]
    added_by: str
    status: Literal["waiting", "running", "ok", "failed"]
    age: float | None
    last_success: datetime | None
    last_result: dict[str, int] | None
    last_error: str | None
    last_error_at: datetime | None
    next_run: datetime
    job: str | None


class Sources:
    """The syncs that the service repeats. All of it is for admins."""

    def __init__(self, connection: Connection) -> None:
        policy.require(connection.principal, "schedule syncs")
        self._connection = cast(DirectConnection, connection)

    def add(
        self,
        corpus: str,
        source: str | Path,
        *,
        every: str | float,
        ref: str = MAIN,
        allow: Sequence[str] = (),
        approve: bool = False,
        posix: bool = False,
        source_name: str | None = None,
        metadata: Metadata | None = None,
        model: str | None = None,
        language: str | None = None,
        ocr_language: str | None = None,
    ) -> Schedule:
        """Have the service sync a source now, and then `every` so often: `30m`, `1h`, or seconds.

        The server reads the source, with its own files and credentials. The other options are
        those of `corrie_pipelines.sync`. Adding the same source again replaces its options.
        """
        connection, seconds, source = self._connection, interval(every), str(source)
        check_name("corpus", corpus)
        checkout = Checkout(with_servers_reach(connection), ref)
        checkout.require_writable()
        if posix and allow:
            raise InvalidInputError("POSIX modes name every file's readers, so give no others.")
        if connection.serves_caller and not ("://" in source or Path(source).is_absolute()):
            raise InvalidInputError("Give a URL, or the full path of a folder on the server.")
        opened = open_source(source, checkout, ListOptions(posix=posix, any_scheme=True))
        given = {"allow": check_identities(allow), "approve": approve, "posix": posix}
        given |= {"source_name": source_name, "metadata": metadata, "model": model}
        given |= {"language": language, "ocr_language": ocr_language}
        key = {"ref": ref, "corpus": corpus, "name": source_name or opened.name}
        plan = {
            "source": opened.location or source,
            "options": {option: value for option, value in given.items() if value},
            "every": seconds,
        }
        row = plan | {"principal": asdict(connection.principal), "next_at": time.time()}
        with connection.database.write() as sql:
            if id := sql.scalar(sa.select(schedules.c.id).filter_by(**key)):
                sql.execute(schedules.update().filter_by(id=id).values(row))
            else:
                id = secrets.token_hex(6)  # random, since the open metrics show it
                sql.execute(schedules.insert().values(id=id, created_at=time.time(), **key, **row))
            audit.add(sql, connection.principal, "source.add", {"id": id} | key | plan)
            return _get(sql, id)

    def refresh(self, id: str, *, allow_removal: bool = False) -> Schedule:
        """Have the service sync a source now, ahead of its time.

        With `allow_removal`, that one run may remove most of the source's documents.
        """
        with self._connection.database.write() as sql:
            options = _get(sql, id).options | ({ONE_RUN: True} if allow_removal else {})
            now = {"next_at": time.time(), "options": options}
            sql.execute(schedules.update().filter_by(id=id).values(now))
            return _get(sql, id)

    def remove(self, id: str) -> Schedule:
        """Stop syncing a source. Its documents stay, and a run under way commits nothing."""
        with self._connection.database.write() as sql:
            removed = _get(sql, id)
            sql.execute(jobs.delete().where(jobs.c.id == removed.job, jobs.c.finished_at.is_(None)))
            sql.execute(schedules.delete().filter_by(id=id))
            detail = {"id": id, "corpus": removed.corpus, "source": removed.source}
            audit.add(sql, self._connection.principal, "source.remove", detail)
        return removed

    def list(
        self, corpus: str | None = None, *, limit: int | None = None, after: str = ""
    ) -> list[Schedule]:
        """The schedules, or one corpus's, by id. With `limit`, those from after the id `after`."""
        if limit is not None and limit < 1:
            raise InvalidInputError("limit must be 1 or more.")
        query = _WITH_JOB.where(schedules.c.id > after).order_by(schedules.c.id).limit(limit)
        if corpus is not None:
            query = query.where(schedules.c.corpus == corpus)
        with self._connection.database.read() as sql:
            return [_schedule(row) for row in sql.execute(query)]


def with_servers_reach(connection: DirectConnection) -> DirectConnection:
    """An admin's connection that also reads the buckets which the server's own keys open."""
    policy.require(connection.principal, "schedule syncs")
    reaching = connection.acting_as(connection.principal)
    reaching.storage = connection.acting_as(None).storage
    return reaching


def interval(every: str | float) -> float:
    """The seconds in `90s`, `1h30m` or `7d`."""
    seconds = 0.0 if isinstance(every, str) else float(every)
    if isinstance(every, str) and re.fullmatch(r"(\d+(\.\d+)?[wdhms])+", every):
        seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", every))
    if not 1 <= seconds <= _LONGEST:
        raise InvalidInputError(
            f"{every!r} is no interval from a second to a year. Write it as 30m, 1h or 7d."
        )
    return seconds


def span(seconds: float) -> str:
    """Seconds as an interval, in its two largest units."""
    parts, rest = list[str](), int(seconds)
    for unit in "dhms":
        count, rest = divmod(rest, _UNITS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def _get(sql: sa.Connection, id: str) -> Schedule:
    if not (row := sql.execute(_WITH_JOB.where(schedules.c.id == id)).first()):
        raise NotFoundError(f"No scheduled source has the id {id!r}.")
    return _schedule(row)


def _schedule(row: Any) -> Schedule:
    good, bad = row.succeeded_at, row.failed_at
    status: Any = "failed" if (bad or 0) > (good or 0) else "ok" if good else "waiting"
    return Schedule(
        id=row.id,
        corpus=row.corpus,
        source=row.source,
        ref=row.ref,
        every=row.every,
        options=row.options,
        added_by=row.principal["subject"],
        status="running" if row.state == "running" else status,
        age=good and time.time() - good,
        last_success=good and moment(good),
        last_result=row.result,
        last_error=row.error,
        last_error_at=bad and moment(bad),
        next_run=moment(row.next_at),
        job=row.job,
    )
