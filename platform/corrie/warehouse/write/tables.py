"""Creates a table from a query and rebuilds it, and renames and drops tables."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from corrie import formats
from corrie.catalog.model import Change
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import AlreadyExistsError, ConflictError, InvalidInputError
from corrie.sql.engine import Deadline
from corrie.sql.names import table_name
from corrie.sql.planner import Params
from corrie.sql.spooling import Result, with_result
from corrie.warehouse.iceberg.staleness import Staleness, as_input
from corrie.warehouse.iceberg.stored import KIND, find
from corrie.warehouse.write.draft import Written
from corrie.warehouse.write.loading import overwrite


def create_table(
    checkout: Checkout,
    name: str,
    query: str,
    *,
    replace: bool = False,
    partition_by: str | Sequence[str] | None = None,
    message: str | None = None,
    params: Params = None,
    deadline: Deadline | None = None,
) -> Written:
    """Store a query's result as a table, and record the query with it."""
    name = table_name(name)
    checkout.require_writable()
    checkout = checkout.deriving()
    if checkout.state().get(KIND, name) and not replace:
        raise AlreadyExistsError(
            f"Table {name} already exists. Pass replace=True (--replace), or use another name."
        )
    # Without its parameters, the query could not run again.
    recorded = None if params else query
    message = message or f"Create {name} from a query"

    def store(result: Result) -> Written:
        inputs = tuple(as_input(checkout.connection, entry) for entry in read if recorded)
        with formats.read_result(result.schema, result.batches) as reading:
            written = overwrite(
                checkout, name, reading, replace, partition_by, message, recorded, inputs
            )
            notes = (*reading.warnings, *written.notes)
        return Written(name, written.rows, written.commit, notes)

    with checkout.watch() as read:
        state = checkout.state()  # It goes on reporting what the query reads.
    return with_result(checkout.connection, query, params, state, store, deadline=deadline)


def rebuild(checkout: Checkout, name: str) -> Written:
    """Run a table's query again, after those of its stale ancestors, as one commit."""

    def attempt(staging: Checkout) -> Written:
        notes: list[str] = []
        for table in _rebuild_order(staging, name):
            query = str(find(staging, table).lineage.query)
            written = create_table(staging, table, query, replace=True)
            notes += written.notes
            if table != name:
                notes.append(f"Rebuilt {table} first, which was stale.")
        return replace(written, notes=tuple(notes))

    written, commit = checkout.atomically(attempt, f"Rebuild {name}")
    return replace(written, commit=commit)


def _rebuild_order(checkout: Checkout, name: str) -> list[str]:
    """The table and its stale ancestors, each after those that it reads."""
    if not find(checkout, name).lineage.query:
        raise InvalidInputError(
            f"Table {name} has no query to run again. `corrie table create` records one."
        )
    state = checkout.state()
    staleness = Staleness(checkout.connection, state)
    graph: dict[str, list[str]] = {}
    waiting = [name]
    while waiting:
        if (table := waiting.pop()) not in graph:
            inputs = find(checkout, table).lineage.inputs
            entries = (
                state.get(KIND, read.name) for read in inputs if read.kind == KIND and not read.ref
            )
            graph[table] = [
                e.name for e in entries if e and (e.name == table or staleness.changed_inputs(e))
            ]
            waiting += graph[table]
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise ConflictError(
            f"Cannot rebuild {name}: {error.args[1][0]} was made from its own rows, so its query "
            "would apply twice. Create it anew from other tables."
        ) from error


def drop_table(checkout: Checkout, name: str) -> str:
    """Take a table off this branch. Other refs and the history keep it."""
    name = table_name(name)

    def attempt() -> str:
        entry = checkout.state().require(KIND, name)
        return checkout.commit([Change(entry, None)], f"Drop {name}")

    checkout.require_writable()
    return retry_races(attempt)


def rename_table(checkout: Checkout, old: str, new: str) -> str:
    old, new = table_name(old), table_name(new)

    def attempt() -> str:
        state = checkout.state()
        entry = state.require(KIND, old)
        if state.get(KIND, new):
            raise AlreadyExistsError(f"Table {new} already exists. Choose another name.")
        changes = [Change(entry, None), Change(None, replace(entry, name=new))]
        return checkout.commit(changes, f"Rename {old} to {new}")

    checkout.require_writable()
    return retry_races(attempt)
