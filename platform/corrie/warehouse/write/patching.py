"""Applies a statement's changes to a table. Only files that hold a changed row are rewritten."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pyiceberg.table import FileScanTask

from corrie.sql import Engine
from corrie.sql.spooling import Result
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import first_rows
from corrie.warehouse.scan.statements import POSITION_COLUMN, ROW_COLUMN
from corrie.warehouse.write import rowwise
from corrie.warehouse.write.draft import Draft
from corrie.warehouse.write.relations import read_file, row_count

ACTION_COLUMN = "corrie_action"

Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Action:
    """An INSERT, UPDATE or DELETE, and the columns to which it gives values."""

    verb: str
    columns: frozenset[str] = frozenset()


def append(draft: Draft, result: Result) -> None:
    """Add rows that have the table's types. A column that they lack is NULL."""
    draft.rows = draft.write(_with_features(draft, result.tables()))
    if draft.rows:
        _mark_stale(draft, [Action("INSERT", frozenset(result.schema.names))])


def empty(engine: Engine, draft: Draft) -> None:
    draft.rows = row_count(engine, draft.table)
    if draft.rows:
        draft.remove_all_files()
        draft.change_rows([])


class Patch:
    """Changes in the order of their rows: a row's number, its action's, and the new values.

    The numbers of new rows follow the table's. Both sides are streamed, so any size will do.
    """

    def __init__(self, changes: Result, actions: Sequence[Action], table: StoredTable) -> None:
        self._changes, self._actions, self._tasks = changes, actions, table.tasks()
        self._starts = np.array(first_rows(self._tasks))
        self._deletes = np.array([action.verb == "DELETE" for action in actions])
        # By file, and then for the new rows: how many rows each action takes.
        self._counts = np.zeros((len(self._starts), len(actions)), dtype=np.int64)
        self.repeats_rows, last = False, -1
        for batch in changes.tables():
            rows = batch[ROW_COLUMN].to_numpy()
            files = np.searchsorted(self._starts, rows, side="right") - 1
            np.add.at(self._counts, (files, batch[ACTION_COLUMN].to_numpy()), 1)
            self.repeats_rows |= bool((np.diff(rows, prepend=last) == 0).any())
            last = rows[-1]

    def apply(self, engine: Engine, draft: Draft, key: Sequence[str] = ()) -> None:
        """`key` holds the columns by which a MERGE looked for its new rows, and found none."""
        draft.rows = int(self._counts.sum())
        if not draft.rows:
            return
        draft.write(self._rows(engine, draft))
        taken = [a for a, count in zip(self._actions, self._counts.sum(0), strict=True) if count]
        _mark_stale(draft, taken)
        if key and self._counts[-1].any():
            fields = schemas.columns(draft.schema, key, draft.name)
            draft.lineage = draft.lineage.with_upsert(field.field_id for field in fields)

    def _rows(self, engine: Engine, draft: Draft) -> Iterator[pa.Table]:
        pending = _Queue(self._changes)
        for task, start, counts in zip(self._tasks, self._starts, self._counts, strict=False):
            if not counts.any():
                continue
            draft.changes.removed.add(task.file.file_path)
            if counts[self._deletes].sum() < task.file.record_count:
                for rows, numbers in _numbered(engine, draft.table, task, start):
                    changes = pending.take(numbers[0], numbers[-1] + 1)
                    yield self._patched(draft, rows, numbers, changes) if changes else rows
        yield from _with_features(draft, pending.from_row(self._starts[-1]))

    def _patched(
        self, draft: Draft, rows: pa.Table, numbers: Numbers, changes: pa.Table
    ) -> pa.Table:
        places = np.searchsorted(numbers, changes[ROW_COLUMN].to_numpy())
        taken = changes[ACTION_COLUMN].to_numpy()
        for name in set(changes.column_names) & set(rows.column_names):
            sets = np.array([name in action.columns for action in self._actions])[taken]
            picks = np.arange(len(rows))
            picks[places[sets]] = len(rows) + np.flatnonzero(sets)
            old = rows[name]
            both = pa.chunked_array([*old.chunks, *changes[name].cast(old.type).chunks], old.type)
            rows = rows.set_column(rows.schema.get_field_index(name), name, both.take(picks))
        if (deleted := self._deletes[taken]).any():
            kept = np.ones(len(rows), dtype=bool)
            kept[places[deleted]] = False
            rows = rows.filter(kept)
        return rows if deleted.all() else next(_with_features(draft, [rows]))


class _Queue:
    """Hands out the changes in order, holding only those that are asked for."""

    def __init__(self, changes: Result) -> None:
        self._coming, self._held = changes.tables(), changes.schema.empty_table()

    def take(self, start: int, end: int) -> pa.Table:
        """Those to the rows from `start` up to `end`. Earlier ones are passed over."""
        found = []
        while True:
            first, last = np.searchsorted(self._held[ROW_COLUMN].to_numpy(), [start, end])
            if first < last:
                found.append(self._held[first:last])
            self._held = self._held[last:]
            if self._held or (following := next(self._coming, None)) is None:
                return pa.concat_tables(found or [self._held[:0]])
            self._held = following

    def from_row(self, start: int) -> Iterator[pa.Table]:
        self.take(start, start)
        if self._held:
            yield self._held
        yield from self._coming


def _numbered(
    engine: Engine, table: StoredTable, task: FileScanTask, start: int
) -> Iterator[tuple[pa.Table, Numbers]]:
    """The live rows of a file in pieces, each with its rows' numbers."""
    for rows in read_file(engine, table, task, origin=bool(task.delete_files)):
        if task.delete_files:
            yield rows.select(table.arrow_schema.names), start + rows[POSITION_COLUMN].to_numpy()
        else:
            yield rows, np.arange(start, start := start + len(rows))


def _with_features(draft: Draft, stream: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return rowwise.with_features(draft.connection, draft.schema, draft.lineage, stream)


def _mark_stale(draft: Draft, taken: Collection[Action]) -> None:
    """Query features read other rows. One from Python or a frame holds if it was given too."""

    def is_given(field_id: int) -> bool:
        name = draft.schema.find_column_name(field_id)
        return all(action.verb == "DELETE" or name in action.columns for action in taken)

    draft.change_rows(
        feature.field_id
        for feature in draft.lineage.features
        if feature.kind == "query" or not (feature.replayable or is_given(feature.field_id))
    )
