"""Decodes text files, reads plain text, CSV and JSON, and passes the other text formats on."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from corrie.errors import CorrieError, InvalidInputError
from corrie.host.encoding import decode
from corrie.host.wording import shown
from corrie_pipelines.documents.extraction import html, xml
from corrie_pipelines.documents.extraction.blocks import Block, Extracted, paragraphs, table

# An atomic group, since `*+` fails to match in Debian 12's Python 3.11.2.
_PAGE = re.compile(
    r"\s*(?>(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*)<(!doctype\s+html|html|head|body|meta|title)\b",
    re.IGNORECASE | re.DOTALL,
)
_FRAGMENT = re.compile(r"\s*<(p|div|h[1-6]|table|ul|section|article|main)\b[^>]*>", re.IGNORECASE)
_XML = re.compile(r"\s*<(\?xml\s|[\w:.-]+\s[^<>]{0,1000}?\bxmlns\b)")
_ROOT = re.compile(r"\s*<([\w:.-]+)[\s>]")
_MARKDOWN_HEADING = re.compile(r"\A\s*#{1,6} \S.*\n\n")


def text_of(data: bytes, charset: str | None) -> tuple[str, list[str]]:
    """A file's text with plain line ends, and warnings. `charset` is what the file declares."""
    try:
        decoded = decode(io.BytesIO(data), "It", charset=charset, errors="replace")
    except InvalidInputError:
        raise InvalidInputError(
            "Its content is in no format that Corrie reads. Convert it to PDF, DOCX or text."
        ) from None
    text, warnings = "".join(decoded.pieces).removeprefix("\ufeff"), []
    if (lost := text.count("\ufffd") - data.count("\ufffd".encode())) > 0:
        warnings.append(f"Its encoding is damaged in {lost:,} places, marked \ufffd.")
    if decoded.word is not None:
        warnings.append(
            f"It is not UTF-8, and was read as {decoded.encoding}. "
            f"If {shown(decoded.word)} looks wrong, save it as UTF-8."
        )
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"), warnings


def read(text: str, suffix: str) -> Extracted:
    """The content decides. The suffix only separates formats that the same text could be in."""
    if _PAGE.match(text):
        return html.read(text)
    if suffix in (".md", ".markdown", ".mdx"):
        return _markdown(text)
    if suffix in (".html", ".htm") and html.COMMON_TAG.search(text):
        return html.read(text)
    if _XML.match(text) or (suffix == ".xml" and text.lstrip().startswith("<")):
        return xml.read(text)
    if _FRAGMENT.match(text):
        return html.read(text)
    if (root := _ROOT.match(text)) and text.rstrip().endswith(f"</{root[1]}>"):
        return xml.read(text)
    if suffix == ".ipynb" or (text.lstrip().startswith("{") and '"nbformat"' in text):
        from corrie_pipelines.documents.extraction import notebook

        if found := notebook.read(text, suffix):
            return found
    if (blocks := _parse_json(text)) is not None:
        return Extracted("json", blocks)
    if suffix in (".csv", ".tsv") and (rows := _parse_csv(text, suffix)):
        return Extracted("csv", tuple(table(rows)))
    if _MARKDOWN_HEADING.match(text) and suffix in ("", ".txt"):
        return _markdown(text)
    return Extracted("txt", paragraphs(text))


def _markdown(text: str) -> Extracted:
    from corrie_pipelines.documents.extraction import markdown

    return markdown.read(text)


def _parse_json(text: str) -> tuple[Block, ...] | None:
    if not text.lstrip().startswith(("{", "[")):
        return None
    # Numbers stay as written. Objects become tuples of pairs, since a key may come twice.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, strict=False, object_pairs_hook=tuple
    )
    for parts in ([text], text.split("\n")):
        try:
            records = [decoder.decode(part) for part in parts if part.strip()]
            return tuple(block for record in records for block in _json(record, ""))
        except (ValueError, RecursionError):
            continue
    return None


def _json(value: Any, path: str) -> Iterator[Block]:
    """One paragraph for each object, as `path.to.key: value` lines."""
    if isinstance(value, tuple):
        members = [(f"{path}.{key}" if path else key, item) for key, item in value]
    else:
        members = [(path, item) for item in (value if isinstance(value, list) else [value])]
    lines, nested = [], []
    for key, item in members:
        if isinstance(item, tuple | list) and item:
            nested.append((key, item))
        else:
            text = item if isinstance(item, str) else json.dumps({} if item == () else item)
            lines.append(f"{key}: {text}" if key else text)
    if lines:
        yield Block("\n".join(lines))
    for key, item in nested:
        yield from _json(item, key)


def _parse_csv(text: str, suffix: str) -> list[list[str]] | None:
    """Split by the table importer. None for what is no table: it is then kept as plain text."""
    from corrie.formats.readers import dialect

    try:
        rows = dialect.split(text, "\t" if suffix == ".tsv" else ",")
    except (dialect.BadQuote, CorrieError):
        return None
    return rows if any(len(row) > 1 for row in rows) else None
