"""OpenAI's chat API over a corpus, so that existing chat clients work. A model is a corpus."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.corpus import answers
from corrie.corpus.answers import Answer, Question, Turn
from corrie.corpus.answers.llm.prompt import estimate_tokens
from corrie.corpus.answers.question import LONGEST_HISTORY, MOST_TURNS
from corrie.corpus.search.query import check_corpora
from corrie.errors import CorrieError, InvalidInputError
from corrie_services.api import problems
from corrie_services.api.auth import Caller
from corrie_services.api.limits import THROTTLED
from corrie_services.api.routes.ask import MAY_STREAM, DeferredResponse, event_stream
from corrie_services.api.wording import for_caller

router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])


_MOST_MESSAGES = 10_000
_MOST_PARTS = 100


class Part(BaseModel):
    """Images, sounds and files have no `text`."""

    type: str
    text: str | None = None


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | Annotated[list[Part], Field(max_length=_MOST_PARTS)] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class TextFormat(BaseModel):
    type: Literal["text"]


class ChatRequest(BaseModel):
    """Other fields of OpenAI's request, such as `temperature`, are accepted and not used.

    What the caller's code would rely on, such as JSON or a tool's call, is refused instead.
    """

    model: str = Field(description="A corpus, or several between commas. @REF may follow.")
    messages: list[Message] = Field(min_length=1, max_length=_MOST_MESSAGES, fail_fast=True)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = 1
    response_format: TextFormat | None = None
    tool_choice: Literal["none", "auto"] | None = None
    filter: dict[str, Any] | None = None
    threshold: float | None = Field(None, ge=0, le=1)


@dataclass
class Model:
    id: str
    created: int
    object: Literal["model"] = "model"
    owned_by: str = "corrie"


@dataclass
class Models:
    data: list[Model]
    object: Literal["list"] = "list"


@router.get("/models")
def list_models(caller: Caller) -> Models:
    """The corpora on main."""
    head = caller.catalog.resolve(MAIN)
    corpora = caller.catalog.state(head.id).of("corpus")
    return Models([Model(entry.name, int(head.time.timestamp())) for entry in corpora])


@router.get("/models/{model:path}")
def get_model(model: str, caller: Caller) -> Model:
    """A corpus, or several between commas. @REF may follow."""
    corpus, _, ref = model.partition("@")
    commit = caller.catalog.resolve(ref or MAIN)
    state = caller.catalog.state(commit.id)
    for name in check_corpora(corpus) or ():
        state.require("corpus", name)
    return Model(model, int(commit.time.timestamp()))


@router.post(
    "/chat/completions", dependencies=THROTTLED, response_model=dict[str, Any], responses=MAY_STREAM
)
def complete(request: ChatRequest, caller: Caller) -> Response:
    """Answer the last message from the documents that the caller may read.

    The sources are listed under the answer. The field `corrie` has the reply of `/ask`.
    """
    corpus, _, ref = request.model.partition("@")
    question = _question(request)
    pieces = answers.stream(Checkout(caller, ref or MAIN), corpus, question)
    reply = _Reply(request.model, question)
    if request.stream:
        with_usage = bool(request.stream_options and request.stream_options.include_usage)
        return event_stream(reply.chunks(pieces, with_usage))
    return DeferredResponse(lambda: reply.completion(answers.whole(pieces)))


def _question(request: ChatRequest) -> Question:
    said = [message for message in request.messages if message.role in ("user", "assistant")]
    if not said or said[-1].role != "user":
        raise InvalidInputError("messages must end with the user's question.")
    if isinstance(parts := said[-1].content, list) and any(part.type != "text" for part in parts):
        raise InvalidInputError("messages: a question is text, with no image, sound or file.")
    # A client sends its whole conversation each time, and only the end of it is of use.
    history: list[Turn] = []
    room = LONGEST_HISTORY
    for message in reversed(said[-MOST_TURNS - 1 : -1]):
        if (room := room - len(message.text)) < 0:
            break
        history.insert(0, Turn("user" if message.role == "user" else "assistant", message.text))
    try:
        return Question(said[-1].text, tuple(history), request.filter, request.threshold)
    except InvalidInputError as error:
        raise InvalidInputError(f"messages: {error}") from None


class _Reply:
    """One answer in OpenAI's form, whole or in chunks."""

    def __init__(self, model: str, question: Question) -> None:
        id = f"chatcmpl-{secrets.token_hex(12)}"
        self._common = {"id": id, "created": int(time.time()), "model": model}
        self._question = question

    def completion(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": str(answer), "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        fields = {"choices": [choice], "usage": self._usage(answer), "corrie": answer}
        return self._common | {"object": "chat.completion"} | fields

    def chunks(self, pieces: Iterator[str | Answer], with_usage: bool) -> Iterator[bytes]:
        def chunk(**fields: Any) -> bytes:
            fields = ({"usage": None} if with_usage else {}) | fields
            return _event(self._common | {"object": "chat.completion.chunk"} | fields)

        def choices(finish_reason: str | None = None, **delta: str) -> list[dict[str, Any]]:
            return [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]

        yield chunk(choices=choices(role="assistant", content=""))
        try:
            for piece in pieces:
                if isinstance(piece, str):
                    yield chunk(choices=choices(content=piece))
                    continue
                yield chunk(choices=choices(content=answers.footnotes(piece)))
                yield chunk(choices=choices("stop"), corrie=piece)
                if with_usage:
                    yield chunk(choices=[], usage=self._usage(piece))
        except CorrieError as error:
            detail = for_caller(str(error))
            yield _event(problems.for_openai(detail, type(error).__name__, error.status))
        yield b"data: [DONE]\n\n"

    def _usage(self, answer: Answer) -> dict[str, int]:
        """Estimates for the question and the reply: a corpus has no tokenizer of its own."""
        asked, replied = estimate_tokens(self._question.text), estimate_tokens(str(answer))
        return {
            "prompt_tokens": asked,
            "completion_tokens": replied,
            "total_tokens": asked + replied,
        }


def _event(fields: dict[str, Any]) -> bytes:
    return b"data: %s\n\n" % to_json(fields)
