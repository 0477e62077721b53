"""Stores a put's parts, each once, and only those that the store lacks."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Self, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, UnavailableError
from corrie.files.layout import entry_of, part_key
from corrie.files.records import Part
from corrie.files.service import FileSets
from corrie.host.network import http_client
from corrie.storage.inventory import Inventory
from corrie.storage.signing import SignedPut

T = TypeVar("T")
_BATCH_BYTES, _BATCH_FILES, _FEWEST_BATCHES = 4 * 2**20, 32, 16
_PIECE_BYTES = 2**20


class Uploader:
    """For one put, of about `expected` parts. Threads may share it."""

    def __init__(self, connection: Connection, name: str, expected: int) -> None:
        self._name, self._service = name, connection.service(FileSets)
        self._store = connection.storage.reader(entry_of(name))
        self._stored = Inventory(self._store, f"{self._store.prefix}parts/", expected)
        self._taken: set[Part] = set()
        self._lock, self._cleanup = threading.Lock(), ExitStack()
        self._http = None
        if connection.is_remote:
            client = http_client(self._store.credentials.endpoint, timeout=300)
            self._http = self._cleanup.enter_context(client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def store(self, contents: Mapping[Part, bytes]) -> None:
        with self._lock:
            own = contents.keys() - self._taken
            self._taken |= own
        parts = [part for part in own if not self._stored.has(part_key(self._store, part))]
        if not self._http:
            for part in parts:
                self._store.put(part_key(self._store, part), contents[part], whole=True)
        elif parts:
            signed = _patiently(self._service.sign, self._name, parts)
            for part, request in zip(parts, signed, strict=True):
                _patiently(self._send, request, contents[part])

    def _send(self, request: SignedPut, content: bytes) -> None:
        import httpx

        assert self._http
        # In pieces, since httpx copies what is left of one after each write.
        pieces = (content[at : at + _PIECE_BYTES] for at in range(0, len(content), _PIECE_BYTES))
        store = f"The store at {self._store.credentials.endpoint}"
        try:
            reply = self._http.put(request.url, headers=request.headers, content=pieces)
        except httpx.TransportError as error:
            raise UnavailableError(f"{store} cannot be reached ({error}).") from error
        if not reply.is_success and reply.status_code != 412:
            code = reply.text.partition("<Code>")[2].partition("<")[0] or reply.status_code
            failure = AccessDeniedError if reply.status_code == 403 else UnavailableError
            raise failure(f"{store} did not take a part: {code}. Check it with `corrie doctor`.")


def batched(files: Sequence[T], size: Callable[[T], int]) -> Iterable[list[T]]:
    """Small files in groups, so that a thread's turn and a call to the server serve several."""
    return limited(files, size, _BATCH_BYTES, min(_BATCH_FILES, len(files) // _FEWEST_BATCHES + 1))


def limited(
    items: Iterable[T], size: Callable[[T], int], most_bytes: int, most_items: int
) -> Iterator[list[T]]:
    """Groups within both limits. An item that is too large is a group of its own."""
    group: list[T] = []
    filled = 0
    for item in items:
        if group and (filled + size(item) > most_bytes or len(group) == most_items):
            yield group
            group, filled = [], 0
        group.append(item)
        filled += size(item)
    if group:
        yield group


def _patiently(call: Callable[..., T], *arguments: object) -> T:
    retrying = Retrying(
        retry=retry_if_exception_type(UnavailableError),
        stop=stop_after_attempt(7),
        wait=wait_exponential(0.1, max=2),
        reraise=True,
    )
    return retrying(call, *arguments)
