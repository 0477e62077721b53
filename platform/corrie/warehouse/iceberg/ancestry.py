"""Which snapshots a table's metadata keeps: history is the catalog's, so only what engines need.

Engines walk a snapshot's parents to check a commit against those that it raced with, to
fast-forward a branch, and to find the last batch that a streaming job committed.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile

from pyiceberg.table.metadata import TableMetadata, TableMetadataV2
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

_KEPT_APPENDS = 5
_KEPT_BETWEEN_BRANCHES = 100
_KEPT_JOBS = 16

_MARKER = "corrie.marker"
TIDIED = "corrie.joined-small-files"
"""In the summary of a snapshot that holds the very rows and columns of its parent's files."""
# The keys of a summary that name a Spark or Flink job, and those that say how far it has come.
_JOB = ("spark.sql.streaming.queryId", "flink.job-id", "flink.operator-id")
_PROGRESS = ("spark.sql.streaming.epochId", "flink.max-committed-checkpoint-id")


def ancestors(metadata: TableMetadata, snapshot_id: int | None) -> Iterator[Snapshot]:
    """A snapshot and those before it, newest first. It ends even if a client made a cycle."""
    unseen: dict[int | None, Snapshot] = {s.snapshot_id: s for s in metadata.snapshots}
    while snapshot := unseen.pop(snapshot_id, None):
        yield snapshot
        snapshot_id = snapshot.parent_snapshot_id


def only_compacts(metadata: TableMetadata, since: int | None) -> bool:
    """Whether the current snapshot follows from `since` by rewrites that change no row."""
    for snapshot in ancestors(metadata, metadata.current_snapshot_id):
        if not _is(snapshot, Operation.REPLACE):
            return False
        if snapshot.parent_snapshot_id == since:
            return True
    return False


def without_old_snapshots(metadata: TableMetadataV2) -> TableMetadataV2:
    """The metadata with every snapshot expired that no engine needs."""
    refs = metadata.refs.values()
    branches = {ref.snapshot_id for ref in refs if ref.snapshot_ref_type == SnapshotRefType.BRANCH}
    lines = ([*ancestors(metadata, head)] for head in branches)
    on_branches = {s.snapshot_id for line in lines for s in _needed(line, branches)}
    kept = on_branches | {ref.snapshot_id for ref in refs}

    snapshots: dict[int, Snapshot] = {}  # by id, since even a marker may be tagged
    for snapshot in (s for s in metadata.snapshots if s.snapshot_id in kept):
        parent = snapshot.parent_snapshot_id
        is_cut = snapshot.snapshot_id in on_branches and parent not in on_branches
        lost = ancestors(metadata, parent) if is_cut else ()
        snapshots |= {each.snapshot_id: each for each in with_markers(snapshot, lost)}
    update = {
        name: [item for item in getattr(metadata, name) if item.snapshot_id in kept]
        for name in ("statistics", "partition_statistics")
    }
    # With a gap in the log, a read as of some time would get an earlier snapshot.
    log = takewhile(lambda logged: logged.snapshot_id in kept, reversed(metadata.snapshot_log))
    update |= {"snapshots": [*snapshots.values()], "snapshot_log": [*log][::-1], "metadata_log": []}
    return metadata.model_copy(update=update)


def with_markers(oldest: Snapshot, lost: Iterable[Snapshot]) -> list[Snapshot]:
    """`oldest`, after a marker for each streaming job that committed one of its `lost` ancestors.

    A marker is a copy of `oldest` with the job's progress as its summary, so it keeps no file
    alive. Its ids are new, so an engine that raced with a lost snapshot still sees a gap.
    """
    line = [oldest]
    for progress in _progress(lost):
        ids = {"snapshot_id": _id_before(line[0].snapshot_id)}
        ids["parent_snapshot_id"] = _id_before(ids["snapshot_id"])
        summary = Summary(Operation.REPLACE, **progress, **{_MARKER: "true"})
        line[:1] = [
            oldest.model_copy(update={**ids, "summary": summary}),
            line[0].model_copy(update={"parent_snapshot_id": ids["snapshot_id"]}),
        ]
    return line


def _needed(line: list[Snapshot], branches: set[int]) -> list[Snapshot]:
    """Of a branch's ancestors, its last appends, and all back to a branch that it is ahead of.

    The parent of an append holds no data that the head does not. Nor does that of a snapshot
    which only joined small files, and such a one does not count.
    """
    appends = counted = 0
    for snapshot in line[: 2 * _KEPT_APPENDS]:
        tidied = TIDIED in _summary(snapshot)
        if counted == _KEPT_APPENDS - 1 or not (tidied or _is(snapshot, Operation.APPEND)):
            break
        appends, counted = appends + 1, counted + (not tidied)
    near = enumerate(line[: _KEPT_BETWEEN_BRANCHES + 1])
    ahead = max((steps for steps, snapshot in near if snapshot.snapshot_id in branches), default=0)
    own = len([*takewhile(lambda snapshot: _MARKER not in _summary(snapshot), line[1:])])
    return line[: 1 + max(min(appends, own), ahead)]


def _progress(snapshots: Iterable[Snapshot]) -> Iterator[dict[str, str]]:
    """What each of the latest jobs said in its last commit."""
    latest: dict[tuple[str | None, ...], dict[str, str]] = {}
    for summary in map(_summary, snapshots):
        if summary.keys() & _PROGRESS:
            said = {key: summary[key] for key in (*_JOB, *_PROGRESS) if key in summary}
            latest.setdefault(tuple(map(summary.get, _JOB)), said)
    return islice(latest.values(), _KEPT_JOBS)


def _id_before(snapshot_id: int) -> int:
    """The same each time, so that markers stay as they are while their snapshot is kept."""
    return int.from_bytes(hashlib.sha256(str(snapshot_id).encode()).digest()[:8]) >> 1


def _summary(snapshot: Snapshot) -> Mapping[str, str]:
    return snapshot.summary.additional_properties if snapshot.summary else {}


def _is(snapshot: Snapshot, operation: Operation) -> bool:
    return snapshot.summary is not None and snapshot.summary.operation == operation
