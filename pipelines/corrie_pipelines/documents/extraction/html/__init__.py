"""HTML, without its navigation, scripts and hidden parts."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from lxml import etree, html

from corrie.errors import LimitError
from corrie_pipelines.documents.extraction import dates
from corrie_pipelines.documents.extraction.blocks import Block, Extracted, check_limit, fold, table
from corrie_pipelines.documents.extraction.html import formatting, forms, lists, styles

COMMON_TAG = re.compile(
    r"<!--|</?(a|b|br|code|del|div|em|font|hr|i|img|kbd|li|mark|ol|p|picture|s|small|source|span"
    r"|strong|sub|sup|summary|details|table|td|th|tr|u|ul|center|h[1-6]|script|style)\b",
    re.IGNORECASE,
)
# The last change counts before the first publication.
_DATES = (
    *("article:modified_time", "datemodified", "dcterms.modified", "last-modified"),
    *("article:published_time", "datepublished", "dcterms.date", "dc.date", "date"),
)
_DEEPEST_INDENT = 8
_NUMBER = "data-corrie-number"
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *_HEADINGS,
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr"),
    *("li", "main", "ol", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul"),
    *("dialog", "dir", "hgroup", "legend", "menu", "search"),
}
_UNSEEN = {"head", "title", "script", "style", "template", "noscript", "svg", "datalist", "nav"}
_CHROME_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar"}
_CHROME_NAMES = {
    *("nav", "navbar", "navigation", "menu", "breadcrumb", "breadcrumbs", "skip-link"),
    *("cookie-banner", "noprint", "mw-editsection", "mw-jump-link", "headerlink", "catlinks"),
}
# What pages from before HTML5 call the parts around their content.
_FRAME_NAME = re.compile(
    r"((site|page|main|top|left|right|side|global|sub)[-_]?)?"
    r"(nav|navigation|menu|sidebar|header|footer)",
    re.IGNORECASE,
)
_PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_NEAR_CONTENT = (
    ".//h1 | .//main | .//article"
    " | ancestor-or-self::*[self::main or self::article or @role='main']"
)
_MOST_CELLS = 10_000_000
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def read(markup: str) -> Extracted:
    """Read a page or a fragment."""
    root = _parse(markup)
    if root is None:
        return Extracted("html", ())
    title = fold(root.findtext("head/title") or "")
    date = _date(root)
    has_main = bool(root.xpath("//main | //article | //*[@role='main']"))
    sheets = [sheet.text or "" for sheet in root.iter("style") if sheet.get("media") != "print"]
    chrome = [element for element in root.iterdescendants() if _is_chrome(element, has_main)]
    for element in (*chrome, *_drawn_formulas(root)):
        element.clear(keep_tail=True)  # drop_tree fails beside a control character
        element.tag = "template"
    declared = styles.of_elements(root, sheets)
    for item, number in lists.numbers(root, declared):
        item.set(_NUMBER, f"{number}. ")
    formatting.write_out(root, declared)
    mains = root.xpath("//main | //*[@role='main']")
    if len(mains) == 1 and 2 * len(_flat(mains[0])) > len(_flat(root)):
        kept = [*mains[0].xpath("preceding::h1"), mains[0]]
    else:
        kept = [root]
    blocks = tuple(block for part in kept for block in _blocks(part) if block.text)
    has_comments = any(map(formatting.is_comment, root.iter("p")))
    return Extracted("html", blocks, title, date=date, has_hidden_text=has_comments)


def _date(root: html.HtmlElement) -> datetime | None:
    given = {
        name.lower(): meta.get("content")
        for meta in root.iter("meta")
        for name in map(meta.get, ("name", "property", "itemprop", "http-equiv"))
        if name
    }
    return next(filter(None, (dates.parse(given.get(name)) for name in _DATES)), None)


def _parse(markup: str) -> html.HtmlElement | None:
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    # A browser shows what follows these tags. libxml2 drops it.
    root = etree.fromstring(_PAGE_END.sub("", markup).encode(errors="replace"), parser)
    # It also stops without a word at its own limit.
    if any("depth" in fault.message for fault in parser.error_log):
        raise LimitError("Its elements are nested more than 2,048 deep.")
    return root


def _is_chrome(element: html.HtmlElement, has_main: bool) -> bool:
    if element.tag in _UNSEEN or element.get("role") in _CHROME_ROLES:
        return True
    # Tabs and accordions hide content that a reader can open.
    if element.get("hidden") in ("", "hidden") or _HIDDEN.search(element.get("style", "")):
        return element.get("role") not in ("tabpanel", "region")
    if element.tag in ("header", "footer", "aside"):
        inside = element.xpath("ancestor::*[self::main or self::article or @role='main']")
        if not inside and not element.xpath(".//h1") and (has_main or _is_links(element)):
            return True
    if element.tag == "ul" and element.xpath("li/a[@hreflang] | ancestor::header"):
        return _is_links(element)
    # A name alone is not enough: a canteen has a menu too.
    names = {*element.get("class", "").split(), element.get("id")}
    if names & _CHROME_NAMES:
        return _is_links(element)
    is_named = element.tag in ("div", "ul") and any(map(_FRAME_NAME.fullmatch, filter(None, names)))
    return is_named and not element.xpath(_NEAR_CONTENT) and _is_links(element)


def _drawn_formulas(root: html.HtmlElement) -> list[html.HtmlElement]:
    """KaTeX and MathJax write each formula twice: as MathML, and beside it in loose pieces."""
    return root.xpath("//math/../../*[@aria-hidden='true'][not(math)]")


def _is_links(element: html.HtmlElement) -> bool:
    linked = sum(len(fold(link.text_content())) for link in element.iter("a"))
    return 2 * linked >= len(fold(element.text_content()))


def _marked(text: str, items: list[str]) -> str:
    """Write a list's bullets, numbers and nesting into its text, which is all that a chunk has."""
    if not items:
        return text
    # Only an item's first paragraph takes its marker, even where that is in a list inside it.
    first = next((depth for depth, marker in enumerate(items) if marker[:1].isalnum()), -1)
    marked = "  " * min(first % len(items), _DEEPEST_INDENT) + "".join(items[first:-1]).lstrip()
    marked += items[-1] or "  "
    items[:] = [""] * len(items)
    return marked + text


def _blocks(root: html.HtmlElement) -> Iterator[Block]:
    run: list[str] = []
    items: list[str] = []
    for part in _flow(root, _is_whole, items=items):
        if isinstance(part, str):
            run.append(part)
            continue
        text = "\n".join(filter(None, map(fold, formatting.spaced("".join(run)).split("\n"))))
        if text and text != forms.UNTICKED:
            yield Block(_marked(text, items))
        run = []
        if part is None:
            continue
        number = _marked("", items) if items and items[-1][:1].isalnum() else ""
        if part.tag in _HEADINGS:
            yield Block(number.lstrip() + _flat(part), "heading", _HEADINGS[part.tag])
            continue
        yield Block(number.rstrip())
        if part.tag == "pre":
            code = "".join(text or "" for text in _flow(part, spacing=True))
            yield Block(formatting.spaced(code).strip("\n"))
        else:
            yield from (Block(_flat(caption)) for caption in part.iter("caption"))
            yield from table(_grid(part))


def _flow(
    root: html.HtmlElement,
    is_whole: Callable[[html.HtmlElement], bool] = lambda _: False,
    spacing: bool = False,
    items: list[str] | None = None,
) -> Iterator[Any]:
    """Inline text, None at each edge of a block, and the elements that are read as a whole.

    It keeps the markers of the open list items in `items`, or else writes their numbers as text.
    It does not recurse: unclosed tags nest old pages hundreds deep.
    """

    def shown(text: str | None) -> str:
        return (text or "") if spacing else (text or "").replace("\n", " ")

    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if element.tag in _BLOCKS:
            yield "\n" if spacing else None
        if items is not None and _is_level(element):
            if event == "end":
                items.pop()
            else:
                items.append(element.get(_NUMBER, "- ") if element.tag == "li" else "")
        if event == "end":
            yield None if element is root else shown(element.tail)
        elif is_whole(element):
            walk.skip_subtree()
            yield element
        else:
            if element.tag == "br":
                yield "\n"
            elif element.tag == "img":
                yield f" {fold(element.get('alt', ''))} "
            elif element.tag == "li" and items is None and not spacing:
                yield element.get(_NUMBER, "")
            yield shown(element.text)


def _is_level(element: html.HtmlElement) -> bool:
    """Editors nest a list in the list itself, not in one of its items."""
    is_list = element.tag in lists.LISTS
    return element.tag == "li" or (is_list and element.getparent().tag in lists.LISTS)


def _flat(element: html.HtmlElement) -> str:
    text = "".join(" " if text is None else text for text in _flow(element))
    return fold(formatting.spaced(text))


def _is_whole(element: html.HtmlElement) -> bool:
    if element.tag != "table":
        return element.tag in _HEADINGS or element.tag == "pre"
    if next(element.iterdescendants("table", "h1", "h2", "h3"), None) is not None:
        return False  # it lays out the page
    cells = (cell for row in element.iter("tr") for cell in row.iterchildren("td", "th"))
    # Rows would lose any text that stands outside the cells.
    return _size(element) == sum(map(_size, chain(cells, element.iter("caption"))))


def _size(element: html.HtmlElement) -> int:
    return len(_flat(element).replace(" ", ""))


def _grid(element: html.HtmlElement) -> Iterator[list[str]]:
    """Rows of cells. A cell that spans rows is repeated, so that each row stands alone."""
    above: dict[int, tuple[str, int]] = {}
    count = 0
    for row in element.iter("tr"):
        cells = {column: text for column, (text, _) in above.items()}
        above = {column: (text, left - 1) for column, (text, left) in above.items() if left > 1}
        column = 0
        for cell in row.iterchildren("td", "th"):
            while column in cells:
                column += 1
            cells[column] = _flat(cell)
            if (rows := _span(cell, "rowspan")) > 1:
                above[column] = cells[column], rows - 1
            column += _span(cell, "colspan")
        count += (width := max(cells, default=-1) + 1)
        check_limit("table cells", count, _MOST_CELLS)
        yield [cells.get(index, "") for index in range(width)]


def _span(cell: html.HtmlElement, attribute: str) -> int:
    value = cell.get(attribute, "").strip()
    return min(max(int(value), 1), 1000) if value.isdecimal() and len(value) < 10 else 1
