"""What an erasure clears outside the corpus: logged queries, uploads and the reports of jobs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

import sqlalchemy as sa

from corrie.catalog import scheduler
from corrie.catalog.schema.access import audit
from corrie.catalog.schema.jobs import jobs
from corrie.catalog.schema.schedules import schedules
from corrie.connections.connection import Connection
from corrie.storage import layout

_QUOTED_WORDS = 4


def blank_queries(connection: Connection, name: str, ids: Set[str], texts: Iterable[str]) -> None:
    """Blank the logged queries that found these documents, or that quote them."""
    with connection.database.read() as sql:
        rows = sql.execute(audit.select().where(audit.c.action.in_(["search", "ask"])))
        asked = {r.id: r.detail for r in rows if name in r.detail.get("corpus", "").split(",")}
    tainted = {id for id, detail in asked.items() if ids & set(detail.get("documents", ()))}
    phrases: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for id, detail in asked.items():
        words = _words(detail.get("query") or "")
        for phrase in _phrases(words, min(len(words), _QUOTED_WORDS)):
            phrases[phrase].add(id)
    for words in map(_words, texts if phrases else ()):
        for length in range(1, _QUOTED_WORDS + 1):
            for phrase in _phrases(words, length):
                tainted.update(phrases.pop(phrase, ()))
    with connection.database.write() as sql:
        for id in tainted:
            blanked = asked[id] | {"query": None}
            sql.execute(audit.update().where(audit.c.id == id).values(detail=blanked))


def delete_uploads(connection: Connection, hashes: Set[str]) -> None:
    """Delete these originals where they wait for a job. The start of each hash will do."""
    root = connection.storage.root
    starts, waiting = tuple(hashes), root.list(layout.UPLOADS)
    root.delete(o.key for o in waiting if o.key.rpartition("/")[2].startswith(starts))


def delete_jobs(connection: Connection, name: str, paths: Set[str]) -> None:
    """Delete the corpus's ended jobs whose result or error names one of these paths.

    A schedule keeps a copy of its last error, which is blanked.
    """
    spelled = [json.dumps(path)[1:-1] for path in paths]
    ended = sa.select(jobs.c.id, jobs.c.result, jobs.c.error).where(
        jobs.c.lane.in_([name, scheduler.lane(name)]), jobs.c.finished_at.is_not(None)
    )
    with connection.database.read() as sql:
        reports = {job.id: json.dumps([job.result, job.error]) for job in sql.execute(ended)}
    doomed = [id for id, report in reports.items() if any(path in report for path in spelled)]
    with connection.database.write() as sql:
        for id in doomed:
            sql.execute(jobs.delete().where(jobs.c.id == id))
        for row in sql.execute(schedules.select().filter_by(corpus=name)).all():
            if row.error and any(path in row.error for path in paths):
                blank = schedules.update().values(error="It named a document that was erased.")
                sql.execute(blank.filter_by(id=row.id))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _phrases(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)
