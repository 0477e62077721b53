"""What a question gets back."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from corrie.corpus.answers import markers
from corrie.corpus.hits import Hit, place

# The same words whether nothing was found or nothing may be read.
_DECLINED = {
    "en": "The documents available to you do not answer this question.",
    "fr": "Les documents auxquels vous avez accès ne répondent pas à cette question.",
    "de": "Die Ihnen zugänglichen Dokumente beantworten diese Frage nicht.",
    "es": "Los documentos a los que tiene acceso no responden a esta pregunta.",
}


@dataclass(frozen=True)
class Citation:
    """What the marker `[number]` in an answer stands on.

    `text` is exactly `[start:end]` of the text of the document's content `hash`. It lies within
    `passage`, the chunk that the search found, which begins at `passage_start`.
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


@dataclass(frozen=True)
class Answer:
    """A reply with `[1]` markers and their citations, or a refusal with `answered` false.

    `generator` names the language model that wrote it. Without one the reply is quoted from the
    documents, and `confidence` estimates the chance that it holds the answer.
    """

    answer: str
    answered: bool
    citations: tuple[Citation, ...]
    commit: str
    confidence: float | None = None
    generator: str | None = None
    warnings: tuple[str, ...] = ()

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
    )


def refusal(commit: str, language: str) -> Answer:
    return Answer(_DECLINED.get(language, _DECLINED["en"]), False, (), commit)


def footnotes(answer: Answer) -> str:
    """The sources and the warnings, as text to print after the reply."""
    sources: dict[str, str] = defaultdict(str)
    for citation in answer.citations:
        sources[place(citation.path, citation.page, citation.section)] += f"[{citation.number}]"
    lines = [f"{numbers} {source}" for source, numbers in sources.items()]
    lines += [f"Warning: {warning}" for warning in answer.warnings]
    # A blank line before each, or a Markdown renderer would run them together.
    return "".join(f"\n\n{markers.without_images(line)}" for line in lines)
