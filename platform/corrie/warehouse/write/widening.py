"""Gives a column a wider type: in place where Iceberg allows it, and else by a rewrite."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from pyiceberg import types
from pyiceberg.types import IcebergType, NestedField

from corrie.errors import ConflictError, InvalidInputError
from corrie.formats.values import casts
from corrie.formats.values.cells import MISFITS, Misfit, first_misfit
from corrie.host.wording import counted, shown
from corrie.sql import Engine
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.lineage import new_token
from corrie.warehouse.write import rowwise
from corrie.warehouse.write.draft import Draft
from corrie.warehouse.write.relations import read_files

_EXACT = (types.IntegerType, types.LongType, types.DecimalType)


def widen(engine: Engine, draft: Draft, field: NestedField, wider: IcebergType) -> None:
    """Change the type of a column, or of a field within one."""
    old, name = field.field_type, str(draft.schema.find_column_name(field.field_id))
    in_place = wider == old or schemas.widens(old, wider)
    if not (in_place or _by_rewrite(old, wider)):
        raise InvalidInputError(
            f"Column {name!r} cannot go from {schemas.describe(old)} to "
            f"{schemas.describe(wider)}. int widens to long, any number to double, an integer or "
            "a decimal to a decimal, date to timestamp, and each of these to string. For another "
            "type, add a feature that casts it."
        )
    changed = field.model_copy(update={"field_type": wider})
    draft.set_fields(schemas.with_field(draft.schema.fields, changed))
    if in_place:
        return
    if any(part.source_id == field.field_id for spec in draft.specs for part in spec.fields):
        raise ConflictError(
            f"Table {draft.name} is or was partitioned by {name!r}, which fixes its type. "
            "Make a new table from a query that casts it."
        )
    before = schemas.by_id(draft.table.schema)
    [column] = (c for c in draft.schema.fields if c != before[c.field_id])
    _retype_features(draft, column.field_id)
    wanted = schemas.to_arrow(draft.schema).field(column.name)

    def converted() -> Iterator[pa.Table]:
        for given in read_files(engine, draft.table, draft.table.tasks()):
            rows = schemas.fit(given, draft.table.arrow_schema)
            values = _exactly(rows[column.name].combine_chunks(), wanted, name, wider)
            yield rows.set_column(rows.schema.get_field_index(column.name), wanted, values)

    draft.remove_all_files()
    rows = rowwise.with_features(draft.connection, draft.schema, draft.lineage, converted())
    draft.rows = draft.write(rows)
    draft.lineage = draft.lineage.with_outdated_queries([column.field_id]).with_new_rows()
    draft.notes.append(f"Rewrote {counted(draft.rows, 'row')} to widen {name!r}.")


def _by_rewrite(old: IcebergType, new: IcebergType) -> bool:
    if isinstance(old, types.DateType):
        return isinstance(new, types.TimestampType | types.StringType)
    if isinstance(old, _EXACT):
        return isinstance(new, types.DoubleType | types.DecimalType | types.StringType)
    others = (types.FloatType, types.DoubleType, types.TimestampType)
    return isinstance(old, others) and isinstance(new, types.StringType)


def _retype_features(draft: Draft, changed: int) -> None:
    """The row-wise features that read the column take the types that they now give."""
    readers = draft.lineage.dependents([changed])
    for feature in rowwise.computable(draft.schema, draft.lineage):
        if feature.field_id not in readers:
            continue
        column = draft.schema.find_field(feature.field_id)
        result = rowwise.result_field(draft.connection, column.name, feature, draft.schema)
        if not schemas.matching(draft.schema, result):
            [fresh] = draft.new_fields([result])
            retyped = column.model_copy(update={"field_type": fresh.field_type})
            draft.set_fields(schemas.with_field(draft.schema.fields, retyped))
        draft.lineage = draft.lineage.with_features([replace(feature, version=new_token())])


def _exactly(values: pa.Array, to: pa.Field, name: str, wider: IcebergType) -> pa.Array:
    def cast(some: pa.Array) -> pa.Array:
        losses = casts.Losses()
        result = casts.cast(some, to.type, losses)
        if +losses:
            raise Misfit
        return result

    try:
        return cast(values)
    except MISFITS as error:
        raise InvalidInputError(
            f"Column {name!r} holds {shown(values[first_misfit(values, cast)])}, which "
            f"{schemas.describe(wider)} would change. Choose a decimal with room for it, such as "
            "decimal(38,9). Nothing was written."
        ) from error
