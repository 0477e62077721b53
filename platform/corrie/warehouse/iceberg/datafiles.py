"""Writes a stream of rows as Iceberg data files, in memory that does not grow with it."""

import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import (
    MetricModeTypes,
    MetricsMode,
    StatisticsCollector,
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
    schema_to_pyarrow,
)
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.utils.properties import property_as_int

from corrie.errors import InvalidInputError
from corrie.host.progress import progress
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.fileio import Uploads

# DuckDB's own size: it scans one row group per thread.
ROW_GROUP_ROWS = 122_880
# A query fetches each column of each row group by itself, and a request costs as much as a
# megabyte. So a row group of thin columns is up to this many times as long.
_MOST_UNITS = 4
_CHUNK_BYTES = 1 << 20
_BUFFER_BYTES = 64 << 20
# A dictionary that outgrows this saves little, and is slow to read.
_DICTIONARY_BYTES = 256 << 10
_OPEN_FILES = 128
_UPLOADS_AHEAD = 4
# Smaller than Iceberg's default, because a change to one row rewrites its whole file.
_TARGET_BYTES = 64 << 20
_CODECS = ("zstd", "brotli", "lz4", "gzip", "snappy", "uncompressed")


@dataclass(frozen=True)
class WriteProperties:
    """A table's `write.*` properties: file size, compression and column statistics."""

    target_bytes: int
    codec: str
    statistics: dict[int, StatisticsCollector]

    @classmethod
    def of(cls, schema: Schema, properties: Mapping[str, str]) -> Self:
        codec = properties.get("write.parquet.compression-codec", "snappy").lower()
        try:
            size = property_as_int(dict(properties), "write.target-file-size-bytes")
            statistics = compute_statistics_plan(schema, dict(properties))
            if codec not in _CODECS:
                raise ValueError(f"the compression codec is not one of {', '.join(_CODECS)}")
        except ValueError as error:
            raise InvalidInputError(
                f"A `write.` property of the table is wrong: {error}."
            ) from error
        return cls(size or _TARGET_BYTES, "none" if codec == "uncompressed" else codec, statistics)


@dataclass
class _OpenFile:
    path: Path
    writer: pq.ParquetWriter
    nans: Counter[int] = field(default_factory=Counter)


def write_data_files(
    uploads: Uploads,
    schema: Schema,
    spec: PartitionSpec,
    properties: Mapping[str, str],
    stream: Iterable[pa.Table],
) -> list[DataFile]:
    """Upload the rows, keeping their order within each partition."""
    with (
        tempfile.TemporaryDirectory(prefix="corrie-write-") as folder,
        ThreadPoolExecutor(_UPLOADS_AHEAD + 1) as pool,
        progress("Rows written") as advance,
    ):
        writer = _Writer(uploads, schema, spec, properties, Path(folder), pool)
        try:
            for rows in stream:
                writer.add(rows)
                advance(rows.num_rows)
            return writer.finish()
        finally:
            writer.abandon()


class _Writer:
    """Buffers rows by partition, spools row groups to local files, and uploads full files."""

    def __init__(
        self,
        uploads: Uploads,
        schema: Schema,
        spec: PartitionSpec,
        properties: Mapping[str, str],
        folder: Path,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._uploads, self._schema, self._spec = uploads, schema, spec
        self._folder, self._pool = folder, pool
        self._arrow = schema_to_pyarrow(schema)
        self._properties = WriteProperties.of(schema, properties)
        self._paths = parquet_path_to_id_mapping(schema)
        self._buffers: dict[tuple[Any, ...], list[pa.Table]] = {}
        self._bytes: Counter[tuple[Any, ...]] = Counter()
        self._rows: Counter[tuple[Any, ...]] = Counter()
        self._units, self._measured = 1, False
        self._guesses_required = True
        self._open: dict[tuple[Any, ...], _OpenFile] = {}
        self._uploaded: list[Future[DataFile]] = []
        self._encoding: dict[tuple[Any, ...], Future[int | None]] = {}

    def add(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        for key, part in partitions.split(schemas.fit(rows, self._arrow), self._spec, self._schema):
            self._buffer(key, part)
            # One unit more is held back, so that a table ends in short groups, which threads share.
            while self._rows[key] >= (self._units + (self._units > 1)) * ROW_GROUP_ROWS:
                self._flush(key, self._units)
        while self._bytes.total() > _BUFFER_BYTES:
            [(key, _)] = self._bytes.most_common(1)
            units = min(max(self._rows[key] // ROW_GROUP_ROWS, 1), self._units)
            if units > 1 and self._bytes.total() <= 2 * _BUFFER_BYTES:
                break
            self._flush(key, units)

    def finish(self) -> list[DataFile]:
        for key in list(self._open | self._buffers):
            while key in self._buffers:
                self._flush(key, 1)
            self._await_encoding()
            if key in self._open:
                self._close(key)
        return [upload.result() for upload in self._uploaded]

    def abandon(self) -> None:
        wait(self._encoding.values())
        for file in self._open.values():
            file.writer.close()

    def _buffer(self, key: tuple[Any, ...], rows: pa.Table) -> None:
        self._buffers.setdefault(key, []).append(rows)
        self._bytes[key] += rows.nbytes
        self._rows[key] += rows.num_rows

    def _flush(self, key: tuple[Any, ...], units: int) -> None:
        """Write one row group of a partition."""
        buffered = pa.concat_tables(self._buffers.pop(key))
        del self._bytes[key], self._rows[key]
        group = buffered.slice(0, units * ROW_GROUP_ROWS)
        if len(buffered) > len(group):
            self._buffer(key, buffered.slice(len(group)))
        self._await_encoding()
        file = self._file_for(key, group)
        self._encoding[key] = self._pool.submit(self._encode, file, group)
        if len(group) >= ROW_GROUP_ROWS and not self._measured:
            self._measured = True
            self._await_encoding()  # The first one's size decides that of the next.

    def _encode(self, file: _OpenFile, group: pa.Table) -> int | None:
        """Runs beside the gathering of the next row group. Gives the units that suit such rows."""
        start = file.path.stat().st_size
        file.writer.write_table(pa.table(group.columns, schema=file.writer.schema), len(group))
        for column, values in zip(self._schema.fields, group.columns, strict=True):
            if pa.types.is_floating(values.type):
                file.nans[column.field_id] += pc.sum(pc.is_nan(values), min_count=0).as_py()
        if len(group) < ROW_GROUP_ROWS:
            return None
        unit_bytes = max(file.path.stat().st_size - start, 1) * ROW_GROUP_ROWS / len(group)
        return min(max(round(_CHUNK_BYTES * group.num_columns / unit_bytes), 1), _MOST_UNITS)

    def _await_encoding(self) -> None:
        for key, encoded in list(self._encoding.items()):
            self._units = encoded.result() or self._units
            del self._encoding[key]
            if self._open[key].path.stat().st_size >= self._properties.target_bytes:
                self._close(key)

    def _file_for(self, key: tuple[Any, ...], group: pa.Table) -> _OpenFile:
        if key in self._open:
            columns = zip(self._open[key].writer.schema, group.columns, strict=True)
            if any(values.null_count and not stored.nullable for stored, values in columns):
                self._guesses_required = False
                self._close(key)
        # Popped and put back, so that the first of `_open` is the longest unused.
        file = self._open.pop(key) if key in self._open else self._create(group)
        self._open[key] = file
        return file

    def _create(self, first: pa.Table) -> _OpenFile:
        """A long file's columns are required until a NULL comes, since those decode faster."""
        if len(self._open) >= _OPEN_FILES:
            self._close(next(iter(self._open)))
        guesses = self._guesses_required and len(first) >= ROW_GROUP_ROWS
        stored = pa.schema(
            column.with_nullable(False)
            if guesses and not values.null_count and not pa.types.is_nested(column.type)
            else column
            for column, values in zip(self._arrow, first.columns, strict=True)
        )
        path = self._folder / f"{uuid.uuid4().hex}.parquet"
        writer = pq.ParquetWriter(
            path,
            stored,
            compression=self._properties.codec,
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
            max_rows_per_page=ROW_GROUP_ROWS,
            store_decimal_as_integer=True,
            store_schema=False,
        )
        return _OpenFile(path, writer)

    def _close(self, key: tuple[Any, ...]) -> None:
        file = self._open.pop(key)
        file.writer.close()
        if len(self._uploaded) >= _UPLOADS_AHEAD:
            # Bounds the spooled bytes, and ends the write soon after an upload fails.
            self._uploaded[-_UPLOADS_AHEAD].result()
        self._uploaded.append(self._pool.submit(self._upload, key, file))

    def _upload(self, key: tuple[Any, ...], file: _OpenFile) -> DataFile:
        statistics = self._statistics(pq.read_metadata(file.path))
        data_file = DataFile.from_args(
            _table_format_version=2,
            content=DataFileContent.DATA,
            file_path=self._uploads.put(f"data/{file.path.name}", file.path),
            file_format=FileFormat.PARQUET,
            partition=Record(*key),
            file_size_in_bytes=file.path.stat().st_size,
            **statistics | {"nan_value_counts": dict(file.nans)},
        )
        data_file.spec_id = self._spec.spec_id
        file.path.unlink()
        return data_file

    def _statistics(self, footer: pq.FileMetaData) -> dict[str, Any]:
        def under(plan: dict[int, StatisticsCollector]) -> dict[str, Any]:
            found = data_file_statistics_from_parquet_metadata(footer, plan, self._paths)
            return found.to_serialized_dict()

        try:
            return under(self._properties.statistics)
        except (OverflowError, UnicodeError):
            # Bounds are optional, and pyiceberg has none for values such as the date `infinity`.
            plan, counts = self._properties.statistics, MetricsMode(MetricModeTypes.COUNTS)
            return under({id_: replace(column, mode=counts) for id_, column in plan.items()})
