"""A table as training data. Row groups are its blocks, and a batch is a dict of columns."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64

from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.formats.scan import RowFilter, TableScan
from corrie.training.fetch.prefetch import Read
from corrie.training.fetch.reader import CachedReader
from corrie.training.loader.batch_source import BatchGroup, BatchSource, ByteRange, Prefetch
from corrie.training.loader.epoch import Fetcher
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import LoaderOptions, Options
from corrie.training.loader.order import EpochOrder, Ints, Piece, Share, lanes_for
from corrie.training.readers.columns import Columns, Interleaver, pick
from corrie.training.readers.rowgroups import ParquetFile, Parts, as_array
from corrie.training.readers.windows import Windows
from corrie.training.telemetry.stats import Meter

_LANE_BYTES = 128 * 2**20
"""What the lanes' row groups may take together. With the next, it shapes the order."""
_WIDEST_LANE = 128
_LONG_GROUP = 122_880
_WINDOW = 30_720
"""A longer row group may be held as it is stored, and decoded this many rows at a time."""
_CHUNK_BYTES = 8 * 2**20
_CATEGORY_BYTES = 3
"""Text stored in fewer bytes a row than this must be codes into a short dictionary."""

T = TypeVar("T")
_Arrays = dict[str, pa.Array]
Scan = Callable[[Checkout], TableScan]


def table_loader(
    checkout: Checkout, scan: Scan, batch_size: int, **options: Unpack[LoaderOptions]
) -> Loader:
    connection = checkout.connection
    fetcher = Fetcher.of(Options.parse(options), connection.settings)
    source = TableBatches(
        connection, scan(checkout), fetcher, partial(_reopen, connection, scan, fetcher)
    )
    return Loader(connection, source, batch_size, **options)


def _reopen(connection: Connection, scan: Scan, fetcher: Fetcher, commit: str) -> BatchSource:
    again = partial(_reopen, connection, scan, fetcher)
    return TableBatches(connection, scan(Checkout(connection, commit)), fetcher, again)


@dataclass(frozen=True)
class _Group:
    file: ParquetFile
    number: int
    rows: int
    kept: NDArray[np.uint8] | None = None
    """A bit for each stored row, where deletes or the filter leave some out."""


@dataclass(frozen=True)
class _Open:
    """A long row group, of which a lane has begun to take windows."""

    group: _Group
    fetch: Callable[[], Parts]
    windows: Windows


class TableBatches:
    """The `BatchSource` of a table at one commit."""

    def __init__(
        self,
        connection: Connection,
        scan: TableScan,
        fetcher: Fetcher,
        reopen: Callable[[str], BatchSource],
    ) -> None:
        self.entry, self.commit, self.reopen = scan.entry, scan.commit, reopen
        self.split, self.filter = scan.split, scan.where
        self.store = connection.storage.reader(scan.entry)
        self._columns = scan.columns
        self.layout: Mapping[str, object] = {"columns": tuple(scan.columns)}
        # Ranks take equal numbers of batches, so each must know every group's rows beforehand.
        with fetcher.reading(self, Meter(scan.entry.name, None)) as (reader, pool, _):
            files = list(pool.map(lambda f: ParquetFile(self.store, f, scan.schema), scan.files))
            groups = [(file, n) for file in files for n in range(file.metadata.num_row_groups)]
            with ThreadPoolExecutor(4) as few:
                counted = few.map(lambda g: _count(g[0], g[1], scan.filter, reader), groups)
                self._groups = [group for group in counted if group.rows]
        self.sizes = np.array([group.rows for group in self._groups], np.int64)
        self._bytes = [g.file.decoded_size(g.number, self._columns) for g in self._groups]
        long = np.array([*map(self._is_long, range(len(self._groups)))], bool)
        self._windows = np.where(long, _WINDOW, self.sizes)
        self._stored = [g.file.stored_size(g.number, self._columns) for g in self._groups]
        self._held = max(map(self._windowed_bytes, range(len(self._groups))), default=0)
        self._as_floats = {
            field.name
            for field in map(scan.schema.field, scan.columns)
            if pa.types.is_decimal(field.type)
            or (
                (pa.types.is_integer(field.type) or pa.types.is_boolean(field.type))
                and field.nullable
                and any(file.may_hold_nulls(field.name) for file in files)
            )
        }
        self._categories = [
            field.name
            for field in map(scan.schema.field, scan.columns)
            if field.type in (pa.string(), pa.large_string())
            and sum(file.encoded_size(field.name) for file in files)
            < _CATEGORY_BYTES * sum(file.metadata.num_rows for file in files)
        ]
        digest = xxh3_64(repr([scan.schema.field(name) for name in scan.columns]).encode())
        for group in self._groups:
            digest.update(f"{group.file.file.path} {group.number}".encode())
            digest.update(b"" if group.kept is None else group.kept.tobytes())
        self.fingerprint = digest.hexdigest()

    def lanes(self, global_batch: int) -> int:
        return self._most_lanes(global_batch, max(self._bytes, default=0))

    def windows(self, global_batch: int, lanes: int | None) -> tuple[int, Ints] | None:
        whole, most = (
            max(self._bytes, default=0),
            lanes or self._most_lanes(global_batch, self._held),
        )
        # Lanes that share a long group each fetch and decode it, so windows can double the work.
        enough = lanes or most // 2
        return None if self._held >= whole or self._fit(enough, whole) else (most, self._windows)

    def _most_lanes(self, global_batch: int, each: int) -> int:
        lanes = lanes_for(global_batch, _WIDEST_LANE)
        while lanes > 1 and not self._fit(lanes, each):
            lanes //= 2
        return lanes

    def _fit(self, lanes: int, each: int) -> bool:
        return min(lanes * each, sum(self._bytes)) <= _LANE_BYTES

    def _is_long(self, block: int) -> bool:
        return self._groups[block].file.rows(self._groups[block].number) > _LONG_GROUP

    def _window_bytes(self, block: int) -> int:
        group = self._groups[block]
        return self._bytes[block] * _WINDOW // group.file.rows(group.number)

    def _windowed_bytes(self, block: int) -> int:
        """What a lane holds of a block, when it takes long ones by window."""
        if not self._is_long(block):
            return self._bytes[block]
        return self._stored[block] + self._window_bytes(block)

    def byte_ranges(self) -> Iterator[ByteRange]:
        for group in self._groups:
            yield from group.file.byte_ranges(group.number, self._columns)

    def batch_groups(
        self, order: EpochOrder, share: Share, reader: CachedReader, prefetch: Prefetch
    ) -> Iterator[BatchGroup]:
        prefetcher, interleaver = (
            prefetch(self._reads(order, share, reader)),
            Interleaver(self._columns),
        )
        steps = order.steps_of(share)
        whole = steps[: bisect_left(steps, order.samples // order.global_batch)]
        at_once = self._steps_per_chunk(order.global_batch // share.world_size)
        chunks = [whole[first : first + at_once] for first in range(0, len(whole), at_once)]
        last = steps[len(whole) :]  # It has a lane of its own.
        for chunk in [*chunks, last] if last else chunks:
            for part in prefetcher.due(chunk[-1]):
                interleaver.add(*part)
            yield interleaver.take(len(chunk))

    def _steps_per_chunk(self, batch_size: int) -> int:
        stored = sum(g.file.rows(g.number) for g in self._groups[:8])
        row_bytes = sum(self._bytes[:8]) // max(stored, 1) + 8
        return min(max(_CHUNK_BYTES // (row_bytes * batch_size), 1), 128)

    def _reads(self, order: EpochOrder, share: Share, reader: CachedReader) -> Iterator[Read[Any]]:
        # A group that two lanes share is decoded once, and kept until both have had their rows.
        shared: dict[int, tuple[Callable[[], _Arrays], int]] = {}
        lanes: dict[range, _Open] = {}
        for piece in order.pieces(share):
            group = self._groups[piece.block]
            if order.windows is not None and self._is_long(piece.block):
                yield self._read_window(piece, lanes, reader)
                continue
            lanes.pop(piece.slots, None)
            fetch = None
            if piece.block in shared:
                load, left = shared.pop(piece.block)
            else:
                fetch = _once(partial(group.file.fetch, group.number, self._columns, reader.read))
                load, left = _once(partial(self._decode, group, fetch)), group.rows
            left -= len(piece.rows)
            if left > 0 and len(shared) <= order.lanes:
                shared[piece.block] = load, left
            yield Read(piece.step, self._bytes[piece.block], partial(_pick, load, piece), fetch)

    def _read_window(
        self, piece: Piece, lanes: dict[range, _Open], reader: CachedReader
    ) -> Read[Any]:
        """`lanes` holds the long row group that each lane is working through."""
        group, number = self._groups[piece.block], int(piece.rows[0]) // _WINDOW
        size = self._window_bytes(piece.block)
        held = lanes.get(piece.slots)
        if not held or held.group is not group or not held.windows.is_ahead(number):
            fetch = _once(partial(group.file.fetch, group.number, self._columns, reader.read))
            windows = Windows(self._kept_rows(group, fetch, _WINDOW), _WINDOW)
            held = lanes[piece.slots] = _Open(group, fetch, windows)
            size += self._stored[piece.block]
        take = held.windows.reserve(number)
        within = replace(piece, rows=piece.rows - number * _WINDOW)
        return Read(
            piece.step, size, partial(_pick, lambda: self._arrays(take()), within), held.fetch
        )

    def _decode(self, group: _Group, fetch: Callable[[], Parts]) -> _Arrays:
        [rows] = self._kept_rows(group, fetch, None)
        return self._arrays(rows)

    def _kept_rows(
        self, group: _Group, fetch: Callable[[], Parts], window: int | None
    ) -> Iterator[pa.Table]:
        kept = None if group.kept is None else np.unpackbits(group.kept).view(bool)
        for rows in group.file.decode(
            group.number, self._columns, fetch(), self._categories, window
        ):
            if kept is not None:
                rows, kept = rows.filter(kept[: len(rows)]), kept[len(rows) :]
            yield rows

    def _arrays(self, rows: pa.Table) -> _Arrays:
        arrays = {name: as_array(rows[name]) for name in self._columns}
        return arrays | {n: arrays[n].cast(pa.float64(), safe=False) for n in self._as_floats}


def _count(
    file: ParquetFile, number: int, row_filter: RowFilter | None, reader: CachedReader
) -> _Group:
    group, deleted = _Group(file, number, file.rows(number)), file.deleted(number)
    if not group.rows or (not row_filter and not len(deleted)):
        return group
    kept = np.ones(group.rows, bool)
    if row_filter:
        parts = file.fetch(number, row_filter.columns, reader.read)
        pieces = file.decode(number, row_filter.columns, parts, window=_LONG_GROUP)
        verdicts = (row_filter.keeps(rows).fill_null(False) for rows in pieces)
        kept &= np.concatenate([v.to_numpy(zero_copy_only=False) for v in verdicts])
    kept[deleted] = False
    return group if kept.all() else replace(group, rows=int(kept.sum()), kept=np.packbits(kept))


def _once(work: Callable[[], T]) -> Callable[[], T]:
    """Do `work` on the first thread that asks, then let go of what it needed."""
    lock, todo, done = threading.Lock(), [work], []

    def result() -> T:
        with lock:
            if todo:
                done.append(todo[0]())
                todo.clear()
            return done[0]

    return result


def _pick(load: Callable[[], _Arrays], piece: Piece) -> tuple[range, Columns, int]:
    return piece.slots, pick(load(), piece.rows), len(piece.rows)
