"""SQL's table function on a dataset: a row for each sample, from the index alone."""

from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from corrie.connections.checkout import Checkout
from corrie.sql.relations.rows import Rows
from corrie.training.shards.manifest import KIND, NO_LABEL, read_index, read_manifest


def samples(checkout: Checkout, dataset: str) -> Rows:
    """A label is its class's name, or else its number. `size` counts the bytes of all fields."""
    entry = checkout.state().require(KIND, dataset)
    store = checkout.connection.storage.reader(entry)
    manifest = read_manifest(store, entry)
    index = read_index(store, entry, manifest)
    labels = index["label"]
    if manifest.classes:
        labels = pa.array(manifest.classes, pa.string()).take(labels)
    elif not pa.types.is_integer(labels.type):
        labels = labels.cast(pa.float64())
    elif pc.all(pc.equal(labels, NO_LABEL)).as_py():
        labels = pa.nulls(len(index), pa.string())
    else:
        labels = labels.cast(pa.int64())
    schema = pa.schema({"key": pa.string(), "label": labels.type, "size": pa.int64()})

    def read(_: object) -> Iterator[pa.Table]:
        sizes = (index[f"size.{field}"].fill_null(0).cast(pa.int64()) for field in manifest.fields)
        total = reduce(pc.add, sizes, pa.repeat(0, len(index)))
        yield pa.table([index["key"], labels, total], schema=schema)

    return Rows(schema, read)
