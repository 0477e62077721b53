"""Takes a long row group a window at a time. Parquet can only be decoded from a group's start."""

import threading
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa


class Windows:
    """A stream of rows, cut into windows that several threads take in any order.

    Windows are reserved in ascending order. Those that nobody has reserved are dropped.
    """

    def __init__(self, stream: Iterator[pa.Table], size: int) -> None:
        self._windows = enumerate(_cut(stream, size))
        self._reserved: dict[int, pa.Table | None] = {}
        self._last = -1
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def is_ahead(self, number: int) -> bool:
        return number > self._last

    def reserve(self, number: int) -> Callable[[], pa.Table]:
        """What gives that window, once."""
        self._last, self._reserved[number] = number, None
        return partial(self._take, number)

    def _take(self, number: int) -> pa.Table:
        with self._lock:
            while (window := self._reserved[number]) is None:
                self._advance()
            del self._reserved[number]
            return window

    def _advance(self) -> None:
        if self._failure:
            raise self._failure
        try:
            reached, rows = next(self._windows)
        except Exception as error:  # Every thread that waits for the stream must hear of it.
            self._failure = error
            raise
        if reached in self._reserved:
            self._reserved[reached] = rows


def _cut(stream: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    left: pa.Table | None = None
    for rows in stream:
        left = pa.concat_tables([left, rows]) if left else rows
        while len(left) >= size:
            yield left.slice(0, size)
            left = left.slice(size)
    if left:
        yield left
