"""What depends on the rows alone, not on how Arrow or Parquet lays them out. Pure functions."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# A commit rewrites one range and the root. Their sum is least near the square root of the count.
MEAN_ROWS = 1024
MOST_BYTES = 8 * 2**20


def digest(rows: pa.Table) -> str:
    """A SHA-256 of the values. Parquet's own bytes change with the version of pyarrow."""
    found = hashlib.sha256(len(rows).to_bytes(8))
    for column in rows.columns:
        for part in _parts(column.combine_chunks()):
            found.update(part)
    return found.hexdigest()


def cuts(rows: pa.Table, mean_rows: int | None = None) -> list[int]:
    """Where ranges end, if one starts at the first row: after certain keys, or when it is full.

    So equal rows give equal ranges, whatever edits led to them.
    """
    keys = rows.column(0).cast(pa.binary()).to_pylist()
    sizes = sum(_sizes(column.combine_chunks()) for column in rows.columns)
    ends, filled, mean_rows = [], 0, mean_rows or MEAN_ROWS
    for end, (key, size) in enumerate(zip(keys, np.asarray(sizes).tolist(), strict=True), 1):
        filled += size
        if xxh3_64_intdigest(key) % mean_rows == 0 or filled >= MOST_BYTES:
            ends.append(end)
            filled = 0
    return ends


def _parts(array: pa.Array) -> Iterator[bytes]:
    if array.null_count:
        yield array.is_valid().to_numpy(zero_copy_only=False).tobytes()
        array = array.drop_null()
    else:
        yield b"\1" * len(array)
    if pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _parts(field)
    elif pa.types.is_list(array.type):
        yield pc.list_value_length(array).to_numpy().tobytes()
        yield from _parts(array.flatten())
    elif _is_bytes(array.type):
        yield pc.binary_length(array).to_numpy().tobytes()
        whole = pa.ListArray.from_arrays([0, len(array)], array.cast(pa.binary()))
        yield pc.binary_join(whole, b"")[0].as_py()
    else:
        yield array.to_numpy(zero_copy_only=False).tobytes()


def _sizes(array: pa.Array) -> NDArray[np.int64]:
    """About how many bytes each value takes."""
    sizes = np.full(len(array), 8, np.int64)
    if pa.types.is_struct(array.type):
        return sum(map(_sizes, array.flatten()), sizes)
    if pa.types.is_list(array.type):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        np.add.at(sizes, np.repeat(np.arange(len(array)), lengths), _sizes(array.flatten()))
    elif _is_bytes(array.type):
        sizes += pc.binary_length(array).fill_null(0).to_numpy()
    return sizes


def _is_bytes(type: pa.DataType) -> bool:
    return pa.types.is_string(type) or pa.types.is_binary(type)
