"""One committed version of a table: its Iceberg metadata and the files that it names."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    read_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.snapshots import Snapshot

from corrie.catalog.model import Entry
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import CorrieError, CorruptDataError, check_format
from corrie.sortedmap import SortedMap
from corrie.sql.names import table_name
from corrie.storage.store import Store
from corrie.warehouse.iceberg import schemas, taken
from corrie.warehouse.iceberg.fileio import TableIO
from corrie.warehouse.iceberg.lineage import Lineage

KIND = "table"
FORMAT_VERSION = 2  # Iceberg's

T = TypeVar("T")


def find(checkout: Checkout, name: str) -> "StoredTable":
    """The table as the checkout sees it now."""
    return StoredTable.load(checkout.connection, checkout.state().require(KIND, table_name(name)))


@dataclass(frozen=True, eq=False)
class StoredTable:
    """One version of an Iceberg table. Its parsed metadata is cached and shared: never alter it."""

    entry: Entry
    metadata: TableMetadataV2
    store: Store
    io: TableIO

    @classmethod
    def load(cls, connection: Connection, entry: Entry) -> "StoredTable":
        store = connection.storage.reader(entry)
        io = TableIO(store)
        return cls(entry, _metadata(_CacheKey.at(entry.location, io)), store, io)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def schema(self) -> Schema:
        return self.metadata.schema()

    @cached_property
    def arrow_schema(self) -> pa.Schema:
        return schemas.to_arrow(self.schema)

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage.parse(self.name, self.metadata.properties)

    @cached_property
    def taken(self) -> SortedMap:
        """The files that it has taken in."""
        return taken.read(self.store, self.lineage.taken)

    def manifests(self, snapshot: Snapshot | None = None) -> tuple[ManifestFile, ...]:
        """Those of a snapshot; by default, of the current one."""
        snapshot = snapshot or self.metadata.current_snapshot()
        return _manifests(_CacheKey.at(snapshot.manifest_list, self.io)) if snapshot else ()

    def entries(self, manifest: ManifestFile) -> tuple[ManifestEntry, ...]:
        """The live files of a manifest."""
        stored = _CacheKey.at(manifest.manifest_path, self.io)
        return _entries(stored, manifest, manifest.sequence_number)

    def files(self, manifests: Iterable[ManifestFile]) -> dict[str, DataFile]:
        """The data files and delete files of these manifests, by location."""
        return {e.data_file.file_path: e.data_file for m in manifests for e in self.entries(m)}

    def objects(self, earlier: "StoredTable | None") -> Iterator[tuple[str, DataFile | None]]:
        """Each location that this version names, perhaps twice, and the data or delete file there.

        The manifest lists and manifests that it shares with `earlier` are left out.
        """
        if self.entry.location:
            yield self.entry.location, None
        for statistics in (*self.metadata.statistics, *self.metadata.partition_statistics):
            yield statistics.statistics_path, None
        if (root := self.lineage.taken) and not (earlier and earlier.lineage.taken == root):
            ranges = set(self.taken.ranges) - set(earlier.taken.ranges if earlier else ())
            yield root, None
            yield from ((self.store.uri(range.key), None) for range in ranges)
        lists = {s.manifest_list for s in earlier.metadata.snapshots} if earlier else set()
        snapshots = [s for s in self.metadata.snapshots if s.manifest_list not in lists]
        yield from ((snapshot.manifest_list, None) for snapshot in snapshots)
        manifests = {manifest for snapshot in snapshots for manifest in self.manifests(snapshot)}
        manifests -= set(earlier.manifests() if earlier else ())
        yield from ((manifest.manifest_path, None) for manifest in manifests)
        for manifest in manifests:
            yield from self.files([manifest]).items()

    def delete_files(self) -> list[DataFile]:
        return [entry.data_file for entry in self._entries_of(ManifestContent.DELETES)]

    def deleted_from(self, delete_file: DataFile) -> frozenset[str]:
        """The data files that a delete file takes rows from."""
        return _targets(_CacheKey.at(delete_file.file_path, self.io))

    def tasks(self) -> list[FileScanTask]:
        """Every data file, oldest first, with the delete files that may apply to it."""
        deletes = DeleteFileIndex()
        for entry in self._entries_of(ManifestContent.DELETES):
            deletes.add_delete_file(entry, entry.data_file.partition)
        data = sorted(self._entries_of(ManifestContent.DATA), key=lambda e: e.sequence_number or 0)
        return [
            FileScanTask(
                e.data_file,
                deletes.for_data_file(e.sequence_number or 0, e.data_file, e.data_file.partition),
            )
            for e in data
        ]

    def _entries_of(self, content: ManifestContent) -> Iterator[ManifestEntry]:
        return (e for m in self.manifests() if m.content == content for e in self.entries(m))


@dataclass(frozen=True)
class _CacheKey:
    """A cache key for a parsed object. `at` first checks that it lies in the reader's table."""

    location: str
    io: TableIO = field(compare=False)

    @classmethod
    def at(cls, location: str, io: TableIO) -> "_CacheKey":
        io.key(location)
        return cls(location, io)

    def parsed(self, parse: Callable[[], T]) -> T:
        try:
            return parse()
        except CorrieError:
            raise
        except Exception as error:  # the parsers have no common error
            raise CorruptDataError(
                f"{self.location} is damaged, or is not Iceberg format version 2. "
                "Run `corrie fsck`."
            ) from error


@lru_cache(maxsize=256)
def _metadata(stored: _CacheKey) -> TableMetadataV2:
    content = stored.io.read(stored.location)
    try:
        return stored.parsed(lambda: TableMetadataV2.model_validate_json(content))
    except CorruptDataError:
        version = stored.parsed(lambda: int(json.loads(content)["format-version"]))
        check_format(stored.location, version, FORMAT_VERSION)
        raise


@lru_cache(maxsize=256)
def _manifests(stored: _CacheKey) -> tuple[ManifestFile, ...]:
    return stored.parsed(lambda: tuple(read_manifest_list(stored.io.new_input(stored.location))))


@lru_cache(maxsize=256)
def _entries(
    stored: _CacheKey, manifest: ManifestFile, _sequence: int
) -> tuple[ManifestEntry, ...]:
    """Entries inherit their manifest's sequence number, so that is part of the key."""
    entries = stored.parsed(lambda: tuple(manifest.fetch_manifest_entry(stored.io)))
    for entry in entries:
        stored.io.key(entry.data_file.file_path)
    return entries


@lru_cache(maxsize=1024)
def _targets(stored: _CacheKey) -> frozenset[str]:
    content = pa.BufferReader(stored.io.read(stored.location))
    paths = stored.parsed(lambda: pq.ParquetFile(content).read(["file_path"])["file_path"])
    return frozenset(paths.unique().to_pylist())
