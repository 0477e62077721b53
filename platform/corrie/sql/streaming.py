"""A server's result, read while its worker is still writing it.

The rows pass through a file, so that a slow client holds no worker and spends none of its time.
"""

import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from io import BufferedRandom

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.errors import LimitError
from corrie.sql import worker
from corrie.sql.binding import Binder
from corrie.sql.planner import Params
from corrie.sql.rendering import Reply
from corrie.sql.worker_pool import borrow_worker

_POLL_SECONDS = 0.002


def stream(
    checkout: Checkout, query: str, params: Params
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The result's schema and its batches. A query that fails halfway raises, and is never cut."""
    tail = _Tail(checkout, query, params)
    try:
        reader = pa.ipc.open_stream(pa.PythonFile(tail, "r"))
    except BaseException:
        tail.close()
        raise

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from reader
            tail.writing.result()
        finally:
            tail.close()

    return reader.schema, batches()


class _Tail:
    """Starts a query, and reads its file as `tail -f` does."""

    closed = False

    def __init__(self, checkout: Checkout, query: str, params: Params) -> None:
        self._connection = checkout.connection
        self._file: BufferedRandom | None = None
        thread = ThreadPoolExecutor(1)
        self.writing: Future[None] = thread.submit(self._write, checkout, query, params)
        thread.shutdown(wait=False)

    def read(self, size: int) -> bytes:
        return self.read_buffer(size).to_pybytes()

    def read_buffer(self, size: int) -> pa.Buffer:
        """Arrow's allocator reuses its pages, where Python's would fault in new ones."""
        while self._unread() < size and not self.writing.done():
            time.sleep(_POLL_SECONDS)
        self._connection.check_cancelled()
        if self.writing.done():
            self.writing.result()
        buffer = pa.allocate_buffer(size)
        return buffer[: self._file.readinto(buffer) if self._file else 0]

    def close(self) -> None:
        self.writing.add_done_callback(lambda _: self._file.close() if self._file else None)

    def _unread(self) -> int:
        return os.fstat(self._file.fileno()).st_size - self._file.tell() if self._file else 0

    def _write(self, checkout: Checkout, query: str, params: Params) -> None:
        state = checkout.state()
        with borrow_worker(self._connection) as process:
            binder = Binder(self._connection, process.files, process.call)
            statement = binder.bind(query, params, state)
            path = process.files / "reply"
            self._file = path.open("w+b")
            most = process.config.memory_bytes * worker.DISK_PER_MEMORY
            reply = Reply("arrow", state.commit, max_bytes=most)
            if process.call(worker.render, process.config, statement, path, reply).truncated:
                raise LimitError(
                    f"The result is larger than the limit of {most >> 20:,} MiB. Narrow it, or "
                    "read it on your own machine with `Ref.sql`."
                )
