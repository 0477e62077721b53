"""Merges a table row by row, where both sides rewrote one file or wrote one key.

A version is a bag of rows, so a change is a count: each side added or removed copies of a row,
and the merge applies both. That fails only where both changed the same row. A key then tells
which new rows are versions of it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyiceberg.table import FileScanTask

from corrie.catalog.kind import EntryConflictError, MergeOptions
from corrie.catalog.listing import MOST_CLASHES, Clash, Clashes, Item, item
from corrie.host.wording import counted
from corrie.sql import Engine
from corrie.sql.names import quote
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.merge import keys
from corrie.warehouse.merge.keys import Key, columns
from corrie.warehouse.merge.planning import OTHER, Plan, Side
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write.relations import count

_SHOWN_ROWS = 10
_SHOWN_COLUMNS = 6
_SHOWN_CHARACTERS = 40
# A row's numbers of copies are the columns `base`, `source` and `target`.
_BOTH_REMOVED = "(source < base AND target < base)"
_OLD_ROW_DISPUTED = f"bool_or({_BOTH_REMOVED}) OVER same_key"

Positions = dict[str, NDArray[np.int64]]
"""Some rows of some data files, by the file's location."""


@dataclass(frozen=True)
class Moves:
    """How the target becomes the result: the rows that it loses, and the source's that it gains."""

    dropped: Positions
    taken: Positions


def reconcile(
    versions: Mapping[str, StoredTable], plan: Plan, options: MergeOptions, engine: Engine
) -> Moves:
    """`versions` are the base, the source and the target, each read in the merged schema."""
    key = keys.known(plan, options)
    read = dict.fromkeys([*plan.compared, *(key or ()), *(i for _, k in plan.upserts for i in k)])
    tasks = _differing(versions)
    _count_copies(engine, versions, tasks, plan.compared, list(read))
    engine.db.execute("CREATE TABLE disputed (digest UHUGEINT, clashes BOOLEAN)")
    both_removed = count(engine, f"copies WHERE {_BOTH_REMOVED}")
    if both_removed or plan.upserts:
        engine.db.execute("""
            CREATE TABLE changed AS SELECT DISTINCT ON (digest) * EXCLUDE (version, file, pos)
            FROM copies JOIN all_rows USING (digest)""")
        disputes = _Disputes(engine, plan, versions["target"].name, options.keep_rows)
        if both_removed:
            disputes.find_among_old_rows(key)
        for upserted in dict.fromkeys(key for _, key in plan.upserts):
            disputes.find_among_new_rows(upserted)
    engine.db.execute(f"""
        CREATE TABLE moves AS
        SELECT digest, -target + CASE clashes
            WHEN true THEN {options.keep_rows or "target"}
            WHEN false THEN target
            ELSE source + target - base END AS gain
        FROM copies
        LEFT JOIN (SELECT digest, bool_or(clashes) AS clashes FROM disputed GROUP BY ALL)
        USING (digest)""")
    return Moves(
        _pick(engine, "target", tasks["target"], "-gain"),
        _pick(engine, "source", tasks["source"], "gain"),
    )


def _differing(versions: Mapping[str, StoredTable]) -> dict[str, list[FileScanTask]]:
    """Each version's files, less those that all three read alike."""
    tasks = {name: table.tasks() for name, table in versions.items()}
    holders = Counter(_identity(task) for own in tasks.values() for task in own)
    return {name: [t for t in own if holders[_identity(t)] < 3] for name, own in tasks.items()}


def _identity(task: FileScanTask) -> object:
    return task.file.file_path, frozenset(task.delete_files)


def _count_copies(
    engine: Engine,
    versions: Mapping[str, StoredTable],
    tasks: Mapping[str, list[FileScanTask]],
    compared: Sequence[int],
    read: Sequence[int],
) -> None:
    """Make `places`, where each row lies, and `copies`, the counts of the rows that changed."""
    names = {id_: schemas.by_id(versions["target"].schema)[id_].name for id_ in read}
    values = "".join(f", {quote(name)} AS f{id_}" for id_, name in names.items())
    # A sort key spells every value, at any depth, as bytes that no other value has.
    parts = ", ".join(f"{x}, 'ASC NULLS LAST'" for x in ["0", *(quote(names[i]) for i in compared)])
    selects = []
    for version, table in versions.items():
        paths = [task.file.file_path for task in tasks[version]]
        files = {"corrie_file": pa.array(paths, pa.string()), "corrie_row": np.arange(len(paths))}
        engine.db.register(f"{version}_files", pa.table(files))
        rows = scan_table(engine, table, tasks[version], columns=names.values(), origin=True)
        rows.create_view(f"{version}_rows")
        selects.append(f"""
            SELECT '{version}'::ENUM('base', 'source', 'target') AS version,
                corrie_row::INTEGER AS file, corrie_pos AS pos,
                md5_number(create_sort_key({parts})) AS digest {values}
            FROM {version}_rows JOIN {version}_files USING (corrie_file)""")
    engine.db.execute(f"""
        CREATE VIEW all_rows AS {" UNION ALL ".join(selects)};
        CREATE TABLE places AS SELECT version, file, pos, digest FROM all_rows""")
    # A file that both sides have, as after a revert, holds rows that they did not each add.
    theirs = set(map(_identity, tasks["source"]))
    shared = [n for n, task in enumerate(tasks["target"]) if _identity(task) in theirs]
    engine.db.execute(f"""
        CREATE TABLE copies AS FROM (
            SELECT digest,
                greatest(
                    count(*) FILTER (version = 'base'),
                    count(*) FILTER (version = 'target' AND file IN {shared}::INTEGER[])
                ) AS base,
                count(*) FILTER (version = 'source') AS source,
                count(*) FILTER (version = 'target') AS target
            FROM places GROUP BY digest
        ) WHERE source <> base OR target <> base""")


@dataclass(frozen=True)
class _Disputes:
    """Finds the rows that both sides changed. Unless they agree, that takes a side to `keep`."""

    engine: Engine
    plan: Plan
    table: str
    keep: Side | None

    def find_among_old_rows(self, known: Key | None) -> None:
        """Rows that both sides removed, each with the new rows that have its key."""
        key = known or keys.infer(self.engine, self.plan.compared)
        self._group(key or self.plan.compared, _OLD_ROW_DISPUTED)
        if known is None:
            self._doubt_deletions()
        if key and self._lumps_other_rows(key):
            self._refuse(
                key,
                f"Other changed rows have the same {self._names(key)}, and would be dropped with "
                "them: name columns that identify a row, with --key",
                guessed=True,
            )
        if key is None and self.keep and self._has_new_rows(OTHER[self.keep]):
            self._refuse(
                self.plan.compared,
                f"No column tells which of the {OTHER[self.keep]}'s new rows are versions of "
                "them: name the columns that identify a row, with --key",
                guessed=True,
            )
        if not self.keep:
            way_out = f"To settle just those, pass --keep-rows {self.table}=source or =target"
            if key and not known:
                way_out += f". Rows are matched by {self._names(key)}, unless you pass --key"
            self._refuse(key or self.plan.compared, way_out, guessed=known is None)
        self._record()

    def find_among_new_rows(self, key: Key) -> None:
        """Rows with a key that both sides wrote, and one of them by an upsert."""
        both_added = "bool_or(source > base) OVER same_key AND bool_or(target > base) OVER same_key"
        self._group(key, both_added)
        if not self.keep:
            side = next(side for side, upserted in self.plan.upserts if upserted == key)
            self._refuse(
                key,
                f"To settle just those, pass --keep-rows {self.table}=source or =target",
                f"the {side} upserted a key that is among the {OTHER[side]}'s new rows",
            )
        self._record()

    def _group(self, key: Key, is_disputed: str) -> None:
        # Without a dropped column, the copies that each side kept may have been different rows.
        unsure = f"{_BOTH_REMOVED} AND source > 0" if self.plan.drops_columns else "false"
        self.engine.db.execute(f"""
            CREATE OR REPLACE TABLE grouped AS
            SELECT *, {is_disputed} AS disputed,
                bool_or(source <> target OR {unsure}) OVER same_key AS clashes,
                bool_or(source < base OR target < base) OVER same_key AS was_there,
                bool_or(source + target > 0) OVER same_key AS is_there
            FROM changed WINDOW same_key AS (PARTITION BY {columns(key)})""")

    def _doubt_deletions(self) -> None:
        """A row that both seem to have deleted may live on as any new row, if the key is wrong."""
        deleted = "disputed AND NOT is_there"
        if count(self.engine, "grouped WHERE NOT was_there AND source <> target"):
            self.engine.db.execute(f"UPDATE grouped SET clashes = true WHERE {deleted}")
        elif count(self.engine, f"grouped WHERE {deleted}"):
            self.engine.db.execute("UPDATE grouped SET disputed = true WHERE NOT was_there")

    def _lumps_other_rows(self, key: Key) -> bool:
        """Whether a clashing key also covers a row that only one side changed or added."""
        lumps = f"""
            SELECT 1 FROM grouped WHERE disputed AND clashes GROUP BY {columns(key)}
            HAVING bool_or((source < base) <> (target < base))
                OR greatest(sum(source), sum(target)) > sum(base)"""
        return bool(count(self.engine, f"({lumps})"))

    def _has_new_rows(self, side: Side) -> bool:
        return bool(count(self.engine, f"grouped WHERE {side} > base AND NOT disputed"))

    def _record(self) -> None:
        self.engine.db.execute(
            "INSERT INTO disputed SELECT digest, clashes FROM grouped WHERE disputed"
        )

    def _refuse(self, key: Key, way_out: str, cause: str = "", *, guessed: bool = False) -> None:
        """Raise if there are rows that clash."""
        if total := count(self.engine, _clashing(key)):
            cause = cause or f"both sides changed {counted(total, 'row')} differently"
            shown = [*self._shown(_clashing(key), key)]
            more = f" and {total - len(shown):,} more" if total > len(shown) else ""
            clashes = self._clashes(key, guessed=guessed)
            is_keyless = guessed and key == self.plan.compared
            if is_keyless and (near := keys.nearest(self.engine, key)):
                self._group(near, _OLD_ROW_DISPUTED)
                clashes = self._clashes(near, guessed=True) or clashes
            raise EntryConflictError(f"{cause} {', '.join(shown)}{more}", way_out, clashes)

    def _clashes(self, key: Key, *, guessed: bool) -> Clashes | None:
        """The first keys in dispute, each with a few of the rows that each version has there."""
        ids = list(dict.fromkeys([*self.plan.compared, *key]))
        names, texts = [self._names([i]) for i in ids], ", ".join(f"f{i}::VARCHAR" for i in ids)
        found = self.engine.db.execute(f"""
            SELECT dense_rank() OVER (ORDER BY {columns(key)}) AS place, version,
                [{texts}]::VARCHAR[]
            FROM grouped UNPIVOT (copies FOR version IN (base, source, target))
            WHERE disputed AND clashes AND copies > 0
            QUALIFY place <= {MOST_CLASHES} AND {_SHOWN_ROWS} >= row_number()
                OVER (PARTITION BY {columns(key)}, version ORDER BY digest)
            ORDER BY place, digest""").fetchall()
        groups: dict[int, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
        for place, version, values in found:
            groups[place][version].append(item(dict(zip(names, values, strict=True))))
        first = tuple(
            Clash(tuple(rows["base"]), tuple(rows["source"]), tuple(rows["target"]))
            for rows in groups.values()
        )
        total, named = count(self.engine, _clashing(key)), (self._names([i]) for i in key)
        changed: dict[str, int] = {side: self._changed_rows(key, side) for side in OTHER}
        return Clashes(tuple(named), first, total, guessed, changed) if first else None

    def _changed_rows(self, key: Key, side: Side) -> int:
        """Under the keys in dispute. An old row and its new version count once."""
        [(rows,)] = self.engine.db.execute(f"""
            SELECT coalesce(sum(n), 0) FROM (
                SELECT greatest(sum(greatest({side} - base, 0)), sum(greatest(base - {side}, 0))) n
                FROM grouped WHERE disputed AND clashes GROUP BY {columns(key)})""").fetchall()
        return rows

    def _shown(self, source: str, key: Key) -> Iterator[str]:
        first = key[:_SHOWN_COLUMNS]
        texts = ", ".join(f"left(f{id_}::VARCHAR, {_SHOWN_CHARACTERS})" for id_ in first)
        query = f"SELECT {texts or 0} FROM {source} ORDER BY {columns(key)} LIMIT {_SHOWN_ROWS}"
        for row in self.engine.db.execute(query).fetchall():
            values = ("NULL" if value is None else " ".join(str(value).split()) for value in row)
            pairs = [f"{self._names([i])}={v}" for i, v in zip(first, values, strict=False)]
            yield f"({', '.join(pairs + ['...'] * (key != first))})"

    def _names(self, key: Sequence[int]) -> str:
        return ", ".join(self.plan.schema.find_field(id_).name for id_ in key)


def _clashing(key: Key) -> str:
    return f"(SELECT DISTINCT {columns(key)} FROM grouped WHERE disputed AND clashes)"


def _pick(engine: Engine, side: Side, tasks: Sequence[FileScanTask], copies: str) -> Positions:
    """Where that many copies of each row lie: the latest, so that older files can stay."""
    picked = engine.db.execute(f"""
        SELECT file, pos FROM places JOIN moves USING (digest)
        WHERE version = '{side}' AND {copies} > 0
        QUALIFY row_number() OVER (PARTITION BY digest ORDER BY file DESC, pos DESC) <= {copies}
        ORDER BY file""").fetchnumpy()
    files, starts = np.unique(picked["file"], return_index=True)
    positions = np.split(np.asarray(picked["pos"], np.int64), starts[1:])
    return {tasks[n].file.file_path: rows for n, rows in zip(files, positions, strict=False)}
