"""The RPC protocol behind `Corpus`. It runs on the server: callers get no corpus's credentials."""

from dataclasses import replace
from itertools import islice

from corrie.access import policy
from corrie.catalog.model import check_name
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.index.table import Tables
from corrie.corpus.records.documents import (
    CorpusInfo,
    Document,
    DocumentAccess,
    LanceLocation,
    Removal,
)
from corrie.corpus.records.record import check_glob
from corrie.corpus.review import reading
from corrie.corpus.review.bulk import Bulk
from corrie.corpus.review.selection import Selection
from corrie.corpus.versions import versions
from corrie.corpus.versions.view import View
from corrie.corpus.write import erasure
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import InvalidInputError


class Corpora:
    """A corpus's documents, their readers and their approval."""

    def __init__(self, connection: Connection, checkout: Checkout | None = None) -> None:
        self._connection = connection
        self._checkout = checkout

    def describe(self, ref: str, name: str | None = None) -> list[CorpusInfo]:
        """One corpus, or all of them."""
        state = self._at(ref).state()
        entries = state.of(versions.KIND) if name is None else [state.require(versions.KIND, name)]
        return [View.of(self._connection, entry, state.commit).info() for entry in entries]

    def documents(
        self,
        ref: str,
        name: str,
        glob: str,
        limit: int | None = None,
        after: str = "",
        pending: bool = False,
    ) -> list[Document]:
        """The documents that the caller may read, by path."""
        if limit is not None and not 0 < limit < 2**63:
            raise InvalidInputError("limit must be 1 or more.")
        found = self._view(ref, name).matching(glob, after)
        chosen = (each for each in found if each.is_pending or not pending)
        return [each.document() for each in islice(chosen, limit)]

    def document(self, ref: str, name: str, path: str) -> Document:
        """One document."""
        return self._view(ref, name).find(path)[0].document()

    def text(self, ref: str, name: str, path: str, hash: str | None) -> str:
        """A document's extracted text."""
        return reading.text(self._at(ref), name, path, hash).text

    def original(self, ref: str, name: str, path: str, hash: str | None) -> bytes:
        """A document's original bytes."""
        return reading.original(self._at(ref), name, path, hash)

    def who(self, ref: str, name: str, path: str) -> DocumentAccess:
        """Who may read a document, and why."""
        return self._view(ref, name).find(path)[0].access()

    def location(self, ref: str, name: str) -> LanceLocation:
        """The Lance table, branch and version."""
        policy.require(self._connection.principal, "configure a corpus")
        version = self._view(ref, name).version
        return Tables(version.store).location(version.snapshot())

    def approve(self, ref: str, name: str, glob: str, hash: str | None) -> list[str]:
        """Approve the newest content of documents, and the readers that wait for them."""
        return Bulk(self._at(ref), name, Selection(glob, hash=hash)).approve()

    def reject(self, ref: str, name: str, glob: str, hash: str | None) -> Removal:
        """Drop the pending content of documents from a branch."""
        return Bulk(self._at(ref), name, Selection(glob, hash=hash)).reject()

    def allow(self, ref: str, name: str, glob: str, principals: list[str] | None) -> list[str]:
        """Set readers by hand or, with null, go back to the source's."""
        return Bulk(self._at(ref), name, Selection(glob)).allow(principals)

    def auto_approve(self, name: str, globs: list[str]) -> None:
        """Set the paths whose new content needs no approval."""
        policy.require(self._connection.principal, "configure a corpus")
        for glob in globs:
            check_glob(glob)
        corpus = acl_store.corpus_id(self._connection.database, check_name(versions.KIND, name))
        with acl_store.transaction(self._connection, corpus) as acl:
            acl.set_rule(globs)

    def set_threshold(self, ref: str, name: str, threshold: float | None) -> str:
        """Commit the confidence below which questions are declined."""
        policy.require(self._connection.principal, "configure a corpus")
        recipe = replace(self._view(ref, name).version.recipe, threshold=threshold)
        with CorpusWriter(self._at(ref), name, source=None) as writer:
            writer.use(recipe)
            return writer.commit(f"Set the threshold of {name}").commit

    def remove(self, ref: str, name: str, glob: str, erase: bool) -> Removal:
        """Remove documents from a branch, or erase them everywhere."""
        if erase:
            return erasure.erase(self._at(ref), name, glob)
        return Bulk(self._at(ref), name, Selection(glob)).remove()

    def _at(self, ref: str) -> Checkout:
        return self._checkout or Checkout(self._connection, ref)

    def _view(self, ref: str, name: str) -> View:
        return View.open(self._at(ref), name)
