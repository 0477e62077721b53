"""A pending change to a table, and the optimistic commit that lands it."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.types import NestedField

from corrie.access import policy
from corrie.catalog.model import Change, Entry, State
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import CorrieError
from corrie.sql import Engine
from corrie.storage import layout
from corrie.warehouse.iceberg import ancestry, lineage, partitions, schemas, snapshots
from corrie.warehouse.iceberg.datafiles import write_data_files
from corrie.warehouse.iceberg.fileio import Uploads
from corrie.warehouse.iceberg.lineage import Lineage
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.write import smallfiles
from corrie.warehouse.write.relations import read_files, with_engine

# Where an engine writes, and whether it may delete, is decided anew each time that it loads.
_SERVED_PROPERTIES = ("write.data.path", "write.metadata.path", "gc.enabled")


@dataclass(frozen=True)
class Written:
    """The result of a write: how many rows it took in, removed or rewrote, and its commit.

    `detected` says how files were read, and `notes` holds what deserves a look.
    """

    table: str
    rows: int
    commit: str
    notes: tuple[str, ...] = ()
    detected: tuple[str, ...] = ()


class Draft:
    """A table's next version while it is built, like an Iceberg transaction.

    Set `schema`, `lineage` and `changes`, `write` rows, then `finish` to store the metadata.
    """

    def __init__(
        self,
        connection: Connection,
        name: str,
        before: StoredTable | None,
        lost: "Draft | None" = None,
    ) -> None:
        """`lost` is the previous attempt, if another writer beat it to the commit."""
        self.connection, self.name, self.before = connection, name, before
        self.id: str = before.entry.id if before else layout.new_id()
        self._lost = lost if lost and lost.id == self.id else None
        self.uploads: Uploads = (
            self._lost.uploads
            if self._lost
            else Uploads(lambda: connection.storage.writer(KIND, name, self.id))
        )
        self.schema = before.schema if before else Schema()
        self.specs = list(before.metadata.partition_specs) if before else []
        last = before.metadata.last_partition_id if before else None
        self._last_partition_id = last or PARTITION_FIELD_ID_START - 1
        self.spec = before.metadata.spec() if before else self.spec_for([])
        self.lineage = before.lineage if before else Lineage()
        self.properties = dict(before.metadata.properties) if before else {}
        self.changes = snapshots.FileChanges()
        self.rows = 0
        self.notes: list[str] = []

    @property
    def table(self) -> StoredTable:
        """The version before, for changes that need one."""
        assert self.before is not None
        return self.before

    def new_fields(self, columns: Iterable[pa.Field]) -> list[NestedField]:
        """Fields whose ids no other branch of this table will use."""
        floor = self.before.metadata.last_column_id if self.before else 0
        reserve = self.connection.catalog.reserve_field_ids
        return schemas.new_fields(columns, lambda count: reserve(self.id, floor, count) - count + 1)

    def set_fields(self, fields: Iterable[NestedField]) -> None:
        self.schema = schemas.with_fields(self.schema, fields)
        self.lineage = self.lineage.restricted_to(schemas.by_id(self.schema))

    def spec_for(self, terms: Sequence[partitions.Term]) -> PartitionSpec:
        spec = partitions.spec_for(terms, self.specs, self.schema, self._last_partition_id)
        if spec not in self.specs:
            self.specs.append(spec)
        return spec

    def write(self, stream: Iterable[pa.Table]) -> int:
        """Add files that hold these rows, and return their number of rows."""
        files = write_data_files(self.uploads, self.schema, self.spec, self.properties, stream)
        self.changes.added += files
        return sum(file.record_count for file in files)

    def remove_all_files(self) -> None:
        self.changes.removed = set(
            self.before.files(self.before.manifests()) if self.before else ()
        )

    def change_rows(self, outdated: Iterable[int]) -> None:
        """Record that the table's rows changed, and mark the features `outdated` as stale."""
        features = self.lineage.by_id
        for feature in (features[id_] for id_ in outdated if not features[id_].stale):
            way_out = "Refresh it" if feature.kind == "query" else "Add it again with replace=True"
            name = self.schema.find_column_name(feature.field_id)
            self.notes.append(f"Feature {name!r} is now stale. {way_out}.")
            self.lineage = self.lineage.with_stale([feature.field_id])
        self.lineage = self.lineage.with_new_rows()

    def advance(self) -> None:
        """Store what is done so far, so that the next step can read it as the version before."""
        self.before = StoredTable.load(self.connection, self.finish())
        self.changes = snapshots.FileChanges()

    def resume(self, valid: Callable[["Draft"], bool] = lambda _: True) -> bool:
        """Reuse the previous attempt's files, if only rows changed since. Says whether it did."""
        lost = self._lost
        if not (lost and lost.before and _shape(lost.before) == _shape(self.table) and valid(lost)):
            return False
        self.schema, self.spec, self.specs = lost.schema, lost.spec, lost.specs
        self.lineage = replace(self.lineage, features=lost.lineage.features)
        self.changes, self.rows, self.notes = lost.changes, lost.rows, lost.notes
        return True

    def finish(self) -> Entry:
        """Store the metadata. With nothing changed, this is the entry from before."""
        self._lost = None
        metadata = self._metadata()
        if self.before and not self.changes and metadata == self.before.metadata:
            return self.before.entry
        if self.changes:
            self._remove_unused_deletes()
            metadata = snapshots.with_snapshot(metadata, self.before, self.changes, self.uploads)
        return save(self.uploads, self.name, self.id, metadata)

    def _metadata(self) -> TableMetadataV2:
        old = self.before.metadata if self.before else self._blank()
        known = (s for s in old.schemas if s == self.schema)
        fresh_id = max(s.schema_id for s in old.schemas) + 1
        schema = next(known, None) or self.schema.model_copy(update={"schema_id": fresh_id})
        ids = schema.field_ids
        orders = [o for o in old.sort_orders if all(f.source_id in ids for f in o.fields)]
        if old.default_sort_order_id not in [order.order_id for order in orders]:
            old = old.model_copy(update={"default_sort_order_id": UNSORTED_SORT_ORDER.order_id})
            orders = [UNSORTED_SORT_ORDER]
        partition_ids = [field.field_id for spec in self.specs for field in spec.fields]
        return old.model_copy(
            update={
                "schemas": old.schemas if schema in old.schemas else [*old.schemas, schema],
                "current_schema_id": schema.schema_id,
                "last_column_id": max(old.last_column_id, schema.highest_field_id),
                "partition_specs": [spec for spec in self.specs if self._keeps(spec)],
                "default_spec_id": self.spec.spec_id,
                "last_partition_id": max([self._last_partition_id, *partition_ids]),
                "sort_orders": orders,
                "properties": self.properties | {lineage.PROPERTY: self.lineage.dump()},
            }
        )

    def _keeps(self, spec: PartitionSpec) -> bool:
        """Other engines fail on a spec whose column is gone, so it goes with its last file."""
        if all(field.source_id in self.schema.field_ids for field in spec.fields):
            return True
        used = (m for m in self.table.manifests() if m.partition_spec_id == spec.spec_id)
        added = any(file.spec_id == spec.spec_id for file in self.changes.added)
        return added or not self.table.files(used).keys() <= self.changes.removed

    def _blank(self) -> TableMetadataV2:
        return TableMetadataV2.model_validate(
            {
                "location": self.uploads.location("").rsplit("/", 2)[0],
                "table-uuid": uuid.UUID(self.id),
                "last-column-id": 0,
                "schemas": [self.schema],
                "partition-specs": [self.spec],
                "default-spec-id": self.spec.spec_id,
                "sort-orders": [UNSORTED_SORT_ORDER],
            }
        )

    def _remove_unused_deletes(self) -> None:
        if not (self.before and self.changes.removed and (deletes := self.before.delete_files())):
            return
        live = self.before.files(self.before.manifests()).keys() - self.changes.removed
        live |= {file.file_path for file in self.changes.added}
        self.changes.removed.update(
            file.file_path for file in deletes if not self.before.deleted_from(file) & live
        )


def save(uploads: Uploads, name: str, table_id: str, metadata: TableMetadataV2) -> Entry:
    """Store a metadata file, and return the entry that points at it."""
    now = max(time.time_ns() // 1_000_000, metadata.last_updated_ms)
    properties = {k: v for k, v in metadata.properties.items() if k not in _SERVED_PROPERTIES}
    update = {"last_updated_ms": now, "properties": properties}
    metadata = ancestry.without_old_snapshots(metadata).model_copy(update=update)
    path = f"metadata/{metadata.last_sequence_number:05d}-{uuid.uuid4()}.metadata.json"
    return Entry(KIND, name, table_id, uploads.put(path, metadata.model_dump_json().encode()))


def commit(
    checkout: Checkout,
    name: str,
    edit: Callable[[Draft], None],
    message: str,
    *,
    may_create: bool = False,
) -> Written:
    """Edit a draft of the table and commit it, again if another writer gets there first."""
    draft: Draft | None = None

    def change(entry: Entry | None) -> Entry:
        nonlocal draft
        if entry is None and not may_create:
            entry = checkout.state().require(KIND, name)
        elif entry is None:
            checkout.state().require_free(KIND, name)
        before = StoredTable.load(checkout.connection, entry) if entry else None
        draft = Draft(checkout.connection, name, before, draft)
        edit(draft)
        after = draft.finish()
        return _tidied(draft, after) if draft.changes.added else after

    checkout.require_writable()
    commit_id = checkout.update(KIND, name, change, message)
    assert draft is not None
    if any(policy.is_restricted(entry.kind) for entry in checkout.inputs):
        draft.notes.append(
            "What is made from documents starts closed to all but its maker and admins. "
            f"An admin shares it with `corrie grant add table {name}`."
        )
    return Written(name, draft.rows, commit_id, tuple(draft.notes))


def _tidied(written: Draft, entry: Entry) -> Entry:
    """The written version, or where it is due, one more in which its small files are joined."""
    connection = written.connection

    def join(files: Sequence[FileScanTask], engine: Engine) -> Entry:
        draft = Draft(connection, table.name, table)
        draft.changes.same_rows = draft.changes.tidies = True
        draft.changes.removed.update(task.file.file_path for task in files)
        draft.write(read_files(engine, table, files))
        return draft.finish()

    if not smallfiles.is_due(written.before):
        return entry
    try:
        table = StoredTable.load(connection, entry)
        files = smallfiles.choose(table)
        return with_engine(connection, partial(join, files)) if files else entry
    except CorrieError as error:  # The write itself is sound.
        written.notes.append(f"Its small files were not joined. {error}")
        return entry


def commit_with_engine(
    checkout: Checkout, name: str, edit: Callable[[Engine, Draft], None], message: str
) -> Written:
    """As `commit`, for an edit that reads rows. One engine serves all its attempts."""
    return with_engine(
        checkout.connection, lambda engine: commit(checkout, name, partial(edit, engine), message)
    )


def state_with(checkout: Checkout, table: StoredTable) -> State:
    """The checkout's state, with exactly this version of the table."""
    return checkout.state().with_changes({table.entry.key: Change(None, table.entry)})


def _shape(table: StoredTable) -> object:
    """All that decides how rows become files."""
    metadata = table.metadata
    return table.schema, metadata.partition_specs, metadata.default_spec_id, table.lineage.features
