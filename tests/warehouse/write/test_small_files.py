"""Compaction that nobody asked for."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyiceberg.manifest import ManifestEntryStatus

from corrie.warehouse.iceberg import ancestry
from corrie.warehouse.iceberg.stored import find
from corrie.warehouse.write import smallfiles
from corrie.warehouse.write.draft import commit
from support.fuzz import cases
from support.tables import files_of, rows_of, stock, trips


@pytest.fixture(scope="module")
def shared_lake(new_lake):
    with new_lake() as lake:
        lake.branch().import_table("trips", trips(0))
        append(lake.branch(), *range(1, 7))
        yield lake


@pytest.fixture
def branch(shared_lake):
    """Seven files of a row each. The next write joins them."""
    return shared_lake.branch().fork(f"branch-{len(shared_lake.refs())}")


def append(branch, *ids, **options):
    return [branch.import_table("trips", trips(n, **options), mode="append") for n in ids]


def ids_of(ref):
    return ref.table("trips").to_arrow()["id"].to_pylist()


@cases(100)
@given(st.lists(st.integers(0, 12).map(lambda n: 2**n), min_size=1, max_size=400))
def test_rows_are_rewritten_a_logarithmic_number_of_times_and_files_stay_few(appends):
    files, rewritten = [], 0
    for rows in appends:
        files.append(rows)
        if joined := smallfiles.newest_to_join([(rows, 1) for rows in files], 10**6):
            files[-joined:] = [sum(files[-joined:])]
            rewritten += files[-1]
    doublings = math.log2(sum(appends))
    assert rewritten <= sum(appends) * doublings
    assert len(files) <= 4 + 2 * doublings


def test_a_write_joins_no_more_bytes_than_its_budget():
    assert smallfiles.newest_to_join([(1, 10)] * 100, 55) == 5


def test_appends_join_their_files_in_order_and_in_their_own_commits(shared_lake, branch):
    before = len(branch.log(100))
    written = append(branch, *range(7, 30))
    assert len(files_of(branch)) <= 3
    assert ids_of(branch) == list(range(30))
    assert [w.commit for w in written[::-1]] == [c.id for c in branch.log(100)[:-before]]
    assert {w.rows for w in written} == {1}
    assert branch.diff().entries[0].lines == ("rows: 7 -> 30 (+23 added, -0 removed)",)
    assert stock(shared_lake, branch.table("trips")).scan().to_arrow().num_rows == 30


def test_an_engine_can_follow_the_snapshots_and_sees_which_files_went(shared_lake, branch):
    first = find(branch._checkout, "trips").metadata.current_snapshot_id
    old = files_of(branch)
    append(branch, 7, 8, 9, 10)
    table = stock(shared_lake, branch.table("trips"))
    line = [*ancestry.ancestors(table.metadata, table.metadata.current_snapshot_id)][::-1]
    assert line[0].snapshot_id == first
    assert [s.summary.operation.value for s in line] == ["append"] * 2 + ["replace"] + [
        "append"
    ] * 3
    gone = {
        entry.data_file.file_path
        for manifest in line[2].manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io, discard_deleted=False)
        if (entry.status, entry.snapshot_id) == (ManifestEntryStatus.DELETED, line[2].snapshot_id)
    }
    assert old < gone
    assert len(gone) == 8


@pytest.mark.parametrize("upserts", [False, True])
def test_both_sides_joining_the_same_files_is_no_conflict(branch, upserts):
    other = branch.fork(f"other-{branch.name}")
    append(branch, 7, 7, 8)
    last = 10 if upserts else 7
    append(other, last)
    assert len(files_of(other)) == 1
    other.table("trips").delete("id = 0")
    if upserts:
        other.import_table("trips", trips(1, 9, tip=2.0), mode="upsert", key="id")
    branch.merge(into=other)
    assert sorted(ids_of(other)) == sorted([*range(1, 9 + upserts), 7, last])


def test_an_append_and_a_dropped_column_can_still_be_reverted(branch):
    other = branch.fork(f"other-{branch.name}")
    [first, _] = append(branch, 7, 8)
    branch.revert(branch.log(100)[4].id)
    branch.revert(first.commit)
    assert sorted(ids_of(branch)) == [0, 1, 2, 3, 5, 6, 8]

    dropped = other.table("trips").drop_columns("tip").commit
    other.import_table("trips", trips(7).drop_columns("tip"), mode="append")
    other.revert(dropped)
    assert rows_of(other, "count(tip)") == [(7,)]


def test_a_loader_resumes_in_its_order_after_the_files_are_joined(branch):
    def loader():
        return branch.table("trips").loader(2, columns=["id"], seed=1)

    whole = [batch["id"].tolist() for batch in loader()]
    first = loader()
    next(iter(first))
    state = first.state_dict()
    append(branch, 7)
    assert len(files_of(branch)) == 1
    resumed = loader()
    resumed.load_state_dict(state)
    assert [batch["id"].tolist() for batch in resumed] == whole[1:]


def test_each_partition_is_joined_by_itself_for_a_remote_writer_too(server):
    main = server.connect("ada", "writer").branch()
    main.import_table("trips", {"id": [0], "odd": [False]}, partition_by="odd")
    for n in range(1, 8):
        written = main.import_table("trips", {"id": [n], "odd": [n % 2 == 1]}, mode="append")
    assert written.notes == ()
    assert len(files_of(main)) == 2
    assert main.table("trips").to_arrow(filter="odd")["id"].to_pylist() == [1, 3, 5, 7]


def test_a_property_turns_it_off(branch):
    off = {smallfiles.PROPERTY: "false"}
    commit(branch._checkout, "trips", lambda draft: draft.properties.update(off), "Turn it off")
    append(branch, 7)
    assert len(files_of(branch)) == 8


def test_a_file_that_cannot_be_read_does_not_stop_the_write(lake):
    main = lake.branch()
    main.import_table("trips", trips(0))
    [lost], root = files_of(main), lake._connection.storage.root
    append(main, *range(1, 7))
    root.delete([root.key(lost)])
    [written] = append(main, 7)
    assert "small files were not joined" in written.notes[0]
    assert len(files_of(main)) == 8
