"""What engines look for among a table's earlier snapshots, and what they mean by `replace`."""

import pyarrow as pa
import pytest
from pyiceberg import exceptions
from pyiceberg.table.snapshots import Operation, Summary, ancestors_of

from corrie.warehouse.iceberg import ancestry
from corrie.warehouse.iceberg.stored import find

QUERY, EPOCH = "spark.sql.streaming.queryId", "spark.sql.streaming.epochId"
FLINK = {"flink.job-id": "j", "flink.operator-id": "o", "flink.max-committed-checkpoint-id": "7"}


def trip(id):
    return pa.table({"id": [id], "fare": [1.0]})


def ids(ref):
    return ref.sql("select id from trips order by id")["id"].to_pylist()


def line(table, branch="main"):
    return [*ancestors_of(table.refresh().snapshot_by_name(branch), table.metadata)]


def last_commit(table, key, job):
    """The walk by which a recovering job finds where it was."""
    return next((s.summary for s in line(table) if s.summary[key] == job), None)


@pytest.fixture
def table(catalog, work):
    return catalog().load_table("default.trips")


def test_a_streaming_job_finds_its_last_batch_whatever_came_after(lake, main, work, table):
    def check():
        assert last_commit(table, QUERY, "q")[EPOCH] == "1"
        assert (
            last_commit(table, "flink.job-id", "j").additional_properties.items() >= FLINK.items()
        )

    for epoch in (0, 1):
        table.append(trip(4 + epoch), {QUERY: "q", EPOCH: str(epoch)})
    table.append(trip(6), FLINK)
    work.table("trips").compact()
    check()
    for id in range(7, 13):
        work.import_table("trips", trip(id), mode="append")
    check()
    table.delete("id = 4")
    check()
    main.import_table("trips", trip(13), mode="append")
    main.merge(into=work)
    check()

    lake.expire(days=0)
    lake.gc(grace=0)
    # No marker keeps a deleted row, or has lost its files.
    found = [table.scan(snapshot_id=s.snapshot_id).to_arrow()["id"] for s in table.snapshots()]
    assert [sorted(each.to_pylist()) for each in found] == [ids(work)] * 3


def test_the_metadata_keeps_a_bounded_number_of_jobs(table, monkeypatch):
    monkeypatch.setattr(ancestry, "_KEPT_JOBS", 2)
    for job in range(9):
        table.append(trip(job), {QUERY: str(job), EPOCH: "0"})
    assert [snapshot.summary[QUERY] for snapshot in line(table)] == [*"8765432"]
    table.manage_snapshots().create_tag(line(table)[-1].snapshot_id, "marker").commit()
    assert len(table.snapshots()) == 7


def test_markers_hide_no_rewrite_from_an_engine_that_raced_with_it(work, table):
    table.append(trip(4), {QUERY: "q", EPOCH: "0"})
    started_at = table.current_snapshot().snapshot_id
    work.table("trips").delete("id = 1")
    with pytest.raises(exceptions.ValidationException):
        table.delete("id = 2")
    assert started_at not in {s.parent_snapshot_id for s in line(table)}


def test_a_branch_keeps_its_way_back_to_main_until_that_catches_up(work, table, monkeypatch):
    start = table.current_snapshot()
    table.manage_snapshots().create_branch(start.snapshot_id, "audit").commit()
    table.append(trip(4), {QUERY: "q", EPOCH: "3"}, branch="audit")
    for id in range(5, 10):
        table.append(trip(id), branch="audit")
    table.delete("id = 1", branch="audit")
    assert line(table, "audit")[-1].snapshot_id == start.snapshot_id

    stored = find(work._checkout, "trips").metadata
    with monkeypatch.context() as patch:
        patch.setattr(ancestry, "_KEPT_BETWEEN_BRANCHES", 3)
        assert len(ancestry.without_old_snapshots(stored).snapshots) == 3

    table.manage_snapshots().set_current_snapshot(ref_name="audit").commit()
    assert ids(work) == [*range(2, 10)]
    assert last_commit(table, QUERY, "q")[EPOCH] == "3"
    assert len(table.snapshots()) == 2


def test_a_walk_ends_though_a_snapshot_is_its_own_parent(work):
    stored = find(work._checkout, "trips").metadata
    head = stored.current_snapshot()
    looped = head.model_copy(update={"parent_snapshot_id": head.snapshot_id})
    pruned = ancestry.without_old_snapshots(stored.model_copy(update={"snapshots": [looped]}))
    assert pruned.snapshots == [looped]


def rewrite(table, *operations, rows="true"):
    """Write rows anew in two snapshots of one commit, which claim these operations."""
    transaction = table.transaction()
    transaction.overwrite(table.scan(rows).to_arrow())
    added = [update.snapshot for update in transaction._updates if hasattr(update, "snapshot")]
    for snapshot, operation in zip(added, operations, strict=True):
        object.__setattr__(snapshot, "summary", Summary(operation))
    transaction.commit_transaction()


@pytest.mark.parametrize("compacted_is_source", [True, False])
def test_an_engines_compaction_conflicts_with_no_change(catalog, main, compacted_is_source):
    main.table("trips").add_columns({"double": "fare * 2"})
    compacted, changed = main.fork("compacted"), main.fork("changed")
    rewrite(catalog("compacted").load_table("default.trips"), Operation.REPLACE, Operation.REPLACE)
    changed.table("trips").delete("id = 2")
    source, target = (compacted, changed) if compacted_is_source else (changed, compacted)
    source.merge(into=target)

    assert ids(target) == [1, 3]
    assert not compacted.table("trips").features["double"].stale


def test_a_compaction_does_not_hide_another_change_in_its_commit(main, work, table):
    rewrite(table, Operation.OVERWRITE, Operation.REPLACE, rows="id != 1")
    main.table("trips").delete("id = 2")
    work.merge()
    assert ids(main) == [3]
