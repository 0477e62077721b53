"""Reads what is already typed and in columns: Parquet, Arrow and ORC files, and data frames."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corrie.errors import InvalidInputError
from corrie.warehouse.files.layout import distinct_names
from corrie.warehouse.files.parts import BLOCK_BYTES, BLOCK_ROWS, Part, numbered, spool

_FIRST_ROWS = 64


def open_parquet(path: Path, name: str) -> Part:
    """Open a Parquet file."""

    def parquet() -> pq.ParquetFile:
        # Read as nanoseconds, Spark's old timestamps wrap around outside 1677 to 2262.
        return pq.ParquetFile(
            path, coerce_int96_timestamp_unit="us", buffer_size=1 << 18, pre_buffer=False
        )

    with parquet() as file:
        schema, metadata = file.schema_arrow, file.metadata
        old = [c.path for c in file.schema if c.physical_type == "INT96"]
    size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    rows = max(1, min(2 * BLOCK_ROWS, metadata.num_rows * 2 * BLOCK_BYTES // max(size, 1)))

    def batches() -> Iterator[pa.RecordBatch]:
        with parquet() as file:
            step = min(rows, _FIRST_ROWS)
            for group in range(metadata.num_row_groups):
                for batch in file.iter_batches(step, [group]):
                    # A dictionary hides how large the rows are, so steps grow with what is seen.
                    fitting = len(batch) * 4 * BLOCK_BYTES // max(batch.nbytes, 1)
                    step = max(1, min(rows, fitting, 16 * step))
                    file.reader.set_batch_size(step)
                    batch.validate(full=True)
                    yield batch

    part = Part(name, schema, lambda: numbered(batches()))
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
        for batch in islice(read(), 1, None):
            batch.validate(full=True)
            yield batch

    return Part(name, next(read()), lambda: numbered(batches()))


def open_orc(path: Path, name: str) -> Part:
    """Open an ORC file."""
    from pyarrow.orc import ORCFile

    def batches() -> Iterator[pa.RecordBatch]:
        file = ORCFile(path)
        for batch in map(file.read_stripe, range(file.nstripes)):
            batch.validate(full=True)
            yield batch

    return Part(name, ORCFile(path).schema, lambda: numbered(batches()))


def open_frame(frame: Any, scratch: Path) -> Part:
    """Open Arrow data, a pandas or polars frame, columns by name, or a list of dicts."""
    name = "the data"
    try:
        data = _as_arrow(frame)
        if isinstance(data, pa.Table):
            return Part(name, data.schema, lambda: numbered(data.to_batches(2 * BLOCK_ROWS)))
        return Part(name, data.schema, spool(numbered(data), scratch))
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        cause = "; ".join(map(str, error.args))
        raise InvalidInputError(f"The data cannot be made a table: {cause}.") from error


def _as_arrow(frame: Any) -> pa.Table | pa.RecordBatchReader:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        # An index with a name is data. One without is only what is left of row numbers.
        keep = any(frame.index.names) or not pandas.api.types.is_integer_dtype(frame.index)
        flat = frame.reset_index(allow_duplicates=True) if keep else frame
        names = ["_".join(map(str, c)).rstrip("_") if type(c) is tuple else str(c) for c in flat]
        unique = flat.set_axis(distinct_names(names), axis="columns")
        return pa.Table.from_pandas(unique, preserve_index=False).rename_columns(names)
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        return frame.lazy().collect().to_arrow()
    if isinstance(frame, pa.Table | pa.RecordBatchReader):
        return frame
    if isinstance(frame, pa.RecordBatch | Mapping):
        return pa.table(frame)
    if hasattr(frame, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(frame)
    if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
        names = list(dict.fromkeys(key for row in frame for key in row))
        return pa.table({key: [row.get(key) for row in frame] for key in names})
    raise TypeError(f"give paths, Arrow data or a data frame, not {type(frame).__name__}")
