"""The value types of the corpus API: documents, chunks, and the results of calls."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from corrie.corpus.records.recipe import Recipe

Scalar = str | bool | int | float
Metadata = dict[str, Scalar | list[Scalar]]


def content_hash(data: bytes) -> str:
    """The SHA-256 by which the store and approvals identify a file."""
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Chunk:
    """One searchable span of a document: `text` is the document's `text[start:end]`.

    `context` is what a reader of the span alone would miss, such as the title, the headings above
    it or a table's header row. It is embedded and indexed with the span, but never quoted.
    """

    text: str
    start: int
    end: int
    page: int | None = None
    section: str | None = None
    context: str = ""

    @property
    def passage(self) -> str:
        """What the models read."""
        return passage(self.context, self.text)


def passage(context: str, text: str) -> str:
    """A chunk's text under its context."""
    return f"{context}\n{text}" if context else text


@dataclass(frozen=True)
class Content:
    """What extraction and chunking made of one original. `type` is short, such as `pdf`.

    `date` and `metadata` are what the document says of itself, as in a header or front matter.
    `has_hidden_text` is set if the text includes comments or hidden rows.
    """

    text: str
    chunks: Sequence[Chunk]
    type: str
    title: str = ""
    date: datetime | None = None
    metadata: Metadata = field(default_factory=dict)
    has_hidden_text: bool = False


@dataclass(frozen=True)
class Document:
    """A document at one ref.

    `status` is `approved`, or `pending` while its newest content waits for approval. `serving` is
    the hash of the content that search returns meanwhile, if any. `allow` are the newest
    content's readers once it is approved, and `serving_allow` those of the other. `url` is
    where the original lives, if its source gives that.
    """

    id: str
    path: str
    status: Literal["approved", "pending"]
    allow: tuple[str, ...]
    chunks: int
    title: str
    type: str
    size: int
    hash: str
    serving: str | None
    source: str
    modified: datetime
    metadata: Metadata = field(default_factory=dict)
    approved_by: str | None = None
    approved_at: datetime | None = None
    serving_allow: tuple[str, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class DocumentAccess:
    """Who may read a document, and why."""

    path: str
    allow: tuple[str, ...]
    reason: str
    by_hand: bool
    set_by: str
    set_at: datetime
    status: Literal["approved", "pending"]
    searchable: bool
    approved_by: str | None
    approved_at: datetime | None

    def __str__(self) -> str:
        readers = ", ".join((*self.allow, "admins")) if self.allow else "admins only"
        lines = [
            self.path,
            f"  readers   {readers}",
            f"  because   {self.reason} ({self.set_by}, {self.set_at:%Y-%m-%d %H:%M} UTC)",
        ]
        if self.approved_at:
            lines.append(
                f"  approved  by {self.approved_by}, {self.approved_at:%Y-%m-%d %H:%M} UTC"
            )
        if self.status == "pending":
            meanwhile = "the last approved version" if self.searchable else "nothing"
            lines.append(f"  pending   readers find {meanwhile} until an admin approves it")
        return "\n".join(lines)


@dataclass(frozen=True)
class CorpusInfo:
    """A corpus at one commit, counting only what the caller may read.

    `auto_approve` has the globs given to `WritableCorpus.auto_approve`. Only admins see them.
    """

    name: str
    documents: int
    chunks: int
    pending: int
    recipe: Recipe
    auto_approve: tuple[str, ...]
    commit: str


@dataclass(frozen=True)
class Removal:
    """The documents that were removed. After an erasure, `beyond_reach` is what may remain."""

    paths: tuple[str, ...]
    commit: str
    beyond_reach: tuple[str, ...] = ()


@dataclass(frozen=True)
class LanceLocation:
    """Where stock LanceDB finds a corpus version: `connect(uri).open_table(table, ...)`."""

    uri: str
    table: str
    branch: str | None
    version: int
