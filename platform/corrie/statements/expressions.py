"""What a statement needs to know of the queries and expressions in it, read from their tokens."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from corrie.sql import syntax
from corrie.statements.parsing import unsupported
from corrie.statements.tokens import Tokens, find, nested, split, text_of, unwrapped


def values_of(query: str) -> list[list[str]] | None:
    """The expressions of each row, if the query is a plain VALUES list."""
    rows = split(nested(query)[1:], ",") if query[:6].upper() == "VALUES" else []
    if not rows or not all(len(row) == 1 and row[0].word == "(" for row in rows):
        return None
    return [list(map(text_of, split(row[0].inside, ","))) for row in rows]


def alias_of(source: str) -> str:
    """The name by which a MERGE's clauses know its source."""
    table = syntax.parse(f"FROM {source}")[0]["from_table"]
    if table["type"] == "JOIN":
        raise unsupported(source, "Put the join in a subquery: USING (SELECT ...) AS source")
    own = table.get("table_name") or table.get("function", {}).get("function_name")
    return table.get("alias") or own or "unnamed_subquery"


def path_of(text: str | Tokens) -> list[str]:
    """The parts of a name such as `sales.orders`, in lower case. For anything else, none."""
    parts = split(nested(text) if isinstance(text, str) else text, ".")
    is_name = all(len(part) == 1 and not part[0].inside for part in parts)
    return [part[0].name.lower() for part in parts] if is_name else []


def shortened(expression: str, tables: Sequence[Sequence[str]]) -> str:
    """`sales.orders.id` as `orders.id`, for these tables. Subqueries have tables of their own."""
    qualifiers = [[p.lower() for p in path[start:]] for path in tables for start in (0, 1)]
    text = bytearray(expression.encode())
    for tokens in _levels(nested(expression)):
        for path in (path for path in qualifiers if len(path) > 1):
            width = 2 * len(path) - 1
            for at in range(len(tokens) - width):
                if tokens[at + width].word == "." and path_of(tokens[at : at + width]) == path:
                    start, end = tokens[at].start, tokens[at + width - 1].start
                    text[start:end] = b" " * (end - start)
    return text.decode()


def reads_whole_row(expression: str, alias: str | None) -> bool:
    """Whether it has `COLUMNS(...)`, `alias.*` or the bare alias, outside its subqueries."""
    for tokens in _levels(nested(expression)):
        words = ["", *(token.word for token in tokens), ""]
        if ("COLUMNS", "(") in pairwise(words):
            return True
        for at, token in enumerate(tokens):
            before, after = words[at], words[at + 2]
            bare = before not in (".", "::", "$", "AS") and after not in (".", "(", ":", ":=")
            starred = words[at + 2 : at + 4] == [".", "*"]
            if not token.inside and token.name.lower() == alias and (bare or starred):
                return True
    return False


def equated(condition: str, table: str, source: str) -> set[str]:
    """The table's columns by which a condition such as `t.id = s.id AND ...` finds its rows."""
    found = set()
    for term in map(unwrapped, split(unwrapped(nested(condition)), "AND")):
        at = find(term, "=", "IS")
        is_null_safe = [t.word for t in term[at : at + 4]] == ["IS", "NOT", "DISTINCT", "FROM"]
        sides = path_of(term[:at]), path_of(term[at + (4 if is_null_safe else 1) :])
        for own, other in (sides, sides[::-1]):
            if own[:-1] == [table.lower()] and other[:-1] == [source.lower()]:
                found.add(own[-1])
    return found


def _levels(tokens: Tokens) -> Iterator[Tokens]:
    """These tokens and those in each of their brackets, but for subqueries."""
    yield tokens
    for token in tokens:
        if token.inside and not token.is_subquery:
            yield from _levels(token.inside)
