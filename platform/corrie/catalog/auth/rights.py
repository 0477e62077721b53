"""Applies the access policy to entries, with the grants and the names that the catalog stores."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.policy import Grant, Level
from corrie.access.principal import Principal
from corrie.catalog.auth import closures
from corrie.catalog.database import insert
from corrie.catalog.model import Entry
from corrie.catalog.schema.access import bindings, grants, open_writes
from corrie.errors import AccessDeniedError, NotFoundError
from corrie.kinds import SCOPES


@dataclass(frozen=True)
class Access:
    """One caller's rights on entries, which every way in asks.

    An entry is under the grants of every name that its id has had, so no rename opens it, and no
    commit from before a move keeps it open.
    """

    principal: Principal
    grants: Sequence[Grant]
    names: Mapping[tuple[str, str], Sequence[str]]
    makers: Mapping[tuple[str, str], Collection[str]]
    """Of the entries that are closed since they were made from documents."""

    @classmethod
    def load(cls, sql: sa.Connection, principal: Principal, ids: Collection[str] = ()) -> Self:
        """With `ids`, it can answer for those entries only."""
        held = [] if principal.is_admin else all_grants(sql)
        makers = {} if principal.is_admin else closures.load(sql, ids)
        query = bindings.select().where(bindings.c.kind.in_(SCOPES))
        names = defaultdict(list)
        for row in (
            sql.execute(query.where(bindings.c.id.in_(ids)) if ids else query)
            if held or makers
            else ()
        ):
            names[row.kind, row.id].append(row.name)
        return cls(principal, held, dict(names), makers)

    def may(self, entry: Entry, level: Level) -> bool:
        names = (entry.name, *self.names.get((entry.kind, entry.id), ()))
        return self._may_enter(entry) and all(
            policy.may_access(self.principal, entry.kind, name, level, self.grants)
            for name in names
        )

    def require(self, entry: Entry, level: Level) -> None:
        """The refusal repeats `entry.name`, so the caller must know that name already."""
        policy.require_access(self.principal, *entry.key, level, self.grants)
        if not self._may_enter(entry):
            raise AccessDeniedError(
                f"{self.principal.subject} may not {level} {entry.kind} {entry.name}: it was made "
                "from documents, and is closed. An admin can grant that."
            )
        if not self.may(entry, level):
            raise AccessDeniedError(
                f"{self.principal.subject} may not {level} {entry.kind} {entry.name}: it has had "
                "another name, whose grants hold too. An admin can grant that."
            )

    def closed_names(self) -> set[str]:
        """The names that entries which the caller may not read have had."""
        closed = {
            grant.name
            for grant in self.grants
            if not policy.may_access(self.principal, grant.scope, grant.name, "read", self.grants)
        }
        for (kind, id), names in self.names.items():
            if not self.may(Entry(kind, names[0], id, ""), "read"):
                closed.update(name.casefold() for name in names)
        return closed

    def _may_enter(self, entry: Entry) -> bool:
        return policy.may_enter(self.principal, self.makers.get((entry.kind, entry.id), ()))


def all_grants(sql: sa.Connection) -> list[Grant]:
    return [Grant(*row) for row in sql.execute(grants.select().order_by(*grants.primary_key))]


def names_of(sql: sa.Connection, kind: str, id: str) -> list[str]:
    found = sa.select(bindings.c.name).where(bindings.c.kind == kind, bindings.c.id == id)
    return list(sql.scalars(found))


def bind(sql: sa.Connection, kind: str, id: str, name: str) -> None:
    sql.execute(insert(sql, bindings).values(kind=kind, id=id, name=name).on_conflict_do_nothing())


def require_id(sql: sa.Connection, principal: Principal, kind: str, id: str, level: Level) -> None:
    """For a caller who gave only an id, and is not told its name."""
    if principal.is_admin:
        return
    if level == "write":
        policy.require(principal, "commit")
    if not (names := names_of(sql, kind, id)):
        raise NotFoundError(f"There is no {kind} with the id {id}.")
    if not Access.load(sql, principal, [id]).may(Entry(kind, names[0], id, ""), level):
        raise AccessDeniedError(
            f"{principal.subject} may not {level} the {kind} {id}. An admin can grant that."
        )


def claim(sql: sa.Connection, principal: Principal, kind: str, id: str, name: str) -> None:
    """Inside a write: let `principal` write the objects of `id` as `name`, or refuse."""
    Access.load(sql, principal, [id]).require(Entry(kind, name, id, ""), "write")
    bind(sql, kind, id, name)


def keep_names(sql: sa.Connection, expiring: Iterable[Entry]) -> None:
    """Inside a write: these names go on counting, so that the passing of time opens no entry."""
    for kind, id, name in {(e.kind, e.id, e.name) for e in expiring if e.kind in SCOPES}:
        sql.execute(bindings.update().filter_by(kind=kind, id=id, name=name).values(lasting=True))


def forget_names(sql: sa.Connection, stored: Iterable[Entry]) -> None:
    """Inside a write: drop entries' former names, given every entry that still has objects.

    A name from expired history stays until an admin has given the entry grants of its own.
    """
    used = {(entry.kind, entry.id, entry.name) for entry in stored if entry.kind in SCOPES}
    writing = set(sql.scalars(sa.select(open_writes.c.id)))
    settled = {(kind, id) for kind, id, _ in used if id not in writing}
    granted = {(grant.scope, grant.name) for grant in all_grants(sql)}
    regranted = {
        (kind, id) for kind, id, name in used if (policy.grant_scope(kind), name) in granted
    }
    for kind, id, name, lasting in sql.execute(bindings.select()).all():
        is_former = (kind, id) in settled and (kind, id, name) not in used
        if is_former and (not lasting or (kind, id) in regranted):
            sql.execute(bindings.delete().filter_by(kind=kind, id=id, name=name))
