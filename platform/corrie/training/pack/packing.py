"""Packing: samples go into shuffled shards, and one commit makes them a dataset."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from corrie.catalog.model import Entry, check_name
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.executors import Cluster
from corrie.host.progress import progress
from corrie.sources import Skipped
from corrie.storage import layout
from corrie.storage.storage import VendedStorage
from corrie.storage.store import Store
from corrie.training.loader.options import whole_number
from corrie.training.pack import archives, landing, numbering, planning, records, samples
from corrie.training.pack.contents import Place, Spool
from corrie.training.pack.label_files import Labels, read_labels
from corrie.training.pack.label_tables import label_by_key, matcher_for
from corrie.training.pack.labels import label_by_folder
from corrie.training.pack.planning import Plan
from corrie.training.pack.records import Format
from corrie.training.pack.samples import Listing
from corrie.training.pack.writing import ShardOptions, write_shards
from corrie.training.shards import attributes
from corrie.training.shards.arrays import FACT as ARRAYS
from corrie.training.shards.manifest import KIND, Manifest, StoredFile
from corrie.training.shards.version import Version

SHARD_BYTES = 64 * 2**20

Packable: TypeAlias = str | os.PathLike[str] | pa.Table | pa.RecordBatchReader
Lister = Callable[[Listing, Spool], None]
"""A source that adds its samples to the listing itself."""
Mode = Literal["replace", "append"]


class PackOptions(TypedDict, total=False):
    mode: Mode
    labels: Labels | None
    format: Format | None
    arrays: bool | None
    group: bool
    key: str | None
    label: str | None
    rewrite: bool
    plain: bool | None
    shard_bytes: int
    message: str | None


@dataclass(frozen=True)
class PackResult:
    """The dataset after a pack or an edit, and what that did.

    `written` counts new or changed samples.
    """

    samples: int
    bytes: int
    commit: str
    written: int
    unchanged: int
    removed: int
    skipped: tuple[Skipped, ...]

    @classmethod
    def _of(cls, entry: Entry, commit: str, plan: Plan) -> "PackResult":
        count, size = entry.meta["samples"], entry.meta["bytes"]
        by_path = tuple(sorted(plan.skipped, key=lambda skip: skip.path))
        return cls(count, size, commit, plan.written, count - plan.written, plan.removed, by_path)


@dataclass(frozen=True)
class Encoding:
    """What a reader needs to make sense of the samples: JSON `facts`, and `files` by name.

    They become the manifest's. An append or a merge must bring the same.
    """

    facts: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)


def pack(
    checkout: Checkout,
    name: str,
    source: Packable | Lister,
    cluster: Cluster | None = None,
    *,
    mode: Mode = "replace",
    labels: Labels | None = None,
    format: Format | None = None,
    arrays: bool | None = None,
    group: bool = False,
    key: str | None = None,
    label: str | None = None,
    rewrite: bool = False,
    plain: bool | None = None,
    shard_bytes: int = SHARD_BYTES,
    message: str | None = None,
    encoding: Encoding | None = None,
) -> PackResult:
    """Make the dataset `name` hold what `source` holds. `Branch.pack` explains the options."""
    check_name(KIND, name)
    whole_number("shard_bytes", shard_bytes, 1)
    if mode not in ("replace", "append"):
        raise InvalidInputError(f"The mode is 'replace' or 'append', not {mode!r}.")
    if format not in (None, *get_args(Format)):
        raise InvalidInputError(f"The format is {', '.join(get_args(Format))}, not {format!r}.")
    checkout.require_writable()
    storage, settings = checkout.connection.storage, checkout.connection.settings
    entry = checkout.state().get(KIND, name) or Entry(KIND, name, layout.new_id(), "")
    # A cluster gets the keys that a remote writer would, even from the lake's owner.
    store = (VendedStorage(storage.vendor) if cluster else storage).writer(KIND, name, entry.id)
    before = Version(store, entry)
    append = mode == "append" and bool(entry.location)
    outline = encoding and _encoded(encoding, before, store, append=append)
    if plain is None:
        plain = any(shard.is_plain for shard in before.manifest.shards)

    with _spool() as spool:
        last = before.last_key if append else ""
        first = int(last) + 1 if last.isascii() and last.isdecimal() else 0
        as_arrays = ARRAYS in before.manifest.facts if arrays is None else arrays
        listing = Listing(arrays=set() if as_arrays else None)
        by_folder = _list(
            source, checkout, listing, spool, labels, format, group, key, label, first
        )
        if arrays and not listing.arrays:
            raise InvalidInputError(
                "--arrays needs rows with a column of numbers, or of lists of them."
            )
        facts = {ARRAYS: sorted(listing.arrays)} if listing.arrays else {}
        outline = outline or _encoded(Encoding(facts), before, store, append=append)
        if append:
            _require_alike(listing, before, first)
        if by_folder:
            label_by_folder(listing, before, append=append)
        elif labels is not None:
            matcher = partial(matcher_for, listing)
            label_by_key(listing, read_labels(labels, checkout, matcher, key, label))
        if listing.classes and labels is None:
            numbers = numbering.for_declared(listing.classes, before, append=append)
        elif append:
            numbers = numbering.for_some(listing.labels, before, names=by_folder)
        else:
            numbers = numbering.for_all(listing, before, names=by_folder)
        types = attributes.extended(
            before.manifest.attributes if append else {}, listing.attributes
        )
        plan = planning.plan(
            listing,
            numbers,
            before,
            append=append,
            rewrite=rewrite,
            plain=plain,
            unlabelled="it is not in a class folder" if by_folder else "it has no label",
        )
        content, shards = partial(spool.content, source=listing.source), []
        options = ShardOptions(shard_bytes, plain, rewrite)
        with progress(f"Packing {name}", len(plan.todo)) as advance:
            for shard, rows in write_shards(store, plan.todo, content, options, cluster, settings):
                shards.append(shard)
                for was, row in rows:
                    plan.change(was, row)
                advance(len(rows))

        shards.sort(key=lambda shard: (len(shard.key), shard.key))
        outline = replace(outline, label_type=numbers.type, classes=numbers.classes)
        outline = replace(outline, attributes=types, shards=tuple(shards))
        is_same = not (plan.written or plan.removed) and _sorts(outline) == _sorts(before.outline)
        after = before if is_same else before.edited(plan.changes, outline, store)

    landed = after.entry

    def land(current: Entry | None) -> Entry:
        nonlocal landed
        return (landed := landing.rebased(before, after, current, store, append=append))

    commit = checkout.update(KIND, name, land, message or f"Pack {name}")
    landing.warn(before, after, plan, numbered=listing.numbered, append=append)
    return PackResult._of(landed, commit, plan)


@contextmanager
def _spool() -> Iterator[Spool]:
    try:
        with tempfile.TemporaryFile() as file:
            yield Spool(file)
    except sqlite3.OperationalError as error:
        raise InvalidInputError(f"The temporary folder: {error}. Nothing was packed.") from error
    except OSError as error:
        if error.errno is None:  # An Arrow stream reports its producer's errors so.
            raise
        where = error.filename or "The temporary folder"
        raise InvalidInputError(f"{where}: {error.strerror}. Nothing was packed.") from error


def _list(
    source: Packable | Lister,
    checkout: Checkout,
    listing: Listing,
    spool: Spool,
    labels: Labels | None,
    format: Format | None,
    group: bool,
    key: str | None,
    label: str | None,
    first: int,
) -> bool:
    """List the samples, and say whether folders are to label them. Rows count from `first`."""
    by_folder = False
    if callable(source):
        source(listing, spool)
    elif not isinstance(source, str | os.PathLike):
        if not hasattr(source, "__arrow_c_stream__"):
            raise InvalidInputError("Pack a folder, an s3:// prefix, or an Arrow table or stream.")
        samples.from_rows(samples.as_reader(source), listing, spool, key, label, first)
    else:
        own = os.path.relpath(labels, source) if isinstance(labels, str | os.PathLike) else ""
        location = os.fspath(source)
        or_file = format != "files" and (bool(format) or records.may_be_records(location))
        files = samples.list_files(location, checkout, listing, but=own, or_file=or_file)
        is_tars = not format and archives.are_tars(files)
        format = format or ("files" if is_tars else records.format_of(files, listing))
        if format != "files":
            if group:
                raise InvalidInputError("--group joins files, and these samples are rows.")
            records.from_records(
                files, format, listing, spool, key, label if labels is None else None
            )
        elif (key or label) and labels is None:
            raise InvalidInputError("--key and --label name columns of --labels or of rows.")
        elif is_tars:
            labelled = labels is not None
            by_folder = archives.from_tars(files, listing, spool, group=group, labelled=labelled)
        else:
            places = ((path, Place(file.size, file.stamp, file)) for path, file in files)
            samples.from_files(places, listing, group=group)
            by_folder = labels is None
    if not listing:
        what = os.fspath(source) if isinstance(source, str | os.PathLike) else "The query"
        raise InvalidInputError(f"{what} has no samples. Nothing was packed.")
    return by_folder


def _encoded(encoding: Encoding, before: Version, store: Store, *, append: bool) -> Manifest:
    """A manifest with this encoding, whose files it stores unless the dataset has them."""
    files = {
        name: StoredFile(f"{store.prefix}file-{number}", len(data), xxh3_64_hexdigest(data))
        for number, (name, data) in enumerate(encoding.files.items())
    }
    outline = Manifest(facts=json.loads(json.dumps(dict(encoding.facts))), files=files)
    if outline.encoding == before.manifest.encoding:
        return replace(outline, files=before.manifest.files)
    if append:
        raise InvalidInputError(
            f"The samples of {before.entry.name} are encoded otherwise than these: with "
            f"{before.manifest.facts or 'no tokenizer or arrays'}, not {outline.facts or 'none'}. "
            "Nothing was packed."
        )
    for name, file in files.items():
        store.put(file.key, encoding.files[name])
    return outline


def _require_alike(listing: Listing, before: Version, first: int) -> None:
    name, fields = before.entry.name, before.manifest.fields
    if listing.numbered and not listing.source and not (first and len(before.last_key) >= 9):
        raise InvalidInputError(
            f"The samples of {name} have keys like {before.last_key!r}, and these rows have none. "
            "Name a column with --key. Nothing was packed."
        )
    if listing.fields.isdisjoint(fields):
        raise InvalidInputError(
            f"The samples of {name} have the fields {', '.join(fields)}, and these have "
            f"{', '.join(sorted(listing.fields))}. Nothing was packed."
        )


def _sorts(manifest: Manifest) -> tuple[object, ...]:
    return manifest.label_type, manifest.classes, manifest.attributes, manifest.encoding
