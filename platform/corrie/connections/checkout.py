"""A ref as one caller works on it: reads resolve it, and writes commit to it with retries."""

import random
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from corrie.access import policy
from corrie.catalog.model import Change, Entry, Key, State, require_unprotected
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, NotFoundError, StaleError, UnavailableError

T = TypeVar("T")
_MOST_RACES = 500


@dataclass(frozen=True)
class _WatchedState(State):
    """A state that records which entries are read, for lineage and for flows."""

    watched: State
    reads: tuple[list[Entry], ...]

    def lists(self, entry: Entry) -> bool:
        return self.watched.lists(entry)

    def note(self, entry: Entry, commit: str) -> None:
        for entries in self.reads:
            if entry not in entries:
                entries.append(entry)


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
        self._reads: tuple[list[Entry], ...] = ()

    def state(self) -> State:
        """Resolve the ref. Call it once for each read, and report its commit."""
        state = self._fixed or self.connection.catalog.state(self.ref)
        state = state.with_changes(self._staged) if self._staged else state
        if self._reads:
            return _WatchedState(state.commit, state.entries, state, self._reads)
        return state

    def frozen(self) -> "Checkout":
        """A checkout that keeps seeing what this one sees now."""
        state = self.state()
        frozen = Checkout(self.connection, state.commit, state)
        frozen._reads = self._reads
        return frozen

    @contextmanager
    def watch(self) -> Iterator[list[Entry]]:
        """Collects the entries that are read through this checkout, or one frozen from it."""
        outer = self._reads
        self._reads = (*outer, [])
        try:
            yield self._reads[-1]
        finally:
            self._reads = outer

    def note(self, kind: str, name: str) -> None:
        """Tell `watch` of a read that a server resolves."""
        if self._reads and (state := self.state()).get(kind, name):
            state.require(kind, name)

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
            return (
                state.commit if after == before else self.commit([Change(before, after)], message)
            )

        return retry_races(attempt)

    def commit(self, changes: list[Change], message: str) -> str:
        """One compare-and-swap. In a transaction it is staged, and this returns the start."""
        if self._staged is not None:
            after = self.state().with_changes({change.key: change for change in changes})
            for change in filter(lambda change: change.after, changes):
                after.require_free(*change.key)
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
        return patiently(self.connection.catalog.commit, self.ref, changes, message, nonce).id

    @contextmanager
    def transaction(self, message: str | None = None) -> Iterator[Transaction]:
        if self.in_transaction:
            raise InvalidInputError("Transactions do not nest.")
        self.require_writable()
        staged: dict[Key, Change] = {}
        start, transaction = self.state(), Transaction()
        self._fixed, self._staged = start, staged
        try:
            yield transaction
        finally:
            self._fixed = self._staged = None
        message = message or f"Change {', '.join(name for _, name in sorted(staged))}"
        transaction.commit = self.commit([*staged.values()], message) if staged else start.commit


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
