"""Searches with the caller's rights, answers by quoting or generating, and records who asked."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pydantic

from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.answers import feedback, followups, quoting, remote
from corrie.corpus.answers.answer import Answer, Citation
from corrie.corpus.answers.evidence import RERANK_FLOOR, Evidence
from corrie.corpus.answers.followups import Interpretation
from corrie.corpus.answers.llm import prompt
from corrie.corpus.answers.llm.generation import generate
from corrie.corpus.answers.phrases import phrases
from corrie.corpus.answers.question import Question, Turn
from corrie.corpus.search import ranking, search
from corrie.corpus.search.hits import Hit
from corrie.corpus.search.query import CorpusNames, Query, check_corpora
from corrie.corpus.versions import versions
from corrie.errors import InvalidInputError
from corrie.models.endpoint import EndpointError

_TURN = pydantic.TypeAdapter(Turn)


def ask(
    checkout: Checkout,
    corpora: CorpusNames,
    question: str,
    history: Sequence[Mapping[str, str]] = (),
    filter: dict[str, Any] | None = None,
    threshold: float | None = None,
) -> Answer:
    """Answer from the documents that the caller may read, or decline."""
    asked = Question(question, tuple(map(_turn, history)), filter, threshold)
    if checkout.connection.is_remote:
        return remote.ask(checkout, check_corpora(corpora), asked)
    return whole(stream(checkout, corpora, asked))


def whole(pieces: Iterable[str | Answer]) -> Answer:
    """Consume a stream, and return the Answer that ends it."""
    *_, answer = pieces
    assert isinstance(answer, Answer)
    return answer


def stream(checkout: Checkout, corpora: CorpusNames, question: Question) -> Iterator[str | Answer]:
    """The pieces of the reply's text, then the whole Answer.

    On a direct connection the search runs, and raises its errors, before this returns: a server
    still has its status line to send.
    """
    connection = checkout.connection
    if connection.is_remote:
        return remote.stream(checkout, check_corpora(corpora), question)
    checkout = checkout.frozen()
    names, commit = search.resolve(checkout, corpora), checkout.state().commit

    def find(text: str) -> Evidence | None:
        return gather(checkout, names, text, question.filter)

    def record(shown: Iterable[Hit | Citation], declined: bool = False) -> str:
        asked = search.audit_detail(names, question.text, commit, shown)
        return feedback.record(connection, asked, declined)

    if alone := find(question.text):
        reply = _Reply(question, followups.interpret(alone, question.earlier, find))
        if connection.settings.llm_url:
            # Any of them can show in the reply, and the caller may hang up before its end.
            return _recorded(connection, record(reply.passages), reply.generated())
        answer = reply.quoted()
    else:
        answer = Answer(phrases(_language(checkout, names)).declined, False, (), commit, 0.0)
    id = record((*answer.citations, *answer.closest), declined=not answer.answered)
    return iter([answer.answer, replace(answer, id=id)])


def _recorded(
    connection: Connection, id: str, pieces: Iterator[str | Answer]
) -> Iterator[str | Answer]:
    """Whether a language model declines is known only at the end of its reply."""
    for piece in pieces:
        if isinstance(piece, Answer) and not piece.answered:
            feedback.mark_declined(connection, id)
        yield replace(piece, id=id) if isinstance(piece, Answer) else piece


def gather(
    checkout: Checkout, names: Sequence[str], text: str, filter: dict[str, Any] | None = None
) -> Evidence | None:
    """Search a frozen checkout. None if the caller may read no passage."""
    query = Query(text, k=ranking.RERANKED, filter=filter, explain=True)
    found = search.find(checkout, names, query, RERANK_FLOOR)
    return Evidence(text, found, checkout.connection.settings) if found.results else None


@dataclass(frozen=True)
class _Reply:
    """Builds the answer to one question, by quoting its passages or with a language model."""

    question: Question
    reading: Interpretation

    @property
    def evidence(self) -> Evidence:
        return self.reading.evidence

    @cached_property
    def passages(self) -> list[Hit]:
        """A language model's passages: the hits with and without the history, interleaved."""
        rankings = (each.hits for each in (self.evidence, self.reading.other) if each)
        hits = [hit for row in itertools.zip_longest(*rankings) for hit in row if hit]
        return list({(hit.document, hit.start): hit for hit in hits}.values())

    def quoted(self) -> Answer:
        evidence = self.evidence
        calibration, recipe = evidence.calibration, evidence.found.recipes[evidence.hits[0].corpus]
        confidence = self.reading.chance * calibration.confidence(evidence.signals)
        thresholds = (self.question.threshold, recipe.threshold, calibration.threshold)
        if confidence < next(each for each in thresholds if each is not None):
            return self._declined(replace(self._blank(), confidence=confidence))
        return self._quotation(confidence, sure=confidence >= calibration.sure)

    def generated(self) -> Iterator[str | Answer]:
        settings, shown = self.evidence.settings, ""
        asked = prompt.build(
            self.question, self.passages, settings.llm_window, settings.llm_reply_tokens
        )
        try:
            for piece in generate(asked, self.evidence, self._blank()):
                if isinstance(piece, Answer) and not piece.answered:
                    answer = self._instead_of(piece)
                    break
                yield piece
                shown = "\n\n"
            else:
                return
        except EndpointError as error:
            warning = f"The language model failed ({error}), so the built-in answerer replied."
            answer = replace(self.quoted(), warnings=(warning,))
        yield shown + answer.answer
        yield answer

    def _instead_of(self, refusal: Answer) -> Answer:
        if self.question.threshold != 0:
            return self._declined(refusal)
        warning = "The language model found no answer, so the built-in answerer replied."
        return replace(self._quotation(None, sure=False), warnings=(warning,))

    def _quotation(self, confidence: float | None, *, sure: bool) -> Answer:
        text, citations = quoting.quote(self.evidence)
        doubt = "" if sure else f"{phrases(self.evidence.language).doubt}\n\n"
        return replace(
            self._blank(),
            answer=doubt + text,
            answered=True,
            sure=sure,
            citations=citations,
            confidence=confidence,
        )

    def _declined(self, answer: Answer) -> Answer:
        text = phrases(self.evidence.language).declined
        return replace(answer, answer=text, closest=quoting.closest(self.evidence))

    def _blank(self) -> Answer:
        found = self.evidence.found
        return Answer("", False, (), found.results.commit, corpora=tuple(found.recipes))


def _language(checkout: Checkout, names: Sequence[str]) -> str:
    if len(names) != 1:
        return "en"
    entry = checkout.state().require(versions.KIND, names[0])
    return versions.load(checkout.connection, entry).recipe.language


def _turn(turn: Mapping[str, str]) -> Turn:
    try:
        return _TURN.validate_python(turn)
    except pydantic.ValidationError:
        raise InvalidInputError(
            'history takes turns like {"role": "user" or "assistant", "content": "..."}.'
        ) from None
