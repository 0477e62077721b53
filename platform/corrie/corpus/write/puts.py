"""A write's puts and removals, on disk, and which of them can change anything."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from corrie.access.principal import EVERYONE
from corrie.catalog.database import batches
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.documents import Metadata
from corrie.corpus.records.record import Record
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.write.planning import Planning
from corrie.host.spill import SpillDict

Put = dict[str, Any]
"""The arguments of `CorpusWriter.put`."""


class LastSynced(NamedTuple):
    """A document's state at its last sync. `by_hand` if readers set by hand override these."""

    hash: str
    stamp: str
    reason: str
    readers: tuple[str, ...]
    by_hand: bool
    containers: tuple[str, ...]
    source: str
    metadata: Metadata
    is_restricted: bool
    is_pending: bool
    url: str | None
    dated: bool

    @classmethod
    def of(cls, record: Record, rights: Rights) -> "LastSynced":
        readers = rights.readers[record.id]
        return cls(
            hash=record.newest.hash,
            stamp=record.stamp,
            reason=readers.reason,
            readers=readers.mirrored,
            by_hand=readers.manual is not None,
            containers=record.containers,
            source=record.source,
            metadata=record.metadata,
            is_restricted=EVERYONE not in readers.allow,
            is_pending=rights.is_pending(record),
            url=record.url,
            dated=record.dated,
        )

    def is_same(self, put: Put, source: str | None) -> bool:
        """Whether a put is sure to leave the document and its rights as they are."""
        same_readers = (put["readers"], put["reason"]) == (self.readers, self.reason)
        return (
            (put["hash"], put["stamp"], source) == (self.hash, self.stamp, self.source)
            and (put["readers"] is None or (same_readers and not self.by_hand))
            and (put["url"], put["dated"]) == (self.url, self.dated)
            and put["metadata"] in (None, self.metadata)
            and put["containers"] in (None, self.containers)
            and not (self.is_pending or put["exact"] or put["moved_from"])
        )


def known(records: Iterable[Record], start: Planning) -> SpillDict[LastSynced]:
    """Those of these documents that are the source's and that the caller may read, by path."""
    return SpillDict((r.path, LastSynced.of(r, rights)) for r, rights in start.own(records))


def overtaken(start: Manifest, head: Manifest, since: int) -> Iterator[tuple[str, Record | None]]:
    """The paths whose documents or rights others have changed during a write, and what is there."""
    moved = ((r.path, new) for old, new in start.diff(head) if (r := old or new))
    ids = SpillDict((id, None) for id in acl_store.changed(head.database, head.corpus, since))
    shared = ((r.path, None) for some in batches(ids) for r in head.with_ids(set(some)))
    return chain(moved, shared)


def digest_of(puts: Mapping[str, Put]) -> str:
    """A digest of what a write puts. Two writes with the same digest cannot undo each other."""
    digest = hashlib.sha256()
    for path, put in puts.items():
        facts = path, put["hash"], put["readers"], put["metadata"]
        digest.update(json.dumps(facts, sort_keys=True).encode())
    return digest.hexdigest()
