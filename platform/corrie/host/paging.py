"""Pages of listings. A listing fetches one item past its `limit`, to learn if there are more."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
Cursor = TypeVar("Cursor")


def first_page(
    found: list[T], limit: int | None, cursor: Callable[[T], Cursor]
) -> tuple[list[T], Cursor | None]:
    """The first `limit` items and, if there are more, the `after` of the next page."""
    page = found[:limit]
    return page, cursor(page[-1]) if len(found) > len(page) else None
