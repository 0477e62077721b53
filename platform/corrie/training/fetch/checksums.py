"""Cuts a fetched range into samples and checks them, with no step of the interpreter for each."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

_Ints = NDArray[np.int64]


def slices(content: memoryview, starts: _Ints, sizes: _Ints) -> Iterator[memoryview]:
    return map(content.__getitem__, map(slice, starts.tolist(), (starts + sizes).tolist()))


def first_damaged(
    content: memoryview, offsets: _Ints, sizes: _Ints, checksums: NDArray[np.uint64]
) -> int | None:
    """The position of the first sample that fails its checksum. `content` starts with the first."""
    samples = slices(content, offsets - offsets[0], sizes)
    found = np.fromiter(map(xxh3_64_intdigest, samples), np.uint64, len(offsets))
    damaged = np.flatnonzero(found != checksums)
    return int(damaged[0]) if len(damaged) else None
