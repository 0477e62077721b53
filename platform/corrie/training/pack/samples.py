"""Finds the samples to pack in a folder, a URL or a table.

Listing comes first and reading later, since packing reads samples in shuffled order. The listing
waits on disk, and so do the bytes of input that can only be streamed.
"""

import base64
import json
import math
import numbers
import os
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.host.spill import SpillList
from corrie.sources import File, ListOptions, Skipped, Source, is_url, open_source
from corrie.sources.source import printable
from corrie.training.pack import tensors
from corrie.training.pack.contents import Place, Spool
from corrie.training.shards.attributes import Values, types_of, widened
from corrie.training.shards.tar import DATA, split_extension

Label = str | int | float
MOST_CLASSES = 100_000
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_FRACTION = re.compile(r"-?\d+\.\d+", re.ASCII)
_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}


Annotation = tuple[Label | None, Values | None]
Files = SpillList[tuple[str, File]]
"""A source's files, by relative path."""


class Sample(NamedTuple):
    """One training example: its key, where each field's bytes are, its label and attributes."""

    key: str
    fields: dict[str, Place]
    label: Label | None = None
    values: Values | None = None


class Repeats:
    """Tells which names were added more than once, in 8 bytes for each."""

    def __init__(self, names: Iterable[str]) -> None:
        hashes = np.frombuffer(array("Q", map(_hash, names)), np.uint64)
        hashes.sort()
        self._repeated = hashes[1:][hashes[1:] == hashes[:-1]]

    def __bool__(self) -> bool:
        return bool(len(self._repeated))

    def __contains__(self, name: str) -> bool:
        if not self:
            return False
        found = np.uint64(_hash(name))
        return bool(self._repeated.take(self._repeated.searchsorted(found), mode="clip") == found)


def _hash(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


@dataclass
class Listing:
    """The samples found in the input, which iterate in order of key, and what was left out."""

    skipped: list[Skipped] = field(default_factory=list)
    whole_files: bool = False
    """Each sample is one file, and its key ends with that file's extension."""
    grouped: bool = False
    """What is added under one key is one sample."""
    numbered: bool = False
    """A key is only a row's position."""
    root: str = ""
    """The folder or URL from which the keys' paths start."""
    source: Source | None = None
    fields: set[str] = field(default_factory=set)
    attributes: dict[str, str] = field(default_factory=dict)
    """The types of the samples' `values`."""
    classes: tuple[str, ...] = ()
    """In the order of their ids, where the source declares them."""
    arrays: set[str] | None = None
    """The fields that are stored as arrays, if numbers are to be."""
    _samples: SpillList[Sample] = field(default_factory=lambda: SpillList(Sample))
    _labels: dict[object, Label] = field(default_factory=dict)
    _annotations: Callable[[], Iterator[Annotation]] | None = None

    def add(self, sample: Sample) -> None:
        self._note(sample.label, sample.values)
        self.fields.update(sample.fields)
        self._samples.add(sample, sample.key)

    def label_with(self, label_of: Callable[[str], Label | None], labels: Iterable[Label]) -> None:
        """Label the samples by their keys. `labels` are those that `label_of` gives."""
        self._labels = {(str, label): label for label in labels}
        self._annotations = lambda: ((label_of(key), None) for key in self.keys())

    def annotate(self, annotations: Iterable[Annotation]) -> None:
        """Give each sample, in order of key, another label and more attributes."""
        self._labels, self._annotations = {}, annotations.__iter__
        for label, values in annotations:
            self._note(label, values)

    @property
    def labels(self) -> list[Label]:
        """The distinct labels. Of very many numbers, only some."""
        return list(self._labels.values())

    def keys(self) -> Iterator[str]:
        return (key for key, _ in groupby(self._samples.sorted_keys()))

    def __bool__(self) -> bool:
        return bool(self._samples)

    def __iter__(self) -> Iterator[Sample]:
        annotations = self._annotations() if self._annotations else None
        for key, (sample, *others) in groupby(self._samples, attrgetter("key")):
            if others and not self.grouped:
                raise InvalidInputError(
                    f"{len(others) + 1} samples have the key {key}. Nothing was packed."
                )
            for name, place in (item for other in others for item in other.fields.items()):
                add_field(sample.fields, key, name, place)
            label, more = next(annotations) if annotations else (sample.label, None)
            values = (sample.values or {}) | more if more else sample.values
            yield Sample(key, sample.fields, None if is_missing(label) else label, values)

    def _note(self, label: Any, values: Values | None) -> None:
        if values and not (types := types_of([values])).items() <= self.attributes.items():
            self.attributes = widened(self.attributes, types)
        if is_missing(label):
            return
        require_label(label)
        is_name = isinstance(label, str) and not _FRACTION.fullmatch(label)
        is_kept = is_name or len(self._labels) < MOST_CLASSES
        self._labels[(type(label), label) if is_kept else type(label)] = label


def require_label(label: Any) -> Any:
    if not isinstance(label, str | numbers.Number | None):
        raise InvalidInputError(f"A label is a name or a number, but one is {label!r}.")
    return label


def is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return label is None or (isinstance(label, float) and math.isnan(label))


def list_files(
    location: str, checkout: Checkout, listing: Listing, but: str = "", *, or_file: bool = False
) -> Files:
    """The files under a folder or URL, `but` one; or the one tar shard `or_file` that it names."""
    root, is_local = Path(location).expanduser(), not is_url(location)
    is_shard = root.name.lower().endswith(TARS) and (not is_local or root.is_file())
    is_shard |= or_file and is_local and root.is_file()
    if is_local and not root.exists():
        raise NotFoundError(f"{root} does not exist.")
    if is_local and not is_shard and not root.is_dir():
        raise InvalidInputError(
            f"{root} is a file. Give a folder, a URL, or a tar, TFRecord or Parquet file."
        )
    listing.root, skipped = str(root.resolve()) if is_local else location, listing.skipped
    options = ListOptions(lambda path: is_litter(path) or path != printable(path), stamp=_stamp)
    listing.source, found = open_source(root if is_local else location, checkout, options), Files()
    is_shard |= or_file and not is_local and _lists_nothing(listing.source)
    for entry in [File.named("")] if is_shard else listing.source.list():
        path = entry.path or root.name
        if path != (shown := path.encode(errors="replace").decode()):
            skipped.append(Skipped(shown.rstrip("/"), "its name is not UTF-8"))
        elif not isinstance(entry, File):
            skipped.append(Skipped(path, entry.reason))
        elif is_litter(path):
            skipped.append(Skipped(path, "it is a hidden or system file"))
        elif path != but:
            found.add((path, entry), path)
    return found


def _lists_nothing(source: Source) -> bool:
    try:
        return next(source.list(), None) is None
    except InvalidInputError:  # A set of raw files says that this is a file.
        return True


def from_files(files: Iterable[tuple[str, Place]], listing: Listing, *, group: bool) -> None:
    """One sample for each file, or with `group` for each set of files that share a stem."""
    listing.whole_files, listing.grouped = not group, group
    for path, place in files:
        key, name = split_extension(path) if group else (path, DATA)
        listing.add(Sample(key, {field_name(name or "bin"): place}))


def as_reader(rows: Any) -> pa.RecordBatchReader:
    """A reader stays as it is, since wrapping one garbles its errors."""
    is_reader = isinstance(rows, pa.RecordBatchReader)
    return rows if is_reader else pa.RecordBatchReader.from_stream(rows)


def from_rows(
    rows: pa.RecordBatchReader,
    listing: Listing,
    spool: Spool,
    key: str | None,
    label: str | None,
    first: int = 0,
) -> None:
    """One sample for each row, with a field for each column: bytes, UTF-8 text, an array or JSON.

    Rows without a key are numbered from `first`.
    """
    names = rows.schema.names
    for wanted in (key, label):
        if wanted is not None and wanted not in names:
            raise InvalidInputError(f"There is no column {wanted!r}, only {', '.join(names)}.")
    key = key or ("key" if "key" in names else None)
    listing.numbered = key is None
    label = label or ("label" if "label" in names else None)
    columns = [name for name in names if name not in (key, label)]
    if not columns or len(set(names)) < len(names):
        raise InvalidInputError("Select a column besides the key and label, and name each once.")
    pieces = (batch.slice(at, 256) for batch in rows for at in range(0, len(batch), 256))
    if listing.arrays is not None:
        numeric = [name for name in columns if tensors.is_numeric(rows.schema.field(name).type)]
        listing.arrays.update(map(field_name, numeric))
        pieces = (tensors.encoded(piece, numeric) for piece in pieces)
    for number, row in enumerate(row for piece in pieces for row in piece.to_pylist()):
        name = row[key] if key else f"{first + number:09d}"
        if name is None or name == "":
            raise InvalidInputError(f"Row {number + 1} has no {key}. Nothing was packed.")
        fields: dict[str, Place] = {}
        for column in columns:
            if row[column] is not None:
                add_field(fields, str(name), column, spool.add(_cell(row[column])))
        if fields:
            listing.add(Sample(str(name), fields, row[label] if label else None))
        else:
            listing.skipped.append(Skipped(str(name), "all its fields are NULL"))


def _cell(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, default=_text)).encode()


def _text(value: object) -> str:
    """What JSON has no form for."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def field_name(name: str) -> str:
    """A batch or a sample has some names already."""
    return f"{name}_" if name in ("key", "label", "seed") else name


def add_field(fields: dict[str, Place], key: str, name: str, place: Place) -> None:
    if (name := field_name(name)) in fields:
        raise InvalidInputError(f"The sample {key} has two {name} fields. Nothing was packed.")
    fields[name] = place


def is_litter(path: str) -> bool:
    return any(name.startswith(".") or name in _LITTER for name in path.split("/"))


def _stamp(status: os.stat_result) -> str:
    # Tools that copy files restore mtime, but cannot restore ctime.
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"
