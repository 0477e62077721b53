"""One version of a dataset, of either format: read its list of samples, or derive the next."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corrie.catalog.model import Entry
from corrie.errors import CorruptDataError
from corrie.executors import Threads
from corrie.sortedmap import Difference, Edit, RangeWriter, Row, SortedMap, comparing
from corrie.storage.store import Store
from corrie.training.shards import rows
from corrie.training.shards.manifest import LabelType, Manifest, read_manifest

# Every loader reads the whole list, and each range costs it a request and some milliseconds.
MEAN_ROWS = 8192
_RANGES_AT_ONCE = 16


class Version:
    """An entry without a location is an empty dataset."""

    def __init__(self, store: Store, entry: Entry, manifest: Manifest | None = None) -> None:
        self.store, self.entry = store, entry
        self.manifest = manifest or (read_manifest(store, entry) if entry.location else Manifest())
        self.map = SortedMap(store, rows.SCHEMA, self.manifest.ranges, MEAN_ROWS)

    @property
    def label_type(self) -> LabelType:
        if self.manifest.index:
            return rows.label_type(self._old_index, self.manifest)
        return self.manifest.label_type

    @property
    def last_key(self) -> str:
        if self.manifest.index:
            return pc.max(self._old_index["key"]).as_py()
        return self.map.ranges[-1].last if self.map.ranges else ""

    @cached_property
    def whole_index(self) -> pa.Table:
        """See `rows` for its columns."""
        if self.manifest.index:
            return self._old_index.drop_columns("stamp")
        # The map would read a few ranges at a time, and a loader waits for all.
        read = Threads(_RANGES_AT_ONCE).map(lambda r: [*self.map.read([r])], self.map.ranges)
        return self._indexed(pa.concat_tables(table for _, [table] in read))

    def index_of(self, keys: Iterable[str]) -> pa.Table:
        """The part of the index with these keys."""
        if self.manifest.index:
            return _among(self.whole_index, keys)
        return self._indexed(self.map.get(keys))

    def indexes(self, after: str = "") -> Iterator[pa.Table]:
        """The index past a key, in order of key, a range at a time."""
        if self.manifest.index:
            parts = iter([self.whole_index.filter(pc.field("key") > after)])
        else:
            parts = map(self._indexed, self.map.scan(after=after))
        return (part.sort_by("key") for part in parts)

    def _indexed(self, found: pa.Table) -> pa.Table:
        try:
            return rows.to_index(found, self.manifest)
        except ValueError as error:
            raise CorruptDataError(
                f"The list of dataset {self.entry.name} cannot be read: {error}."
            ) from error

    def get(self, keys: Iterable[str]) -> dict[str, Row]:
        """The rows of those keys that are there."""
        found = _among(self._old_rows, keys) if self.manifest.index else self.map.get(keys)
        return {row["key"]: row for row in found.to_pylist()}

    def scan(self) -> Iterator[pa.Table]:
        """All rows by key, a few at a time."""
        tables = [self._old_rows] if self.manifest.index else self.map.scan()
        return (table[at : at + 1024] for table in tables for at in range(0, len(table), 1024))

    def diff(self, after: "Version") -> Iterator[Difference]:
        if self.manifest.index or after.manifest.index:
            return comparing.diff(self.scan(), after.scan())
        return self.map.diff(after.map)

    def edited(self, changes: Iterable[Difference], outline: Manifest, store: Store) -> Self:
        """Store the version after `changes`, which come in order of key, under `store.prefix`.

        `outline` gives its labels, attributes and encoding, and any shards that it gains.
        """
        before = self._converted(store) if self.manifest.index else self
        tally = _Tally(before.manifest)
        edited = before.map.apply(map(tally.count, changes), RangeWriter(store, store.prefix))
        shards = {shard.id: shard for shard in (*self.manifest.shards, *outline.shards)}
        manifest = replace(
            outline,
            samples=edited.count,
            bytes=tally.bytes,
            field_counts=dict(+tally.fields),
            shards=tuple(
                replace(shard, live=live)
                for id, shard in shards.items()
                if (live := tally.live[id])
            ),
            ranges=edited.ranges,
            index=None,
        )
        store.put(key := f"{store.prefix}manifest-{secrets.token_hex(4)}.json", manifest.encode())
        meta = {"samples": manifest.samples, "bytes": manifest.bytes}
        entry = replace(self.entry, location=store.uri(key), meta=meta)
        return type(self)(self.store, entry, manifest)

    @property
    def outline(self) -> Manifest:
        """For an edit that changes nothing but rows."""
        return replace(self.manifest, label_type=self.label_type)

    def _converted(self, store: Store) -> "Version":
        added = (Difference(r["key"], None, r) for some in self.scan() for r in some.to_pylist())
        return Version(self.store, replace(self.entry, location="")).edited(
            added, self.outline, store
        )

    @cached_property
    def _old_index(self) -> pa.Table:
        assert self.manifest.index
        content = self.manifest.index.read(self.store, f"The index of dataset {self.entry.name}")
        index = pq.ParquetFile(pa.BufferReader(content)).read().combine_chunks()
        return rows.completed(index, self.manifest)

    @cached_property
    def _old_rows(self) -> pa.Table:
        return rows.from_index(self._old_index, self.manifest)


class _Tally:
    """Keeps a manifest's counts true from the changes alone."""

    def __init__(self, manifest: Manifest) -> None:
        self.bytes, self.fields = manifest.bytes, Counter(manifest.field_counts)
        self.live = Counter({shard.id: shard.live for shard in manifest.shards})

    def count(self, change: Difference) -> Edit:
        for row, sign in ((change.before, -1), (change.after, 1)):
            if row:
                self.live[row["shard"]] += sign
                for span in row["fields"]:
                    self.fields[span["name"]] += sign
                    self.bytes += sign * span["size"]
        return change.key, change.after


def _among(table: pa.Table, keys: Iterable[str]) -> pa.Table:
    wanted = pa.array([key.encode(errors="surrogatepass") for key in keys], pa.large_binary())
    return table.filter(pc.is_in(table["key"].cast(pa.large_binary()), wanted))
