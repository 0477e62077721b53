"""PDF, through pdfium. Each page is read from its text, or by OCR if it is a scan."""

import ctypes
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from statistics import mode

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from corrie.errors import InvalidInputError
from corrie_pipelines.documents.extraction import dates, layout
from corrie_pipelines.documents.extraction.blocks import (
    ENCRYPTED,
    Block,
    Extracted,
    Reading,
    check_limit,
)
from corrie_pipelines.documents.extraction.ocr import Recognizer

_DAMAGED = "It is a truncated or damaged PDF. Copy it again."
_DPI, _LONGEST_SIDE = 300, 5000
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{0,6})(?:([+-]\d\d)'?(\d\d)?)?")
_UNMAPPED = re.compile("[\x00-\x1f\ue000-\uf8ff\ufffd]")
_ACCENTS = dict(zip("´¨ˆ˜ˇ¸", "\u0301\u0308\u0302\u0303\u030c\u0327", strict=True))
_LOOSE_ACCENT = re.compile(f"([{''.join(_ACCENTS)}]) ?([aeiouyıcnzrAEIOUCNZ])")
# Where TeX's fonts keep their ligatures. Old PDFs give these codes and no Unicode.
_TEX_LIGATURES = dict(
    zip(
        "\x0b\x0c\x0d\x0e\x0f\x1b\x1c\x1d\x1e\x1f",
        ["ff", "fi", "fl", "ffi", "ffl"] * 2,
        strict=True,
    )
)


@dataclass(slots=True)
class _Word:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool
    quarter_turns: int


def read(data: bytes, reading: Reading) -> Extracted:
    """Read every page, in order."""
    # pdfium would read what is left of a file that was cut off, and say nothing.
    if b"endobj" in data[max(data.rfind(b"%%EOF"), 0) :]:
        raise InvalidInputError(_DAMAGED)
    try:
        with pdfium.PdfDocument(data) as document:
            return _read(document, reading)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise InvalidInputError(ENCRYPTED if is_locked else _DAMAGED) from error


def _read(document: pdfium.PdfDocument, reading: Reading) -> Extracted:
    check_limit("pages", len(document), reading.limits.pages)
    recognizer = Recognizer(reading)
    typed: dict[int, list[layout.Line]] = {}
    scanned: dict[int, list[Block]] = {}
    for number in range(1, len(document) + 1):
        reading.on_page()
        page = document[number - 1]
        # Filled form fields and typed notes become part of the page.
        if (
            raw.FPDFPage_GetAnnotCount(page)
            and raw.FPDFPage_Flatten(page, 0) == raw.FLATTEN_SUCCESS
        ):
            page.close()
            page = document[number - 1]
        lines = _lines(page.get_textpage())
        text = "".join(line.text for line in lines)
        if _is_scan(page, text):
            scale = min(_DPI / 72, _LONGEST_SIDE / max(page.get_size()))
            seen = recognizer.read(page.render(scale, grayscale=True).to_pil(), number)
            if sum(len(block.text) for block in seen) > 1.2 * len(text) or _is_garbled(text):
                scanned[number] = seen
        if number not in scanned:
            typed[number] = lines
        page.close()
    pages = layout.blocks(typed) | scanned
    blocks = tuple(block for number in sorted(pages) for block in pages[number])
    return Extracted("pdf", blocks, warnings=tuple(recognizer.warnings), date=_date(document))


def _date(document: pdfium.PdfDocument) -> datetime | None:
    for key in ("ModDate", "CreationDate"):
        with suppress(UnicodeError):
            if found := _DATE.match(document.get_metadata_value(key)):
                day, time, hours, minutes = found.groups("")
                zone = hours and f"{hours}:{minutes or '00'}"
                return dates.parse(f"{day}T{time:0<6}{zone}")
    return None


def _is_garbled(text: str) -> bool:
    return len(_UNMAPPED.findall(text)) > 0.3 * len(text)


def _is_scan(page: pdfium.PdfPage, text: str) -> bool:
    """No usable text, or only a stamp's worth over pictures that fill much of the page."""
    if not text or _is_garbled(text):
        return bool(raw.FPDFPage_CountObjects(page))
    if len(text) > 300:
        return False
    covered = 0.0
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = image.get_bounds()
        area, form = (right - left) * (top - bottom), image.container
        while form is not None:
            a, b, c, d, *_ = form.get_matrix().get()
            area, form = area * abs(a * d - b * c), form.container
        covered += area
    return bool(covered > 0.25 * page.get_width() * page.get_height())


def _lines(page: pdfium.PdfTextPage) -> list[layout.Line]:
    rows: list[list[_Word]] = []
    for word in _words(page):
        last = rows[-1][-1] if rows else None
        if last and abs(word.baseline - last.baseline) < 0.6 * max(word.size, last.size):
            rows[-1].append(word)
        else:
            rows.append([word])
    upright = mode([words[0].quarter_turns for words in rows] or [0])
    return [_line(words, upright) for words in rows]


def _line(words: list[_Word], upright: int) -> layout.Line:
    main = max(words, key=lambda word: len(word.text))
    spans: list[layout.Span] = []
    for word in words:
        if spans and word.left - spans[-1].right < 1.1 * main.size:
            last = spans.pop()
            # pdfium ends a line after a superscript.
            touches = abs(word.left - last.right) < 0.1 * main.size and word.text[0] in ".,;:)"
            text = f"{last.text}{'' if touches else ' '}{word.text}"
            spans.append(layout.Span(text, last.left, max(last.right, word.right)))
        else:
            spans.append(layout.Span(word.text, word.left, word.right))
    bold = all(word.bold for word in words)
    size, sideways = round(2 * main.size) / 2, main.quarter_turns != upright
    return layout.Line(tuple(spans), main.baseline, size, bold, sideways)


def _words(page: pdfium.PdfTextPage) -> Iterator[_Word]:
    characters = [_character(page, index) for index in range(page.count_chars())]
    start = 0
    for is_space, group in groupby(characters, key=str.isspace):
        end = start + len(list(group))
        if not is_space:
            # pdfium puts no break after a hyphen that ends a line.
            cuts = [i + 1 for i in range(start, end - 1) if characters[i] == layout.LINE_END_HYPHEN]
            for first, stop in zip([start, *cuts], [*cuts, end], strict=True):
                yield _word(page, _spell(characters[first:stop]), first, stop - 1)
        start = end


def _character(page: pdfium.PdfTextPage, index: int) -> str:
    character = chr(min(raw.FPDFText_GetUnicode(page.raw, index), 0x10FFFF))
    if character >= " " or raw.FPDFText_IsGenerated(page.raw, index):
        return character
    if raw.FPDFText_IsHyphen(page.raw, index):
        return layout.LINE_END_HYPHEN
    if raw.FPDFText_HasUnicodeMapError(page.raw, index):
        return _TEX_LIGATURES.get(character, character)
    return character


def _spell(characters: list[str]) -> str:
    """Join surrogate pairs, and put accents that were drawn apart back on their letters."""
    text = "".join(characters)
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _LOOSE_ACCENT.sub(lambda found: found[2].replace("ı", "i") + _ACCENTS[found[1]], text)


def _word(page: pdfium.PdfTextPage, text: str, first: int, last: int) -> _Word:
    """Positions are measured along the word's own direction, so turned pages read the same."""
    matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetMatrix(page.raw, first, matrix)
    raw.FPDFText_GetCharOrigin(page.raw, first, x, y)
    angle = math.atan2(matrix.b, matrix.a)
    cos, sin = math.cos(angle), math.sin(angle)
    boxes = page.get_charbox(first, loose=True), page.get_charbox(last, loose=True)
    along = [box[i] * cos + box[i + 1] * sin for box in boxes for i in (0, 2)]
    size = abs(raw.FPDFText_GetFontSize(page.raw, first)) * math.hypot(matrix.c, matrix.d)
    font = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(page.raw, first, font, len(font), None)
    bold = bool(re.search(rb"Bold|-Bd|Black|Demi|Medi\b|BX\d", font.value))
    baseline, turns = y.value * cos - x.value * sin, round(2 * angle / math.pi)
    return _Word(text, min(along), max(along), baseline, size or 1, bold, turns)
