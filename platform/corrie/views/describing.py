"""What a view is: its query, and the entries that this reads."""

from contextlib import suppress
from dataclasses import dataclass

from corrie import sql
from corrie.catalog.model import Key
from corrie.connections.checkout import Checkout
from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError
from corrie.sql.names import quote_table, table_name
from corrie.sql.relations.views import DIALECT, KIND, Definition


@dataclass(frozen=True)
class ViewInfo:
    """`query` is DuckDB's, if it has one. `inputs` are read by it, also through views."""

    name: str
    commit: str
    query: str
    inputs: tuple[Key, ...]


def describe(checkout: Checkout, name: str) -> ViewInfo:
    checkout = checkout.frozen()
    view = checkout.state().require(KIND, table_name(name))
    # A view that no longer runs can still be looked at.
    with checkout.watch() as read, suppress(AccessDeniedError, InvalidInputError, NotFoundError):
        sql.describe(checkout.connection, checkout.state(), f"FROM {quote_table(view.name)}")
    queries = Definition.of(view).sql
    inputs = tuple(dict.fromkeys(entry.key for entry in read if entry.id != view.id))
    return ViewInfo(view.name, checkout.ref, queries.get(DIALECT) or min(queries.values()), inputs)
