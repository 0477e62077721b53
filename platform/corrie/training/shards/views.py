"""Splits and filters of a dataset, kept as conditions so that they apply at any commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from corrie.connections.selections import HASHES, divide, split_name
from corrie.errors import InvalidInputError

_MOST_LISTED = 100


def position(key: str) -> int:
    """Where a key falls among all keys.

    Packing sorts by this and a split is a range of it, so a split is read in long stretches,
    and a sample stays in its split whatever else is added.
    """
    return xxh3_64_intdigest(key.encode())


@dataclass(frozen=True)
class View:
    """A subset of a dataset: the samples that meet every condition."""

    span: tuple[int, int] = (0, HASHES)
    globs: tuple[str, ...] = ()
    keys: frozenset[str] | None = None
    labels: frozenset[float] | None = None
    conditions: tuple[str, ...] = ()
    """SQL, over the columns of `samples()`."""
    split: str = field(default="", compare=False)
    """What the user called `span`."""

    def divided(self, shares: Mapping[str, float]) -> dict[str, "View"]:
        return {
            name: replace(self, span=span, split=split_name(name, shares, self.split))
            for name, span in divide(self.span, shares).items()
        }

    def filter(self, classes: Sequence[str]) -> str:
        """All conditions but the span, in the SQL of `where`. Many keys are only counted."""
        terms = [f"key GLOB {_quoted(glob)}" for glob in self.globs]
        if self.keys is not None:
            terms.append(f"key IN ({_listed(sorted(map(_quoted, self.keys)), 'keys')})")
        if self.labels is not None:
            names: dict[float, str] = dict(enumerate(map(_quoted, classes)))
            labels = [names.get(n) or str(n).removesuffix(".0") for n in sorted(self.labels)]
            terms.append(f"label IN ({_listed(labels, 'labels')})")
        if len(terms) + len(self.conditions) == 1:
            return "".join((*terms, *self.conditions))
        # A line's end closes a comment in a condition.
        ends = {each: "\n" * ("--" in each) for each in self.conditions}
        return " AND ".join((*terms, *(f"({each}{end})" for each, end in ends.items())))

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


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _listed(values: list[str], noun: str) -> str:
    text = ", ".join(values)
    if len(values) <= _MOST_LISTED:
        return text or "NULL"
    return f"{len(values):,} {noun} with the hash {position(text):016x}"


def label_numbers(labels: Iterable[str | float], classes: Sequence[str]) -> list[float]:
    """Class names as their ids. Numbers are ids already."""
    ids = {name: number for number, name in enumerate(classes)}
    if unknown := sorted(label for label in labels if isinstance(label, str) and label not in ids):
        known = ", ".join(classes[:20]) if classes else "none: its labels are numbers"
        raise InvalidInputError(f"There is no class {unknown[0]!r}. The dataset has {known}.")
    return [ids[label] if isinstance(label, str) else float(label) for label in labels]
