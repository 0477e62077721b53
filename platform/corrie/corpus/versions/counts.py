"""Counts the documents that a caller may read.

Each range of a manifest is tallied once for all callers, and again when the rights in it change.
"""

import functools
import threading
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cachetools

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.database import Database
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights, Standing, open_to
from corrie.corpus.records.record import Record, briefs
from corrie.corpus.versions.manifest import Manifest, records_of
from corrie.sortedmap import Range

_MOST_LOOKED_UP = 10_000


class Count(NamedTuple):
    """Some documents that the caller may read, as their newest such `revision` has them."""

    documents: int
    chunks: int
    is_pending: bool
    allow: tuple[str, ...]
    revision: int


class _Group(NamedTuple):
    """What documents share that look alike to every caller. The tuples go by revision."""

    standings: tuple[Standing, ...]
    allow: tuple[tuple[str, ...], ...]
    requested: tuple[str, ...] | None


class Tally(NamedTuple):
    """A range's documents in groups.

    `sums` has a group's chunks of each revision, and last how many documents. `groups` has each
    row's place in `sums`.
    """

    sums: dict[_Group, list[int]]
    groups: "array[int]"

    def seen_by(self, principal: Principal) -> list[Count | None]:
        """By group. None is one that is closed to the caller."""
        is_writer = policy.may(principal, "add documents")

        def count(group: _Group, sums: list[int]) -> Count | None:
            for newest in open_to(principal, group.standings)[-1:]:
                requested = group.requested if is_writer else None
                waits = not group.standings[newest].is_approved or requested is not None
                allow = requested or group.allow[newest]
                return Count(sums[-1], sums[newest], waits, allow, newest)
            return None

        return [count(*each) for each in self.sums.items()]


_tallies = cachetools.LRUCache[tuple[Database, str], tuple[int, Tally]](
    200_000, lambda cached: len(cached[1].sums) + len(cached[1].groups) // 100
)
_lock = threading.Lock()


def visible(manifest: Manifest, principal: Principal, epoch: int) -> Iterator[Count]:
    for _, tally in tallies(manifest, epoch, manifest.map.ranges):
        yield from filter(None, tally.seen_by(principal))


def tallies(
    manifest: Manifest, epoch: int, ranges: Iterable[Range]
) -> Iterator[tuple[Range, Tally]]:
    """By the rights of that epoch, or of a later one."""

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

    for range in ranges:
        with _lock:
            since, tally = _tallies.get((manifest.database, range.key), (epoch, None))
        if not (tally and still_holds(range, since)):
            tally = _tally(manifest, range)
        with _lock:
            _tallies[manifest.database, range.key] = epoch, tally
        yield range, tally


def drop_cache() -> None:
    with _lock:
        _tallies.clear()


def _tally(manifest: Manifest, range: Range) -> Tally:
    (rows,) = manifest.map.read([range])
    contents = dict(zip(rows["id"].to_pylist(), briefs(rows), strict=True))
    examples, rights = acl_store.rights_by_example(manifest.database, manifest.corpus, contents)
    places, place_of = dict[_Group, int](), dict[str, int]()
    for record in records_of(rows.filter([id == like for id, like in examples.items()])):
        place_of[record.id] = places.setdefault(_group(record, rights), len(places))
    groups = array("I", (place_of[like] for like in examples.values()))
    sums = [[0] * (len(group.standings) + 1) for group in places]
    for place, revisions in zip(groups, contents.values(), strict=True):
        for index, revision in enumerate(revisions):
            sums[place][index] += revision.chunks
        sums[place][-1] += 1
    return Tally(dict(zip(places, sums, strict=True)), groups)


def _group(record: Record, rights: Rights) -> _Group:
    return _Group(
        tuple(rights.standing(record, revision) for revision in record.revisions),
        tuple(rights.allow_once_approved(record, revision) for revision in record.revisions),
        rights.requested(record),
    )
