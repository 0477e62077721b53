"""Loads, creates, changes, renames and drops tables for other engines."""

from collections.abc import Sequence

from corrie.catalog.model import Change, Entry, State
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import (
    CorruptDataError,
    InvalidInputError,
    StaleError,
    UnavailableError,
)
from corrie.storage import layout
from corrie.warehouse.iceberg.fileio import TableIO, Uploads
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.write import external, tables
from corrie_services.iceberg_rest import delete_files, errors, namespaces, updates, vending
from corrie_services.iceberg_rest.messages import CommitTable, CreateTable, Rename
from corrie_services.iceberg_rest.namespaces import Name
from corrie_services.iceberg_rest.prefixes import Prefixes
from corrie_services.iceberg_rest.vending import Json


def find(state: State, name: Name) -> Entry:
    if entry := namespaces.entry(state, KIND, name):
        return entry
    raise errors.NoSuchTableException(f"There is no table {'.'.join(name)!r} on this ref.")


def load(checkout: Checkout, name: Name) -> Json:
    """A table's metadata, with credentials to read it and, for who may, to write it."""
    entry = find(checkout.state(), name)
    prefix = vending.write_prefix(checkout, entry.name, entry.id)
    reply = vending.metadata_reply(checkout, entry, prefix)
    return reply | vending.credentials_reply(checkout, entry.name, entry.id, prefix)


def credentials(checkout: Checkout, name: Name, staged: str) -> Json:
    """New credentials, for an engine whose own end. `staged` is the id of a table yet to come."""
    state = checkout.state()
    if staged:
        full_name, table_id = _new_name(state, name), layout.check_id(staged)
        vending.require_write(checkout, full_name, table_id)
    else:
        entry = find(state, name)
        full_name, table_id = entry.name, entry.id
    prefix = vending.write_prefix(checkout, full_name, table_id, renewal=True)
    config = vending.storage_config(checkout, table_id, prefix)
    folder = vending.uri(checkout, layout.prefix(KIND, table_id))
    # Java's client refuses more than one.
    return {"storage-credentials": [{"prefix": folder, "config": config}]}


def create(checkout: Checkout, namespace: str, request: CreateTable) -> Json:
    """Create a table, or only stage it for a first commit that brings its data."""
    state, table_id = checkout.state(), layout.new_id()
    name = _new_name(state, (namespace, request.name))
    vending.require_write(checkout, name, table_id)
    exists = errors.AlreadyExistsException(f"The table {name} already exists.")
    if state.get(KIND, name):
        raise exists
    metadata = updates.created(
        request, table_id, vending.uri(checkout, layout.prefix(KIND, table_id))
    )
    prefix = Prefixes(checkout, table_id).open()
    access = vending.credentials_reply(
        checkout, name, table_id, prefix, staged=request.stage_create
    )
    if request.stage_create:
        return {"metadata": vending.metadata_json(checkout, metadata, prefix)} | access
    entry = external.accept(checkout.connection, name, table_id, None, metadata)
    reply = vending.metadata_reply(checkout, entry, prefix) | access
    try:
        _land(checkout, [Change(None, entry)], f"Create {name} from an Iceberg client")
    except StaleError as error:
        raise exists from error
    return reply


def commit(checkout: Checkout, requests: Sequence[tuple[Name, CommitTable]]) -> list[Json]:
    """Change several tables in one commit, or none. Gives the new version of each."""
    checkout.require_writable()
    # Accepting a version uses up field ids, so a retry must not accept the same one again.
    accepted: dict[tuple[str, str], Entry] = {}

    def attempt() -> list[Json]:
        state = checkout.state()
        parts = [_TableCommit(checkout, state, name, request) for name, request in requests]
        if len({part.name for part in parts}) < len(parts):
            raise InvalidInputError("A transaction names each table once.")
        changes, prefixes = [], []
        for part in parts:
            key = part.name, part.before.location if part.before else ""
            if key not in accepted:
                accepted[key] = part.accept()
            changes.append(Change(part.before, accepted[key]))
            prefixes.append(Prefixes(checkout, part.id).open())
        # Made first, so that nothing can fail once the commit is in.
        pairs = zip((change.after for change in changes if change.after), prefixes, strict=True)
        replies = [vending.metadata_reply(checkout, *pair) for pair in pairs]
        if real := [change for change in changes if change.before != change.after]:
            names = ", ".join(change.key[1] for change in real)
            _land(checkout, real, f"Change {names} from an Iceberg client")
        return replies

    return retry_races(attempt)


def rename(checkout: Checkout, request: Rename) -> None:
    state = checkout.state()
    old, new = find(state, request.source.parts), _new_name(state, request.destination.parts)
    with errors.taken_names():
        tables.rename_table(checkout, old.name, new)


def drop(checkout: Checkout, name: Name) -> None:
    """Take a table off this branch. Even a purge deletes no file: other refs may hold it."""
    tables.drop_table(checkout, find(checkout.state(), name).name)


class _TableCommit:
    """One table's part in a commit, authorised and checked against its requirements."""

    def __init__(self, checkout: Checkout, state: State, name: Name, request: CommitTable) -> None:
        self._checkout, self._request, connection = checkout, request, checkout.connection
        if updates.is_creation(request):
            self.name = _new_name(state, name)
            self.before = state.get(KIND, self.name)
        else:
            self.before = find(state, name)
            self.name = self.before.name
        self.id = self.before.id if self.before else updates.assigned_id(request) or layout.new_id()
        # First, since what follows reads the table with the lake's own keys.
        vending.require_write(checkout, self.name, self.id)
        self._table = StoredTable.load(connection, self.before) if self.before else None
        base = external.served(connection, self._table) if self._table else None
        folder = vending.uri(checkout, layout.prefix(KIND, self.id))
        self._metadata = updates.applied(base, request, self.id, folder)

    def accept(self) -> Entry:
        connection = self._checkout.connection
        if self.before and not self._request.updates:
            return self.before
        if not self.before and connection.catalog.reserve_field_ids(self.id, 0, 0):
            raise InvalidInputError(f"Another table has the UUID {self.id}.")
        added = {snapshot.snapshot_id for snapshot in updates.added_snapshots(self._request)}
        files = TableIO(connection.storage.root.under(layout.prefix(KIND, self.id)))
        uploads = Uploads(lambda: connection.storage.writer(KIND, self.name, self.id))
        try:
            metadata = delete_files.with_copies(self._metadata, added, files, uploads)
            return external.accept(connection, self.name, self.id, self._table, metadata)
        except StaleError as error:
            raise errors.CommitFailedException(str(error)) from error
        except CorruptDataError as error:
            raise InvalidInputError(f"The commit names a file that is unusable: {error}") from error


def _land(checkout: Checkout, changes: list[Change], message: str) -> None:
    try:
        checkout.commit(changes, message)
    except UnavailableError as error:
        raise errors.CommitStateUnknownException(
            f"{error} The commit may have landed. Load the table to see."
        ) from error


def _new_name(state: State, name: Name) -> str:
    full_name = namespaces.new_name(state, name)
    with errors.taken_names():
        state.require_free(KIND, full_name)
    return full_name
