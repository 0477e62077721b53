"""Makes a table's next Iceberg snapshot."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRef
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotLogEntry, Summary

from corrie.warehouse.iceberg import ancestry
from corrie.warehouse.iceberg.fileio import Uploads
from corrie.warehouse.iceberg.stored import StoredTable

# Manifests of one order of size are joined this many at a time, as in a log-structured tree:
# a table has few of them, and a file's entry is rewritten only a few times in its life.
_FAN_IN = 8
_FULL_MANIFEST_FILES = _FAN_IN**3


@dataclass
class FileChanges:
    """The data and delete files that a new snapshot adds and removes."""

    added: list[DataFile] = field(default_factory=list)
    removed: set[str] = field(default_factory=set)
    # Another branch's manifests, listed as they are.
    adopted: list[ManifestFile] = field(default_factory=list)
    # The files differ, and the rows do not.
    same_rows: bool = False
    # Nobody asked for it, so engines must be able to follow the table's history through it.
    tidies: bool = False

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.adopted)

    @property
    def operation(self) -> Operation:
        if self.same_rows:
            return Operation.REPLACE
        if not self.removed and all(file.content == DataFileContent.DATA for file in self.added):
            return Operation.APPEND
        return Operation.OVERWRITE if self.added or self.adopted else Operation.DELETE

    @property
    def only_appends(self) -> bool:
        """Whether the manifests that this snapshot writes tell all that it changes."""
        return self.operation == Operation.APPEND and not self.adopted


class _OneBlock(AvroOutputFile[ManifestEntry]):
    """Writes a manifest as one Avro block. pyiceberg's one per entry is large and slow to read."""

    def __enter__(self) -> "_OneBlock":
        self._entries: list[ManifestEntry] = []
        super().__enter__()
        return self

    def write_block(self, objects: list[ManifestEntry]) -> None:
        self._entries += objects

    def __exit__(self, *error: Any) -> None:
        super().write_block(self._entries)
        super().__exit__(*error)


class _ManifestWriter(ManifestWriterV2):
    def new_writer(self) -> _OneBlock:
        schema = self._with_partition(2)
        return _OneBlock(self._output_file, schema, "manifest_entry", metadata=self._meta)

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"schema-id": str(self._schema.schema_id)}


class _DeleteManifestWriter(_ManifestWriter):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


def with_snapshot(
    metadata: TableMetadataV2, before: StoredTable | None, changes: FileChanges, uploads: Uploads
) -> TableMetadataV2:
    """Write the manifests for these changes, and make them the current snapshot."""
    snapshot_id = metadata.new_snapshot_id()
    # An engine that races with this commit looks in its manifests for what it did to its parent.
    # Given no parent, it knows that it cannot tell, and does not commit over rewritten files.
    parent_id = metadata.current_snapshot_id if changes.only_appends or changes.tidies else None
    sequence = 1 + max(
        [metadata.last_sequence_number, *(m.sequence_number for m in changes.adopted)]
    )

    kept: list[ManifestFile] = []
    groups: dict[tuple[int, ManifestContent], list[ManifestEntry]] = defaultdict(list)
    if before is not None:
        rewritten = _to_rewrite(before, changes.removed)
        for manifest in before.manifests():
            if manifest not in rewritten:
                kept.append(manifest)
                continue
            groups[manifest.partition_spec_id, manifest.content] += (
                entry
                for entry in before.entries(manifest)
                if changes.tidies or entry.data_file.file_path not in changes.removed
            )
    for file in changes.added:
        is_data = file.content == DataFileContent.DATA
        groups[file.spec_id, ManifestContent.DATA if is_data else ManifestContent.DELETES].append(
            ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file)
        )
    gone = changes.removed if changes.tidies else set()
    written = [
        _write_manifest(metadata, snapshot_id, spec_id, content, entries, gone, uploads)
        for (spec_id, content), entries in groups.items()
        if entries
    ]

    manifests = [*kept, *changes.adopted, *written]
    output = uploads.output(f"metadata/snap-{snapshot_id}.avro")
    with write_manifest_list(2, output, snapshot_id, parent_id, sequence, "deflate") as writer:
        writer.add_manifests(manifests)
    summary = _totals(manifests) | ({ancestry.TIDIED: str(len(gone))} if gone else {})
    snapshot = Snapshot.model_validate(
        {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence,
            "timestamp-ms": max(time.time_ns() // 1_000_000, metadata.last_updated_ms),
            "manifest-list": output.location,
            "summary": Summary(changes.operation, **summary),
            "schema-id": metadata.current_schema_id,
        }
    )
    lost = ancestry.ancestors(metadata, None if parent_id else metadata.current_snapshot_id)
    head = SnapshotRef.model_validate({"snapshot-id": snapshot_id, "type": "branch"})
    logged = SnapshotLogEntry.model_validate(
        {"snapshot-id": snapshot_id, "timestamp-ms": snapshot.timestamp_ms}
    )
    return metadata.model_copy(
        update={
            "current_snapshot_id": snapshot_id,
            "last_sequence_number": sequence,
            "last_updated_ms": snapshot.timestamp_ms,
            "snapshots": [*metadata.snapshots, *ancestry.with_markers(snapshot, lost)],
            "snapshot_log": [*metadata.snapshot_log, logged],
            "refs": metadata.refs | {MAIN_BRANCH: head},
        }
    )


def live_files(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)


def live_rows(manifest: ManifestFile) -> int:
    return (manifest.added_rows_count or 0) + (manifest.existing_rows_count or 0)


def _to_rewrite(table: StoredTable, removed: Collection[str]) -> set[ManifestFile]:
    """The manifests that lose a file, those with none left, and those due to be joined."""
    chosen = set()
    tiers: dict[tuple[int, int, int], list[ManifestFile]] = defaultdict(list)
    for manifest in table.manifests():
        files = live_files(manifest)
        paths = (entry.data_file.file_path for entry in table.entries(manifest)) if removed else ()
        if not files or any(path in removed for path in paths):
            chosen.add(manifest)
        elif files < _FULL_MANIFEST_FILES:
            tier = int(math.log(files + 0.5, _FAN_IN))
            tiers[manifest.partition_spec_id, manifest.content, tier].append(manifest)
    return chosen.union(*(tier for tier in tiers.values() if len(tier) >= _FAN_IN))


def _write_manifest(
    metadata: TableMetadataV2,
    snapshot_id: int,
    spec_id: int,
    content: ManifestContent,
    entries: Iterable[ManifestEntry],
    gone: Collection[str],
    uploads: Uploads,
) -> ManifestFile:
    spec = metadata.specs()[spec_id]
    schema = _schema_with(metadata, {field.source_id for field in spec.fields})
    output = uploads.output(f"metadata/{uuid.uuid4().hex}-m.avro")
    writer_type = _ManifestWriter if content == ManifestContent.DATA else _DeleteManifestWriter
    with writer_type(spec, schema, output, snapshot_id, "deflate") as writer:
        for entry in entries:
            if entry.snapshot_id is None:
                writer.add(entry)
            elif entry.data_file.file_path in gone:
                writer.delete(entry)
            else:
                writer.existing(entry)
    return writer.to_manifest_file()


def _schema_with(metadata: TableMetadataV2, field_ids: set[int]) -> Schema:
    """The newest schema with these fields: another engine may drop an old partition's source."""
    candidates = [metadata.schema(), *reversed(metadata.schemas)]
    return next((s for s in candidates if field_ids <= s.field_ids), candidates[0])


def _totals(manifests: Sequence[ManifestFile]) -> dict[str, str]:
    data = [manifest for manifest in manifests if manifest.content == ManifestContent.DATA]
    deletes = [manifest for manifest in manifests if manifest.content != ManifestContent.DATA]
    return {
        "total-data-files": str(sum(map(live_files, data))),
        "total-records": str(sum(map(live_rows, data))),
        "total-delete-files": str(sum(map(live_files, deletes))),
        "total-position-deletes": str(sum(map(live_rows, deletes))),
        "total-equality-deletes": "0",
    }
