"""Searches with the caller's rights, answers by quoting or generating, and records who asked."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pydantic

from corrie.checkout import Checkout
from corrie.corpus import search, versions
from corrie.corpus.answers import prompt, quoting, remote
from corrie.corpus.answers.answer import Answer, Citation, refusal
from corrie.corpus.answers.endpoint import EndpointError
from corrie.corpus.answers.generation import generate
from corrie.corpus.answers.question import Question, Turn
from corrie.corpus.hits import Hit, SearchResults
from corrie.corpus.query import Query
from corrie.errors import InvalidInputError

_PASSAGES = 8
_TURN = pydantic.TypeAdapter(Turn)


def ask(
    checkout: Checkout,
    corpus: str,
    question: str,
    *,
    history: Sequence[Mapping[str, str]] = (),
    filter: dict[str, Any] | None = None,
) -> Answer:
    """Answer from the documents that the caller may read, or decline."""
    asked = Question(question, tuple(map(_turn, history)), filter)
    if checkout.connection.is_remote:
        return remote.ask(checkout, corpus, asked)
    return whole(stream(checkout, corpus, asked))


def whole(pieces: Iterable[str | Answer]) -> Answer:
    """Wait for the end of a stream."""
    *_, answer = pieces
    assert isinstance(answer, Answer)
    return answer


def stream(checkout: Checkout, corpus: str, question: Question) -> Iterator[str | Answer]:
    """The pieces of the reply's text, then the whole Answer.

    On a direct connection the search runs, and raises its errors, before this returns: a server
    still has its status line to send.
    """
    connection = checkout.connection
    if connection.is_remote:
        return remote.stream(checkout, corpus, question)
    settings, checkout = connection.settings, checkout.frozen()

    def find(text: str) -> SearchResults:
        return search.find(checkout, corpus, Query(text, k=_PASSAGES, filter=question.filter))

    def record(shown: Iterable[Hit | Citation]) -> None:
        search.record(connection, "ask", corpus, question.text, results.commit, shown)

    results = find(question.text)
    recipe = versions.load(connection, checkout.state().require(versions.KIND, corpus)).recipe
    quote = partial(quoting.answer, question.text, results, recipe, settings.model_dir)
    hits = []
    if settings.llm_url:
        # Both, as a question can follow on from the last or change the subject.
        rankings = [results, find(question.in_context)] if question.in_context else [results]
        # Given only passages that are off the topic, a model would invent.
        hits = _interleaved(found for found in rankings if quoting.on_topic(found, recipe))
    if not hits:
        answer = quote()
        record(answer.citations)
        return iter([answer.answer, answer])
    # Any of them can show in the reply, and the caller may hang up before its end.
    record(hits)
    asked = prompt.build(question, hits, settings.llm_window)
    return _or_quoted(generate(settings, asked, refusal(results.commit, recipe.language)), quote)


def _interleaved(rankings: Iterable[SearchResults]) -> list[Hit]:
    rows = itertools.zip_longest(*rankings)
    return list({(hit.document, hit.start): hit for row in rows for hit in row if hit}.values())


def _or_quoted(
    generated: Iterator[str | Answer], quote: Callable[[], Answer]
) -> Iterator[str | Answer]:
    try:
        yield from generated
    except EndpointError as error:
        answer = quote()
        warning = f"The language model failed ({error}), so the built-in answerer replied."
        yield answer.answer
        yield dataclasses.replace(answer, warnings=(warning,))


def _turn(turn: Mapping[str, str]) -> Turn:
    try:
        return _TURN.validate_python(turn)
    except pydantic.ValidationError:
        raise InvalidInputError(
            'history takes turns like {"role": "user" or "assistant", "content": "..."}.'
        ) from None
