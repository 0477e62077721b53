"""Brings rows into a table: create, append, replace or upsert."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from corrie import formats
from corrie.connections.checkout import Checkout
from corrie.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from corrie.sql import Engine
from corrie.sql.names import table_name
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.lineage import Input, Lineage, new_token
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.write import evolution, rowwise, upserting
from corrie.warehouse.write.draft import Draft, Written, commit, commit_with_engine
from corrie.warehouse.write.relations import count, spool

MODES = ("create", "append", "replace", "upsert")
Names = str | Sequence[str]


def import_table(
    checkout: Checkout,
    name: str,
    source: formats.Importable,
    *,
    mode: str = "create",
    key: Names | None = None,
    partition_by: Names | None = None,
    add_columns: bool = False,
    message: str | None = None,
    **read_options: Any,
) -> Written:
    """Read files or a data frame into a table, in one commit or none."""
    name = table_name(name)
    _check_options(mode, key, partition_by, add_columns)
    options = _read_options(read_options)
    checkout.require_writable()
    checkout = checkout.deriving()
    entry = checkout.state().get(KIND, name)
    if entry and mode == "create":
        raise _exists(name)
    if not entry and mode in ("append", "upsert"):
        raise NotFoundError(
            f"There is no table {name!r} on {checkout.ref} to {mode} to. "
            "Create it with --mode create."
        )
    known = None
    if entry and mode in ("append", "upsert"):
        known = StoredTable.load(checkout.connection, entry).arrow_schema
    message = message or f"{mode.capitalize()}{' to' if known else ''} {name}"

    with formats.read(source, options, schema=known, checkout=checkout) as reading:
        if mode == "append":
            written = commit(checkout, name, partial(_append, reading, add_columns), message)
        elif mode == "upsert":
            upsert = partial(_upsert, reading, key or (), add_columns)
            written = commit_with_engine(checkout, name, upsert, message)
        else:
            written = overwrite(checkout, name, reading, mode == "replace", partition_by, message)
        notes = (*reading.warnings, *written.notes)
        return replace(written, notes=notes, detected=tuple(map(str, reading.detected)))


def overwrite(
    checkout: Checkout,
    name: str,
    reading: formats.Reading,
    may_replace: bool,
    partition_by: Names | None,
    message: str,
    query: str | None = None,
    inputs: tuple[Input, ...] = (),
) -> Written:
    """Make the table hold exactly these rows and columns, with its row-wise features."""

    def edit(draft: Draft) -> None:
        if draft.before and not may_replace:
            raise _exists(name)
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

    return commit(checkout.deriving(afresh=True), name, edit, message, may_create=True)


def _append(reading: formats.Reading, add_columns: bool, draft: Draft) -> None:
    if not draft.resume():
        _match_columns(draft, reading.schema, add_columns)
        draft.rows = draft.write(_incoming(draft, reading))
    if draft.rows:
        draft.change_rows(_made_stale(draft, reading.schema))


def _upsert(
    reading: formats.Reading, key: Names, add_columns: bool, engine: Engine, draft: Draft
) -> None:
    fields = schemas.columns(draft.schema, key, draft.name)
    if absent := [field.name for field in fields if field.name not in reading.schema.names]:
        raise InvalidInputError(f"The input has no column {absent[0]!r} for the key.")
    _match_columns(draft, reading.schema, add_columns)
    spool(engine, upserting.INPUT, reading, [field.name for field in fields])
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
    if extra:
        draft.set_fields([*draft.schema.fields, *draft.new_fields(extra)])
        draft.notes.append(f"Added to the table: {', '.join(field.name for field in extra)}.")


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


def _check_options(mode: str, key: Names | None, partition_by: Names | None, add: bool) -> None:
    if mode not in MODES:
        raise InvalidInputError(f"{mode!r} is not a mode. Use create, append, replace or upsert.")
    if mode == "upsert" and not key:
        raise InvalidInputError("An upsert needs the columns that identify a row: pass --key.")
    if mode != "upsert" and key:
        raise InvalidInputError(f"--key is for --mode upsert, not {mode}.")
    if partition_by is not None and mode in ("append", "upsert"):
        raise InvalidInputError(
            "--partition-by is for --mode create or replace. To change how new rows are "
            "partitioned, use `corrie table partition`."
        )
    if add and mode in ("create", "replace"):
        raise InvalidInputError(f"--add-columns is for --mode append or upsert, not {mode}.")


def _read_options(given: dict[str, Any]) -> formats.ReadOptions:
    known = formats.ReadOptions.__dataclass_fields__
    if unknown := given.keys() - known.keys():
        raise InvalidInputError(
            f"There is no import option {min(unknown)!r}. For reading files there are: "
            f"{', '.join(known)}."
        )
    return formats.ReadOptions(**given)


def _exists(name: str) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"Table {name} already exists. Use --mode append, replace or upsert, or another name."
    )
