"""A sample in a shard: tar members named as WebDataset expects, or its fields' bytes alone."""

import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO

END_OF_SHARD = bytes(2 * tarfile.BLOCKSIZE)
DATA = "data"
"""The only field of a sample that is one file."""
_BLANK = tarfile.TarInfo("").tobuf()
_BLANK_SUM = int(_BLANK[148:154], 8) - sum(_BLANK[124:135])


@dataclass(frozen=True)
class Record:
    """One sample as it is stored. The same sample always gives the same bytes."""

    content: bytes
    spans: dict[str, tuple[int, int]]
    """Each field's start and size within `content`."""


def split_name(path: str) -> tuple[str, str]:
    """WebDataset's rule: the first dot of a file's name ends the sample's key."""
    folder, slash, name = path.rpartition("/")
    stem, _, extension = name.partition(".")
    return folder + slash + stem, extension.lower()


def split_extension(path: str) -> tuple[str, str]:
    """A path without its last extension, and that extension in lower case."""
    stem, dot, extension = path.rpartition(".")
    return (stem, extension.lower()) if dot and "/" not in extension else (path, "")


def member_stem(name: str) -> str:
    """Escape what WebDataset would take for an extension, and tar for a way out of its folder."""
    escaped = name.replace("%", "%25").replace(".", "%2E").replace("\0", "%00")
    return escaped.replace("/", "%2F") if "" in escaped.split("/") else escaped


def record(stem: str, fields: Mapping[str, tuple[str, bytes]], class_id: int | None) -> Record:
    """Lay out `fields`, each an extension and its content, then the class as a `cls` member."""
    chunks: list[bytes] = []
    spans, position = {}, 0
    for field, (extension, content) in fields.items():
        member = _member(f"{stem}.{extension}", content)
        spans[field] = (position + len(member[0]), len(content))
        position += sum(map(len, member))
        chunks += member
    if class_id is not None and all(extension != "cls" for extension, _ in fields.values()):
        chunks += _member(f"{stem}.cls", b"%d" % class_id)
    return Record(b"".join(chunks), spans)


def with_class(content: bytes, fields: int, class_id: int | None) -> bytes:
    """A record whose first members are its `fields`, with another class."""
    with tarfile.open(fileobj=BytesIO(content + END_OF_SHARD), encoding="utf-8") as archive:
        members = archive.getmembers()
    kept = content[: members[fields].offset] if len(members) > fields else content
    names = [split_name(member.name) for member in members[:fields]]
    if class_id is None or any(extension == "cls" for _, extension in names):
        return kept
    return kept + record(names[0][0], {}, class_id).content


def plain_record(fields: Mapping[str, bytes]) -> Record:
    """The fields end to end. A sample with no bytes takes a few, so that it has a place to read."""
    spans, position = {}, 0
    for field, content in fields.items():
        spans[field] = (position, len(content))
        position += len(content)
    return Record(b"".join(fields.values()) or bytes(8), spans)


def _member(name: str, content: bytes) -> tuple[bytes, bytes, bytes]:
    return _header(name, len(content)), content, bytes(-len(content) % tarfile.BLOCKSIZE)


def _header(name: str, size: int) -> bytes:
    """`tarfile` takes longer over a header than a pack does over the rest of a small sample."""
    if name.isascii() and len(name) <= tarfile.LENGTH_NAME and size < 8**11:
        text, octal = name.encode(), b"%011o" % size
        checksum = _BLANK_SUM + sum(text) + sum(octal)
        parts = text.ljust(100, b"\0"), _BLANK[100:124], octal, _BLANK[135:148], b"%06o" % checksum
        return b"".join(parts) + _BLANK[154:]
    header = tarfile.TarInfo(name)
    header.size = size
    return header.tobuf(encoding="utf-8")
