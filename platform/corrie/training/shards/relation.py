"""An index as SQL sees it, in `samples()` and `where`: key, label, size and attributes."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from corrie.training.shards import attributes
from corrie.training.shards.version import Version


def schema(version: Version) -> pa.Schema:
    numbers = {"int64": pa.int64(), "double": pa.float64()}
    label = numbers.get(version.label_type, pa.string())
    own = pa.schema({"key": pa.string(), "label": label, "size": pa.int64()})
    return pa.schema([*own, *attributes.schema(version.manifest.attributes)])


def table(index: pa.Table, version: Version) -> pa.Table:
    """A label is its class's name, or else its number. `size` counts the bytes of all fields."""
    manifest, labels = version.manifest, index["label"]
    if manifest.classes:
        labels = pa.array(manifest.classes, pa.string()).take(labels)
    elif version.label_type == "none":
        labels = pa.nulls(len(index), pa.string())
    sizes = (index[f"size.{field}"].fill_null(0) for field in manifest.fields)
    total = reduce(pc.add, sizes, pa.repeat(0, len(index)))
    others = attributes.columns(index["attributes"], manifest.attributes).values()
    return pa.table([index["key"], labels, total, *others], schema=schema(version))
