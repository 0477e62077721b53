"""Edits a query's text where DuckDB cannot resolve a reference by itself. It runs in the worker.

Only the references change. A parse tree printed back as SQL might not mean what the caller wrote.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import duckdb

from corrie.errors import InvalidInputError
from corrie.sql import planner, syntax
from corrie.sql.database import translate
from corrie.sql.names import quote_table
from corrie.sql.planner import Params
from corrie.sql.syntax import Query, Reference
from corrie.sql.tokens import Token, tokens

Edits = dict[tuple[int, int], str]
"""New text, by the span of bytes that it replaces."""
Arguments = tuple[list[Any], dict[str, Any]]

_BEFORE_A_BARE_NAME = {"describe", "desc", "show", "summarize", "table"}
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True)
class _Place:
    """The tokens of a reference's name, and of its AT clause or its arguments in parentheses."""

    name: Sequence[Token]
    clause: Sequence[Token] = ()


def arguments(query: Query, params: Params) -> dict[Reference, Arguments]:
    """The values in each AT clause and each call of a table function."""
    words, marks = tokens(query.text), syntax.parameters(query.text)
    found: dict[Reference, Arguments] = {}
    for reference in (each for each in query.references if each.form != "name"):
        [place] = _places(words, reference)
        positional, named = found[reference] = [], {}
        for argument in _split(place.clause[2 if reference.form == "at" else 1 : -1]):
            if len(argument) > 2 and argument[1].text in (":=", "=>"):
                named[argument[0].name] = _value(reference, argument[2:], query.text, marks, params)
            else:
                positional.append(_value(reference, argument, query.text, marks, params))
    return found


def redirect(query: Query, params: Params, names: Mapping[Reference, str]) -> tuple[str, Params]:
    """The query with these references replaced by names, and the parameters that it still has."""
    words, marks = tokens(query.text), syntax.parameters(query.text)
    edits: Edits = {}
    for reference, name in names.items():
        for place in _places(words, reference):
            edits[place.name[0].start, place.name[-1].end] = f" {quote_table(name)} "
            if place.clause:
                edits[place.clause[0].start, place.clause[-1].end] = " "
    kept = {at: mark for at, mark in marks.items() if not any(a <= at < b for a, b in edits)}
    edits |= _shortened_columns(query.text, words, names)
    if spent := set(marks.values()) - set(kept.values()):
        edits |= _numbered(words, kept)
        params = {key: value for key, value in _by_name(params).items() if key not in spent}
    text = _edited(query.text, edits)
    # A name that was missed could reach DuckDB's own catalog, which knows of local files.
    expected = {tuple(names[r].split(".")) if r in names else r.path for r in query.references}
    if not syntax.paths(text) <= expected:
        raise InvalidInputError("The query's names cannot be resolved. Give each in a plain FROM.")
    return text, params


def _places(words: Sequence[Token], reference: Reference) -> list[_Place]:
    path = [part.lower() for part in reference.path]
    width = 2 * len(path) - 1

    def is_name(at: int) -> bool:
        name = words[at : at + width]
        return [w.name for w in name[::2]] == path and all(w.text == "." for w in name[1::2])

    if reference.start is None:
        after = (at for at, word in enumerate(words, 1) if word.text.lower() in _BEFORE_A_BARE_NAME)
        starts = [at for at in after if is_name(at)]
    else:
        at = bisect_left(words, reference.start, key=lambda word: word.start)
        at += 2 if [word.text for word in words[at + 1 : at + 2]] == [":"] else 0  # alias: name
        starts = [start for start in (at, at + 1) if is_name(start)][:1]  # after LATERAL
    if not starts:
        raise InvalidInputError(f"Spell {'.'.join(path)} without escapes, or in double quotes.")
    if reference.form == "name":
        return [_Place(words[at : at + width]) for at in starts]
    end = opening = starts[0] + width
    if reference.form == "at":
        spelled = ((at, [w.name for w in words[at : at + 4]]) for at in range(end, len(words)))
        end = next(at for at, names in spelled if names == ["at", "(", "version", "=>"])
        opening = end + 1
    return [_Place(words[starts[0] : starts[0] + width], words[end : _closing(words, opening) + 1])]


def _closing(words: Sequence[Token], opening: int) -> int:
    return next(at for at, depth in _depths(words, opening) if depth == 0)


def _depths(words: Sequence[Token], start: int = 0) -> Iterator[tuple[int, int]]:
    depth = 0
    for at in range(start, len(words)):
        depth += _DEPTH.get(words[at].text, 0)
        yield at, depth


def _split(words: Sequence[Token]) -> list[Sequence[Token]]:
    commas = [at for at, depth in _depths(words) if depth == 0 and words[at].text == ","]
    return [words[a + 1 : b] for a, b in pairwise([-1, *commas, len(words)]) if a + 1 < b]


def _value(
    reference: Reference,
    words: Sequence[Token],
    text: str,
    marks: Mapping[int, str],
    params: Params,
) -> Any:
    start, end = words[0].start, words[-1].end
    own = {at: mark for at, mark in marks.items() if start <= at < end}
    around = {(0, start): "SELECT to_json([", (end, len(text.encode())): "])"}
    select = _edited(text, around | _numbered(words, own))
    given = {key: value for key, value in _by_name(params).items() if key in own.values()}
    what = "AT" if reference.form == "at" else f"{reference.path[0]}()"
    constants = f"{what} takes constants and parameters, not columns or queries."
    if syntax.check_query(select).references:
        raise InvalidInputError(constants)
    try:
        return planner.evaluate(select, given)[0]
    except duckdb.BinderException:
        raise InvalidInputError(constants) from None
    except duckdb.Error as error:
        raise translate(error) from None


def _numbered(words: Sequence[Token], marks: Mapping[int, str]) -> Edits:
    """Give each `?` its number, which it must keep when one before it is gone."""
    digits = {word.start for word in words if word.text.isdigit()}  # as in ?1
    bare = (word for word in words if word.text == "?" and word.end not in digits)
    return {(w.start, w.end): f"${marks[w.start]} " for w in bare if w.start in marks}


def _by_name(params: Params) -> Mapping[str, Any]:
    if isinstance(params, Mapping):
        return params
    return {str(number): value for number, value in enumerate(params or (), 1)}


def _shortened_columns(text: str, words: Sequence[Token], names: Mapping[Reference, str]) -> Edits:
    """`sales.orders.id` becomes `orders.id`, where `sales.orders` has got another name."""
    paths = {tuple(part.lower() for part in each.path[n:]) for each in names for n in (0, 1)}
    index = {word.start: at for at, word in enumerate(words)}
    edits: Edits = {}
    for start, parts in syntax.columns(text).items():
        for length in (2, 3):
            table = tuple(part.lower() for part in parts[:length])
            if start in index and len(parts) > length and table in paths:
                edits[start, words[index[start] + 2 * length - 2].start] = " "
                break
    return edits


def _edited(text: str, edits: Edits) -> str:
    encoded, pieces, done = text.encode(), [], 0
    for (start, end), new in sorted(edits.items()):
        pieces += [encoded[done:start].decode(), new]
        done = end
    return "".join(pieces) + encoded[done:].decode()
