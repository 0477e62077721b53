"""Diff, merge and revert. They run on the server, so that no client can skip a protection."""

from corrie.access import policy
from corrie.catalog.commits import graph, merge
from corrie.catalog.commits.merge import Side
from corrie.catalog.kind import Details, DiffOptions, kind_of
from corrie.catalog.listing import verb_of
from corrie.catalog.model import LONGEST_MESSAGE, SHORT_ID, Change
from corrie.connections.checkout import Checkout, retry_races
from corrie.connections.connection import DirectConnection
from corrie.errors import InvalidInputError
from corrie.kinds import spec_of
from corrie.versioning import checks
from corrie.versioning.changes import Diff, EntryDiff, Merged
from corrie.versioning.choices import Choices
from corrie.versioning.combining import Combiner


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
            bases = graph.merge_bases(sql, [head], [other])
            changes = merge.changes_since(sql, bases, head, other)
        seen = filter(None, map(Combiner(self._connection).seen, changes))
        entries = (self._describe(change, DiffOptions(key, limit)) for change in seen)
        return Diff(bases[0].id, head.id, tuple(entries))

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
        choices = Choices(keep or {}, keep_rows or {}, key, recompute)

        def attempt() -> Merged:
            combiner = Combiner(self._connection)
            proposal = combiner.propose(source, into, expect, expect_target)
            branch = proposal.branch
            if not proposal.sides:
                return Merged(branch.commit, (), dry_run)
            outcome = combiner.merge(proposal, choices, dry_run=dry_run).settled(proposal.what)
            if branch.checks:
                checks.require_passing(self._connection, branch, proposal.result(outcome))
            if dry_run:
                return Merged(branch.commit, outcome.names, dry_run)
            text = message or f"Merge {source} into {into}"
            commit = self._connection.catalog.commit_merge(
                branch, proposal.commit, outcome.changes, text, exact=expect_target is not None
            )
            return Merged(commit.id, outcome.names)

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
                base, source, target = (merge.entries_at(sql, vertex) for vertex in ends)
            short = undone.id[:SHORT_ID]
            what, combiner = f"revert {short}", Combiner(self._connection)
            outcome = combiner.combine((base, source, target), choices, what, head.id, undoing=True)
            if not outcome.settled(what).changes:
                return Merged(head.id, ())
            message = f"Revert {short}: {undone.message}"[:LONGEST_MESSAGE]
            return Merged(checkout.commit_as_is(outcome.changes, message), outcome.names)

        return retry_races(attempt)

    def _describe(self, change: Change, options: DiffOptions) -> EntryDiff:
        kind, name = change.key
        details = Details()
        if spec_of(kind).code:
            details = kind_of(self._connection, kind).diff(change.before, change.after, options)
        verb = verb_of(change.before, change.after)
        return EntryDiff(kind, name, verb, details.lines, details.facts)
