"""Erases files from every version of a set, and from the store.

Each version that has them gets a new root, and one transaction points the versions' locations at
those. Then all that no version needs is deleted, with no grace.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from corrie.catalog.commits import collection, derivations, retention
from corrie.catalog.database import insert
from corrie.catalog.model import Entry
from corrie.catalog.schema.files import remapped_roots
from corrie.connections.connection import Connection
from corrie.errors import NotFoundError, StaleError
from corrie.files import layout
from corrie.files.kind import FilesKind, remapped
from corrie.files.records import KIND
from corrie.sortedmap import Range, SortedMap, drop_cache

_BEYOND_REACH = (
    "the source: delete the file there, or the next put adds it again",
    "backups of the catalog and the store, and object versions if the bucket keeps them",
    "its path, where lineage records that an import or a pack named it",
    "tables, documents, datasets and models made from it, and copies that readers took",
)


@dataclass(frozen=True)
class Erased:
    """The paths that were erased, and what may remain of their content."""

    paths: tuple[str, ...]
    beyond_reach: tuple[str, ...]


def erase(connection: Connection, name: str, glob: str) -> Erased:
    history = _History(connection, name)
    rows = history.rows(layout.literal_start(glob))
    paths = layout.matching((path for some in rows for path in some["path"].to_pylist()), glob)
    connection.record("files.erase", {"set": name, "files": len(paths)})
    hashes: set[str] = set()
    # Also with no match: a killed erasure, an expired commit or a killed put may have left bytes.
    while True:
        hashes |= history.remap(set(paths))
        history.sweep()
        history = _History(connection, name)
        if not history.holding(set(paths)):  # else a write came in between
            break
    drop_cache()
    if not paths:
        raise NotFoundError(
            f"No file of {name} matches {glob!r}, in any version. What no version needs is gone."
        )
    wanted = pa.array(hashes, pa.string())
    same = (rows.filter(pc.is_in(rows["sha256"], wanted)) for rows in history.rows())
    copies = sorted({path for rows in same for path in rows["path"].to_pylist()})
    notes = [f"other files with the same content: {layout.some(copies)}"] if copies else []
    graph = derivations.Graph(connection.database)
    if made := graph.holders(graph.reading_files(layout.entry_of(name).id, paths), history.kept):
        notes.append(f"what was made from those files: {', '.join(made)}")
    return Erased(tuple(paths), (*notes, *_BEYOND_REACH))


class _History:
    """Every kept version of one set, as it is now."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._empty = connection, layout.entry_of(name)
        self._store = connection.storage.reader(self._empty)
        with connection.database.snapshot() as sql:
            self.kept = retention.entries(sql, retention.kept(sql))
            self._remapped = remapped(sql, self._store.prefix)
        self._entries = [entry for entry in self.kept if entry.key == self._empty.key]
        # Versions share most ranges, so each is held and read once.
        self._ranges: dict[Range, Range] = {}
        self._maps = {entry.location: self._load(entry) for entry in self._entries}

    def rows(self, prefix: str = "") -> Iterator[pa.Table]:
        ranges = {range for files in self._maps.values() for range in files.overlapping(prefix)}
        return self._read(ranges)

    def holding(self, paths: Set[str]) -> dict[Range, pa.Table]:
        """The ranges that have any of these paths, each with those rows."""
        if not paths:
            return {}
        first, last, wanted = min(paths), max(paths), pa.array(paths, pa.string())
        near = [range for range in self._ranges if range.first <= last and first <= range.last]
        found = (rows.filter(pc.is_in(rows["path"], wanted)) for rows in self._read(near))
        return {range: rows for range, rows in zip(near, found, strict=True) if rows}

    def remap(self, paths: Set[str]) -> set[str]:
        """Take the paths out of every version. Returns the hashes that they had."""
        holding, writer = self.holding(paths), layout.range_writer(self._store)
        roots = {}
        for location, files in self._maps.items():
            found = (holding[range]["path"] for range in files.ranges if range in holding)
            if edits := [(path, None) for some in found for path in some.to_pylist()]:
                roots[location] = layout.derive(files, edits, writer)

        def new_keys(_: str) -> list[str]:
            return [*roots.values(), *writer.keys]

        database = self._connection.database
        with collection.naming(database, self._store, [self._empty.id], new_keys) as sql:
            if remapped(sql, self._store.prefix) != self._remapped:
                raise StaleError("Another erasure of these files came first. Run this one again.")
            for location, root in roots.items():
                row = insert(sql, remapped_roots).values(location=location, root=root)
                sql.execute(
                    row.on_conflict_do_update(index_elements=["location"], set_={"root": root})
                )
        return {hash for rows in holding.values() for hash in rows["sha256"].to_pylist()}

    def sweep(self) -> None:
        kind = FilesKind(self._connection)
        garbage = kind.unused(self._entries, self._store)
        collection.collect(
            self._connection.database, self._store, KIND, kind, self._entries, garbage
        )

    def _load(self, entry: Entry) -> SortedMap:
        files = layout.load(self._connection, entry)
        shared = tuple(self._ranges.setdefault(range, range) for range in files.ranges)
        return SortedMap(files.store, files.schema, shared)

    def _read(self, ranges: Iterable[Range]) -> Iterator[pa.Table]:
        return layout.load(self._connection, self._empty).read(list(ranges))
