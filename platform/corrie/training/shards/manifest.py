"""A dataset version's JSON manifest, which names its shards and the ranges of its list of samples.

It is also the root of that sorted map, so that a loader starts after two rounds of requests.
Format 1 has one Parquet `index` in place of the ranges, and no counts but the first two.
"""

import builtins
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from corrie.catalog.model import Entry
from corrie.errors import CorruptDataError, NotFoundError, check_format
from corrie.sortedmap import Range
from corrie.storage.store import Store

KIND = "dataset"
FORMAT = 2
NO_LABEL = -1

LabelType = Literal["none", "class", "int64", "double"]


@dataclass(frozen=True)
class Shard:
    key: str
    size: int
    samples: int
    """As written."""
    live: int = 0
    """Those of them that this version still has."""

    @property
    def id(self) -> int:
        """What rows call it. Its number would change when branches merge."""
        return xxh3_64_intdigest(self.key.encode())

    @property
    def is_plain(self) -> bool:
        """Samples lie end to end in it, with no headers."""
        return not self.key.endswith(".tar")


@dataclass(frozen=True)
class StoredFile:
    key: str
    size: int
    checksum: str

    def read(self, store: Store, what: str) -> bytes:
        content = _get(store, self.key, what)
        if xxh3_64_hexdigest(content) != self.checksum:
            raise CorruptDataError(f"{what} is not what was committed. Run `corrie fsck`.")
        return content


@dataclass(frozen=True)
class Manifest:
    samples: int = 0
    bytes: int = 0
    """The samples' own bytes, without tar's headers."""
    field_counts: dict[str, int] = field(default_factory=dict)
    """How many samples have each field."""
    label_type: LabelType = "none"
    classes: tuple[str, ...] = ()
    attributes: dict[str, str] = field(default_factory=dict)
    """The type of each."""
    shards: tuple[Shard, ...] = ()
    """In stored order."""
    ranges: tuple[Range, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    """How all the samples are encoded, such as by which tokenizer."""
    files: dict[str, StoredFile] = field(default_factory=dict)
    """What goes with those facts, by name."""
    index: StoredFile | None = None

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(sorted(self.field_counts))

    @property
    def encoding(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Samples may be mixed only if this is equal."""
        return self.facts, {name: file.checksum for name, file in self.files.items()}

    def encode(self) -> builtins.bytes:
        stored = vars(self) | {"format": FORMAT}
        del stored["index"]
        return json.dumps(stored, default=asdict).encode()


def read_manifest(store: Store, entry: Entry) -> Manifest:
    what = f"The manifest of dataset {entry.name}"
    try:
        stored = json.loads(_get(store, store.key(entry.location), what))
        check_format(what, stored["format"], FORMAT)
        if stored["format"] == 1:
            rest: dict[str, Any] = {
                "field_counts": dict.fromkeys(stored["fields"], 0),
                "index": StoredFile(**stored["index"]),
            }
        else:
            rest = {name: dict(stored[name]) for name in ("field_counts", "attributes", "facts")}
            rest["label_type"] = stored["label_type"]
            rest["ranges"] = tuple(Range(*range) for range in stored["ranges"])
            rest["files"] = {name: StoredFile(**f) for name, f in dict(stored["files"]).items()}
        return Manifest(
            samples=int(stored["samples"]),
            bytes=int(stored["bytes"]),
            classes=tuple(stored["classes"]),
            shards=tuple(Shard(**shard) for shard in stored["shards"]),
            **rest,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise CorruptDataError(f"{what} cannot be read ({error!r}). Run `corrie fsck`.") from error


def _get(store: Store, key: str, what: str) -> bytes:
    try:
        return store.get(key)
    except NotFoundError as error:
        raise CorruptDataError(f"{what} is missing: {error} Run `corrie fsck`.") from error
