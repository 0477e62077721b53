"""Arrow types that Iceberg can hold, and casts that never change a value silently."""

import json
import uuid
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.formats.values import dates, numbers
from corrie.formats.values.cells import Misfit, matching

# Each loss is counted under the end of a sentence that starts "N values".
Losses = Counter[str]
LOST_NANOSECONDS = "lost digits below the microsecond, which Iceberg does not store"
LOST_DIGITS = "had more digits than the column's floating-point type keeps"
TAKEN_AS_UTC = "stated no time zone and were taken as UTC; to change that, pass --time-zone"
AS_MICROSECONDS = "were durations, and are stored as numbers of microseconds"
# The decimal places of a number whose source declares none, as in BigQuery.
USUAL_SCALE = 9


def is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def is_number(type_: pa.DataType) -> bool:
    return types.is_integer(type_) or types.is_floating(type_) or types.is_decimal(type_)


def is_moment(type_: pa.DataType) -> bool:
    return types.is_date(type_) or types.is_timestamp(type_)


def _is_bytes(type_: pa.DataType) -> bool:
    plain = type_ in (pa.binary(), pa.large_binary(), pa.binary_view())
    return plain or types.is_fixed_size_binary(type_)


def _is_list(type_: pa.DataType) -> bool:
    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    views = (pa.ListViewType, pa.LargeListViewType)
    return isinstance(type_, kinds + views) and not types.is_map(type_)


def holdable(type_: pa.DataType, *, final: bool = True) -> pa.DataType:
    """The nearest type that Iceberg has. Until `final`, unknown types stay open for `widen`."""
    if type_ == pa.uuid() or types.is_boolean(type_) or types.is_fixed_size_binary(type_):
        return type_
    if isinstance(type_, pa.BaseExtensionType):
        return holdable(type_.storage_type, final=final)
    if types.is_dictionary(type_) or types.is_run_end_encoded(type_):
        return holdable(type_.value_type, final=final)
    if types.is_null(type_) or type_ == pa.struct([]):
        return pa.string() if final else type_
    if types.is_struct(type_):
        return pa.struct([(f.name, holdable(f.type, final=final)) for f in type_])
    if types.is_map(type_):
        return pa.map_(holdable(type_.key_type), holdable(type_.item_type, final=final))
    if _is_list(type_):
        return pa.list_(holdable(type_.value_type, final=final))
    if types.is_integer(type_):
        bits = type_.bit_width + types.is_unsigned_integer(type_)
        return pa.int32() if bits <= 32 else pa.int64() if bits <= 64 else pa.decimal128(20, 0)
    if types.is_floating(type_):
        return pa.float64() if type_.bit_width == 64 else pa.float32()
    if types.is_decimal(type_):
        return decimal(max(type_.precision - type_.scale, 0), max(type_.scale, 0))
    if types.is_timestamp(type_):
        return pa.timestamp("us", type_.tz and "UTC")
    for test, result in (
        (is_text, pa.string()),
        (_is_bytes, pa.binary()),
        (types.is_date, pa.date32()),
        (types.is_time, pa.time64("us")),
        (types.is_duration, pa.int64()),
    ):
        if test(type_):
            return result
    raise Misfit(f"Iceberg has no type for {type_}")


def decimal(digits: int, scale: int) -> pa.DataType:
    """The type for so many digits before and after the point: text, past Iceberg's 38."""
    return pa.decimal128(digits + scale, scale) if digits + scale <= 38 else pa.string()


def widen(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """A type that holds the values of two holdable types; text where nothing else does."""
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if is_number(a) and is_number(b):
        if types.is_floating(a) or types.is_floating(b):
            return pa.float64()
        if types.is_integer(a) and types.is_integer(b):
            return pa.int64()
        return pa.decimal128(38, max(getattr(a, "scale", 0), getattr(b, "scale", 0)))
    if {a, b} == {pa.date32(), pa.timestamp("us")}:
        return pa.timestamp("us")
    if _is_bytes(a) or _is_bytes(b):
        return pa.binary()
    if _is_list(a) and _is_list(b):
        return pa.list_(widen(a.value_type, b.value_type))
    if types.is_struct(a) and types.is_struct(b):
        fields = {f.name: f.type for f in a}
        return pa.struct(fields | {f.name: widen(fields.get(f.name, f.type), f.type) for f in b})
    if types.is_map(a) and types.is_map(b):
        return pa.map_(widen(a.key_type, b.key_type), widen(a.item_type, b.item_type))
    if types.is_map(b):
        a, b = b, a
    if types.is_map(a) and types.is_struct(b):
        for member in b:
            a = pa.map_(pa.string(), widen(a.item_type, member.type))
        return a
    return pa.string()


def cast(array: pa.Array, to: pa.DataType, losses: Losses, zone: str | None = None) -> pa.Array:
    """The same values in another type. Raises Misfit or ArrowInvalid if one would change."""
    if array.type == to:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), to)
    if array.type == pa.uuid() and is_text(to):
        return pa.array([value and str(value) for value in array.to_pylist()], to)
    if isinstance(array.type, pa.BaseExtensionType):
        return cast(array.storage, to, losses, zone)
    if types.is_dictionary(array.type):
        values = array.dictionary
        values = values.cast(pa.large_string()) if is_text(values.type) else values
        return cast(values.take(array.indices), to, losses, zone)
    if types.is_run_end_encoded(array.type):
        return cast(pc.run_end_decode(array), to, losses, zone)
    if types.is_nested(array.type) and is_text(to):
        rows = array.to_pylist(maps_as_pydicts="lossy")
        return pa.array([None if row is None else as_json(row) for row in rows], to)
    if types.is_nested(to):
        return _cast_nested(array, to, losses, zone)
    if is_text(array.type) and not is_text(to) and not _is_bytes(to):
        return from_text(array.cast(pa.string()), to, losses, zone)
    if is_number(array.type) and is_number(to):
        return _cast_number(array, to, losses)
    if types.is_temporal(array.type) and not is_text(to):
        return _cast_temporal(array, to, losses, zone)
    if is_text(to) or (_is_bytes(getattr(to, "storage_type", to)) and not is_number(array.type)):
        try:
            return array.cast(to)
        except pa.ArrowNotImplementedError as error:
            raise Misfit from error
    raise Misfit


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def from_text(text: pa.Array, to: pa.DataType, losses: Losses, zone: str | None) -> pa.Array:
    """Parse text that is spelled as programs spell it."""
    if is_number(to):
        result = numbers.parse(text, to)
        if types.is_floating(to) and (pc.max(pc.binary_length(text)).as_py() or 0) > 15:
            huge = text.filter(pc.greater(pc.abs(result), 2.0**53))
            changed = len(matching(text, numbers.TOO_PRECISE)) or len(matching(huge, r"^-?\d+$"))
            losses[LOST_DIGITS] += changed
        if types.is_floating(to) and len(zeros := text.filter(pc.equal(result, 0))):
            losses[LOST_DIGITS] += len(matching(zeros, "^[^eE]*[1-9]"))  # too small to hold
        return result
    if is_moment(to) or types.is_time(to):
        if (pc.max(pc.binary_length(text)).as_py() or 0) > (26 if is_moment(to) else 15):
            losses[LOST_NANOSECONDS] += len(matching(text, dates.NANOSECONDS))
        parsed = dates.timestamps(text) if is_moment(to) else dates.times(text)
        return cast(parsed, to, losses, zone)
    if types.is_boolean(to):
        words = pa.array(["false", "true", "0", "1", "no", "yes", "f", "t", "n", "y"])
        position = pc.index_in(pc.ascii_lower(text), words)
        if position.null_count > text.null_count:
            raise Misfit
        return pc.equal(pc.bit_wise_and(position, 1), 1)
    try:
        if to == pa.uuid():
            ids = [value and uuid.UUID(value).bytes for value in text.to_pylist()]
            return pa.array(ids, pa.binary(16)).cast(to)
    except ValueError as error:
        raise Misfit from error
    raise Misfit


def _cast_number(array: pa.Array, to: pa.DataType, losses: Losses) -> pa.Array:
    if types.is_float16(array.type):
        array = array.cast(pa.float32())
    if types.is_decimal(array.type) or types.is_decimal(to):
        # By way of text, so that the double 0.1 is the decimal 0.1.
        return from_text(array.cast(pa.string()), to, losses, None)
    if types.is_integer(to):
        return array.cast(to)
    result = array.cast(to, safe=False)
    if pc.is_inf(result).true_count > pc.is_inf(array).true_count:
        raise Misfit
    if types.is_integer(array.type):
        changed = pc.not_equal(result.cast(array.type, safe=False), array)
        losses[LOST_DIGITS] += changed.true_count
    elif array.type.bit_width > to.bit_width:
        changed = pc.not_equal(result.cast(pa.string()).cast(array.type), array)
        losses[LOST_DIGITS] += pc.and_(changed, pc.is_finite(array)).true_count
    return result


def _cast_temporal(array: pa.Array, to: pa.DataType, losses: Losses, zone: str | None) -> pa.Array:
    source = array.type
    if getattr(source, "unit", None) == "ns":
        ticks = array.view(pa.int64()).fill_null(0).to_numpy()
        losses[LOST_NANOSECONDS] += int(np.count_nonzero(ticks % 1000))
        micro = pa.duration("us") if types.is_duration(source) else holdable(source)
        array = pa.array(ticks // 1000, mask=np.asarray(array.is_null())).view(micro)
    if types.is_duration(source) and to == pa.int64():
        losses[AS_MICROSECONDS] += len(array) - array.null_count
        return array.cast(pa.duration("us")).view(to)
    if types.is_time(source) and types.is_time(to):
        return array.cast(to)
    if not (is_moment(source) and is_moment(to)):
        raise Misfit
    if getattr(source, "tz", None):
        if not getattr(to, "tz", None):
            raise Misfit("It states a time zone, and the column has none.")
        return array.cast(to)
    array = array.cast(pa.timestamp("us"))
    if getattr(to, "tz", None):
        losses[TAKEN_AS_UTC] += 0 if zone else len(array) - array.null_count
        try:
            return (pc.assume_timezone(array, zone) if zone else array).cast(to)
        except pa.ArrowInvalid as error:
            raise Misfit(f"Clocks in {zone} skip or repeat that time.") from error
    result = array.cast(to)
    if types.is_date(to) and not result.cast(array.type).equals(array):
        raise Misfit("It has a time of day.")
    return result


def _cast_nested(array: pa.Array, to: pa.DataType, losses: Losses, zone: str | None) -> pa.Array:
    def child(values: pa.Array, field: pa.Field, nulls: int = 0) -> pa.Array:
        if not field.nullable and values.null_count > nulls:
            raise Misfit(f"Its field {field.name!r} is required.")
        return cast(values, field.type, losses, zone)

    source, mask = array.type, array.is_null() if array.null_count else None
    if types.is_struct(source) and types.is_struct(to):
        members = dict(zip(source.names, array.flatten(), strict=True))
        for name, values in members.items():
            if name not in to.names and values.null_count < len(values):
                raise Misfit(f"The column has no field {name!r}. To add it, pass --add-columns.")
        absent = pa.nulls(len(array))
        children = [child(members.get(f.name, absent), f, array.null_count) for f in to]
        return pa.StructArray.from_arrays(children, fields=list(to), mask=mask)
    if types.is_struct(source) and types.is_map(to):
        items = [cast(values, to.item_type, losses, zone) for values in array.flatten()]
        pairs = list(zip(source.names, items, strict=True))
        rows = [
            [(name, item[row].as_py()) for name, item in pairs if item[row].is_valid]
            if valid
            else None
            for row, valid in enumerate(array.is_valid().to_pylist())
        ]
        return cast(pa.array(rows, pa.map_(pa.string(), to.item_type)), to, losses, zone)
    if types.is_map(source) and types.is_map(to):
        array = array.cast(pa.list_(pa.struct([source.key_field, source.item_field])))
    elif not (_is_list(source) and _is_list(to)):
        raise Misfit
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    values = array.flatten()
    if types.is_map(to):
        keys, items = map(child, values.flatten(), (to.key_field, to.item_field))
        return pa.MapArray.from_arrays(offsets, keys, items, type=to, mask=mask)
    values = child(values, to.value_field)
    return pa.ListArray.from_arrays(offsets, values, pa.list_(to.value_field), mask=mask).cast(to)
