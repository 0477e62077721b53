"""Arrays as samples' fields, in NumPy's `.npy` format. A manifest's facts name those fields."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from corrie.training.shards.manifest import Manifest

FACT = "arrays"
_PREAMBLE = 10
"""The magic string, the version, and the length of the rest of the header."""


def fields_of(manifest: Manifest) -> tuple[str, ...]:
    return tuple(name for name in manifest.facts.get(FACT, ()) if name in manifest.fields)


def encode(array: NDArray[Any]) -> bytes:
    return _header(array.dtype, array.shape) + array.tobytes()


def decode(content: Any) -> NDArray[Any] | None:
    """A writable copy. A field that a sample lacks stays None."""
    return None if content is None else stacked([content])[0, ...]


def stacked(contents: Sequence[Any]) -> Any:
    """One array with a row for each where they have one shape and type, or else a list."""
    if any(content is None for content in contents):
        return [*map(decode, contents)]
    views = [memoryview(content) for content in contents]
    size = _PREAMBLE + int.from_bytes(views[0][_PREAMBLE - 2 : _PREAMBLE], "little")
    header = bytes(views[0][:size])
    if any(bytes(view[:size]) != header for view in views):
        return [*map(decode, contents)]
    dtype, shape = _described(header)
    data = bytearray().join(view[size:] for view in views)
    return np.frombuffer(data, dtype).reshape(len(views), *shape)


# NumPy takes longer over a header than over a small array, and most samples have the same one.
@lru_cache(4096)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


@lru_cache(4096)
def _described(header: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    npy.read_magic(file := io.BytesIO(header))
    shape, _, dtype = npy.read_array_header_1_0(file)
    return dtype, shape
