"""The two forms of a dataset's list of samples, and how each becomes the other. Pure functions.

*Rows* are stored, in order of key. They name shards and classes, so that two branches can merge.
An *index* is what readers use, and what format 1 stored. It is in stored order, with numbers:

    key                   the sample's name
    shard, offset, length where it lies, tar's headers included
    checksum              XXH3-64 of those bytes
    label                 a class id or a number; -1 where the dataset has no labels
    start.F, size.F       where field F lies, counted from `offset`; NULL if the sample lacks it
    cls, attributes       as in the rows
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corrie.errors import CorruptDataError
from corrie.sortedmap import Row
from corrie.training.shards.manifest import NO_LABEL, LabelType, Manifest

_SPAN = pa.struct({"name": pa.string(), "start": pa.int64(), "size": pa.int64()})
SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "shard": pa.uint64(),  # `Shard.id`
        "offset": pa.int64(),
        "length": pa.int64(),
        "checksum": pa.uint64(),
        "fields": pa.list_(_SPAN),
        "stamp": pa.uint64(),  # what the source looked like, so that a repack need not read it
        "cls": pa.int64(),  # the label as it stands in the shard, where it does
        "label": pa.string(),  # a class's name, or `number_text`
        "attributes": pa.string(),  # see attributes.py
    }
)
PLACE = ("shard", "offset", "length", "checksum", "fields", "stamp", "cls")
"""The columns that describe a sample's bytes, and change together."""


def number_text(number: float) -> str:
    """3 and 3.0 are one text, so that labels can gain fractions with no other row changing."""
    return repr(number).removesuffix(".0")


def to_index(rows: pa.Table, manifest: Manifest) -> pa.Table:
    """Raises `ValueError` if the rows name what the manifest lacks."""
    ids = pa.array([shard.id for shard in manifest.shards], pa.uint64())
    shards = _numbers(rows["shard"], ids)
    starts_of_shards = np.cumsum([0, *(shard.size for shard in manifest.shards)])
    order = (starts_of_shards[shards.to_numpy()] + rows["offset"].to_numpy()).argsort()
    columns = {
        "key": rows["key"].cast(pa.large_string()),
        "shard": shards,
        **{name: rows[name] for name in ("offset", "length", "checksum", "cls", "attributes")},
        "label": _labels(rows["label"], manifest),
    }
    lists = rows["fields"].combine_chunks()
    names, starts, sizes = lists.flatten().flatten()
    fields = _numbers(names, pa.array(manifest.fields, pa.string())).to_numpy()
    spans = np.full((len(manifest.fields), len(rows)), -1)
    spans[fields, lists.value_parent_indices().to_numpy()] = np.arange(len(names))
    for field, found in zip(manifest.fields, spans, strict=True):
        chosen = pa.array(found, mask=found < 0)
        columns |= {f"start.{field}": starts.take(chosen), f"size.{field}": sizes.take(chosen)}
    return pa.table(columns).take(order).combine_chunks()


def _labels(texts: pa.ChunkedArray, manifest: Manifest) -> Any:
    if manifest.label_type == "none":
        return pa.repeat(NO_LABEL, len(texts))
    if manifest.label_type == "class":
        return _numbers(texts, pa.array(manifest.classes, pa.string())).cast(pa.int64())
    return texts.cast(manifest.label_type)


def _numbers(names: Any, known: pa.Array) -> Any:
    numbers = pc.index_in(names, known)
    if numbers.null_count:
        raise ValueError(f"{names.filter(numbers.is_null())[0]} is not in the manifest")
    return numbers


def label_type(index: pa.Table, manifest: Manifest) -> LabelType:
    """Of an index of format 1, whose manifest does not record it."""
    if manifest.classes:
        return "class"
    if pa.types.is_floating(index["label"].type):
        return "double"
    return "none" if pc.all(pc.equal(index["label"], NO_LABEL)).as_py() else "int64"


def completed(index: pa.Table, manifest: Manifest) -> pa.Table:
    """An index of format 1 with the columns that it lacks. Its shards all had the right labels."""
    has_cls = label_type(index, manifest) in ("class", "int64")
    cls = index["label"] if has_cls else pa.nulls(len(index), pa.int64())
    return index.append_column("cls", cls).append_column(
        "attributes", pa.nulls(len(index), pa.string())
    )


def from_index(index: pa.Table, manifest: Manifest) -> pa.Table:
    """The rows of a `completed` index."""
    ids, type = [shard.id for shard in manifest.shards], label_type(index, manifest)

    def row(sample: Row) -> Row:
        spans = [
            {"name": name, "start": sample[f"start.{name}"], "size": sample[f"size.{name}"]}
            for name in manifest.fields
            if sample[f"size.{name}"] is not None
        ]
        number = sample["label"]
        label = manifest.classes[number] if type == "class" else number_text(number)
        named = {"shard": ids[sample["shard"]], "label": None if type == "none" else label}
        return sample | named | {"fields": spans}

    batches = index.sort_by("key").to_batches(8192)
    pieces = (pa.Table.from_pylist([*map(row, b.to_pylist())], SCHEMA) for b in batches)
    return pa.concat_tables([SCHEMA.empty_table(), *pieces])


def has_old_label(index: pa.Table) -> NDArray[np.bool_]:
    """Which samples have another label in their shard."""
    differs = pc.not_equal(index["cls"].cast(index["label"].type, safe=False), index["label"])
    return differs.fill_null(False).to_numpy()


def checked(record: bytes | memoryview, row: Row, shard: str) -> bytes:
    """`record`, if it is the sample that `row` describes."""
    if xxh3_64_intdigest(record) != row["checksum"]:
        raise CorruptDataError(
            f"The sample {row['key']} in {shard} does not match its checksum. "
            "Pack the dataset again with --rewrite, or restore that object."
        )
    return bytes(record)


def fields_in(record: bytes, row: Row, names: Iterable[str]) -> dict[str, bytes | None]:
    """By its row of an index."""
    spans = {name: (row[f"start.{name}"], row[f"size.{name}"]) for name in names}
    return {n: None if at is None else record[at : at + size] for n, (at, size) in spans.items()}


def payload_bytes(index: pa.Table) -> int:
    """The size of the samples in an index."""
    sizes = (index[name] for name in index.column_names if name.startswith("size."))
    return sum(int(column.fill_null(0).to_numpy().sum()) for column in sizes)
