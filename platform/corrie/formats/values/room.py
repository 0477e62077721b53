"""Types with room for the next day's values: more digits, or more fields."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import types

from corrie.formats.values.casts import USUAL_SCALE, holdable


def roomy(type_: pa.DataType) -> pa.DataType:
    """The type with all the digits that a decimal can have, at any depth."""
    if types.is_decimal(type_):
        spare = 38 - (type_.precision - type_.scale)
        return pa.decimal128(38, max(type_.scale, min(USUAL_SCALE, spare)))
    return _rebuilt(type_, [field.with_type(roomy(field.type)) for field in _inner(type_)])


def grown(known: pa.DataType, found: pa.DataType) -> pa.DataType:
    """The type `known`, with the fields that have values in `found` and that it lacks."""
    if types.is_struct(known) and types.is_struct(found):
        given = {field.name: field.type for field in found if not types.is_null(field.type)}
        kept = [f.with_type(grown(f.type, given.pop(f.name, f.type))) for f in known]
        return pa.struct([*kept, *(pa.field(name, holdable(t)) for name, t in given.items())])
    if types.is_list(known) or types.is_map(known):
        [element] = _inner(known)
        for other in _inner(found):  # A map also takes the members of a struct.
            element = element.with_type(grown(element.type, other.type))
        return _rebuilt(known, [element])
    return known


def widenings(type_: pa.DataType) -> Iterator[tuple[tuple[str, ...], pa.DataType, pa.DataType]]:
    """Each way to widen one type within it, least first: its path, its new type, and the whole."""
    wider = []
    if type_ == pa.int32():
        wider = [pa.int64()]
    if types.is_integer(type_):
        wider += [pa.float64(), pa.decimal128(38, USUAL_SCALE)]
    elif types.is_decimal(type_):
        scales = sorted(s for s in {type_.scale, USUAL_SCALE, 18} if s >= type_.scale)
        wider = [pa.decimal128(38, scale) for scale in scales]
    elif type_ == pa.float32():
        wider = [pa.float64()]
    elif types.is_date(type_):
        wider = [pa.timestamp("us")]
    yield from (((), leaf, leaf) for leaf in wider)
    inner = _inner(type_)
    for place, field in enumerate(inner):
        name = field.name if types.is_struct(type_) else "element"
        for path, leaf, child in widenings(field.type):
            whole = _rebuilt(type_, [*inner[:place], field.with_type(child), *inner[place + 1 :]])
            yield ("value" if types.is_map(type_) else name, *path), leaf, whole


def _inner(type_: pa.DataType) -> list[pa.Field]:
    """A struct's fields, a list's element, or a map's value."""
    if types.is_map(type_):
        return [type_.item_field]
    return [type_.field(place) for place in range(type_.num_fields)]


def _rebuilt(type_: pa.DataType, inner: list[pa.Field]) -> pa.DataType:
    if types.is_map(type_):
        return pa.map_(type_.key_field, inner[0])
    if types.is_list(type_):
        return pa.list_(inner[0])
    return pa.struct(inner) if types.is_struct(type_) else type_
