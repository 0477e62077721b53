"""The catalog on SQLite or PostgreSQL, with one caller's rights."""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.catalog.auth import audit, closures, rights
from corrie.catalog.auth.rights import Access
from corrie.catalog.commits import collection, derivations, graph, messages, tree
from corrie.catalog.commits.derivations import Derivation
from corrie.catalog.database import Database, insert
from corrie.catalog.kind import Kind
from corrie.catalog.model import (
    LONGEST_MESSAGE,
    MAIN,
    Change,
    Commit,
    Entry,
    RefInfo,
    State,
    check_name,
    check_ref_name,
    require_unprotected,
)
from corrie.catalog.schema.access import bindings, open_writes
from corrie.catalog.schema.history import field_counters, pins, refs
from corrie.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    ConflictError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    StaleError,
)
from corrie.kinds import KINDS, SCOPES, STORED, rivals, spec_of
from corrie.storage.store import Store

_LONGEST_TIMED_PIN = 24 * 3600
_LAST_FIELD_ID = 2**31 - 201  # Iceberg reserves the ids above


@dataclass(frozen=True)
class _CallersState(State):
    """A state that decides lazily what to list, since deciding can take a read of the store."""

    is_listed: Callable[[Entry], bool]

    def lists(self, entry: Entry) -> bool:
        return self.is_listed(entry)


class Catalog:
    """Refs, commits and entries. A `served` one answers RPC, so it validates every change."""

    def __init__(
        self,
        database: Database,
        root: Store,
        principal: Principal,
        kind: Callable[[str], Kind],
        *,
        served: bool = False,
    ) -> None:
        self._database, self._root = database, root
        self._principal = principal
        self._kind = kind
        self._served = served

    def refs(self) -> list[RefInfo]:
        """Every branch and tag."""
        with self._database.read() as sql:
            return sorted(map(_info, sql.execute(refs.select())), key=lambda ref: ref.name)

    def ref(self, name: str) -> RefInfo:
        """One branch or tag."""
        with self._database.read() as sql:
            return _ref(sql, name)

    def create_ref(self, name: str, kind: Literal["branch", "tag"], source: str) -> RefInfo:
        """A new branch or tag at the commit that `source` resolves to."""
        policy.require(self._principal, "create or delete refs")
        check_ref_name(name)
        with self._database.write() as sql:
            if taken := sql.scalar(sa.select(refs.c.kind).where(refs.c.name == name)):
                raise AlreadyExistsError(f"There is already a {taken} {name!r}.")
            if graph.starting_with(sql, name):
                raise AlreadyExistsError(
                    f"{name} is the short id of a commit. Choose another name."
                )
            start = graph.resolve(sql, source)
            start.live_tree()
            creator = self._principal.subject
            sql.execute(
                refs.insert().values(name=name, kind=kind, commit=start.id, created_by=creator)
            )
        return RefInfo(name, kind, start.id, creator)

    def delete_ref(self, name: str, kind: Literal["branch", "tag"]) -> RefInfo:
        """Delete a branch or tag, and return what it was."""
        policy.require(self._principal, "create or delete refs")
        with self._database.write() as sql:
            ref = _ref(sql, name, kind)
            if name == MAIN or ref.protected:
                reason = "it is the default branch" if name == MAIN else "it is protected"
                raise ConflictError(f"{name} cannot be deleted: {reason}.")
            if kind == "tag" and not policy.may_manage(self._principal, ref.created_by):
                raise AccessDeniedError(f"Only {ref.created_by} or an admin may delete {name}.")
            sql.execute(refs.delete().where(refs.c.name == name))
        return ref

    def protect(self, branch: str, checks: list[str] | None) -> RefInfo:
        """Let a branch change only by merges that pass `checks`. None lifts that."""
        policy.require(self._principal, "protect branches")
        with self._database.write() as sql:
            _ref(sql, branch, "branch")
            sql.execute(refs.update().where(refs.c.name == branch).values(checks=checks))
            audit.add(sql, self._principal, "branch.protect", {"branch": branch, "checks": checks})
            return _ref(sql, branch)

    def resolve(self, ref: str) -> Commit:
        """The commit of a branch, a tag, a commit id or its start, or `REF@TIME`."""
        return self.log(ref, 1)[0]

    def state(self, ref: str) -> State:
        """The commit that `ref` resolves to, with the entries that the caller may read."""
        with self._database.read() as sql:
            state = self._state(sql, graph.resolve(sql, ref), Access.load(sql, self._principal))
        if self._served:
            return State(state.commit, tuple(filter(state.lists, state.entries)))
        return state

    def log(self, ref: str, limit: int = 50) -> list[Commit]:
        """The commits that led to `ref`, newest first."""
        if not 0 < limit <= 100_000:
            raise InvalidInputError("limit must be from 1 to 100,000.")
        with self._database.read() as sql:
            start = graph.resolve(sql, ref)
            commits = [vertex.public() for vertex in islice(graph.ancestry(sql, start), limit)]
        return commits if self._principal.is_admin else self._redacted(commits, start)

    def commit(
        self,
        branch: str,
        changes: list[Change],
        message: str,
        nonce: str,
        derived: tuple[Derivation, ...] = (),
    ) -> Commit:
        """Apply all changes or none; stale if a `before` is not what the branch holds now.

        A repeat with the same nonce returns the first result, so a retry is never applied twice.
        `derived` says what the new versions were made from.
        """
        policy.require(self._principal, "commit")
        id = hashlib.sha256(f"{self._principal.subject}\n{nonce}".encode()).hexdigest()[:32]
        with self._database.read() as sql:
            if earlier := graph.find(sql, id):
                return earlier.public()
            self._require_writable(sql, branch, changes)
            self._require_own(sql, derived)
        for change in changes:
            check_name(*change.key)
            if self._served and spec_of(change.entry.kind).code:
                self._kind(change.key[0]).validate(change)
        with self._landing(changes) as sql:
            if earlier := graph.find(sql, id):
                return earlier.public()
            ref = _ref(sql, branch, "branch")
            require_unprotected(ref)
            for entry in filter(None, (change.after for change in changes)):
                rights.claim(sql, self._principal, entry.kind, entry.id, entry.name)
                _close_prefixes(sql, entry)
            derivations.add(sql, id, derived)
            for each in derived:
                self._close_if_restricted(sql, branch, each)
            return self._advance(sql, ref, id, changes, message, [])

    def _is_listed(self, entry: Entry) -> bool:
        """Whether the caller is told of an entry that no grant closes to them."""
        if self._principal.is_admin or entry.kind in SCOPES:
            return True
        return self._kind(entry.kind).is_listed(entry)

    def reserve_field_ids(self, id: str, floor: int, count: int) -> int:
        """Raise a table's field-id counter to at least `floor`, add `count`, and return it."""
        with self._database.write() as sql:
            stored = sql.scalar(sa.select(field_counters.c.last).where(field_counters.c.id == id))
            last = max(stored or 0, floor) + count
            if count < 0 or last > _LAST_FIELD_ID:
                raise InvalidInputError(f"Field ids run from 1 to {_LAST_FIELD_ID}.")
            moves = last != (stored or 0)
            if moves:
                policy.require(self._principal, "commit")
            for kind, spec in KINDS.items():
                if spec.field_ids and rights.names_of(sql, kind, id):
                    rights.require_id(sql, self._principal, kind, id, "write" if moves else "read")
            if moves:
                row = insert(sql, field_counters).values(id=id, last=last)
                sql.execute(row.on_conflict_do_update(index_elements=["id"], set_={"last": last}))
        return last

    def pin(self, commit: str, seconds: float | None, id: str | None = None) -> str:
        """Keep a commit from expiry, for a time or for good. Pass the returned id to renew."""
        if seconds is None or not seconds <= _LONGEST_TIMED_PIN:
            policy.require(self._principal, "keep a commit for good")
        id = check_name("pin", id) if id else secrets.token_hex(16)
        with self._database.write() as sql:
            vertex = graph.resolve(sql, commit)
            vertex.live_tree()
            self._release(sql, id)
            ends = None if seconds is None else time.time() + seconds
            holder = self._principal.subject
            sql.execute(
                pins.insert().values(id=id, commit=vertex.id, holder=holder, expires_at=ends)
            )
        return id

    def unpin(self, id: str) -> None:
        """Release a pin."""
        with self._database.write() as sql:
            self._release(sql, id)

    def _release(self, sql: sa.Connection, id: str) -> None:
        holder = sql.scalar(sa.select(pins.c.holder).where(pins.c.id == id))
        if holder and not policy.may_manage(self._principal, holder):
            raise AccessDeniedError(f"The pin {id} is another caller's.")
        sql.execute(pins.delete().where(pins.c.id == id))

    def _state(self, sql: sa.Connection, vertex: graph.Vertex, access: Access) -> State:
        entries = tree.entries(sql, vertex.live_tree().values())
        readable = tuple(entry for entry in entries if access.may(entry, "read"))
        return _CallersState(vertex.id, readable, self._is_listed)

    def _redacted(self, commits: list[Commit], start: graph.Vertex) -> list[Commit]:
        without_grants = bindings.c.kind.not_in([*SCOPES, "run"])
        with self._database.read() as sql:
            access = Access.load(sql, self._principal)
            others = sql.scalars(sa.select(bindings.c.name).where(without_grants))
            hidden = access.closed_names() | {name.casefold() for name in others}
            entries = self._state(sql, start, access).entries if start.tree else ()
        # Only names that a message has are looked into.
        text = " ".join(commit.message for commit in commits).casefold()
        named = (e for e in entries if e.name.casefold() in hidden and e.name.casefold() in text)
        hidden -= {entry.name.casefold() for entry in named if self._is_listed(entry)}
        # A merge's message names refs, which everyone sees.
        return [
            c if len(c.parents) > 1 else replace(c, message=messages.redact(c.message, hidden))
            for c in commits
        ]

    def _require_writable(self, sql: sa.Connection, branch: str, changes: Sequence[Change]) -> None:
        """Before `validate` reads an entry's objects with the lake's own keys."""
        if not changes or len({change.key for change in changes}) < len(changes):
            raise InvalidInputError("A commit changes one entry or more, each once.")
        if self._principal.is_admin:
            return
        # What the branch holds counts too: to the caller, a hidden entry's name looks free.
        head = graph.get(sql, _ref(sql, branch, "branch").commit)
        held = tree.find(sql, head.live_tree(), {change.key for change in changes})
        entries = [*held, *(e for c in changes for e in (c.before, c.after) if e)]
        access = Access.load(sql, self._principal, {entry.id for entry in entries})
        for entry in entries:
            access.require(entry, "write")

    def _require_own(self, sql: sa.Connection, derived: Sequence[Derivation]) -> None:
        """Nobody adds to the lineage of an entry that they may not write."""
        if derived:
            access = Access.load(sql, self._principal, {each.entry.id for each in derived})
            for each in derived:
                access.require(each.entry, "write")

    def _close_if_restricted(self, sql: sa.Connection, branch: str, made: Derivation) -> None:
        """Closing holds on every ref, so work on one branch must not close what another has."""
        entry, reads = made.entry, [read.entry for read in made.reads]
        if entry.kind not in SCOPES:
            return
        if not (sources := closures.new_sources(sql, self._principal, entry, reads)):
            return
        makers = closures.load(sql, [entry.id]).get((entry.kind, entry.id), ())
        if policy.as_maker(self._principal) not in makers:
            keys = {(entry.kind, name) for name in rights.names_of(sql, entry.kind, entry.id)}
            for other in sql.execute(refs.select().where(refs.c.name != branch)).all():
                held = tree.find(sql, graph.get(sql, other.commit).live_tree(), keys)
                if any(each.id == entry.id for each in held):
                    raise ConflictError(
                        f"What is read from documents would close {entry.kind} {entry.name} to "
                        f"everyone else, also on {other.name}. Write it to a new {entry.kind}."
                    )
        closures.close(sql, self._principal, entry, sources)

    def _landing(self, changes: Sequence[Change]) -> AbstractContextManager[sa.Connection]:
        stored = [(c.before, c.after) for c in changes if c.after and c.after.kind in STORED]

        def new_keys(id: str) -> Iterator[str]:
            for before, after in stored:
                if after.id == id:
                    related = before if before and before.id == id else None
                    yield from self._kind(after.kind).new_keys(related, after)

        ids = {after.id for _, after in stored}
        return collection.naming(self._database, self._root, ids, new_keys)

    def _advance(
        self,
        sql: sa.Connection,
        branch: RefInfo,
        id: str,
        changes: Sequence[Change],
        message: str,
        merged: list[graph.Vertex],
    ) -> Commit:
        if len(message) > LONGEST_MESSAGE:
            raise LimitError(f"A commit's message has at most {LONGEST_MESSAGE:,} characters.")
        head = graph.get(sql, branch.commit)
        changed = tree.apply(sql, head.live_tree(), changes)
        added = [change.key for change in changes if not change.before]
        contested = {(other, name) for kind, name in added for other in rivals(kind)}
        holders = State(id, tuple(tree.find(sql, changed, contested) if contested else ()))
        for key in added:
            holders.require_free(*key)
        vertex = graph.add(sql, id, [head, *merged], self._principal.subject, message, changed)
        sql.execute(refs.update().where(refs.c.name == branch.name).values(commit=id))
        return vertex.public()


class DirectCatalog(Catalog):
    """Adds what RPC does not serve: a remote caller cannot claim to have merged."""

    def commit_merge(
        self, target: RefInfo, source: str, changes: Sequence[Change], message: str, *, exact: bool
    ) -> Commit:
        """Land a merge that was planned, authorised and checked against `target`.

        Unless it is `exact`, the target may have moved since, in entries that it leaves alone.
        """
        with self._landing(changes) as sql:
            branch = _ref(sql, target.name, "branch")
            if (exact or branch.protected) and branch != target:  # checks saw the whole state
                raise StaleError(f"{target.name} moved during the merge. Try again.")
            merged = graph.get(sql, source)
            merged.live_tree()
            return self._advance(sql, branch, secrets.token_hex(16), changes, message, [merged])

    is_listed = Catalog._is_listed


def _close_prefixes(sql: sa.Connection, entry: Entry) -> None:
    """A committed prefix gets no more credentials."""
    written = sa.literal(entry.location).contains(open_writes.c.prefix)
    sql.execute(open_writes.delete().where(open_writes.c.id == entry.id, written))


def _ref(sql: sa.Connection, name: str, kind: str | None = None) -> RefInfo:
    row = sql.execute(refs.select().where(refs.c.name == name)).first()
    if row is None:
        raise NotFoundError(f"There is no {kind or 'branch or tag'} {name!r}.")
    if kind and row.kind != kind:
        raise InvalidInputError(f"{name} is a {row.kind}, not a {kind}.")
    return _info(row)


def _info(row: Any) -> RefInfo:
    checks = tuple(row.checks or ())
    return RefInfo(row.name, row.kind, row.commit, row.created_by, row.checks is not None, checks)
