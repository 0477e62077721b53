"""Which small files a write joins as it goes, as in a log-structured tree.

Only a partition's newest files are joined, so its rows keep their order. None is joined with
fewer rows than it has, so a row is rewritten once for each doubling of its file.
"""

from collections import defaultdict
from collections.abc import Sequence

from pyiceberg.table import FileScanTask

from corrie.warehouse.iceberg.datafiles import WriteProperties
from corrie.warehouse.iceberg.stored import StoredTable

PROPERTY = "corrie.auto-compact"
# Looking takes every manifest, which most writes need not read.
_SNAPSHOTS_APART = 8
_FEWEST_FILES = 4
_SMALL_SHARE = 16


def is_due(before: StoredTable | None) -> bool:
    """Whether the write that follows this version looks for small files."""
    if before is None or before.metadata.properties.get(PROPERTY, "").lower() == "false":
        return False
    return (before.metadata.last_sequence_number + 1) % _SNAPSHOTS_APART == 0


def choose(table: StoredTable) -> list[FileScanTask]:
    """The files to join now, one partition after another: about one full file's bytes at most."""
    budget = WriteProperties.of(table.schema, table.metadata.properties).target_bytes
    largest, columns = budget // _SMALL_SHARE, table.schema.field_ids
    runs: dict[object, list[FileScanTask]] = defaultdict(list)
    for task in table.tasks():
        if task.file.spec_id != table.metadata.default_spec_id:
            continue
        # A revert can bring back a dropped column or a deleted row only while its file stays.
        hides = task.delete_files or not columns.issuperset(task.file.value_counts or ())
        if hides or task.file.file_size_in_bytes >= largest:
            runs[task.file.partition].clear()
        else:
            runs[task.file.partition].append(task)
    chosen: list[FileScanTask] = []
    for run in sorted(runs.values(), key=len, reverse=True):
        sizes = [(task.file.record_count, task.file.file_size_in_bytes) for task in run]
        if joined := newest_to_join(sizes, budget):
            chosen += run[-joined:]
            budget -= sum(size for _, size in sizes[-joined:])
    return chosen


def newest_to_join(files: Sequence[tuple[int, int]], budget: int) -> int:
    """How many of the last of these files to join, given the rows and bytes of each."""
    joined = rows = most = 0
    for taken, (own, size) in enumerate(reversed(files), 1):
        rows, most, budget = rows + own, max(most, own), budget - size
        if budget < 0:
            break
        if taken >= _FEWEST_FILES and 2 * most <= rows:
            joined = taken
    return joined
