"""Deals the parameters of a script out to the queries that its statements become."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from corrie.errors import InvalidInputError
from corrie.sql.planner import Params
from corrie.statements.tokens import flat


def numbered(script: str) -> str:
    """The script with `$1`, `$2`, ... for each `?`, so that pieces can be moved and repeated."""
    if "?" not in script:
        return script
    tokens, source = flat(script), script.encode()
    pieces, done, last = [], 0, 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.word not in ("?", "$"):
            continue
        if following and following.start == token.end and following.text.isdecimal():
            number, end = int(following.text), following.end
        elif token.word == "?":
            number, end = last + 1, token.end
        else:
            continue
        pieces += [source[done : token.start], f" ${number} ".encode()]
        done, last = end, max(last, number)
    return b"".join([*pieces, source[done:]]).decode()


def names_in(text: str) -> set[str]:
    """The parameters of numbered SQL, in lower case."""
    pairs = pairwise(flat(text)) if "$" in text else ()
    return {name.text.strip('"').lower() for sign, name in pairs if sign.word == "$"}


def listed(script: str) -> list[str]:
    return sorted(names_in(numbered(script)), key=lambda name: (len(name), name))


def by_name(params: Params, wanted: set[str]) -> dict[str, Any]:
    """The values by name or by number, if they are exactly those that the script wants."""
    if isinstance(params, str | bytes):
        raise InvalidInputError("Give the parameters as a list for ?, or as a mapping for $name.")
    pairs = params.items() if isinstance(params, Mapping) else enumerate(params or (), 1)
    values = {str(name).lower(): value for name, value in pairs}
    if missing := wanted - values.keys():
        raise InvalidInputError(f"No value was given for the parameter ${min(missing)}.")
    if spare := values.keys() - wanted:
        raise InvalidInputError(f"The SQL has no parameter ${min(spare)}. Leave its value out.")
    return values
