"""How the catalog diffs, merges, keeps and validates sets of files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from corrie.catalog.database import batches
from corrie.catalog.kind import (
    Details,
    DiffOptions,
    EntryConflictError,
    Kind,
    MergeOptions,
    StoredObject,
)
from corrie.catalog.listing import (
    MOST_CLASHES,
    Clash,
    Clashes,
    Item,
    Listing,
    Page,
    item,
    paged,
    verb_of,
    whole,
)
from corrie.catalog.model import Change, Entry
from corrie.catalog.schema.files import remapped_roots
from corrie.connections.connection import Connection
from corrie.errors import ConflictError, CorruptDataError
from corrie.files import layout
from corrie.files.records import SCHEMA, Record, is_same, parts_of
from corrie.sortedmap import Edit, Row, SortedMap, merge
from corrie.storage.inventory import Inventory
from corrie.storage.store import ObjectInfo, Store


class FilesKind(Kind):
    def __init__(self, connection: Connection, options: MergeOptions | None = None) -> None:
        self._connection, self._options = connection, options or MergeOptions()
        self._remapped: dict[str, str] = {}

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        counts = dict.fromkeys(("added", "changed", "removed"), 0)
        listed: dict[str, list[str]] = {verb: [] for verb in counts}
        if before and after:
            for path, old, new in self._load(before).diff(self._load(after)):
                if not (old and new and _is_same(old, new)):
                    verb = verb_of(old, new)
                    counts[verb] += 1
                    listed[verb] += [path] if counts[verb] <= options.limit else []
        else:
            verb, files = verb_of(before, after), self._load(Change(before, after).entry)
            paths = (path for rows in files.scan() for path in rows["path"].to_pylist())
            counts[verb], listed[verb] = files.count, list(islice(paths, options.limit))
        lines = []
        for what, count in counts.items():
            lines += [f"{what} {path}" for path in listed[what]]
            lines += [f"{what} {count - options.limit:,} more"] if count > options.limit else []
        return Details(tuple(lines), {**counts, "paths": listed})

    def listing(self, before: Entry | None, after: Entry | None, page: Page) -> Listing:
        if not (before and after):
            files = self._load(Change(before, after).entry)
            return whole(files.scan(), files.count, _item, "path", page, added=bool(after))
        changes = self._load(before).diff(self._load(after))
        pairs = ((old, new) for _, old, new in changes if not (old and new and _is_same(old, new)))
        return paged(pairs, _item, "path", page)

    def merging_with(self, options: MergeOptions) -> Kind:
        return FilesKind(self._connection, options)

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        was, theirs, ours = map(self._load, (base or replace(target, location=""), source, target))
        edits: list[Edit] = []
        conflicts, keep = [], self._options.keep_rows
        for change, is_conflict in merge(was.diff(theirs), was.diff(ours), _is_same):
            if not is_conflict or keep == "source":
                edits.append((change.key, change.after))
            elif not keep:
                conflicts.append(change.key)
        if conflicts:
            first = conflicts[:MOST_CLASHES]
            sides = [{r["path"]: r for r in s.get(first).to_pylist()} for s in (was, theirs, ours)]
            shown = (Clash.of(_item, *(side.get(path) for side in sides)) for path in first)
            clashes = Clashes(("path",), tuple(shown), len(conflicts))
            raise EntryConflictError(f"both sides changed {layout.some(conflicts)}", "", clashes)
        if dry_run or not edits:
            return target
        return replace(target, location=layout.derive(ours, edits))

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterator[StoredObject]:
        seen = set() if seen is None else seen
        store = self._connection.storage.reader(entry)
        yield StoredObject(root := layout.root_of(self._connection, entry.location))
        files = SortedMap.open(store, SCHEMA, root)
        new = [range for range in files.ranges if range.key not in seen]
        yield from (StoredObject(range.key, range.size) for range in new)
        for range, rows in zip(new, files.read(new), strict=True):
            for part in layout.parts_in(rows):
                yield StoredObject(layout.part_key(store, part), part.size)
            seen.add(range.key)

    def new_keys(self, before: Entry | None, after: Entry) -> Iterator[str]:
        old, new = self._load(before or replace(after, location="")), self._load(after)
        yield from (range.key for range in {*new.ranges} - {*old.ranges})
        yield layout.root_of(self._connection, after.location)
        for _, _, row in old.diff(new):
            for part in parts_of(row["size"], row["sha256"], row["parts"]) if row else ():
                yield layout.part_key(new.store, part)

    def validate(self, change: Change) -> None:
        if not change.after:
            return
        before, after = change.before and layout.check_entry(change.before), change.after
        store = self._connection.storage.reader(layout.check_entry(after))
        with suppress(CorruptDataError):
            keys = set(self.new_keys(before, after))
            if not Inventory(store, store.prefix, len(keys)).missing(keys):
                return
        raise ConflictError(
            f"The store lacks some of the new files of {after.name}: they were not sent, or "
            "`corrie gc` took them. Nothing was committed. Run it again."
        )

    def holding(
        self, versions: Sequence[Entry], hashes: Collection[str], paths: Collection[str]
    ) -> set[str]:
        by_hash = pc.field("sha256").isin(pa.array(hashes, pa.string()))
        wanted = by_hash | pc.field("path").isin(pa.array(paths, pa.string()))
        seen: set[str] = set()
        found: set[str] = set()
        for files in map(self._load, versions):
            new = [range for range in files.ranges if range.key not in seen]
            seen.update(range.key for range in new)
            for rows in files.read(new):
                found.update(rows.filter(wanted)["path"].to_pylist())
        return found

    def garbage(
        self, kept: Sequence[Entry], store: Store, older_than: datetime
    ) -> list[ObjectInfo]:
        """Each object has its own grace, since parts belong to no single write."""
        return [found for found in self.unused(kept, store) if found.modified < older_than]

    def unused(self, kept: Iterable[Entry], store: Store) -> list[ObjectInfo]:
        with self._connection.database.read() as sql:
            self._remapped = remapped(sql)
        seen: set[str] = set()
        needed = {stored.key for entry in kept for stored in self.objects(entry, seen)}
        return [found for found in store.list(store.prefix) if found.key not in needed]

    def forget(self, keys: Sequence[str]) -> None:
        with self._connection.database.write() as sql:
            # A kept version would now need objects that looked unused.
            if remapped(sql).items() - self._remapped.items():
                raise ConflictError("Files were erased meanwhile. Run this again.")
            for some in batches(set(keys).intersection(self._remapped.values())):
                sql.execute(remapped_roots.delete().where(remapped_roots.c.root.in_(some)))

    def _load(self, entry: Entry) -> SortedMap:
        return layout.load(self._connection, entry)


def remapped(sql: sa.Connection, prefix: str = "") -> dict[str, str]:
    query = remapped_roots.select().where(remapped_roots.c.location.startswith(prefix))
    return {row.location: row.root for row in sql.execute(query)}


def _item(row: Row) -> Item:
    metadata = {"metadata": row["metadata"]} if row["metadata"] != "{}" else {}
    return item({name: row[name] for name in ("path", "size", "sha256")} | metadata)


def _is_same(one: Row, other: Row) -> bool:
    return is_same(Record(**one), Record(**other))
