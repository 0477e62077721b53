"""The users and groups that a caller can pick as readers. Corrie has no directory of its own."""

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.auth.directory import TokenInfo, is_valid
from corrie.catalog.schema.access import audit, grants
from corrie.connections.checkout import Checkout
from corrie.corpus.versions.versions import KIND
from corrie.corpus.versions.view import View

_RECENT_EVENTS = 10_000


def known(checkout: Checkout, containing: str = "") -> list[str]:
    """Sorted. A writer learns nothing new: their own names, and the readers of what they read."""
    connection, state = checkout.connection, checkout.state()
    policy.require(connection.principal, "add documents")
    found = set(connection.principal.identities)
    for entry in state.of(KIND):
        counts = View.of(connection, entry, state.commit).counts()
        found.update(reader for count in counts for reader in count.allow)
    if policy.may(connection.principal, "manage tokens"):
        holders = list(filter(is_valid, connection.directory.tokens()))
        with connection.database.read() as sql:
            found |= _in_catalog(sql, holders)
    return sorted(name for name in found if containing.casefold() in name.casefold())


def _in_catalog(sql: sa.Connection, holders: list[TokenInfo]) -> set[str]:
    """Those who sign in at a provider have no token here, so the audit log names them."""
    recent = sa.select(audit.c.subject).order_by(audit.c.id.desc()).limit(_RECENT_EVENTS).subquery()
    users = [*(token.subject for token in holders), *sql.scalars(sa.select(recent).distinct())]
    return {
        *(f"user:{user}" for user in users),
        *(f"group:{group}" for token in holders for group in token.groups),
        *sql.scalars(sa.select(grants.c.principal).distinct()),
    } - {policy.ADMINS_ONLY}
