"""Reads a mixture: each source as an endless stream, and batches drawn from those streams."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from corrie.errors import InvalidInputError
from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.batch_source import Batch, BatchGroup, BatchSource, Prefetch, order_of
from corrie.training.loader.epoch import Fetcher
from corrie.training.loader.order import EpochOrder, Ints, Share
from corrie.training.mixing.schedule import Schedule
from corrie.training.telemetry.stats import Meter

SOURCE = "source"
"""The column that says which source each sample is from."""

_Sample = tuple[Batch, int]
_Read = Callable[[EpochOrder, Share], Iterator[BatchGroup]]


@dataclass(frozen=True)
class MixedBatches:
    """What `run_epoch` needs of a `BatchSource`. An epoch goes on where the one before ended."""

    parts: Sequence[BatchSource]
    weights: tuple[float, ...]
    lanes: int | None

    def batch_groups(
        self, order: EpochOrder, share: Share, readers: Sequence[CachedReader], prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        size, before = order.global_batch // share.world_size, order.epoch * order.steps
        mine = slice(share.rank * size, (share.rank + 1) * size)
        schedule = Schedule(self.weights, order.global_batch, order.seed)
        drawn = schedule.drawn(before + share.start)[:, mine]
        streams = [
            _Stream(
                partial(part.batch_groups, reader=reader, prefetch=prefetch),
                self._first_pass(number, order),
                Share(share.rank, share.world_size),
                drawn[number],
            )
            for number, (part, reader) in enumerate(zip(self.parts, readers, strict=True))
        ]
        for step in range(share.start, order.steps):
            sources = schedule.sources(before + step)[mine]
            samples = [streams[source].take(slot) for slot, source in enumerate(sources.tolist())]
            if step in order.steps_of(share):  # The rest are other DataLoader workers' steps.
                yield [self._joined(samples, sources)]

    def _first_pass(self, number: int, order: EpochOrder) -> EpochOrder:
        return order_of(
            self.parts[number],
            global_batch=order.global_batch,
            lanes=self.lanes,
            seed=xxh3_64_intdigest(f"{order.seed} {number}".encode()),
            shuffle=order.shuffle,
            sticky=order.sticky,
        )

    def _joined(self, samples: list[_Sample], sources: Ints) -> Batch:
        first, joined = samples[0][0], {}
        if SOURCE in first:
            raise InvalidInputError(f"A mixture adds the column {SOURCE}, which its data has too.")
        for name, column in first.items():
            values = [batch[name][row] for batch, row in samples]
            joined[name] = np.array(values) if _stack(column, values) else values
        return joined | {SOURCE: sources}


def _stack(column: Any, values: list[Any]) -> bool:
    """Stored arrays may agree in shape here and not in their own batches, or the other way."""
    if not isinstance(column, np.ndarray) and not isinstance(values[0], np.ndarray):
        return False
    return len({getattr(value, "shape", None) for value in values}) == 1


class _Stream:
    """One source's samples for each of a rank's slots: pass after pass, each in a new order.

    The samples of a pass that fill no whole global batch go to the next slots in turn. So a pass
    has every sample exactly once, and no slot gets more than one sample ahead of another.
    """

    def __init__(self, read: _Read, order: EpochOrder, share: Share, drawn: Ints) -> None:
        self._read, self._order, self._share = read, order, share
        self._slots = share.rank * len(drawn) + np.arange(len(drawn))
        self._whole, self._left = divmod(order.samples, order.global_batch)
        first = int(drawn.min()) * order.global_batch // order.samples
        within = drawn + (self._slots - first * order.samples) // order.global_batch
        start = min(int(within.min()), self._whole)
        # Where the slots resume at different places, those that are ahead pass over a few samples.
        self._skips: list[int] = (within - start).tolist()
        self._queues: list[deque[_Sample]] = [deque() for _ in drawn]
        self._arrivals = chain(
            self._pass(first, start), chain.from_iterable(map(self._pass, count(first + 1)))
        )

    def take(self, slot: int) -> _Sample:
        while not self._queues[slot]:
            to, sample = next(self._arrivals)
            if self._skips[to]:
                self._skips[to] -= 1
            else:
                self._queues[to].append(sample)
        return self._queues[slot].popleft()

    def _pass(self, number: int, start: int = 0) -> Iterator[tuple[int, _Sample]]:
        size, order = len(self._slots), replace(self._order, epoch=number, last_batch="drop")
        if start < self._whole:
            for batch in chain.from_iterable(self._read(order, replace(self._share, start=start))):
                yield from ((slot, (batch, slot)) for slot in range(size))
        # Padded, the last batch is the same on any number of ranks. This rank's slots are due
        # samples from at most two ranks' parts of it.
        places = (self._slots - number * order.samples) % order.global_batch
        due = np.flatnonzero(places < self._left)
        ranks, rows = np.divmod(places[due], size)
        for rank in np.unique(ranks).tolist():
            share = replace(self._share, rank=rank, start=self._whole)
            [[batch]] = self._read(replace(order, last_batch="pad"), share)
            here = ranks == rank
            for slot, row in zip(due[here].tolist(), rows[here].tolist(), strict=True):
                yield slot, (batch, row)


class MixedFetcher:
    """A `Fetcher` for each source, since each has its own credentials. They share threads."""

    def __init__(self, fetchers: Sequence[Fetcher]) -> None:
        self._fetchers = fetchers
        self.options, self.budget = fetchers[0].options, fetchers[0].budget // len(fetchers)

    @contextmanager
    def reading(self, source: MixedBatches, meter: Meter) -> Iterator[tuple[Any, ...]]:
        with ExitStack() as stack:
            opened = [
                stack.enter_context(fetcher.reading(part, meter))
                for fetcher, part in zip(self._fetchers, source.parts, strict=True)
            ]
            # The first one's pools, which are shut down last, once every reader is closed.
            yield [reader for reader, *_ in opened], *opened[0][1:]
