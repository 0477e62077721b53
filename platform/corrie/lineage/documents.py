"""Checks a model's training documents against their current readers and approvals."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from corrie.access import policy
from corrie.catalog.commits.messages import HIDDEN
from corrie.catalog.database import batches
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.acl.rights import Audiences, Rights
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions.view import View, Visible
from corrie.errors import InvalidInputError
from corrie.lineage.records import Flag, UsedDocument


def _flag_cause(
    rights: Rights, audience: Sequence[str], document: UsedDocument
) -> Literal["revoked", "erased"] | None:
    """Why an audience may no longer read a training document, if so. Only erasure ends approval."""
    if (document.id, document.hash) not in rights.approvals:
        return "erased"
    return None if _admits(rights.audiences(document.id, document.hash), audience) else "revoked"


def _admits(lists: Iterable[Sequence[str]], audience: Sequence[str]) -> bool:
    return all(policy.audience_may_read(audience, readers) for readers in lists)


class CorpusViews:
    """Looks up documents in the corpora of one commit, with the caller's rights."""

    def __init__(self, connection: Connection, commit: str) -> None:
        self._checkout = Checkout(connection, commit)
        self._views: dict[str, View] = {}
        self._found: dict[tuple[str, str], tuple[Visible | None, Rights]] = {}

    def load(self, documents: Iterable[UsedDocument]) -> Iterator[UsedDocument]:
        """Pass documents on, and look them up many at a time beforehand."""
        for some in batches(documents):
            for corpus in {used.corpus for used in some}:
                self._look_up(corpus, {used.id for used in some if used.corpus == corpus})
            yield from some

    def id_at(self, corpus: str, path: str) -> str | None:
        """The document at a path, if the caller may read it."""
        view = self.view(corpus)
        found = view.visible(view.version.manifest.get([path]).values())
        return found[0].record.id if found else None

    def path(self, corpus: str, id: str) -> str | None:
        """Where a document lies, if the caller may read it."""
        seen, _ = self._document(corpus, id)
        return seen.record.path if seen else None

    def require(self, audience: Sequence[str], document: UsedDocument) -> tuple[Record, Revision]:
        """The revision. Raises unless it is approved, and caller and audience may read it."""
        seen, rights = self._document(document.corpus, document.id)
        for content in seen.revisions if seen else ():
            if seen and content.hash == document.hash and rights.approval(seen.record, content):
                lists = rights.audiences(document.id, content.hash, content.epoch)
                if _admits(lists, audience):
                    return seen.record, content
        raise InvalidInputError(
            f"{document.corpus} has no approved document {document.id} with that content "
            f"that both you and {', '.join(audience)} may read."
        )

    def readers(self, document: UsedDocument) -> Audiences:
        """The lists that a content's readers must be in now. An erased one has no readers."""
        return self._document(document.corpus, document.id)[1].audiences(document.id, document.hash)

    def readable(self, documents: Iterable[UsedDocument]) -> Iterator[UsedDocument]:
        for used in self.load(documents):
            if path := self.path(used.corpus, used.id):
                yield UsedDocument(used.corpus, used.id, used.hash, path)

    def flags(self, audience: Sequence[str], documents: Iterable[UsedDocument]) -> tuple[Flag, ...]:
        """The documents' flags. Hidden ones share a flag, so not even their number shows."""
        found = {
            Flag(cause, self.shown(used.corpus), self.path(used.corpus, used.id))
            for used in self.load(documents)
            if (cause := _flag_cause(self._document(used.corpus, used.id)[1], audience, used))
        }
        return tuple(sorted(found, key=str))

    def shown(self, corpus: str) -> str:
        """A corpus's name, if the caller may read anything in it."""
        state = self._checkout.state()
        entry = state.get("corpus", corpus)
        return HIDDEN if entry and not state.lists(entry) else corpus

    def view(self, corpus: str) -> View:
        if corpus not in self._views:
            self._views[corpus] = View.open(self._checkout, corpus)
        return self._views[corpus]

    def _document(self, corpus: str, id: str) -> tuple[Visible | None, Rights]:
        self._look_up(corpus, {id})
        return self._found[corpus, id]

    def _look_up(self, corpus: str, ids: set[str]) -> None:
        if ids := {id for id in ids if (corpus, id) not in self._found}:
            view = self.view(corpus)
            seen = {
                each.record.id: each for each in view.visible(view.version.manifest.with_ids(ids))
            }
            rights = view.rights(ids)
            self._found |= {(corpus, id): (seen.get(id), rights) for id in ids}
