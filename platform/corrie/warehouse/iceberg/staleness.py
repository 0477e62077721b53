"""Whether a table that was made from a query is older than what the query reads."""

import hashlib
import json
from dataclasses import dataclass, field

from corrie.catalog.model import Entry, EntryAt, State
from corrie.connections.connection import Connection
from corrie.errors import NotFoundError
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.lineage import Input
from corrie.warehouse.iceberg.stored import KIND, StoredTable


def as_input(connection: Connection, entry: Entry) -> Input:
    """An entry as a query sees it. A table stays the same through a compaction."""
    content: object = entry.location, entry.meta
    if entry.kind == KIND:
        table = StoredTable.load(connection, entry)
        features = sorted(feature.version for feature in table.lineage.features)
        content = table.lineage.rows, schemas.describe(table.schema.as_struct()), features
    digest = hashlib.sha256(json.dumps([entry.id, content], sort_keys=True).encode())
    ref = entry.ref if isinstance(entry, EntryAt) else ""
    return Input(entry.kind, entry.name, digest.hexdigest()[:16], ref)


@dataclass
class Staleness:
    """Compares derived tables with their inputs in one state, each table once."""

    connection: Connection
    state: State
    _known: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def changed_inputs(self, table: Entry) -> tuple[str, ...]:
        """The names of those that have changed, or are stale themselves."""
        if table.name not in self._known:
            self._known[table.name] = ()  # so a circle of tables ends here
            inputs = StoredTable.load(self.connection, table).lineage.inputs
            others = (read for read in inputs if read.ref or (read.kind, read.name) != table.key)
            self._known[table.name] = tuple(read.name for read in others if self._changed(read))
        return self._known[table.name]

    def _changed(self, read: Input) -> bool:
        entry = self._find(read)
        if entry is None:
            # To others, what they may not read looks like what was dropped.
            return self.connection.principal.is_admin
        if as_input(self.connection, entry).version != read.version:
            return True
        return entry.kind == KIND and not read.ref and bool(self.changed_inputs(entry))

    def _find(self, read: Input) -> Entry | None:
        try:
            state = self.connection.catalog.state(read.ref) if read.ref else self.state
        except NotFoundError:
            return None
        return state.get(read.kind, read.name)
