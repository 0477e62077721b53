"""Decodes, crops and resizes images, at reduced JPEG scale where that is enough."""

import io
import math
import random
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from corrie.errors import InvalidInputError
from corrie.host.progress import notice
from corrie.training.loader.depth import eight_bit
from corrie.training.loader.jpeg import decode_top

Pixels = NDArray[np.uint8]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the image's width and height."""

_FIELDS = ("data", "image", "jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "gif", "ppm")
_ORIENTATION = 0x0112
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True)
class Images:
    """Decode each sample's image to `batch["image"]`: uint8 RGB, batch × height × width × 3.

    `size` is a side, or (height, width). `crop` is "center" (the largest that fits), "random"
    (an area within `scale` and an aspect from 3:4 to 4:3) or None (stretch the whole image).
    `flip` mirrors half of the images. Random choices follow from seed, epoch and key.
    `field` is the one to decode, where it is not `data` or an image's usual extension.
    `levels` are the values of black and of white in 16-bit, 32-bit and float images.
    """

    size: int | tuple[int, int] = 224
    crop: Literal["center", "random"] | None = "center"
    flip: bool = False
    scale: tuple[float, float] = (0.08, 1.0)
    field: str | None = None
    levels: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        shape = image_shape(self)
        if len(shape) != 3 or not all(isinstance(n, int) and n > 0 for n in shape):
            raise InvalidInputError(f"size is a side or (height, width), not {self.size!r}.")
        if self.crop not in ("center", "random", None):
            raise InvalidInputError(f'crop is "center", "random" or None, not {self.crop!r}.')
        if not 0 < self.scale[0] <= self.scale[1] <= 1:
            raise InvalidInputError("scale is the least and the most of the area, within (0, 1].")
        if self.levels is not None and not (
            np.shape(self.levels) == (2,) and -math.inf < self.levels[0] < self.levels[1] < math.inf
        ):
            raise InvalidInputError(f"levels is (black, white), as (0, 4095), not {self.levels!r}.")


def image_shape(images: Images) -> tuple[int, ...]:
    size = images.size
    return (*size, 3) if isinstance(size, tuple | list) else (size, size, 3)


def image_fields(images: Images, names: list[str]) -> list[str]:
    """The fields that may hold a sample's image."""
    found = [name for name in ([images.field] if images.field else _FIELDS) if name in names]
    if not found:
        raise InvalidInputError(
            f"No field holds an image among {', '.join(names)}. Name it: Images(field=...)."
        )
    return found


def decode_image(images: Images, content: Any, seed: int, out: Pixels) -> None:
    draws = random.Random(seed)
    mirror = images.flip and draws.random() < 0.5
    data = memoryview(content)
    libraries = _fast_libraries()
    if libraries and bytes(data[:2]) == b"\xff\xd8" and not _is_turned(data):
        # Pillow takes over for what is unusual (CMYK) or damaged, and has the last word.
        with suppress(ValueError):
            return _decode_jpeg(images, data, draws, mirror, out, *libraries)
    return _decode_any(images, data, draws, mirror, out)


def _decode_jpeg(
    images: Images,
    data: memoryview,
    draws: random.Random,
    mirror: bool,
    out: Pixels,
    jpeg: Any,
    cv2: Any,
) -> None:
    height, width, colours, _ = jpeg.decode_jpeg_header(data)
    if colours in ("CMYK", "YCCK") or height * width > 10**8:
        raise ValueError(colours)
    box = _box(images, width, height, draws)
    shrink = _shrink(images, box, width, height)
    left, top, right, bottom = _in_pixels(box, -(-width // shrink), -(-height // shrink))
    part = decode_top(jpeg, data, (height, width), shrink, bottom)[top:bottom, left:right]
    # Bilinear sampling skips pixels once it shrinks by more than half.
    coarse = part.shape[0] > 2 * out.shape[0] or part.shape[1] > 2 * out.shape[1]
    method = cv2.INTER_AREA if coarse else cv2.INTER_LINEAR
    cv2.resize(part, (out.shape[1], out.shape[0]), dst=out, interpolation=method)
    if mirror:
        cv2.flip(out, 1, dst=out)


def _decode_any(
    images: Images, data: memoryview, draws: random.Random, mirror: bool, out: Pixels
) -> None:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        image: Image.Image = Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        if bytes(data[:4]) in _TIFF:
            raise ValueError(
                "this TIFF is damaged, or has 64-bit floats, float colours or many bands"
            ) from None
        raise ValueError("it is not an image") from None
    libraries = _fast_libraries()
    image = eight_bit(image, data, images.levels, libraries and libraries[1])
    turned = image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8)
    width, height = image.size[::-1] if turned else image.size
    box = _box(images, width, height, draws)
    shrink = _shrink(images, box, width, height)
    image.draft("RGB", (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    ImageOps.exif_transpose(image, in_place=True)
    image = image.convert("RGB").resize(
        (out.shape[1], out.shape[0]), Image.Resampling.BILINEAR, _in_pixels(box, *image.size)
    )
    out[:] = np.asarray(image)[:, ::-1] if mirror else np.asarray(image)


def _box(images: Images, width: int, height: int, draws: random.Random) -> Box:
    if images.crop is None:
        return 0, 0, 1, 1
    for _ in range(10 if images.crop == "random" else 0):
        area = draws.uniform(*images.scale) * width * height
        aspect = (4 / 3) ** draws.uniform(-1, 1)
        wide, high = math.sqrt(area * aspect) / width, math.sqrt(area / aspect) / height
        if wide <= 1 and high <= 1:
            left, top = draws.uniform(0, 1 - wide), draws.uniform(0, 1 - high)
            return left, top, left + wide, top + high
    rows, columns, _ = image_shape(images)
    stretch = (columns / rows) / (width / height)
    wide, high = min(stretch, 1), min(1 / stretch, 1)
    return (1 - wide) / 2, (1 - high) / 2, (1 + wide) / 2, (1 + high) / 2


def _shrink(images: Images, box: Box, width: int, height: int) -> int:
    """JPEG decodes at a half, a quarter or an eighth of its size for less than at full size."""
    left, top, right, bottom = box
    rows, columns, _ = image_shape(images)
    spare = min((right - left) * width / columns, (bottom - top) * height / rows)
    return next(factor for factor in (8, 4, 2, 1) if factor <= max(spare, 1))


def _in_pixels(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    return left, top, max(round(box[2] * width), left + 1), max(round(box[3] * height), top + 1)


def _is_turned(data: memoryview) -> bool:
    """Whether the camera noted that this JPEG lies on its side, or the like."""
    if b"Exif\0\0" not in bytes(data[:4096]):
        return False
    from PIL import Image

    return Image.open(io.BytesIO(data)).getexif().get(_ORIENTATION, 1) != 1


@cache
def _fast_libraries() -> tuple[Any, Any] | None:
    try:
        import cv2
        import simplejpeg
    except ImportError:
        notice('Decoding with Pillow. For twice the speed: pip install ".[images]"')
        return None
    return simplejpeg, cv2
