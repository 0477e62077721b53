"""A corpus version as one caller may see it now."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.model import Entry
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights, prefilter
from corrie.corpus.index import table
from corrie.corpus.records.documents import CorpusInfo, Document, DocumentAccess
from corrie.corpus.records.filters import Filter
from corrie.corpus.records.manifest import Manifest, Record, Revision, meant
from corrie.corpus.versions import versions
from corrie.corpus.versions.versions import KIND, Version
from corrie.errors import NotFoundError

_erasures_seen: dict[str, int] = {}


@dataclass(frozen=True)
class Scope:
    """The rows that one search may rank: how many, and the Lance filter that passes them."""

    rows: int
    where: str | None


@dataclass(frozen=True)
class View:
    """A version with the current rights applied: what the caller may not read is absent."""

    name: str
    commit: str
    version: Version
    rights: Rights
    principal: Principal

    @classmethod
    def open(cls, checkout: Checkout, name: str) -> "View":
        state = checkout.state()
        return cls.of(checkout.connection, state.require(KIND, name), state.commit)

    @classmethod
    def of(cls, connection: Connection, entry: Entry, commit: str) -> "View":
        version = versions.load(connection, entry)
        rights = acl_store.rights(connection.database, entry.id)
        if _erasures_seen.setdefault(entry.id, rights.erasures) != rights.erasures:
            _erasures_seen[entry.id] = rights.erasures
            drop_caches()
        return cls(entry.name, commit, version, rights, connection.principal)

    def records(self, glob: str = "*") -> list[Record]:
        return [record for record in self.version.manifest.matching(glob) if self._readable(record)]

    def choose(self, glob: str) -> list[Record]:
        """The documents that a command's glob selects. Raises if there is none."""
        if found := self.records(glob):
            names = meant((name for record in found for name in record.names), glob)
            return [record for record in found if names.intersection(record.names)]
        raise NotFoundError(f"No document of {self.name} matches {glob!r}. See `corrie docs list`.")

    def find(self, path: str, hash: str | None = None) -> tuple[Record, Revision]:
        """A document, and its content with that hash or else its newest.

        While a file's hidden text awaits approval, its hash means the text that search returns.
        """
        if record := self.version.manifest.paths.get(path):
            found = [each for each in self._readable(record) if hash in (None, each.hash)]
            if found:
                serving = self.rights.serving(record)
                return record, serving if hash and serving and serving in found else found[-1]
        content = f" with content {hash}" if hash else ""
        raise NotFoundError(f"{self.name} has no document {path!r}{content}.")

    def document(self, record: Record) -> Document:
        revision = self._readable(record)[-1]
        serving = self.rights.searchable(self.principal, record)
        approval = self.rights.approval(record, revision)
        requested = self._requested(record)
        return Document(
            id=record.id,
            path=record.path,
            status="approved" if approval and not requested else "pending",
            allow=requested or self.rights.allow_once_approved(record, revision),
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
        )

    def access(self, record: Record) -> DocumentAccess:
        document, readers = self.document(record), self.rights.readers[record.id]
        reason = readers.reason or ("given when it was added" if readers.mirrored else "none given")
        if readers.manual is not None:
            reason = f"set by hand, in place of {', '.join(readers.mirrored) or 'admins only'}"
        if self._requested(record):
            reason += f"; until that is approved, {', '.join(readers.allow) or 'admins only'}"
        elif document.allow != readers.allow:
            reason += "; further readers came with a later version, and do not get this one"
        return DocumentAccess(
            path=record.path,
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

    def info(self) -> CorpusInfo:
        shown = [(r, seen[-1]) for r in self.version.manifest if (seen := self._readable(r))]
        return CorpusInfo(
            name=self.name,
            documents=len(shown),
            chunks=sum(revision.chunks for _, revision in shown),
            pending=sum(
                not self.rights.approval(r, c) or bool(self._requested(r)) for r, c in shown
            ),
            recipe=self.version.recipe,
            auto_approve=self.rights.approve_rule if self.principal.is_admin else (),
            commit=self.commit,
        )

    def scope(self, filter: Filter) -> Scope:
        return _scopes(self.version.manifest, self.rights)(self.principal, filter)

    def _requested(self, record: Record) -> tuple[str, ...] | None:
        """Like pending content, readers that wait are shown to writers only."""
        return (
            self.rights.requested(record) if policy.may(self.principal, "add documents") else None
        )

    def _readable(self, record: Record) -> tuple[Revision, ...]:
        return self.rights.readable(self.principal, record)


def drop_caches() -> None:
    """Forget all that this process remembers of any corpus's contents."""
    _scopes.cache_clear()
    versions.drop_caches()
    table.drop_caches()


@functools.lru_cache(maxsize=4)
def _scopes(manifest: Manifest, rights: Rights) -> Callable[[Principal, Filter], Scope]:
    """Scopes take a pass over all documents, and hold until a document or a right changes."""

    @functools.lru_cache(maxsize=512)
    def scope(principal: Principal, filter: Filter) -> Scope:
        wanted = {
            key
            for key, (record, revision) in manifest.keys.items()
            if rights.searchable(principal, record) is revision and filter.matches(record, revision)
        }
        rows = sum(manifest.keys[key][1].chunks for key in wanted)
        return Scope(rows, prefilter(manifest.keys, wanted, principal.identities).sql())

    return scope
