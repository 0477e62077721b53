"""`corrie://NAME@REF/PATH` as an fsspec file system. An entry point registers it."""

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.transaction import Transaction

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from corrie.files import committing, draft
from corrie.files.draft import Draft
from corrie.files.records import KIND, PART_BYTES, Record, check_path
from corrie.lake import connect, connection_of
from corrie.settings import Settings
from corrie.sources.lake import SCHEME, LakeUrl

Info = dict[str, Any]
Drafts = dict[tuple[str, str], Draft]
"""The sets that one commit will change, by ref and name."""
_LAST_CHARACTER = "\U0010ffff"


class _MissingError(NotFoundError, FileNotFoundError):
    """As fsspec's callers expect it, and as Corrie's do."""


class _ExistsError(AlreadyExistsError, FileExistsError):
    """Likewise."""


class _Transaction(Transaction):
    """Ends in one commit."""

    def __init__(self, fs: "CorrieFileSystem") -> None:
        super().__init__(fs)
        self.drafts: Drafts = {}

    def complete(self, commit: bool = True) -> None:
        super().complete(commit)  # it closes the files, and ends the transaction
        if commit:
            draft.commit(self.drafts.values())


class CorrieFileSystem(AbstractFileSystem):
    """Sets of raw files. `url` and `token` are those of `corrie.connect`.

    Each call that writes is one commit, and so is all of `with fs.transaction:`. Folders are
    only the starts of paths, as in S3.
    """

    protocol = "corrie"
    transaction_type = _Transaction

    def __init__(self, url: str | None = None, token: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._connect = partial(connect, url, token=token)
        self._call = threading.local()
        self._opened: tuple[Settings, Connection] | None = None

    def info(self, path: str, **_: Any) -> Info:
        if not (path := self._strip_protocol(path)):
            return _folder_info("")
        files, inner = self._locate(path)
        if record := files.find(inner):
            return _file_info(path.partition("/")[0], record)
        if next(files.records(f"{inner}/"), None) if inner else files.exists:
            return _folder_info(path)
        raise _missing(path)

    def exists(self, path: str, **_: Any) -> bool:
        """Unlike fsspec's own, it does not take an outage or a bad token for a missing file."""
        try:
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        if path := self._strip_protocol(path):
            found = list(self._children(path))
            if not found and (itself := self.info(path))["type"] == "file":
                found = [itself]
        else:
            found = [_folder_info(e.name) for e in self._connection().catalog.state(MAIN).of(KIND)]
        return found if detail else [info["name"] for info in found]

    def find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        **_: Any,
    ) -> Any:
        """One scan of one version, and not a listing for each folder."""
        if maxdepth or not (path := self._strip_protocol(path)):
            return super().find(path, maxdepth, withdirs, detail)
        top, found = path.partition("/")[0], {}
        try:
            files, inner = self._locate(path)
        except FileNotFoundError:
            return {} if detail else []
        itself = [record] if (record := files.find(inner)) else []
        for record in (*itself, *files.records(inner and f"{inner}/")):
            found[name := f"{top}/{record.path}"] = _file_info(top, record)
            while withdirs and name != path and (name := name.rpartition("/")[0]) not in found:
                found[name] = _folder_info(name)
        return dict(sorted(found.items())) if detail else sorted(found)

    def modified(self, path: str) -> datetime:
        return self._file(path)[1].modified

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        if mode == "rb":
            files, record = self._file(path)
            file: Any = files.open(record)
            file.size = record.size
            return file
        if mode not in ("wb", "xb", "ab"):
            raise InvalidInputError(f"A file is opened to read, write or append, not as {mode!r}.")
        files, inner = self._locate(path, writing=True)
        old = files.find(check_path(inner))
        if old and mode == "xb":
            raise _ExistsError(f"corrie://{path} exists already.")
        is_alone = self._drafts() is None

        def store(content: IO[bytes]) -> None:
            files.write(inner, content)
            if is_alone:
                draft.commit([files])

        upload = _Upload(store)
        if old and mode == "ab":
            shutil.copyfileobj(files.open(old), upload)
        return upload

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if self.info(path1)["type"] == "directory":
            return
        source, record = self._file(path1)
        with self._one_commit():
            target, inner = self._locate(path2, writing=True)
            if source.name != target.name:  # else the parts are there
                target.write(inner, source.open(record))
            target.changes[inner] = replace(record, path=check_path(inner), stamp="")

    def rm_file(self, path: str) -> None:
        self._file(path)
        self._remove([path])

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if not self._remove(self.expand_path(path, recursive=recursive, maxdepth=maxdepth)):
            raise _missing(self._strip_protocol(path))

    def expand_path(self, path: Any, *arguments: Any, **options: Any) -> list[str]:
        """`a[1].txt` means the file of that name, if there is one."""
        if isinstance(path, str) and "[" in path and self.isfile(path):
            return [self._strip_protocol(path)]
        return super().expand_path(path, *arguments, **options)

    def put(self, *arguments: Any, **options: Any) -> None:
        with self._one_commit():
            super().put(*arguments, **options)

    def pipe(self, *arguments: Any, **options: Any) -> None:
        with self._one_commit():
            super().pipe(*arguments, **options)

    def copy(self, *arguments: Any, **options: Any) -> None:
        with self._one_commit():
            super().copy(*arguments, **options)

    def mv(self, path1: Any, path2: Any, *arguments: Any, **options: Any) -> None:
        with self._one_commit():
            super().mv(path1, path2, *arguments, **options)

    def _remove(self, paths: list[str]) -> int:
        count = 0
        with self._one_commit():
            for files, inner in (self._locate(path, writing=True) for path in paths):
                if files.find(inner):
                    files.changes[inner], count = None, count + 1
        return count

    def _drafts(self) -> Drafts | None:
        """Those of the open transaction, or else of the call that this thread is in."""
        return self.transaction.drafts if self._intrans else getattr(self._call, "drafts", None)

    @contextmanager
    def _one_commit(self) -> Iterator[None]:
        """Not by a transaction, which would take in other threads' writes."""
        if self._drafts() is not None:
            yield
            return
        drafts: Drafts = {}
        self._call.drafts = drafts
        try:
            yield
        finally:
            del self._call.drafts
        draft.commit(drafts.values())

    def _children(self, path: str) -> Iterator[Info]:
        (files, inner), top = self._locate(path), path.partition("/")[0]
        prefix = inner and f"{inner}/"
        records, last = files.records(prefix), None
        while record := next(records, None):
            name, is_deeper, _ = record.path.removeprefix(prefix).partition("/")
            if not is_deeper:
                yield _file_info(top, record)
            elif name != last:
                yield _folder_info(f"{path}/{(last := name)}")
                records = files.records(prefix, after=f"{prefix}{name}/{_LAST_CHARACTER}")

    def _file(self, path: str) -> tuple[Draft, Record]:
        files, inner = self._locate(path)
        if record := files.find(inner):
            return files, record
        raise _missing(self._strip_protocol(path))

    def _locate(self, path: str, *, writing: bool = False) -> tuple[Draft, str]:
        """The set that a path names, and the rest of the path."""
        url = LakeUrl.parse(SCHEME + self._strip_protocol(path))
        name, ref, inner = url.name, url.ref or MAIN, url.path
        if (drafts := self._drafts()) is None:
            drafts = {}
        if (ref, name) in drafts:
            return drafts[ref, name], inner
        checkout = Checkout(self._connection(), ref)
        try:
            files = Draft(checkout, name)
        except NotFoundError as error:
            raise _MissingError(str(error)) from error
        if not writing:
            return files, inner
        if any(other != ref for other, _ in list(drafts)):
            raise InvalidInputError("A transaction is one commit, so it writes to one branch.")
        committing.require_writable(checkout, name)
        return drafts.setdefault((ref, name), files), inner

    def _connection(self) -> Connection:
        """fsspec keeps its instances, so this one follows the environment to another lake."""
        settings = Settings.load()
        if not self._opened or self._opened[0] != settings:
            self._opened = settings, connection_of(self._connect())
        return self._opened[1]


class _Upload(SpooledTemporaryFile[bytes]):
    """A file that is stored when it is closed, unless its `with` block failed."""

    def __init__(self, store: Callable[[IO[bytes]], None]) -> None:
        super().__init__(PART_BYTES)
        self._store = store

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.discard() if error else self.close()

    def close(self) -> None:
        try:
            if not self.closed:
                self._store(self)
        finally:
            self.discard()

    def commit(self) -> None:
        self.close()

    def discard(self) -> None:
        super().close()


def _file_info(top: str, record: Record) -> Info:
    """`datasets` keys its cache by `etag`, and pyarrow reads `mtime`."""
    return {
        "name": f"{top}/{record.path}",
        "type": "file",
        "size": record.size,
        "mtime": record.modified.timestamp(),
        "sha256": record.sha256,
        "etag": record.sha256,
    }


def _folder_info(path: str) -> Info:
    return {"name": path, "type": "directory", "size": 0}


def _missing(path: str) -> _MissingError:
    return _MissingError(f"There is no file at corrie://{path}.")
