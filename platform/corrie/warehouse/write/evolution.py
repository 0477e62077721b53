"""Schema and partition evolution. Only some widenings rewrite files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
from pyiceberg.types import ListType, NestedField, StructType

from corrie import formats
from corrie.connections.checkout import Checkout
from corrie.errors import ConflictError, InvalidInputError
from corrie.sql import Engine
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.lineage import new_token
from corrie.warehouse.write import rowwise, widening
from corrie.warehouse.write.draft import Draft, Written, commit, commit_with_engine


def add_column(checkout: Checkout, name: str, column: str, type: str | pa.DataType) -> Written:
    """`p.b` is a field of `p`, if that is a struct or a list of structs."""
    field = _field(column, type)
    path, _, last = column.rpartition(".")

    def edit(draft: Draft) -> None:
        parent = schemas.at_path(draft.schema, path) if path else None
        while parent and isinstance(parent.field_type, ListType):
            parent = parent.field_type.element_field
        if parent and isinstance(parent.field_type, StructType):
            _add_within(draft, parent, [field.with_name(last)])
        else:
            draft.set_fields([*draft.schema.fields, *draft.new_fields([field])])

    return commit(checkout, name, edit, f"Add a column to {name}")


def rename_column(checkout: Checkout, name: str, old: str, new: str) -> Written:
    def edit(draft: Draft) -> None:
        _update(draft, schemas.column(draft.schema, old, name).model_copy(update={"name": new}))
        for spec in draft.specs:
            for part in spec.fields:
                if part.name == new and draft.schema.find_column_name(part.source_id) != new:
                    raise InvalidInputError(f"A partition is named {new!r}. Choose another name.")

    return commit(checkout, name, edit, f"Rename a column of {name}")


def widen_column(checkout: Checkout, name: str, column: str, type: str | pa.DataType) -> Written:
    wider = schemas.iceberg_type(_field(column, type).type)

    def edit(engine: Engine, draft: Draft) -> None:
        field = schemas.at_path(draft.schema, column) or schemas.column(draft.schema, column, name)
        widening.widen(engine, draft, field, wider)

    return commit_with_engine(checkout, name, edit, f"Widen a column of {name}")


def drop_columns(checkout: Checkout, name: str, columns: Sequence[str]) -> Written:
    def edit(draft: Draft) -> None:
        dropped = schemas.columns(draft.schema, columns, name)
        if any(field.field_id not in draft.lineage.by_id for field in dropped):
            # Later files lack these values, so they can no longer stand in for earlier ones.
            draft.lineage = draft.lineage.with_new_rows()
        drop_fields(draft, dropped)

    return commit(checkout, name, edit, f"Drop columns of {name}")


def set_partitioning(checkout: Checkout, name: str, by: str | Sequence[str]) -> Written:
    def edit(draft: Draft) -> None:
        draft.spec = draft.spec_for(partitions.parse(by, draft.schema, name))

    return commit(checkout, name, edit, f"Change the partitioning of {name}")


def drop_fields(draft: Draft, dropped: Iterable[NestedField]) -> None:
    """Take columns out of the draft, unless a feature or a partition needs them."""
    names = {field.field_id: field.name for field in dropped}
    for feature in draft.lineage.replay_order():
        needed = names.keys() & feature.inputs.values()
        if needed and feature.field_id not in names:
            raise ConflictError(
                f"Feature {draft.schema.find_column_name(feature.field_id)!r} is computed from "
                f"{names[min(needed)]!r}. Drop the feature too, or define it without that column."
            )
    in_use = {manifest.partition_spec_id for manifest in draft.table.manifests()}
    for spec in (draft.spec, *(spec for spec in draft.specs if spec.spec_id in in_use)):
        if needed := names.keys() & (field.source_id for field in spec.fields):
            first = "Change the partitioning, and compact" if spec == draft.spec else "Compact"
            raise ConflictError(
                f"Files of {draft.name} are partitioned by {names[min(needed)]!r}. "
                f"{first} the table first."
            )
    draft.set_fields(field for field in draft.schema.fields if field.field_id not in names)


def add_nested_fields(draft: Draft, field: NestedField, given: pa.DataType) -> None:
    """Give a column those fields of the type `given` that it lacks, at any depth."""
    inner = schemas.children(field.field_type)
    if pa.types.is_struct(given):
        known = {child.name: child for child in inner}
        if new := [child for child in given if child.name not in known]:
            _add_within(draft, field, new)
        pairs = [(known[child.name], child.type) for child in given if child.name in known]
    else:
        last = given.item_type if pa.types.is_map(given) else getattr(given, "value_type", None)
        pairs = [(child, last) for child in inner[-1:]]
    for child, type in pairs:
        add_nested_fields(draft, child, type)


def _add_within(draft: Draft, struct: NestedField, new: Sequence[pa.Field]) -> None:
    inner = [*schemas.children(struct.field_type), *draft.new_fields(new)]
    _update(draft, schemas.with_children(struct, inner))


def replace_schema(draft: Draft, given: pa.Schema) -> None:
    """Give the draft exactly these columns, and what can be kept of its features and partitions.

    A column keeps its id where its name and type are the same, so that branches still agree.
    """
    old, lineage = draft.schema, draft.lineage

    def fields_for(columns: Sequence[pa.Field]) -> list[NestedField]:
        same = {c.name: field for c in columns if (field := schemas.matching(old, c))}
        fresh = iter(draft.new_fields(c for c in columns if c.name not in same))
        return [same.get(c.name) or next(fresh) for c in columns]

    def now(field_id: int) -> NestedField | None:
        return schemas.lookup(draft.schema, old.find_column_name(field_id) or "")

    draft.lineage = replace(lineage, features=())
    draft.set_fields(fields_for(list(given)))
    for feature in lineage.replay_order():
        inputs = {spelled: f.field_id for spelled, i in feature.inputs.items() if (f := now(i))}
        if now(feature.field_id) or len(inputs) < len(feature.inputs):
            continue
        name = schemas.by_id(old)[feature.field_id].name
        feature = replace(feature, inputs=inputs, version=new_token(), stale=False)
        try:
            column = rowwise.result_field(draft.connection, name, feature, draft.schema)
        except InvalidInputError:
            continue
        [field] = fields_for([column])
        draft.set_fields([*draft.schema.fields, field])
        draft.lineage = draft.lineage.with_features([replace(feature, field_id=field.field_id)])
    if lost := [str(old.find_column_name(i)) for i in lineage.by_id if not now(i)]:
        draft.notes.append(f"Dropped, since the new rows do not give them: {', '.join(lost)}.")
    features = draft.lineage.by_id
    if plain := [f.name for i in lineage.by_id if (f := now(i)) and f.field_id not in features]:
        draft.notes.append(f"Taken from the input, so no longer features: {', '.join(plain)}.")

    terms = [
        (kept.field_id, transform)
        for source, transform in partitions.terms(draft.spec)
        if (kept := now(source)) and partitions.fits(transform, kept.field_type)
    ]
    if len(terms) < len(draft.spec.fields):
        draft.notes.append("A column that partitioned the table is gone or has another type.")
    draft.spec = draft.spec_for(terms)


def _update(draft: Draft, changed: NestedField) -> None:
    draft.set_fields(schemas.with_field(draft.schema.fields, changed))


def _field(name: str, kind: str | pa.DataType) -> pa.Field:
    arrow = formats.parse_type(kind) if isinstance(kind, str) else kind
    return formats.conform(pa.table({"column": pa.array([], arrow)})).schema[0].with_name(name)
