"""Computes SQL features again on the result of a merge."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter

from corrie.access import policy
from corrie.catalog.model import Change, Entry, State
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import Conflict, InvalidInputError, MergeConflictError, NotFoundError
from corrie.sql import Engine, check_query
from corrie.warehouse.features import features
from corrie.warehouse.iceberg.lineage import Definition
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.merge.merge import server_seconds
from corrie.warehouse.write.draft import Draft
from corrie.warehouse.write.relations import with_engine


def recompute(
    connection: Connection, merged: State, unseen: Mapping[str, Collection[str]]
) -> Iterator[Entry]:
    """New versions of the tables whose features are stale, or read what has changed since."""
    tables = {name: StoredTable.load(connection, merged.require(KIND, name)) for name in unseen}
    reads = {
        name: {f.field_id: _tables_read(f) for f in table.lineage.features if f.kind == "query"}
        for name, table in tables.items()
    }
    order = list(tables)
    with suppress(CycleError):
        graph = {name: set().union(*read.values()) - {name} for name, read in reads.items()}
        order = [name for name in TopologicalSorter(graph).static_order() if name in tables]
    recomputed: set[str] = set()
    for name in order:
        table = tables[name]
        changed = {*unseen[name], *recomputed} - {name}
        # What a view reads is not looked into: any change may be one.
        outdated = [
            id_
            for id_, read in reads[name].items()
            if read & changed or (changed and not all(merged.get(KIND, n) for n in read))
        ]
        checkout = Checkout(connection, merged.commit, merged)
        try:
            work = partial(_refresh, checkout, table, outdated)
            entry = with_engine(connection, work, server_seconds(connection))
        except (InvalidInputError, NotFoundError) as error:
            cause = str(error).removesuffix(" Nothing was written.").rstrip(".")
            conflict = Conflict(*table.entry.key, f"a feature cannot be recomputed. {cause}")
            raise MergeConflictError(str(conflict), [conflict]) from error
        if entry != table.entry:
            recomputed.add(name)
            merged = merged.with_changes({entry.key: Change(table.entry, entry)})
            yield entry


def _tables_read(feature: Definition) -> frozenset[str]:
    with suppress(InvalidInputError, NotFoundError):  # Computing it reports what is wrong.
        return check_query(f"SELECT ({feature.text}\n) FROM (SELECT 1) {feature.join}").tables
    return frozenset()


def _refresh(checkout: Checkout, table: StoredTable, outdated: list[int], engine: Engine) -> Entry:
    draft = Draft(checkout.connection, table.name, table)
    draft.lineage = draft.lineage.with_stale(outdated)
    with checkout.watch() as read:
        features.compute_stale(engine, checkout, draft)
    if any(policy.is_restricted(entry.kind) for entry in read):
        # The values would be what the merger may read, in a table that a merge cannot close.
        raise InvalidInputError("It reads documents. Refresh it on the branch, and merge again.")
    return draft.finish()
