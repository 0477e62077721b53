"""The built-in answerer: it quotes the sentences that answer, or declines."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corrie.corpus import models
from corrie.corpus.answers import markers, sentences
from corrie.corpus.answers.answer import Answer, cite, refusal
from corrie.corpus.answers.question import is_personal, wants_phrase
from corrie.corpus.answers.selection import LONGEST_QUOTE, Calibration, Sentence, choose
from corrie.corpus.documents import passage
from corrie.corpus.hits import Hit, SearchResults
from corrie.corpus.recipe import Recipe

# Reading costs more than the search did, so only the leaders are read: at most this many, and
# none that the reranker puts this far behind its best.
_MOST_READ = 3
_READ_GAP = 4.0
_MOST_SENTENCES = 100
_NO_PHRASE = -20.0
# The reader learned from an encyclopaedia, and misses answers to questions about "me" or "us".
# For those, its margin counts as at least this, so a close match passes without it.
_PERSONAL_FLOOR = 3.0


@dataclass(frozen=True)
class Judges:
    """The models that decide an answer, and what their scores were measured to mean."""

    reranker: str
    by_reranker: Calibration
    off_topic: float
    reader: str | None = None
    by_reader: Calibration | None = None


# Fitted by logistic regression, on the articles that benchmarks/answers.py does not report on.
_ENGLISH = Judges(
    reranker=models.PRESETS["english"].reranker,
    by_reranker=Calibration(0.39, 0.338, 0.093, 0, threshold=0.3, rival_gap=2),
    off_topic=-8.0,
    reader=models.PRESETS["english"].reader,
    by_reader=Calibration(-1.41, 0.085, 0.072, 0.168, threshold=0.3, rival_gap=8),
)
_MULTILINGUAL = Judges(
    reranker=models.PRESETS["multilingual"].reranker,
    by_reranker=Calibration(-0.35, 0.61, 0, 0, threshold=0.18, rival_gap=2),
    off_topic=-6.0,
)


def _judges(recipe: Recipe) -> Judges:
    """Those of the corpus's reranker, whose scores the search has already paid for."""
    for known in (_ENGLISH, _MULTILINGUAL):
        if recipe.reranker == known.reranker:
            return known
    return _ENGLISH if recipe.language == "en" else _MULTILINGUAL


def on_topic(results: SearchResults, recipe: Recipe) -> bool:
    """False where the reranker is sure that no passage concerns the query."""
    chosen = _judges(recipe)
    return recipe.reranker != chosen.reranker or any(
        hit.rerank_score is None or hit.rerank_score > chosen.off_topic for hit in results
    )


def answer(question: str, results: SearchResults, recipe: Recipe, model_dir: Path) -> Answer:
    """Quote from a search for `question`."""
    declined = refusal(results.commit, recipe.language)
    scored = score(question, results, recipe, model_dir) if on_topic(results, recipe) else []
    if not scored:
        return dataclasses.replace(declined, confidence=0.0)
    chosen, phrase = _judges(recipe), scored[0].focus is not None
    calibration = chosen.by_reader if phrase and chosen.by_reader else chosen.by_reranker
    confidence = calibration.confidence(max(scored, key=lambda sentence: sentence.score))
    if confidence < calibration.threshold:
        return dataclasses.replace(declined, confidence=confidence)
    quotes = choose(scored, [hit.text for hit in results], calibration.rival_gap, not phrase)
    citations = tuple(
        cite(number, results[at], start, end) for number, (at, start, end) in enumerate(quotes, 1)
    )
    text = " ".join(f"{markers.quoted(cited.text)} [{cited.number}]" for cited in citations)
    return Answer(text, True, citations, results.commit, confidence)


def score(question: str, results: SearchResults, recipe: Recipe, model_dir: Path) -> list[Sentence]:
    """Every sentence of the leading passages, in order, with the models' scores."""
    chosen = _judges(recipe)
    reranker = models.load_reranker(chosen.reranker, model_dir)
    reader = chosen.reader if wants_phrase(question) else None
    spans = {at: found for at, hit in enumerate(results) if (found := _quotable(hit, not reader))}
    hits = {at: results[at] for at in list(spans)[: _MOST_READ + 1]}
    fits = {at: hit.rerank_score for at, hit in hits.items() if hit.rerank_score is not None}
    if recipe.reranker != chosen.reranker or len(fits) < len(hits):
        whole = [passage(hit.context, hit.text) for hit in hits.values()]
        fits = dict(zip(hits, reranker.score(question, whole).tolist(), strict=True))
    leaders = [at for at in hits if fits[at] > max(fits.values()) - _READ_GAP][:_MOST_READ]
    scored = []
    for at in leaders:
        hit = hits[at]
        alone = reranker.score(question, [_in_context(hit, spans[at], span) for span in spans[at]])
        scored += [
            Sentence(at, start, end, fit, fits[at])
            for (start, end), fit in zip(spans[at], alone.tolist(), strict=True)
        ]
    if not (scored and reader):
        return scored
    whole = [passage(hits[at].context, hits[at].text) for at in leaders]
    read = models.load_reader(reader, model_dir).read(_as_asked(question), whole)
    phrases = dict(zip(leaders, read, strict=True))
    floor = _PERSONAL_FLOOR if is_personal(question) else _NO_PHRASE
    return [_with_phrase(each, hits[each.passage], phrases[each.passage], floor) for each in scored]


def _quotable(hit: Hit, short: bool) -> list[tuple[int, int]]:
    """The sentences below the headings that a passage may open with.

    A reader points at the part of a long sentence to quote. Without one, the parts are scored.
    """
    headings = {hit.title, *(hit.section or "").split(" > ")}
    start = 0
    for block in hit.text.split("\n\n"):
        if block not in headings:
            break
        start += len(block) + 2
    if start >= len(hit.text):
        start = 0  # A note of one line is its own title.
    found = [(start + left, start + right) for left, right in sentences.split(hit.text[start:])]
    if short:
        found = [
            part for span in found for part in sentences.shorten(hit.text, span, LONGEST_QUOTE)
        ]
    return found[:_MOST_SENTENCES]


def _in_context(hit: Hit, spans: list[tuple[int, int]], span: tuple[int, int]) -> str:
    """A sentence under its headings, and a row under its table's header too."""
    header = sentences.table_header(hit.text, span)
    pieces = [(0, spans[0][0]), *([header] if header else []), span]
    parts = [hit.context, *(hit.text[start:end].strip() for start, end in pieces)]
    return "\n".join(filter(None, parts))


def _as_asked(question: str) -> str:
    """The reader was trained on questions with a capital and a question mark."""
    question = " ".join(question.split())
    return question[0].upper() + question[1:] + ("" if question.endswith("?") else "?")


def _with_phrase(
    sentence: Sentence, hit: Hit, phrases: Sequence[models.Span], floor: float
) -> Sentence:
    shift = len(passage(hit.context, hit.text)) - len(hit.text)
    for phrase in phrases:
        if sentence.start <= phrase.start - shift < sentence.end:
            focus = (phrase.start - shift, min(phrase.end - shift, sentence.end))
            return dataclasses.replace(sentence, margin=max(phrase.margin, floor), focus=focus)
    return dataclasses.replace(sentence, margin=floor, focus=(sentence.start, sentence.start))
