"""A dataset's batches with some of its samples' attributes in them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.batch_source import Batch, BatchGroup, Prefetch
from corrie.training.loader.order import EpochOrder, Share
from corrie.training.readers.samples import SampleBatches
from corrie.training.shards.manifest import Manifest


class AttributeBatches(SampleBatches):
    """Reads the samples with their row numbers for labels, and looks up the rest by those."""

    def __init__(
        self,
        plain: SampleBatches,
        manifest: Manifest,
        index: pa.Table,
        attributes: Mapping[str, pa.ChunkedArray],
    ) -> None:
        numbered = index.drop_columns("label").append_column("label", pa.arange(0, len(index)))
        super().__init__(plain.entry, plain.commit, plain.store, manifest, numbered, plain.reopen)
        self._plain, self._encoded = plain, index["attributes"]
        columns = {"label": index["label"], **attributes}
        self._columns = {name: _for_batches(column) for name, column in columns.items()}
        types = {name: isinstance(self._columns[name], np.ndarray) for name in attributes}
        self.layout = {**plain.layout, "attributes": types}

    @cached_property
    def fingerprint(self) -> str:
        """A run resumes with the attributes that it started with."""
        digest = xxh3_64(self._plain.fingerprint.encode())
        for start in range(0, len(self._encoded), 2**16):
            digest.update(repr(self._encoded[start : start + 2**16].to_pylist()).encode())
        return digest.hexdigest()

    def batch_groups(
        self, order: EpochOrder, share: Share, reader: CachedReader, prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        for group in super().batch_groups(order, share, reader, prefetch):
            yield [*map(self._completed, group)]

    def _completed(self, batch: Batch) -> Batch:
        rows = batch["label"]
        return batch | {
            name: column[rows] if isinstance(column, np.ndarray) else column.take(rows).to_pylist()
            for name, column in self._columns.items()
        }


def _for_batches(column: pa.ChunkedArray) -> Any:
    """Numbers become an array, with NaN where one is missing. Anything else will be a list."""
    if not pa.types.is_primitive(column.type):
        return column.combine_chunks()
    return (column.cast(pa.float64(), safe=False) if column.null_count else column).to_numpy()
