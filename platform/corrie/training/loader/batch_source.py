"""The interface between the loader and what it reads: a packed dataset or a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from corrie.catalog.model import Entry
from corrie.storage.store import Store
from corrie.training.fetch.checksums import Checksums
from corrie.training.fetch.prefetch import Prefetcher, Read
from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.order import ORDER_VERSION, EpochOrder, Ints, Share

Batch = dict[str, Any]
"""Columns of equal length: lists or arrays."""
Batches = Callable[[], Iterator[Batch]]
"""Begins a loop."""
BatchGroup = Iterable[Batch]
"""Batches that are ready together. Handing small ones between threads singly would be slow."""
Prefetch = Callable[[Iterable[Read[Any]]], Prefetcher[Any]]

_SMALL_GAP = 32 * 2**10
_WASTE = 0.15


@dataclass(frozen=True)
class ByteRange:
    """A range of an object that one request reads, and how to verify it."""

    key: str
    start: int
    end: int
    check: Checksums | None = None


def coalesce(starts: Ints, ends: Ints) -> list[slice]:
    """Group sorted ranges into reads, bridging small gaps and others while they waste little."""
    gaps = starts[1:] - ends[:-1]
    if not (gaps > _SMALL_GAP).any():
        return [slice(0, len(starts))]
    by_size = np.argsort(gaps, kind="stable")
    affordable = np.cumsum(gaps[by_size]) <= _WASTE * (ends - starts).sum()
    cuts = np.sort(by_size[~affordable & (gaps[by_size] > _SMALL_GAP)]) + 1
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(starts)])]


class BatchSource(Protocol):
    """Samples in blocks, read as batches. It is to the loader what PyTorch's `Dataset` is."""

    entry: Entry
    commit: str
    split: str
    filter: str
    """How the samples were chosen: see `Selection`."""
    store: Store
    sizes: Ints
    """Samples in each block."""
    reopen: "Callable[[str], BatchSource]"
    """The same choice of samples at another commit."""
    layout: Mapping[str, object]
    """What two sources must have alike to share a batch, under the name that an error gives it:
    the fields, the classes, the length of sequences, the tokenizer."""

    @property
    def fingerprint(self) -> str:
        """Changes when the samples or their stored order do."""

    def lanes(self, global_batch: int) -> int: ...

    def windows(self, global_batch: int, lanes: int | None) -> tuple[int, Ints] | None:
        """Lanes and `EpochOrder.windows`, where whole blocks would take too much memory."""

    def byte_ranges(self) -> Iterator[ByteRange]:
        """Everything that an epoch may read, sorted within each object."""

    def batch_groups(
        self, order: EpochOrder, share: Share, reader: CachedReader, prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        """A share's batches, in order."""


def order_of(
    source: BatchSource,
    version: int = ORDER_VERSION,
    *,
    global_batch: int,
    lanes: int | None,
    shuffle: bool,
    **rest: Any,
) -> EpochOrder:
    """A source's order, in the lanes and windows that suit it."""
    lanes = lanes if shuffle else 1
    windowed = source.windows(global_batch, lanes) if version > 1 else None
    lanes, windows = windowed or (lanes or source.lanes(global_batch), None)
    return EpochOrder(source.sizes, global_batch, lanes, shuffle=shuffle, windows=windows, **rest)
