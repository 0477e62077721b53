"""How two versions of a table differ: in columns, in counts of rows, and row by row."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import duckdb
from pyiceberg.schema import index_by_name
from pyiceberg.table import FileScanTask
from pyiceberg.types import NestedField

from corrie.catalog.kind import Details, DiffOptions
from corrie.catalog.listing import verb_of
from corrie.connections.connection import Connection
from corrie.host.wording import counted
from corrie.sql import Engine
from corrie.sql.names import quote
from corrie.warehouse.features.features import Feature, features_of
from corrie.warehouse.iceberg import lineage, partitions, schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write import relations
from corrie.warehouse.write.relations import column_list, count, null_safe_equal

_LONGEST_VALUE = 40
_DIGITS = "coalesce(if({0} = trunc({0}), try_cast({0} AS HUGEINT), NULL)::VARCHAR, {0}::VARCHAR)"

Pair = tuple[NestedField, NestedField]


@dataclass(frozen=True)
class ColumnChange:
    """One column in a diff: added, dropped, renamed, retyped, recomputed or stale."""

    change: str
    name: str
    type: str
    was: str | None = None
    feature: Feature | None = None

    def __str__(self) -> str:
        definition = str(self.feature).removeprefix(self.name) if self.feature else ""
        return {
            "added": f"+ column {self.name} {self.type}{definition}",
            "dropped": f"- column {self.name} {self.type}",
            "renamed": f"~ column {self.was} is now named {self.name}",
            "retyped": f"~ column {self.name} is now {self.type}, was {self.was}",
            "recomputed": f"~ column {self.name} recomputed{definition}",
            "stale": f"~ column {self.name} is now stale",
        }[self.change]


def diff(
    connection: Connection,
    before: StoredTable | None,
    after: StoredTable | None,
    options: DiffOptions,
) -> Details:
    work = partial(details, before=before, after=after, options=options)
    return relations.with_engine(connection, work, connection.settings.sql_seconds)


def details(
    engine: Engine, before: StoredTable | None, after: StoredTable | None, options: DiffOptions
) -> Details:
    """Where rows had to be compared, it leaves the views `old`, `added` and `removed`."""
    old, new = (relations.row_count(engine, table) if table else 0 for table in (before, after))
    if before and after:
        return _changed(engine, before, after, old, new, options)
    columns = list(_column_changes(before, after, []))
    lines = [f"{counted(old or new, 'row')}, {counted(len(columns), 'column')}"]
    if after and after.lineage.query:
        lines.append(f"from the query: {' '.join(after.lineage.query.split())}")
    lines += (str(column) for column in columns if column.feature)
    rows = {"before": old, "after": new, "added": new, "removed": old}
    return Details(tuple(lines), {"rows": rows, "columns": list(map(asdict, columns))})


def _changed(
    engine: Engine,
    before: StoredTable,
    after: StoredTable,
    old: int,
    new: int,
    options: DiffOptions,
) -> Details:
    pairs = _pairs(before, after)
    columns = list(_column_changes(before, after, pairs))
    lines = list(map(str, columns))
    facts: dict[str, Any] = {"columns": list(map(asdict, columns))}

    was, now = (partitions.describe(t.metadata.spec(), t.schema) for t in (before, after))
    if partitions.terms(before.metadata.spec()) != partitions.terms(after.metadata.spec()):
        lines.append(f"~ partitioned by {_or_nothing(now)}, was {_or_nothing(was)}")
        facts["partitioning"] = {"before": was, "after": now}

    lines += _other_changes(before, after, pairs)

    old_files, new_files = differing_tasks(before, after)
    added, removed = max(new - old, 0), max(old - new, 0)
    keyed = bool(options.key and (old_files or new_files))
    if pairs and (keyed or (old_files and new_files)):
        _define_difference(engine, before, after, old_files, new_files, pairs)
        added = count(engine, "added")
        removed = old + added - new
    elif old_files and new_files:
        added, removed = new, old
    facts["rows"] = {"before": old, "after": new, "added": added, "removed": removed}
    if added or removed:
        lines.append(f"rows: {old:,} -> {new:,} (+{added:,} added, -{removed:,} removed)")
    else:
        lines.append(f"rows: {new:,}, unchanged")

    names = {field.name.casefold(): field.name for _, field in pairs}
    if keyed and (absent := [name for name in options.key if name.casefold() not in names]):
        lines.append(
            f"rows are not listed: the two versions have no column {absent[0]!r} in common"
        )
    elif keyed:
        key = list(dict.fromkeys(names[name.casefold()] for name in options.key))
        changes, total = _by_key(engine, list(names.values()), key, options.limit)
        lines += map(_row_line, changes)
        if total > len(changes):
            lines.append(f"... and {total - len(changes):,} more")
        facts |= {"changes": changes, "changed_keys": total}
    return Details(tuple(lines), facts)


def _pairs(before: StoredTable, after: StoredTable) -> list[Pair]:
    """The columns in both versions: by id, or by name where a replace has changed the type."""
    related = before.entry.id == after.entry.id
    old, new = schemas.by_id(before.schema), schemas.by_id(after.schema)
    unpaired = {field.name: field for id_, field in old.items() if not (related and id_ in new)}
    pairs = []
    for id_, field in new.items():
        if was := (old.get(id_) if related else None) or unpaired.get(field.name):
            pairs.append((was, field))
    return pairs


def _column_changes(
    before: StoredTable | None, after: StoredTable | None, pairs: Sequence[Pair]
) -> Iterator[ColumnChange]:
    was_paired = {old.field_id for old, _ in pairs}
    for field in before.schema.fields if before else ():
        if field.field_id not in was_paired:
            yield ColumnChange("dropped", field.name, schemas.describe(field.field_type))
    if after is None:
        return
    earlier = {new.field_id: old for old, new in pairs}
    features = features_of(after)
    for field in after.schema.fields:
        kind, feature = schemas.describe(field.field_type), features.get(field.field_id)
        old = earlier.get(field.field_id)
        if old is None or before is None:
            yield ColumnChange("added", field.name, kind, feature=feature)
            continue
        if old.name != field.name:
            yield ColumnChange("renamed", field.name, kind, old.name)
        if schemas.describe(old.field_type) != kind:
            yield ColumnChange("retyped", field.name, kind, schemas.describe(old.field_type))
        was, now = before.lineage.by_id.get(old.field_id), after.lineage.by_id.get(field.field_id)
        if now and (was is None or was.version != now.version):
            yield ColumnChange("recomputed", field.name, kind, feature=feature)
        elif now and was and now.stale and not was.stale:
            yield ColumnChange("stale", field.name, kind, feature=feature)


def _other_changes(before: StoredTable, after: StoredTable, pairs: Sequence[Pair]) -> Iterator[str]:
    for old, new in pairs:
        if old.required != new.required:
            yield f"~ column {new.name} {'takes no' if new.required else 'now takes'} NULL"
        if old.field_id in before.lineage.by_id and new.field_id not in after.lineage.by_id:
            yield f"~ column {new.name} is no longer a feature"
    places = [before.schema.fields.index(old) for old, _ in pairs]
    if places != sorted(places):
        yield f"~ columns are now in the order {', '.join(new.name for _, new in pairs)}"
    if (query := after.lineage.query) and query != before.lineage.query:
        yield f"~ from the query: {' '.join(query.split())}"
    was, now = before.metadata.properties, after.metadata.properties
    for name in sorted((was.keys() | now.keys()) - {lineage.PROPERTY}):
        if was.get(name) != now.get(name):
            yield f"~ property {name} is {now.get(name, 'not set')}, was {was.get(name, 'not set')}"


def differing_tasks(
    before: StoredTable, after: StoredTable
) -> tuple[list[FileScanTask], list[FileScanTask]]:
    """Each version's files that may have rows which the other lacks."""
    # A field that was dropped and added again is empty in the very files that had its values.
    old_ids, new_ids = index_by_name(before.schema), index_by_name(after.schema)
    if any(old_ids.get(name, id_) != id_ for name, id_ in new_ids.items()):
        return list(before.tasks()), list(after.tasks())
    changes = _column_changes(before, after, _pairs(before, after))
    is_recomputed = any(column.change == "recomputed" for column in changes)
    if before.lineage.rows == after.lineage.rows and not is_recomputed:
        return [], []
    return own_tasks(before, after), own_tasks(after, before)


def own_tasks(table: StoredTable, other: StoredTable) -> list[FileScanTask]:
    """The files that the other version lacks, or reads with other deletes."""
    theirs = {task.file.file_path: task.delete_files for task in other.tasks()}
    return [task for task in table.tasks() if theirs.get(task.file.file_path) != task.delete_files]


def _define_difference(
    engine: Engine,
    before: StoredTable,
    after: StoredTable,
    old_files: list[FileScanTask],
    new_files: list[FileScanTask],
    compared: Sequence[Pair],
) -> None:
    """The views `added` and `removed`: rows that only moved to another file are in neither."""
    scans = scan_table(engine, before, old_files), scan_table(engine, after, new_files)
    forms = [_common_form(pair, scans) for pair in compared]
    for side, view in enumerate(("old", "new")):
        columns = ", ".join(
            f"{form.format(quote(pair[side].name))} AS {quote(pair[1].name)}"
            for pair, form in zip(compared, forms, strict=True)
        )
        scans[side].project(columns).create_view(view)
    engine.db.execute("CREATE VIEW added AS FROM new EXCEPT ALL FROM old")
    engine.db.execute("CREATE VIEW removed AS FROM old EXCEPT ALL FROM new")


def _common_form(pair: Pair, scans: Sequence[duckdb.DuckDBPyRelation]) -> str:
    """A template of SQL in which both versions of a column compare exactly."""
    one, other = (field.field_type for field in pair)
    if schemas.describe(one) == schemas.describe(other) or schemas.widens(one, other):
        return "{0}"
    if not {str(one), str(other)} <= {"int", "long", "double"}:
        return "{0}::VARCHAR"
    # DuckDB would compare them as doubles, and so hide the digits that a double loses.
    rounds = any(
        scan.filter(f"{quote(field.name)} NOT BETWEEN {-(2**53)} AND {2**53}").limit(1).fetchall()
        for field, scan in zip(pair, scans, strict=True)
        if str(field.field_type) == "long"
    )
    return _DIGITS if rounds else "{0}"


def _by_key(
    engine: Engine, names: Sequence[str], key: Sequence[str], limit: int
) -> tuple[list[dict[str, Any]], int]:
    """The first changed rows in the order of their keys, and the number of them all."""
    # Where a key repeats, its rows are paired off in turn rather than each with each.
    turn = f"row_number() OVER (PARTITION BY {column_list(key)}) AS corrie_turn"
    order = ", ".join(f"coalesce(a.{name}, b.{name})" for name in map(quote, key))
    engine.db.execute(f"""
        CREATE VIEW changes AS
        SELECT CASE WHEN b.corrie_turn THEN struct_pack({column_list(names, "b")}) END AS before,
               CASE WHEN a.corrie_turn THEN struct_pack({column_list(names, "a")}) END AS after,
               row({order}) AS place
        FROM (SELECT *, {turn} FROM removed) AS b FULL JOIN (SELECT *, {turn} FROM added) AS a
        ON {null_safe_equal([*key, "corrie_turn"], "a", "b")}""")
    first = engine.db.sql(f"SELECT before, after FROM changes ORDER BY place LIMIT {limit:d}")
    changes = []
    for row in _as_python(first):
        old, new = (side and {n: _plain(v) for n, v in side.items()} for side in row.values())
        keyed = {name: (new or old)[name] for name in key}
        changes.append({"change": verb_of(old, new), "key": keyed, "before": old, "after": new})
    return changes, len(changes) if len(changes) < limit else count(engine, "changes")


def _as_python(changes: duckdb.DuckDBPyRelation) -> list[dict[str, Any]]:
    try:
        return changes.to_arrow_table().to_pylist()
    except OverflowError:  # A date such as `infinity`, which only DuckDB can spell.
        texts = changes.project("to_json({'before': before, 'after': after})").fetchall()
        return [json.loads(text) for (text,) in texts]


def _plain(value: Any) -> Any:
    """As JSON holds it, and as text where JSON would lose something."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _row_line(change: dict[str, Any]) -> str:
    key, old, new = change["key"], change["before"], change["after"]
    if old and new:
        mark = "~"
        values = [f"{n} {_short(old[n])} -> {_short(new[n])}" for n in new if old[n] != new[n]]
    else:
        mark = "+" if new else "-"
        values = [f"{n}={_short(value)}" for n, value in (new or old).items() if n not in key]
    shown = ", ".join(values[:6] + ["..."] * (len(values) > 6))
    keyed = ", ".join(f"{name}={_short(value)}" for name, value in key.items())
    return f"{mark} {keyed}: {shown}" if shown else f"{mark} {keyed}"


def _short(value: Any) -> str:
    text = "NULL" if value is None else " ".join(str(value).splitlines())
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _or_nothing(texts: Sequence[str]) -> str:
    return ", ".join(texts) or "nothing"
