"""Decodes what writers stored. A server calls these in a worker, which has limits and no keys."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from corrie.errors import CorrieError, InvalidInputError, LimitError

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 64_000_000
# Pillow knows many more, and runs another program for some.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "PPM")
_EXACT_UP_TO = 128


def thumbnail(content: bytes, side: int) -> tuple[bytes, str]:
    """A new, upright picture that fits a square, and its media type. None is made larger."""
    try:
        image = _shrunk(content, side)
    except CorrieError:
        raise
    except Exception as error:  # On damaged input, Pillow raises errors of every class.
        raise InvalidInputError("The image is damaged, or in an unknown format.") from error
    format = "PNG" if image.mode == "RGBA" or max(image.size) <= _EXACT_UP_TO else "JPEG"
    image.info.clear()
    image.save(file := io.BytesIO(), format, quality=88, compress_level=1)
    return file.getvalue(), f"image/{format.lower()}"


def _shrunk(content: bytes, side: int) -> "Image":
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # The check below counts what is really decoded.
    Image.init()
    formats = [format for format in _FORMATS if format in Image.OPEN]
    image: Image.Image = Image.open(io.BytesIO(content), formats=formats)
    width, height = image.size
    image.draft("RGB", (side, side))  # A JPEG decodes at as little as an eighth of its size.
    if image.width * image.height > MOST_PIXELS:
        raise LimitError(f"The image is too large to show: {width:,} by {height:,} pixels.")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        image = _stretched(image)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((side, side))
    return image


def _stretched(image: "Image") -> "Image":
    """From its darkest value to its brightest. Pillow would clip 16 bits and floats to 8."""
    import numpy as np
    from PIL import Image

    pixels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    pixels -= pixels.min()
    pixels *= 255 / (pixels.max() or 1)
    return Image.fromarray(pixels.astype(np.uint8))


def texts(tokenizer: str, documents: Sequence[Sequence[int]]) -> list[str]:
    """The text of each list of token ids, by the contents of a `tokenizer.json`."""
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_str(tokenizer).decode_batch(documents)
    except Exception as error:  # The library raises nothing narrower.
        raise InvalidInputError(f"The dataset's tokenizer cannot be used: {error}") from error
