"""Commits by other Iceberg engines: the metadata that they load, and that they hand back."""

from pyiceberg.table.metadata import TableMetadata, TableMetadataV2

from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, StaleError
from corrie.storage import layout
from corrie.warehouse.iceberg import ancestry, lineage, schemas
from corrie.warehouse.iceberg.fileio import TableIO, Uploads
from corrie.warehouse.iceberg.lineage import Lineage
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.write.draft import save
from corrie.warehouse.write.validation import validate


def served(connection: Connection, table: StoredTable) -> TableMetadataV2:
    """The table's metadata, with a `last-column-id` past every id that any branch has used."""
    last = connection.catalog.reserve_field_ids(table.entry.id, 0, 0)
    last = max(last, table.metadata.last_column_id)
    return table.metadata.model_copy(update={"last_column_id": last})


def accept(
    connection: Connection,
    name: str,
    table_id: str,
    before: StoredTable | None,
    metadata: TableMetadata,
) -> Entry:
    """Check and store the metadata that an engine's updates lead to. The caller commits it."""
    if not isinstance(metadata, TableMetadataV2):
        raise InvalidInputError(
            f"Corrie's tables are Iceberg format version 2, not {metadata.format_version}."
        )
    # Whatever the engine did to Corrie's own property does not count.
    own = {lineage.PROPERTY: (before.lineage if before else Lineage()).dump()}
    metadata = metadata.model_copy(update={"properties": metadata.properties | own})
    unsaved = Entry(KIND, name, table_id, "")
    store = connection.storage.reader(unsaved)
    after = StoredTable(unsaved, ancestry.without_old_snapshots(metadata), store, TableIO(store))
    validate(connection, before, after)
    _claim_field_ids(connection, before, after)
    properties = metadata.properties | {lineage.PROPERTY: _lineage(before, after, metadata).dump()}
    location = store.uri(layout.prefix(KIND, table_id)).rstrip("/")
    metadata = metadata.model_copy(update={"properties": properties, "location": location})
    uploads = Uploads(lambda: connection.storage.writer(KIND, name, table_id))
    return save(uploads, name, table_id, metadata)


def _claim_field_ids(
    connection: Connection, before: StoredTable | None, after: StoredTable
) -> None:
    """Move the counter past the new ids, unless another branch has taken one meanwhile."""
    used = {id_ for s in before.metadata.schemas for id_ in s.field_ids} if before else set()
    new = {id_ for schema in after.metadata.schemas for id_ in schema.field_ids} - used
    if not new:
        return
    if before and min(new) <= served(connection, before).last_column_id:
        raise _taken(after.name)
    first, last = min(new), max(new)
    if connection.catalog.reserve_field_ids(after.entry.id, first - 1, last - first + 1) != last:
        raise _taken(after.name)


def _taken(name: str) -> StaleError:
    return StaleError(f"Another branch has just added a column to {name}. Load it and try again.")


def _lineage(before: StoredTable | None, after: StoredTable, whole: TableMetadata) -> Lineage:
    """Corrie's own record, after the engine's changes to columns and rows."""
    if before is None:
        return Lineage()
    columns = schemas.by_id(after.schema).keys()
    dropped = schemas.by_id(before.schema).keys() - columns
    record = before.lineage
    if dropped - record.by_id.keys():
        record = record.with_new_rows()
    record = record.with_stale(record.dependents(dropped))
    compacted = ancestry.only_compacts(whole, since=before.metadata.current_snapshot_id)
    if before.manifests() != after.manifests() and not compacted:
        record = record.with_new_rows(stale=record.by_id)
    return record.restricted_to(columns)
