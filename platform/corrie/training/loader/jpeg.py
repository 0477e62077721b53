"""Decodes only the top of a JPEG, for a crop that ends above its bottom.

Most of the time goes to Huffman codes, which can only be read from the start. libjpeg stops at the
height that the header gives, so a copy with a smaller height saves all the work below the crop.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BASELINE, _RESTARTS, _SCAN = 0xC0, 0xDD, 0xDA
_STOPPED_EARLY = "extraneous bytes before marker 0xd9"
_BAND = 16
"""Rows that are coded together."""
_FAST = {"fastdct": True, "fastupsample": True}


def decode_top(
    jpeg: Any, data: memoryview, size: tuple[int, int], shrink: int, rows: int
) -> NDArray[np.uint8]:
    """At least the first `rows` of an image of this height and width, at 1 / `shrink` of it."""
    height, width = size
    needed = -(-rows * shrink // _BAND) * _BAND
    if needed >= height or (at := _height_position(data)) is None:
        return jpeg.decode_jpeg(data, **_FAST, **_least(height, width, shrink))
    shorter = bytearray(data)
    shorter[at : at + 2] = needed.to_bytes(2)
    least = _least(needed, width, shrink)
    pixels = np.empty((*least.values(), 3), np.uint8)
    try:
        jpeg.decode_jpeg(shorter, **_FAST, **least, buffer=pixels)
    except ValueError as warning:  # Only the first is told, so this one means there was no other.
        if not str(warning).endswith(_STOPPED_EARLY):
            raise
    return pixels


def _least(height: int, width: int, shrink: int) -> dict[str, int]:
    return {"min_height": -(-height // shrink), "min_width": -(-width // shrink)}


def _height_position(data: memoryview) -> int | None:
    """None unless it is one plain scan from top to bottom."""
    at, found = 2, None
    while at + 4 <= len(data) and data[at] == 0xFF and (marker := data[at + 1]) != _RESTARTS:
        if marker == _SCAN:
            return found
        if marker == _BASELINE:
            found = at + 5
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return None
