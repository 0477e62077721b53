"""`Answer` and `Citation`, and their printed form."""

import textwrap
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from corrie.corpus.answers import markers
from corrie.corpus.search.hits import Hit, place

_EXCERPT = 200


@dataclass(frozen=True)
class Citation:
    """The source of the marker `[number]` in an answer.

    `text` is exactly `[start:end]` of the text of the document's content `hash`. It lies within
    `passage`, the chunk that the search found, which begins at `passage_start`. `modified` is the
    document's own date if it is `dated`, and else the time of its file. `url` is where the
    original lives, if its source gives that.
    """

    number: int
    path: str
    text: str
    page: int | None
    section: str | None
    title: str
    start: int
    end: int
    passage: str
    passage_start: int
    document: str
    hash: str
    corpus: str = ""
    modified: datetime | None = None
    dated: bool = False
    url: str | None = None


@dataclass(frozen=True)
class Answer:
    """A reply with `[1]` markers and their citations, or a refusal with `answered` false.

    A reply that is not `sure` may not answer the question, and its text says so. A refusal has the
    `closest` passages. `generator` names the language model that wrote the reply. Without one it is
    quoted from the documents, and `confidence` estimates the chance that it holds the answer.
    `corpora` are those that had a passage to offer. `id` names it in a rating.
    """

    answer: str
    answered: bool
    citations: tuple[Citation, ...]
    commit: str
    confidence: float | None = None
    generator: str | None = None
    warnings: tuple[str, ...] = ()
    sure: bool = False
    closest: tuple[Citation, ...] = ()
    corpora: tuple[str, ...] = ()
    id: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.answer + footnotes(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def cite(number: int, hit: Hit, start: int, end: int) -> Citation:
    """A citation of `hit.text[start:end]`."""
    return Citation(
        number=number,
        path=hit.path,
        text=hit.text[start:end],
        page=hit.page,
        section=hit.section,
        title=hit.title,
        start=hit.start + start,
        end=hit.start + end,
        passage=hit.text,
        passage_start=hit.start,
        document=hit.document,
        hash=hit.hash,
        corpus=hit.corpus,
        modified=hit.modified,
        dated=hit.dated,
        url=hit.url,
    )


def footnotes(answer: Answer) -> str:
    """The sources or the closest passages, and the warnings, as text to print after the reply."""
    several = len(answer.corpora) > 1
    sources: dict[str, str] = defaultdict(str)
    for citation in answer.citations:
        link = f" <{citation.url}>" if citation.url else ""
        sources[place(citation, several) + link] += f"[{citation.number}]"
    lines = [f"{numbers} {source}" for source, numbers in sources.items()]
    for near in answer.closest:
        text = markers.quoted(" ".join(near.text.split()))
        excerpt = "".join(textwrap.wrap(text, _EXCERPT, max_lines=1, placeholder=" …"))
        lines.append(f"Closest: {place(near, several)}\n> {excerpt}")
    lines += [f"Warning: {warning}" for warning in answer.warnings]
    # A blank line before each, or a Markdown renderer would run them together.
    return "".join(f"\n\n{markers.without_images(line)}" for line in lines)
