"""Turns paths, folders, globs and s3:// URLs into plain local files, and tells their formats."""

import bz2
import glob
import gzip
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from corrie import sources
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.formats import delta, limits
from corrie.formats.origin import Origin
from corrie.host.wording import without_secrets
from corrie.sources.folder import Folder

_COMPRESSIONS: tuple[tuple[bytes, str, Callable[[Path], Any]], ...] = (
    (rb"\x1f\x8b", "gzip", gzip.open),
    (rb"BZh\d(1AY&SY|\x17rE8P)", "bzip2", bz2.open),
    (rb"\xfd7zXZ\x00", "xz", lzma.open),
    (rb"\x28\xb5\x2f\xfd", "zstd", lambda path: pa.input_stream(path, compression="zstd")),
    (rb"\x04\x22\x4d\x18", "lz4", lambda path: pa.input_stream(path, compression="lz4")),
)
_SIGNATURES = (
    (rb"PAR1\x15", "parquet"),
    (rb"Obj\x01", "avro"),
    (rb"ARROW1\x00|\xff\xff\xff\xff", "arrow"),
    (rb"ORC[\x00-\x1f]", "orc"),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "xlsx"),
)
_SUFFIXES = {
    suffix: format_
    for format_, suffixes in {
        "csv": "csv txt data dat psv",
        "tsv": "tsv tab",
        "json": "json",
        "jsonl": "jsonl ndjson",
        "parquet": "parquet pq",
        "avro": "avro",
        "xlsx": "xlsx xlsm xlsb xls ods",
        "arrow": "arrow feather",
        "orc": "orc",
    }.items()
    for suffix in suffixes.split()
}
_PACKED = r"(?i)(\.(gz|gzip|bz2|xz|zst|zstd|lz4))+$"
_DAMAGED = (
    OSError,
    EOFError,
    lzma.LZMAError,
    zlib.error,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class File:
    """A local file, under the name by which the caller knows it."""

    name: str
    path: Path
    compression: str | None = None
    # Columns that stand in its folders' names, as in year=2024/part-0.parquet.
    partition: dict[str, str | None] = field(default_factory=dict)

    def head(self, size: int = 4096) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    @property
    def format(self) -> str | None:
        """The format that its first bytes show, or else its name."""
        head = self.head()
        found = (format_ for signature, format_ in _SIGNATURES if re.match(signature, head))
        named = _named_format(self.name)
        # Many programs give tab-separated text the name of a workbook.
        return next(found, None if named == "xlsx" else named)


def _named_format(name: str) -> str | None:
    return _SUFFIXES.get(re.sub(_PACKED, "", name).rpartition(".")[2].lower())


class _Room:
    """Counts the bytes that one file unpacks to, through all its layers and members."""

    def __init__(self, file: File) -> None:
        self._what, self._taken = f"{file.name}, unpacked,", 0
        self._limit = limits.unpacked(file.path.stat().st_size)

    def take(self, size: int) -> None:
        self._taken += size
        self._limit.check(self._taken, self._what)


@dataclass
class Finder:
    """Finds the files of sources. What is remote or packed gets a plain copy in `scratch`."""

    scratch: Path
    checkout: Checkout | None
    any_name: bool  # Take a folder's files whatever their names end in.
    skipped: list[str] = field(default_factory=list)

    def find(self, source: str) -> list[Origin]:
        """The files of a source. Those of a remote listing are not fetched yet."""
        return list(self._remote(source) if sources.is_url(source) else self._local(source))

    def open(self, origin: Origin) -> Iterator[File]:
        """The file itself, or those that are packed in it."""
        file = File(origin.name, origin.path, partition=origin.partition)
        return iter([file]) if file.path.is_dir() else self._unpack(file, _Room(file))

    def _local(self, source: str) -> Iterator[Origin]:
        if source == "-":
            yield Origin("standard input", partial(self._copy, sys.stdin.buffer))
            return
        if re.match(r"[a-zA-Z][\w+:]+://", source):
            raise InvalidInputError(
                f"{without_secrets(source)}: only paths and s3:// or corrie:// URLs are read, and "
                "by an import, postgresql:// and sqlite://. Download or export it."
            )
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (leaves an unknown ~name alone)
        if source and (path / delta.LOG).is_dir():
            yield Origin(source, lambda: path)
        elif source and path.is_dir():
            entries = Folder(path, _LISTING).list()
            # A hidden folder is not entered, but its name can show a Delta table.
            names = [e.path for e in entries if not e.path.endswith("/") or _hidden(e.path)]
            for name in self._tables_among(names, source):
                yield Origin.at(str(Path(source, name)), path / name, _partition(name))
        elif path.is_file():
            yield Origin.at(source, path, {})
        elif source and path.exists():
            with path.open("rb") as pipe:
                copy = self._copy(pipe)
            yield Origin(source, lambda: copy)
        else:
            root = _fixed_part(str(path))
            found = [name for name in glob.glob(str(path), recursive=True) if Path(name).is_file()]  # noqa: PTH207
            names = sorted(name for name in found if not _hidden(Path(name).name))
            if not names:
                what = "No file matches" if glob.has_magic(source) else "There is no file"
                raise NotFoundError(f"{what} {source}. Check the path.")
            for name in names:
                yield Origin.at(name, Path(name), _partition(name.removeprefix(root)))

    def _remote(self, url: str) -> Iterator[Origin]:
        if self.checkout is None:
            raise InvalidInputError(f"{url} can be read only through a lake's connection.")
        key = "".join(url.split("/", 3)[3:])
        pattern = key.removeprefix(_fixed_part(key)) if glob.has_magic(key) else ""
        options = replace(_LISTING, glob=pattern)
        source = sources.open_source(url.removesuffix(pattern), self.checkout, options)
        if key and not key.endswith("/"):
            with suppress(NotFoundError):
                copy = source.local_path(sources.File.named(pattern), self.scratch)
                yield Origin(url, lambda: copy, _location(source, pattern))
                return
        files = {f.path: f for f in source.list() if isinstance(f, sources.File) and f.size}
        if pattern:
            names = sorted(n for n in files if _matches(n, pattern) and not _hidden(n))
        elif any(name.startswith(f"{delta.LOG}/") for name in files):
            yield Origin(url, partial(delta.download, source, files, self.scratch))
            return
        else:
            names = self._tables_among(files, url) if files else []
        if not names:
            raise NotFoundError(f"No object matches {url}. Check the URL.")
        for name in names:
            fetch = partial(source.local_path, files[name], self.scratch)
            location = _location(source, name)
            yield Origin(location, fetch, location, files[name].stamp, _partition(name))

    def _tables_among(self, names: Iterable[str], source: str) -> list[str]:
        names = sorted(names)
        if any(re.search(r"(^|/)(_delta_log/|metadata/.*\.metadata\.json$)", n) for n in names):
            raise InvalidInputError(
                f"{source} holds a Delta or Iceberg table, whose files include deleted rows. "
                "Import a Delta table by its own folder, and an Iceberg table as Arrow data."
            )
        visible = [name for name in names if not _hidden(name)]
        tables = [name for name in visible if self.any_name or _is_table(name)]
        if not tables and len(visible) != 1:
            raise NotFoundError(f"{source} holds no file of a known format. Pass --format.")
        self.skipped += sorted(set(visible) - set(tables or visible))
        return tables or visible

    def _unpack(self, file: File, room: _Room, depth: int = 0) -> Iterator[File]:
        head = file.head()
        if depth > 3:
            raise InvalidInputError(f"{file.name} is packed many times over. Unpack it first.")
        try:
            inner = self._members(file, room) if head.startswith(b"PK\x03\x04") else []
            for signature, compression, open_ in _COMPRESSIONS:
                if re.match(signature, head):
                    with open_(file.path) as stream:
                        copy = self._copy(stream, room)
                    inner = [replace(file, path=copy, compression=compression)]
        except _DAMAGED as error:
            raise InvalidInputError(f"{file.name} cannot be unpacked: {error}.") from error
        if head[257:262] == b"ustar":
            raise InvalidInputError(f"{file.name} is a tar archive. Unpack it first.")
        if head.startswith(b"SQLite format 3\0"):
            raise InvalidInputError(f"{file.name} is a database. Give sqlite:///PATH and --query.")
        if not inner:
            yield file
        for member in inner:
            yield from self._unpack(member, room, depth + 1)

    def _members(self, file: File, room: _Room) -> list[File]:
        with zipfile.ZipFile(file.path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            if "[Content_Types].xml" in names or "mimetype" in names:
                room.take(sum(member.file_size for member in archive.infolist()))
                return []  # A workbook.
            members = []
            for name in self._tables_among(names, file.name):
                with archive.open(name) as stream:
                    copy = self._copy(stream, room)
                members.append(File(f"{file.name}/{name}", copy, "zip", _partition(name)))
            return members

    def _copy(self, stream: IO[bytes], room: _Room | None = None) -> Path:
        with NamedTemporaryFile(dir=self.scratch, delete=False) as copy:
            while data := stream.read(1 << 20):
                if room:
                    room.take(len(data))
                copy.write(data)
        return Path(copy.name)


def _location(source: sources.Source, path: str) -> str:
    return f"{source.name.rstrip('/')}/{path}".rstrip("/")


def _is_table(name: str) -> bool:
    # In a folder, a .txt is more often a note than a table.
    return name.lower().endswith(".zip") or bool(_named_format(name) and name[-4:] != ".txt")


def _hidden(name: str) -> bool:
    """Whether a path is one of those that tools leave beside data: _SUCCESS, .crc, ~$lock."""
    return any(re.match(r"[._]|~\$", part) and "=" not in part for part in name.split("/"))


_LISTING = sources.ListOptions(hidden=_hidden, links="files")


def _fixed_part(pattern: str) -> str:
    """The folders of a glob that come before its first wildcard."""
    start = re.split(r"[*?\[]", pattern)[0]
    return start[: start.rfind("/") + 1]


def _matches(name: str, pattern: str) -> bool:
    if "**" in pattern:
        return fnmatchcase(name, pattern.replace("**/", "*"))
    return name.count("/") == pattern.count("/") and fnmatchcase(name, pattern)


def _partition(name: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in PurePosixPath(name).parent.parts if "=" in part[1:])
    return {
        unquote(column): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) or None
        for column, value in pairs
    }
