"""Uploads a checkpoint in parts as it is written, and pauses while a loader waits for data."""

import queue
import threading
import time
from typing import Any, Self

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed
from xxhash import xxh3_64_hexdigest

from corrie.errors import UnavailableError
from corrie.storage.store import Store
from corrie.training.telemetry.stats import meters

PART_BYTES = 16 * 2**20
PATIENCE_SECONDS = 30
_CONNECTIONS = 3


class PartWriter:
    """A file for `torch.save`. Each part is its own object, so keys can be renewed in between."""

    def __init__(self, name: str) -> None:
        self.store: Store
        self.parts: list[tuple[str, str]] = []
        """Each one's name and checksum."""
        self.size = 0
        self.name = name
        self._pending = bytearray()
        self._error: BaseException | None = None
        self._queue: queue.Queue[tuple[str, bytes] | None] = queue.Queue(1)
        # Started now, and not a pool: a script's last save goes on while Python shuts down.
        self._threads = [
            threading.Thread(target=self._upload, name="corrie-upload") for _ in range(_CONNECTIONS)
        ]
        for thread in self._threads:
            thread.start()

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        self.size += len(view)
        while view and not self._error:
            room = PART_BYTES - len(self._pending)
            self._pending += view[:room]
            view = view[room:]
            if len(self._pending) == PART_BYTES:
                self._send()
        return memoryview(data).nbytes

    def flush(self) -> None:
        """Parts leave only when they are full, or at `close`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        """Wait for every part, and raise if one failed."""
        if self._pending:
            self._send()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()
        if self._error:
            raise self._error

    def _send(self) -> None:
        content, self._pending = bytes(self._pending), bytearray()
        self.parts.append((f"{self.name}.{len(self.parts):06d}", xxh3_64_hexdigest(content)))
        self._queue.put((self.parts[-1][0], content))

    def _upload(self) -> None:
        while part := self._queue.get():
            try:
                if not self._error:
                    began = time.monotonic()
                    put(self.store, *part)
                    give_way(min(time.monotonic() - began, 1.0))
            except BaseException as error:
                self._error = error


def put(store: Store, name: str, content: bytes) -> None:
    patiently = Retrying(
        retry=retry_if_exception_type(UnavailableError),
        stop=stop_after_delay(PATIENCE_SECONDS),
        wait=wait_fixed(0.5),
        reraise=True,
    )
    patiently(store.put, store.prefix + name, content)


def give_way(seconds: float) -> None:
    """Pause while training waits for storage, but only this long: uploads keep half of the time."""
    end = time.monotonic() + seconds
    while time.monotonic() < end and any(meter.is_starving for meter in list(meters)):
        time.sleep(0.005)
