"""Reads what is already typed and in columns: Parquet, Arrow and ORC files, Delta tables."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corrie.formats import delta
from corrie.formats.parts import BLOCK_BYTES, Part, numbered
from corrie.formats.readers import footers


def open_parquet(path: Path, name: str) -> Part:
    """Open a Parquet file."""

    def parquet(**options: Any) -> pq.ParquetFile:
        # Read as nanoseconds, Spark's old timestamps wrap around outside 1677 to 2262.
        return pq.ParquetFile(
            path, coerce_int96_timestamp_unit="us", buffer_size=1 << 18, pre_buffer=False, **options
        )

    with parquet() as file:
        schema, metadata = file.schema_arrow, file.metadata
        old = [c.path for c in file.schema if c.physical_type == "INT96"]
        text = [n for n, c in enumerate(file.schema) if c.physical_type == "BYTE_ARRAY"]

    def batches() -> Iterator[pa.RecordBatch]:
        with (
            parquet(metadata=metadata) as file,
            parquet(metadata=metadata, read_dictionary=text) as encoded,
        ):
            for group in range(metadata.num_row_groups):
                rows = footers.parquet_batch_rows(file, encoded, group, name)
                # For a few rows, waking threads takes longer than decoding.
                yield from _gathered(file.iter_batches(rows, [group], use_threads=rows > 1024))

    part = Part(name, schema, lambda: numbered(batches(), name))
    if old:
        part.warnings["int96"] = (
            f"{name}: the INT96 timestamps of {', '.join(map(repr, old))} are read to the "
            "microsecond. Any nanoseconds are lost."
        )
    return part


def open_arrow(path: Path, name: str) -> Part:
    """Open an Arrow IPC file or stream. Feather is the first."""

    def read() -> Iterator[Any]:
        with pa.OSFile(str(path)) as source:
            if source.read_at(6, 0) == b"ARROW1":
                file = pa.ipc.open_file(source)
                yield file.schema
                yield from map(file.get_batch, range(file.num_record_batches))
            else:
                source.seek(0)
                stream = pa.ipc.open_stream(source)
                yield stream.schema
                yield from stream

    def batches() -> Iterator[pa.RecordBatch]:
        footers.check_arrow(path, name)
        for batch in islice(read(), 1, None):
            batch.validate(full=True)
            yield batch

    return Part(name, next(read()), lambda: numbered(batches(), name))


def open_orc(path: Path, name: str) -> Part:
    """Open an ORC file."""
    from pyarrow.orc import ORCFile

    def batches() -> Iterator[pa.RecordBatch]:
        file = ORCFile(path)
        return _gathered(file.iter_batches(footers.orc_batch_rows(file, name)))

    return Part(name, ORCFile(path).schema, lambda: numbered(batches(), name))


def open_delta(path: Path, name: str) -> Part:
    """Open the latest version of the Delta table in a folder."""
    table = delta.open_table(path, name)

    def scan() -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(table.scan())

    part = Part(name, scan().schema, lambda: numbered(_gathered(scan()), name))
    part.detected["version"] = str(table.version())
    return part


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Checks batches, and joins small ones: what follows has a cost for each."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        batch.validate(full=True)
        own = batch.get_total_buffer_size()
        if held and size + own > BLOCK_BYTES:
            yield _joined(held)
            held, size = [], 0
        held.append(batch)
        size += own
    if held:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
