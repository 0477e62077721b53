"""A packed dataset as training data: range reads of its tar shards, cut into batches."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from obstore import Bytes
from xxhash import xxh3_64

from corrie.catalog.model import Entry
from corrie.storage.store import Store
from corrie.training.fetch.checksums import Checksums, slices
from corrie.training.fetch.prefetch import Read
from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.batch_source import (
    Batch,
    BatchGroup,
    BatchSource,
    ByteRange,
    Prefetch,
    coalesce,
)
from corrie.training.loader.order import EpochOrder, Ints, Share, lanes_for
from corrie.training.shards import arrays
from corrie.training.shards.manifest import Manifest

# These shape the blocks, and so the order: see ORDER_VERSION.
_BLOCK_BYTES = 8 * 2**20
_BLOCK_SAMPLES = 512

_Placed = dict[str, dict[int, Any]]
"""For the key and each field, the values of some samples by their places in the epoch."""


class SampleBatches:
    """The `BatchSource` of a packed dataset. A block is a stretch of one shard."""

    split = filter = ""

    def __init__(
        self,
        entry: Entry,
        commit: str,
        store: Store,
        manifest: Manifest,
        index: pa.Table,
        reopen: Callable[[str], BatchSource],
    ) -> None:
        self.entry, self.commit, self.store, self.reopen = entry, commit, store, reopen
        self._shards = [shard.key for shard in manifest.shards]
        self._keys = index["key"].combine_chunks()
        self._shard, self._offset, self._length, self._checksum, self._label = (
            index[name].to_numpy() for name in ("shard", "offset", "length", "checksum", "label")
        )
        self._spans = {
            field: [index[f"{part}.{field}"].fill_null(-1).to_numpy() for part in ("start", "size")]
            for field in manifest.fields
        }
        self._arrays = arrays.fields_of(manifest)
        self.layout: Mapping[str, object] = {
            "fields": manifest.fields,
            "arrays": self._arrays,
            "classes": manifest.classes,
            "type of label": self._label.dtype.name,
            "encoding": manifest.facts,
        }
        written = sum(shard.samples for shard in manifest.shards)
        usual = sum(shard.size for shard in manifest.shards) // written
        stretch = self._offset // min(_BLOCK_BYTES, _BLOCK_SAMPLES * usual)
        begins = (np.diff(self._shard, prepend=-1) != 0) | (np.diff(stretch, prepend=-1) != 0)
        self._first_rows = np.flatnonzero(begins)
        self.sizes = np.diff(self._first_rows, append=len(index))

    @cached_property
    def fingerprint(self) -> str:
        digest = xxh3_64()
        for column in (self._checksum, self._label, self.sizes):
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()

    def lanes(self, global_batch: int) -> int:
        return lanes_for(global_batch)

    def windows(self, global_batch: int, lanes: int | None) -> None:
        return None

    def byte_ranges(self) -> Iterator[ByteRange]:
        for first, size in zip(self._first_rows.tolist(), self.sizes.tolist(), strict=True):
            yield self._byte_range(np.arange(first, first + size))

    def batch_groups(
        self, order: EpochOrder, share: Share, reader: CachedReader, prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        size = order.global_batch // share.world_size
        prefetcher = prefetch(self._reads(order, share, reader))
        waiting: _Placed = {name: {} for name in ("key", *self._spans, "label")}
        for step in order.steps_of(share):
            for parts in prefetcher.due(step):
                while parts:  # Each buffer is then free as soon as its last batch is.
                    for name, values in parts.pop().items():
                        waiting[name] |= values
            first = step * size
            places = range(first, first + min(size, len(waiting["key"])))
            batch: Batch = {name: [*map(held.pop, places)] for name, held in waiting.items()}
            batch |= {name: arrays.stacked(batch[name]) for name in self._arrays}
            yield [batch | {"label": np.array(batch["label"], self._label.dtype)}]

    def _reads(
        self, order: EpochOrder, share: Share, reader: CachedReader
    ) -> Iterator[Read[list[_Placed]]]:
        """Sorted by step: a piece's later reads are held back behind other pieces' earlier ones."""
        size, tiebreak = order.global_batch // share.world_size, count()
        held: list[tuple[int, int, Read[list[_Placed]]]] = []
        for piece in order.pieces(share):
            while held and held[0][0] <= piece.step:
                yield heapq.heappop(held)[2]
            stored = np.argsort(piece.rows)
            rows = self._first_rows[piece.block] + piece.rows[stored]
            places = piece.places(size, share.stride)[stored]
            for group in coalesce(self._offset[rows], self._offset[rows] + self._length[rows]):
                span = self._byte_range(rows[group])
                ends = reader.cached(span.key, span.start, span.end)
                run = partial(self._read, reader, ends[:-1], rows[group], places[group])
                step = int(places[group].min()) // size
                read = Read(step, span.end - span.start, run, is_cached=bool(ends))
                heapq.heappush(held, (read.step, next(tiebreak), read))
        while held:
            yield heapq.heappop(held)[2]

    def _byte_range(self, rows: Ints) -> ByteRange:
        offsets, sizes = self._offset[rows], self._length[rows]
        check = Checksums(
            offsets, sizes, self._checksum[rows], lambda at: self._keys[rows[at]].as_py()
        )
        key = self._shards[self._shard[rows[0]]]
        return ByteRange(key, int(offsets[0]), int(offsets[-1] + sizes[-1]), check)

    def _read(
        self, reader: CachedReader, seams: list[int], rows: Ints, places: Ints
    ) -> list[_Placed]:
        if not seams:
            return [self._read_part(reader, rows, places)]
        cuts = self._offset[rows].searchsorted(seams)
        parts = zip(np.split(rows, cuts), np.split(places, cuts), strict=True)
        return [self._read_part(reader, *part) for part in parts if len(part[0])]

    def _read_part(self, reader: CachedReader, rows: Ints, places: Ints) -> _Placed:
        span = self._byte_range(rows)
        content = reader.read(span.key, span.start, span.end, span.check).toreadonly()
        records, where = self._offset[rows] - span.start, places.tolist()
        keys = self._keys[rows[0] : rows[-1] + 1]
        keys = keys if len(keys) == len(rows) else keys.take(rows - rows[0])
        placed: _Placed = {
            "key": dict(zip(where, keys.to_pylist(), strict=True)),
            "label": dict(zip(where, self._label[rows].tolist(), strict=True)),
        }
        for field, (starts, sizes) in self._spans.items():
            has = sizes[rows] >= 0
            views = slices(content, (records + starts[rows])[has], sizes[rows][has])
            placed[field] = dict.fromkeys(where)
            # Bytes is a view too, but it pickles, and PyTorch does not take it for a list.
            placed[field].update(zip(places[has].tolist(), map(Bytes, views), strict=True))
        return placed
