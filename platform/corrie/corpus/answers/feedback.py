"""Ratings of answers, and the questions that went unanswered.

A question is kept once, in the audit log, so expiry and erasure reach it there. No reply is kept.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.auth import audit
from corrie.catalog.database import moment
from corrie.catalog.schema.access import answers
from corrie.catalog.schema.access import audit as events
from corrie.connections.connection import Connection
from corrie.corpus.search.query import check_text
from corrie.errors import NotFoundError

Outcome = Literal["declined", "unhelpful"]

_ASKED = sa.select(answers, events.c.time, events.c.subject, events.c.detail).join_from(
    answers, events, answers.c.event == events.c.id
)
_OUTCOMES: dict[Outcome, sa.ColumnElement[bool]] = {
    "declined": answers.c.declined.is_(True),
    "unhelpful": answers.c.helpful.is_(False),
}


@dataclass(frozen=True)
class Rating:
    helpful: bool
    comment: str | None = None


@dataclass(frozen=True)
class MissedQuestion:
    """A question that was declined, or whose answer was rated as no help.

    `event` is its id in the audit log. `question` is None once an erasure has blanked it. `shown`
    has the paths of the documents that were cited, offered as the closest, or sent to a model.
    """

    event: int
    time: datetime
    subject: str
    question: str | None
    corpora: tuple[str, ...]
    declined: bool
    helpful: bool | None
    comment: str | None
    shown: tuple[str, ...]


def record(connection: Connection, asked: dict[str, Any], declined: bool) -> str:
    """Log a question, and give its answer an id: a random one, which tells of no other events."""
    id = secrets.token_hex(12)
    with connection.database.write(serial=False) as sql:
        event = audit.add(sql, connection.principal, "ask", asked)
        sql.execute(answers.insert().values(id=id, event=event, declined=declined))
    return id


def mark_declined(connection: Connection, id: str) -> None:
    with connection.database.write(serial=False) as sql:
        sql.execute(answers.update().filter_by(id=id).values(declined=True))


def rate(connection: Connection, id: str, helpful: bool, comment: str | None = None) -> Rating:
    """Rate an answer of the caller's own, in place of any earlier rating. Returns what is kept."""
    if comment := (comment or "").strip() or None:
        check_text("comment", comment)
    own = _ASKED.where(answers.c.id == id, events.c.subject == connection.principal.subject)
    with connection.database.write() as sql:
        if not (asked := sql.execute(own).first()):
            raise NotFoundError("No answer of yours has that id. Only whoever asked can rate one.")
        # The asker may still have an erased document on screen, and quote it.
        rating = Rating(helpful, comment if asked.detail["query"] else None)
        sql.execute(answers.update().filter_by(id=id).values(vars(rating)))
    return rating


def missed(
    connection: Connection, outcome: Outcome | None, limit: int, after: int | None = None
) -> list[MissedQuestion]:
    """Everyone's missed questions, newest first. `after` is the `event` that ended a page."""
    policy.require(connection.principal, "read the audit log")
    query = _ASKED.where(_OUTCOMES[outcome] if outcome else sa.or_(*_OUTCOMES.values()))
    if after is not None:
        query = query.where(answers.c.event < after)
    with connection.database.read() as sql:
        rows = sql.execute(query.order_by(answers.c.event.desc()).limit(limit)).all()
        paths = audit.paths(sql, (row.detail for row in rows))
    return [
        MissedQuestion(
            event=row.event,
            time=moment(row.time),
            subject=row.subject,
            question=row.detail["query"],
            corpora=tuple(filter(None, row.detail["corpus"].split(","))),
            declined=row.declined,
            helpful=row.helpful,
            comment=row.comment,
            shown=tuple(paths[id] for id in row.detail["documents"] if id in paths),
        )
        for row in rows
    ]
