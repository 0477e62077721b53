"""Namespace operations. One exists if it was created, holds a table or a view, or is `default`."""

from collections.abc import Callable

from corrie.access.policy import DEFAULT_NAMESPACE
from corrie.catalog.model import Change, Entry, State
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import InvalidInputError
from corrie.sql.names import split_name, table_name
from corrie.sql.relations.views import KIND as VIEW
from corrie.warehouse.iceberg.stored import KIND as TABLE
from corrie_services.iceberg_rest import errors, vending
from corrie_services.iceberg_rest.messages import SEPARATOR, UpdateNamespace

KIND = "namespace"
# DuckDB's name for the default namespace, and so dbt's.
_ALIAS = "main"

Name = tuple[str, str]
"""A namespace and a table or a view, as a request spells them."""


def holder(namespace: str) -> str:
    """The namespace whose tables this one shows."""
    return DEFAULT_NAMESPACE if namespace.lower() == _ALIAS else namespace


def names(state: State) -> list[str]:
    """Every namespace that the caller can see."""
    implied = {split_name(entry.name)[0] for entry in (*state.of(TABLE), *state.of(VIEW))}
    return sorted({DEFAULT_NAMESPACE, *implied, *(entry.name for entry in state.of(KIND))})


def require(state: State, namespace: str) -> str:
    """The name under which the catalog has this namespace."""
    if namespace.lower() not in names(state):
        shown = namespace.replace(SEPARATOR, ".")
        raise errors.NoSuchNamespaceException(f"There is no namespace {shown!r} on this ref.")
    return namespace.lower()


def entry(state: State, kind: str, name: Name) -> Entry | None:
    """The table or the view, if it exists and the caller may read it."""
    try:
        return state.get(kind, table_name(f"{holder(name[0])}.{name[1]}"))
    except InvalidInputError:
        return None  # Engines probe for names such as db.table.snapshots, and expect a 404.


def new_name(state: State, name: Name) -> str:
    return table_name(f"{holder(require(state, name[0]))}.{name[1]}")


def contents(state: State, namespace: str, kind: str) -> list[str]:
    """The tables or the views of a namespace, without its name."""
    namespace = holder(require(state, namespace))
    parts = (split_name(entry.name) for entry in state.of(kind))
    return [table for parent, table in parts if parent == namespace]


def describe(checkout: Checkout, namespace: str) -> dict[str, str]:
    """Its properties. Trino creates no table without a `location`, though none will lie there."""
    stored = _properties(checkout.state(), namespace)
    return {"location": vending.uri(checkout, f"namespaces/{namespace.lower()}")} | stored


def _properties(state: State, namespace: str) -> dict[str, str]:
    entry = state.get(KIND, require(state, namespace))
    return dict(entry.meta) if entry else {}


def create(checkout: Checkout, levels: list[str], properties: dict[str, str]) -> str:
    """Make an empty namespace, and return its name."""
    if len(levels) != 1:
        raise InvalidInputError("A namespace has exactly one level, such as `sales`.")
    try:
        table_name(f"{holder(levels[0])}.table")
    except InvalidInputError as error:
        raise InvalidInputError(f"{levels[0]!r} cannot name a namespace. {error}") from error
    name = levels[0].lower()

    def change(state: State) -> Entry:
        # Scripts written for other catalogs start by creating `default`, so that works once.
        if state.get(KIND, name) or (name != DEFAULT_NAMESPACE and name in names(state)):
            raise errors.AlreadyExistsException(f"The namespace {name} already exists.")
        return Entry(KIND, name, name, "", properties)

    _commit(checkout, name, change, f"Create the namespace {name}")
    return name


def update(checkout: Checkout, namespace: str, request: UpdateNamespace) -> dict[str, list[str]]:
    """Set and remove properties, and say which were updated, removed and missing."""
    updates, removals = request.updates or {}, set(request.removals or ())
    if both := removals & updates.keys():
        raise errors.UnprocessableEntityException(f"{min(both)!r} is both set and removed.")
    name, present = namespace.lower(), set[str]()

    def change(state: State) -> Entry:
        nonlocal present
        before = _properties(state, namespace)
        present = removals & before.keys()
        kept = {key: value for key, value in before.items() if key not in removals}
        return Entry(KIND, name, name, "", kept | updates)

    _commit(checkout, name, change, f"Change the namespace {name}")
    return {
        "updated": sorted(updates),
        "removed": sorted(present),
        "missing": sorted(removals - present),
    }


def drop(checkout: Checkout, namespace: str) -> None:
    def change(state: State) -> None:
        if held := contents(state, namespace, TABLE) + contents(state, namespace, VIEW):
            raise errors.NamespaceNotEmptyException(
                f"The namespace {namespace} holds {held[0]}. Drop its tables and views first."
            )

    _commit(checkout, namespace.lower(), change, f"Drop the namespace {namespace.lower()}")


def _commit(
    checkout: Checkout, name: str, change: Callable[[State], Entry | None], message: str
) -> None:
    def attempt() -> None:
        state = checkout.state()
        before, after = state.get(KIND, name), change(state)
        if before != after:
            checkout.commit([Change(before, after)], message)

    checkout.require_writable()
    retry_races(attempt)
