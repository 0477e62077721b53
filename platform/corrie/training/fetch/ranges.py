"""Range reads that survive slow nodes, restarts and `fork`.

This uses `http.client` rather than obstore, whose runtime hangs in a forked DataLoader worker and
whose reads cannot be cancelled, resumed or received into a buffer that is used again.
"""

import http.client
import random
import socket
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult, urlsplit

from corrie.errors import AccessDeniedError, CorrieError, CorruptDataError, UnavailableError
from corrie.storage.credentials import Credentials
from corrie.storage.signing import presigned
from corrie.storage.store import Store
from corrie.training.fetch.buffers import BufferPool
from corrie.training.telemetry.stats import Meter

_SLOW_AFTER_SECONDS = 1.0
_BENCHED_SECONDS = 5.0
_LOW_WATER = 2**21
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
    idle: list[http.client.HTTPConnection] = field(default_factory=list)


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
            except (OSError, http.client.HTTPException, CorrieError) as error:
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
                    endpoint.idle.pop().close()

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
        began, connection = time.monotonic(), None
        try:
            with self._renewing:
                keys = self._store.credentials
            url = _target(keys, endpoint.url, transfer.key, int(time.time() // 3600))
            connection = self._connect(endpoint, url.scheme, url.netloc, allowance)
            link = connection.sock  # The connection forgets it if the reply says it is the last.
            first, last = transfer.start + transfer.received, transfer.start + len(transfer.buffer)
            headers = {"Range": f"bytes={first}-{last - 1}"}
            connection.request("GET", f"{url.path}?{url.query}", headers=headers)
            with connection.getresponse() as response:
                self._check(response, transfer.key, first, last)
                _receive(transfer, response.fp, link, began + allowance)
            with self._lock:
                if not self._stopped.is_set() and connection.sock:
                    endpoint.idle.append(connection)
                    connection = None
        finally:
            if connection:
                connection.close()
            with self._lock:
                endpoint.busy -= 1
                took = time.monotonic() - began
                if transfer.received == len(transfer.buffer):
                    endpoint.seconds += (took - endpoint.seconds) * (0.2 if endpoint.seconds else 1)

    def _connect(
        self, endpoint: _Endpoint, scheme: str, address: str, timeout: float
    ) -> http.client.HTTPConnection:
        try:
            connection = endpoint.idle.pop()
        except IndexError:
            kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
            connection = kind(address, timeout=min(timeout, 5))
            connection.connect()
        with self._lock:
            if self._stopped.is_set():
                connection.close()
                raise StoppedError
            self._sockets.add(connection.sock)
        connection.sock.settimeout(timeout)
        return connection

    def _check(self, response: http.client.HTTPResponse, key: str, first: int, last: int) -> None:
        uri = self._store.uri(key)
        if response.status in (400, 401, 403):
            raise AccessDeniedError(f"The store refused access to {uri} ({response.status}).")
        if response.status == 404:
            raise CorruptDataError(f"{uri} is missing from the store. Run `corrie fsck`.")
        if response.status not in (200, 206, 416):
            raise UnavailableError(f"it answers {response.status} {response.reason}")
        if response.status == 416 or response.length != last - first:
            raise CorruptDataError(f"{uri} is not the size that was committed. Run `corrie fsck`.")


def _receive(transfer: _Transfer, body: Any, link: socket.socket, deadline: float) -> None:
    """Fill the buffer, in large steps: waking a thread for each packet costs more than copying it.

    The mark at which the socket wakes us rises with what has come, so that a slow link still
    makes progress. It stays below what is left, since some of that may be buffered here already.
    """
    before, mark = transfer.received, 1
    while left := len(transfer.buffer) - transfer.received:
        if time.monotonic() > deadline:
            raise TimeoutError("the read is too slow")
        if (wanted := max(1, min(transfer.received - before, _LOW_WATER, left - 2**16))) != mark:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, mark := wanted)
        if not (count := body.readinto1(transfer.buffer[transfer.received :])):
            raise ConnectionError("the connection was closed")
        transfer.received += count
    if mark > 1:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
