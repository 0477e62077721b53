"""Upserts: replaces the rows that share a key with the input, and appends the others."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyiceberg.types import DateType, IntegerType, LongType, NestedField, StringType

from corrie.host.wording import counted
from corrie.sql import Engine, literal
from corrie.sql.names import quote
from corrie.warehouse.scan.reading import prune, scan_table
from corrie.warehouse.write import rowwise
from corrie.warehouse.write.deleting import mark, unmarked
from corrie.warehouse.write.draft import Draft
from corrie.warehouse.write.relations import column_list, null_safe_equal, stream

INPUT = "corrie_input"


def upsert(engine: Engine, draft: Draft, given: Sequence[str], key: Sequence[NestedField]) -> None:
    """Apply the view `INPUT`, whose columns are `given` and whose keys are unique.

    A column that the input lacks keeps its value in the rows that are replaced.
    """
    table, names = draft.table, [field.name for field in key]
    tasks = table.tasks()
    if len(tasks) > 1:
        tasks = prune(table, _key_range(engine, key), tasks)
    computed = {feature.field_id for feature in rowwise.computable(draft.schema, draft.lineage)}
    carried = [
        field.name
        for field in table.schema.fields
        if field.name not in given and field.field_id not in computed
    ]
    old = scan_table(engine, table, tasks, columns=[*names, *carried], origin=True)
    old.create_view("corrie_rows")
    same_key = null_safe_equal(names, "old", "new")
    matches = f"corrie_rows AS old SEMI JOIN {INPUT} AS new ON {same_key}"
    replaced = mark(engine, matches)

    query = f"FROM {INPUT}"
    if carried and replaced:
        query = f"""
            SELECT new.*, {column_list(carried, "old")} FROM {INPUT} AS new
            LEFT JOIN (
                SELECT DISTINCT ON ({column_list(names)}) {column_list([*names, *carried])}
                FROM {matches} ORDER BY corrie_file, corrie_pos
            ) AS old ON {same_key}"""

    def rows() -> Iterator[pa.Table]:
        yield from unmarked(engine, draft)
        incoming = stream(engine.db.sql(query))
        yield from rowwise.with_features(draft.connection, draft.schema, draft.lineage, incoming)

    draft.write(rows())
    draft.notes.append(f"Replaced {counted(replaced, 'row')} of the table.")
    draft.lineage = draft.lineage.with_upsert(field.field_id for field in key)


def _key_range(engine: Engine, key: Sequence[NestedField]) -> str:
    """A condition that every key of the input meets, so that other files are not even read."""
    bounds = ["true"]
    for field in key:
        if isinstance(field.field_type, IntegerType | LongType | StringType | DateType):
            name = quote(field.name)
            [(low, high, complete)] = engine.db.execute(
                f"SELECT min({name})::VARCHAR, max({name})::VARCHAR, count({name}) = count(*) "
                f"FROM {INPUT}"
            ).fetchall()
            known = complete and low is not None
            if known and (low + high).isprintable() and len(low + high) < 999:
                bounds.append(f"{name} BETWEEN {literal(low)} AND {literal(high)}")
    return " AND ".join(bounds)
