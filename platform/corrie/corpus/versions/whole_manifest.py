"""Reads the manifests of corpus formats 1 and 2: one Parquet file, which is held in memory."""

import functools
import heapq
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from corrie.catalog.database import Database
from corrie.corpus.records.record import SCHEMA, Record, Revision, from_row, to_row
from corrie.corpus.versions.manifest import Manifest
from corrie.errors import CorruptDataError, NotFoundError
from corrie.sortedmap import Range, RangeWriter, SortedMap
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store


@dataclass
class Contents:
    """The file, decoded. `owners` and `copied`, the readers that Lance has, are by rows' key."""

    rows: pa.Table
    size: int
    index_files: dict[str, int]
    records: dict[str, Record] = field(default_factory=dict)
    by_hash: dict[str, list[Record]] = field(default_factory=dict)
    owners: dict[int, tuple[Record, Revision]] = field(default_factory=dict)
    copied: dict[int, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class WholeManifest(Manifest):
    """A map of one range. The catalog knows none of its documents until a write converts it."""

    contents: Contents

    @classmethod
    def open(cls, database: Database, store: Store, key: str) -> Self:
        contents = _read(store.credentials, key)
        paths = contents.rows["path"]
        bounds = [(paths[0].as_py(), paths[-1].as_py())] if len(paths) else []
        ranges = tuple(Range(*ends, len(paths), key, key, contents.size) for ends in bounds)
        return cls(database, _OneRange(store, SCHEMA, ranges), contents)

    def with_hashes(self, hashes: Collection[str]) -> list[Record]:
        return [record for hash in hashes for record in self.contents.by_hash.get(hash, ())]

    def paths_of(self, ids: Collection[str]) -> set[str]:
        return {record.path for id in ids if (record := self.contents.records.get(id))}

    def keys_of(self, ids: Collection[str]) -> set[int]:
        found = (record for id in ids if (record := self.contents.records.get(id)))
        return {record.key(revision) for record in found for revision in record.revisions}

    def apply(
        self, edits: Iterable[tuple[str, Record | None]], writer: RangeWriter | None = None
    ) -> Manifest:
        """The result is in today's format."""
        held = ((record.path, record) for record in chain.from_iterable(self.matching()))
        both = groupby(heapq.merge(edits, held, key=lambda edit: edit[0]), lambda edit: edit[0])
        empty = Manifest.empty(self.database, self.map.store)
        return empty.apply((next(same_path) for _, same_path in both), writer)


class _OneRange(SortedMap):
    def _rows(self, range: Range) -> pa.Table:
        return _read(self.store.credentials, range.key).rows


def drop_cache() -> None:
    _read.cache_clear()


@functools.lru_cache(maxsize=8)
def _read(credentials: Credentials, key: str) -> Contents:
    try:
        file = pq.ParquetFile(pa.BufferReader(data := Store(credentials).get(key)))
        index_files = json.loads(file.metadata.metadata.get(b"corrie.index_files", "{}"))
        found, tables = Contents(SCHEMA.empty_table(), len(data), index_files), []
        for rows in (batch.to_pylist() for batch in file.iter_batches(4096)):
            records = list(map(from_row, rows))
            tables.append(pa.Table.from_pylist(list(map(to_row, records)), SCHEMA))
            for record, row in zip(records, rows, strict=True):
                found.records[record.id] = record
                for revision, stored in zip(record.revisions, row["revisions"], strict=True):
                    found.by_hash.setdefault(revision.hash, []).append(record)
                    found.owners[record.key(revision)] = record, revision
                    found.copied[record.key(revision)] = stored["copied"]
    except (NotFoundError, pa.ArrowException) as error:
        raise CorruptDataError(f"{key} is missing or damaged. Run `corrie fsck`.") from error
    found.rows = pa.concat_tables([found.rows, *tables]).combine_chunks()
    return found
