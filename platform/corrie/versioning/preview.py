"""What a merge would do: its conflicts, each with the ways out that work, or else its checks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from corrie.access import policy
from corrie.catalog.commits.merge import Side
from corrie.catalog.kind import EntryConflictError
from corrie.catalog.listing import Clashes
from corrie.catalog.model import Key
from corrie.connections.connection import DirectConnection
from corrie.errors import AccessDeniedError
from corrie.versioning import checks
from corrie.versioning.changes import EntryName
from corrie.versioning.checks import CheckResult
from corrie.versioning.choices import Choices
from corrie.versioning.combining import Combiner, Proposal

_SIDES: tuple[Side, Side] = ("source", "target")


@dataclass(frozen=True)
class WayOut:
    """The `option` of a merge that settles a conflict, for a `side`, perhaps with `recompute`."""

    option: Literal["recompute", "keep_rows", "keep"]
    side: Side | None = None
    recompute: bool = False


@dataclass(frozen=True)
class OpenConflict:
    """Each of the `ways` was tried with the caller's rights. Those that drop least come first."""

    kind: str
    name: str
    cause: str
    clashes: Clashes | None
    ways: tuple[WayOut, ...]


@dataclass(frozen=True)
class Preview:
    """Until the `conflicts` are settled there is no result, so no `entries` and no `checks`."""

    entries: tuple[EntryName, ...] = ()
    conflicts: tuple[OpenConflict, ...] = ()
    checks: tuple[CheckResult, ...] = ()


def preview(
    connection: DirectConnection,
    source: str,
    into: str,
    choices: Choices,
    expect: str | None = None,
    expect_target: str | None = None,
) -> Preview:
    """A dry run that reports all it finds, where `History.merge` refuses at the first fault."""
    policy.require(connection.principal, "merge")
    combiner = Combiner(connection)
    proposal = combiner.propose(source, into, expect, expect_target)
    if not proposal.sides:
        return Preview()
    outcome = combiner.merge(proposal, choices, dry_run=True)
    if outcome.conflicts:
        trials = (_Trials(combiner, proposal, choices, key) for key in sorted(outcome.conflicts))
        return Preview(conflicts=tuple(t.explain(outcome.conflicts[t.key]) for t in trials))
    results = checks.run(connection, proposal.branch, proposal.result(outcome))
    return Preview(outcome.names, checks=tuple(results))


@dataclass(frozen=True)
class _Trials:
    """Dry runs of the merge of one entry alone."""

    combiner: Combiner
    proposal: Proposal
    choices: Choices
    key: Key

    def explain(self, error: EntryConflictError) -> OpenConflict:
        clashes, recompute = error.clashes, self.choices.recompute
        ways = []
        if self.key[0] == "table" and not clashes and not recompute:
            # Rows may clash behind a feature's conflict.
            if left := self._left(recomputing := WayOut("recompute", recompute=True)):
                clashes = left.clashes
                recompute = bool(clashes)
            else:
                ways.append(recomputing)
        ways += (way for way in self._sided(clashes, recompute) if not self._left(way))
        return OpenConflict(*self.key, error.cause.rstrip("."), clashes, tuple(ways))

    def _sided(self, clashes: Clashes | None, recompute: bool) -> Iterator[WayOut]:
        if clashes:
            yield from (WayOut("keep_rows", side, recompute) for side in _SIDES)
        yield from (WayOut("keep", side) for side in _SIDES)

    def _left(self, way: WayOut) -> EntryConflictError | None:
        """What still stands in the merge's way."""
        assert self.proposal.sides
        *others, target = self.proposal.sides
        rest = {key: entry for key, entry in target.items() if key != self.key}
        base, source = (rest | ({self.key: s[self.key]} if self.key in s else {}) for s in others)
        choices = Choices(key=self.choices.key, recompute=way.recompute)
        if way.side:
            sided = {":".join(self.key): way.side}
            is_whole = way.option == "keep"
            choices = (
                replace(choices, keep=sided) if is_whole else replace(choices, keep_rows=sided)
            )
        what, head = self.proposal.what, self.proposal.branch.commit
        try:
            tried = self.combiner.combine((base, source, target), choices, what, head, dry_run=True)
        except AccessDeniedError as refusal:
            return EntryConflictError(str(refusal))
        return tried.conflicts.get(self.key)
