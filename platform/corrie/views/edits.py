"""Creates, renames and drops views. Each is one commit, or part of the open transaction."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from corrie import sql
from corrie.catalog.model import Change, Entry, State
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import AlreadyExistsError, InvalidInputError
from corrie.sql.names import quote, quote_table, table_name
from corrie.sql.planner import Shape
from corrie.sql.relations.views import DIALECT, KIND, Definition


def create_view(
    checkout: Checkout,
    name: str,
    query: str,
    *,
    replace: bool = False,
    columns: Sequence[str] = (),
    message: str | None = None,
) -> str:
    """Give a name to a SELECT, and return the commit. `columns` rename its first columns."""
    name, query = table_name(name), query.strip()
    if columns:
        names = ", ".join(map(quote, columns))
        query = f"SELECT * FROM (\n{query.rstrip(';')}\n) AS named({names})"

    def define(before: Definition | None) -> Definition:
        if before and not replace:
            raise AlreadyExistsError(f"View {name} already exists. Use CREATE OR REPLACE VIEW.")
        return Definition({DIALECT: query})

    return put_view(checkout, name, define, message or f"Create the view {name}")


def put_view(
    checkout: Checkout, name: str, define: Callable[[Definition | None], Definition], message: str
) -> str:
    """Commit `define(before)`, if the caller can run it."""

    def change(before: Entry | None) -> Entry:
        state = checkout.state()
        state.require_free(KIND, name)
        definition = define(Definition.of(before) if before else None)
        after = definition.entry(name, before.id if before else str(uuid.uuid4()))
        if DIALECT in definition.sql and not (before and _same_query(before, definition)):
            _check(checkout, state.with_changes({after.key: Change(before, after)}), after)
        return after

    checkout.require_writable()
    return checkout.update(KIND, name, change, message)


def drop_view(checkout: Checkout, name: str) -> str:
    """Take a view off this branch. The views that read it fail until its name is back."""
    name = table_name(name)

    def attempt() -> str:
        entry = checkout.state().require(KIND, name)
        return checkout.commit([Change(entry, None)], f"Drop the view {name}")

    checkout.require_writable()
    return retry_races(attempt)


def rename_view(checkout: Checkout, old: str, new: str) -> str:
    old, new = table_name(old), table_name(new)

    def attempt() -> str:
        state = checkout.state()
        entry = state.require(KIND, old)
        if state.get(KIND, new):
            raise AlreadyExistsError(f"View {new} already exists. Choose another name.")
        changes = [Change(entry, None), Change(None, replace(entry, name=new))]
        return checkout.commit(changes, f"Rename the view {old} to {new}")

    checkout.require_writable()
    return retry_races(attempt)


def shape_of(checkout: Checkout, state: State, name: str) -> Shape:
    """A view's columns as they are now, for this caller."""
    return sql.describe(checkout.connection, state, f"FROM {quote_table(name)}")


def _same_query(before: Entry, definition: Definition) -> bool:
    return replace(Definition.of(before), properties=definition.properties) == definition


def _check(checkout: Checkout, state: State, entry: Entry) -> None:
    names = shape_of(checkout, state, entry.name).schema.names
    fields = Definition.of(entry).declared.get("schema", {}).get("fields")
    if fields and [f["name"].lower() for f in fields] != [name.lower() for name in names]:
        raise InvalidInputError(
            f"The query of view {entry.name} gives the columns {', '.join(names)}, "
            "but its schema names others."
        )
