"""Merges two records of what a table has taken in, unless the rows of a file would come twice."""

import operator
from collections.abc import Iterator

from corrie import sortedmap
from corrie.catalog.kind import EntryConflictError
from corrie.sortedmap import Edit, Row, SortedMap
from corrie.warehouse.iceberg import taken
from corrie.warehouse.iceberg.fileio import Uploads
from corrie.warehouse.iceberg.stored import StoredTable


def merge_taken(
    base: StoredTable, source: StoredTable, target: StoredTable, uploads: Uploads | None
) -> str | None:
    """The root of the merged record. Without `uploads`, it only looks for a conflict."""
    was, theirs, ours = (table.lineage.taken for table in (base, source, target))
    if theirs in (was, ours) or ours == was:
        return theirs if ours == was else ours
    edits = list(_edits(base.taken, source.taken, target.taken))
    return taken.write(target.taken, edits, uploads) if edits and uploads else ours


def _edits(base: SortedMap, source: SortedMap, target: SortedMap) -> Iterator[Edit]:
    changes = sortedmap.merge(base.diff(source), base.diff(target), operator.eq)
    for (key, was, theirs), on_both_sides in changes:
        ours = next(iter(target.get([key]).to_pylist()), None) if on_both_sides else None
        if ours is None:
            yield key, theirs
        elif theirs and _added_twice(was, theirs, ours):
            cursor = key.removeprefix(taken.CURSOR)
            what = f"took in {key}" if cursor == key else f"appended by the cursor {cursor}"
            raise EntryConflictError(f"both sides {what}, so the same rows would come twice")


def _added_twice(base: Row | None, source: Row, target: Row) -> bool:
    """In a revert, the source has fewer loads than the base, and adds nothing."""
    both = min(source["loads"], target["loads"]) > (base["loads"] if base else 0)
    return both and (source["once"] or target["once"])
