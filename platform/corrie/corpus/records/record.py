"""A document as a corpus version lists it, and its stored forms."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from corrie.corpus.records.documents import Metadata
from corrie.errors import InvalidInputError
from corrie.sortedmap.ranges import added_column

LONGEST_GLOB = 4096

_REVISION = pa.struct(
    [
        ("hash", pa.string()),
        ("text_hash", pa.string()),
        ("size", pa.int64()),
        ("type", pa.string()),
        ("title", pa.string()),
        ("chunks", pa.int32()),
        ("modified", pa.timestamp("us", "UTC")),
        ("date", pa.timestamp("us", "UTC")),
        ("metadata", pa.string()),
        ("epoch", pa.int64()),
        ("has_hidden_text", pa.bool_()),
        ("key", pa.int64()),
    ]
)
SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("id", pa.string()),
        ("source", pa.string()),
        ("stamp", pa.string()),
        ("metadata", pa.string()),
        ("revisions", pa.list_(_REVISION)),
        ("containers", pa.list_(pa.string())),
        added_column("url", pa.string()),
        added_column("dated", pa.bool_()),
    ]
)


@dataclass(frozen=True, slots=True)
class Revision:
    """One version of a document's content.

    `date` and `metadata` come from the content itself. `modified` is that date, or else the time of
    its file. `epoch` is that of the corpus's rights when it was written: only an approval from then
    on counts, so going back to an earlier content needs a new one.
    """

    hash: str
    text_hash: str
    size: int
    type: str
    title: str
    chunks: int
    modified: datetime
    date: datetime | None = None
    metadata: Metadata = field(default_factory=dict, hash=False)
    epoch: int = 0
    has_hidden_text: bool = False

    @property
    def approval_key(self) -> str:
        """What its approval is kept under. One given without the hidden text does not cover it."""
        return _approval_key(self.hash, self.has_hidden_text)

    @property
    def content(self) -> str:
        """The key of its chunks. It covers the text too, which varies with the parser."""
        return f"{self.hash[:32]}{self.text_hash[:16]}"


@dataclass(frozen=True, slots=True)
class Record:
    """One document. `revisions` ends with the newest content.

    While that awaits approval, search uses the approved revision before it. `stamp` is the source's
    cheap sign of change, such as an ETag. `containers` are the paths of the archives or the mbox
    that it came in, outermost first. `url` is where the original lives. If it is `dated`, the
    time of its file is when it was last edited, and not when it was copied.
    """

    id: str
    path: str
    source: str
    revisions: tuple[Revision, ...]
    metadata: Metadata = field(default_factory=dict)
    stamp: str = ""
    containers: tuple[str, ...] = ()
    url: str | None = None
    dated: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The paths by which a command may mean it."""
        return (*self.containers, self.path)

    @property
    def newest(self) -> Revision:
        return self.revisions[-1]

    @property
    def facts(self) -> tuple[object, ...]:
        """What a diff or a merge compares. The rest is bookkeeping."""
        return self.path, self.newest.content, self.source, self.metadata, self.url

    def metadata_of(self, revision: Revision) -> Metadata:
        """The revision's own metadata, overridden by that from the source."""
        return revision.metadata | self.metadata

    def key(self, revision: Revision) -> int:
        """The value in the `revision` column of the revision's Lance rows."""
        digest = hashlib.sha256(f"{self.id}/{revision.content}/{self.path}".encode()).digest()
        return int.from_bytes(digest[:8]) >> 1


class Brief(NamedTuple):
    """What a count needs of a revision."""

    approval_key: str
    epoch: int
    chunks: int


def fits(path: str, glob: str) -> bool:
    """Whether a path fits an fnmatch pattern. A path with brackets in it also fits itself."""
    return path == glob or fnmatchcase(path, glob)


def meant(paths: Iterable[str], glob: str) -> set[str]:
    """The paths that a glob selects: `a[1].txt` means the file of that name, if any, not `a1.txt`.

    A wildcard or an escape always makes a pattern, or a file named `*` would shield all others.
    """
    is_pattern = any(sign in glob for sign in ("*", "?", "[[]"))
    found = {path for path in paths if fits(path, glob)}
    return found if is_pattern or glob not in found else {glob}


def check_glob(glob: str) -> None:
    if len(glob) > LONGEST_GLOB:
        raise InvalidInputError(f"A glob may have {LONGEST_GLOB:,} characters, not {len(glob):,}.")


def prefix_of(glob: str) -> str:
    """What every path that fits starts with."""
    return re.split(r"[*?\[]", glob, maxsplit=1)[0]


def to_row(record: Record) -> dict[str, Any]:
    """Its row of `SCHEMA`."""
    revisions = [_fields(each) | {"key": record.key(each)} for each in record.revisions]
    return _fields(record) | {"revisions": revisions}


def from_row(row: dict[str, Any]) -> Record:
    """Also reads the rows of earlier formats, which lack some fields and have others."""
    revisions = tuple(Revision(**_arguments(Revision, each)) for each in row["revisions"])
    given = _arguments(Record, row)
    given.update(revisions=revisions, containers=tuple(row.get("containers", ())))
    return Record(**given)


def briefs(rows: pa.Table) -> list[list[Brief]]:
    """Each row's revisions, at a fraction of the cost of `from_row`."""
    lists = rows["revisions"].combine_chunks()
    names = "hash", "has_hidden_text", "epoch", "chunks"
    hashes, hidden, epochs, chunks = (lists.values.field(name).to_pylist() for name in names)
    found = list(map(Brief, map(_approval_key, hashes, hidden), epochs, chunks))
    return [found[start:end] for start, end in pairwise(lists.offsets.to_pylist())]


def to_json(record: Record) -> str:
    """What a search needs of a document. Its Lance rows carry this, so no search reads the map."""
    revisions = [[getattr(each, name) for name in each.__slots__] for each in record.revisions]
    facts = [record.id, record.path, record.metadata, revisions, record.url, record.dated]
    return json.dumps(facts, default=datetime.isoformat, separators=(",", ":"))


def from_json(text: str) -> Record:
    id, path, metadata, revisions, *rest = json.loads(text)

    def revision(values: list[Any]) -> Revision:
        given = dict(zip(Revision.__slots__, values, strict=False))
        given |= {n: datetime.fromisoformat(given[n]) for n in ("modified", "date") if given[n]}
        return Revision(**given)

    url, dated = rest or (None, False)
    return Record(id, path, "", tuple(map(revision, revisions)), metadata, url=url, dated=dated)


def _approval_key(hash: str, has_hidden_text: bool) -> str:
    return f"{hash}+hidden" if has_hidden_text else hash


def _fields(value: Record | Revision) -> dict[str, Any]:
    row = {name: getattr(value, name) for name in value.__slots__}
    return row | {"metadata": json.dumps(value.metadata)}


def _arguments(kind: type[Record | Revision], row: dict[str, Any]) -> dict[str, Any]:
    given = {name: row[name] for name in kind.__slots__ if row.get(name) is not None}
    return given | {"metadata": json.loads(row.get("metadata", "{}"))}
