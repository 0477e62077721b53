"""Iceberg schemas: made from Arrow's, looked up by name, and described for people."""

import difflib
import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import _ConvertToIcebergWithoutIDs, schema_to_pyarrow, visit_pyarrow
from pyiceberg.schema import Schema, assign_fresh_schema_ids, index_by_id
from pyiceberg.types import (
    DecimalType,
    DoubleType,
    FixedType,
    FloatType,
    IcebergType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StructType,
)

from corrie.errors import InvalidInputError, NotFoundError
from corrie.formats import limits

# Takes a count, and returns the first of that many field ids that nobody else will get.
Reserve = Callable[[int], int]

# Rewrites and diffs set these beside a table's own columns.
_RESERVED = {"corrie_file", "corrie_pos", "corrie_row", "corrie_turn"}


def new_fields(columns: Iterable[pa.Field], reserve: Reserve) -> list[NestedField]:
    """Optional Iceberg fields with fresh ids, for Arrow fields of types that Iceberg holds."""
    arrow = pa.schema(pa.field(column.name, column.type) for column in columns)
    if not arrow:
        return []
    numbered = assign_fresh_schema_ids(visit_pyarrow(arrow, _ConvertToIcebergWithoutIDs()))
    ids = itertools.count(reserve(len(index_by_id(numbered))))
    return list(assign_fresh_schema_ids(numbered, lambda: next(ids)).fields)


def iceberg_type(arrow: pa.DataType) -> IcebergType:
    """The Iceberg type for an Arrow type. The ids of its nested fields mean nothing."""
    return new_fields([pa.field("column", arrow)], lambda _: 1)[0].field_type


def with_fields(schema: Schema, fields: Iterable[NestedField]) -> Schema:
    """A schema of these fields, with those of `schema`'s identifier fields that are left."""
    fields = tuple(fields)
    if not fields:
        raise InvalidInputError("A table needs at least one column.")
    if kept := next((f.name for f in fields if f.name.casefold() in _RESERVED), None):
        raise InvalidInputError(f"Corrie keeps the column name {kept!r} for itself. Rename it.")
    _check_fields(fields, (), set(), set())
    required = {id_ for id_, field in index_by_id(Schema(*fields)).items() if field.required}
    identifiers = [id_ for id_ in schema.identifier_field_ids if id_ in required]
    return Schema(*fields, identifier_field_ids=identifiers)


def _check_fields(
    fields: Sequence[NestedField], within: tuple[str, ...], ids: set[int], paths: set[str]
) -> None:
    """Refuse, at any depth, the names and ids that SQL or Iceberg could not tell apart."""
    if within:
        limits.DEPTH.check(len(within), f"Column {within[0]!r}")
    for field in fields:
        name, path = field.name, ".".join((*within, field.name))
        limits.NAME.check(len(name), f"The column name {path[:20] + '...'!r}")
        if not name.strip() or re.search("[\0\ud800-\udfff]", name):
            raise InvalidInputError(f"{path!r} cannot name a column or a field. Rename it.")
        if path.casefold() in paths:
            raise InvalidInputError(
                f"There is already a column named {path!r} (SQL ignores case). Choose another name."
            )
        if field.field_id in ids or field.field_id < 0:
            raise InvalidInputError(f"Column {path!r} needs a field id of its own, from 0 up.")
        paths.add(path.casefold())
        ids.add(field.field_id)
        limits.COLUMNS.check(len(ids), "The table")
        if inner := children(field.field_type):
            _check_fields(inner, (*within, name), ids, paths)
        elif not _holds_values(field.field_type):
            raise InvalidInputError(f"Column {path!r} cannot be a {describe(field.field_type)}.")


def _holds_values(kind: IcebergType) -> bool:
    if isinstance(kind, DecimalType):
        return kind.scale <= kind.precision
    return 0 < len(kind) < 2**31 if isinstance(kind, FixedType) else kind.is_primitive


def children(kind: IcebergType) -> Sequence[NestedField]:
    """A struct's fields, a list's element, or a map's key and value."""
    if isinstance(kind, ListType):
        return (kind.element_field,)
    if isinstance(kind, MapType):
        return (kind.key_field, kind.value_field)
    return kind.fields if isinstance(kind, StructType) else ()


def with_field(fields: Iterable[NestedField], changed: NestedField) -> list[NestedField]:
    """The fields with `changed` in place of the one that has its id, at any depth."""
    return [
        changed
        if field.field_id == changed.field_id
        else with_children(field, with_field(children(field.field_type), changed))
        for field in fields
    ]


def with_children(field: NestedField, inner: Sequence[NestedField]) -> NestedField:
    """The field with other `children`."""
    kind = field.field_type
    if isinstance(kind, StructType):
        kind = StructType(*inner)
    elif isinstance(kind, ListType):
        kind = ListType(kind.element_id, inner[0].field_type, kind.element_required)
    elif isinstance(kind, MapType):
        key, value = (child.field_type for child in inner)
        kind = MapType(kind.key_id, key, kind.value_id, value, kind.value_required)
    return field.model_copy(update={"field_type": kind})


def at_path(schema: Schema, path: str) -> NestedField | None:
    """A column, or a field within one, as in `p.b` and `tags.element`."""
    try:
        return lookup(schema, path) or schema.find_field(path, case_sensitive=False)
    except ValueError:
        return None


def lookup(schema: Schema, name: str) -> NestedField | None:
    """The top-level column of this name, in any case."""
    exact = (field for field in schema.fields if field.name == name)
    folded = (field for field in schema.fields if field.name.casefold() == name.casefold())
    return next(itertools.chain(exact, folded), None)


def matching(schema: Schema, arrow: pa.Field) -> NestedField | None:
    """The column that has this field's name and holds the same type, made optional."""
    field = next((field for field in schema.fields if field.name == arrow.name), None)
    if field is None or describe(field.field_type) != describe(iceberg_type(arrow.type)):
        return None
    return field.model_copy(update={"required": False})


def column(schema: Schema, name: str, table: str) -> NestedField:
    """As `lookup`, or an error that suggests what was meant."""
    if found := lookup(schema, name):
        return found
    names = [field.name for field in schema.fields]
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(names)}."
    raise NotFoundError(f"Table {table} has no column {name!r}. {hint}")


def columns(schema: Schema, names: str | Sequence[str], table: str) -> list[NestedField]:
    """The distinct columns that one name or several stand for."""
    found = [column(schema, name, table) for name in ([names] if isinstance(names, str) else names)]
    if not found:
        raise InvalidInputError(f"Name at least one column of table {table}.")
    return list({field.field_id: field for field in found}.values())


def by_id(schema: Schema) -> dict[int, NestedField]:
    """The top-level columns."""
    return {field.field_id: field for field in schema.fields}


def widens(old: IcebergType, new: IcebergType) -> bool:
    """Whether Iceberg lets files of the `old` type be read as the `new` one."""
    if isinstance(old, DecimalType) and isinstance(new, DecimalType):
        return old.scale == new.scale and old.precision < new.precision
    return (old, new) in ((IntegerType(), LongType()), (FloatType(), DoubleType()))


def describe(kind: IcebergType) -> str:
    """A type without field ids: two types with one description hold the same values."""
    if isinstance(kind, StructType):
        inner = ", ".join(f"{field.name}: {describe(field.field_type)}" for field in kind.fields)
        return f"struct<{inner}>"
    if isinstance(kind, ListType):
        return f"list<{describe(kind.element_type)}>"
    if isinstance(kind, MapType):
        return f"map<{describe(kind.key_type)}, {describe(kind.value_type)}>"
    return str(kind)


def to_arrow(schema: Schema) -> pa.Schema:
    """The schema as users see it: no field ids, and Arrow's ordinary strings and lists."""
    arrow = schema_to_pyarrow(schema, include_field_ids=False)
    plain = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    return pa.schema(_swapped(field, plain) for field in arrow)


def _swapped(field: pa.Field, swaps: Mapping[pa.DataType, pa.DataType]) -> pa.Field:
    """The field with some types exchanged for others, at any depth."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(_swapped(child, swaps) for child in kind))
    if pa.types.is_map(kind):
        key, item = _swapped(kind.key_field, swaps), _swapped(kind.item_field, swaps)
        return field.with_type(pa.map_(key, item))
    if pa.types.is_large_list(kind) or pa.types.is_list(kind):
        return field.with_type(pa.list_(_swapped(kind.value_field, swaps)))
    return field.with_type(next((new for old, new in swaps.items() if old == kind), kind))


def fit(rows: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    """These rows in exactly this schema. Columns match by name, and a missing one is NULL."""
    arrays = []
    for field in schema:
        if field.name in rows.schema.names:
            array = cast(rows[field.name], field)
        else:
            array = pa.nulls(rows.num_rows, field.type)
        if array.null_count and not field.nullable:
            raise InvalidInputError(
                f"Column {field.name!r} is required, but some rows have no value for it. "
                "Nothing was written."
            )
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=schema)


def cast(values: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """Cast to a column's type, or say why the values do not fit it."""
    try:
        if "arrow.uuid" in str(field.type) and "arrow.uuid" not in str(values.type):
            # DuckDB gives UUIDs as text, which Arrow cannot cast back.
            parsed = [_parse_uuids(value, field.type) for value in values.to_pylist()]
            values = pa.array(parsed, _swapped(field, {pa.uuid(): pa.binary(16)}).type)
        return values.cast(field.type)
    except (ValueError, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InvalidInputError(
            f"Values of type {values.type} do not fit column {field.name!r} of type {field.type}: "
            f"{error}. Nothing was written."
        ) from error


def _parse_uuids(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, str) and kind == pa.uuid():
        return uuid.UUID(value).bytes
    if isinstance(value, dict):
        return {child.name: _parse_uuids(value[child.name], child.type) for child in kind}
    if isinstance(value, list) and pa.types.is_map(kind):
        return [(_parse_uuids(k, kind.key_type), _parse_uuids(v, kind.item_type)) for k, v in value]
    if isinstance(value, list):
        return [_parse_uuids(item, kind.value_type) for item in value]
    return value
