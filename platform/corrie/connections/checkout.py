"""A ref as one caller works on it: reads resolve it, and writes commit to it with retries."""

import copy
import random
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from corrie.access import policy
from corrie.catalog.commits.derivations import Derivation, Read, origins, with_origins
from corrie.catalog.model import Change, Entry, Key, State, require_unprotected
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, NotFoundError, StaleError, UnavailableError
from corrie.kinds import STORED

T = TypeVar("T")
_MOST_RACES = 500


@dataclass(frozen=True)
class _WatchedState(State):
    """A state that records which entries are read, for lineage and for flows."""

    watched: State
    watchers: tuple[Callable[[Entry, str], None], ...]

    def lists(self, entry: Entry) -> bool:
        return self.watched.lists(entry)

    def note(self, entry: Entry, commit: str) -> None:
        for tell in self.watchers:
            tell(entry, commit)


@dataclass
class _Inputs:
    """What one write has read so far, and the commit to which it resolved each source's ref."""

    reads: list[Read] = field(default_factory=list)
    states: dict[str, State] = field(default_factory=dict)


@dataclass
class Transaction:
    """Groups writes into one commit, whose id is `commit` once the block has ended."""

    commit: str | None = None


class Checkout:
    """A connection and a ref name, with the staged changes of an open transaction."""

    def __init__(self, connection: Connection, ref: str, state: State | None = None) -> None:
        """With `state`, reads see exactly that, wherever the ref moves."""
        self.connection = connection
        self.ref = ref
        self._fixed = state
        self._staged: dict[Key, Change] | None = None
        self._derived: list[Derivation] = []
        self._watchers: tuple[Callable[[Entry, str], None], ...] = ()
        self._inputs: _Inputs | None = None
        self._afresh = False

    def state(self) -> State:
        """Resolve the ref. Call it once for each read, and report its commit."""
        state = self._fixed or self.connection.catalog.state(self.ref)
        state = state.with_changes(self._staged) if self._staged else state
        if self._watchers:
            return _WatchedState(state.commit, state.entries, state, self._watchers)
        return state

    def frozen(self) -> "Checkout":
        """A checkout that keeps seeing what this one sees now."""
        state = self.state()
        frozen = Checkout(self.connection, state.commit, state)
        frozen._watchers = self._watchers
        return frozen

    @contextmanager
    def watch(self) -> Iterator[list[Entry]]:
        """Collects the entries that are read through this checkout, or one frozen from it."""
        entries: list[Entry] = []

        def collect(entry: Entry, _commit: str) -> None:
            if entry not in entries:
                entries.append(entry)

        outer = self._watchers
        self._watchers = (*outer, collect)
        try:
            yield entries
        finally:
            self._watchers = outer

    def deriving(self, *, afresh: bool = False) -> "Checkout":
        """This checkout for one write: lineage shows what it reads as the inputs of its commit.

        With `afresh`, the write keeps none of the entry's data, so its earlier inputs end.
        """
        one = copy.copy(self)
        one._afresh = afresh
        if one._inputs is None:
            one._inputs = _Inputs()
            one._watchers = (*self._watchers, one._add_input)
        return one

    def source(self, kind: str, name: str, ref: str | None, path: str) -> Entry:
        """An entry at any ref, of which a write reads `path`. The write resolves a ref once."""
        ref, states = ref or self.ref, (self._inputs or _Inputs()).states
        if ref not in states:
            states[ref] = self.state() if ref == self.ref else self.connection.catalog.state(ref)
        unwatched = State(states[ref].commit, states[ref].entries)  # since only a part is read
        entry = unwatched.require(kind, name)
        self._add_input(entry, unwatched.commit, path)
        return entry

    def note(self, kind: str, name: str) -> None:
        """Tell `watch` of a read that a server resolves."""
        if self._watchers and (state := self.state()).get(kind, name):
            state.require(kind, name)

    @property
    def inputs(self) -> list[Entry]:
        """What a `deriving` checkout has read so far."""
        return [read.entry for read in self._inputs.reads] if self._inputs else []

    @property
    def in_transaction(self) -> bool:
        return self._staged is not None

    def require_writable(self) -> None:
        """Fail before long work, for the reasons that the commit would give after it."""
        policy.require(self.connection.principal, "commit")
        try:
            ref = self.connection.catalog.ref(self.ref)
        except NotFoundError:
            self.connection.catalog.resolve(self.ref)
            ref = None
        if ref is None or ref.kind != "branch":
            raise InvalidInputError(
                f"{self.ref} is not a branch, so it cannot change. Create a branch from it."
            )
        require_unprotected(ref)

    def update(
        self, kind: str, name: str, change: Callable[[Entry | None], Entry | None], message: str
    ) -> str:
        """Replace an entry with `change(entry)`, and return the commit.

        `change` runs again whenever another writer got there first, so it should redo only
        what depends on the entry. Returning the entry unchanged commits nothing.
        """

        def attempt() -> str:
            state = self.state()
            before = state.get(kind, name)
            after = change(before)
            if after == before and not self._gives_first_origin(before):
                return state.commit
            return self.commit([Change(before, after)], message)

        return retry_races(attempt)

    def commit(self, changes: list[Change], message: str) -> str:
        """One compare-and-swap. In a transaction it is staged, and this returns the start."""
        derived: list[Derivation] = []
        traced = [self._traced(change, derived) for change in changes]
        return self.commit_as_is(traced, message, derived)

    def commit_as_is(
        self, changes: list[Change], message: str, derived: Sequence[Derivation] = ()
    ) -> str:
        """As `commit`, for entries that bring their own origins, as those of a revert do."""
        if self._staged is not None:
            after = self.state().with_changes({change.key: change for change in changes})
            for change in filter(lambda change: change.after, changes):
                after.require_free(*change.key)
            self._derived += derived
            for change in changes:
                before = self._staged.pop(change.key, change).before
                if before != change.after:
                    self._staged[change.key] = Change(before, change.after)
            return self.state().commit
        # The nonce makes it safe to ask again when a reply is lost.
        nonce = secrets.token_hex(16)
        patiently = Retrying(
            retry=retry_if_exception_type(UnavailableError),
            stop=stop_after_attempt(5),
            wait=wait_exponential(0.25),
            reraise=True,
        )
        commit = self.connection.catalog.commit
        return patiently(commit, self.ref, changes, message, nonce, tuple(derived)).id

    def atomically(self, work: Callable[["Checkout"], T], message: str | None) -> tuple[T, str]:
        """Make one commit of what `work` writes to the checkout that it is given, and return it.

        Unlike a transaction, it runs again if another writer gets there first, and it can nest.
        """

        def attempt() -> tuple[T, str]:
            state = self.state()
            staging = Checkout(self.connection, self.ref, state)
            staging._staged, staging._watchers = {}, self._watchers
            result = work(staging)
            self.connection.check_cancelled()
            commit = self._commit_staged(staging._staged, staging._derived, message)
            return result, commit or state.commit

        return retry_races(attempt)

    def _commit_staged(
        self, staged: dict[Key, Change], derived: list[Derivation], message: str | None
    ) -> str | None:
        message = message or f"Change {', '.join(name for _, name in sorted(staged))}"
        return self.commit_as_is([*staged.values()], message, derived) if staged else None

    @contextmanager
    def transaction(self, message: str | None = None) -> Iterator[Transaction]:
        if self.in_transaction:
            raise InvalidInputError("Transactions do not nest.")
        self.require_writable()
        staged: dict[Key, Change] = {}
        start, transaction = self.state(), Transaction()
        self._fixed, self._staged, self._derived = start, staged, []
        try:
            yield transaction
        finally:
            self._fixed = self._staged = None
        transaction.commit = self._commit_staged(staged, self._derived, message) or start.commit

    def _add_input(self, entry: Entry, commit: str, path: str = "") -> None:
        staged = (self._staged or {}).get(entry.key)
        read = Read(entry, None if staged and staged.after == entry else commit, path)
        if self._inputs and all((r.entry, r.path) != (entry, path) for r in self._inputs.reads):
            self._inputs.reads.append(read)

    def _gives_first_origin(self, entry: Entry | None) -> bool:
        """The same data, now from the lake, is worth a commit."""
        reads = self._inputs.reads if self._inputs and self._afresh else ()
        return bool(entry and not origins(entry) and any(r.entry.id != entry.id for r in reads))

    def _traced(self, change: Change, derived: list[Derivation]) -> Change:
        """The change with its new version's origins. A new derivation is added to `derived`."""
        before, after = change.before, change.after
        if after is None or after.kind not in STORED:
            return change
        reads = self._inputs.reads if self._inputs else []
        kept = [] if self._afresh else [after, before]
        kept += (read.entry for read in reads)
        earlier = {id for entry in kept if entry and entry.id == after.id for id in origins(entry)}
        if inputs := tuple(read for read in reads if read.entry.id != after.id):
            derived.append(Derivation(secrets.token_hex(16), after, tuple(earlier), inputs))
            earlier = {derived[-1].id}
        return Change(before, with_origins(after, earlier))


def retry_races(attempt: Callable[[], T]) -> T:
    """Run `attempt` until no other writer gets in its way."""
    for lost in range(_MOST_RACES):
        started = time.monotonic()
        try:
            return attempt()
        except StaleError:
            # Pauses scale with the work, so that slow writers spread out as well as quick ones.
            work = time.monotonic() - started
            time.sleep(random.uniform(0, min(work * min(2**lost, 8), 10.0)))
    return attempt()
