"""What a pending version changes in the text of the approved one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from corrie.connections.checkout import Checkout
from corrie.corpus.versions import versions
from corrie.corpus.versions.view import View

_CONTEXT_LINES = 2
# difflib's time grows with the square of the length, or faster.
_MOST_LINES, _MOST_WORDS = 1000, 600
_MOST_CHARACTERS = 200_000
_ALIKE = 0.5


@dataclass(frozen=True)
class Span:
    """A piece of either text. A `gap` stands for unchanged lines that are left out."""

    kind: Literal["same", "removed", "added", "gap"]
    text: str = ""


@dataclass(frozen=True)
class TextChanges:
    """From the content `before`, if the caller may read an approved one, to the content `after`.

    There are no spans if the texts are equal. With `truncated`, the texts differ in more.
    """

    before: str | None
    after: str
    spans: list[Span]
    truncated: bool
    commit: str


def changes(
    checkout: Checkout, name: str, path: str, against: str | None = None, was: str | None = None
) -> TextChanges:
    """With `against`, from the newest text at that ref, where the path may have been `was`."""
    connection = checkout.connection
    view = earlier = View.open(checkout, name)
    seen, newest = view.find(path)
    read, before = {seen.record.id}, seen.rights.searchable(view.principal, seen.record)
    if against:
        earlier = View.open(Checkout(connection, against), name)
        seen, before = earlier.find(was or path)
    ids = sorted(read | {seen.record.id})
    connection.record("docs.read", {"corpus": name, "commit": view.commit, "documents": ids})
    old = versions.read_file(earlier.version.store, before.text_hash).decode() if before else ""
    new = versions.read_file(view.version.store, newest.text_hash).decode()
    old_hash = before.hash if before else None
    return TextChanges(old_hash, newest.hash, *compare(old, new), view.commit)


def compare(old: str, new: str) -> tuple[list[Span], bool]:
    """The first of the spans, and whether there are more."""
    spans, room = list[Span](), _MOST_CHARACTERS
    for span in _by_line(*(re.findall(r"[^\n]*\n", text and f"{text}\n") for text in (old, new))):
        if span.text or span.kind == "gap":
            spans.append(Span(span.kind, span.text[:room]))
        if (room := room - len(span.text)) < 0:
            break
    return spans, room < 0


def _by_line(old: list[str], new: list[str]) -> Iterator[Span]:
    runs = groupby(_aligned(old, new), lambda pair: pair[0] == pair[1])
    same, is_first = list[str](), True
    for is_same, pairs in runs:
        if is_same:
            same = [line for lines, _ in pairs for line in lines]
            continue
        yield from _context(same, 0 if is_first else _CONTEXT_LINES, _CONTEXT_LINES)
        for was, now in pairs:
            yield from _by_word("".join(was), "".join(now))
        same, is_first = [], False
    yield from () if is_first else _context(same, _CONTEXT_LINES, 0)


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Runs of lines that correspond. A window at a time, each from the last match in the former."""
    x = y = 0
    while x < len(old) or y < len(new):
        a, b = old[x : x + _MOST_LINES], new[y : y + _MOST_LINES]
        steps = SequenceMatcher(None, a, b).get_opcodes()
        if steps[1:] and steps[-1][0] != "equal":
            steps.pop()
        yield from ((a[i:j], b[k:m]) for _, i, j, k, m in steps)
        x, y = x + steps[-1][2], y + steps[-1][4]


def _context(lines: list[str], head: int, tail: int) -> list[Span]:
    if len(lines) <= head + tail:
        return [Span("same", "".join(lines))]
    ends = lines[:head], lines[len(lines) - tail :]
    return [Span("same", "".join(ends[0])), Span("gap"), Span("same", "".join(ends[1]))]


def _by_word(old: str, new: str) -> Iterator[Span]:
    """Passages that have little in common are easier to read whole."""
    a, b = (re.findall(r"\w+ *|\W *", text[:_MOST_CHARACTERS]) for text in (old, new))
    matcher = SequenceMatcher(None, a, b, autojunk=False)
    is_short = max(len(a), len(b)) <= _MOST_WORDS and len(old + new) < _MOST_CHARACTERS
    if not (is_short and matcher.ratio() >= _ALIKE):
        yield from _replaced(old, new)
        return
    for tag, i, j, k, m in matcher.get_opcodes():
        was, now = "".join(a[i:j]), "".join(b[k:m])
        yield from [Span("same", was)] if tag == "equal" else _replaced(was, now)


def _replaced(old: str, new: str) -> list[Span]:
    return [Span("removed", old), Span("added", new)]
