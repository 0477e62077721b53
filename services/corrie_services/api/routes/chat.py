"""OpenAI's chat API over a corpus, so that existing chat clients work. A model is a corpus."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from corrie.catalog.model import MAIN
from corrie.checkout import Checkout
from corrie.corpus import answers
from corrie.corpus.answers import Answer, Question, Turn
from corrie.corpus.answers.question import MOST_TURNS
from corrie.errors import CorrieError, InvalidInputError
from corrie_services.api.callers import Caller
from corrie_services.api.limits import IN_TURN
from corrie_services.api.routes.ask import MAY_STREAM, AfterTurn, event_stream

router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class ChatRequest(BaseModel):
    """Other fields of OpenAI's request, such as `temperature`, are accepted and not used."""

    model: str = Field(description="A corpus, or CORPUS@REF.")
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = False
    n: Literal[1] | None = 1
    filter: dict[str, Any] | None = None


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
    """One corpus, as CORPUS or CORPUS@REF."""
    corpus, _, ref = model.partition("@")
    commit = caller.catalog.resolve(ref or MAIN)
    caller.catalog.state(commit.id).require("corpus", corpus)
    return Model(model, int(commit.time.timestamp()))


@router.post(
    "/chat/completions", dependencies=IN_TURN, response_model=dict[str, Any], responses=MAY_STREAM
)
def complete(request: ChatRequest, caller: Caller) -> Response:
    """Answer the last message from the documents that the caller may read.

    The sources are listed under the answer. The field `corrie` has the reply of `/ask`.
    """
    corpus, _, ref = request.model.partition("@")
    pieces = answers.stream(Checkout(caller, ref or MAIN), corpus, _question(request))
    common = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": request.model,
    }
    if request.stream:
        return event_stream(_chunks(pieces, common))
    return AfterTurn(lambda: _completion(answers.whole(pieces), common))


def _completion(answer: Answer, common: dict[str, Any]) -> dict[str, Any]:
    message = {"role": "assistant", "content": str(answer)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return common | {"object": "chat.completion", "choices": [choice], "corrie": answer}


def _question(request: ChatRequest) -> Question:
    turns = [
        Turn(message.role, message.text)
        for message in request.messages
        if message.role == "user" or message.role == "assistant"
    ]
    if not turns or turns[-1].role != "user":
        raise InvalidInputError("messages must end with the user's question.")
    try:
        return Question(turns[-1].content, tuple(turns[-MOST_TURNS:-1]), request.filter)
    except InvalidInputError as error:
        raise InvalidInputError(f"messages: {error}") from None


def _chunks(pieces: Iterator[str | Answer], common: dict[str, Any]) -> Iterator[bytes]:
    def chunk(delta: dict[str, str], finish_reason: str | None = None, **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        fields = common | {"object": "chat.completion.chunk", "choices": [choice]} | more
        return b"data: %s\n\n" % to_json(fields)

    yield chunk({"role": "assistant", "content": ""})
    try:
        for piece in pieces:
            if isinstance(piece, str):
                yield chunk({"content": piece})
            else:
                yield chunk({"content": answers.footnotes(piece)})
                yield chunk({}, "stop", corrie=piece)
    except CorrieError as error:
        fault = {"message": str(error), "type": type(error).__name__, "code": str(error.status)}
        yield b"data: %s\n\n" % to_json({"error": fault})
    yield b"data: [DONE]\n\n"
