"""What a set of files records of each file, and the rules for paths. Plain values."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import pyarrow as pa

from corrie.errors import InvalidInputError, LimitError

KIND = "files"
PART_BYTES = 16 * 2**20  # part of the stored format
MOST_BYTES = 5 * 2**40
_MOST_PATH_BYTES, _MOST_NAME_BYTES, _MOST_METADATA_BYTES = 1024, 255, 8192
_DIGEST_BYTES = 32
_SHA256 = re.compile(r"[0-9a-f]{64}")

SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("size", pa.int64()),
        ("sha256", pa.string()),
        ("modified", pa.timestamp("us", "UTC")),
        ("metadata", pa.string()),
        ("parts", pa.binary()),
        ("stamp", pa.string()),
    ]
)
SHOWN = SCHEMA.names[:5]


@dataclass(frozen=True, slots=True)
class Part:
    """Up to `PART_BYTES` of a file. It is one object."""

    sha256: str
    size: int


@dataclass(frozen=True, slots=True)
class FileInfo:
    """One file. `modified` is the time that it had at its source."""

    path: str
    size: int
    sha256: str
    modified: datetime
    metadata: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Record:
    """A row of the map. `parts` joins the digests of a file that has several.

    `stamp` stands for the source's state when it was read, so that a put need not read it again.
    """

    path: str
    size: int
    sha256: str
    modified: datetime
    metadata: str = "{}"
    parts: bytes = b""
    stamp: str = ""

    @classmethod
    def all_of(cls, rows: pa.Table) -> Iterator[Self]:
        return map(cls, *rows.to_pydict().values())

    @property
    def content(self) -> tuple[int, str, bytes]:
        return self.size, self.sha256, self.parts

    def row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    def info(self) -> FileInfo:
        return FileInfo(self.path, self.size, self.sha256, self.modified, json.loads(self.metadata))


def is_same(one: Record, other: Record) -> bool:
    """A file that was only touched has not changed."""
    return (one.content, one.metadata) == (other.content, other.metadata)


def parts_of(size: int, sha256: str, digests: bytes) -> list[Part]:
    if size <= PART_BYTES:
        return [Part(sha256, size)]
    hashes = digests.hex(" ", _DIGEST_BYTES).split()
    starts = range(0, size, PART_BYTES)
    return [Part(hash, min(PART_BYTES, size - at)) for hash, at in zip(hashes, starts, strict=True)]


def check_path(path: str) -> str:
    """Any path that passes can be a file's on Linux and macOS, and stays below its folder."""
    if re.search(r"[\ud800-\udfff]", path):
        fault = "it is not UTF-8"
    elif re.search(r"[\x00-\x1f\x7f]", path):
        fault = "it has a control character"
    elif not {"", ".", ".."}.isdisjoint(path.split("/")):
        fault = "a part of it is empty, '.' or '..'"
    elif len(encoded := path.encode()) > _MOST_PATH_BYTES:
        fault = f"it has more than {_MOST_PATH_BYTES:,} bytes"
    elif max(map(len, encoded.split(b"/"))) > _MOST_NAME_BYTES:
        fault = f"a part of it has more than {_MOST_NAME_BYTES} bytes"
    else:
        return path
    raise InvalidInputError(f"{path[:200]!r} cannot be a file's path: {fault}. Rename it.")


def check_text(text: str) -> str:
    """A prefix, a glob or a path to look for."""
    if len(text) > 4 * _MOST_PATH_BYTES or re.search(r"[\ud800-\udfff]", text):
        raise InvalidInputError(f"{text[:200]!r} fits no path: it is too long, or not UTF-8.")
    return text


def check_size(path: str, size: int) -> None:
    if size > MOST_BYTES:
        raise LimitError(f"{path} has more than {MOST_BYTES // 2**40} TiB, the most for a file.")


def check_part(part: Part) -> Part:
    if not (_SHA256.fullmatch(part.sha256) and 0 <= part.size <= PART_BYTES):
        raise InvalidInputError(
            f"A part has up to {PART_BYTES:,} bytes, and a SHA-256 in lower-case hexadecimal."
        )
    return part


def check_record(record: Record) -> Record:
    """For one that a client made."""
    check_size(check_path(record.path), record.size)
    count = -(-record.size // PART_BYTES) if record.size > PART_BYTES else 0
    if not _SHA256.fullmatch(record.sha256) or record.size < 0:
        fault = "a size, and a SHA-256 in lower-case hexadecimal"
    elif len(record.parts) != count * _DIGEST_BYTES:
        fault = f"the hashes of {count} parts"
    elif not (record.modified.tzinfo and 0 <= record.modified.timestamp() <= 2**33):
        fault = "a time from 1970 to 2242, with its zone"
    elif len(record.stamp) > 64 or not record.stamp.isascii():
        fault = "a stamp of up to 64 ASCII characters"
    elif record.metadata != "{}" and record.metadata != metadata_text(record.metadata):
        fault = "its metadata as compact JSON, with sorted keys"
    else:
        return record
    raise InvalidInputError(f"{record.path} needs {fault}.")


def metadata_text(metadata: Mapping[str, Any] | str) -> str:
    """A JSON object in its one spelling, so that equal metadata compares equal."""
    try:
        value = json.loads(metadata if isinstance(metadata, str) else json.dumps(dict(metadata)))
        options: Any = {"sort_keys": True, "allow_nan": False, "ensure_ascii": False}
        size = len((text := json.dumps(value, separators=(",", ":"), **options)).encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"The metadata is not JSON: {error}.") from error
    if not isinstance(value, dict):
        raise InvalidInputError('Metadata is a JSON object, such as {"camera": "north"}.')
    if size > _MOST_METADATA_BYTES or text.count("[") + text.count("{") > 100:
        raise LimitError(
            f"A file's metadata has at most {_MOST_METADATA_BYTES:,} bytes, and 100 brackets."
        )
    return text
