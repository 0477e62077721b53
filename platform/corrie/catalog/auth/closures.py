"""Keeps what was made from documents closed to all but its maker, until an admin decides.

A closure belongs to an entry's id, so no rename sheds it, and no name is taken by it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.policy import ADMINS_ONLY, Grant
from corrie.access.principal import Principal
from corrie.catalog.model import Entry
from corrie.catalog.schema.access import bindings, closures

_CLOSED = closures.c.closed_to.is_not(None)


def load(sql: sa.Connection, ids: Collection[str] = ()) -> dict[tuple[str, str], set[str]]:
    """By kind and id, the identities that a caller must all have. Without `ids`, for all."""
    query = closures.select().where(_CLOSED, closures.c.id.in_(ids) if ids else sa.true())
    found = defaultdict(set)
    for row in sql.execute(query):
        found[row.kind, row.id].add(row.closed_to)
    return dict(found)


def new_sources(
    sql: sa.Connection, maker: Principal, entry: Entry, reads: Sequence[Entry]
) -> set[str]:
    """The restricted entries whose contents this maker brings into `entry` for the first time."""
    passed_on = sa.select(closures.c.source).where(
        _CLOSED, closures.c.id.in_([r.id for r in reads])
    )
    sources = {read.id for read in reads if policy.is_restricted(read.kind)}
    known = sa.select(closures.c.source).filter_by(
        kind=entry.kind, id=entry.id, maker=maker.subject
    )
    return (sources | set(sql.scalars(passed_on))) - set(sql.scalars(known))


def close(sql: sa.Connection, maker: Principal, entry: Entry, sources: Collection[str]) -> None:
    row = {"kind": entry.kind, "id": entry.id, "maker": maker.subject}
    row["closed_to"] = policy.as_maker(maker)
    sql.execute(closures.insert(), [row | {"source": source} for source in sources])


def as_grants(sql: sa.Connection) -> dict[Grant, list[str]]:
    """Each closure as the grant that it amounts to, under each name, with the entries' ids."""
    same = sa.and_(closures.c.kind == bindings.c.kind, closures.c.id == bindings.c.id)
    query = sa.select(closures, bindings.c.name).join_from(closures, bindings, same).where(_CLOSED)
    found = defaultdict(list)
    for row in sql.execute(query):
        name = policy.grant_name(row.kind, row.name)
        found[Grant(row.kind, name, row.closed_to, "write")].append(row.id)
    return dict(found)


def lift(sql: sa.Connection, scope: str, name: str) -> list[Grant]:
    """Leave the entries of this name to its grants, and return what the closures amounted to."""
    return _set(sql, scope, name, None, None)


def revoke(sql: sa.Connection, scope: str, name: str, principal: str) -> bool:
    """Shut a maker out too. Says whether they were one."""
    return bool(_set(sql, scope, name, principal, ADMINS_ONLY))


def _set(
    sql: sa.Connection, scope: str, name: str, old: str | None, new: str | None
) -> list[Grant]:
    changed = []
    for grant, ids in as_grants(sql).items():
        if (grant.scope, grant.name) == (scope, name) and old in (None, grant.principal):
            rows = closures.c.id.in_(ids), closures.c.closed_to == grant.principal
            sql.execute(closures.update().where(*rows).values(closed_to=new))
            changed.append(grant)
    return changed
