"""Turns the numeric columns of Arrow rows into stored arrays, for `pack(arrays=True)`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrie.errors import InvalidInputError
from corrie.training.shards import arrays

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)


def is_numeric(type: pa.DataType) -> bool:
    """A number, a list of them at any depth, or a tensor."""
    if isinstance(type, (pa.FixedShapeTensorType, *_LISTS)):
        return is_numeric(type.value_type)
    return any(is_kind(type) for is_kind in _NUMBERS)


def encoded(rows: pa.RecordBatch, numeric: Iterable[str]) -> pa.RecordBatch:
    """The rows with each value of those columns as a `.npy` file."""
    for name in numeric:
        rows = rows.set_column(rows.schema.get_field_index(name), name, _files(name, rows[name]))
    return rows


def _files(name: str, column: pa.Array) -> pa.Array:
    if isinstance(column, pa.FixedShapeTensorArray):
        values = (cell.to_numpy() if cell.is_valid else None for cell in column)
    else:
        values = (_array(name, column.slice(at, 1)) for at in range(len(column)))
    return pa.array([None if v is None else arrays.encode(v) for v in values], pa.large_binary())


def _array(name: str, values: pa.Array) -> NDArray[Any] | None:
    """The one value in `values`."""
    if values.null_count:
        return None
    shape: list[int] = []
    while isinstance(values.type, _LISTS):
        lengths = values.value_lengths().unique().to_pylist() or [0]
        values = values.flatten()
        if len(lengths) > 1 or values.null_count:
            fault = "holds a NULL" if values.null_count else "holds lists of different lengths"
            raise InvalidInputError(
                f"A value of {name} {fault}, so it is no array. Fill it in, or pack without "
                "--arrays. Nothing was packed."
            )
        shape += lengths
    if pa.types.is_decimal(values.type):  # By way of text, which rounds correctly.
        values = values.cast(pa.string()).cast(pa.float64())
    return np.reshape(values.to_numpy(zero_copy_only=False), shape)
