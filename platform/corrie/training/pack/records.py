"""Finds the samples in files of many rows: TFRecord, and the Parquet of Hugging Face datasets."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from corrie.errors import InvalidInputError
from corrie.host.progress import notice
from corrie.sources import File, Skipped
from corrie.training.pack import huggingface, tensors
from corrie.training.pack.contents import Spool
from corrie.training.pack.folders import split_of
from corrie.training.pack.labels import label_text
from corrie.training.pack.samples import Files, Listing, from_rows

Format = Literal["files", "tfrecord", "parquet"]

_SHARD = r"-\d{5}-of-\d{5}"
_SUFFIXES = {
    "tfrecord": re.compile(rf"\.(tfrecords?|tfrec)({_SHARD})?(\.gz)?$", re.IGNORECASE),
    "parquet": re.compile(r"\.parquet$", re.IGNORECASE),
}
_MAYBE = re.compile(rf"(\.(parquet|tfrecords?|tfrec|tfr|records?)|{_SHARD})(\.gz)?$", re.IGNORECASE)
_HUB_NAME = re.compile(rf"{_SHARD}(-\w+)?\.parquet$")
_NOTES = {"", ".json", ".md", ".txt", ".yaml", ".yml", ".py", ".pbtxt"}
_INDEXES = (".idx", ".index", ".tfindex")
_LABELS = ("label", "image/class/label")
_LIKE_LABELS = ("labels", "class", "target", "category")


def may_be_records(name: str) -> bool:
    return bool(_MAYBE.search(name))


def format_of(files: Files, listing: Listing) -> Format:
    """Files of rows, if they are all that there is but for a few notes about them."""
    if not any(map(_MAYBE.search, files.sorted_keys())):
        return "files"
    counts, first = Counter[str](), dict[str, str]()
    for path in files.sorted_keys():
        kind = _kind(path)
        counts[kind] += 1
        first.setdefault(kind, path)
    format: Format = "parquet" if counts["parquet"] > counts["tfrecord"] else "tfrecord"
    path, file = next(entry for entry in files if entry[0] == first[format])
    others = counts["other"] + min(counts["parquet"], counts["tfrecord"])
    if others or counts["note"] > 2 * counts[format] + 20:
        is_rows = False
    elif format == "parquet":
        with _local(listing, file) as local:  # Other Parquet files may each be one sample.
            is_rows = not file.path or bool(_HUB_NAME.search(path)) or huggingface.wrote(local)
    else:
        from corrie.training.pack import tfrecords

        with _local(listing, file) as local:
            is_rows = bool(_SUFFIXES[format].search(path)) or tfrecords.begins_like_one(local)
    if not is_rows and _SUFFIXES[format].search(path):
        notice(f"Each file is one sample, even {path}. For its rows, pass --format {format}.")
    return format if is_rows else "files"


def from_records(
    files: Files,
    format: Format,
    listing: Listing,
    spool: Spool,
    key: str | None,
    label: str | None,
) -> None:
    """One sample for each row. Without a key column, its key is `SPLIT/FILE/ROW`."""
    named = any(_kind(path) == format for path in files.sorted_keys())
    chosen = []
    for path, file in files:
        if not file.path or _kind(path) == (format if named else "other"):
            chosen.append((path, file))
        else:
            listing.skipped.append(Skipped(path, f"it is not a {format} file"))
    splits = sorted({split for path, _ in chosen if (split := _split(path))})
    rows = _Rows(listing, spool, key, label, by_split=len(splits) > 1)
    for path, reader in _readers(chosen, format, listing):
        rows.add(path, reader)
    if len(splits) > 1:
        shown = min(splits, key=lambda split: split_of(split) != "train")
        notice(
            f"The splits {', '.join(splits)} are packed together. "
            f'To read one: dataset.filter("{shown}/*").'
        )
    if not listing.labels:
        listing.classes = ()
    if listing and not listing.labels and rows.hint:
        notice(f"The samples have no labels. {rows.hint}")


def _readers(
    files: list[tuple[str, File]], format: Format, listing: Listing
) -> Iterator[tuple[str, pa.RecordBatchReader]]:
    if format == "tfrecord":
        from corrie.training.pack.tfrecords import Examples

        examples = Examples()
        for path, file in files:
            with _local(listing, file) as local:
                examples.survey(path, local)
    for path, file in files:
        with _local(listing, file) as local:
            is_parquet = format == "parquet"
            yield path, huggingface.rows(path, local) if is_parquet else examples.rows(path, local)


@dataclass
class _Rows:
    """Gives each file's rows their keys and labels, and lists them."""

    listing: Listing
    spool: Spool
    key: str | None
    label: str | None
    by_split: bool
    hint: str = ""
    """Why no column was taken for the label, where one might have been."""
    _traits: dict[str, bool] = field(default_factory=dict)

    def add(self, path: str, rows: pa.RecordBatchReader) -> None:
        schema, classes = rows.schema, huggingface.class_names(rows.schema)
        if not schema.names:  # Only empty TFRecord files have no columns.
            return
        self._require_columns(path, schema)
        key = self.key or ("key" if "key" in schema.names else None)
        label = self.label or self._label_of(schema, classes)
        names = self._class_names(path, classes[label]) if label in classes else None
        if label and not pa.types.is_null(schema.field(label).type):
            self._require_alike(path, "The label has class names", names is not None)

        def prepared(batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            if "label" in columns and not label:  # several labels, which stay a field
                columns["label_"] = columns.pop("label")
            if label and names is not None:
                columns[label] = _named(path, columns[label], names)
            columns[key or "key"] = self._keys(path, columns.get(key or "key"), first, len(batch))
            return pa.record_batch(columns)

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for batch in rows:
                yield prepared(batch, first)
                first += len(batch)

        empty = prepared(huggingface.no_rows(schema), 0)
        reader = pa.RecordBatchReader.from_batches(empty.schema, batches())
        from_rows(reader, self.listing, self.spool, key, label)
        self.listing.numbered = key is None

    def _require_columns(self, path: str, schema: pa.Schema) -> None:
        for wanted in (self.key, self.label):
            if wanted and wanted not in schema.names:
                raise InvalidInputError(
                    f"{path} has no column {wanted!r}, only {', '.join(schema.names)}."
                )
        if len(set(schema.names)) < len(schema):
            raise InvalidInputError(f"{path} has two columns of one name. Nothing was packed.")
        for column in schema if self.listing.arrays is not None else ():
            if not pa.types.is_null(column.type):
                numeric = tensors.is_numeric(column.type)
                self._require_alike(path, f"{column.name} holds numbers", numeric)

    def _require_alike(self, path: str, trait: str, holds: bool) -> None:
        if self._traits.setdefault(trait, holds) != holds:
            raise InvalidInputError(
                f"{trait} in only some files: {path} differs from those before. Nothing was packed."
            )

    def _label_of(self, schema: pa.Schema, classes: dict[str, list[str]]) -> str | None:
        single = [column.name for column in schema if not pa.types.is_nested(column.type)]
        if found := [name for name in _LABELS if name in single]:
            return found[0]
        if len(classes) == 1:
            return next(iter(classes))
        if likely := [name for name in single if name in classes or name in _LIKE_LABELS]:
            self.hint = f"--label could name {' or '.join(likely)}."
        elif lists := [name for name in _LABELS if name in schema.names]:
            self.hint = f"{lists[0]} does not always hold one value, so it is a field."
        return None

    def _class_names(self, path: str, given: list[str]) -> pa.Array:
        names = [label_text(name) for name in given]
        if not all(names) or len(set(names)) < len(names):
            raise InvalidInputError(
                f"{path} has empty or repeated class names. Nothing was packed."
            )
        self.listing.classes = tuple(dict.fromkeys((*self.listing.classes, *names)))
        return pa.array(names, pa.string())

    def _keys(self, path: str, given: pa.Array | None, first: int, count: int) -> pa.Array:
        split = _split(path)
        if given is None:
            stem = _stem(path).removeprefix("data/")
            stem = stem if not split or f"{stem}/".startswith(f"{split}/") else f"{split}/{stem}"
            return pa.array([f"{stem}/{n:06d}" for n in range(first, first + count)], pa.string())
        start = f"{split}/" if split and self.by_split else ""
        keys = [None if key in (None, "") else f"{start}{key}" for key in given.to_pylist()]
        return pa.array(keys, pa.string())


def _named(path: str, ids: pa.Array, names: pa.Array) -> pa.Array:
    """The class of each id. -1 is no label."""
    ids = pc.if_else(pc.equal(ids, -1), None, ids)
    if len(wrong := ids.filter(pc.or_(pc.less(ids, 0), pc.greater_equal(ids, len(names))))):
        raise InvalidInputError(
            f"{path} has the label {wrong[0]}, but only {len(names)} classes. Nothing was packed."
        )
    return names.take(ids)


def _kind(path: str) -> str:
    if path.lower().endswith(_INDEXES):
        return "index"
    if _SUFFIXES["parquet"].search(path):
        return "parquet"
    if may_be_records(path):
        return "tfrecord"
    return "note" if PurePosixPath(path).suffix.lower() in _NOTES else "other"


def _stem(path: str) -> str:
    """Without its suffix, but with the number of the shard: TFDS puts that last."""
    return re.sub(r"\.(parquet|tfrecords?|tfrec|tfr|records?|gz)\b", "", path, flags=re.IGNORECASE)


def _split(path: str) -> str:
    """The word that names a file's split: in its own name, or else in its folders'."""
    words = re.findall(r"[A-Za-z]+", _stem(path))
    return next((word for word in reversed(words) if split_of(word)), "")


@contextmanager
def _local(listing: Listing, file: File) -> Iterator[Path]:
    assert listing.source
    with TemporaryDirectory() as scratch:
        yield listing.source.local_path(file, Path(scratch))
