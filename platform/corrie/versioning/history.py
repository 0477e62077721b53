"""Diff, merge and revert. They run on the server, so that no client can skip a protection."""

from collections.abc import Sequence

from corrie.access import policy
from corrie.catalog.auth.rights import Access
from corrie.catalog.commits import graph, merge
from corrie.catalog.commits.derivations import merged_origins, with_origins
from corrie.catalog.commits.merge import BothChanged, Entries, Side
from corrie.catalog.kind import Details, DiffOptions, EntryConflictError, kind_of
from corrie.catalog.model import LONGEST_MESSAGE, MAIN, SHORT_ID, Change, Entry, Key, State
from corrie.connections.checkout import Checkout, retry_races
from corrie.connections.connection import DirectConnection
from corrie.errors import (
    AccessDeniedError,
    Conflict,
    ConflictError,
    InvalidInputError,
    MergeConflictError,
)
from corrie.kinds import STORED, spec_of
from corrie.versioning import checks
from corrie.versioning.changes import Diff, EntryDiff, EntryName, Merged
from corrie.versioning.choices import Choices, recomputed


class History:
    """Comparing and combining refs."""

    def __init__(self, connection: DirectConnection) -> None:
        self._connection = connection
        self._caller = connection.principal

    def diff(self, ref: str, against: str, key: tuple[str, ...] = (), limit: int = 20) -> Diff:
        """What `ref` changed since it parted from `against`."""
        if not 0 <= limit <= 10_000:
            raise InvalidInputError("limit must be from 0 to 10,000.")
        with self._connection.database.read() as sql:
            head, other = graph.resolve(sql, ref), graph.resolve(sql, against)
            base = graph.merge_bases(sql, [head], [other])[0]
            before, after = merge.entries_at(sql, base), merge.entries_at(sql, head)
            access = Access.load(sql, self._caller)
        seen = (
            [
                entry if self._sees(access, entry) else None
                for entry in (before.get(at), after.get(at))
            ]
            for at in sorted(before.keys() | after.keys())
            if before.get(at) != after.get(at)
        )
        entries = (
            self._describe(Change(*sides), DiffOptions(key, limit)) for sides in seen if any(sides)
        )
        return Diff(base.id, head.id, tuple(entries))

    def merge(
        self,
        source: str,
        into: str,
        keep: dict[str, Side] | None = None,
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
        expect_target: str | None = None,
        keep_rows: dict[str, Side] | None = None,
        key: tuple[str, ...] = (),
        recompute: bool = False,
    ) -> Merged:
        """Bring `source`'s changes to the branch `into`, in one commit or not at all.

        `expect` and `expect_target` are the commits that the two must still be at.
        """
        policy.require(self._caller, "merge")
        if source == into:
            raise InvalidInputError(f"{source} cannot be merged into itself. Name another branch.")

        def attempt() -> Merged:
            branch = self._connection.catalog.ref(into)
            if branch.kind != "branch":
                raise InvalidInputError(f"{into} is a tag, so nothing can be merged into it.")
            with self._connection.database.read() as sql:
                theirs, ours = graph.resolve(sql, source), graph.get(sql, branch.commit)
                _require_at(source, theirs, expect)
                _require_at(into, ours, expect_target)
                bases = graph.merge_bases(sql, [theirs], [ours])
                if bases[0].id == theirs.id:
                    return Merged(ours.id, (), dry_run)
                target = merge.entries_at(sql, ours)
                sides = merge.base_entries(sql, bases), merge.entries_at(sql, theirs), target
            changes, names = self._combine(
                sides,
                Choices(keep or {}, keep_rows or {}, key, recompute),
                f"merge {source} into {into}",
                ours.id,
                # Checks and features need the combined data, even in a dry run.
                dry_run=dry_run and not branch.checks and not recompute,
                # Catching up with main publishes nothing, so it needs no right to its tables.
                catching_up=source == MAIN and not keep and not branch.protected,
            )
            if branch.checks:
                state = State(ours.id, tuple(target.values()))
                merged = state.with_changes({change.key: change for change in changes})
                checks.require_passing(self._connection, branch, merged)
            if dry_run:
                return Merged(ours.id, names, dry_run)
            text = message or f"Merge {source} into {into}"
            commit = self._connection.catalog.commit_merge(
                branch, theirs.id, changes, text, exact=expect_target is not None
            )
            return Merged(commit.id, names)

        return retry_races(attempt)

    def revert(
        self,
        branch: str,
        commit: str,
        keep: dict[str, Side] | None = None,
        keep_rows: dict[str, Side] | None = None,
        key: tuple[str, ...] = (),
        recompute: bool = False,
    ) -> Merged:
        """Add a commit that undoes an earlier one."""
        checkout = Checkout(self._connection, branch)
        checkout.require_writable()
        choices = Choices(keep or {}, keep_rows or {}, key, recompute)

        def attempt() -> Merged:
            with self._connection.database.read() as sql:
                undone, head = graph.resolve(sql, commit), graph.resolve(sql, branch)
                if not undone.parents or graph.merge_bases(sql, [undone], [head]) != [undone]:
                    raise InvalidInputError(f"{commit} is no change in the history of {branch}.")
                # Undoing is merging the commit's parent, with the commit itself as the base.
                ends = undone, graph.get(sql, undone.parents[0]), head
                sides = [merge.entries_at(sql, vertex) for vertex in ends]
            short = undone.id[:SHORT_ID]
            changes, names = self._combine(sides, choices, f"revert {short}", head.id, undoing=True)
            if not changes:
                return Merged(head.id, ())
            message = f"Revert {short}: {undone.message}"[:LONGEST_MESSAGE]
            return Merged(checkout.commit_as_is(changes, message), names)

        return retry_races(attempt)

    def _describe(self, change: Change, options: DiffOptions) -> EntryDiff:
        kind, name = change.key
        details = Details()
        if spec_of(kind).code:
            details = kind_of(self._connection, kind).diff(change.before, change.after, options)
        if change.before and change.after:
            return EntryDiff(kind, name, "changed", details.lines, details.facts)
        return EntryDiff(
            kind, name, "added" if change.after else "removed", details.lines, details.facts
        )

    def _sees(self, access: Access, entry: Entry | None) -> bool:
        catalog = self._connection.catalog
        return entry is not None and access.may(entry, "read") and catalog.is_listed(entry)

    def _combine(
        self,
        sides: Sequence[Entries],
        choices: Choices,
        what: str,
        head: str,
        *,
        dry_run: bool = False,
        catching_up: bool = False,
        undoing: bool = False,
    ) -> tuple[list[Change], tuple[EntryName, ...]]:
        """`sides` are base, source and target. Returns the changes, and the names to report."""
        with self._connection.database.read() as sql:
            access = Access.load(sql, self._caller)

        def is_known(key: Key) -> bool:
            return any(self._sees(access, side.get(key)) for side in sides[1:])

        base, source, target = sides
        plan = merge.plan(base, source, target, choices.keep, is_known)
        choices.check([key for key in source.keys() | target.keys() if is_known(key)])
        taken = [] if catching_up else [change.key for change in plan.take]
        disputed = [both.target.key for both in plan.combine]
        disputed += [(conflict.kind, conflict.name) for conflict in plan.conflicts]
        for key in taken + disputed:
            involved = [side.get(key) for side in (sides if key in disputed else sides[1:])]
            for entry in (e for e in involved if e and not access.may(e, "write")):
                if is_known(key):
                    access.require(entry, "write")
                raise _closed(what)
        changes, conflicts = list(plan.take), list(plan.conflicts)
        for both in plan.combine:
            try:
                entry = self._combined(both, choices, dry_run=dry_run or bool(conflicts))
            except EntryConflictError as error:
                conflicts.append(Conflict(*both.target.key, str(error).rstrip(".")))
            else:
                changes.append(Change(both.target, entry))
        if not all(is_known((conflict.kind, conflict.name)) for conflict in conflicts):
            raise _closed(what)
        if conflicts:
            raise _refusal(what, conflicts)
        if not (catching_up or self._caller.is_admin):
            for key in (key for key in taken + disputed if key[0] in STORED):
                was = None if base.get(key) is merge.AMBIGUOUS else base.get(key)
                # A side that is taken whole replaces all of the target's.
                start = target.get(key) if key in taken else was
                kind_of(self._connection, key[0]).authorize(
                    Change(start, source.get(key)), undoing=undoing or start != was
                )
        if choices.recompute:
            try:
                changes = recomputed(self._connection, access, head, source, target, changes)
            except MergeConflictError as error:
                raise _refusal(what, error.conflicts) from error
        return changes, tuple(sorted(EntryName(*c.key) for c in changes if is_known(c.key)))

    def _combined(self, both: BothChanged, choices: Choices, *, dry_run: bool) -> Entry:
        if not spec_of(both.target.kind).code:
            return both.target
        kind = kind_of(self._connection, both.target.kind).merging_with(choices.of(both.target))
        sides = both.base, both.source, both.target
        return with_origins(kind.merge(*sides, dry_run=dry_run), merged_origins(*sides))


def _refusal(what: str, conflicts: Sequence[Conflict]) -> MergeConflictError:
    return MergeConflictError(
        f"Cannot {what}: {'; '.join(map(str, conflicts))}. Nothing was changed. "
        f"To choose a side, pass --keep {conflicts[0].name}=source or =target.",
        conflicts,
    )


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
