"""What a reviewer reads: all that a ref would bring to another, and what earlier merges left."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.commits import graph, merge
from corrie.catalog.commits.graph import Vertex
from corrie.catalog.commits.merge import BothChanged
from corrie.catalog.kind import EntryConflictError, kind_of
from corrie.catalog.listing import Clashes, Listing, Page, verb_of
from corrie.catalog.model import Change, Key
from corrie.connections.connection import DirectConnection
from corrie.errors import LimitError, NotFoundError
from corrie.kinds import noun_of, spec_of
from corrie.versioning.choices import Choices
from corrie.versioning.combining import Combiner

_MOST_COMMITS = 1000
_MOST_MERGES = 5


@dataclass(frozen=True)
class ChangedEntry:
    kind: str
    name: str
    change: Literal["added", "removed", "changed"]


@dataclass(frozen=True)
class LeftOut:
    """The merge `commit` kept the target's version of an entry: all of it, or of the `clashes`.

    It merged the commit `source` into the commit `target`, which had parted at `base`.
    """

    kind: str
    name: str
    commit: str
    base: str
    source: str
    target: str
    clashes: Clashes | None = None


@dataclass(frozen=True)
class Review:
    """The ref is at `commit`, and the other at `target`. They parted at `base`.

    `ahead` are the commits that the target lacks, up to a thousand, and `behind` counts those
    that the ref lacks. `merged_in` is the target's last merge of the ref.
    """

    commit: str
    target: str
    base: str
    ahead: tuple[str, ...]
    behind: int
    entries: tuple[ChangedEntry, ...]
    merged_in: str | None
    left_out: tuple[LeftOut, ...]


class Reviewer:
    """Reads with the caller's rights: what they may not read is absent."""

    def __init__(self, connection: DirectConnection) -> None:
        self._connection, self._combiner = connection, Combiner(connection)

    def review(self, ref: str, against: str) -> Review:
        """It names the entries. `listing` looks into one."""
        with self._connection.database.read() as sql:
            head, other = graph.resolve(sql, ref), graph.resolve(sql, against)
            ahead, behind = _apart(sql, head, other)
            bases = graph.merge_bases(sql, [head], [other])
            brought = _brought(sql, bases, head, other)
            merges = list(islice(_merges_of(sql, head, other), _MOST_MERGES))
        seen = filter(None, map(self._combiner.seen, brought.values()))
        entries = tuple(ChangedEntry(*c.key, verb_of(c.before, c.after)) for c in seen)
        left_out = tuple(self._left_out(merges, head, other))
        merged_in = merges[0].id if merges else None
        return Review(
            head.id,
            other.id,
            bases[0].id,
            tuple(ahead[:_MOST_COMMITS]),
            len(behind),
            entries,
            merged_in,
            left_out,
        )

    def listing(self, ref: str, against: str, key: Key, page: Page) -> Listing:
        """What `ref` changed in one entry since it parted from `against`."""
        with self._connection.database.read() as sql:
            head, other = graph.resolve(sql, ref), graph.resolve(sql, against)
            brought = _brought(sql, graph.merge_bases(sql, [head], [other]), head, other)
        if not (change := key in brought and self._combiner.seen(brought[key])):
            raise NotFoundError(f"{ref} has changed no {noun_of(key[0])} {key[1]!r}.")
        found = Listing()
        if spec_of(key[0]).code:
            found = kind_of(self._connection, key[0]).listing(change.before, change.after, page)
        return replace(found, change=verb_of(change.before, change.after))

    def _left_out(self, merges: list[Vertex], head: Vertex, other: Vertex) -> Iterator[LeftOut]:
        for commit in merges:
            with self._connection.database.read() as sql:
                ours, theirs = (graph.get(sql, id) for id in commit.parents)
                bases = graph.merge_bases(sql, [theirs], [ours])
                ends = theirs, ours, commit, head, other
                if any(vertex.tree is None for vertex in (*bases, *ends)):
                    return
                base = merge.base_entries(sql, bases)
                source, target, result, here, there = (merge.entries_at(sql, v) for v in ends)
            for key in sorted(base.keys() | source.keys()):
                versions = was, wanted, held, got = [
                    side.get(key) for side in (base, source, target, result)
                ]
                if wanted in (was, got) or here.get(key) == there.get(key):
                    continue
                if not all(
                    self._combiner.sees(e) for e in versions if e not in (None, merge.AMBIGUOUS)
                ):
                    continue
                found = LeftOut(*key, commit.id, bases[0].id, theirs.id, ours.id)
                if got == held:
                    yield found
                elif wanted and got and (lost := self._lost(BothChanged(was, wanted, got))):
                    yield replace(found, clashes=lost)

    def _lost(self, again: BothChanged) -> Clashes | None:
        """Merging the source into the result once more clashes just where it lost."""
        # That can be as much work as a merge, so it is for those who may start one.
        if not policy.may(self._connection.principal, "merge") or again.base is merge.AMBIGUOUS:
            return None
        try:
            self._combiner.combined(again, Choices(recompute=True), dry_run=True)
        except EntryConflictError as error:
            # Without a key, rows that both lack are in doubt, and were not lost.
            found = error.clashes
            if found and (lost := tuple(c for c in found.items if c.source != c.target)):
                return replace(found, items=lost, total=found.total - len(found.items) + len(lost))
        except LimitError:
            pass
        return None


def _brought(
    sql: sa.Connection, bases: list[Vertex], head: Vertex, other: Vertex
) -> dict[Key, Change]:
    """The changes of `head` from the base that a merge would use, less those that `other` has."""
    if bases[0].id == head.id:
        return {}
    changes, target = merge.changes_since(sql, bases, head, other), merge.entries_at(sql, other)
    return {change.key: change for change in changes if change.after != target.get(change.key)}


def _apart(sql: sa.Connection, one: Vertex, other: Vertex) -> tuple[list[str], list[str]]:
    """The commits that only the one leads to, and those that only the other does."""
    waiting, owners = {one.id: one, other.id: other}, {one.id: {0}}
    owners.setdefault(other.id, set()).add(1)
    own: tuple[list[str], list[str]] = [], []
    # By falling generation, so that all of a commit's owners are known before its turn.
    while any(len(owners[id]) == 1 for id in waiting):
        vertex = waiting.pop(max(waiting, key=lambda id: waiting[id].generation))
        if len(owners[vertex.id]) == 1:
            own[min(owners[vertex.id])].append(vertex.id)
        for id in vertex.parents:
            if id not in owners:
                waiting[id] = graph.get(sql, id)
            owners.setdefault(id, set()).update(owners[vertex.id])
    return own


def _merges_of(sql: sa.Connection, source: Vertex, target: Vertex) -> Iterator[Vertex]:
    """The target's merges of the source, newest first, back to where their first parents meet."""
    merges: dict[str, Vertex] = {}
    while source.id != target.id:
        if source.generation >= target.generation:
            yield from [merges[source.id]] if source.id in merges else ()
            source = graph.get(sql, source.parents[0])
        else:
            merges |= dict.fromkeys(target.parents[1:], target)
            target = graph.get(sql, target.parents[0])
