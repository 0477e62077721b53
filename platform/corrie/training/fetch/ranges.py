"""Range reads that survive slow nodes, restarts and `fork`.

This uses sockets rather than obstore, whose runtime hangs in a forked DataLoader worker and
whose reads cannot be cancelled, resumed or received into a buffer that is used again.
"""

import random
import socket
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

from corrie.errors import AccessDeniedError, CorrieError, CorruptDataError, UnavailableError
from corrie.storage.credentials import Credentials
from corrie.storage.signing import presigned
from corrie.storage.store import Store
from corrie.training.fetch.buffers import BufferPool
from corrie.training.fetch.link import Link, Reply
from corrie.training.telemetry.stats import Meter

_SLOW_AFTER_SECONDS = 1.0
_BENCHED_SECONDS = 5.0
_REFUSALS = 4
"""A store that is starting refuses good keys for a moment, and a replica may lag."""


class StoppedError(Exception):
    """The loop was left, so nobody waits for this read."""


@lru_cache(maxsize=1024)
def _target(keys: Credentials, endpoint: str, key: str, _hour: int) -> SplitResult:
    """Signed once an hour, since an object is read in many ranges."""
    return urlsplit(presigned(keys, endpoint, key))


@dataclass
class _Endpoint:
    url: str
    busy: int = 0
    benched_until: float = 0.0
    seconds: float = 0.0
    """How long its recent reads took."""
    idle: list[Link] = field(default_factory=list)


@dataclass
class _Transfer:
    key: str
    start: int
    buffer: memoryview
    received: int = 0


class RangeReader:
    """Reads byte ranges over kept connections, from whichever endpoint should answer soonest."""

    def __init__(
        self, store: Store, endpoints: Sequence[str], meter: Meter, patience: float
    ) -> None:
        self.buffers = BufferPool()
        self._store = store
        self._endpoints = [_Endpoint(url) for url in endpoints]
        random.shuffle(self._endpoints)  # Or every rank would start on the same node.
        self._meter = meter
        self._patience = patience
        self._lock, self._renewing = threading.Lock(), threading.Lock()
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._stopped = threading.Event()

    def read(self, key: str, start: int, end: int) -> tuple[memoryview, str]:
        """The bytes, and the endpoint that sent the last of them."""
        transfer = _Transfer(key, start, self.buffers.take(end - start))
        began = progressed = time.monotonic()
        failures = refusals = 0
        while True:
            endpoint, received = self._choose(), transfer.received
            try:
                self._attempt(endpoint, transfer, self._allowance() * 2 ** min(failures, 5))
            except (OSError, CorrieError) as error:
                self.bench(endpoint.url)
                if transfer.received > received:
                    progressed = time.monotonic()
                failures += 1
                refusals += isinstance(error, CorrieError) and type(error) is not UnavailableError
                if refusals >= _REFUSALS * len(self._endpoints):
                    raise
                if time.monotonic() - progressed > self._patience:
                    raise UnavailableError(
                        f"The store at {endpoint.url} has not sent {key} for {self._patience:g} s "
                        f"({error}). Check that it runs, then resume from the loader's state."
                    ) from error
            else:
                self._meter.fetched(end - start, time.monotonic() - began)
                return transfer.buffer, endpoint.url
            pause = 0.05 * 2 ** min(failures // len(self._endpoints), 5)
            if self._stopped.wait(random.uniform(pause / 2, pause)):
                raise StoppedError
            self._meter.count("retries")

    def bench(self, url: str) -> None:
        """Prefer the other endpoints for a while."""
        for endpoint in self._endpoints:
            if endpoint.url == url:
                endpoint.benched_until = time.monotonic() + _BENCHED_SECONDS

    def close(self) -> None:
        """End every read at once."""
        with self._lock:
            self._stopped.set()
            for open_socket in self._sockets:
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)
            for endpoint in self._endpoints:
                while endpoint.idle:
                    endpoint.idle.pop().socket.close()

    def _choose(self) -> _Endpoint:
        now = time.monotonic()
        with self._lock:
            best = min(
                self._endpoints,
                key=lambda e: (max(e.benched_until, now), (e.busy + 1) * e.seconds, e.busy),
            )
            best.busy += 1
            return best

    def _allowance(self) -> float:
        """Past this many seconds a read counts as slow, and its rest is asked for again."""
        usual = min((e.seconds for e in self._endpoints if e.seconds), default=0.3)
        return max(_SLOW_AFTER_SECONDS, 10 * usual)

    def _attempt(self, endpoint: _Endpoint, transfer: _Transfer, allowance: float) -> None:
        began, link = time.monotonic(), None
        try:
            with self._renewing:
                keys = self._store.credentials
            url = _target(keys, endpoint.url, transfer.key, int(time.time() // 3600))
            link = self._connect(endpoint, url, allowance)
            first, last = transfer.start + transfer.received, transfer.start + len(transfer.buffer)
            reply = link.get(url, first, last)
            self._check(reply, transfer.key, last - first)
            rest = transfer.buffer[transfer.received :]
            for count in link.receive(reply, rest, began + allowance):
                transfer.received += count
            with self._lock:
                if not self._stopped.is_set() and not reply.is_last:
                    endpoint.idle.append(link)
                    link = None
        finally:
            if link:
                link.socket.close()
            with self._lock:
                endpoint.busy -= 1
                took = time.monotonic() - began
                if transfer.received == len(transfer.buffer):
                    endpoint.seconds += (took - endpoint.seconds) * (0.2 if endpoint.seconds else 1)

    def _connect(self, endpoint: _Endpoint, url: SplitResult, timeout: float) -> Link:
        try:
            link = endpoint.idle.pop()
        except IndexError:
            link = Link(url, min(timeout, 5))
        with self._lock:
            if self._stopped.is_set():
                link.socket.close()
                raise StoppedError
            self._sockets.add(link.socket)
        link.socket.settimeout(timeout)
        return link

    def _check(self, reply: Reply, key: str, size: int) -> None:
        uri = self._store.uri(key)
        if reply.status in (400, 401, 403):
            raise AccessDeniedError(f"The store refused access to {uri} ({reply.status}).")
        if reply.status == 404:
            raise CorruptDataError(f"{uri} is missing from the store. Run `corrie fsck`.")
        if reply.status not in (200, 206, 416):
            raise UnavailableError(f"it answers {reply.line}")
        if reply.status == 416 or reply.length != size:
            raise CorruptDataError(f"{uri} is not the size that was committed. Run `corrie fsck`.")
