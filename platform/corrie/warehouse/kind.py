"""Tables as a kind of entry: how the catalog diffs, merges and validates them, and SQL scans."""

from collections.abc import Collection, Iterator, Mapping

from corrie.catalog.kind import Details, DiffOptions, Kind, MergeOptions, StoredObject
from corrie.catalog.listing import Listing, Page
from corrie.catalog.model import Change, Entry, State
from corrie.connections.connection import Connection
from corrie.errors import CorruptDataError, InvalidInputError
from corrie.sql.names import table_name
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.merge.diff import diff
from corrie.warehouse.merge.listing import listing
from corrie.warehouse.merge.merge import merge
from corrie.warehouse.merge.recomputing import recompute
from corrie.warehouse.scan.reading import IcebergScan
from corrie.warehouse.write.validation import validate


class TableKind(Kind):
    def __init__(self, connection: Connection, options: MergeOptions | None = None) -> None:
        self._connection, self._options = connection, options or MergeOptions()

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        return diff(self._connection, self._load(before), self._load(after), options)

    def listing(self, before: Entry | None, after: Entry | None, page: Page) -> Listing:
        return listing(self._connection, self._load(before), self._load(after), page)

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        return merge(self._connection, base, source, target, self._options, dry_run=dry_run)

    def merging_with(self, options: MergeOptions) -> Kind:
        return TableKind(self._connection, options)

    def recompute(self, merged: State, unseen: Mapping[str, Collection[str]]) -> Iterator[Entry]:
        return recompute(self._connection, merged, unseen)

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterator[StoredObject]:
        table = StoredTable.load(self._connection, entry)
        for location, file in table.objects(None):
            # Manifests get no size, since not every engine records it exactly.
            yield StoredObject(table.io.key(location), file.file_size_in_bytes if file else None)

    def scan(self, entry: Entry) -> IcebergScan:
        return IcebergScan(StoredTable.load(self._connection, entry))

    def new_keys(self, before: Entry | None, after: Entry) -> Iterator[str]:
        table = StoredTable.load(self._connection, after)
        return (table.io.key(location) for location, _ in table.objects(self._load(before)))

    def validate(self, change: Change) -> None:
        if change.after is None:
            return
        if table_name(change.after.name) != change.after.name:
            raise InvalidInputError(f"Name the table {table_name(change.after.name)!r}.")
        try:
            after = StoredTable.load(self._connection, change.after)
            related = change.before is not None and change.before.id == change.after.id
            validate(self._connection, self._load(change.before) if related else None, after)
            after.lineage.replay_order()
        except CorruptDataError as error:
            raise InvalidInputError(f"Table {change.after.name} cannot be read: {error}") from error

    def _load(self, entry: Entry | None) -> StoredTable | None:
        return StoredTable.load(self._connection, entry) if entry else None
