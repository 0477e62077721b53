"""Reads the text in files: a text file is one document, and a table file has one in each row."""

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.executors import Threads
from corrie.formats.options import RecordOptions
from corrie.formats.origin import Origin
from corrie.formats.reading import read
from corrie.formats.sources import Finder
from corrie.host.encoding import decode
from corrie.host.progress import notice
from corrie.sources import File, ListOptions, Skipped, Source, is_url, open_source
from corrie.sources.source import printable
from corrie.training.pack.samples import is_litter
from corrie.training.tokens.documents import CHUNK_BYTES, LONGEST, RowDocuments, cut, table_of

_PACKED = r"\.(gz|gzip|bz2|xz|zst|zstd|lz4)"
_IS_PACKED = re.compile(rf"(?i){_PACKED}$")
_TABLE = re.compile(
    rf"(?i)\.(jsonl?|ndjson|parquet|pq|arrow|feather|avro|orc|csv|tsv|xlsx)({_PACKED})?$"
)
_MAYBE_DATA = re.compile(r"(?i)\.(json|csv|tsv|xlsx)$")
"""Among other files, such a table may as well be settings, or a test's input."""
_CARD = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?")
_READERS = 16


@dataclass(frozen=True)
class _Found:
    """A listed file, with the name that the user knows it by, and its path below the source."""

    source: Source
    file: File
    location: str
    key: str


@dataclass(frozen=True)
class TextFiles:
    """The documents of a file, folder, glob or URL. What is left out is added to `skipped`."""

    checkout: Checkout
    rows: RowDocuments
    encoding: str | None
    skipped: list[Skipped]

    def read(self, location: str) -> Iterator[pa.Table]:
        options = RecordOptions(encoding=self.encoding, expected=[self.rows.text or "text"])
        texts, has_rows = [], False
        for found in self._list(location):
            if not _TABLE.search(found.key):
                texts.append(found)
                continue
            for documents in self._table(found, options):
                has_rows = True
                yield documents
        cards = {found.key for found in texts if has_rows and _CARD.fullmatch(found.key)}
        self.skipped.extend(Skipped(key, "it describes the table files") for key in cards)
        yield from self._texts(found for found in texts if found.key not in cards)

    def _table(self, found: _Found, options: RecordOptions) -> Iterator[pa.Table]:
        with ExitStack() as stack:
            try:
                reading = stack.enter_context(read(found.location, options, checkout=self.checkout))
                documents = self.rows.read(reading.schema, reading.batches(), found.key)
            except InvalidInputError as error:
                if not _MAYBE_DATA.search(found.file.path):
                    raise
                self.skipped.append(Skipped(found.key, str(error).rstrip(".")))
                return
            yield from documents
        for warning in reading.warnings:
            notice(f"Warning: {warning}")

    def _texts(self, texts: Iterable[_Found]) -> Iterator[pa.Table]:
        chunk, size = [], 0
        for found, content in Threads(_READERS).map(_if_small, texts, ordered=True):
            for key, text in self._text(found, content):
                chunk.append((key, text))
                if (size := size + len(text)) >= CHUNK_BYTES:
                    yield table_of(chunk)
                    chunk, size = [], 0
        if chunk:
            yield table_of(chunk)

    def _list(self, location: str) -> Iterator[_Found]:
        options = ListOptions(is_litter)
        if not is_url(location):
            location = os.path.expanduser(location)  # noqa: PTH111 (leaves an unknown ~name alone)
        root, pattern = location, ""
        if glob.has_magic(location) and not Path(location).exists():
            root = re.split(r"[*?\[]", location)[0].rpartition("/")[0]
            root, pattern = root or ".", location.removeprefix(root).lstrip("/")
        if "://" not in root and not Path(root).exists():
            raise NotFoundError(f"{root} does not exist.")
        source = open_source(root, self.checkout, options)
        if not pattern and _is_one_file(source, root):
            yield _Found(source, File.named(""), root, Path(root).name)
            return
        for entry in source.list():
            if pattern and not fnmatchcase(entry.path, pattern.replace("**/", "*")):
                continue
            if entry.path != printable(entry.path):
                self.skipped.append(Skipped(printable(entry.path), "its name is not UTF-8"))
            elif not isinstance(entry, File):
                self.skipped.append(Skipped(entry.path, entry.reason))
            elif is_litter(entry.path):
                self.skipped.append(Skipped(entry.path, "it is a hidden or system file"))
            else:
                yield _Found(source, entry, f"{root.rstrip('/')}/{entry.path}", entry.path)

    def _text(self, found: _Found, content: bytes | None) -> Iterator[tuple[str, str]]:
        if content is not None:
            yield from self._decoded(found.key, io.BytesIO(content), _if_plainly_utf8(content))
            return
        with TemporaryDirectory(prefix="corrie-text-") as folder:
            scratch = Path(folder)
            origin = Origin.at(found.key, found.source.local_path(found.file, scratch), {})
            packed = _IS_PACKED.search(found.key)
            for file in Finder(scratch, None, any_name=True).open(origin) if packed else [origin]:
                with file.path.open("rb") as stream:
                    yield from self._decoded(found.key, stream)

    def _decoded(
        self, key: str, stream: BinaryIO, plain: str | None = None
    ) -> Iterator[tuple[str, str]]:
        try:
            text = decode(stream, key, self.encoding or plain)
        except InvalidInputError:
            self.skipped.append(Skipped(key, "it is not text. A corpus reads PDF and Office files"))
            return
        if text.word is not None:
            notice(
                f"Warning: {key} is not UTF-8, and was read as {text.encoding}. "
                f"If {text.word!r} looks wrong, pass --encoding."
            )
        is_empty = True
        for document in cut(key, _as_typed(text.pieces)):
            is_empty = False
            yield document
        if is_empty:
            self.skipped.append(Skipped(key, "it is empty"))


def _is_one_file(source: Source, location: str) -> bool:
    if not is_url(location):
        return Path(location).is_file()
    with suppress(InvalidInputError):  # The listing of a file is empty, or refused.
        if next(source.list(), None) is not None:
            return False
    return bool("".join(location.split("/", 3)[3:]).rpartition("/")[2])


def _if_small(found: _Found) -> bytes | None:
    """Small files are fetched ahead, many at once. The size of one that was not listed is 0."""
    if not found.file.path or found.file.size > LONGEST or _IS_PACKED.search(found.key):
        return None
    with found.source.open(found.file) as stream:
        return stream.read()


def _if_plainly_utf8(content: bytes) -> str | None:
    """Detecting an encoding takes longer than tokenising a small file."""
    with suppress(UnicodeDecodeError):
        return None if "\0" in content.decode() else "utf-8"
    return None


def _as_typed(pieces: Iterable[str]) -> Iterator[str]:
    """Without a byte-order mark, and with `\\n` for every line end, as Python's `open` reads."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    for number, piece in enumerate(pieces):
        yield line_ends.decode(piece if number else piece.removeprefix("\ufeff"))
    yield line_ends.decode("", final=True)
