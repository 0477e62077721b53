"""Writes an opened import's rows to a table: in place of its rows, after them, or by key."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from corrie import formats
from corrie.connections.checkout import Checkout
from corrie.errors import AlreadyExistsError, InvalidInputError
from corrie.sql import Engine
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.lineage import Input, Lineage, new_token
from corrie.warehouse.write import evolution, rowwise, upserting
from corrie.warehouse.write.draft import Draft, Written, commit
from corrie.warehouse.write.relations import count, spool

Names = str | Sequence[str]


def overwrite(
    checkout: Checkout,
    name: str,
    reading: formats.Reading,
    may_replace: bool,
    partition_by: Names | None,
    message: str,
    query: str | None = None,
    inputs: tuple[Input, ...] = (),
    then: Callable[[Draft], None] = lambda _: None,
) -> Written:
    """Make the table hold exactly these rows and columns, with its row-wise features.

    `then` finishes the draft.
    """

    def edit(draft: Draft) -> None:
        if draft.before and not may_replace:
            raise exists(name)
        if not draft.resume():
            evolution.replace_schema(draft, reading.schema)
            if partition_by is not None:
                draft.spec = draft.spec_for(partitions.parse(partition_by, draft.schema, name))
            draft.rows = draft.write(_incoming(draft, reading))
        draft.remove_all_files()
        draft.lineage = Lineage(
            features=draft.lineage.features,
            upserts=draft.lineage.upserts,
            query=query,
            replaced=new_token(),
            inputs=inputs,
        ).restricted_to(schemas.by_id(draft.schema))
        then(draft)

    return commit(checkout.deriving(afresh=True), name, edit, message, may_create=True)


def prepare(draft: Draft, given: pa.Schema, partition_by: Names | None) -> None:
    """Before an append or an upsert: give a missing table its columns and partitions."""
    if draft.before is None:
        evolution.replace_schema(draft, given)
        draft.notes.append(f"Created the table {draft.name}.")
    if partition_by is not None:
        terms = partitions.parse(partition_by, draft.schema, draft.name)
        if draft.before and [*terms] != [*partitions.terms(draft.spec)]:
            raise InvalidInputError(
                f"--partition-by is for a new table, or --mode replace, and {draft.name} is not "
                "partitioned so. To change that for new rows, use `corrie table partition`."
            )
        draft.spec = draft.spec_for(terms)


def append(draft: Draft, reading: formats.Reading, add_columns: bool) -> None:
    if not (draft.before and draft.resume()):
        _match_columns(draft, reading.schema, add_columns)
        draft.rows = draft.write(_incoming(draft, reading))
    if draft.rows:
        draft.change_rows(_made_stale(draft, reading.schema))


def upsert(
    engine: Engine, draft: Draft, reading: formats.Reading, key: Names, add_columns: bool
) -> None:
    fields = schemas.columns(draft.schema, key, draft.name)
    if absent := [field.name for field in fields if field.name not in reading.schema.names]:
        raise InvalidInputError(f"The input has no column {absent[0]!r} for the key.")
    spool(engine, upserting.INPUT, reading, [field.name for field in fields])
    if draft.before is None:
        append(draft, reading, add_columns)
        return
    _match_columns(draft, reading.schema, add_columns)
    draft.rows = count(engine, upserting.INPUT)
    if draft.rows:
        upserting.upsert(engine, draft, reading.schema.names, fields)
        draft.change_rows(_made_stale(draft, reading.schema))


def _incoming(draft: Draft, reading: formats.Reading) -> Iterator[pa.Table]:
    batches = (pa.Table.from_batches([batch]) for batch in reading.batches())
    return rowwise.with_features(draft.connection, draft.schema, draft.lineage, batches)


def _match_columns(draft: Draft, given: pa.Schema, add_columns: bool) -> None:
    """Refuse or add the input's columns that the table lacks, and note the reverse."""
    columns = {field.name: field for field in draft.schema.fields}
    extra = [field for field in given if field.name not in columns]
    if extra and not add_columns:
        raise InvalidInputError(
            f"Table {draft.name} has no column {', '.join(repr(f.name) for f in extra)}; it has "
            f"{', '.join(columns)}. To add to its columns, pass --add-columns. "
            "Nothing was imported."
        )
    features = draft.lineage.by_id
    absent = [n for n, f in columns.items() if n not in given.names and f.field_id not in features]
    if absent:
        draft.notes.append(f"Not in the input, so NULL in new rows: {', '.join(absent)}.")
    for feature in rowwise.computable(draft.schema, draft.lineage):
        if (name := draft.schema.find_column_name(feature.field_id)) in given.names:
            draft.notes.append(f"Feature {name!r} was computed, not taken from the input.")
    if not add_columns:
        return
    before = draft.schema.field_ids
    draft.set_fields([*draft.schema.fields, *draft.new_fields(extra)])
    for field in (field for field in given if field.name in columns):
        evolution.add_nested_fields(draft, columns[field.name], field.type)
    paths = [str(draft.schema.find_column_name(i)) for i in sorted(draft.schema.field_ids - before)]
    if added := [path for path in paths if path.rpartition(".")[0] not in paths]:
        draft.notes.append(f"Added to the table: {', '.join(added)}.")


def _made_stale(draft: Draft, given: pa.Schema) -> list[int]:
    """The features that new rows make stale: query features, and those that the input lacks."""
    return [
        feature.field_id
        for feature in draft.lineage.features
        if feature.kind == "query"
        or not (
            feature.replayable or draft.schema.find_column_name(feature.field_id) in given.names
        )
    ]


def exists(name: str) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"Table {name} already exists. Use --mode append, replace or upsert, or another name."
    )
