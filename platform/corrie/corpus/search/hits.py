"""What a search returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from corrie.corpus.records.documents import Metadata

Mode = Literal["hybrid", "keyword", "vector"]


@dataclass(frozen=True)
class HitRank:
    """A hit's place, from 1, and its raw score at one stage of the search."""

    rank: int
    score: float


@dataclass(frozen=True)
class Hit:
    """A passage: `text` is `[start:end]` of the text of the document's content `hash`.

    `score` runs from 0 to 1 and orders the hits of one search. `rerank_score` is the reranker's
    raw output, which can be compared between searches. With `explain`, `ranks` has the hit's place
    at each stage that found it. `modified` is the document's own date if it is `dated`, and else
    the time of its file. `url` is where the original lives, if its source gives that.
    """

    path: str
    text: str
    score: float
    page: int | None
    section: str | None
    title: str
    start: int
    end: int
    context: str
    document: str
    hash: str
    metadata: Metadata = field(default_factory=dict)
    rerank_score: float | None = None
    ranks: dict[str, HitRank] | None = None
    corpus: str = ""
    modified: datetime | None = None
    dated: bool = False
    url: str | None = None


@dataclass(frozen=True)
class SearchStage:
    """One step of a search: its time, and how many passages came out of it."""

    name: str
    milliseconds: float
    passages: int | None = None


@dataclass(frozen=True)
class SearchResults:
    """The hits, best first, and the commit that was searched. Iterate or index it like a list."""

    hits: tuple[Hit, ...]
    commit: str
    stages: tuple[SearchStage, ...] | None = None

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)

    def __getitem__(self, index: int) -> Hit:
        return self.hits[index]


def place(passage: Any, with_corpus: bool = False) -> str:
    """The path, page, section and date of a hit or a citation, for display."""
    path = f"{passage.corpus}: {passage.path}" if with_corpus else passage.path
    page = f"page {passage.page}" if passage.page else None
    date = f" ({passage.modified.date()})" if passage.dated else ""
    return ", ".join(filter(None, (path, page, passage.section))) + date
