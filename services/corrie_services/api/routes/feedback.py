"""Ratings of answers, and the questions that went unanswered."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from corrie.corpus.answers import feedback
from corrie.corpus.answers.feedback import MissedQuestion, Outcome, Rating
from corrie.corpus.search.query import LONGEST_QUERY
from corrie.host.paging import first_page
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["answers"])

MOST_EXPORTED = 100_000


class Feedback(BaseModel, extra="forbid", strict=True):
    helpful: bool
    comment: str | None = Field(None, max_length=LONGEST_QUERY)


@dataclass
class MissedQuestions:
    """`next` is the `after` of the next page, if there is one."""

    questions: list[MissedQuestion]
    next: int | None


@router.post("/answers/{id}/feedback")
def rate_answer(id: str, rating: Feedback, caller: Caller) -> Rating:
    """Rate an answer to your own question. A second rating replaces the first."""
    return feedback.rate(caller, id, rating.helpful, rating.comment)


@router.get("/questions")
def list_missed_questions(
    caller: Caller,
    outcome: Outcome | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    after: int | None = None,
) -> MissedQuestions:
    """The questions that were declined or badly rated, newest first. For admins."""
    found = feedback.missed(caller, outcome, limit + 1, after)
    return MissedQuestions(*first_page(found, limit, lambda question: question.event))


@router.get(
    "/questions.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def export_missed_questions(caller: Caller, outcome: Outcome | None = None) -> Response:
    """The newest 100,000 of those, as a question set for `corrie eval`. For admins."""
    from corrie_pipelines.evaluation import export

    found = feedback.missed(caller, outcome, MOST_EXPORTED)
    headers = {"Content-Disposition": "attachment; filename=questions.csv"}
    return Response(export.as_csv(found), headers=headers, media_type="text/csv")
