"""Combines the entries of a base, a source and a target, with one caller's rights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from corrie.catalog.auth.rights import Access
from corrie.catalog.commits import graph, merge
from corrie.catalog.commits.derivations import merged_origins, with_origins
from corrie.catalog.commits.merge import BothChanged, Entries
from corrie.catalog.kind import EntryConflictError, kind_of
from corrie.catalog.model import MAIN, SHORT_ID, Change, Entry, Key, RefInfo, State
from corrie.connections.connection import DirectConnection
from corrie.errors import (
    AccessDeniedError,
    Conflict,
    ConflictError,
    InvalidInputError,
    MergeConflictError,
)
from corrie.kinds import STORED, spec_of
from corrie.versioning.changes import EntryName
from corrie.versioning.choices import Choices, recomputed

Sides = tuple[Entries, Entries, Entries]
"""The base, the source and the target."""


@dataclass(frozen=True)
class Outcome:
    """The changes to the target and the `names` to report, unless there are `conflicts`."""

    changes: list[Change] = field(default_factory=list)
    names: tuple[EntryName, ...] = ()
    conflicts: dict[Key, EntryConflictError] = field(default_factory=dict)

    def settled(self, what: str) -> Self:
        if not self.conflicts:
            return self
        found = [Conflict(*key, str(error).rstrip(".")) for key, error in self.conflicts.items()]
        raise MergeConflictError(
            f"Cannot {what}: {'; '.join(map(str, found))}. Nothing was changed. "
            f"To choose a side, pass --keep {found[0].name}=source or =target.",
            found,
        )


@dataclass(frozen=True)
class Proposal:
    """A merge of the ref `source`, which is at `commit`. With no `sides`, `branch` has it all."""

    source: str
    commit: str
    branch: RefInfo
    sides: Sides | None

    @property
    def what(self) -> str:
        return f"merge {self.source} into {self.branch.name}"

    def result(self, outcome: Outcome) -> State:
        """What the branch would hold."""
        assert self.sides
        state = State(self.branch.commit, tuple(self.sides[2].values()))
        return state.with_changes({change.key: change for change in outcome.changes})


class Combiner:
    def __init__(self, connection: DirectConnection) -> None:
        self._connection = connection
        with connection.database.read() as sql:
            self._access = Access.load(sql, connection.principal)

    def sees(self, entry: Entry | None) -> bool:
        catalog = self._connection.catalog
        return entry is not None and self._access.may(entry, "read") and catalog.is_listed(entry)

    def seen(self, change: Change) -> Change | None:
        """As much of the change as the caller may know of."""
        sides = [entry if self.sees(entry) else None for entry in (change.before, change.after)]
        return Change(*sides) if any(sides) else None

    def propose(
        self, source: str, into: str, expect: str | None, expect_target: str | None
    ) -> Proposal:
        if source == into:
            raise InvalidInputError(f"{source} cannot be merged into itself. Name another branch.")
        branch = self._connection.catalog.ref(into)
        if branch.kind != "branch":
            raise InvalidInputError(f"{into} is a tag, so nothing can be merged into it.")
        with self._connection.database.read() as sql:
            theirs, ours = graph.resolve(sql, source), graph.get(sql, branch.commit)
            _require_at(source, theirs, expect)
            _require_at(into, ours, expect_target)
            bases = graph.merge_bases(sql, [theirs], [ours])
            if bases[0].id == theirs.id:
                return Proposal(source, theirs.id, branch, None)
            heads = merge.entries_at(sql, theirs), merge.entries_at(sql, ours)
            return Proposal(source, theirs.id, branch, (merge.base_entries(sql, bases), *heads))

    def merge(self, proposal: Proposal, choices: Choices, *, dry_run: bool) -> Outcome:
        assert proposal.sides
        branch = proposal.branch
        return self.combine(
            proposal.sides,
            choices,
            proposal.what,
            branch.commit,
            # Checks and features need the combined data, even in a dry run.
            dry_run=dry_run and not branch.checks and not choices.recompute,
            # Catching up with main publishes nothing, so it needs no right to its tables.
            catching_up=proposal.source == MAIN and not choices.keep and not branch.protected,
        )

    def combine(
        self,
        sides: Sides,
        choices: Choices,
        what: str,
        head: str,
        *,
        dry_run: bool = False,
        catching_up: bool = False,
        undoing: bool = False,
    ) -> Outcome:
        """A `dry_run` stores nothing, and so recomputes nothing."""
        access = self._access

        def is_known(key: Key) -> bool:
            return any(self.sees(side.get(key)) for side in sides[1:])

        base, source, target = sides
        plan = merge.plan(base, source, target, choices.keep, is_known)
        choices.check([key for key in source.keys() | target.keys() if is_known(key)])
        taken = [] if catching_up else [change.key for change in plan.take]
        changes, conflicts = list(plan.take), _by_key(plan.conflicts)
        disputed = [*(both.target.key for both in plan.combine), *conflicts]
        for key in taken + disputed:
            involved = [side.get(key) for side in (sides if key in disputed else sides[1:])]
            for entry in (e for e in involved if e and not access.may(e, "write")):
                if is_known(key):
                    access.require(entry, "write")
                raise _closed(what)
        for both in plan.combine:
            try:
                entry = self.combined(both, choices, dry_run=dry_run or bool(conflicts))
            except EntryConflictError as error:
                conflicts[both.target.key] = error
            else:
                changes.append(Change(both.target, entry))
        if not all(map(is_known, conflicts)):
            raise _closed(what)
        if conflicts:
            return Outcome(conflicts=conflicts)
        if not (catching_up or access.principal.is_admin):
            for key in (key for key in taken + disputed if key[0] in STORED):
                was = None if base.get(key) is merge.AMBIGUOUS else base.get(key)
                # A side that is taken whole replaces all of the target's.
                start = target.get(key) if key in taken else was
                kind_of(self._connection, key[0]).authorize(
                    Change(start, source.get(key)), undoing=undoing or start != was
                )
        if choices.recompute and not dry_run:
            try:
                changes = recomputed(self._connection, access, head, source, target, changes)
            except MergeConflictError as error:
                return Outcome(conflicts=_by_key(error.conflicts))
        names = sorted(EntryName(*change.key) for change in changes if is_known(change.key))
        return Outcome(changes, tuple(names))

    def combined(self, both: BothChanged, choices: Choices, *, dry_run: bool) -> Entry:
        if not spec_of(both.target.kind).code:
            return both.target
        kind = kind_of(self._connection, both.target.kind).merging_with(choices.of(both.target))
        sides = both.base, both.source, both.target
        return with_origins(kind.merge(*sides, dry_run=dry_run), merged_origins(*sides))


def _by_key(conflicts: Sequence[Conflict]) -> dict[Key, EntryConflictError]:
    return {(each.kind, each.name): EntryConflictError(each.cause) for each in conflicts}


def _closed(what: str) -> AccessDeniedError:
    return AccessDeniedError(
        f"Cannot {what}: that would change something that you may not read. Ask an admin."
    )


def _require_at(ref: str, head: graph.Vertex, expected: str | None) -> None:
    if expected is None:
        return
    if not graph.ID_START.fullmatch(expected):
        raise InvalidInputError(f"Expect a commit's id, or its first 7 digits, not {expected!r}.")
    if not head.id.startswith(expected):
        raise ConflictError(
            f"{ref} is at {head.id[:SHORT_ID]} now, not at {expected[:SHORT_ID]}. "
            "Nothing was merged. Review it again."
        )
