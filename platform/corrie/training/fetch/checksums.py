"""Cuts a fetched range into samples and checks them, with no step of the interpreter for each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

_Ints = NDArray[np.int64]


def slices(content: memoryview, starts: _Ints, sizes: _Ints) -> Iterator[memoryview]:
    return map(content.__getitem__, map(slice, starts.tolist(), (starts + sizes).tolist()))


@dataclass(frozen=True)
class Checksums:
    """Those of the samples in a range, which starts with the first of them."""

    offsets: _Ints
    sizes: _Ints
    expected: NDArray[np.uint64]
    key_at: Callable[[int], str]

    @property
    def cover_every_byte(self) -> bool:
        return bool(self.sizes[:-1].sum() == self.offsets[-1] - self.offsets[0])

    def first_damaged(self, content: memoryview) -> str | None:
        """The key of the first sample that fails."""
        samples = slices(content, self.offsets - self.offsets[0], self.sizes)
        found = np.fromiter(map(xxh3_64_intdigest, samples), np.uint64, len(self.offsets))
        damaged = np.flatnonzero(found != self.expected)
        return self.key_at(int(damaged[0])) if len(damaged) else None
