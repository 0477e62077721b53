"""What each version of an entry was made from.

A write that read other entries is a derivation, and links to the earlier ones whose data it keeps.
An entry's `meta` names only the latest, its origins. So the record is forked, merged and reverted
with the entry, outlasts expiry, and tells a reader of the entry nothing of closed inputs.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import sqlalchemy as sa

from corrie.catalog.database import Database, insert
from corrie.catalog.model import Entry
from corrie.catalog.schema.lineage import derivations

ORIGINS = "origins"


@dataclass(frozen=True)
class Read:
    """A version that a write read: all of it, or the files at `path`, which may be a glob.

    `commit` is None for what the write's own transaction had staged.
    """

    entry: Entry
    commit: str | None
    path: str = ""


@dataclass(frozen=True)
class Derivation:
    """One write of `entry`, which added `reads` to what the derivations `earlier` had brought."""

    id: str
    entry: Entry
    earlier: tuple[str, ...]
    reads: tuple[Read, ...]


@dataclass(frozen=True)
class Edge:
    """One read of a stored derivation. Its two entries have no location."""

    derivation: str
    earlier: tuple[str, ...]
    source: Entry
    path: str
    read_at: str
    target: Entry
    written_at: str
    time: float


def origins(entry: Entry | None) -> tuple[str, ...]:
    found = entry.meta.get(ORIGINS) if entry else None
    return tuple(map(str, found)) if isinstance(found, list) else ()


def with_origins(entry: Entry, ids: Iterable[str]) -> Entry:
    meta = {key: value for key, value in entry.meta.items() if key != ORIGINS}
    return replace(entry, meta=meta | {ORIGINS: kept} if (kept := sorted(set(ids))) else meta)


def merged_origins(base: Entry | None, source: Entry, target: Entry) -> set[str]:
    """Three-way: an origin that one side dropped lives on in that side's, or its data is gone."""
    was, theirs, ours = (set(origins(entry)) for entry in (base, source, target))
    return (theirs & ours) | ((theirs | ours) - was)


def add(sql: sa.Connection, commit: str, made: Iterable[Derivation]) -> None:
    """Inside the write of `commit`."""
    rows = [
        {
            "id": each.id,
            "position": position,
            "earlier": each.earlier,
            "kind": each.entry.kind,
            "name": each.entry.name,
            "entry": each.entry.id,
            "commit": commit,
            "time": time.time(),
            "source_kind": read.entry.kind,
            "source_name": read.entry.name,
            "source_entry": read.entry.id,
            "source_origins": origins(read.entry),
            "source_commit": read.commit or commit,
            "source_path": read.path,
        }
        for each in made
        for position, read in enumerate(each.reads)
    ]
    if rows:
        sql.execute(insert(sql, derivations).on_conflict_do_nothing(), rows)


class Graph:
    """Walks derivations, breadth first. It passes only edges that `is_open` admits."""

    def __init__(
        self, database: Database, is_open: Callable[[Edge], bool] = lambda _: True
    ) -> None:
        self._database, self._is_open = database, is_open
        self._written: dict[str, dict[str, list[Edge]]] = {}

    def upstream(self, versions: Iterable[Entry]) -> Iterator[Edge]:
        """All that went into these versions."""
        waiting = deque((entry.id, id) for entry in versions for id in origins(entry))
        seen = set()
        while waiting:
            if (step := waiting.popleft()) in seen:
                continue
            seen.add(step)
            entry, id = step
            edges = self._into(entry).get(id, [])
            waiting.extendleft((entry, earlier) for edge in edges[:1] for earlier in edge.earlier)
            for edge in filter(self._is_open, edges):
                yield edge
                waiting.extend((edge.source.id, origin) for origin in origins(edge.source))

    def downstream(self, first: Sequence[Edge]) -> tuple[list[Edge], set[tuple[str, str]]]:
        """`first` and all that followed from them, on any ref and at any time.

        Also each entry's id with each origin that a version which holds that data may have.
        """
        found: dict[tuple[str, str, str], Edge] = {}
        holding: set[tuple[str, str]] = set()
        while first := list(filter(self._is_open, first)):
            reached = defaultdict(set)
            for edge in first:
                found.setdefault((edge.derivation, edge.source.id, edge.path), edge)
                if (edge.target.id, edge.derivation) not in holding:
                    reached[edge.target.id].add(edge.derivation)
            first = []
            for entry, ids in reached.items():
                later = self._with_later(entry, ids)
                holding.update((entry, id) for id in later)
                first += (e for e in self.reading([entry]) if later & set(origins(e.source)))
        return list(found.values()), holding

    def reading(self, entries: Collection[str]) -> list[Edge]:
        """Each read of the entries with these ids."""
        return self._edges(derivations.c.source_entry.in_(entries))

    def reading_files(self, entry: str, paths: Collection[str]) -> list[Edge]:
        """Each read of a set of files that may have taken in one of these files or folders."""
        reads = self.reading([entry])
        taken = {read for read in {e.path for e in reads} if any(_covers(read, p) for p in paths)}
        return [edge for edge in reads if edge.path in taken]

    def holders(self, reads: Sequence[Edge], versions: Iterable[Entry]) -> list[str]:
        """The kinds and names of those versions that have data from these reads."""
        _, holding = self.downstream(reads)
        found = (v for v in versions if any((v.id, origin) in holding for origin in origins(v)))
        return sorted({f"{version.kind} {version.name}" for version in found})

    def _with_later(self, entry: str, ids: set[str]) -> set[str]:
        after = defaultdict(list)
        for id, (edge, *_) in self._into(entry).items():
            for earlier in edge.earlier:
                after[earlier].append(id)
        found, waiting = set(), list(ids)
        while waiting:
            if (id := waiting.pop()) not in found:
                found.add(id)
                waiting += after[id]
        return found

    def _into(self, entry: str) -> dict[str, list[Edge]]:
        if entry not in self._written:
            by_id = self._written[entry] = {}
            for edge in self._edges(derivations.c.entry == entry):
                by_id.setdefault(edge.derivation, []).append(edge)
        return self._written[entry]

    def _edges(self, condition: sa.ColumnElement[bool]) -> list[Edge]:
        query = derivations.select().where(condition).order_by("time", "position")
        with self._database.read() as sql:
            rows = sql.execute(query).all()
        return [
            Edge(
                row.id,
                tuple(row.earlier),
                with_origins(
                    Entry(row.source_kind, row.source_name, row.source_entry, ""),
                    row.source_origins,
                ),
                row.source_path,
                row.source_commit,
                Entry(row.kind, row.name, row.entry, ""),
                row.commit,
                row.time,
            )
            for row in rows
        ]


def _covers(read: str, path: str) -> bool:
    read, path = read.rstrip("/"), path.rstrip("/")
    nested = f"{path}/".startswith(f"{read}/") or f"{read}/".startswith(f"{path}/")
    return not (read and path) or nested or fnmatchcase(path, read.replace("**/", "*"))
