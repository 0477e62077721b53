"""Lazy handles to the bytes of samples, which a pack reads here or on a Ray worker."""

import functools
import os
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import urljoin

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential
from xxhash import xxh3_64_hexdigest

from corrie.errors import AccessDeniedError, LimitError, NotFoundError, UnavailableError
from corrie.host.network import http_client
from corrie.settings import Settings
from corrie.sources import File, Source

if TYPE_CHECKING:
    import httpx

_LARGEST_SPOOLED = 2 * 10**9


@dataclass(frozen=True, slots=True)
class Content:
    """A handle to one field's bytes. `stamp` changes whenever they do; it is empty if unknown."""

    size: int
    stamp: str

    def read(self) -> bytes:
        raise NotImplementedError

    def portable(self, settings: Settings) -> "Content":
        """The same content for a machine that has neither this disk nor these keys."""
        return InlineBytes(self.size, self.stamp, self.read())


@dataclass(frozen=True, slots=True)
class SourceFile(Content):
    source: Source
    file: File

    def read(self) -> bytes:
        with self.source.open(self.file) as stream:
            return stream.read()

    def portable(self, settings: Settings) -> Content:
        if url := self.source.signed_url(self.file, settings):
            return _SignedUrl(self.size, self.stamp, self.source.name + self.file.path, url)
        return Content.portable(self, settings)


@dataclass(frozen=True, slots=True)
class InlineBytes(Content):
    data: bytes = field(repr=False)

    def read(self) -> bytes:
        return self.data


@dataclass(frozen=True, slots=True)
class _SignedUrl(Content):
    """An object behind a signed URL, which opens nothing else."""

    name: str
    url: str = field(repr=False)

    @retry(
        retry=retry_if_exception_type(UnavailableError),
        stop=stop_after_attempt(7),
        wait=wait_exponential(0.1, max=2),
        reraise=True,
    )
    def read(self) -> bytes:
        import httpx

        try:
            with _http(urljoin(self.url, "/")).stream("GET", self.url) as reply:
                data = b"".join(reply.iter_raw())  # as stored, whatever its Content-Encoding
        except httpx.TransportError as error:
            raise UnavailableError(f"A worker cannot reach {self.name}: {error}") from error
        if reply.status_code == 200:
            return data
        kinds = {400: AccessDeniedError, 403: AccessDeniedError, 404: NotFoundError}
        raise kinds.get(reply.status_code, UnavailableError)(
            f"The store answered a worker with {reply.status_code} for {self.name}. "
            "Nothing was packed."
        )


@functools.cache
def _http(origin: str) -> "httpx.Client":
    return http_client(origin, timeout=60)


@dataclass(frozen=True, slots=True)
class Spooled(Content):
    file: IO[bytes]
    start: int

    def read(self) -> bytes:
        return os.pread(self.file.fileno(), self.size, self.start)


class Place(NamedTuple):
    """Where a field's bytes are: in a source's file, or at an offset of the spool.

    Unlike a `Content` it holds nothing open, so it can wait on disk.
    """

    size: int
    stamp: str
    at: File | int


class Spool:
    """A temporary file that holds streamed bytes until they are packed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size, self._flushed = file, 0, 0

    def add(self, data: bytes) -> Place:
        if len(data) > _LARGEST_SPOOLED:
            raise LimitError("A field of over 2 GB can be packed only from a file of its own.")
        start = self._size
        self._size += self._file.write(data)
        return Place(len(data), xxh3_64_hexdigest(data), start)

    def content(self, place: Place, source: Source | None = None) -> Content:
        if not isinstance(place.at, int):
            assert source
            return SourceFile(place.size, place.stamp, source, place.at)
        if self._flushed < self._size:
            self._file.flush()
            self._flushed = self._size
        return Spooled(place.size, place.stamp, self._file, place.at)
