"""A table's rows as columns: shuffled within a row group, then woven from lanes into batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrie.training.feed import Batch
from corrie.training.order import Ints

Columns = dict[str, Any]
"""NumPy arrays for numbers, times and text with few values; Arrow arrays for the rest."""


def pick(column: pa.Array, rows: Ints) -> Any:
    """Some rows of a column, in the form that `Columns` has for its type."""
    if pa.types.is_dictionary(column.type):  # Its rows share one Python object for each value.
        values = np.array([*column.dictionary.to_pylist(), None], object)
        return values.take(column.indices.fill_null(-1).to_numpy().take(rows))
    if not pa.types.is_primitive(column.type) or pa.types.is_time(column.type):
        return column.take(rows)
    values = column.to_numpy(zero_copy_only=False)
    # "clip" only spares NumPy a second buffer: every row is in range.
    return values.take(rows, out=_empty(len(rows), values.dtype), mode="clip")


class Loom:
    """Each lane's rows wait here, in order, until they are put side by side."""

    def __init__(self) -> None:
        self._lanes: dict[range, deque[Columns]] = {}

    def add(self, slots: range, columns: Columns) -> None:
        self._lanes.setdefault(slots, deque()).append(columns)

    def weave(self, count: int) -> Iterator[Batch]:
        """The next `count` batches: one alone would be too little work for a call to NumPy."""
        lanes = [
            _pop(self._lanes[slots], count * len(slots))
            for slots in sorted(self._lanes, key=lambda slots: slots.start)
            if self._lanes[slots]
        ]
        names = list(lanes[0])
        columns = [_batches([lane[name] for lane in lanes], count) for name in names]
        return (dict(zip(names, batch, strict=True)) for batch in zip(*columns, strict=True))


def _pop(lane: deque[Columns], rows: int) -> Columns:
    parts = []
    while rows:
        part = lane.popleft()
        if (length := len(next(iter(part.values())))) > rows:
            lane.appendleft({name: column[rows:] for name, column in part.items()})
            part = {name: column[:rows] for name, column in part.items()}
        parts.append(part)
        rows -= min(length, rows)
    if len(parts) == 1:
        return parts[0]
    return {name: _join([part[name] for part in parts]) for name in parts[0]}


def _join(parts: list[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)


def _batches(lanes: list[Any], count: int) -> Sequence[Any]:
    """One column of `count` batches, each with an equal part of every lane."""
    if isinstance(lanes[0], np.ndarray):
        woven = _side_by_side(lanes, count)
        return woven.tolist() if woven.dtype == object else list(woven)
    *ends, length = np.cumsum([len(lane) for lane in lanes]).tolist()
    sources = _side_by_side(np.split(np.arange(length), ends), count)
    values = _from_arrow(pa.concat_arrays(lanes).take(sources.ravel()))
    return [values[start : start + length // count] for start in range(0, length, length // count)]


def _side_by_side(lanes: list[NDArray[Any]], count: int) -> NDArray[Any]:
    out = _empty(sum(map(len, lanes)), lanes[0].dtype).reshape(count, -1)
    return np.concatenate([lane.reshape(count, -1) for lane in lanes], axis=1, out=out)


def _empty(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """From Arrow's pool, which keeps its pages where malloc would give them back."""
    if dtype.hasobject:
        return np.empty(length, dtype)
    return np.frombuffer(pa.allocate_buffer(length * dtype.itemsize), np.uint8).view(dtype)


def _from_arrow(column: pa.Array) -> Any:
    """Lists of numbers that are all as long, such as embeddings, make a matrix."""
    kind = column.type
    if pa.types.is_large_string(kind) or pa.types.is_string(kind):
        return column.to_numpy(zero_copy_only=False).tolist()
    if (pa.types.is_list(kind) or pa.types.is_large_list(kind)) and not column.null_count:
        numeric = pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
        if numeric and len(widths := pc.unique(column.value_lengths())) == 1:
            values = column.flatten().to_numpy(zero_copy_only=False, writable=True)
            return values.reshape(len(column), widths[0].as_py())
    return column.to_pylist()
