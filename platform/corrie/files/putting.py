"""Reads a source's files, stores their parts, and gives their records."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import ConflictError, InvalidInputError, NotFoundError
from corrie.executors import Threads
from corrie.files.records import PART_BYTES, Part, Record, check_path, check_size
from corrie.files.uploading import Uploader, batched
from corrie.host.progress import progress
from corrie.sources import File, ListOptions, Skipped, Source, open_source
from corrie.sources.bucket import Bucket
from corrie.sources.folder import change_stamp, modified_at

Contents = Mapping[str, bytes | os.PathLike[str] | IO[bytes]]
"""By path in the set: bytes, a file on this machine, or an open binary file that can seek."""

_SMALL_AT_ONCE, _PARTS_AT_ONCE = Threads(12), Threads(4)
_SMALL_BYTES = PART_BYTES // 4


@dataclass(frozen=True)
class Listing:
    """A source's files, by their paths in the set."""

    source: Source
    files: dict[str, File]
    skipped: tuple[Skipped, ...]


def list_source(
    checkout: Checkout, source: str | os.PathLike[str] | Contents, folder: str
) -> Listing:
    """`folder` is where they go: empty, or ending in a slash."""
    if isinstance(source, Mapping):
        opened: Source = _Given(source)
    elif os.path.isfile(path := os.path.expanduser(source)):  # noqa: PTH111, PTH113
        opened = _Given({Path(path).name: Path(path)})
    else:
        # A link must not publish what lies outside a folder that others fill.
        options = ListOptions(links="inside", stamp=change_stamp)
        opened = open_source(source, checkout, options)
    files, skipped = {}, []
    with _reading(opened.name):
        for found in opened.list():
            if isinstance(found, File):
                check_size(found.path, found.size)
                files[check_path(folder + found.path)] = found
            else:
                skipped.append(Skipped(folder + found.path, found.reason))
    if not files and "://" in opened.name:  # a prefix with a typo looks empty
        raise NotFoundError(f"There are no files under {opened.name}.")
    return Listing(opened, files, tuple(skipped))


def store(
    connection: Connection, name: str, listing: Listing, known: Mapping[str, Record]
) -> list[Record]:
    """A record of each file. One whose stamp is that of its `known` record is not read."""
    source, records, unread = listing.source, [], []
    for path, file in listing.files.items():
        if file.stamp and path in known and known[path].stamp == _stamp(source, file):
            records.append(known[path])
        else:
            unread.append((path, file))
    small = [item for item in unread if item[1].size <= _SMALL_BYTES]
    large = [item for item in unread if item[1].size > _SMALL_BYTES]
    parts = sum(file.size // PART_BYTES + 1 for _, file in unread)
    with (
        Uploader(connection, name, parts) as uploader,
        progress("Uploading, in bytes", sum(file.size for _, file in unread)) as advance,
    ):

        def store_small(batch: Sequence[tuple[str, File]]) -> None:
            uploader.store(dict(_parts(source, batch, records.append)))

        for batch, _ in _SMALL_AT_ONCE.map(store_small, batched(small, lambda item: item[1].size)):
            advance(sum(file.size for _, file in batch))
        contents = (dict([content]) for content in _parts(source, large, records.append))
        for content, _ in _PARTS_AT_ONCE.map(uploader.store, contents):
            advance(sum(part.size for part in content))
    return records


def _parts(
    source: Source, files: Sequence[tuple[str, File]], done: Callable[[Record], None]
) -> Iterator[tuple[Part, bytes]]:
    """Each is hashed as it was read, so a file that changes cannot put a wrong name on one."""
    for path, file in files:
        whole, digests = hashlib.sha256(), []
        with _reading(path), _open(source, file) as stream:
            for start in range(0, file.size or 1, PART_BYTES):
                size = min(PART_BYTES, file.size - start)
                content = stream.read(size)
                if len(content) != size or (start + size == file.size and stream.read(1)):
                    raise ConflictError(
                        f"{path} changed while it was read. Nothing was committed. Run it again."
                    )
                whole.update(content)
                digests.append((hashlib.sha256(content) if start else whole).digest())
                yield Part(digests[-1].hex(), size), content
        record = Record(
            path, file.size, whole.hexdigest(), file.modified, stamp=_stamp(source, file)
        )
        done(replace(record, parts=b"".join(digests)) if len(digests) > 1 else record)


@contextmanager
def _open(source: Source, file: File) -> Iterator[IO[bytes]]:
    if file.size <= PART_BYTES or not isinstance(source, Bucket):
        with source.open(file) as stream:
            yield stream
    else:  # it would open the whole object in memory
        with (
            tempfile.TemporaryDirectory() as scratch,
            source.local_path(file, Path(scratch)).open("rb") as stream,
        ):
            yield stream


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failure = NotFoundError if isinstance(error, FileNotFoundError) else InvalidInputError
        raise failure(
            f"Cannot read {error.filename or what}: {error.strerror}. Nothing was committed."
        ) from error


def _stamp(source: Source, file: File) -> str:
    """Hashed, since the source's name is not the readers' to know."""
    state = ascii((source.name, file.path, file.size, file.stamp)).encode()
    return file.stamp and hashlib.sha256(state).hexdigest()[:24]


class _Given(Source):
    """Files that the caller names one by one."""

    name = "the given files"

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def list(self, cursor: str = "") -> Iterator[File]:
        for path, content in self._contents.items():
            if not isinstance(path, str):
                raise InvalidInputError(f"A file's path is text, not {path!r}.")
            if isinstance(content, os.PathLike):
                status = Path(content).stat()
                stamp = change_stamp(status) and f"{status.st_ino}:{change_stamp(status)}"
                yield File(path, status.st_size, stamp, modified_at(status))
            elif isinstance(content, bytes):
                yield File(path, len(content), "", datetime.now(UTC))
            elif hasattr(content, "seek") and not isinstance(content, io.TextIOBase):
                yield File(path, content.seek(0, os.SEEK_END), "", datetime.now(UTC))
            else:
                raise InvalidInputError(f"Give {path} as bytes, a Path or an open binary file.")

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        content = self._contents[file.path]
        if isinstance(content, os.PathLike):
            return Path(content).open("rb")
        if isinstance(content, bytes):
            return io.BytesIO(content)
        content.seek(0)
        return nullcontext(content)
