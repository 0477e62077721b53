"""One version of a sorted map: read it, compare it with another, and derive the next."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, pairwise, takewhile
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from corrie.errors import AccessDeniedError, CorruptDataError, InvalidInputError
from corrie.executors import Executor, Threads
from corrie.sortedmap import canonical, comparing, ranges
from corrie.sortedmap.comparing import Difference, key_at, position
from corrie.sortedmap.ranges import Range, RangeWriter, Row
from corrie.storage.store import Store, is_readable

_AT_ONCE = Threads(4)
_EDITS_AT_ONCE = 8192

Edit = tuple[str, Row | None]
"""A key and its new row, or None to remove it."""


@dataclass(frozen=True)
class SortedMap:
    """Immutable rows in order of their first column, which is text and unique.

    Other columns may be numbers, booleans, times, text, bytes, and lists or structs of those.
    """

    store: Store
    schema: pa.Schema
    ranges: tuple[Range, ...] = ()
    mean_rows: int | None = None
    """In a range, for a map that is read whole more often than it is changed."""

    @classmethod
    def open(cls, store: Store, schema: pa.Schema, root: str) -> Self:
        return cls(store, schema, ranges.read_root(store, root))

    def save(self, root: str) -> None:
        ranges.write_root(self.store, root, self.ranges)

    @property
    def count(self) -> int:
        return sum(range.rows for range in self.ranges)

    def get(self, keys: Iterable[str]) -> pa.Table:
        """The rows of those keys that are there, in order."""
        wanted = {
            self.ranges[index]: inside
            for index, some in groupby(sorted(keys), self._index)
            if index < len(self.ranges)
            and (inside := [key for key in some if key >= self.ranges[index].first])
        }
        found = (
            rows.filter(pc.is_in(rows.column(0).cast(pa.binary()), pa.array(map(_bytes, some))))
            for rows, some in zip(self.read([*wanted]), wanted.values(), strict=True)
        )
        return pa.concat_tables([self.schema.empty_table(), *found])

    def scan(self, prefix: str = "", after: str = "") -> Iterator[pa.Table]:
        """The rows whose keys start with `prefix` and come after `after`, a range at a time."""
        for rows in self.read(self.overlapping(prefix, after)):
            rows = rows[position(rows, after, after=True) :] if after else rows
            rows = rows.filter(pc.starts_with(rows.column(0), _bytes(prefix))) if prefix else rows
            if rows:
                yield rows

    def overlapping(self, prefix: str = "", after: str = "") -> list[Range]:
        """The ranges that `scan` reads."""
        later = self.ranges[self._index(max(prefix, after)) :]
        return list(takewhile(lambda range: range.first[: len(prefix)] <= prefix, later))

    def read(self, chosen: Sequence[Range]) -> Iterator[pa.Table]:
        """The rows of each of these ranges. A reader that stops at the first fetches no other."""
        for executor, some in ((Executor(), chosen[:2]), (_AT_ONCE, chosen[2:])):
            for _, rows in executor.map(self._rows, some, ordered=True):
                yield rows

    def diff(self, after: "SortedMap") -> Iterator[Difference]:
        """What turns this map into `after`, by key."""
        shared = {r.digest for r in self.ranges} & {r.digest for r in after.ranges}
        old, new = ([r for r in side.ranges if r.digest not in shared] for side in (self, after))
        return comparing.diff(self.read(old), after.read(new))

    def apply(self, edits: Iterable[Edit], writer: RangeWriter) -> Self:
        """The map after these edits, which come in order of key, and each key once.

        They are streamed, so memory does not grow with their number.
        """

        def stored(piece: Range | pa.Table) -> Range:
            if isinstance(piece, Range):
                return piece
            index = self._index(key_at(piece, 0))
            return writer.write(piece, self.ranges[index : index + 1])

        made: list[Range] = []
        for is_kept, pieces in groupby(self._pieces(edits), lambda p: isinstance(p, Range)):
            if is_kept:
                made += map(stored, pieces)
            else:
                made += (range for _, range in _AT_ONCE.map(stored, pieces, ordered=True))
        return replace(self, ranges=tuple(made))

    def validate(self, prefix: str, trusted: Collection[Range]) -> None:
        """Check a map that a client wrote.

        Its ranges that are not `trusted` must lie under `prefix`, and be what the root says.
        """
        new = [range for range in self.ranges if range not in trusted]
        if not all(range.key.startswith(prefix) and is_readable(range.key) for range in new):
            raise AccessDeniedError("Its list names an object that is not its own.")
        if any(left.last >= right.first for left, right in pairwise(self.ranges)):
            raise InvalidInputError("Its list is out of order.")
        for range in new:
            self._check(range)

    def _check(self, range: Range) -> None:
        try:
            rows = ranges.fetch(self.store, range, self.schema)
        except CorruptDataError as error:
            raise InvalidInputError(f"{range.key} is missing, or not what was listed.") from error
        keys = rows.column(0).to_pylist()
        is_sorted = None not in keys and all(left < right for left, right in pairwise(keys))
        if not (keys and is_sorted and (keys[0], keys[-1], len(keys)) == range[:3]):
            raise InvalidInputError(f"{range.key} is out of order, or not what was listed.")

    def _pieces(self, edits: Iterable[Edit]) -> Iterator[Range | pa.Table]:
        """The new map: ranges that stay, and the rows of each one that must be written."""
        tail, passed = self.schema.empty_table(), 0

        def cut(rows: pa.Table) -> Iterator[pa.Table]:
            nonlocal tail
            tail = pa.concat_tables([tail, rows])
            ends = [0, *canonical.cuts(tail, self.mean_rows)]
            yield from (tail[start:end] for start, end in pairwise(ends))
            tail = tail[ends[-1] :]

        last = max(len(self.ranges) - 1, 0)  # it takes the keys past the end too
        groups = groupby(_in_order(edits), lambda edit: min(self._index(edit[0]), last))
        for index, group in chain(groups, [(last + 1, iter(()))]):
            for range in self.ranges[passed:index]:
                # Where a range has lost its end, its rows run on into the next.
                yield from cut(self._rows(range)) if tail else [range]
            rows = self._rows(self.ranges[index]) if index < len(self.ranges) else tail[:0]
            while batch := dict(islice(group, _EDITS_AT_ONCE)):
                reached = position(rows, next(reversed(batch)), after=True)
                yield from cut(self._edited(rows[:reached], batch))
                rows = rows[reached:]
            yield from cut(rows) if rows else ()
            passed = index + 1
        if tail:
            yield tail

    def _edited(self, rows: pa.Table, edits: dict[str, Row | None]) -> pa.Table:
        kept = rows.filter(pc.invert(pc.is_in(rows.column(0), pa.array(edits, pa.string()))))
        name = self.schema.names[0]
        new = [row | {name: key} for key, row in edits.items() if row is not None]
        return pa.concat_tables([kept, pa.Table.from_pylist(new, self.schema)]).sort_by(name)

    def _rows(self, range: Range) -> pa.Table:
        return ranges.read(self.store, range, self.schema)

    def _index(self, key: str) -> int:
        """Of the first range that does not end before `key`."""
        return bisect_left(self.ranges, key, key=lambda range: range.last)


def _bytes(key: str) -> bytes:
    """A caller may ask for text that is no Unicode, and so no key."""
    return key.encode(errors="surrogatepass")


def _in_order(edits: Iterable[Edit]) -> Iterator[Edit]:
    last = None
    for edit in edits:
        if last is not None and edit[0] <= last:
            raise ValueError("Edits must come in order of key, and each key once.")
        last = edit[0]
        yield edit
