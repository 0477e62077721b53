"""Approves, rejects, shares or removes a selection of documents: all of them, or none."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from corrie.access import policy
from corrie.access.principal import check_identities
from corrie.connections.checkout import Checkout
from corrie.corpus.acl import store as acl_store
from corrie.corpus.records.documents import Removal
from corrie.corpus.review.selection import Selection
from corrie.corpus.versions.view import View, Visible
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import NotFoundError

Readers = tuple[str, ...] | None


class Bulk:
    """One selection in one corpus. Each method returns the paths that it acted on."""

    def __init__(self, checkout: Checkout, name: str, selection: Selection) -> None:
        self._checkout, self._connection = checkout, checkout.connection
        self._name, self._selection = name, selection

    def approve(self) -> list[str]:
        """Approve the newest contents, and the readers that wait for them."""
        corpus, chosen = self._choose("approve documents")
        pending = [each.record for each in chosen if each.is_pending]
        with acl_store.transaction(self._connection, corpus) as acl:
            acl.grant_requests({record.id: record.newest.hash for record in pending})
            acl.approve([(record.id, record.newest) for record in pending])
        return _paths(chosen)

    def reject(self) -> Removal:
        """Drop the pending contents from a branch."""
        corpus, chosen = self._choose("reject documents")
        if not (pending := [each for each in chosen if each.is_pending]):
            glob = self._selection.glob
            which = "in this selection" if glob is None else f"that matches {glob!r}"
            raise NotFoundError(f"No document of {self._name} {which} is pending.")
        with CorpusWriter(self._checkout, self._name, source=None) as writer:
            never_approved = []
            for each in pending:
                if serving := each.rights.serving(each.record):
                    writer.restore(each.record.path, serving)
                else:
                    never_approved.append(each.record.path)
            writer.remove_all(never_approved)
            commit = writer.commit(f"Reject documents of {self._name}").commit
        with acl_store.transaction(self._connection, corpus) as acl:
            acl.reject({each.record.id: each.record.newest.hash for each in pending})
            acl.request({each.record.id: None for each in pending if each.requested is not None})
        return Removal(tuple(_paths(pending)), commit)

    def allow(self, principals: Iterable[str] | None) -> list[str]:
        """Give all the same readers by hand or, with None, go back to the source's."""
        policy.require(self._connection.principal, "change readers")
        readers = None if principals is None else check_identities(principals)
        return self._share(lambda _: readers)

    def amend_readers(self, add: Iterable[str], drop: Iterable[str]) -> list[str]:
        """Each document keeps its other readers."""
        added, dropped = set(check_identities(add)), set(drop)

        def amended(each: Visible) -> Readers:
            present = each.rights.allow_once_approved(each.record, each.revisions[-1])
            return tuple(sorted(set(present) - dropped | added))

        return self._share(amended)

    def remove(self) -> Removal:
        """Take the documents off a branch."""
        paths = _paths(self._choose("remove documents")[1])
        with CorpusWriter(self._checkout, self._name, source=None) as writer:
            writer.remove_all(paths)
            commit = writer.commit(f"Remove documents from {self._name}").commit
        return Removal(tuple(paths), commit)

    def _share(self, readers_of: Callable[[Visible], Readers]) -> list[str]:
        corpus, chosen = self._choose("change readers")
        groups = defaultdict[Readers, list[str]](list)
        for each in chosen:
            groups[readers_of(each)].append(each.record.id)
        with acl_store.transaction(self._connection, corpus) as acl:
            for readers, ids in groups.items():
                acl.override(ids, readers)
            acl.release({e.record.id: e.record.newest.hash for e in chosen if e.approval})
        return _paths(chosen)

    def _choose(self, action: str) -> tuple[str, list[Visible]]:
        """The corpus's id, and the documents."""
        policy.require(self._connection.principal, action)
        view = View.open(self._checkout, self._name)
        return view.version.corpus, self._selection.choose(self._checkout, view)


def _paths(chosen: list[Visible]) -> list[str]:
    return [each.record.path for each in chosen]
