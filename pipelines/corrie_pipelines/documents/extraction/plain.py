"""Formats without a signature: text, Markdown, CSV and JSON."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import count
from typing import Any

from corrie_pipelines.documents.extraction import html
from corrie_pipelines.documents.extraction.blocks import Block, Extracted, fold, table

# An atomic group, since `*+` fails to match in Debian 12's Python 3.11.2.
_PAGE = re.compile(
    r"\s*(?>(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*)<(!doctype\s+html|html|head|body|meta|title)\b",
    re.IGNORECASE | re.DOTALL,
)
_FRAGMENT = re.compile(r"\s*<(p|div|h[1-6]|table|ul|section|article|main)\b[^>]*>", re.IGNORECASE)
_MARKDOWN_HEADING = re.compile(r"\A\s*#{1,6} \S.*\n\n")
_FRONT_MATTER = re.compile(r"\A---\n((?:[\w-]+:.*\n)(?:.*\n)*?)---\n")
_TAGS = re.compile(
    r"<!--|</?(a|b|br|code|del|div|em|font|i|img|kbd|li|mark|ol|p|picture|s|small|source|span"
    r"|strong|sub|sup|summary|details|table|td|th|tr|u|ul|center|h[1-6]|script|style)\b",
    re.IGNORECASE,
)
_ENCLOSING = (("<!--", "-->"), ("<script", "</script"), ("<style", "</style"), ("<", ">"))
_DEEPEST = 64


def read(text: str, suffix: str) -> Extracted:
    """The content decides. The suffix only separates formats that the same text could be in."""
    if _PAGE.match(text):
        return html.read(text)
    if suffix in (".md", ".markdown", ".mdx"):
        return _markdown(text)
    if _FRAGMENT.match(text) or (suffix in (".html", ".htm") and _TAGS.search(text)):
        return html.read(text)
    if (blocks := _parse_json(text)) is not None:
        return Extracted("json", blocks)
    if suffix in (".csv", ".tsv") and (rows := _parse_csv(text)):
        return Extracted("csv", tuple(table(rows)))
    if _MARKDOWN_HEADING.match(text) and suffix in ("", ".txt"):
        return _markdown(text)
    return Extracted("txt", paragraphs(text))


def paragraphs(text: str) -> tuple[Block, ...]:
    """Blank lines separate paragraphs; all else stays as written."""
    return tuple(Block(part.rstrip()) for part in re.split(r"\n(?:[^\S\n]*\n)+", text))


def _markdown(text: str) -> Extracted:
    from markdown_it import MarkdownIt

    title, matter = "", ""
    if front := _FRONT_MATTER.match(text):
        matter, text = front[1], text[front.end() :]
        if named := re.search(r"^title:(.*)", matter, re.MULTILINE):
            title = named[1].strip(" \"'")
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).enable("table").disable("reference")
    for rule in ("html_inline", "html_block"):
        parser.add_render_rule(rule, _render_tag)
    parser.add_render_rule("list_item_open", _render_item)
    tokens = parser.parse(text)
    if any(token.level >= _DEEPEST - 1 for token in tokens):  # the parser dropped what is deeper
        body = paragraphs(text)
    else:
        _keep_extra_cells(tokens, text.split("\n"))
        markup = parser.renderer.render(tokens, parser.options, {})
        body = html.read(f"<body>{markup}").blocks
    return Extracted("md", (*body, Block(matter.strip())), title)


def _keep_extra_cells(tokens: list[Any], lines: list[str]) -> None:
    """Markdown drops the cells past the header's last, as when a row has a `|` in its text."""
    for start in (index for index, token in enumerate(tokens) if token.type == "tr_open"):
        end = next(index for index in count(start) if tokens[index].type == "tr_close")
        row = lines[tokens[start].map[0]].lstrip(" \t>").removeprefix("|")
        extra = re.split(r"(?<!\\)\|", row)[(end - start) // 3 :]  # three tokens a cell
        if text := "|".join(extra).rstrip(" \t|"):
            tokens[end - 2].children.append(type(tokens[end])("text", "", 0, content=f" |{text}"))


def _render_tag(_: Any, tokens: Any, index: int, *rest: Any) -> str:
    """`<your name>` in prose is a placeholder that a browser would swallow."""
    content: str = tokens[index].content
    # So would it swallow the rest of the file, after a `<script>` that is only talked about.
    lower = content.lower()
    is_open = any(lower.rfind(start) > lower.rfind(end) for start, end in _ENCLOSING)
    return content if _TAGS.match(content.lstrip()) and not is_open else escape(content)


def _render_item(_: Any, tokens: Any, index: int, *rest: Any) -> str:
    """Number the steps of a list in its text, which is all that a reader of chunks gets."""
    marker = f"{tokens[index].info}. " if tokens[index].info else "- "
    if tokens[index + 1].type != "paragraph_open":
        return "<li>"
    first = tokens[index + 2].children
    first.insert(0, type(tokens[index])("text", "", 0, content=marker))
    return "<li>"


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
