"""Feeds the access policy with what the catalog stores: grants, and the names of each id."""

from collections.abc import Iterable

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.policy import Grant, Level
from corrie.access.principal import Principal
from corrie.catalog.database import insert
from corrie.catalog.model import Entry
from corrie.catalog.schema.access import bindings, grants, open_writes
from corrie.errors import AccessDeniedError, NotFoundError


def all_grants(sql: sa.Connection) -> list[Grant]:
    return [Grant(*row) for row in sql.execute(grants.select().order_by(*grants.primary_key))]


def names_of(sql: sa.Connection, kind: str, id: str) -> list[str]:
    found = sa.select(bindings.c.name).where(bindings.c.kind == kind, bindings.c.id == id)
    return list(sql.scalars(found))


def bind(sql: sa.Connection, kind: str, id: str, name: str) -> None:
    sql.execute(insert(sql, bindings).values(kind=kind, id=id, name=name).on_conflict_do_nothing())


def require_id(sql: sa.Connection, principal: Principal, kind: str, id: str, level: Level) -> None:
    """Access under every name that the id has had, so that an alias opens nothing."""
    names = names_of(sql, kind, id)
    if not names and not principal.is_admin:
        raise NotFoundError(f"There is no {kind} with the id {id}.")
    held = all_grants(sql)
    for name in names:
        try:
            policy.require_access(principal, kind, name, level, held)
        except AccessDeniedError as error:
            if len(names) == 1:
                raise
            raise AccessDeniedError(
                f"{error} This {kind} was renamed, and the grants of each of its names hold "
                "until `corrie gc` has removed the last commit with that name."
            ) from None


def claim(sql: sa.Connection, principal: Principal, kind: str, id: str, name: str) -> None:
    """Inside a write: let `principal` write the objects of `id` as `name`, or refuse."""
    bind(sql, kind, id, name)
    require_id(sql, principal, kind, id, "write")


def forget_names(sql: sa.Connection, stored: Iterable[Entry]) -> None:
    """Inside a write: drop the former names of tables, given every entry that still has objects."""
    used = {(entry.id, entry.name) for entry in stored if entry.kind == "table"}
    settled = {id for id, _ in used} - set(sql.scalars(sa.select(open_writes.c.id)))
    for _, id, name in sql.execute(bindings.select().where(bindings.c.kind == "table")).all():
        if id in settled and (id, name) not in used:
            former = bindings.c.kind == "table", bindings.c.id == id, bindings.c.name == name
            sql.execute(bindings.delete().where(*former))
