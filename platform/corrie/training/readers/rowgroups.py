"""Reads a table's Parquet files with range requests."""

import bisect
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corrie.errors import CorruptDataError, NotFoundError
from corrie.formats.scan import ScanFile
from corrie.storage.store import Store
from corrie.training.loader.batch_source import ByteRange, coalesce
from corrie.training.loader.order import Ints

_FOOTER_GUESS = 2**16

Parts = dict[int, memoryview]
"""Ranges of a file, by their starts."""
ReadRange = Callable[[str, int, int], memoryview]


class ParquetFile:
    """Reads a Parquet file by row group, matching its columns to the schema by field id."""

    def __init__(self, store: Store, file: ScanFile, schema: pa.Schema) -> None:
        self.file = file
        self.metadata = _footer(store, file)
        self._schema = schema
        self._edges = np.cumsum([0, *map(self.rows, range(self.metadata.num_row_groups))])
        self._deleted = np.sort(np.asarray(file.deleted, np.int64))
        stored = self.metadata.schema.to_arrow_schema()
        self._stored = {field.name: _counterpart(field, list(stored)) for field in schema}
        ends = np.cumsum([_leaf_count(field.type) for field in stored]).tolist()
        self._leaves = {
            field.name: range(end - _leaf_count(field.type), end)
            for field, end in zip(stored, ends, strict=True)
        }

    def rows(self, group: int) -> int:
        """As stored, deleted ones too."""
        return self.metadata.row_group(group).num_rows

    def deleted(self, group: int) -> Ints:
        """Positions within the group."""
        first, end = self._deleted.searchsorted(self._edges[group : group + 2])
        return self._deleted[first:end] - self._edges[group]

    def byte_ranges(self, group: int, columns: Sequence[str]) -> list[ByteRange]:
        spans = sorted(
            (
                min(c.dictionary_page_offset or c.data_page_offset, c.data_page_offset),
                c.total_compressed_size,
            )
            for c in self._chunks(group, columns)
        )
        if not spans:
            return []
        starts, sizes = np.array(spans).T
        ends = starts + sizes
        reads = coalesce(starts, ends)
        return [ByteRange(self.file.path, int(starts[r][0]), int(ends[r][-1])) for r in reads]

    def decoded_size(self, group: int, columns: Sequence[str]) -> int:
        """An estimate: encodings hide the true size."""
        chunks = self._chunks(group, columns)
        return sum(max(c.total_uncompressed_size, 8 * c.num_values) for c in chunks)

    def stored_size(self, group: int, columns: Sequence[str]) -> int:
        return sum(chunk.total_compressed_size for chunk in self._chunks(group, columns))

    def encoded_size(self, column: str) -> int:
        """Before compression."""
        return sum(chunk.total_uncompressed_size for chunk in self._all_chunks(column))

    def may_hold_nulls(self, column: str) -> bool:
        if self._stored[column] is None:
            return self.file.constants.get(column) is None
        found = (chunk.statistics for chunk in self._all_chunks(column))
        return not all(s and s.has_null_count and s.null_count == 0 for s in found)

    def read(self, group: int, columns: Sequence[str], read: ReadRange) -> pa.Table:
        [rows] = self.decode(group, columns, self.fetch(group, columns, read))
        return rows

    def fetch(self, group: int, columns: Sequence[str], read: ReadRange) -> Parts:
        return {e.start: read(e.key, e.start, e.end) for e in self.byte_ranges(group, columns)}

    def decode(
        self,
        group: int,
        columns: Sequence[str],
        parts: Parts,
        as_codes: Sequence[str] = (),
        window: int | None = None,
    ) -> Iterator[pa.Table]:
        """The group whole, or about `window` rows at a time. `as_codes` come as dictionaries."""
        leaves, count = self._leaf_numbers(columns), self.rows(group)
        try:
            reader = pq.ParquetFile(
                _Fetched(self.file.size, parts),
                metadata=self.metadata,
                read_dictionary=self._leaf_numbers(as_codes),
                pre_buffer=False,
                page_checksum_verification=True,
            ).reader
            if window is None or not leaves:
                rows = reader.read_row_group(group, leaves, use_threads=False)
                yield self._conformed(rows, count, columns, as_codes)
                return
            for batch in reader.iter_batches(window, [group], leaves, use_threads=False):
                yield self._conformed(pa.table(batch), len(batch), columns, as_codes)
        except (pa.ArrowException, OSError) as error:
            raise CorruptDataError(f"{self.file.path} cannot be read: {error}") from error

    def _conformed(
        self, rows: pa.Table, count: int, columns: Sequence[str], as_codes: Sequence[str]
    ) -> pa.Table:
        arrays = {}
        for name in columns:
            kind = self._schema.field(name).type
            if stored := self._stored[name]:
                array = as_array(rows[stored.name])
            else:
                array = pa.repeat(pa.scalar(self.file.constants.get(name), kind), count)
            arrays[name] = array.dictionary_encode() if name in as_codes else _conform(array, kind)
        return pa.table(arrays)

    def _leaf_numbers(self, columns: Sequence[str]) -> list[int]:
        present = filter(None, (self._stored[name] for name in columns))
        return [leaf for field in present for leaf in self._leaves[field.name]]

    def _all_chunks(self, column: str) -> list[Any]:
        groups = range(self.metadata.num_row_groups)
        return [chunk for group in groups for chunk in self._chunks(group, [column])]

    def _chunks(self, group: int, columns: Sequence[str]) -> list[Any]:
        return list(map(self.metadata.row_group(group).column, self._leaf_numbers(columns)))


class _Fetched(io.RawIOBase):
    """A file of which only some ranges are at hand."""

    def __init__(self, size: int, parts: Parts) -> None:
        self._size, self._parts, self._starts, self._at = size, parts, sorted(parts), 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> Any:
        start = self._starts[bisect.bisect(self._starts, self._at) - 1]
        content = self._parts[start][self._at - start : self._at - start + size]
        self._at += len(content)
        return content


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _footer(store: Store, file: ScanFile) -> pq.FileMetaData:
    try:
        tail = store.get_range(file.path, max(file.size - _FOOTER_GUESS, 0), file.size)
        if (length := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
            tail = store.get_range(file.path, max(file.size - length, 0), file.size)
        return pq.read_metadata(pa.BufferReader(tail))
    except (NotFoundError, pa.ArrowException, OSError) as error:
        raise CorruptDataError(f"{file.path} cannot be read: {error} Run `corrie fsck`.") from error


def _field_id(field: pa.Field) -> bytes | None:
    return (field.metadata or {}).get(b"PARQUET:field_id")


def _counterpart(field: pa.Field, stored: list[pa.Field]) -> pa.Field | None:
    """The stored field with the same id; or with the same name, in a file without ids."""
    if any(map(_field_id, stored)):
        return next((other for other in stored if _field_id(other) == _field_id(field)), None)
    return next((other for other in stored if other.name == field.name), None)


def _leaf_count(kind: pa.DataType) -> int:
    return sum(_leaf_count(kind.field(n).type) for n in range(kind.num_fields)) or 1


def _conform(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Stored values as the table now has them: fields renamed, added or dropped, types widened."""
    if pa.types.is_struct(kind):
        stored = [_counterpart(field, list(array.type)) for field in kind]
        children = [
            _conform(array.field(was.name), field.type) if was else pa.nulls(len(array), field.type)
            for field, was in zip(kind, stored, strict=True)
        ]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    if pa.types.is_map(kind):
        keys, items = _conform(array.keys, kind.key_type), _conform(array.items, kind.item_type)
        return pa.MapArray.from_arrays(array.offsets, keys, items, kind, mask=array.is_null())
    if pa.types.is_nested(kind) and pa.types.is_nested(kind.value_type):
        values = _conform(array.values, kind.value_type)
        array = type(array).from_arrays(array.offsets, values, mask=array.is_null())
    return array.cast(kind)
