"""An index as SQL sees it, in `samples()` and `where`: key, label, size and attributes."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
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


def meets(connection: Connection, version: Version, index: pa.Table, where: str) -> pa.ChunkedArray:
    """For each row of the index, whether it meets the condition. NULL does not."""
    from corrie.sql import check_expression, evaluate

    condition = check_expression(where)
    if not condition.row_wise:
        raise InvalidInputError(
            f"{where!r} must depend on each sample alone, so that all ranks choose the same: no "
            "subquery, aggregate, clock or chance. Pass a query's result to filter(keys=...)."
        )
    [met] = evaluate(connection, table(index, version), {"met": condition}, "samples").columns
    if not pa.types.is_boolean(met.type):
        raise InvalidInputError(f"{where!r} is no condition, such as: label <> 'cat'")
    return met
