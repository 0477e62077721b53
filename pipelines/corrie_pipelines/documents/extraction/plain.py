"""Formats without a signature: text, CSV and JSON, and telling them from HTML and Markdown."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from corrie_pipelines.documents.extraction import html
from corrie_pipelines.documents.extraction.blocks import Block, Extracted, fold, paragraphs, table

# An atomic group, since `*+` fails to match in Debian 12's Python 3.11.2.
_PAGE = re.compile(
    r"\s*(?>(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*)<(!doctype\s+html|html|head|body|meta|title)\b",
    re.IGNORECASE | re.DOTALL,
)
_FRAGMENT = re.compile(r"\s*<(p|div|h[1-6]|table|ul|section|article|main)\b[^>]*>", re.IGNORECASE)
_MARKDOWN_HEADING = re.compile(r"\A\s*#{1,6} \S.*\n\n")


def read(text: str, suffix: str) -> Extracted:
    """The content decides. The suffix only separates formats that the same text could be in."""
    if _PAGE.match(text):
        return html.read(text)
    if suffix in (".md", ".markdown", ".mdx"):
        return _markdown(text)
    if _FRAGMENT.match(text) or (suffix in (".html", ".htm") and html.COMMON_TAG.search(text)):
        return html.read(text)
    if (blocks := _parse_json(text)) is not None:
        return Extracted("json", blocks)
    if suffix in (".csv", ".tsv") and (rows := _parse_csv(text)):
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
            shown = item if isinstance(item, str) else json.dumps({} if item == () else item)
            lines.append(f"{key}: {shown}" if key else shown)
    if lines:
        yield Block("\n".join(lines))
    for key, item in nested:
        yield from _json(item, key)


def _parse_csv(text: str) -> list[list[str]] | None:
    """None for a file that is no regular table: it is then kept as the text that it is."""
    csv.field_size_limit(2**31 - 1)
    delimiters = "\t;|,"
    if hint := re.match(r"sep=(.)\n", text):
        delimiters, text = hint[1], text[hint.end() :]

    def split(part: str, delimiter: str, strict: bool) -> list[list[str]]:
        reader = csv.reader(
            io.StringIO(part), delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        return [row for row in reader if any(map(fold, row))]

    def regular_rows(delimiter: str) -> int:
        widths = Counter(len(row) for row in split(text[:65536], delimiter, False))
        return max((count for width, count in widths.items() if width > 1), default=0)

    try:
        best = max(delimiters, key=regular_rows)
        return split(text, best, True) if regular_rows(best) else None
    except csv.Error:
        return None
