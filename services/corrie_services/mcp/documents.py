"""The tools on documents."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus import Corpus, answers
from corrie.corpus.search.hits import Hit
from corrie.corpus.search.query import Query
from corrie.corpus.search.search import search
from corrie.errors import InvalidInputError, NotFoundError
from corrie_services.mcp.tool import RefName, Reply, Tool, fitted, listing

_PAGE_CHARACTERS = 12_000
_PLACE = ("number", "corpus", "path", "url", "title", "section", "page", "start", "end")


class _Retrieval(Tool):
    runs_a_model = True

    corpora: list[str] | None = Field(None, description="By default, all that you may read.")
    filter: dict[str, Any] | None = Field(
        None,
        description='Any of these: {"path": "policies/*", "type": ["pdf", "docx"], '
        '"modified": {"gte": "2025-01-01"}, "metadata": {"team": "hr"}}',
    )
    ref: RefName = MAIN


class Search(_Retrieval):
    """Find passages in the organisation's documents, by meaning and by keywords, best first.

    The best hits come back even if none is relevant, so judge them by their text. To see what
    stands around one, use read_document with its `corpus`, `path` and a lower `start`.
    """

    name = "search"

    query: str = Field(description="A question or a few words. There are no operators.")
    k: int = Field(5, ge=1, le=50, description="How many passages.")

    def run(self, lake: Connection) -> Reply:
        query = Query(self.query, self.k, filter=self.filter)
        found = search(Checkout(lake, self.ref), self.corpora, query)
        hits = [_passage(hit) for hit in found]
        return fitted(
            len(hits),
            lambda kept: {"commit": found.commit, "hits": hits[:kept]},
            lambda kept: f"Only the best {kept} fit. Narrow the query or the filter for others.",
        )


class Ask(_Retrieval):
    """Answer one question from the organisation's documents, with numbered citations.

    If `answered` is false, no answer was found, and `closest` has the nearest passages. If `sure`
    is false, check that the citations do answer. For a broad subject, use search.
    """

    name = "ask"

    question: str = Field(description="A whole question. Earlier ones are not remembered.")

    def run(self, lake: Connection) -> Callable[[], Reply]:
        question = answers.Question(self.question, filter=self.filter)
        pieces = answers.stream(Checkout(lake, self.ref), self.corpora, question)
        return lambda: _answer(answers.whole(pieces))


class ReadDocument(Tool):
    """Read a document's text, a page at a time. Offsets count characters, as those of hits do."""

    name = "read_document"

    corpus: str
    path: str = Field(description="As in a hit or a citation.")
    start: int = Field(0, ge=0, description="For the next page, the last reply's `end`.")
    length: int = Field(_PAGE_CHARACTERS, ge=1, description="The most characters to give.")
    ref: RefName = MAIN

    def run(self, lake: Connection) -> Reply:
        checkout = Checkout(lake, self.ref).frozen()
        corpus, commit, start = Corpus(checkout, self.corpus), checkout.ref, self.start
        # The version that search finds, although a writer may also open one that awaits approval.
        try:
            serving = corpus.document(self.path).serving
        except NotFoundError as error:
            raise NotFoundError(f"{error} Take the corpus and the path from a search.") from None
        text = corpus.text(self.path, hash=serving)
        if start > len(text):
            raise InvalidInputError(f"start is past the end: the text has {len(text)} characters.")
        page = text[start : start + self.length]
        about = {"commit": commit, "approved": bool(serving), "characters": len(text)}
        return fitted(
            len(page),
            lambda kept: about | {"start": start, "end": start + kept, "text": page[:kept]},
            lambda kept: f'To read on, pass start={start + kept} and ref="{commit}".',
            more=start + len(page) < len(text),
        )


class ListCorpora(Tool):
    """List the collections of documents that you may read.

    For the documents of one, use sql: `select path, title, modified from documents('NAME')`.
    """

    name = "list_corpora"

    after: str = Field("", description="For the next page, the last name.")
    ref: RefName = MAIN

    def run(self, lake: Connection) -> Reply:
        state = Checkout(lake, self.ref).state()
        names = [entry.name for entry in state.of("corpus")]
        return listing(state.commit, "corpora", names, self.after)


def _answer(answer: answers.Answer) -> Reply:
    key = "citations" if answer.answered else "closest"
    passages = [_passage(each) for each in answer.citations or answer.closest]
    reply = {name: getattr(answer, name) for name in ("commit", "answered", "sure", "answer")}
    if answer.warnings:
        reply["warnings"] = answer.warnings
    return fitted(
        len(passages),
        lambda kept: reply | {key: passages[:kept]},
        lambda kept: f"Only the first {kept} passages fit.",
    )


def _passage(found: Hit | answers.Citation) -> Reply:
    """What a model needs to quote it and to read on. A file's time says nothing of its text."""
    fields = {name: getattr(found, name, None) for name in (*_PLACE, "context", "text")}
    shown = {name: value for name, value in fields.items() if value not in (None, "")}
    return shown | ({"modified": found.modified} if found.dated else {})
