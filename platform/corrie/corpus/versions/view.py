"""A corpus version as one caller may see it now."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from corrie import sortedmap
from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.model import Entry
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Approval, Rights
from corrie.corpus.index import table
from corrie.corpus.records.documents import CorpusInfo, Document, DocumentAccess
from corrie.corpus.records.record import Record, Revision, meant
from corrie.corpus.versions import counts, manifest, versions, whole_manifest
from corrie.corpus.versions.counts import Count
from corrie.corpus.versions.versions import KIND, Version
from corrie.errors import NotFoundError

_erasures_seen: dict[str, int] = {}


@dataclass(frozen=True)
class Visible:
    """A document of which the caller may open `revisions`, and its rights."""

    record: Record
    revisions: tuple[Revision, ...]
    rights: Rights
    principal: Principal

    @property
    def approval(self) -> Approval | None:
        """That of the newest of those revisions."""
        return self.rights.approval(self.record, self.revisions[-1])

    @property
    def requested(self) -> tuple[str, ...] | None:
        """Like pending content, readers that wait are shown to writers only."""
        is_writer = policy.may(self.principal, "add documents")
        return self.rights.requested(self.record) if is_writer else None

    @property
    def is_pending(self) -> bool:
        return not self.approval or self.requested is not None

    def document(self) -> Document:
        record, revision, approval = self.record, self.revisions[-1], self.approval
        serving = self.rights.searchable(self.principal, record)
        return Document(
            id=record.id,
            path=record.path,
            status="pending" if self.is_pending else "approved",
            allow=self.requested or self.rights.allow_once_approved(record, revision),
            chunks=revision.chunks,
            title=revision.title,
            type=revision.type,
            size=revision.size,
            hash=revision.hash,
            serving=serving.hash if serving else None,
            source=record.source,
            modified=revision.modified,
            metadata=record.metadata_of(revision),
            approved_by=approval.by if approval else None,
            approved_at=approval.at if approval else None,
            serving_allow=self.rights.allow_once_approved(record, serving) if serving else (),
            url=record.url,
        )

    def access(self) -> DocumentAccess:
        document, readers = self.document(), self.rights.readers[self.record.id]
        reason = readers.reason or ("given when it was added" if readers.mirrored else "none given")
        if readers.manual is not None:
            reason = f"set by hand, in place of {', '.join(readers.mirrored) or 'admins only'}"
        if self.requested:
            reason += f"; until that is approved, {', '.join(readers.allow) or 'admins only'}"
        elif document.allow != readers.allow:
            reason += "; further readers came with a later version, and do not get this one"
        return DocumentAccess(
            path=document.path,
            allow=document.allow,
            reason=reason,
            by_hand=readers.manual is not None,
            set_by=readers.set_by,
            set_at=readers.set_at,
            status=document.status,
            searchable=document.serving is not None,
            approved_by=document.approved_by,
            approved_at=document.approved_at,
        )


@dataclass(frozen=True)
class View:
    """A version with the current rights applied: what the caller may not read is absent.

    `opened` has the corpus's own state when the view was opened, and no document's rights.
    """

    name: str
    commit: str
    version: Version
    opened: Rights
    principal: Principal

    @classmethod
    def open(cls, checkout: Checkout, name: str) -> "View":
        state = checkout.state()
        return cls.of(checkout.connection, state.require(KIND, name), state.commit)

    @classmethod
    def of(cls, connection: Connection, entry: Entry, commit: str) -> "View":
        version = versions.load(connection, entry)
        opened = acl_store.rights(connection.database, entry.id)
        if _erasures_seen.setdefault(entry.id, opened.erasures) != opened.erasures:
            _erasures_seen[entry.id] = opened.erasures
            drop_caches()
        return cls(entry.name, commit, version, opened, connection.principal)

    @property
    def epoch(self) -> int:
        return self.opened.epoch

    def rights(self, ids: Iterable[str]) -> Rights:
        return acl_store.rights(self.version.database, self.opened.corpus, ids)

    def visible(self, records: Collection[Record]) -> list[Visible]:
        """Those of these documents that the caller may read."""
        rights = self.rights(record.id for record in records)
        opened = ((record, rights.readable(self.principal, record)) for record in records)
        return [Visible(record, seen, rights, self.principal) for record, seen in opened if seen]

    def matching(self, glob: str = "*", after: str = "") -> Iterator[Visible]:
        for records in self.version.manifest.matching(glob, after):
            yield from self.visible(records)

    def choose(self, glob: str) -> list[Visible]:
        """The documents that a command's glob selects. Raises if there is none."""
        if found := list(self.matching(glob)):
            names = meant((name for each in found for name in each.record.names), glob)
            return [each for each in found if names.intersection(each.record.names)]
        raise NotFoundError(f"No document of {self.name} matches {glob!r}. See `corrie docs list`.")

    def find(self, path: str, hash: str | None = None) -> tuple[Visible, Revision]:
        """A document, and its content with that hash or else its newest.

        While a file's hidden text awaits approval, its hash means the text that search returns.
        """
        for seen in self.visible(self.version.manifest.get([path]).values()):
            if found := [each for each in seen.revisions if hash in (None, each.hash)]:
                serving = seen.rights.serving(seen.record)
                return seen, serving if hash and serving and serving in found else found[-1]
        content = f" with content {hash}" if hash else ""
        raise NotFoundError(f"{self.name} has no document {path!r}{content}.")

    def counts(self) -> Iterator[Count]:
        return counts.visible(self.version.manifest, self.principal, self.epoch)

    def info(self) -> CorpusInfo:
        found = list(self.counts())
        return CorpusInfo(
            name=self.name,
            documents=sum(count.documents for count in found),
            chunks=sum(count.chunks for count in found),
            pending=sum(count.documents for count in found if count.is_pending),
            recipe=self.version.recipe,
            auto_approve=self.opened.approve_rule if self.principal.is_admin else (),
            commit=self.commit,
        )


def drop_caches() -> None:
    """Forget all that this process remembers of any corpus's contents."""
    for cached in (sortedmap, manifest, whole_manifest, counts):
        cached.drop_cache()
    table.drop_caches()
