"""Splits and filters of a dataset, kept as conditions so that they apply at any commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from corrie.errors import InvalidInputError

_POSITIONS = 2**64


def position(key: str) -> int:
    """Where a key falls among all keys.

    Packing sorts by this and a split is a range of it, so a split is read in long stretches,
    and a sample stays in its split whatever else is added.
    """
    return xxh3_64_intdigest(key.encode())


@dataclass(frozen=True)
class View:
    """A subset of a dataset: the samples that meet every condition."""

    span: tuple[int, int] = (0, _POSITIONS)
    globs: tuple[str, ...] = ()
    keys: frozenset[str] | None = None
    labels: frozenset[float] | None = None
    conditions: tuple[str, ...] = ()
    """SQL, over the columns of `samples()`."""

    def split(self, shares: Mapping[str, float]) -> dict[str, tuple[int, int]]:
        """Divide this view's span."""
        if not shares or min(shares.values()) <= 0 or abs(sum(shares.values()) - 1) > 1e-6:
            raise InvalidInputError("Give shares that add up to 1: split(train=0.9, val=0.1).")
        low, high = self.span
        inner = np.cumsum(list(shares.values()))[:-1]
        edges = [low, *(low + int((high - low) * share) for share in inner), high]
        return {name: (edges[n], edges[n + 1]) for n, name in enumerate(shares)}

    def select(self, index: pa.Table, meets: Callable[[pa.Table, str], Any]) -> pa.Table:
        """`meets` tells which rows of an index meet a condition."""
        if self.labels is not None:
            wanted = pa.array(self.labels, pa.float64())
            index = index.filter(pc.is_in(index["label"].cast(pa.float64(), False), wanted))
        if self.keys is not None:
            index = index.filter(pc.is_in(index["key"], pa.array(self.keys, pa.large_string())))
        if self.globs or self.span != View.span:
            index = index.filter(pa.array(map(self._has, index["key"].to_pylist()), pa.bool_()))
        for condition in self.conditions:
            index = index.filter(meets(index, condition))
        return index.combine_chunks()

    def _has(self, key: str) -> bool:
        low, high = self.span
        return low <= position(key) < high and all(fnmatchcase(key, glob) for glob in self.globs)


def label_numbers(labels: Iterable[str | float], classes: Sequence[str]) -> list[float]:
    """Class names as their ids. Numbers are ids already."""
    ids = {name: number for number, name in enumerate(classes)}
    if unknown := sorted(label for label in labels if isinstance(label, str) and label not in ids):
        known = ", ".join(classes[:20]) if classes else "none: its labels are numbers"
        raise InvalidInputError(f"There is no class {unknown[0]!r}. The dataset has {known}.")
    return [ids[label] if isinstance(label, str) else float(label) for label in labels]
