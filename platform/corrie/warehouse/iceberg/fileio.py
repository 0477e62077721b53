"""Lets pyiceberg read and write a table's metadata through Corrie's stores."""

import io
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from corrie.errors import AccessDeniedError, CorruptDataError, NotFoundError
from corrie.host.once import once
from corrie.storage.store import Store


class TableIO(FileIO):
    """A read-only pyiceberg FileIO for one table's folder, whatever its metadata names."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    def key(self, location: str) -> str:
        """The key in the bucket of one of this table's objects."""
        root = self._store.uri(self._store.prefix)
        inside = location.removeprefix(root)
        if inside == location or {"", ".", ".."} & set(inside.split("/")):
            raise AccessDeniedError(f"{location} is outside the table's own folder, {root}.")
        return self._store.prefix + inside

    def read(self, location: str) -> bytes:
        try:
            return self._store.get(self.key(location))
        except NotFoundError as error:
            raise CorruptDataError(f"{error} Run `corrie fsck` to see what is damaged.") from error

    def new_input(self, location: str) -> InputFile:
        return _Input(location, lambda: self.read(location))

    def new_output(self, location: str) -> OutputFile:
        raise AccessDeniedError("A committed version of a table is read-only.")

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise AccessDeniedError("Only `corrie gc` deletes a table's objects.")


class Uploads:
    """Uploads the objects of one write, under a fresh prefix that is claimed on first use."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        self._open_store = open_store

    @once
    def store(self) -> Store:
        return self._open_store()

    def location(self, path: str) -> str:
        return self.store.uri(self.store.prefix + path)

    def put(self, path: str, content: bytes | Path) -> str:
        self.store.put(self.store.prefix + path, content)
        return self.location(path)

    def output(self, path: str) -> OutputFile:
        return _Output(self, path)


class _Input(InputFile):
    def __init__(self, location: str, read: Callable[[], bytes]) -> None:
        super().__init__(location)
        self._read = read

    @cached_property
    def _content(self) -> bytes:
        return self._read()

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        try:
            return self._content is not None
        except CorruptDataError:
            return False

    def open(self, seekable: bool = True) -> InputStream:
        return io.BytesIO(self._content)


class _Output(OutputFile):
    """An output file that is buffered in memory, and uploaded when it is closed."""

    def __init__(self, uploads: Uploads, path: str) -> None:
        super().__init__(uploads.location(path))
        self._uploads, self._path = uploads, path
        self._content = bytearray()

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        return bool(self._content)

    def to_input_file(self) -> InputFile:
        return _Input(self.location, lambda: bytes(self._content))

    def create(self, overwrite: bool = False) -> OutputStream:
        return self

    def write(self, b: bytes) -> int:
        self._content += b
        return len(b)

    def tell(self) -> int:
        return len(self._content)

    def close(self) -> None:
        self._uploads.put(self._path, bytes(self._content))

    def __enter__(self) -> OutputStream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
