"""Memory and file I/O that avoid fresh pages, which cost more than the bytes that fill them."""

import ctypes
import mmap
import os
import sys
import weakref
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

_HUGE_PAGE = 2 * 2**20
_SLAB = 8 * _HUGE_PAGE
_MADV_HUGEPAGE, _MADV_POPULATE_READ = 14, 22


class Buffers:
    """Page-aligned buffers, each used again once nothing refers to it."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[mmap.mmap]] = defaultdict(list)

    def take(self, size: int) -> memoryview:
        if size < _HUGE_PAGE // 2:
            return np.empty(size, np.uint8).data
        # Few sizes, so that buffers fit again. Pages that are never touched take no memory.
        capacity = max(1 << size.bit_length(), _SLAB) if size > _HUGE_PAGE else _HUGE_PAGE
        try:
            slab = self._free[capacity].pop()
        except IndexError:
            slab = mmap.mmap(-1, capacity, access=mmap.ACCESS_COPY)
            if sys.platform == "linux":
                with suppress(OSError):
                    slab.madvise(_MADV_HUGEPAGE, 0, max(size, _SLAB // 2))
        array = np.frombuffer(slab, np.uint8, size)
        weakref.finalize(array, _give_back, weakref.ref(self), slab).atexit = False
        return array.data

    def clear(self) -> None:
        self._free.clear()


def _give_back(pool: "weakref.ref[Buffers]", slab: mmap.mmap) -> None:
    if buffers := pool():
        buffers._free[len(slab)].append(slab)


def map_file(path: Path, start: int, end: int) -> memoryview:
    """A whole file, with the pages from `start` to `end` read in now, while the GIL is free."""
    with pa.memory_map(str(path)) as file:  # Unlike `mmap`, this keeps no file open.
        buffer = file.read_buffer()
    if sys.platform == "linux":
        first = start - start % mmap.PAGESIZE
        span = (
            ctypes.c_void_p(buffer.address + first),
            ctypes.c_size_t(min(end, len(buffer)) - first),
        )
        for advice in (_MADV_HUGEPAGE, _MADV_POPULATE_READ) if first < len(buffer) else ():
            _libc.madvise(*span, advice)
    return np.frombuffer(buffer, np.uint8).data


def write_file(path: Path, content: memoryview, *, direct: bool) -> None:
    """Fill an existing file.

    Direct I/O takes next to no processor time, but leaves the next reader to wait for the disk.
    """
    written = 0
    if direct:
        with suppress(OSError):
            file = os.open(path, os.O_WRONLY | getattr(os, "O_DIRECT", 0))
            try:
                written = os.write(file, content[: len(content) - len(content) % mmap.PAGESIZE])
            finally:
                os.close(file)
    with path.open("r+b") as rest:
        rest.seek(written)
        rest.write(content[written:])


_libc = ctypes.CDLL(None)
