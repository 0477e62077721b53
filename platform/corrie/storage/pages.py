"""Memory-mapped reads, which save the page faults of a fresh buffer."""

import ctypes
import mmap
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

MADV_HUGEPAGE, _MADV_POPULATE_READ = 14, 22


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
        for advice in (MADV_HUGEPAGE, _MADV_POPULATE_READ) if first < len(buffer) else ():
            _libc.madvise(*span, advice)
    return np.frombuffer(buffer, np.uint8).data


_libc = ctypes.CDLL(None)
