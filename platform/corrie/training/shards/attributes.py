"""Samples' attributes: what a label file says of them besides the label. Pure functions.

A row holds them as a JSON object of texts, or of lists of texts, and the manifest has their types.
So a new attribute, or a wider type, changes no other row.
"""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corrie.errors import InvalidInputError

Values = dict[str, str | list[str | None] | None]
"""By name. None is no value."""

_LIST = "[]"
_FORMS = {
    "int64": re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII),
    # `007` and a number of 20 digits are names.
    "double": re.compile(r"[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)(e[-+]?\d+)?|-?inf", re.A | re.I),
    "bool": re.compile(r"true|false", re.IGNORECASE),
}


def value_of(cell: Any) -> str | list[str | None] | None:
    if isinstance(cell, list | tuple):
        return [_text(item) for item in cell]
    return _text(cell)


def _text(cell: Any) -> str | None:
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, default=str, ensure_ascii=False)
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    if cell is None or cell != cell:  # pandas has NaN for a missing value
        return None
    return str(cell).strip() or None


def types_of(samples: Iterable[Values]) -> dict[str, str]:
    """The narrowest type that holds all values of each attribute."""
    types: dict[str, str] = {}
    for values in samples:
        for name, value in values.items():
            if value is not None:
                found, known = _type(value), types.get(name)
                types[name] = found if known in (None, found) else _wider(name, known, found)
    return types


def _type(value: str | list[str | None]) -> str:
    if isinstance(value, list):
        items = types_of({"": item} for item in value)
        return items.get("", "null") + _LIST
    return next((type for type, form in _FORMS.items() if form.fullmatch(value)), "string")


def odd_one(cells: Iterable[Any]) -> str | None:
    """A value that makes text of a column that is mostly numbers, such as `n/a`."""
    texts = [text for cell in cells if isinstance(cell, str) and (text := cell.strip())]
    others = [text for text in texts if not _FORMS["double"].fullmatch(text)]
    is_slip = 2 * len(others) < len(texts) and not all(map(str.isdecimal, others))
    return others[0] if is_slip else None


def extended(types: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """As `widened`, for an edit: a slip in a few samples must not make text of all the others."""
    both = widened(types, more)
    for name, type in types.items():
        if both[name].startswith("string") and not type.startswith(("string", "null")):
            raise InvalidInputError(
                f"The attribute {name!r} is {type}, and a new value is not. Nothing was changed."
            )
    return both


def widened(types: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """Types that hold the values of both."""
    both = {name: _wider(name, types.get(name, type), type) for name, type in more.items()}
    names = {name.casefold(): name for name in types}
    if twin := next((name for name in more if names.get(name.casefold(), name) != name), None):
        raise InvalidInputError(f"Spell the attribute {twin!r} as {names[twin.casefold()]!r}.")
    return {**types, **both}


def _wider(name: str, one: str, other: str) -> str:
    if one.endswith(_LIST) != other.endswith(_LIST):
        raise InvalidInputError(f"The attribute {name!r} is a list in only some samples.")
    items = {one.removesuffix(_LIST), other.removesuffix(_LIST)} - {"null"} or {"null"}
    item = (
        items.pop() if len(items) == 1 else "double" if items == {"int64", "double"} else "string"
    )
    return item + _LIST * one.endswith(_LIST)


def encode(values: Values) -> str | None:
    present = {name: value for name, value in values.items() if value is not None}
    return json.dumps(present, ensure_ascii=False, sort_keys=True) if present else None


def decode(text: str | None) -> Values:
    return json.loads(text) if text else {}


def schema(types: Mapping[str, str]) -> pa.Schema:
    def arrow(type: str) -> pa.DataType:
        item = pa.type_for_alias(type.removesuffix(_LIST).replace("null", "string"))
        return pa.list_(item) if type.endswith(_LIST) else item

    return pa.schema({name: arrow(type) for name, type in types.items()})


def columns(encoded: pa.ChunkedArray, types: Mapping[str, str]) -> dict[str, pa.ChunkedArray]:
    """The attributes that `types` names, each as a column of its type."""
    typed = schema(types)
    if not types or not len(encoded):
        return {field.name: pa.chunked_array([], field.type) for field in typed}
    lines = encoded.fill_null("{}").cast(pa.large_string()).combine_chunks()
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    text = pc.binary_join(whole, pa.scalar("\n", lines.type))[0].as_buffer()
    longest = pc.max(pc.binary_length(lines)).as_py()
    texts = schema({name: "string" + _LIST * t.endswith(_LIST) for name, t in types.items()})
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(block_size=max(2**20, 2 * longest)),
        pyarrow.json.ParseOptions(texts, unexpected_field_behavior="ignore"),
    )
    return dict(zip(typed.names, table.cast(typed).columns, strict=True))
