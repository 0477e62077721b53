"""A page of the rows in which two versions of a table differ, also where it has no key."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from duckdb import DuckDBPyRelation

from corrie.catalog.kind import DiffOptions
from corrie.catalog.listing import Item, ItemChange, Listing, Page, item
from corrie.connections.connection import Connection
from corrie.sql import Engine
from corrie.sql.names import quote
from corrie.warehouse.iceberg.lineage import key_ids
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.merge import diff, keys
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write.relations import column_list, count, null_safe_equal, with_engine

# Looking for a key takes dozens of passes over the changed rows.
_MOST_ROWS_TO_INFER_FROM = 200_000
_EXAMPLES, _EXAMPLE_FILES = 5, 2


def listing(
    connection: Connection, before: StoredTable | None, after: StoredTable | None, page: Page
) -> Listing:
    work = partial(_listing, before=before, after=after, page=page)
    return with_engine(connection, work, connection.settings.sql_seconds)


def _listing(
    engine: Engine, before: StoredTable | None, after: StoredTable | None, page: Page
) -> Listing:
    details = diff.details(engine, before, after, DiffOptions())
    counts = {verb: n for verb in ("added", "removed") if (n := details.facts["rows"][verb])}
    if before and after:
        notes = tuple(line for line in details.lines if not line.startswith("rows: "))
        found = _changed(engine, before, after, counts, page)
        added = [c["name"] for c in details.facts["columns"] if c["change"] == "added"]
        examples = _examples(engine, before, after, added) if added and not page.offset else ()
        return replace(found, notes=notes, examples=examples)
    table = after or before
    assert table
    return replace(_one_sided(_first(engine, table, page), counts, page), notes=details.lines)


def _changed(
    engine: Engine, before: StoredTable, after: StoredTable, counts: dict[str, int], page: Page
) -> Listing:
    if not counts:
        return Listing()
    old_files, new_files = diff.differing_tasks(before, after)
    if not old_files:
        return _one_sided(scan_table(engine, after, new_files), counts, page)
    if not new_files:
        return _one_sided(scan_table(engine, before, old_files), counts, page)
    if not count(engine, "duckdb_views() WHERE view_name = 'added'"):  # no column in common
        return replace(
            _one_sided(_first(engine, after, page), {"added": counts.get("added", 0)}, page),
            counts=counts,
        )
    engine.db.execute("CREATE TABLE come AS FROM added; CREATE TABLE gone AS FROM removed")
    names = engine.db.table("come").columns
    key = _declared_key(after, names)
    if not key and len(counts) == 2 and sum(counts.values()) <= _MOST_ROWS_TO_INFER_FROM:
        key = _inferred_key(engine, names)
    return _paired(engine, names, key, page)


def _first(engine: Engine, table: StoredTable, page: Page) -> DuckDBPyRelation:
    """Enough of the table's files for the page, since each one that is named gets fetched."""
    tasks, rows = [], 0
    for task in table.tasks():
        if rows >= page.offset + page.limit:
            break
        tasks.append(task)
        rows += 0 if task.delete_files else task.file.record_count
    return scan_table(engine, table, tasks)


def _one_sided(rows: DuckDBPyRelation, counts: dict[str, int], page: Page) -> Listing:
    found = _items(rows.limit(page.limit, page.offset))
    items = (ItemChange(None, r) if "added" in counts else ItemChange(r, None) for r in found)
    return Listing(counts=counts, items=tuple(items), total=sum(counts.values()))


def _examples(
    engine: Engine, before: StoredTable, after: StoredTable, added: Sequence[str]
) -> tuple[ItemChange, ...]:
    """Rows with a value in these new columns. Only a file that was written since can have one."""
    written = scan_table(engine, after, diff.own_tasks(after, before)[:_EXAMPLE_FILES])
    filled = written.filter(" OR ".join(f"{quote(name)} IS NOT NULL" for name in added))
    rows = _items(filled.limit(_EXAMPLES))
    return tuple(ItemChange({n: v for n, v in r.items() if n not in added}, r) for r in rows)


def _items(rows: DuckDBPyRelation) -> list[Item]:
    texts = rows.project("COLUMNS(*)::VARCHAR").fetchall()
    return [item(dict(zip(rows.columns, row, strict=True))) for row in texts]


def _declared_key(table: StoredTable, names: Sequence[str]) -> list[str]:
    """Iceberg's identifier fields, or else the key of the table's upserts."""
    for ids in (table.schema.identifier_field_ids, *map(key_ids, reversed(table.lineage.upserts))):
        key = [table.schema.find_column_name(id_) or "" for id_ in ids]
        if key and set(key) <= set(names):
            return key
    return []


def _inferred_key(engine: Engine, names: Sequence[str]) -> list[str]:
    """The key that a merge would take, or else the columns in which most rows stayed the same."""
    numbered = ", ".join(f"{quote(name)} AS f{n}" for n, name in enumerate(names))
    engine.db.execute(f"""
        CREATE VIEW changed AS
        SELECT {numbered}, 1 AS base, 0 AS source, 1 AS target FROM gone
        UNION ALL SELECT {numbered}, 0, 1, 0 FROM come;
        CREATE VIEW all_rows AS
        SELECT {numbered}, 'base' AS version, hash({column_list(names)}) AS digest FROM old""")
    ids = tuple(range(len(names)))
    return [names[n] for n in keys.infer(engine, ids) or keys.nearest(engine, ids) or ()]


def _paired(engine: Engine, names: Sequence[str], key: Sequence[str], page: Page) -> Listing:
    """With no key no rows pair up, and sorting brings the alike together."""
    by = key or names
    turn = f"row_number() OVER (PARTITION BY {column_list(by)} ORDER BY {column_list(names)})"
    order = ", ".join(f"coalesce(a.{n}, b.{n})" for n in map(quote, [*by, "corrie_turn"]))
    texts = {side: ", ".join(f"{side}.{quote(n)}::VARCHAR" for n in names) for side in "ab"}
    joined = f"""
        (SELECT *, {turn} AS corrie_turn FROM gone) AS b
        FULL JOIN (SELECT *, {turn} AS corrie_turn FROM come) AS a
        ON {null_safe_equal([*by, "corrie_turn"], "a", "b")}"""
    rows = engine.db.execute(f"""
        SELECT CASE WHEN b.corrie_turn THEN [{texts["b"]}] END,
               CASE WHEN a.corrie_turn THEN [{texts["a"]}] END
        FROM {joined} ORDER BY {order} LIMIT {page.limit:d} OFFSET {page.offset:d}""").fetchall()
    items = (
        ItemChange(*(side and item(dict(zip(names, side, strict=True))) for side in row))
        for row in rows
    )
    total, come, gone = (count(engine, source) for source in (joined, "come", "gone"))
    counts = {"added": total - gone, "changed": come + gone - total, "removed": total - come}
    return Listing((), {verb: n for verb, n in counts.items() if n}, tuple(key), (*items,), total)
