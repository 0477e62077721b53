"""Pages that repeat others: copies of one document, and an error page in place of many."""

from collections import defaultdict
from collections.abc import Mapping

from corrie.sources.web.pages import Page
from corrie.sources.web.scope import Scope, identity

TOO_MANY_ALIKE = 3


def distinct(pages: Mapping[str, Page], scope: Scope) -> dict[str, Page]:
    """The pages, by target, without those that another one stands for.

    That is the one that a page calls canonical, or the same bytes under a shorter query.
    """

    def name(target: str) -> str:
        return identity(scope.path(target))

    def route(target: str) -> str:
        return name(target).partition("?")[0]

    kept = {name(target): target for target in pages}
    for target, page in pages.items():
        if not (page.canonical and scope.holds(page.canonical)):
            continue
        original = kept.get(name(page.canonical), target)
        # A common slip is a template that calls the home page canonical for every page.
        is_home = original in (scope.start, kept.get(""))
        is_slip = is_home and route(target) != route(original)
        if original != target and (not is_slip or pages[original].digest == page.digest):
            del kept[name(target)]
    copies: dict[tuple[str, str], str] = {}
    for target in sorted(kept.values(), key=lambda target: (len(target), target)):
        copies.setdefault((route(target), pages[target].digest or target), target)
    return {target: pages[target] for target in copies.values()}


def overwritten(pages: Mapping[str, Page], scope: Scope, stamps: Mapping[str, str]) -> list[str]:
    """The pages that differed at the last sync, and now all have one text.

    That is how a maintenance page looks, or a login page of a kind that was not recognised.
    """
    by_text = defaultdict[str, dict[str, str]](dict)
    for target, page in pages.items():
        if (
            page.text_digest
            and (before := stamps.get(scope.path(target), page.digest)) != page.digest
        ):
            by_text[page.text_digest][target] = before
    groups = (group for group in by_text.values() if len(set(group.values())) >= TOO_MANY_ALIKE)
    return [target for group in groups for target in group]
