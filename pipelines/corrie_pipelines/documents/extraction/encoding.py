"""From bytes to text, in whichever encoding they were saved."""

import codecs
import functools
import re
from contextlib import suppress
from typing import Any

import chardet

from corrie.errors import InvalidInputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_DECLARATION = re.compile(rb"(?:charset|coding)[=:]", re.IGNORECASE)
_LIKELY = 0.7
_PRIOR = {"Windows-1252": 1.1, "MacRoman": 1.09}
_NOT_LATIN = "[\u0370-\u06ff\u0e00-\u0e7f]"
_MIXED_ALPHABETS = re.compile(f"[a-z]{_NOT_LATIN}|{_NOT_LATIN}[a-z]")


def decode(data: bytes, declared: str | None = None) -> str:
    """Believe a byte order mark, then valid UTF-8, then the declaration, then statistics."""
    text = _decode(data, declared)
    if text is None or len(_CONTROL.findall(text, 0, 65536)) > min(len(text), 65536) / 20:
        raise InvalidInputError(
            "Its content is in no format that Corrie reads. Convert it to PDF, DOCX or text."
        )
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def losses(data: bytes, text: str) -> tuple[str, ...]:
    """A warning if some bytes of `data` fitted no character."""
    lost = text.count("\ufffd") - data.count("\ufffd".encode())
    return (f"Its encoding is damaged in {lost:,} places, marked \ufffd.",) if lost > 0 else ()


def language(text: str) -> str | None:
    """The ISO 639-1 code of a text's language, where it can be told."""
    code, probability = _identifier().classify(text[:20_000])
    return code if probability > _LIKELY else None


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages({code for code in identifier.nb_classes if len(code) == 2})
    return identifier


def _decode(data: bytes, declared: str | None) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    # UTF-16 and ISO-2022 can be valid UTF-8 too.
    if not (b"\0" in data[:4096] or b"\x1b$" in data):
        loose = data.decode(errors="replace")
        bad = loose.count("\ufffd") - data.count("\ufffd".encode())
        # One stray or cut-off byte must not turn every other accent into mojibake.
        if 4 * bad <= len(loose) - len(loose.encode("ascii", errors="ignore")):
            return loose
    if declared:
        with suppress(LookupError, ValueError):
            return data.decode(_meant(declared, data))
    # The detector reads only the start, which in a long file can be all ASCII.
    sample = data[:200_000]
    if data[:100_000].isascii() and not data.isascii():
        sample = b"\n".join(line for line in data.splitlines() if not line.isascii())
    # It would also believe a declaration, which has been found false by now.
    guess = _guess(_DECLARATION.sub(b"", sample[:200_000]))
    return data.decode(guess, errors="replace") if guess else None


def _meant(declared: str, data: bytes) -> str:
    """The encoding that a declaration stands for. LookupError if it cannot be true."""
    name = codecs.lookup(declared).name
    # Pages that were converted often keep the UTF-16 of their first declaration.
    if "escape" in name or ("<a>".encode(name) != b"<a>" and b"\0" not in data):
        raise LookupError(name)
    return "cp1252" if name in ("iso8859-1", "ascii") else name


def _guess(sample: bytes) -> str | None:
    """On a short text the detector's scores are close, and two things known beforehand decide."""
    scores = {}
    for found in chardet.detect_all(sample, ignore_threshold=True)[:12]:
        if name := found["encoding"]:
            scores[name] = found["confidence"] * _PRIOR.get(name, 1)
            text = sample.decode(name, errors="replace")
            if 5 * len(_MIXED_ALPHABETS.findall(text)) > len(re.findall(_NOT_LATIN, text)):
                scores[name] /= 10
    return max(scores, key=scores.__getitem__, default=None)
