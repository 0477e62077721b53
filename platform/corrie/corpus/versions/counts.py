"""Counts the documents that a caller may read.

Each range of a manifest is tallied once for all callers, and again when the rights in it change.
"""

import functools
import threading
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import cachetools

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.database import Database
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Standing, open_to
from corrie.corpus.versions.manifest import Manifest, records_of
from corrie.sortedmap import Range

_MOST_LOOKED_UP = 10_000

Tally = dict[tuple[tuple[Standing, ...], bool], list[int]]
"""By the standings of a document's revisions, and whether readers wait for it: the chunks of each
revision, and last how many documents."""

_tallies = cachetools.LRUCache[tuple[Database, str], tuple[int, Tally]](
    200_000, lambda cached: len(cached[1])
)
_lock = threading.Lock()


class Count(NamedTuple):
    """Some documents that the caller may read, and the chunks of their newest such revision."""

    documents: int
    chunks: int
    is_pending: bool


def visible(manifest: Manifest, principal: Principal, epoch: int) -> Iterator[Count]:
    """By the rights of that epoch, or of a later one."""
    is_writer = policy.may(principal, "add documents")
    for tally in _current(manifest, epoch):
        for (standings, has_request), sums in tally.items():
            for newest in open_to(principal, standings)[-1:]:
                is_pending = not standings[newest].is_approved or (has_request and is_writer)
                yield Count(sums[-1], sums[newest], is_pending)


def drop_cache() -> None:
    with _lock:
        _tallies.clear()


def _current(manifest: Manifest, epoch: int) -> Iterator[Tally]:
    @functools.cache
    def touched(since: int) -> list[str] | None:
        ids = set(acl_store.changed(manifest.database, manifest.corpus, since, _MOST_LOOKED_UP))
        return sorted(manifest.paths_of(ids)) if len(ids) < _MOST_LOOKED_UP else None

    def still_holds(range: Range, since: int) -> bool:
        paths = touched(since) if since < epoch else []
        if paths is None:
            return False
        index = bisect_left(paths, range.first)
        return index == len(paths) or paths[index] > range.last

    for range in manifest.map.ranges:
        with _lock:
            since, tally = _tallies.get((manifest.database, range.key), (epoch, {}))
        if not (tally and still_holds(range, since)):
            tally = _tally(manifest, range)
        with _lock:
            _tallies[manifest.database, range.key] = epoch, tally
        yield tally


def _tally(manifest: Manifest, range: Range) -> Tally:
    records = records_of(*manifest.map.read([range]))
    rights = acl_store.rights(manifest.database, manifest.corpus, (r.id for r in records))
    tally: Tally = {}
    for record in records:
        standings = tuple(rights.standing(record, revision) for revision in record.revisions)
        more = [*(revision.chunks for revision in record.revisions), 1]
        kind = standings, rights.requested(record) is not None
        sums = tally.get(kind, [0] * len(more))
        tally[kind] = [held + added for held, added in zip(sums, more, strict=True)]
    return tally
