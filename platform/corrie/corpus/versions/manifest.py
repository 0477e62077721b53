"""The manifest: a corpus version's documents, as a sorted map by path."""

import functools
import uuid
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from corrie.catalog.database import Database, batches, insert
from corrie.catalog.schema.documents import document_revisions
from corrie.corpus.records.record import (
    SCHEMA,
    Record,
    check_glob,
    fits,
    from_row,
    prefix_of,
    to_row,
)
from corrie.host.spill import SpillDict
from corrie.sortedmap import Edit, Range, RangeWriter, SortedMap
from corrie.storage import layout
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store

_DECODED_AT_ONCE = 500

Pair = tuple[Record | None, Record | None]
"""A document as it was and as it is."""


@dataclass(frozen=True)
class Manifest:
    """Finds documents by path, and through the catalog's `document_revisions` by id or by hash."""

    database: Database
    map: SortedMap

    @classmethod
    def empty(cls, database: Database, store: Store) -> "Manifest":
        return Manifest(database, SortedMap(store, SCHEMA))

    @classmethod
    def open(cls, database: Database, store: Store, key: str) -> Self:
        return cls(database, SortedMap(store, SCHEMA, _root(store.credentials, key)))

    @property
    def corpus(self) -> str:
        return layout.id_of(self.map.store.prefix)

    def get(self, paths: Iterable[str]) -> dict[str, Record]:
        return {record.path: record for record in records_of(self.map.get(paths))}

    def matching(self, glob: str = "*", after: str = "") -> Iterator[list[Record]]:
        """The documents whose paths or containers fit `glob`, in order, a few at a time."""
        check_glob(glob)
        for rows in self.map.scan(prefix_of(glob), after):
            yield from fitting(rows, glob)

    def members(self, container: str) -> list[Record]:
        """The documents whose outermost container has that path."""
        scanned = self.map.scan(f"{container}/")
        inside = (rows.filter(pc.list_value_length(pc.field("containers")) > 0) for rows in scanned)
        return [r for rows in inside for r in records_of(rows) if r.containers[0] == container]

    def with_ids(self, ids: Collection[str]) -> list[Record]:
        return [r for r in self.get(self.paths_of(ids)).values() if r.id in ids]

    def with_hashes(self, hashes: Collection[str]) -> list[Record]:
        found = self.get(self._remembered("path", "hash", hashes)).values()
        return [r for r in found if any(revision.hash in hashes for revision in r.revisions)]

    def paths_of(self, ids: Collection[str]) -> set[str]:
        """Where these documents may be. It has the paths that they have in other versions too."""
        return self._remembered("path", "document", ids)

    def keys_of(self, ids: Collection[str]) -> set[int]:
        """The same for the keys of their Lance rows."""
        return self._remembered("key", "document", ids)

    def diff(self, after: "Manifest") -> Iterator[Pair]:
        """What differs, path by path."""
        for change in self.map.diff(after.map):
            yield _record(change.before), _record(change.after)

    def changes(self, after: "Manifest") -> Iterator[Pair]:
        """What differs, document by document: a rename is one change."""
        gone, come = SpillDict[Record](), SpillDict[Record]()
        for old, new in self.diff(after):
            if old and new and old.id == new.id:
                yield old, new
                continue
            gone.update({old.id: old} if old else {})
            come.update({new.id: new} if new else {})
        yield from ((gone.pop(id, None), new) for id, new in come.items())
        yield from ((old, None) for old in gone.values())

    def apply(
        self, edits: Iterable[tuple[str, Record | None]], writer: RangeWriter | None = None
    ) -> "Manifest":
        """Store the manifest that these edits make. They come in order of path."""

        def rows() -> Iterator[Edit]:
            for some in batches(edits):
                encoded = [(path, to_row(record) if record else None) for path, record in some]
                self._remember([row for _, row in encoded if row])
                yield from encoded

        writer = writer or range_writer(self.map.store)
        return Manifest(self.database, self.map.apply(rows(), writer))

    def _remember(self, rows: list[dict[str, Any]]) -> None:
        known = [
            {"key": r["key"], "hash": r["hash"], "document": row["id"], "path": row["path"]}
            for row in rows
            for r in row["revisions"]
        ]
        if known:
            with self.database.write(serial=False) as sql:
                new = insert(sql, document_revisions).values(corpus=self.corpus)
                sql.execute(new.on_conflict_do_nothing(), known)

    def _remembered(self, wanted: str, by: str, values: Collection[str]) -> set[Any]:
        if not (values and self.map.ranges):
            return set()
        columns = document_revisions.c
        query = sa.select(columns.corpus, columns[wanted])
        with self.database.read() as sql:
            found = (sql.execute(query.where(columns[by].in_(some))) for some in batches(values))
            return {value for rows in found for corpus, value in rows if corpus == self.corpus}


def range_writer(store: Store) -> RangeWriter:
    return RangeWriter(store, f"{store.prefix}manifests/{uuid.uuid4().hex}/")


def records_of(rows: pa.Table) -> list[Record]:
    return list(map(from_row, rows.to_pylist()))


def fitting(rows: pa.Table, glob: str) -> Iterator[list[Record]]:
    """Decodes only the rows that fit, and only as many as are asked for."""
    if glob != "*":
        names = zip(rows["containers"].to_pylist(), rows["path"].to_pylist(), strict=True)
        rows = rows.filter([any(fits(n, glob) for n in (*above, path)) for above, path in names])
    for start in range(0, len(rows), _DECODED_AT_ONCE):
        yield records_of(rows[start : start + _DECODED_AT_ONCE])


def drop_cache() -> None:
    _root.cache_clear()


def _record(row: dict[str, Any] | None) -> Record | None:
    return from_row(row) if row else None


@functools.lru_cache(maxsize=16)
def _root(credentials: Credentials, key: str) -> tuple[Range, ...]:
    return SortedMap.open(Store(credentials), SCHEMA, key).ranges
