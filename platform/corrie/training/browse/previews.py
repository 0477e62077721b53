"""What a sample's field holds, told from its first bytes. Pure functions."""

import codecs
import io
import math
import re
import wave
from contextlib import suppress
from dataclasses import dataclass
from tokenize import TokenError
from typing import Literal

import numpy as np
from numpy.lib import format as npy

from corrie.errors import InvalidInputError
from corrie.host import encoding

FieldType = Literal["image", "text", "tokens", "array", "audio", "video", "bytes"]

_SIGNATURES: dict[tuple[FieldType, str], bytes] = {
    ("image", "jpg"): rb"\xff\xd8\xff",
    ("image", "png"): rb"\x89PNG",
    ("image", "gif"): rb"GIF8[79]a",
    ("image", "webp"): rb"RIFF....WEBP",
    ("image", "avif"): rb"....ftypavi[fs]",
    ("image", "heic"): rb"....ftyp(hei[cx]|mif1)",
    ("image", "bmp"): rb"BM....\0\0\0\0",
    ("image", "tiff"): rb"II[*+]\0|MM\0[*+]",
    ("image", "ppm"): rb"P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    ("audio", "wav"): rb"RIFF....WAVE",
    ("audio", "flac"): rb"fLaC",
    ("audio", "ogg"): rb"OggS\0",
    ("audio", "mp3"): rb"ID3[\2-\4]|\xff[\xe3\xf3\xfb]",
    ("audio", "m4a"): rb"....ftypM4A",
    ("video", "mp4"): rb"\0...ftyp",
    ("video", "mkv"): rb"\x1aE\xdf\xa3",
    ("video", "avi"): rb"RIFF....AVI ",
    ("array", "npy"): rb"\x93NUMPY",
    ("bytes", "pdf"): rb"%PDF-",
}
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BYTES_SHOWN = 32
_VALUES_SHOWN = 64


@dataclass(frozen=True)
class Preview:
    """One field of a sample.

    `format` is the usual extension of such a file. `summary` is an array's type and shape, a
    sound's length, a count of tokens, or a text's encoding if that is not UTF-8. `text` is the
    start of its text, values or bytes, and is `truncated` if there is more.
    """

    name: str
    size: int
    type: FieldType
    format: str
    summary: str = ""
    text: str = ""
    truncated: bool = False


def preview(name: str, size: int, head: bytes) -> Preview:
    """Of a field of `size` bytes that starts with `head`. Its name and its key are not trusted."""
    known = (found for found, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
    type, format = next(known, ("bytes", "bin"))
    if type == "array":
        with suppress(ValueError, TypeError, SyntaxError, TokenError, RecursionError):
            return _array(name, size, head)
    elif type != "bytes":
        return Preview(name, size, type, format, _duration(head) if format == "wav" else "")
    elif format == "bin" and (head.startswith(_WIDE_MARKS) or not _NOT_TEXT.search(head)):
        with suppress(InvalidInputError):
            return _text(name, size, head)
    start = head[:_BYTES_SHOWN].hex(" ")
    return Preview(name, size, "bytes", format, "", start, size > _BYTES_SHOWN)


def _text(name: str, size: int, head: bytes) -> Preview:
    is_cut = len(head) < size
    try:
        text, summary = codecs.getincrementaldecoder("utf-8")().decode(head, not is_cut), ""
    except UnicodeError:
        found = encoding.decode(io.BytesIO(head), name, errors="replace")
        text, summary = "".join(found.pieces), f"read as {found.encoding}"
    return Preview(name, size, "text", "txt", summary, text.removeprefix("\ufeff"), is_cut)


def _array(name: str, size: int, head: bytes) -> Preview:
    version = npy.read_magic(file := io.BytesIO(head))
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    values: list[np.generic] = []
    # Other types need pickle or say little, and Fortran's first values are not the first row's.
    if dtype.kind in "biufc" and not is_fortran:
        data = file.read(_VALUES_SHOWN * dtype.itemsize)
        values = list(np.frombuffer(data, dtype, len(data) // dtype.itemsize))
    summary, text = f"{dtype.name} {list(shape)}", ", ".join(map(str, values))
    return Preview(name, size, "array", "npy", summary, text, len(values) < math.prod(shape))


def _duration(head: bytes) -> str:
    with (
        suppress(wave.Error, EOFError, RuntimeError, ZeroDivisionError),
        wave.open(io.BytesIO(head)) as sound,
    ):
        return f"{sound.getnframes() / sound.getframerate():.1f} s at {sound.getframerate():,} Hz"
    return ""
