"""A dataset of tokens as training data: range reads of its shards, cut into rows and batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from corrie.training.fetch.checksums import Checksums
from corrie.training.fetch.prefetch import Read
from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.batch_source import (
    Batch,
    BatchGroup,
    BatchSource,
    ByteRange,
    Prefetch,
)
from corrie.training.loader.order import EpochOrder, Ints, Share, lanes_for
from corrie.training.shards.version import Version
from corrie.training.tokens.facts import TokenFacts
from corrie.training.tokens.stream import Tokens, TokenStream

NO_LOSS = -100
"""The label that PyTorch's cross-entropy ignores."""
_GROUP_TOKENS = 2**21


@dataclass
class _Rows:
    """The stream's rows from `first` on. The share takes `wanted[n]` as its row `places[n]`."""

    first: int
    tokens: Tokens
    wanted: Ints
    places: Ints


class TokenBatches:
    """The `BatchSource` of `Sequences`. Its samples are rows."""

    split = filter = ""

    def __init__(
        self,
        version: Version,
        commit: str,
        index: pa.Table,
        stream: TokenStream,
        labels: bool,
        reopen: Callable[[str], BatchSource],
    ) -> None:
        self.entry, self.commit, self.store, self.reopen = (
            version.entry,
            commit,
            version.store,
            reopen,
        )
        self.sizes = stream.sizes
        self.layout: Mapping[str, object] = {
            "fields": ("input_ids", "position_ids", *["labels"] * labels),
            "length": stream.length,
            "tokenizer": TokenFacts.of(version),
        }
        self._shards = [shard.key for shard in version.manifest.shards]
        self._stream, self._labels = stream, labels
        self._keys, self._checksum = index["key"], index["checksum"].to_numpy()

    @cached_property
    def fingerprint(self) -> str:
        digest = xxh3_64(b"rows of %d" % self._stream.length)
        for column in (self._checksum, self.sizes):
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()

    def lanes(self, global_batch: int) -> int:
        return lanes_for(global_batch)

    def windows(self, global_batch: int, lanes: int | None) -> None:
        return None

    def byte_ranges(self) -> Iterator[ByteRange]:
        stream = self._stream
        for first, size in zip(stream.first_rows.tolist(), self.sizes.tolist(), strict=True):
            yield from map(self._range, stream.runs(stream.documents(range(first, first + size))))

    def batch_groups(
        self, order: EpochOrder, share: Share, reader: CachedReader, prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        """Many batches are gathered at once, since each has only a row or two from any block."""
        size, steps = order.global_batch // share.world_size, order.steps_of(share)
        prefetcher = prefetch(self._reads(order, share, reader))
        at_once = max(1, _GROUP_TOKENS // (size * self._stream.length))
        held: list[_Rows] = []
        for first in range(0, len(steps), at_once):
            held += prefetcher.due(steps[first : first + at_once][-1])
            numbers, rows = _gather(held, range(first * size, (first + at_once) * size))
            held = [some for some in held if len(some.places)]
            yield self._batches(rows, *self._stream.parts(numbers), size)

    def _batches(
        self, rows: list[Any], lengths: list[int], edges: list[int], size: int
    ) -> Iterator[Batch]:
        """`rows` are views of the blocks. They are widened only as a batch is taken."""
        shape, ramp = (-1, self._stream.length), np.arange(self._stream.length, dtype=np.int64).data
        dtype = self._stream.dtype
        for at in range(0, len(rows), size):
            some = rows[at : at + size]
            ramps = [ramp[:length] for length in lengths[edges[at] : edges[at + len(some)]]]
            batch = {
                "input_ids": np.frombuffer(b"".join(some), dtype).astype(np.int64).reshape(shape),
                "position_ids": np.frombuffer(bytearray().join(ramps), np.int64).reshape(shape),
            }
            if self._labels:
                batch["labels"] = np.where(batch["position_ids"], batch["input_ids"], NO_LOSS)
            yield batch

    def _reads(
        self, order: EpochOrder, share: Share, reader: CachedReader
    ) -> Iterator[Read[_Rows]]:
        size, stream = order.global_batch // share.world_size, self._stream
        for piece in order.pieces(share):
            wanted = stream.first_rows[piece.block] + piece.rows
            rows = range(wanted.min(), wanted.max() + 1)
            turn = (piece.step - share.start) // share.stride
            places = piece.places(size, 1) + (turn - piece.step) * size
            runs, is_cached = self._runs(rows, reader)
            stored = sum(stream.end[run[-1]] - stream.start[run[0]] for run in runs)
            read = partial(self._read, reader, rows, runs, wanted, places)
            yield Read(piece.step, int(stored), read, is_cached=is_cached)

    def _runs(self, rows: range, reader: CachedReader) -> tuple[list[range], bool]:
        """What to read for some rows, cut where the cache's files end, and whether it has all."""
        stream, runs, is_cached = self._stream, [], True
        for run in stream.runs(stream.documents(rows)):
            span = self._range(run)
            ends = reader.cached(span.key, span.start, span.end)
            is_cached &= bool(ends)
            cuts = stream.start[run.start : run.stop].searchsorted(ends[:-1]).tolist()
            runs += [run[low:high] for low, high in pairwise([0, *cuts, len(run)]) if low < high]
        return runs, is_cached

    def _read(
        self, reader: CachedReader, rows: range, runs: list[range], wanted: Ints, places: Ints
    ) -> _Rows:
        def tokens(run: range) -> Tokens:
            span = self._range(run)
            content = reader.read(span.key, span.start, span.end, span.check)
            return self._stream.tokens_in(run, content)

        return _Rows(rows.start, self._stream.cut(rows, [*map(tokens, runs)]), wanted, places)

    def _range(self, run: range) -> ByteRange:
        stream, some = self._stream, slice(run.start, run.stop)
        starts, ends = stream.start[some], stream.end[some]
        check = Checksums(
            starts, ends - starts, self._checksum[some], lambda at: self._keys[run[at]].as_py()
        )
        return ByteRange(self._shards[stream.shard[run[0]]], int(starts[0]), int(ends[-1]), check)


def _gather(held: list[_Rows], places: range) -> tuple[Ints, list[Tokens]]:
    """Take the rows for these places out of `held`, with their numbers. An epoch may end sooner."""
    numbers, found = [], []
    views: list[Tokens] = []
    for rows in held:
        count = rows.places.searchsorted(places.stop)
        numbers.append(rows.wanted[:count])
        found.append(rows.places[:count])
        views += map(rows.tokens.__getitem__, (numbers[-1] - rows.first).tolist())
        rows.wanted, rows.places = rows.wanted[count:], rows.places[count:]
    order = np.concatenate(found).argsort()
    return np.concatenate(numbers)[order], [*map(views.__getitem__, order.tolist())]
