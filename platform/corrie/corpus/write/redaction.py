"""What an erasure clears outside the corpus: logged queries, uploads and the reports of jobs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

import sqlalchemy as sa

from corrie.catalog import scheduler
from corrie.catalog.database import batches
from corrie.catalog.schema.access import answers, audit
from corrie.catalog.schema.jobs import jobs
from corrie.catalog.schema.schedules import schedules
from corrie.connections.connection import Connection
from corrie.storage import layout

_QUOTED_WORDS = 4


def blank_queries(connection: Connection, name: str, ids: Set[str], texts: Iterable[str]) -> None:
    """Blank the logged queries that found these documents or quote them, with their ratings'
    comments, and any other comment that quotes them."""
    with connection.database.read() as sql:
        rows = sql.execute(audit.select().where(audit.c.action.in_(["search", "ask"])))
        asked = {r.id: r.detail for r in rows if name in r.detail.get("corpus", "").split(",")}
        rated = sql.execute(answers.select().where(answers.c.comment.is_not(None)))
        comments = {row.event: row.comment for row in rated}
    queries = {id: detail.get("query") or "" for id, detail in asked.items()}
    quotations = _quotations({*queries.values(), *comments.values()}, texts)
    tainted = {
        id
        for id, detail in asked.items()
        if queries[id] in quotations or ids & set(detail.get("documents", ()))
    }
    quoting = {id for id, comment in comments.items() if comment in quotations}
    with connection.database.write() as sql:
        for id in tainted:
            blanked = asked[id] | {"query": None}
            sql.execute(audit.update().where(audit.c.id == id).values(detail=blanked))
        for events in batches(tainted | quoting):
            sql.execute(answers.update().where(answers.c.event.in_(events)).values(comment=None))


def delete_uploads(connection: Connection, hashes: Set[str]) -> None:
    """Delete these originals where they wait for a job. The start of each hash will do."""
    root = connection.storage.root
    starts, waiting = tuple(hashes), root.list(layout.UPLOADS)
    root.delete(o.key for o in waiting if o.key.rpartition("/")[2].startswith(starts))


def delete_jobs(connection: Connection, name: str, paths: Set[str]) -> None:
    """Delete the corpus's ended jobs whose file, result or error names one of these paths.

    A schedule keeps a copy of its last error, which is blanked.
    """
    spelled = [json.dumps(path)[1:-1] for path in paths]
    ended = sa.select(jobs.c.id, jobs.c.payload, jobs.c.result, jobs.c.error).where(
        jobs.c.lane.in_([name, scheduler.lane(name)]), jobs.c.finished_at.is_not(None)
    )
    with connection.database.read() as sql:
        reports = {
            job.id: json.dumps([job.payload.get("path"), job.result, job.error])
            for job in sql.execute(ended)
        }
    doomed = [id for id, report in reports.items() if any(path in report for path in spelled)]
    with connection.database.write() as sql:
        for id in doomed:
            sql.execute(jobs.delete().where(jobs.c.id == id))
        for row in sql.execute(schedules.select().filter_by(corpus=name)).all():
            if row.error and any(path in row.error for path in paths):
                blank = schedules.update().values(error="It named a document that was erased.")
                sql.execute(blank.filter_by(id=row.id))


def _quotations(remarks: Iterable[str], texts: Iterable[str]) -> set[str]:
    """The remarks that share a run of words with a text. A shorter one must stand there whole."""
    phrases: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for remark in remarks:
        words = _words(remark)
        for phrase in _phrases(words, min(len(words), _QUOTED_WORDS)):
            phrases[phrase].add(remark)
    found: set[str] = set()
    for words in map(_words, texts if phrases else ()):
        for length in range(1, _QUOTED_WORDS + 1):
            for phrase in _phrases(words, length):
                found.update(phrases.pop(phrase, ()))
    return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _phrases(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)
