"""What the statements of one script share: its staged changes, its parameters and its time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from corrie.catalog.auth.rights import Access
from corrie.catalog.model import Entry, State
from corrie.connections.checkout import Checkout
from corrie.sql import describe
from corrie.sql.engine import Deadline
from corrie.sql.spooling import Result, with_result
from corrie.statements.parameters import names_in

T = TypeVar("T")


@dataclass
class Session:
    """One attempt at a script. Its checkout stages the writes, and reads see them."""

    checkout: Checkout
    params: dict[str, Any]
    deadline: Deadline
    temporary: set[str] = field(default_factory=set)
    """The ids of the tables that end with the script."""

    def params_of(self, query: str) -> dict[str, Any] | None:
        return {name: self.params[name] for name in names_in(query)} or None

    def run(
        self,
        query: str,
        work: Callable[[Result], T],
        state: State | None = None,
        *,
        spooled: bool = False,
    ) -> T:
        """`work` on a query's rows. The query passes the fences that any does."""
        connection, state = self.checkout.connection, state or self.checkout.state()
        params = self.params_of(query)
        return with_result(
            connection, query, params, state, work, deadline=self.deadline, spooled=spooled
        )

    def schema_of(self, query: str) -> pa.Schema:
        """The columns of a query, without running it."""
        connection, state = self.checkout.connection, self.checkout.state()
        return describe(connection, state, query, self.params_of(query)).schema

    def require_write(self, entry: Entry) -> None:
        """A server writes with the lake's own keys, so it asks before the commit would."""
        connection = self.checkout.connection
        if connection.serves_caller:
            with connection.database.read() as sql:
                Access.load(sql, connection.principal, [entry.id]).require(entry, "write")
