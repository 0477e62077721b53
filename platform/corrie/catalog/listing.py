"""Rows, documents, files and samples as a review lists them: all in one shape, and as text."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

T = TypeVar("T")
Item = dict[str, str | None]
"""One row, document, file or sample. Its values are text, so that JSON rounds none."""

MOST_CLASHES = 20
_LONGEST_VALUE = 1000


@dataclass(frozen=True)
class Page:
    offset: int
    limit: int


@dataclass(frozen=True)
class ItemChange:
    """None is no item."""

    before: Item | None
    after: Item | None


@dataclass(frozen=True)
class Listing:
    """A page of the `total` items in which two versions of an entry differ.

    `change` and `notes` are of the entry as a whole. `key` names the values that identify an item.
    The first page has `examples`: a few rows with the values of a table's new columns.
    """

    notes: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    items: tuple[ItemChange, ...] = ()
    total: int = 0
    change: Literal["added", "removed", "changed"] = "changed"
    examples: tuple[ItemChange, ...] = ()


@dataclass(frozen=True)
class Clash:
    """The versions of one item that both sides changed. A table's key may repeat."""

    base: tuple[Item, ...]
    source: tuple[Item, ...]
    target: tuple[Item, ...]

    @classmethod
    def of(cls, show: Callable[[T], Item], *versions: T | None) -> "Clash":
        return cls(*((show(each),) if each else () for each in versions))


@dataclass(frozen=True)
class Clashes:
    """The first of `total` clashes. With `key_is_guessed`, a caller may name a better `key`.

    Rows may share a key, so for a table `changed_rows` has how many each side changed under those.
    """

    key: tuple[str, ...]
    items: tuple[Clash, ...]
    total: int
    key_is_guessed: bool = False
    changed_rows: dict[str, int] = field(default_factory=dict)


def item(values: Mapping[str, Any]) -> Item:
    return {name: None if value is None else _short(str(value)) for name, value in values.items()}


def verb_of(before: object, after: object) -> Literal["added", "removed", "changed"]:
    return "changed" if before and after else "added" if after else "removed"


def paged(
    pairs: Iterable[tuple[T | None, T | None]], show: Callable[[T], Item], key: str, page: Page
) -> Listing:
    """Counts all the pairs of before and after, and shows those of one page."""
    counts, items = Counter[str](), []
    for place, (old, new) in enumerate(pairs):
        counts[verb_of(old, new)] += 1
        if page.offset <= place < page.offset + page.limit:
            items.append(ItemChange(show(old) if old else None, show(new) if new else None))
    return Listing((), dict(counts), (key,), tuple(items), counts.total())


def whole(
    tables: Iterable[Any],
    total: int,
    show: Callable[[Any], Item],
    key: str,
    page: Page,
    added: bool,
) -> Listing:
    """Of an entry that was added or removed, from its Arrow `tables`. It reads up to the page."""
    skip, rows = page.offset, list[Item]()
    for table in tables:
        rows += map(show, table[skip : skip + page.limit - len(rows)].to_pylist())
        skip = max(skip - len(table), 0)
        if len(rows) == page.limit:
            break
    items = (ItemChange(None, row) if added else ItemChange(row, None) for row in rows)
    return Listing((), {"added" if added else "removed": total}, (key,), tuple(items), total)


def _short(text: str) -> str:
    """A cut value ends in its hash, so that two which differ only further on still differ."""
    if len(text) <= _LONGEST_VALUE:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{text[:_LONGEST_VALUE]}… ({len(text):,} characters, {digest})"
