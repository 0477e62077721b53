"""Which rank reads which sample at which step: a pure function, with no I/O.

Samples lie in *blocks*, which are cheap to read whole. An epoch shuffles the blocks, lays them
end to end and cuts that line into *lanes*. Each lane fills its own slots of every global batch,
and shuffles within each block as it goes:

    slot     0 1   2 3   4 5   6 7
    step 0   c c   h h   a a   e e      letters are blocks
    step 1   c c   h h   a f   e e
    step 2   b b   h d   f f   e g
             lane  lane  lane  lane
             rank 0      rank 1

A rank is a range of slots. So global batches do not depend on the number of ranks, and a rank
reads only the blocks of its own lanes.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ORDER_VERSION = 2
"""Saved in every loader state. Any change to the order must raise it. Version 1 has no windows."""

Ints = NDArray[np.int64]
LastBatch = Literal["short", "pad", "drop"]

_BLOCKS, _RUNS, _ROWS, _KEYS, _TAIL = range(5)


def lanes_for(global_batch: int, widest: int = 16) -> int:
    """A number of lanes that the usual numbers of ranks divide, each at most `widest` slots."""
    lanes = 24 if global_batch % 3 == 0 else 16
    while global_batch > widest * lanes:
        lanes *= 2
    return min(lanes, global_batch)


@dataclass(frozen=True)
class Share:
    """What one rank or DataLoader worker reads: its slots, every `stride` steps from `start`."""

    rank: int = 0
    world_size: int = 1
    start: int = 0
    stride: int = 1


@dataclass(frozen=True)
class Piece:
    """Rows of one block, in the order in which a share needs them.

    They fill `slots` of the rank's batch from left to right, at one of its steps after another.
    """

    block: int
    rows: Ints
    slots: range
    step: int
    skip: int
    """How many of the slots the piece before this one has filled at `step`."""

    def places(self, batch_size: int, stride: int) -> Ints:
        """Where each row goes: step × batch size + position in the rank's batch."""
        turns, slots = np.divmod(self.skip + np.arange(len(self.rows)), len(self.slots))
        return (self.step + turns * stride) * batch_size + self.slots.start + slots


@dataclass(frozen=True)
class _Lane:
    number: int
    first_step: int
    slots: range
    runs: Ints
    """One (block, first row, end row) for each stretch of a block that the lane reads."""


@dataclass(frozen=True, eq=False)
class EpochOrder:
    """The sampler: one epoch's order of samples, over blocks of the given `sizes`."""

    sizes: Ints
    global_batch: int
    lanes: int
    seed: int = 0
    epoch: int = 0
    shuffle: bool = True
    sticky: bool = False
    """Keep each lane on the same blocks in every epoch, and shuffle only within the lane."""
    last_batch: LastBatch = "short"
    windows: Ints | None = None
    """For each block, how many rows are shuffled together. A lane takes these windows in turn."""
    has_repeats: bool = False
    """A mixture's epoch may hold a sample many times, each with random numbers of its own."""
    _permutations: dict[int, NDArray[np.int32]] = field(default_factory=dict, init=False)

    @cached_property
    def samples(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def steps(self) -> int:
        """Batches in the epoch: the same for every rank."""
        whole, left = divmod(self.samples, self.global_batch)
        return whole + (left > 0 and self.last_batch != "drop")

    @property
    def dropped(self) -> int:
        """Samples that no rank sees in this epoch."""
        return self.samples % self.global_batch if self.last_batch == "drop" else 0

    def padded(self, world_size: int) -> int:
        """Repeats that fill the last batch, or that leave no rank with an empty one."""
        left = self.samples % self.global_batch
        if not left or self.last_batch == "drop":
            return 0
        return max((self.global_batch if self.last_batch == "pad" else world_size) - left, 0)

    def steps_of(self, share: Share) -> range:
        return range(share.start, self.steps, share.stride)

    def pieces(self, share: Share) -> Iterator[Piece]:
        """What a share reads, sorted by first use. Rows are drawn only as pieces are taken."""
        size = self.global_batch // share.world_size
        mine = range(share.rank * size, (share.rank + 1) * size)
        whole, left = divmod(self.samples, self.global_batch)
        line, tail = self._set_aside(left)
        streams = [
            self._walk(lane, mine, share)
            for lane in self._lanes(line, whole)
            if lane.slots.start < mine.stop and mine.start < lane.slots.stop
        ]
        if self.steps > whole:
            last = self._last_lane(line, tail, whole)
            first = share.rank * len(last.slots) // share.world_size
            end = (share.rank + 1) * len(last.slots) // share.world_size
            streams.append(self._walk(last, range(first, max(end, first + 1)), share))
        return heapq.merge(*streams, key=lambda piece: piece.step)

    def _set_aside(self, left: int) -> tuple[Ints, Ints]:
        """The shuffled blocks as runs, and the `left` samples that fill no whole batch."""
        blocks = np.flatnonzero(self.sizes)
        if self.shuffle:
            blocks = self._random(_BLOCKS, 0 if self.sticky else self.epoch).permutation(blocks)
        line = np.column_stack([blocks, np.zeros_like(blocks), self.sizes[blocks]])
        at = self.samples - left
        if self.shuffle and self.sticky:  # Or the same samples would be dropped in every epoch.
            at = int(self._random(_TAIL, self.epoch).randint(at + 1))
        before, tail, after = _cut(line, [0, at, at + left, self.samples])
        return np.concatenate([before, after]), tail

    def _lanes(self, line: Ints, steps: int) -> Iterator[_Lane]:
        count = min(self.lanes, self.global_batch) if self.shuffle else 1
        edges = [number * self.global_batch // count for number in range(count + 1)]
        for number, runs in enumerate(_cut(line, [edge * steps for edge in edges])):
            if self.shuffle and self.sticky:
                runs = self._random(_RUNS, self.epoch, number).permutation(runs)
            yield _Lane(number, 0, range(edges[number], edges[number + 1]), runs)

    def _last_lane(self, line: Ints, tail: Ints, step: int) -> _Lane:
        width = self.samples % self.global_batch
        if self.last_batch == "pad":
            width = self.global_batch
            rounds = -(-width // self.samples)
            [tail] = _cut(np.concatenate([tail, line] * rounds), [0, width])
        return _Lane(self.lanes, step, range(width), tail)

    def _walk(self, lane: _Lane, mine: range, share: Share) -> Iterator[Piece]:
        """A lane's *cells* are its slots at step 0, then at step 1, and so on: one for each row."""
        width, steps = len(lane.slots), self.steps_of(share)
        low, high = max(lane.slots.start, mine.start), min(lane.slots.stop, mine.stop)
        slots = range(low - mine.start, high - mine.start)
        owned = np.arange(low, high) - lane.slots.start
        end = lane.first_step * width
        for block, first, stop in self._in_windows(lane.runs):
            begin, end = end, end + stop - first
            due = steps[bisect_left(steps, begin // width) : bisect_left(steps, -(-end // width))]
            if not due:
                continue
            rows, cell = self._rows(first, stop, lane.number, begin), begin
            if len(owned) < width or share.stride > 1 or begin < share.start * width:
                cells = (np.arange(due.start, due.stop, due.step)[:, None] * width + owned).ravel()
                cells = cells[slice(*cells.searchsorted([begin, end]))]
                if not len(cells):
                    continue
                rows, cell = rows[cells - begin], int(cells[0])
            yield Piece(block, rows, slots, cell // width, cell % width - int(owned[0]))

    def _in_windows(self, runs: Ints) -> Iterator[tuple[int, int, int]]:
        for block, first, stop in runs.tolist():
            size = stop if self.windows is None else int(self.windows[block])
            edges = [first, *range(first - first % size + size, stop, size), stop]
            yield from ((block, low, high) for low, high in pairwise(edges))

    def _rows(self, first: int, stop: int, *run: int) -> Ints:
        """The rows of a run, shuffled.

        Drawing a permutation takes longer than reading a narrow table's rows. So an epoch draws
        one for each power of two, and each run puts it between two random keys of its own, as in
        the Even-Mansour cipher. Every order of the run's rows is still equally likely.
        """
        if not self.shuffle:
            return np.arange(first, stop)
        size = 1 << (stop - first - 1).bit_length()
        if size not in self._permutations:
            drawn = self._random(_ROWS, self.epoch, size).permutation(size)
            self._permutations[size] = drawn.astype(np.int32)
        turn, mask = self._random(_KEYS, self.epoch, *run).randint(size, size=2).tolist()
        shared = self._permutations[size]
        rows = np.concatenate([shared[size - turn :], shared[: size - turn]])
        rows ^= mask
        return np.add(rows[rows < stop - first], first, dtype=np.int64)

    def _random(self, *purpose: int) -> np.random.RandomState:
        # NumPy promises that RandomState never changes its draws; Generator makes no such promise.
        return np.random.RandomState(np.random.PCG64([*purpose, self.seed]))


def _cut(runs: Ints, edges: list[int]) -> list[Ints]:
    """Lay runs end to end, and give the runs between each pair of neighbouring positions."""
    lengths = runs[:, 2] - runs[:, 1]
    ends = np.cumsum(lengths)
    parts = []
    for low, high in pairwise(edges):
        if low == high:
            parts.append(runs[:0])
            continue
        first, last = np.searchsorted(ends, [low, high - 1], side="right")
        part = runs[first : last + 1].copy()
        part[0, 1] += low - (ends[first] - lengths[first])
        part[-1, 2] -= ends[last] - high
        parts.append(part)
    return parts
