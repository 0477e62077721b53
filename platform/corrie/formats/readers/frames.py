"""Reads data that is in Python: Arrow, pandas, polars, columns or rows, and iterators of those."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from corrie.errors import InvalidInputError
from corrie.formats.layout import distinct_names
from corrie.formats.parts import (
    Block,
    Part,
    empty_batch,
    has_mark,
    may_be_dates,
    numbered,
    sized_by_values,
    spool,
)

_NAME = "the data"
_ROWS_AT_ONCE = 8192


def open_frames(source: Any, scratch: Path) -> list[Part]:
    """One part, or for an iterator, one for each run of frames that have the same schema."""
    if isinstance(source, Iterator) and not hasattr(source, "__arrow_c_stream__"):
        warnings: dict[str, str] = {}
        runs = groupby(_blocks(_frames(source, warnings)), lambda block: block.batch.schema)
        parts = [_part(schema, spool(blocks, scratch)) for schema, blocks in runs]
        for part in parts[:1]:
            part.warnings = warnings
        return parts
    with _faults_named():
        data = _as_arrow(source)
        if isinstance(data, pa.Table):
            return [_part(data.schema, lambda: numbered(data.to_batches(), _NAME))]
        return [_part(data.schema, spool(numbered(data, _NAME), scratch))]


def _part(schema: pa.Schema, blocks: Callable[[], Iterator[Block]]) -> Part:
    dated = (i for i, f in enumerate(schema) if f.type == pa.string() and has_mark(f, may_be_dates))
    return Part(_NAME, schema, blocks, maybe_dates=frozenset(dated))


def _frames(items: Iterator[Any], warnings: dict[str, str]) -> Iterator[Any]:
    """A dict is a row, as in a list, unless the first of them has the shape of columns."""
    for are_dicts, some in groupby(items, lambda item: isinstance(item, Mapping)):
        if not are_dicts:
            yield from (frame for frame in some if not isinstance(frame, list) or frame)
            continue
        # Copied, since a generator may fill one dict again and again.
        dicts = map(dict, some)
        first = next(dicts)
        dicts_again = chain([first], dicts)
        if _are_columns(first.values()):
            warnings["dicts"] = "Read each dict as columns. If they are rows, yield lists of them."
            yield from dicts_again
        while rows := list(islice(dicts_again, _ROWS_AT_ONCE)):
            yield rows


def _are_columns(values: Collection[Any]) -> bool:
    plain = (str, bytes, Mapping)
    sized = all(isinstance(value, Sized) and not isinstance(value, plain) for value in values)
    return sized and len(set(map(len, values))) == 1


def _blocks(frames: Iterable[Any]) -> Iterator[Block]:
    """The rows of all, numbered through. What the iterator itself raises passes unchanged."""
    start = 1
    for frame in frames:
        with _faults_named():
            data = _as_arrow(frame)
            # A frame with no rows still tells its columns.
            yield Block(empty_batch(data.schema), range(0))
            batches = data.to_batches() if isinstance(data, pa.Table) else data
            for block in numbered(batches, _NAME, start):
                yield block
                start += len(block.batch)


@contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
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
        table = pa.Table.from_pandas(unique, preserve_index=False).rename_columns(names)
        return _marked(table, [dtype == "object" for dtype in unique.dtypes])
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        return frame.lazy().collect().to_arrow()
    if isinstance(frame, pa.Table | pa.RecordBatchReader):
        return frame
    if isinstance(frame, pa.RecordBatch):
        return pa.table(frame)
    if isinstance(frame, Mapping):
        typed = (pa.Array, pa.ChunkedArray)
        return _marked(pa.table(frame), [not isinstance(v, typed) for v in frame.values()])
    if hasattr(frame, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(frame)
    if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
        names = list(dict.fromkeys(key for row in frame for key in row))
        return _as_arrow({key: [row.get(key) for row in frame] for key in names})
    raise TypeError(f"give paths, Arrow data or a data frame, not {type(frame).__name__}")


def _marked(table: pa.Table, from_objects: Iterable[bool]) -> pa.Table:
    """Say which columns Arrow made from Python's objects, in the least types that held them."""
    pairs = zip(table.schema, from_objects, strict=True)
    schema = pa.schema(sized_by_values(field) if made else field for field, made in pairs)
    return pa.Table.from_arrays(table.columns, schema=schema)
