"""Packing: samples go into shuffled tar shards, and one commit makes them a dataset."""

import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from corrie.catalog.model import Entry, check_name
from corrie.connections.checkout import Checkout
from corrie.errors import ConflictError, InvalidInputError
from corrie.executors import Cluster
from corrie.host.progress import notice, progress
from corrie.sources import Skipped
from corrie.storage import layout
from corrie.storage.storage import VendedStorage
from corrie.storage.store import Store
from corrie.training.loader.options import whole_number
from corrie.training.pack import archives, samples
from corrie.training.pack import labels as labelling
from corrie.training.pack.contents import Spool
from corrie.training.pack.label_files import read_labels
from corrie.training.pack.samples import Listing
from corrie.training.pack.writing import PlannedSample, Row, write_shards
from corrie.training.shards import tar
from corrie.training.shards.manifest import (
    KIND,
    NO_LABEL,
    Manifest,
    Shard,
    payload_bytes,
    read_index,
    read_manifest,
    write_index,
)
from corrie.training.shards.views import position

SHARD_BYTES = 64 * 2**20

Packable: TypeAlias = str | os.PathLike[str] | pa.Table | pa.RecordBatchReader
Labels = str | os.PathLike[str] | Mapping[str, Any]


class PackOptions(TypedDict, total=False):
    labels: Labels | None
    group: bool
    key: str | None
    label: str | None
    rewrite: bool
    shard_bytes: int
    message: str | None


@dataclass(frozen=True)
class PackResult:
    """The dataset after a pack, and what the pack did. `written` counts new or changed samples."""

    samples: int
    bytes: int
    commit: str
    written: int
    unchanged: int
    removed: int
    skipped: tuple[Skipped, ...]


def pack(
    checkout: Checkout,
    name: str,
    source: Packable,
    cluster: Cluster | None = None,
    *,
    labels: Labels | None = None,
    group: bool = False,
    key: str | None = None,
    label: str | None = None,
    rewrite: bool = False,
    shard_bytes: int = SHARD_BYTES,
    message: str | None = None,
) -> PackResult:
    """Make the dataset `name` hold what `source` holds. `Branch.pack` explains the options."""
    check_name(KIND, name)
    whole_number("shard_bytes", shard_bytes, 1)
    checkout.require_writable()
    storage = checkout.connection.storage
    before = checkout.state().get(KIND, name)
    id = before.id if before else layout.new_id()
    # A cluster gets the keys that a remote writer would, even from the lake's owner.
    store = (VendedStorage(storage.vendor) if cluster else storage).writer(KIND, name, id)
    earlier = read_manifest(store, before) if before else None
    old = _rows(store, before, earlier) if before and earlier else {}
    known = earlier.classes if earlier else ()
    try:
        with tempfile.TemporaryFile() as spool:
            listing, by_folder = _list(source, checkout, Spool(spool), labels, group, key, label)
            if by_folder:
                was = {k: known[row["label"]] for k, row in old.items()} if known else {}
                labelling.label_by_folder(listing, was)
            numbers, classes = _number(listing, known, old, by_folder)
            rows, todo = _plan(listing, numbers, {} if rewrite else old)
            with progress(f"Packing {name}", len(todo)) as advance:
                settings = checkout.connection.settings
                for done in write_shards(store, todo, shard_bytes, cluster, settings):
                    rows += done
                    advance(len(done))
    except OSError as error:
        if error.errno is None:  # An Arrow stream reports its producer's errors so.
            raise
        where = error.filename or "The temporary folder"
        raise InvalidInputError(f"{where}: {error.strerror}. Nothing was packed.") from error

    written = sum(row["shard"].key.startswith(store.prefix) for row in rows)
    removed = len(old.keys() - {row["key"] for row in rows})
    if listing.numbered and any(r["checksum"] != old.get(r["key"], r)["checksum"] for r in rows):
        notice(
            f"Warning: the keys of {name} are row numbers, and some now stand for other content, "
            "so samples may have moved between splits. Name a key column."
        )
    if classes[: len(known)] != known:
        notice(
            f"Warning: the labels of {name} no longer stand for its classes, such as {known[0]!r}, "
            "so models that were trained on it do not fit them."
        )
    same = earlier and not written and not removed and classes == earlier.classes
    if before and same and all(row["label"] == old[row["key"]]["label"] for row in rows):
        after = before
    else:
        manifest = _write_manifest(store, rows, classes)
        meta = {"samples": manifest.samples, "bytes": manifest.bytes}
        after = Entry(KIND, name, id, store.uri(f"{store.prefix}manifest.json"), meta)

    def replace(current: Entry | None) -> Entry:
        if (current and current.id) != (before and before.id):
            raise ConflictError(f"Someone else created or dropped {name} meanwhile. Pack it again.")
        if current and before and current.location != before.location:
            theirs = read_manifest(store, current).classes
            if theirs not in (known, classes[: len(theirs)]):
                raise ConflictError(
                    f"Someone else gave {name} new classes meanwhile. Pack it again."
                )
        return after

    commit = checkout.update(KIND, name, replace, message or f"Pack {name}")
    skipped = tuple(sorted(listing.skipped, key=lambda skip: skip.path))
    size = after.meta["bytes"]
    return PackResult(len(rows), size, commit, written, len(rows) - written, removed, skipped)


def _list(
    source: Packable,
    checkout: Checkout,
    spool: Spool,
    labels: Labels | None,
    group: bool,
    key: str | None,
    label: str | None,
) -> tuple[Listing, bool]:
    """The samples with their labels, and whether folders are yet to give those."""
    listing, by_folder = Listing(), False
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "__arrow_c_stream__"):
            raise InvalidInputError("Pack a folder, an s3:// prefix, or an Arrow table or stream.")
        is_reader = isinstance(source, pa.RecordBatchReader)  # Wrapping one garbles its errors.
        rows = source if is_reader else pa.RecordBatchReader.from_stream(source)
        samples.from_rows(rows, listing, spool, key, label)
    else:
        if (key or label) and labels is None:
            raise InvalidInputError("--key and --label name columns of --labels or of a query.")
        files = samples.list_files(os.fspath(source), checkout, listing)
        if isinstance(labels, str | os.PathLike):
            files.pop(os.path.relpath(labels, source), None)
        if archives.are_tars(files):
            labelled = labels is not None
            by_folder = archives.from_tars(files, listing, spool, group=group, labelled=labelled)
        else:
            samples.from_files(files.items(), listing, group=group)
            by_folder = labels is None
    if not listing.samples:
        what = os.fspath(source) if isinstance(source, str | os.PathLike) else "The query"
        raise InvalidInputError(f"{what} has no samples. Nothing was packed.")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(os.fspath(labels), checkout, listing, key, label)
    if labels is not None:
        labelling.label_by_key(listing, labels)
    labelling.drop_unlabelled(listing, "it has no label")
    return listing, by_folder


def _number(
    listing: Listing, known: tuple[str, ...], old: dict[str, Row], by_folder: bool
) -> tuple[list[int] | list[float], tuple[str, ...]]:
    """Each sample's label as a number, and the classes, with the ids of the `old` rows."""
    was = {key: row["label"] for key, row in old.items()}
    used = set(was.values())
    if known and not listing.whole_files:  # In a shard, a file's key has lost its extension.
        was = {tar.split_extension(key)[0]: label for key, label in was.items()} | was
    return labelling.number_labels(
        [sample.label for sample in listing.samples],
        known,
        names=by_folder,
        before=[was.get(sample.key) for sample in listing.samples],
        used=() if used == {NO_LABEL} else used,
    )


def _plan(
    listing: Listing, labels: list[int] | list[float], old: dict[str, Row]
) -> tuple[list[Row], list[PlannedSample]]:
    """The rows that stay, and the samples to read: by a hash of the key, which mixes classes."""
    [(commonest, count)] = Counter(sample.key for sample in listing.samples).most_common(1)
    if count > 1:
        raise InvalidInputError(f"{count} samples have the key {commonest}. Nothing was packed.")
    stems = Counter(tar.split_extension(sample.key)[0] for sample in listing.samples)
    kept, plan = [], []
    for sample, label in zip(listing.samples, labels, strict=True):
        stem, extension = sample.key, None
        if listing.whole_files:
            short, extension = tar.split_extension(sample.key)
            stem, extension = short if stems[short] == 1 else stem, extension or "bin"
        seen = [(field, content.size, content.stamp) for field, content in sample.fields.items()]
        stamp = xxh3_64_intdigest(repr((stem, label, seen)).encode())
        was = old.get(sample.key)
        if was and was["stamp"] == stamp and all(c.stamp for c in sample.fields.values()):
            kept.append(was)
        else:
            plan.append(PlannedSample(sample, tar.member_stem(stem), extension, label, stamp, was))
    return kept, sorted(plan, key=lambda planned: position(planned.sample.key))


def _rows(store: Store, entry: Entry, manifest: Manifest) -> dict[str, Row]:
    rows = read_index(store, entry, manifest).to_pylist()
    return {row["key"]: row | {"shard": manifest.shards[row["shard"]]} for row in rows}


def _write_manifest(store: Store, rows: list[Row], classes: tuple[str, ...]) -> Manifest:
    rows = sorted(rows, key=lambda row: row["offset"])
    # By first sample rather than by object key, so that the same source gives the same order.
    firsts: dict[Shard, int] = {}
    for row in rows:
        if row["shard"] not in firsts:
            firsts[row["shard"]] = position(row["key"])
    numbers = {shard: n for n, shard in enumerate(sorted(firsts, key=firsts.__getitem__))}
    rows = sorted(
        (row | {"shard": numbers[row["shard"]]} for row in rows), key=lambda r: r["shard"]
    )
    present = {column for row in rows for column, value in row.items() if value is not None}
    fields = sorted(name.removeprefix("size.") for name in present if name.startswith("size."))
    is_float = any(isinstance(row["label"], float) for row in rows)
    schema = pa.schema(
        {
            "key": pa.large_string(),
            "shard": pa.int32(),
            "offset": pa.int64(),
            "length": pa.int64(),
            "checksum": pa.uint64(),
            "label": pa.float64() if is_float else pa.int64(),
            "stamp": pa.uint64(),
            **{f"{part}.{field}": pa.int64() for field in fields for part in ("start", "size")},
        }
    )
    index = pa.Table.from_pylist(rows, schema)
    stored = write_index(store, index)
    manifest = Manifest(
        len(rows), payload_bytes(index), tuple(fields), classes, tuple(numbers), stored
    )
    store.put(f"{store.prefix}manifest.json", manifest.encode())
    return manifest
