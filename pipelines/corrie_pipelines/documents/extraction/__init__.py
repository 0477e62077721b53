"""Extracts a document's text, as headings, paragraphs and table rows.

To add a format: write a module here whose `read` returns an `Extracted`. Call it in `_read` if the
format's first bytes tell it, or in `plain.read` if it is text. Import it there, when first needed,
so that a parser process that sees only text starts quickly.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

from corrie.errors import CorrieError, InvalidInputError, LimitError
from corrie.host.encoding import declared_in
from corrie_pipelines.documents.extraction.blocks import (
    LONGEST_HEADING,
    Block,
    Extracted,
    Limits,
    Reading,
    check_limit,
    clean,
)

__all__ = ["Block", "Extracted", "Limits", "Reading", "extract"]

_PDF = re.compile(rb"(.{0,1024}?\n|\xef\xbb\xbf)?%PDF-\d\.\d[^\r\n]{0,8}[\r\n].*?\d obj", re.DOTALL)
_OLE = b"\xd0\xcf\x11\xe0"
_OFFICE = (b"PK\x03\x04", _OLE, b"{\\rtf")
_MAPI = "__substg1.0_".encode("utf-16-le")
_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL
)


def extract(data: bytes, name: str, reading: Reading, depth: int = 0) -> Extracted:
    """Read a document of any format, or raise a CorrieError that gives the reason."""
    limits = reading.limits
    check_limit("bytes", len(data), limits.file_bytes)
    if not data:
        raise InvalidInputError("It is empty.")
    with _parser_faults():
        found = _read(data, name, reading, depth)
    check_limit("paragraphs and rows", len(found.blocks), limits.paragraphs)
    check_limit("characters", sum(len(block.text) for block in found.blocks), limits.characters)
    cleaned = (replace(block, text=clean(block.text).strip("\n")) for block in found.blocks)
    blocks = tuple(block for block in cleaned if block.text.strip())
    if not blocks:
        raise InvalidInputError("It is empty: no text was found in it.")
    check_limit("headings", sum(block.kind == "heading" for block in blocks), limits.headings)
    opening = next((block.text for block in blocks[:3] if block.kind == "heading"), "")
    # A workbook's first heading only names a sheet.
    title = clean(found.title) or ("" if found.type in ("xlsx", "ods") else opening)
    return replace(found, blocks=blocks, title=title[:LONGEST_HEADING])


@contextmanager
def _parser_faults() -> Iterator[None]:
    """The libraries raise errors of every type on damaged files."""
    try:
        yield
    except CorrieError:
        raise
    except RecursionError as error:
        raise LimitError("Its parts are nested too deeply.") from error
    except MemoryError as error:
        raise LimitError("Its parser ran out of memory. Split it.") from error
    except Exception as error:
        raise InvalidInputError(
            f"It is damaged: its parser gave up ({type(error).__name__})."
        ) from error


def _read(data: bytes, name: str, reading: Reading, depth: int) -> Extracted:
    if data.startswith(b"%PDF-") or _PDF.match(data[:2048]):
        from corrie_pipelines.documents.extraction import pdf

        return pdf.read(data, reading)

    def attachment(part: bytes, name: str, depth: int) -> Extracted:
        return extract(part, name, reading, depth)

    if data.startswith(_OLE) and _MAPI in data:
        from corrie_pipelines.documents.extraction import mail
        from corrie_pipelines.documents.extraction.mail import outlook

        if message := outlook.message(data, reading.limits):
            return mail.read([message], "msg", attachment, depth)
    if data.startswith(_OFFICE):
        from corrie_pipelines.documents.extraction import office

        return office.read(data, reading)
    if _IMAGE.match(data):
        from corrie_pipelines.documents.extraction import ocr

        return ocr.read_image(data, reading)

    from corrie_pipelines.documents.extraction import mail, plain

    if mail.is_mail(data, name):
        return mail.read(mail.parse(data), "eml", attachment, depth)
    text, warnings = plain.text_of(data, declared_in(data))
    found = plain.read(text, PurePosixPath(name).suffix.lower())
    return replace(found, warnings=(*found.warnings, *warnings))
