"""Diff and three-way merge of sorted rows. Pure functions."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from corrie.sortedmap.ranges import Row

_FEW = 32


class Difference(NamedTuple):
    """One key's row in two versions. None is no row."""

    key: str
    before: Row | None
    after: Row | None


def diff(before: Iterable[pa.Table], after: Iterable[pa.Table]) -> Iterator[Difference]:
    """The differences, by key, between two streams of sorted rows."""
    olds, news = iter(before), iter(after)
    old = new = None
    while True:
        old, new = old or next(olds, None), new or next(news, None)
        if not old or not new:
            break
        last = min(key_at(old, -1), key_at(new, -1))
        i, j = position(old, last, after=True), position(new, last, after=True)
        yield from _bisected(old[:i], new[:j])
        old, new = old[i:], new[j:]
    while old or new:
        yield from _row_by_row(old, new)
        old, new = next(olds, None), next(news, None)


def merge(
    source: Iterable[Difference], target: Iterable[Difference], same: Callable[[Row, Row], bool]
) -> Iterator[tuple[Difference, bool]]:
    """The source's changes that the target lacks, each with whether the two conflict.

    Both are diffs from one base. Rows that are the `same` differ only in bookkeeping.
    """

    def equal(a: Row | None, b: Row | None) -> bool:
        return same(a, b) if a and b else a is b

    others = (change for change in target if not equal(change.before, change.after))
    ours = next(others, None)
    for theirs in source:
        while ours and ours.key < theirs.key:
            ours = next(others, None)
        if equal(theirs.before, theirs.after):
            continue
        if not ours or ours.key != theirs.key:
            yield theirs, False
        elif not equal(theirs.after, ours.after):
            yield theirs, True


def key_at(rows: pa.Table, index: int) -> str:
    return rows.column(0)[index].as_py()


def position(rows: pa.Table, key: str, *, after: bool = False) -> int:
    """Where `key` is or belongs. Python's order of strings is that of their UTF-8 bytes."""
    return (bisect_right if after else bisect_left)(rows.column(0), key, key=lambda k: k.as_py())


def _bisected(old: pa.Table, new: pa.Table) -> Iterator[Difference]:
    """Arrow compares long runs of equal rows, so Python sees only the few around a change."""
    if old.equals(new):
        return
    if min(len(old), len(new)) <= _FEW:
        yield from _row_by_row(old, new)
        return
    middle = len(old) // 2
    split = position(new, key_at(old, middle))
    yield from _bisected(old[:middle], new[:split])
    yield from _bisected(old[middle:], new[split:])


def _row_by_row(old: pa.Table | None, new: pa.Table | None) -> Iterator[Difference]:
    before, after = (
        {row[rows.column_names[0]]: row for row in rows.to_pylist()} if rows else {}
        for rows in (old, new)
    )
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            yield Difference(key, before.get(key), after.get(key))
