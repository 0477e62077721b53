"""Turns bytes into text, for tables, documents and web pages alike, with one call to chardet."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from corrie.errors import InvalidInputError

_UNICODE = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be"),
)
# Left to choose among all that it knows, chardet takes short texts for rare code pages.
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1254", "cp1257", "iso8859-2", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp1251", "koi8-r", "iso8859-5", "cp866", "mac-cyrillic"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "iso2022_jp_2", "cp949"),
)
_SAMPLE_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 16
# chardet takes a text for binary if it starts like `BMI`, or has colour codes or such separators,
# and for UTF-16 if a word is padded with NUL.
_LOOKS_BINARY = re.compile(
    rb"\A[A-Z](?=[A-Z])|\x1b(?=\[)|[\x01-\x08\x1a\x1c-\x1f]|(?<=[\t-\xff]{4})\x00+"
)
_DECLARED = re.compile(rb"<(?:meta[^>]+charset|\?xml[^>]+encoding)=[\"']?([\w-]+)", re.IGNORECASE)
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")


@dataclass(frozen=True)
class Text:
    """A file's text, which is decoded as `pieces` is read. It may start with a byte-order mark."""

    encoding: str
    pieces: Iterator[str]
    # Where the encoding is a guess: a word as it was read, for the user to check.
    word: str | None = None


def decode(
    file: BinaryIO,
    name: str,
    encoding: str | None = None,
    *,
    charset: str | None = None,
    errors: str = "strict",
) -> Text:
    """Decode a file in the `encoding` that the user gave, or else in the one that chardet finds.

    `charset` is what a web page or a mail declares. It is often stale, so Unicode goes before it.
    `errors` is as in `bytes.decode`: by default a bad byte is an error that names its line.
    """
    if encoding:
        return Text(encoding, _pieces(file, name, encoding, errors))

    import chardet

    sample, declared = _sample(file), _code_page(charset)
    blanked = _LOOKS_BINARY.sub(lambda part: b"\t" * len(part[0]), sample)
    found = chardet.detect(
        blanked.replace(b" \xe0 ", b" \xe0"),  # The French `à`, alone, would pass for Russian.
        max_bytes=_SAMPLE_BYTES,
        include_encodings=(*_UNICODE, *([declared] if declared else _CODE_PAGES)),
        no_match_encoding=declared or "cp1252",
        compat_names=False,
    )["encoding"]
    if found is None:
        raise InvalidInputError(
            f"{name} is not text, nor a format that Corrie reads. Pass --format or --encoding."
        )
    encoding, word = "utf-8" if found in ("ascii", "utf-8-sig") else found, None
    if encoding not in _UNICODE and not declared:
        # A code page would garble the lines in UTF-8. As UTF-8, the others are reported.
        if _share_of_utf8(sample) > (0.05 if errors == "strict" else 0.5):
            return Text("utf-8", _pieces(file, name, "utf-8", errors))
        accented = re.search(r"\w{0,30}[^\x00-\x7f][\w ]*", sample.decode(encoding, "ignore"))
        word = accented[0].strip() if accented else None
    return Text(encoding, _pieces(file, name, encoding, errors), word)


def declared_in(markup: bytes) -> str | None:
    """The charset that HTML or XML names at its start."""
    found = _DECLARED.search(markup[:4096])
    return found[1].decode() if found else None


def _sample(file: BinaryIO) -> bytes:
    """The first line, and those that are not plain ASCII: chardet weighs only the first 16 KB."""

    def is_plain(data: bytes) -> bool:
        # UTF-16 and ISO-2022 can have ASCII's bytes alone.
        return data.isascii() and b"\0" not in data and b"\x1b$" not in data

    sample = file.readline(_BLOCK_BYTES)
    while len(sample) <= _SAMPLE_BYTES and (block := file.read(_BLOCK_BYTES)):
        block += file.readline(_BLOCK_BYTES)
        if not is_plain(block):
            sample += b"".join(line for line in block.splitlines(True) if not is_plain(line))
    return sample


def _code_page(charset: str | None) -> str | None:
    """The code page that a declaration stands for, as a browser takes it, if it names one."""
    from chardet.registry import lookup_encoding

    name = lookup_encoding(charset) if charset and charset.isprintable() else None
    if name is None or name in _UNICODE or "<a>".encode(name) != b"<a>":
        return None
    return "cp1252" if name == "iso8859-1" else name


def _share_of_utf8(sample: bytes) -> float:
    """Of the lines beyond ASCII, those that are UTF-8, but for a stray byte."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    faults = (line.decode("utf-8", "replace").count("\ufffd") for line in lines)
    counts = zip(map(_UTF8_CHARACTER.findall, lines), faults, strict=True)
    return sum(len(good) > 3 * bad for good, bad in counts) / max(len(lines), 1)


def _pieces(file: BinaryIO, name: str, encoding: str, errors: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(errors), 1
    file.seek(0)
    while True:
        data = file.read(_BLOCK_BYTES)
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line += before.decode(encoding, "ignore").count("\n")
            raise InvalidInputError(
                f"{name} line {line}: some bytes are not {encoding}. Pass --encoding, or if "
                "the file mixes encodings, save it again in one."
            ) from error
        yield text
        if not data:
            return
        line += text.count("\n")
