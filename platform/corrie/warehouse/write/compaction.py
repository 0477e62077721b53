"""Compaction: rewrites small files, files with deletes, and files of an older partition spec."""

from collections import defaultdict
from collections.abc import Sequence

from pyiceberg.table import FileScanTask

from corrie.connections.checkout import Checkout
from corrie.host.wording import counted
from corrie.sql import Engine
from corrie.warehouse.iceberg.datafiles import WriteProperties
from corrie.warehouse.write.draft import Draft, Written, commit_with_engine
from corrie.warehouse.write.relations import read_files


def compact(checkout: Checkout, name: str) -> Written:
    """Hold the same rows in fewer files. It commits nothing where there is nothing to gain."""

    def edit(engine: Engine, draft: Draft) -> None:
        table = draft.table

        def untouched(lost: Draft) -> bool:
            """Appends do not stop a compaction, however often they come."""
            live = {task.file.file_path for task in table.tasks()}
            same_deletes = set(table.delete_files()) == set(lost.table.delete_files())
            rewritten = lost.changes.removed - {file.file_path for file in table.delete_files()}
            return same_deletes and rewritten <= live

        if draft.resume(untouched):
            return
        target_bytes = WriteProperties.of(draft.schema, draft.properties).target_bytes
        chosen = plan(table.tasks(), draft.spec.spec_id, target_bytes)
        if not chosen:
            draft.notes.append(f"Table {name} is compact already.")
            return
        draft.changes.same_rows = True
        draft.changes.removed.update(task.file.file_path for task in chosen)
        draft.rows = draft.write(read_files(engine, table, chosen))
        made = len(draft.changes.added)
        draft.notes.append(f"Rewrote {counted(len(chosen), 'file')} as {made:,}.")

    return commit_with_engine(checkout, name, edit, f"Compact {name}")


def plan(tasks: Sequence[FileScanTask], spec_id: int, target_bytes: int) -> list[FileScanTask]:
    """The files worth rewriting, one partition after another."""
    outdated = [task for task in tasks if task.file.spec_id != spec_id]
    groups = defaultdict(list)
    for task in tasks:
        small = task.file.file_size_in_bytes < target_bytes * 3 // 4
        if task.file.spec_id == spec_id and (small or task.delete_files):
            groups[task.file.partition].append(task)
    # Outdated files may add to any partition, so then even a lone small file is taken along.
    worthwhile = (g for g in groups.values() if outdated or len(g) > 1 or g[0].delete_files)
    return [*outdated, *(task for group in worthwhile for task in group)]
