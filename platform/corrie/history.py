"""Diff, merge and revert. They run beside the catalog, where protection can be enforced."""

from typing import Protocol

from corrie import checks
from corrie.access import policy
from corrie.catalog import graph, merge, rights
from corrie.catalog.kind import Details, DiffOptions, EntryConflictError
from corrie.catalog.merge import BothChanged, Plan, Side
from corrie.catalog.model import MAIN, SHORT_ID, Change, Entry, State
from corrie.changes import Diff, EntryDiff, EntryName, Merged
from corrie.checkout import Checkout, retry_races
from corrie.connection import DirectConnection
from corrie.errors import (
    Conflict,
    InvalidInputError,
    MergeConflictError,
)
from corrie.kinds import STORED, kind_of


class History(Protocol):
    """Comparing and combining refs."""

    def diff(self, ref: str, against: str, key: tuple[str, ...] = (), limit: int = 20) -> Diff:
        """What `ref` changed since it parted from `against`."""

    def merge(
        self,
        source: str,
        into: str,
        keep: dict[str, Side] | None = None,
        message: str | None = None,
        dry_run: bool = False,
    ) -> Merged:
        """Bring `source`'s changes to the branch `into`, in one commit or not at all."""

    def revert(self, branch: str, commit: str, keep: dict[str, Side] | None = None) -> Merged:
        """Add a commit that undoes an earlier one."""


class DirectHistory:
    def __init__(self, connection: DirectConnection) -> None:
        self._connection = connection
        self._caller = connection.principal

    def diff(self, ref: str, against: str, key: tuple[str, ...] = (), limit: int = 20) -> Diff:
        if not 0 <= limit <= 10_000:
            raise InvalidInputError("limit must be from 0 to 10,000.")
        with self._connection.database.read() as sql:
            head, other = graph.resolve(sql, ref), graph.resolve(sql, against)
            base = graph.merge_bases(sql, [head], [other])[0]
            before, after = merge.entries_at(sql, base), merge.entries_at(sql, head)
            grants = rights.all_grants(sql)
        entries = (
            self._describe(Change(before.get(at), after.get(at)), DiffOptions(key, limit))
            for at in sorted(before.keys() | after.keys())
            if before.get(at) != after.get(at)
            and policy.may_access(self._caller, *at, "read", grants)
        )
        return Diff(base.id, head.id, tuple(entries))

    def merge(
        self,
        source: str,
        into: str,
        keep: dict[str, Side] | None = None,
        message: str | None = None,
        dry_run: bool = False,
    ) -> Merged:
        policy.require(self._caller, "merge")
        if source == into:
            raise InvalidInputError(f"{source} cannot be merged into itself. Name another branch.")

        def attempt() -> Merged:
            branch = self._connection.catalog.ref(into)
            if branch.kind != "branch":
                raise InvalidInputError(f"{into} is a tag, so nothing can be merged into it.")
            with self._connection.database.read() as sql:
                theirs, ours = graph.resolve(sql, source), graph.get(sql, branch.commit)
                bases = graph.merge_bases(sql, [theirs], [ours])
                if bases[0].id == theirs.id:
                    return Merged(ours.id, (), dry_run)
                target = merge.entries_at(sql, ours)
                sides = merge.base_entries(sql, bases), merge.entries_at(sql, theirs), target
            changes = self._combine(
                merge.plan(*sides, keep or {}),
                f"merge {source} into {into}",
                # Checks need the combined data, even in a dry run.
                dry_run=dry_run and not branch.checks,
                # Catching up with main publishes nothing, so it needs no right to its tables.
                catching_up=source == MAIN and not keep and not branch.protected,
            )
            if branch.checks:
                state = State(ours.id, tuple(target.values()))
                merged = state.with_changes({change.key: change for change in changes})
                checks.require_passing(self._connection, branch, merged)
            if dry_run:
                return Merged(ours.id, _names(changes), dry_run)
            text = message or f"Merge {source} into {into}"
            commit = self._connection.catalog.commit_merge(branch, theirs.id, changes, text)
            return Merged(commit.id, _names(changes))

        return retry_races(attempt)

    def revert(self, branch: str, commit: str, keep: dict[str, Side] | None = None) -> Merged:
        checkout = Checkout(self._connection, branch)
        checkout.require_writable()

        def attempt() -> Merged:
            with self._connection.database.read() as sql:
                undone, head = graph.resolve(sql, commit), graph.resolve(sql, branch)
                if not undone.parents or graph.merge_bases(sql, [undone], [head]) != [undone]:
                    raise InvalidInputError(f"{commit} is no change in the history of {branch}.")
                # Undoing is merging the commit's parent, with the commit itself as the base.
                ends = undone, graph.get(sql, undone.parents[0]), head
                base, source, target = (merge.entries_at(sql, vertex) for vertex in ends)
            short = undone.id[:SHORT_ID]
            changes = self._combine(merge.plan(base, source, target, keep or {}), f"revert {short}")
            if not changes:
                return Merged(head.id, ())
            message = f"Revert {short}: {undone.message}"
            return Merged(checkout.commit(changes, message), _names(changes))

        return retry_races(attempt)

    def _describe(self, change: Change, options: DiffOptions) -> EntryDiff:
        kind, name = change.key
        details = Details()
        if kind in STORED:
            details = kind_of(self._connection, kind).diff(change.before, change.after, options)
        if change.before and change.after:
            return EntryDiff(kind, name, "changed", details.lines, details.facts)
        return EntryDiff(
            kind, name, "added" if change.after else "removed", details.lines, details.facts
        )

    def _combine(
        self, plan: Plan, what: str, *, dry_run: bool = False, catching_up: bool = False
    ) -> list[Change]:
        with self._connection.database.read() as sql:
            grants = rights.all_grants(sql)
        taken = [] if catching_up else [change.key for change in plan.take]
        for key in taken + [both.target.key for both in plan.combine]:
            policy.require_access(self._caller, *key, "write", grants)
        changes, conflicts = list(plan.take), list(plan.conflicts)
        for both in plan.combine:
            try:
                entry = self._combined(both, dry_run=dry_run or bool(conflicts))
            except EntryConflictError as error:
                conflicts.append(Conflict(*both.target.key, str(error).rstrip(".")))
            else:
                changes.append(Change(both.target, entry))
        if conflicts:
            raise MergeConflictError(
                f"Cannot {what}: {'; '.join(map(str, conflicts))}. Nothing was changed. "
                f"To choose a side, pass --keep {conflicts[0].name}=source or =target.",
                conflicts,
            )
        return changes

    def _combined(self, both: BothChanged, *, dry_run: bool) -> Entry:
        if both.target.kind not in STORED:
            return both.target
        kind = kind_of(self._connection, both.target.kind)
        return kind.merge(both.base, both.source, both.target, dry_run=dry_run)


def _names(changes: list[Change]) -> tuple[EntryName, ...]:
    return tuple(sorted(EntryName(*change.key) for change in changes))
