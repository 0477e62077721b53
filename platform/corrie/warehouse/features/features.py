"""Feature columns: from SQL, from a Python function, or from a frame joined by key.

Iceberg cannot add a column's values in place, so each of these rewrites the table's files.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from corrie import formats
from corrie.connections.checkout import Checkout
from corrie.errors import AlreadyExistsError, InvalidInputError
from corrie.executors import Executor
from corrie.host.wording import counted
from corrie.sql import Engine, check_expression
from corrie.sql.names import quote, split_name
from corrie.warehouse.features import backfill
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.lineage import Definition, FeatureKind, new_token
from corrie.warehouse.iceberg.stored import StoredTable, find
from corrie.warehouse.write import evolution, relations, rowwise
from corrie.warehouse.write.draft import Draft, Written, commit_with_engine
from corrie.warehouse.write.relations import column_list, null_safe_equal

_LONGEST_SOURCE = 4000


@dataclass(frozen=True)
class Feature:
    """A computed column and how it was made.

    `kind` is "row-wise" or "query" for SQL, else "python" or "frame". Corrie's own writes
    compute row-wise features for new rows. `stale` says that the rows have changed since
    the values were computed.
    """

    name: str
    kind: FeatureKind
    definition: str
    stale: bool = False

    def __str__(self) -> str:
        first_line = self.definition.strip().partition("\n")[0]
        shown = first_line if self.kind == "python" else " ".join(self.definition.split())
        return f"{self.name} = {shown} ({self.kind}{', stale' if self.stale else ''})"


def features_of(table: StoredTable) -> dict[int, Feature]:
    """A table's features by field id, in column order."""
    lineage, columns = table.lineage, schemas.by_id(table.schema)
    stale = {feature.field_id for feature in lineage.features if feature.stale}
    stale |= lineage.dependents(stale)
    found = {}
    for id_, column in columns.items():
        if feature := lineage.by_id.get(id_):
            text = " ".join(filter(None, (feature.text, feature.join)))
            for spelled, source in feature.inputs.items():
                now = columns[source].name if source in columns else "dropped"
                text += f" /* {spelled} is now {now} */" if now != spelled else ""
            found[id_] = Feature(column.name, feature.kind, text, id_ in stale)
    return found


def add_expressions(
    checkout: Checkout, name: str, expressions: Mapping[str, str], join: str, redefine: bool
) -> Written:
    checkout = checkout.deriving()

    def edit(engine: Engine, draft: Draft) -> None:
        _compute_sql(engine, checkout, draft, expressions, join, redefine, split_name(name)[1])

    return commit_with_engine(checkout, name, edit, f"Add features to {name}")


def add_function(
    checkout: Checkout,
    name: str,
    function: Callable[[pa.RecordBatch], Any],
    redefine: bool,
    executor: Executor,
    batch_size: int | None,
) -> Written:
    if batch_size is not None and not (isinstance(batch_size, int) and batch_size >= 1):
        raise InvalidInputError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")

    def edit(engine: Engine, draft: Draft) -> None:
        batches, call = _batches(engine, draft.table, batch_size), partial(_call, function)
        results = executor.map(call, batches, ordered=True, size=lambda batch: batch.nbytes)
        first, values = next(results)
        for field in values.schema:
            if pa.types.is_null(field.type):
                raise InvalidInputError(
                    f"The function's first values for {field.name!r} are all None, so their "
                    "type is unknown. Return pyarrow.array(values, type=...)."
                )
        made = formats.conform(values).schema
        for field in made:
            _define(draft, field, Definition(0, "python", _source_of(function)), redefine)
        pairs = itertools.chain([(first, values)], results)
        _rewrite(draft, (_with_values(batch, values, made) for batch, values in pairs))

    return commit_with_engine(checkout, name, edit, f"Add features to {name}")


def add_frame(
    checkout: Checkout,
    name: str,
    frame: formats.Importable,
    on: str | Sequence[str],
    redefine: bool,
) -> Written:
    checkout.require_writable()
    checkout = checkout.deriving()
    table = find(checkout, name)
    key = [field.name for field in schemas.columns(table.schema, on, name)]
    key_schema = pa.schema(table.arrow_schema.field(column) for column in key)
    with formats.read(frame, schema=key_schema, checkout=checkout) as reading:
        made = [field for field in reading.schema if field.name not in key]
        if not made or not set(key) <= set(reading.schema.names):
            raise InvalidInputError(
                f"The frame needs the key ({', '.join(key)}) and at least one new column, but it "
                f"has: {', '.join(reading.schema.names)}."
            )

        def edit(engine: Engine, draft: Draft) -> None:
            text = f"a frame joined on {', '.join(key)}"
            for field in made:
                _define(draft, field, Definition(0, "frame", text), redefine)
            relations.spool(engine, "frame", reading, key)
            backfill.number_rows(engine, draft.table)
            old, matched = f"{backfill.ROWS} AS old", null_safe_equal(key, "old", "frame")
            if bare := relations.count(engine, f"{old} ANTI JOIN frame ON {matched}"):
                draft.notes.append(f"NULL for {counted(bare, 'row')} whose key the frame lacks.")
            if spare := relations.count(engine, f"frame ANTI JOIN {old} ON {matched}"):
                draft.notes.append(f"Left out {counted(spare, 'key')} that the table lacks.")
            values = column_list((field.name for field in made), "frame")
            query = f"SELECT old.corrie_row, {values} FROM {old} LEFT JOIN frame ON {matched}"
            backfill.compute(engine, query)
            _rewrite(draft, backfill.rows_with_values(engine, draft.table))

        written = commit_with_engine(checkout, name, edit, f"Add features to {name}")
        return replace(written, notes=(*reading.warnings, *written.notes))


def refresh(checkout: Checkout, name: str) -> Written:
    """Compute every SQL feature again, from the rows and the other tables as they are now."""
    checkout = checkout.deriving()

    def edit(engine: Engine, draft: Draft) -> None:
        queries = (f.field_id for f in draft.lineage.features if f.kind == "query")
        draft.lineage = draft.lineage.with_stale(queries)
        compute_stale(engine, checkout, draft)
        for feature in draft.lineage.features:
            if feature.stale:
                draft.notes.append(
                    f"Feature {draft.schema.find_column_name(feature.field_id)!r} is still stale. "
                    "Add it again with replace=True."
                )

    return commit_with_engine(checkout, name, edit, f"Refresh the features of {name}")


def compute_stale(engine: Engine, checkout: Checkout, draft: Draft) -> None:
    """Compute the SQL features that are stale, and those that this makes stale."""
    # Row-wise features come first, because a query may read them.
    if any(f.stale for f in rowwise.computable(draft.schema, draft.lineage)):
        _compute_sql(engine, checkout, draft, {}, "", True, "")
    for field_id in [f.field_id for f in draft.lineage.features if f.kind == "query"]:
        if (feature := draft.lineage.by_id[field_id]).stale:
            draft.advance()
            expressions = {schemas.by_id(draft.schema)[field_id].name: feature.text}
            _compute_sql(engine, checkout, draft, expressions, feature.join, True, feature.table)


def _compute_sql(
    engine: Engine,
    checkout: Checkout,
    draft: Draft,
    expressions: Mapping[str, str],
    join: str,
    redefine: bool,
    alias: str,
) -> None:
    table = draft.table
    checked = {column: check_expression(text) for column, text in expressions.items()}
    if not join and all(expression.row_wise for expression in checked.values()):
        for column, expression in checked.items():
            inputs = rowwise.inputs_of(expression, draft.schema, alias)
            feature = Definition(0, "row-wise", expressions[column], alias, inputs)
            made = rowwise.result_field(draft.connection, column, feature, draft.schema)
            _define(draft, made, feature, redefine)
        _rewrite(draft, relations.read_files(engine, table, table.tasks()))
        return

    for column in checked:
        _require_free(draft, column, redefine)
    made_here = {column.casefold() for column in checked}
    others = [name for name in table.arrow_schema.names if name.casefold() not in made_here]
    values = ", ".join(f"{e.sql} AS {quote(column)}" for column, e in checked.items())
    query = f"""SELECT {quote(alias)}.corrie_row, {values}
        FROM (SELECT {column_list(["corrie_row", *others])} FROM {backfill.ROWS}) AS {quote(alias)}
        {join}"""
    try:
        types = formats.conform(backfill.compute_checked(engine, checkout, table, query)).schema
    except (duckdb.BinderException, InvalidInputError) as error:
        if not str(error).startswith("Binder Error"):  # A server's worker has translated it.
            raise
        # The rest of DuckDB's message quotes a statement that the caller did not write.
        cause = " ".join(str(error).partition("\n\n")[0].split())
        if "GROUP BY" in cause and "corrie_row" in cause:
            cause = (
                "An aggregate gives one value for the whole table. For one in each row, add a "
                "window, as in: avg(fare) OVER (PARTITION BY zone)"
            )
        raise InvalidInputError(f"Cannot compute {', '.join(checked)}. {cause}") from error
    for field, (column, expression) in zip(types, checked.items(), strict=True):
        kind: FeatureKind = "row-wise" if expression.row_wise and not join else "query"
        # In `rate = rates.rate`, the feature's own name is another table's column.
        named = rowwise.inputs_of(expression, draft.schema, alias)
        inputs = {name: id_ for name, id_ in named.items() if name in others}
        others.append(column)  # The next may use it.
        feature = Definition(0, kind, expressions[column], alias, inputs, join)
        _define(draft, field.with_name(column), feature, redefine)
    _rewrite(draft, backfill.rows_with_values(engine, table))


def _require_free(draft: Draft, name: str, redefine: bool) -> None:
    if taken := schemas.lookup(draft.schema, name):
        if taken.field_id not in draft.lineage.by_id:
            raise AlreadyExistsError(
                f"Table {draft.name} already has a column {taken.name!r}, which is not a feature. "
                "Choose another name, or leave it out."
            )
        if not redefine:
            raise AlreadyExistsError(
                f"Table {draft.name} already has a feature {taken.name!r}. To define it again, "
                "pass replace=True (--replace)."
            )


def _define(draft: Draft, column: pa.Field, feature: Definition, redefine: bool) -> None:
    """Add the column and its definition. One defined again keeps its id, if it keeps its type."""
    _require_free(draft, column.name, redefine)
    field = schemas.matching(draft.schema, column)
    if field is None:
        if taken := schemas.lookup(draft.schema, column.name):
            evolution.drop_fields(draft, [taken])
        [field] = draft.new_fields([column])
        draft.set_fields([*draft.schema.fields, field])
    lineage = draft.lineage.with_features([replace(feature, field_id=field.field_id)])
    if not set(feature.inputs.values()) <= schemas.by_id(draft.schema).keys() - {field.field_id}:
        raise InvalidInputError(f"Feature {column.name!r} cannot be computed from itself.")
    draft.lineage = lineage.with_outdated_queries([field.field_id])


def _rewrite(draft: Draft, stream: Iterable[pa.Table]) -> None:
    """Replace all files with these rows, which also brings row-wise features up to date."""
    draft.remove_all_files()
    draft.rows = draft.write(
        rowwise.with_features(draft.connection, draft.schema, draft.lineage, stream)
    )
    draft.lineage = draft.lineage.with_features(
        replace(feature, stale=False, version=new_token())
        for feature in rowwise.computable(draft.schema, draft.lineage)
        if feature.stale
    )


def _batches(engine: Engine, table: StoredTable, size: int | None) -> Iterator[pa.RecordBatch]:
    """The table in batches. An empty table gives one too, to learn the function's types."""
    batch = None
    for rows in relations.read_files(engine, table, table.tasks()):
        for batch in schemas.fit(rows, table.arrow_schema).combine_chunks().to_batches(size):
            # A copy, since a slice would be pickled with all the rows around it.
            yield pa.concat_batches([batch]) if size else batch
    if batch is None:
        yield pa.RecordBatch.from_pylist([], table.arrow_schema)


def _call(function: Callable[[pa.RecordBatch], Any], batch: pa.RecordBatch) -> pa.Table:
    result = function(batch)
    try:
        if hasattr(result, "reset_index"):
            result = result.reset_index(drop=True)  # or pandas would add its index as a column
        values = pa.table(result)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InvalidInputError(
            "The function must return its new columns, as a dict of arrays, an Arrow table or a "
            f"data frame. Its {type(result).__name__} could not be read: {error}"
        ) from error
    if values.num_rows != batch.num_rows or not values.num_columns:
        raise InvalidInputError(
            f"The function got {counted(batch.num_rows, 'row')} and returned "
            f"{values.num_rows:,}. Return one value for each row, in the same order."
        )
    return values


def _with_values(batch: pa.RecordBatch, values: pa.Table, made: pa.Schema) -> pa.Table:
    """The batch with the function's values, which must be of the kinds that it first gave."""
    found = formats.conform(values)
    if found.schema.names != made.names:
        raise InvalidInputError(
            f"The function returned the columns {made.names}, and then {found.schema.names}."
        )
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for field, array in zip(made, found.columns, strict=True):
        if array.null_count == len(array):
            array = pa.nulls(len(array), field.type)
        elif pa.types.is_string(array.type) != pa.types.is_string(field.type):
            raise InvalidInputError(
                f"The function returned {field.type} for {field.name!r}, and then {array.type}."
            )
        columns[field.name] = schemas.cast(array, field)
    return pa.table(columns)


def _source_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", type(function).__qualname__)
    try:
        return f"{name}\n{inspect.getsource(function)}"[:_LONGEST_SOURCE]
    except (OSError, TypeError):
        return name
