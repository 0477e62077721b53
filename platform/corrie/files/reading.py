"""A file's bytes from the store, checked against its hash."""

import hashlib
import io
from collections.abc import Iterator
from typing import IO, Any

from corrie.errors import CorruptDataError, NotFoundError
from corrie.executors import Executor, Threads
from corrie.files.layout import part_key
from corrie.files.records import PART_BYTES, Record, parts_of
from corrie.storage.store import Store

BLOCK_BYTES = PART_BYTES // 2
_BUFFER_BYTES = PART_BYTES // 4
_AHEAD = Threads(4)


def blocks(store: Store, record: Record) -> Iterator[memoryview]:
    """The whole file, fetched ahead. If it is damaged, an error replaces its last block."""
    file = _Reader(store, record)
    executor = _AHEAD if record.size > BLOCK_BYTES else Executor()
    for start, block in executor.map(file.fetch, range(0, record.size, BLOCK_BYTES), ordered=True):
        file.check(start, block)
        yield block


def open_file(store: Store, record: Record) -> IO[bytes]:
    """A small file is checked at once, and a large one if it is read in order to its end."""
    if record.size <= _BUFFER_BYTES:
        return io.BytesIO(b"".join(blocks(store, record)))
    return io.BufferedReader(_Reader(store, record), _BUFFER_BYTES)


class _Reader(io.RawIOBase):
    def __init__(self, store: Store, record: Record) -> None:
        self._store, self._record, self._parts = store, record, parts_of(*record.content)
        self._position, self._hash, self._hashed = 0, hashlib.sha256(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._record.size)[whence]
        if position < 0:
            raise OSError("A position cannot lie before the start of the file.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if not target or self._position >= self._record.size:
            return 0
        block = self.fetch(self._position, len(target))
        self.check(self._position, block)
        target[: len(block)] = block
        self._position += len(block)
        return len(block)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(PART_BYTES), b""))

    def fetch(self, start: int, most: int = BLOCK_BYTES) -> memoryview:
        """Up to the end of the part in which it starts."""
        index, offset = divmod(start, PART_BYTES)
        part = self._parts[index]
        end = min(offset + most, part.size)
        try:
            block = self._store.get_range(part_key(self._store, part), offset, end)
        except NotFoundError as error:
            raise self._damaged() from error
        if len(block) != end - offset:
            raise self._damaged()
        return block

    def check(self, start: int, block: memoryview) -> None:
        if start <= self._hashed < start + len(block):
            self._hash.update(block[self._hashed - start :])
            self._hashed = start + len(block)
        if self._hashed == self._record.size and self._hash.hexdigest() != self._record.sha256:
            raise self._damaged()

    def _damaged(self) -> CorruptDataError:
        return CorruptDataError(
            f"The bytes of {self._record.path} are missing, or do not have its hash. "
            "Run `corrie fsck`, and restore a backup if the store is damaged."
        )
