"""Builds the next version of a corpus, from rows that are embedded already.

Syncs, merges and erasures all end here, and none of them embeds anything at this point.
"""

import heapq
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Protocol

import pyarrow as pa

from corrie.catalog.database import batches
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights
from corrie.corpus.index import rows
from corrie.corpus.index.prefilter import Prefilter
from corrie.corpus.index.snapshot import Snapshot
from corrie.corpus.index.table import Tables
from corrie.corpus.records.recipe import Recipe, fingerprint
from corrie.corpus.records.record import Record, Revision, to_json
from corrie.corpus.versions import versions
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.versions.versions import Version
from corrie.errors import ConflictError, CorruptDataError
from corrie.host.spill import SpillDict

Edits = SpillDict[Record | None]
"""By path: the document that is now there, if any."""


class RowSource(Protocol):
    """Where embedded rows can be copied from, by `Revision.content`: a version, or staging."""

    def holds(self, wanted: Mapping[str, tuple[Record, Revision]]) -> Mapping[str, int]: ...

    def rows(self, held: Mapping[str, int]) -> Iterator[pa.Table]: ...


def publish(
    connection: Connection,
    opened: Rights,
    recipe: Recipe,
    base: Version | None,
    edits: Edits,
    sources: Sequence[RowSource],
    *,
    rebuild: bool = False,
) -> Version:
    """Build a version and register it, ready for a commit to name. A `rebuild` keeps no rows."""
    store = versions.store_of(connection, opened.corpus)
    before = base.manifest if base else Manifest.empty(connection.database, store)
    # An approval since the last commit may have made an earlier revision needless.
    reviewed = _with_new_rights(before, base.lance if base else None)
    others = Edits((r.path, r) for r in reviewed if len(r.revisions) > 1 and r.path not in edits)
    manifest = before.apply(_without_superseded(before, heapq.merge(edits.items(), others.items())))
    base = None if rebuild else base
    exclusive = base is None or versions.claim(connection, base)
    lance = index(manifest, recipe, base, sources, exclusive=exclusive)
    shared = not exclusive and lance and base and base.lance and lance.files == base.lance.files
    version = versions.draft(recipe, manifest, lance)
    versions.register(connection, version, erasures=opened.erasures, exclusive=not shared)
    return version


def index(
    manifest: Manifest,
    recipe: Recipe,
    base: Version | None,
    sources: Sequence[RowSource],
    *,
    exclusive: bool,
) -> Snapshot | None:
    """The Lance rows of a manifest. All of `sources` must have been made by `recipe`."""
    if not manifest.map.ranges:
        return None
    epoch = _rights(manifest, ()).epoch  # first: the labels may be newer than this, never older
    if base and base.lance and fingerprint(base.recipe) == fingerprint(recipe):
        sources = [*sources, base]
        if base.lance.epoch is not None and (lance := _extend(base, manifest, sources, exclusive)):
            return replace(lance, epoch=epoch)
    records = chain.from_iterable(manifest.matching())
    with closing(_gather(manifest, records, sources)) as spool:
        return replace(Tables(manifest.map.store).create(spool.reader()), epoch=epoch)


@dataclass
class _Difference:
    """The rows to delete from a snapshot, the documents whose rows to add, and how many rows."""

    keys: "array[int]" = field(default_factory=lambda: array("q"))
    records: SpillDict[Record] = field(default_factory=SpillDict)
    deleted: int = 0
    added: int = 0

    def replace(self, old: Record | None, new: Record | None) -> None:
        if old:
            self.keys.extend(map(old.key, old.revisions))
            self.deleted += sum(revision.chunks for revision in old.revisions)
        if new:
            self.records[new.path] = new
            self.added += sum(revision.chunks for revision in new.revisions)


def _extend(
    base: Version, manifest: Manifest, sources: Sequence[RowSource], exclusive: bool
) -> Snapshot | None:
    """The changed table, or None where it is time to write a new one."""
    snapshot, change = base.snapshot(), _Difference()
    for old, new in base.manifest.diff(manifest):
        if (old and to_json(old)) != (new and to_json(new)):
            change.replace(old, new)
    unchanged = (r for r in _with_new_rights(manifest, snapshot) if r.path not in change.records)
    for records in batches(unchanged):
        for record in _mislabelled(base, records):
            change.replace(record, record)
    if not (change.added or change.deleted):
        return snapshot
    stats = snapshot.wear.after(change.added, change.deleted)
    if stats.maintenance_due() == "rewrite":
        return None
    with closing(_gather(manifest, change.records.values(), sources)) as spool:
        added = spool.reader() if change.added else None
        return Tables(base.store).extend(
            replace(snapshot, wear=stats), change.keys, added, exclusive=exclusive
        )


def _with_new_rights(manifest: Manifest, snapshot: Snapshot | None) -> Iterator[Record]:
    """The documents whose rights have changed since a snapshot's rows were labelled."""
    if snapshot is None or snapshot.epoch is None:
        return chain.from_iterable(manifest.matching())
    changed = acl_store.changed(manifest.database, manifest.corpus, snapshot.epoch)
    ids = SpillDict((id, None) for id in changed)
    return chain.from_iterable(manifest.with_ids(set(some)) for some in batches(ids))


def _mislabelled(base: Version, records: list[Record]) -> Iterator[Record]:
    rights, columns = _rights(base.manifest, records), ["labels", "readers"]
    chosen = Prefilter((), besides=[r.key(revision) for r in records for revision in r.revisions])
    held = {row["revision"]: row for row in base.chunks().owners(columns, chosen.sql())}
    for record in records:
        due = (rows.owner(record, revision, rights) for revision in record.revisions)
        if any(held.get(d["revision"], {}).get(c) != list(d[c]) for d in due for c in columns):
            yield record


def _gather(
    manifest: Manifest, records: Iterable[Record], sources: Sequence[RowSource]
) -> rows.Spool:
    """The rows of these documents, each content from the first source that has it."""
    spool = rows.Spool()
    try:
        for some in batches(records):
            for table in _rows(some, _rights(manifest, some), sources):
                spool.append(table)
    except BaseException:
        spool.close()
        raise
    return spool


def _rows(
    records: list[Record], rights: Rights, sources: Sequence[RowSource]
) -> Iterator[pa.Table]:
    wanted: dict[str, tuple[Record, Revision]] = {}
    owners: dict[str, list[dict[str, Any]]] = {}
    missing = 0
    for record, revision in ((r, revision) for r in records for revision in r.revisions):
        wanted[revision.content] = record, revision
        owners.setdefault(revision.content, []).append(rows.owner(record, revision, rights))
        missing += revision.chunks
    for source in sources:
        if wanted and (held := source.holds(wanted)):
            wanted = {content: each for content, each in wanted.items() if content not in held}
            for bare in source.rows(held):
                missing -= len(owned := rows.owned(bare, owners))
                yield owned
    if wanted:
        raise ConflictError(
            "Some of the corpus's documents have no chunks under its recipe: it was rebuilt during "
            "this write, or an erasure expired this version. Sync again, or rebuild the corpus."
        )
    if missing:
        raise CorruptDataError("The corpus's index and its documents disagree. Run `corrie fsck`.")


def _without_superseded(
    manifest: Manifest, edits: Iterable[tuple[str, Record | None]]
) -> Iterator[tuple[str, Record | None]]:
    for some in batches(edits):
        twofold = [record for _, record in some if record and len(record.revisions) > 1]
        rights = _rights(manifest, twofold) if twofold else Rights(manifest.corpus)
        for path, record in some:
            if record and rights.serving(record) == record.newest:
                record = replace(record, revisions=(record.newest,))
            yield path, record


def _rights(manifest: Manifest, records: Iterable[Record]) -> Rights:
    return acl_store.rights(manifest.database, manifest.corpus, (r.id for r in records))
