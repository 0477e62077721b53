"""Cited answers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.corpus import answers
from corrie.corpus.answers import Answer, Question, Turn
from corrie.corpus.answers.question import MOST_TURNS
from corrie.corpus.search.query import LONGEST_QUERY, CorpusNames
from corrie.errors import CorrieError
from corrie_services.api.auth import Caller
from corrie_services.api.limits import THROTTLED
from corrie_services.api.routes.search import CORPORA
from corrie_services.api.wording import for_caller

router = APIRouter(tags=["answers"])

MAY_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class DeferredResponse(Response):
    """A JSON response that is computed after the route has released its `THROTTLED` slot.

    Waiting for a language model takes no core here, so it must not hold up searches.
    """

    def __init__(self, make: Callable[[], object]) -> None:
        super().__init__()
        self._make = make

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = to_json(await run_in_threadpool(self._make))
        await Response(body, media_type="application/json")(scope, receive, send)


class AskRequest(BaseModel, extra="forbid"):
    question: str = Field(min_length=1, max_length=LONGEST_QUERY)
    ref: str = MAIN
    stream: bool = False
    history: tuple[Turn, ...] = Field((), max_length=MOST_TURNS, fail_fast=True)
    filter: dict[str, Any] | None = None
    threshold: float | None = Field(
        None, ge=0, le=1, description="Decline below this confidence. 0 never declines."
    )


class AskAcrossRequest(AskRequest):
    corpora: list[str] | None = CORPORA


@router.post(
    "/v1/corpora/{corpus}/ask", dependencies=THROTTLED, response_model=Answer, responses=MAY_STREAM
)
def ask(corpus: str, request: AskRequest, caller: Caller) -> Response:
    """Answer from the documents that the caller may read, with citations, or decline.

    With `stream`, server-sent events: each `delta` has more `text`, and the last is `answer`,
    with the whole reply, or `error`.
    """
    return _reply(Checkout(caller, request.ref), corpus, request)


@router.post("/v1/ask", dependencies=THROTTLED, response_model=Answer, responses=MAY_STREAM)
def ask_across(request: AskAcrossRequest, caller: Caller) -> Response:
    """Answer from several corpora, with the caller's rights in each."""
    return _reply(Checkout(caller, request.ref), request.corpora, request)


def _reply(checkout: Checkout, corpora: CorpusNames, request: AskRequest) -> Response:
    question = Question(request.question, request.history, request.filter, request.threshold)
    pieces = map(_worded, answers.stream(checkout, corpora, question))
    if request.stream:
        return event_stream(_events(pieces))
    return DeferredResponse(lambda: answers.whole(pieces))


def _worded(piece: str | Answer) -> str | Answer:
    if isinstance(piece, str):
        return piece
    return replace(piece, warnings=tuple(map(for_caller, piece.warnings)))


def event_stream(events: Iterator[bytes]) -> StreamingResponse:
    # The second header stops nginx from holding the events back.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


def _events(pieces: Iterator[str | Answer]) -> Iterator[bytes]:
    try:
        for piece in pieces:
            name, data = (
                (b"delta", {"text": piece}) if isinstance(piece, str) else (b"answer", piece)
            )
            yield b"event: %s\ndata: %s\n\n" % (name, to_json(data))
    except CorrieError as error:
        detail = for_caller(str(error))
        problem = {"error": type(error).__name__, "status": error.status, "detail": detail}
        yield b"event: error\ndata: %s\n\n" % to_json(problem)
