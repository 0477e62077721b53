"""Finds the samples to pack in a folder, a URL or a table.

Listing comes first and reading later, since packing reads samples in shuffled order. Input
that can only be streamed is copied to a temporary file on the way.
"""

import base64
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.sources import File, ListOptions, Skipped, is_url, open_source
from corrie.sources.source import printable
from corrie.training.pack.contents import Content, SourceFile, Spool
from corrie.training.shards.tar import DATA, split_extension

Label = str | int | float
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}


@dataclass(slots=True)
class Sample:
    """One training example: its key, the bytes of each field, and its label."""

    key: str
    fields: dict[str, Content]
    label: Label | None = None


@dataclass
class Listing:
    """The samples found in the input, and what was left out."""

    samples: list[Sample] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    whole_files: bool = False
    """Each sample is one file, and its key ends with that file's extension."""
    numbered: bool = False
    """A key is only a row's position."""
    root: str = ""
    """The folder or URL from which the keys' paths start."""


def list_files(location: str, checkout: Checkout, listing: Listing) -> dict[str, SourceFile]:
    """The files under a folder or URL, by relative path; or the one tar shard that it names."""
    root, is_local = Path(location).expanduser(), not is_url(location)
    is_shard = root.name.lower().endswith(TARS) and (not is_local or root.is_file())
    if is_local and not root.exists():
        raise NotFoundError(f"{root} does not exist.")
    if is_local and not is_shard and not root.is_dir():
        raise InvalidInputError(f"{root} is a file. Give a folder, a tar shard or an s3:// prefix.")
    listing.root, skipped = str(root.resolve()) if is_local else location, listing.skipped
    options = ListOptions(lambda path: is_litter(path) or path != printable(path), stamp=_stamp)
    source, found = open_source(root if is_local else location, checkout, options), {}
    for entry in [File.named("")] if is_shard else source.list():
        path = entry.path or root.name
        if path != (shown := path.encode(errors="replace").decode()):
            skipped.append(Skipped(shown.rstrip("/"), "its name is not UTF-8"))
        elif not isinstance(entry, File):
            skipped.append(Skipped(path, entry.reason))
        elif is_litter(path):
            skipped.append(Skipped(path, "it is a hidden or system file"))
        else:
            found[path] = SourceFile(entry.size, entry.stamp, source, entry)
    return dict(sorted(found.items()))


def from_files(files: Iterable[tuple[str, Content]], listing: Listing, *, group: bool) -> None:
    """One sample for each file, or with `group` for each set of files that share a stem."""
    listing.whole_files = not group
    if not group:
        listing.samples = [Sample(path, {DATA: content}) for path, content in files]
        return
    groups: defaultdict[str, dict[str, Content]] = defaultdict(dict)
    for path, content in files:
        key, extension = split_extension(path)
        add_field(groups[key], key, extension or "bin", content)
    listing.samples = [Sample(key, fields) for key, fields in groups.items()]


def from_rows(
    rows: pa.RecordBatchReader, listing: Listing, spool: Spool, key: str | None, label: str | None
) -> None:
    """One sample for each row, with a field for each column: bytes, UTF-8 text or JSON."""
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
    for number, row in enumerate(row for piece in pieces for row in piece.to_pylist()):
        name = row[key] if key else f"{number:09d}"
        if name is None or name == "":
            raise InvalidInputError(f"Row {number + 1} has no {key}. Nothing was packed.")
        fields: dict[str, Content] = {}
        for column in columns:
            if row[column] is not None:
                add_field(fields, str(name), column, spool.add(_cell(row[column])))
        if fields:
            listing.samples.append(Sample(str(name), fields, row[label] if label else None))
        else:
            listing.skipped.append(Skipped(str(name), "all its fields are NULL"))


def _cell(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, default=_text)).encode()


def _text(value: object) -> str:
    """What JSON has no form for."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def add_field(fields: dict[str, Content], key: str, name: str, content: Content) -> None:
    if name in ("key", "label", "seed"):  # A batch or a sample has these already.
        name += "_"
    if name in fields:
        raise InvalidInputError(f"The sample {key} has two {name} fields. Nothing was packed.")
    fields[name] = content


def is_litter(path: str) -> bool:
    return any(name.startswith(".") or name in _LITTER for name in path.split("/"))


def _stamp(status: os.stat_result) -> str:
    # Tools that copy files restore mtime, but cannot restore ctime.
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"
