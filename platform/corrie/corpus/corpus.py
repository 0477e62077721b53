"""`Corpus` and `WritableCorpus`, the public handles on a corpus."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from corrie.connections.checkout import Checkout
from corrie.corpus.records.documents import (
    CorpusInfo,
    Document,
    DocumentAccess,
    LanceLocation,
    Removal,
)
from corrie.corpus.search.hits import Mode, SearchResults
from corrie.errors import InvalidInputError

if TYPE_CHECKING:
    from corrie.corpus.answers import Answer
    from corrie.corpus.service import Corpora


class Corpus:
    """Documents at one ref, searchable by those who may read them. Get one from `Ref.corpus`.

    A document that the caller may not read looks like one that does not exist.
    """

    def __init__(self, checkout: Checkout, name: str) -> None:
        self.name = name
        self._checkout = checkout
        checkout.note("corpus", name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, ref={self._checkout.ref!r})"

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        mode: Mode = "hybrid",
        rerank: bool = True,
        filter: dict[str, Any] | None = None,
        explain: bool = False,
    ) -> SearchResults:
        """The `k` best approved passages that the caller may read.

        `mode` is "hybrid", "keyword" or "vector". `rerank=False` is faster, and a little worse.
        `explain` adds each stage's time, and each hit's rank in it. A filter has any of:

            {"path": "policies/*", "type": ["pdf", "docx"], "modified": {"gte": "2025-01-01"},
             "metadata": {"team": "hr", "year": {"gt": 2020}}}
        """
        from corrie.corpus.search.query import Query
        from corrie.corpus.search.search import search

        return search(self._checkout, [self.name], Query(query, k, mode, rerank, filter, explain))

    def ask(
        self,
        question: str,
        *,
        history: Sequence[Mapping[str, str]] = (),
        filter: dict[str, Any] | None = None,
        threshold: float | None = None,
    ) -> Answer:
        """A cited answer from the documents that the caller may read: sure, in doubt, or declined.

        `history` is the conversation so far, as `{"role": ..., "content": ...}` turns.
        `threshold` is the confidence below which it declines, from 0 (never) to 1.
        """
        from corrie.corpus import answers

        return answers.ask(self._checkout, [self.name], question, history, filter, threshold)

    def info(self) -> CorpusInfo:
        """The recipe, and counts of what the caller may read."""
        return self._service.describe(*self._at)[0]

    def documents(
        self, glob: str = "*", *, limit: int | None = None, after: str = "", pending: bool = False
    ) -> list[Document]:
        """The documents whose paths fit an fnmatch pattern, by path. Only writers see pending ones.

        For the next `limit` of them, pass the last path as `after`. `pending` lists only those.
        """
        return self._service.documents(*self._at, glob, limit, after, pending)

    def document(self, path: str) -> Document:
        """The document at a path."""
        return self._service.document(*self._at, path)

    def text(self, path: str, *, hash: str | None = None) -> str:
        """A document's extracted text. With a hit's `hash`, the very text that its offsets fit."""
        return self._service.text(*self._at, path, hash)

    def original(self, path: str, *, hash: str | None = None) -> bytes:
        """The file that a document was made from."""
        return self._service.original(*self._at, path, hash)

    def who(self, path: str) -> DocumentAccess:
        """Who may read a document, and why. It prints well."""
        return self._service.who(*self._at, path)

    def location(self) -> LanceLocation:
        """Where stock LanceDB finds this version, with every row and no check of rights. Admins."""
        return self._service.location(*self._at)

    @property
    def _at(self) -> tuple[str, str]:
        return self._checkout.ref, self.name

    @property
    def _service(self) -> Corpora:
        from corrie.corpus.service import Corpora

        return self._checkout.connection.service(Corpora, partial(Corpora, checkout=self._checkout))


class WritableCorpus(Corpus):
    """A corpus on a branch. Documents come in through `corrie_pipelines.sync`.

    Readers and approval are not versioned: a change makes no commit, and holds at once on every
    ref. Each method returns the paths that it acted on, and raises if its glob matches none.
    """

    def approve(self, glob: str, *, hash: str | None = None) -> list[str]:
        """Let search return the newest content. With `hash`, only if it is the one reviewed."""
        return self._service.approve(*self._at, glob, hash)

    def reject(self, glob: str, *, hash: str | None = None) -> Removal:
        """Drop pending content with a commit. The approved version stays, if there is one."""
        if self._checkout.in_transaction:
            raise InvalidInputError("A rejection cannot be part of a transaction. Do it after.")
        return self._service.reject(*self._at, glob, hash)

    def allow(self, glob: str, principals: Iterable[str]) -> list[str]:
        """Replace the readers with `user:NAME`, `group:NAME` or `everyone`. Syncs keep these."""
        return self._service.allow(*self._at, glob, _listed(principals))

    def inherit(self, glob: str) -> list[str]:
        """Undo `allow`: the readers are again those that the source gives."""
        return self._service.allow(*self._at, glob, None)

    def auto_approve(self, globs: Iterable[str]) -> None:
        """From now on, approve new content at paths that fit one of `globs`. `[]` ends that."""
        self._service.auto_approve(self.name, _listed(globs))

    def set_threshold(self, threshold: float | None) -> str:
        """Decline below this confidence, or with None below the default. Returns the commit."""
        if self._checkout.in_transaction and self._checkout.connection.is_remote:
            raise InvalidInputError(
                "The server commits this by itself. Do it after the transaction."
            )
        return self._service.set_threshold(*self._at, threshold)

    def remove(self, glob: str, *, erase: bool = False) -> Removal:
        """Take documents off this branch or, with `erase`, out of all history and the store."""
        if self._checkout.in_transaction and (erase or self._checkout.connection.is_remote):
            raise InvalidInputError("This removal cannot be part of a transaction. Do it after.")
        return self._service.remove(*self._at, glob, erase)


def _listed(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)
