"""One version of a set of files, open for reading, on a direct or a remote connection."""

import sys
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.errors import NotFoundError
from corrie.files import reading
from corrie.files.layout import part_key
from corrie.files.records import SCHEMA, SHOWN, Record, check_text, parts_of
from corrie.files.service import FileSets
from corrie.sortedmap import SortedMap
from corrie.storage.signing import presigned

_LAST_CHARACTER = chr(sys.maxunicode)


class Version:
    """An erasure changes what an entry holds, so open one for each read and cache none."""

    def __init__(self, connection: Connection, entry: Entry) -> None:
        self._connection, self.entry = connection, entry
        self.store = connection.storage.reader(entry)
        root = connection.service(FileSets).root(entry.location)
        self.map = SortedMap.open(self.store, SCHEMA, root)

    def tables(self, prefix: str = "") -> Iterator[pa.Table]:
        """In order of path: path, size, sha256, modified, and metadata as JSON."""
        return (rows.select(SHOWN) for rows in self.map.scan(check_text(prefix)))

    def records(self, prefix: str = "", after: str = "") -> Iterator[Record]:
        for rows in self.map.scan(check_text(prefix), check_text(after)):
            for start in range(0, len(rows), 256):  # a page need not convert a whole range
                yield from Record.all_of(rows[start : start + 256])

    def children(self, prefix: str = "", after: str = "") -> Iterator[Record | str]:
        """As `records`, but all that have a further `/` come as their folder, such as `a/b/`.

        It jumps over each folder's files, so the cost does not grow with their number.
        """
        folder = _folder_of(after, prefix)
        while True:
            for record in self.records(prefix, folder + _LAST_CHARACTER if folder else after):
                if not (inside := _folder_of(record.path, prefix)):
                    yield record
                elif inside != folder:
                    yield (folder := inside)
                    break
            else:
                return

    def find(self, paths: Iterable[str]) -> dict[str, Record]:
        return {
            record.path: record for record in Record.all_of(self.map.get(map(check_text, paths)))
        }

    def record(self, path: str) -> Record:
        if record := self.find([path]).get(path):
            return record
        raise NotFoundError(f"There is no file {path!r} in {self.entry.name}.")

    def has(self, path: str) -> bool:
        """Whether there is such a file or folder."""
        return bool(self.find([path]) or next(self.records(f"{path.rstrip('/')}/"), None))

    def open(self, record: Record) -> IO[bytes]:
        return reading.open_file(self.store, record)

    def urls(self, record: Record, seconds: float) -> list[str]:
        """Signed URLs of the file's parts, in order. Beside the catalog only."""
        keys = self._connection.storage.root.credentials
        endpoint = self._connection.settings.s3_public_endpoint or keys.endpoint
        parts = parts_of(*record.content)
        return [presigned(keys, endpoint, part_key(self.store, part), seconds) for part in parts]


def _folder_of(path: str, prefix: str) -> str:
    """The path up to its first `/` past `prefix`. Empty if it has none there."""
    return path[: path.find("/", len(prefix)) + 1] if path.startswith(prefix) else ""
