"""The RPC protocol behind `Corpus`. It runs on the server: callers get no corpus's credentials."""

from dataclasses import replace

from corrie.access import policy
from corrie.access.principal import check_identities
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
from corrie.corpus.records.manifest import Record, check_glob
from corrie.corpus.versions import versions
from corrie.corpus.versions.view import View
from corrie.corpus.write import erasure
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import ConflictError, NotFoundError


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

    def documents(self, ref: str, name: str, glob: str) -> list[Document]:
        """The documents that the caller may read."""
        view = self._view(ref, name)
        return [view.document(record) for record in view.records(glob)]

    def document(self, ref: str, name: str, path: str) -> Document:
        """One document."""
        view = self._view(ref, name)
        return view.document(view.find(path)[0])

    def text(self, ref: str, name: str, path: str, hash: str | None) -> str:
        """A document's extracted text."""
        view = self._view(ref, name)
        record, revision = view.find(path, hash)
        self._record_read(view, record.id)
        return versions.read_file(view.version.store, revision.text_hash).decode()

    def original(self, ref: str, name: str, path: str, hash: str | None) -> bytes:
        """A document's original bytes."""
        view = self._view(ref, name)
        record, revision = view.find(path, hash)
        self._record_read(view, record.id)
        return versions.read_file(view.version.store, revision.hash)

    def who(self, ref: str, name: str, path: str) -> DocumentAccess:
        """Who may read a document, and why."""
        view = self._view(ref, name)
        return view.access(view.find(path)[0])

    def location(self, ref: str, name: str) -> LanceLocation:
        """The Lance table, branch and version."""
        policy.require(self._connection.principal, "configure a corpus")
        version = self._view(ref, name).version
        return Tables(version.store).location(version.snapshot())

    def approve(self, ref: str, name: str, glob: str, hash: str | None) -> list[str]:
        """Approve the newest content of documents, and the readers that wait for them."""
        policy.require(self._connection.principal, "approve documents")
        view = self._view(ref, name)
        chosen = _reviewed(view, glob, hash)
        pending = _pending(view, chosen)
        with acl_store.transaction(self._connection, view.rights.corpus) as acl:
            acl.grant_requests({record.id: record.newest.hash for record in pending})
            acl.approve([(record.id, record.newest) for record in pending])
        return [record.path for record in chosen]

    def reject(self, ref: str, name: str, glob: str, hash: str | None) -> Removal:
        """Drop the pending content of documents from a branch."""
        policy.require(self._connection.principal, "reject documents")
        view = self._view(ref, name)
        if not (pending := _pending(view, _reviewed(view, glob, hash))):
            raise NotFoundError(f"No document of {name} that matches {glob!r} is pending.")
        with CorpusWriter(self._at(ref), name, source=None) as writer:
            for record in pending:
                if serving := view.rights.serving(record):
                    writer.restore(record.path, serving)
                else:
                    writer.remove(record.path)
            commit = writer.commit(f"Reject documents of {name}").commit
        with acl_store.transaction(self._connection, view.rights.corpus) as acl:
            acl.reject({record.id: record.newest.hash for record in pending})
            acl.request({r.id: None for r in pending if view.rights.requested(r) is not None})
        return Removal(tuple(record.path for record in pending), commit)

    def allow(self, ref: str, name: str, glob: str, principals: list[str] | None) -> list[str]:
        """Set readers by hand or, with null, go back to the source's."""
        policy.require(self._connection.principal, "change readers")
        readers = None if principals is None else check_identities(principals)
        view = self._view(ref, name)
        chosen = view.choose(glob)
        approved = {r.id: r.newest.hash for r in chosen if view.rights.approval(r, r.newest)}
        with acl_store.transaction(self._connection, view.rights.corpus) as acl:
            acl.override([record.id for record in chosen], readers)
            acl.release(approved)
        return [record.path for record in chosen]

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
        policy.require(self._connection.principal, "remove documents")
        paths = tuple(record.path for record in self._view(ref, name).choose(glob))
        with CorpusWriter(self._at(ref), name, source=None) as writer:
            for path in paths:
                writer.remove(path)
            return Removal(paths, writer.commit(f"Remove documents from {name}").commit)

    def _at(self, ref: str) -> Checkout:
        return self._checkout or Checkout(self._connection, ref)

    def _view(self, ref: str, name: str) -> View:
        return View.open(self._at(ref), name)

    def _record_read(self, view: View, document: str) -> None:
        read = {"corpus": view.name, "commit": view.commit, "documents": [document]}
        self._connection.record("docs.read", read)


def _reviewed(view: View, glob: str, hash: str | None) -> list[Record]:
    chosen = view.choose(glob)
    if changed := [record for record in chosen if hash not in (None, record.newest.hash)]:
        raise ConflictError(f"{changed[0].path} no longer has the content {hash}. Review it again.")
    return chosen


def _pending(view: View, records: list[Record]) -> list[Record]:
    return list(filter(view.rights.is_pending, records))
