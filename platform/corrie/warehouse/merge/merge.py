"""Carries out a three-way merge of one table."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
from pyiceberg.manifest import DataFile, ManifestContent
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask

from corrie.catalog.kind import EntryConflictError, MergeOptions
from corrie.catalog.model import Entry
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.sql import Engine
from corrie.sql.names import quote
from corrie.warehouse.iceberg import partitions, schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.merge import planning
from corrie.warehouse.merge.deltas import Delta, minus
from corrie.warehouse.merge.planning import OTHER, Plan, Side
from corrie.warehouse.merge.rows import Moves, reconcile
from corrie.warehouse.merge.taken import merge_taken
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write import relations, rowwise
from corrie.warehouse.write.draft import Draft
from corrie.warehouse.write.logs import log_id
from corrie.warehouse.write.relations import column_list, null_safe_equal, with_engine

# A merge may rewrite a whole table, so a server gives it longer than a query.
_SECONDS_PER_SQL_SECOND = 30


@dataclass(frozen=True)
class _Steps:
    """What makes the result of the target: files to add by reference, remove, and copy rows of."""

    added: dict[str, DataFile]
    removed: set[str]
    rewritten: dict[Side, list[FileScanTask]]
    moves: Moves | None = None


def server_seconds(connection: Connection) -> float:
    return _SECONDS_PER_SQL_SECOND * connection.settings.sql_seconds


def merge(
    connection: Connection,
    base: Entry | None,
    source: Entry,
    target: Entry,
    options: MergeOptions,
    *,
    dry_run: bool,
) -> Entry:
    theirs, ours = (StoredTable.load(connection, entry) for entry in (source, target))
    ancestor = _ancestor(connection, base, theirs, ours)
    deltas: dict[Side, Delta] = {
        "source": Delta.between(ancestor, theirs),
        "target": Delta.between(ancestor, ours),
    }
    versions = (d.version() for d in (Delta.between(ancestor, ancestor), *deltas.values()))
    plan = planning.plan(*versions, recompute=options.recompute)
    seconds = server_seconds(connection)
    tables = {
        name: _read_as(table, plan.schema)
        for name, table in (("base", ancestor), ("source", theirs), ("target", ours))
    }
    may_clash = partial(_share_a_key, tables, deltas, plan)
    if plan.by_row or (plan.upserts and with_engine(connection, may_clash, seconds)):
        moves = with_engine(connection, partial(reconcile, tables, plan, options), seconds)
        steps = _by_row(plan, deltas, moves)
    else:
        steps = _by_file(plan, deltas)

    draft = Draft(connection, target.name, ours)
    draft.schema, draft.lineage, draft.properties = plan.schema, plan.lineage, plan.properties
    draft.spec = draft.spec_for(plan.partitioning)
    taken = merge_taken(ancestor, theirs, ours, None if dry_run else draft.uploads)
    draft.lineage = replace(draft.lineage, taken=taken)
    draft.changes.removed = steps.removed
    _take_files(draft, deltas["source"], steps.added)

    def rewrite(engine: Engine) -> int:
        rows = _carried(engine, plan, theirs, ours) if plan.carry else _rows(engine, tables, steps)
        rows = rowwise.with_features(connection, plan.schema, plan.lineage, rows)
        # A dry run computes them too, since an expression can fail on new rows.
        return sum(map(len, rows)) if dry_run else draft.write(rows)

    if any(steps.rewritten.values()):
        try:
            with_engine(connection, rewrite, seconds)
        except InvalidInputError as error:
            cause = str(error).removesuffix(" Nothing was written.")
            raise EntryConflictError(f"a feature cannot be replayed. {cause}") from error
    return target if dry_run else draft.finish()


def _ancestor(
    connection: Connection, base: Entry | None, source: StoredTable, target: StoredTable
) -> StoredTable:
    if base is not None and base.id == source.entry.id == target.entry.id:
        return StoredTable.load(connection, base)
    if base is not None:
        side = "target" if base.id == source.entry.id else "source"
        raise EntryConflictError(f"dropped and created anew on the {side}, changed on the other")
    first = source.metadata.schemas[0]
    if not source.entry.id == target.entry.id == log_id(source.name, first):
        raise EntryConflictError("created on both sides")
    # Two starts of one log share their first schema, and no rows.
    empty = {"current_snapshot_id": None, "current_schema_id": first.schema_id, "schemas": [first]}
    return replace(source, metadata=source.metadata.model_copy(update=empty | {"properties": {}}))


def _read_as(table: StoredTable, schema: Schema) -> StoredTable:
    """The table's files, with their columns mapped by id to another schema."""
    update = {"schemas": [schema], "current_schema_id": schema.schema_id}
    return replace(table, metadata=table.metadata.model_copy(update=update))


def _by_file(plan: Plan, deltas: dict[Side, Delta]) -> _Steps:
    added, removed = _file_changes(plan.files_from, deltas["source"], deltas["target"])
    rewritten: dict[Side, list[FileScanTask]] = {
        side: _lacking(side, plan, deltas) for side in (("target",) if plan.carry else plan.replay)
    }
    for task in rewritten.get("source", ()):
        if added.pop(task.file.file_path, None) is None:
            removed.add(task.file.file_path)
    removed.update(task.file.file_path for task in rewritten.get("target", ()))
    return _Steps(added, removed, rewritten)


def _by_row(plan: Plan, deltas: dict[Side, Delta], moves: Moves) -> _Steps:
    source, target = deltas["source"], deltas["target"]
    ours = [
        task
        for task in target.table.tasks()
        if task.file.file_path in moves.dropped or "target" in plan.replay
    ]
    theirs, whole = [], {}
    own = minus(source.added, target.added) if "source" not in plan.replay else {}
    for task in (t for t in source.table.tasks() if t.file.file_path in moves.taken):
        path = task.file.file_path
        if path in own and len(moves.taken[path]) == task.file.record_count:
            whole[path] = task.file
        else:
            theirs.append(task)
    removed = {task.file.file_path for task in ours}
    return _Steps(whole, removed, {"target": ours, "source": theirs}, moves)


def _file_changes(
    files_from: Sequence[Side], source: Delta, target: Delta
) -> tuple[dict[str, DataFile], set[str]]:
    """What to add to the target's files, and what to remove from them."""
    added: dict[str, DataFile] = {}
    removed: set[str] = set()
    if "source" in files_from:
        added |= minus(source.added, target.added)
        removed |= source.removed.keys() - target.removed.keys()
    if "target" not in files_from:
        # Base files that the source still has, as the source's own manifests describe them.
        restored = target.removed.keys() - source.removed.keys()
        live = source.table.files(source.table.manifests()) if restored else {}
        added |= {path: file for path, file in live.items() if path in restored}
        removed |= target.added.keys() - source.added.keys()
    # A delete file applies only to data files that are no newer than itself.
    for file in source.table.delete_files() if added else ():
        if source.table.deleted_from(file) & added.keys():
            added[file.file_path] = file
            removed.add(file.file_path)
    return added, removed


def _take_files(draft: Draft, source: Delta, added: dict[str, DataFile]) -> None:
    """Add the source's files by reference, and whole manifests of them where that is possible."""
    specs = source.table.metadata.specs()
    used = {file.spec_id for file in added.values()}
    ids = {id_: draft.spec_for(partitions.terms(specs[id_])) for id_ in used}
    for spec in (*ids.values(), *(draft.table.metadata.specs()[i] for i in _kept_specs(draft))):
        if any(field.source_id not in draft.schema.field_ids for field in spec.fields):
            raise EntryConflictError("one side has files partitioned by a column the other dropped")
    for manifest in source.manifests:
        paths = source.table.files([manifest]).keys()
        same_spec = ids.get(manifest.partition_spec_id) == specs[manifest.partition_spec_id]
        all_added = paths and paths <= added.keys()
        if manifest.content == ManifestContent.DATA and same_spec and all_added:
            draft.changes.adopted.append(manifest)
            for path in paths:
                del added[path]
    for file in map(copy.copy, added.values()):
        file.spec_id = ids[file.spec_id].spec_id
        draft.changes.added.append(file)


def _kept_specs(draft: Draft) -> set[int]:
    """The target's specs whose files stay, if the merge drops any column."""
    table, removed = draft.table, draft.changes.removed
    if table.schema.field_ids <= draft.schema.field_ids:
        return set()
    return {m.partition_spec_id for m in table.manifests() if table.files([m]).keys() - removed}


def _lacking(side: Side, plan: Plan, deltas: dict[Side, Delta]) -> list[FileScanTask]:
    """The files of the result that only this side has seen."""
    tasks = deltas[side].table.tasks()
    if len(plan.files_from) == 1:
        return tasks
    own = deltas[side].added.keys() - deltas[OTHER[side]].added.keys()
    return [task for task in tasks if task.file.file_path in own]


def _rows(engine: Engine, tables: dict[str, StoredTable], steps: _Steps) -> Iterator[pa.Table]:
    """The rows to write anew."""
    for side, tasks in steps.rewritten.items():
        if steps.moves is None:
            yield from relations.read_files(engine, tables[side], tasks)
            continue
        moved = steps.moves.taken if side == "source" else steps.moves.dropped
        for task in tasks:
            keep = np.full(task.file.record_count, side == "target")
            keep[moved.get(task.file.file_path, [])] = side == "source"
            for rows in relations.read_file(engine, tables[side], task, origin=True):
                wanted = keep[rows["corrie_pos"].to_numpy()]
                yield rows.drop_columns(["corrie_file", "corrie_pos"]).filter(wanted)


def _carried(
    engine: Engine, plan: Plan, source: StoredTable, target: StoredTable
) -> Iterator[pa.Table]:
    """The target's rows with the source's values. Both hold the same rows, in any order."""
    theirs, ours = schemas.by_id(source.schema), schemas.by_id(target.schema)
    plain = [
        i for i in ours if i in theirs and i not in source.lineage.by_id | target.lineage.by_id
    ]
    key = [f"f{id_}" for id_ in plain]
    for view, table in (("theirs", source), ("ours", target)):
        _by_id(engine, table, None, schemas.by_id(table.schema)).create_view(f"{view}_rows")
        # Equal rows are paired off in turn.
        among = f"PARTITION BY {column_list(key)}" if key else ""
        engine.db.execute(f"""
            CREATE VIEW {view} AS SELECT *, row_number() OVER ({among} ORDER BY place) AS turn
            FROM (SELECT *, row_number() OVER () AS place FROM {view}_rows)""")
    columns = ", ".join(
        f"{'theirs' if id_ in plan.carry else 'ours'}.f{id_} AS {quote(field.name)}"
        for id_, field in schemas.by_id(plan.schema).items()
        if id_ in plan.carry or id_ in ours
    )
    joined = f"ours LEFT JOIN theirs ON {null_safe_equal([*key, 'turn'], 'ours', 'theirs')}"
    yield from relations.stream(
        engine.db.sql(f"SELECT {columns} FROM {joined} ORDER BY ours.place")
    )


def _share_a_key(
    tables: dict[str, StoredTable], deltas: dict[Side, Delta], plan: Plan, engine: Engine
) -> bool:
    """Whether the files that a side upserted hold a key that the other added."""
    for side, key in plan.upserts:
        upserted, other = deltas[side], deltas[OTHER[side]]
        ours, theirs = minus(upserted.added, other.added), minus(other.added, upserted.added)
        if not ours or not theirs:
            continue
        _by_id(engine, tables[side], ours, key).create_view("upserted")
        _by_id(engine, tables[OTHER[side]], theirs, key).create_view("written")
        _by_id(engine, tables["base"], other.removed, key).create_view("rewritten")
        shared = "((FROM written EXCEPT ALL FROM rewritten) INTERSECT FROM upserted)"
        if relations.count(engine, shared):
            return True
    return False


def _by_id(
    engine: Engine, table: StoredTable, paths: dict[str, DataFile] | None, ids: Iterable[int]
) -> duckdb.DuckDBPyRelation:
    """Some columns of some files, named `fID`, which a rename on either side does not change."""
    tasks = [task for task in table.tasks() if paths is None or task.file.file_path in paths]
    names = {id_: schemas.by_id(table.schema)[id_].name for id_ in ids}
    columns = ", ".join(f"{quote(name)} AS f{id_}" for id_, name in names.items())
    return scan_table(engine, table, tasks, columns=names.values()).project(columns)
