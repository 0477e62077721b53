"""Which rows or samples of an entry a run reads. Loaders say so, and lineage keeps it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from itertools import accumulate

from corrie.errors import InvalidInputError

HASHES = 2**64
"""A split is a range of these."""


@dataclass(frozen=True, order=True)
class Selection:
    """The part of a table or dataset that a run read. With no `split` or `filter`, it is all.

    `split` is such as `train of train=0.9, val=0.1`, and `filter` is a condition in SQL.
    """

    kind: str
    name: str
    commit: str
    split: str = ""
    filter: str = ""

    def __str__(self) -> str:
        parts = (self.split and f"split {self.split}", self.filter and f"where {self.filter}")
        return f"{self.name}: {'; '.join(filter(None, parts)) or 'all'}"


_FIELDS = [field.name for field in fields(Selection)]
_watchers: ContextVar[tuple[set[Selection], ...]] = ContextVar("selections", default=())


@contextmanager
def watch() -> Iterator[set[Selection]]:
    """Collects what this thread starts to read inside the block."""
    seen: set[Selection] = set()
    outer = _watchers.get()
    _watchers.set((*outer, seen))
    try:
        yield seen
    finally:
        _watchers.set(outer)


def note(*selections: Selection) -> None:
    for seen in _watchers.get():
        seen.update(selections)


def found_in(state: object) -> set[Selection]:
    """Those of every loader whose `state_dict()` lies somewhere in a checkpoint's state."""
    if isinstance(state, Mapping):
        if all(isinstance(state.get(name), str) for name in (*_FIELDS, "fingerprint")):
            return {Selection(*(state[name] for name in _FIELDS))}
        state = list(state.values())
    return set().union(*map(found_in, state)) if isinstance(state, list | tuple) else set()


def divide(span: tuple[int, int], shares: Mapping[str, float]) -> dict[str, tuple[int, int]]:
    """A range of hashes, cut into consecutive ones."""
    if not shares or min(shares.values()) <= 0 or not abs(sum(shares.values()) - 1) <= 1e-6:
        raise InvalidInputError("Give shares that add up to 1: split(train=0.9, val=0.1).")
    low, high = span
    *inner, _ = accumulate(shares.values())
    edges = [low, *(low + int((high - low) * share) for share in inner), high]
    return {name: (edges[n], edges[n + 1]) for n, name in enumerate(shares)}


def split_name(name: str, shares: Mapping[str, float], within: str = "") -> str:
    """A `Selection.split`, which tells how to make the split again."""
    own = f"{name} of {', '.join(f'{each}={share}' for each, share in shares.items())}"
    return f"{within}, then {own}" if within else own
