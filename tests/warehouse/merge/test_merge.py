import pyarrow as pa
import pytest

from corrie import MergeConflictError
from corrie.warehouse.write.logs import append_to_log
from support.tables import files_of, rows_of, trips


def append(*ids):
    return lambda branch: branch.import_table("trips", trips(*ids), mode="append")


def replace(*ids):
    return lambda branch: branch.import_table("trips", trips(*ids), mode="replace")


def upsert(*ids, tip=2.0):
    return lambda branch: branch.import_table(
        "trips", trips(*ids, tip=tip), mode="upsert", key="id"
    )


def call(method, *arguments, **options):
    return lambda branch: getattr(branch.table("trips"), method)(*arguments, **options)


def feature(**expressions):
    return call("add_columns", expressions)


def function(name):
    return call("add_columns", lambda batch: {name: batch["id"]})


def each(*changes):
    return lambda branch: [change(branch) for change in changes]


def recreate(branch):
    branch.drop_table("trips")
    branch.import_table("trips", trips(1))


def retype(branch):
    branch.import_table("trips", trips(7).set_column(2, "tip", [["none"]]), mode="replace")


@pytest.fixture(scope="module")
def shared_lake(new_lake):
    with new_lake() as lake:
        lake.branch().import_table("trips", trips(1, 2))
        append(3, 4)(lake.branch())
        yield lake


@pytest.fixture
def sides(shared_lake):
    """Two branches of a table with the files [1, 2] and [3, 4]."""
    number = len(shared_lake.refs())
    return [shared_lake.branch().fork(f"{name}-{number}") for name in ("one", "other")]


def merge_both_ways(one, other):
    """The two results. Each side is merged into a copy of the other."""
    results = [side.fork(f"into-{side.name}") for side in (other, one)]
    one.merge(into=results[0])
    other.merge(into=results[1])
    return results


@pytest.mark.parametrize(
    ("first", "second", "columns", "expected"),
    [
        (append(5), append(6), "id", [1, 2, 3, 4, 5, 6]),
        (call("delete", "id = 1"), upsert(3), "id * tip", [2, 4, 6]),
        (call("compact"), append(5), "id", [1, 2, 3, 4, 5]),
        (upsert(1, 5), upsert(3, 6), "id * tip", [2, 2, 4, 6, 10, 12]),
        (call("rename_column", "fare", "price"), append(5), "price", [10, 20, 30, 40, 50]),
        (
            each(call("partition_by", "id"), append(5, 6)),
            each(call("partition_by", "bucket(2, id)"), append(7), call("partition_by")),
            "id",
            [1, 2, 3, 4, 5, 6, 7],
        ),
    ],
)
def test_changes_to_different_files_merge_with_no_data_copied(
    sides, first, second, columns, expected
):
    first(sides[0])
    second(sides[1])
    for merged in merge_both_ways(*sides):
        assert [value for (value,) in rows_of(merged, columns)] == expected
        assert files_of(merged) <= files_of(sides[0]) | files_of(sides[1])
        assert len(merged.table("trips").to_arrow(filter="id = 5")) == (len(expected) > 3)


@pytest.mark.parametrize(
    ("first", "second", "columns", "expected"),
    [
        (feature(a="id + 1"), feature(b="id * 10"), "a + b", [12, 23, 34, 45]),
        (feature(a="id + 1"), append(5), "a", [2, 3, 4, 5, 6]),
        (feature(a="id + 1"), each(append(5), call("compact")), "a", [2, 3, 4, 5, 6]),
        (feature(a="tip"), each(upsert(1), call("delete", "id > 2")), "a", [1, 2]),
        (each(feature(a="id + 1"), append(5)), append(6), "a", [2, 3, 4, 5, 6, 7]),
        (feature(a="fare"), each(append(5), call("rename_column", "fare", "x")), "a - x", [0] * 5),
        (
            feature(a="id + 1", b="a * 2"),
            each(feature(a="id + 1"), append(5)),
            "b",
            [4, 6, 8, 10, 12],
        ),
        (function("a"), feature(b="id * 10"), "a + b", [11, 22, 33, 44]),
        (function("a"), call("compact"), "a", [1, 2, 3, 4]),
        (function("a"), feature(b="sum(id) OVER (ORDER BY id)"), "a + b", [2, 5, 9, 14]),
    ],
)
def test_features_are_there_for_every_row_after_a_merge(sides, first, second, columns, expected):
    first(sides[0])
    second(sides[1])
    for merged in merge_both_ways(*sides):
        assert [value for (value,) in rows_of(merged, columns)] == expected
        assert not any(feature.stale for feature in merged.table("trips").features.values())


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (call("delete", "id = 1"), upsert(1), r"changed 1 row differently \(id=1\)"),
        (function("a"), append(5), "'a' .* a Python function, so it cannot be replayed"),
        (function("a"), each(append(5), call("compact")), "cannot be replayed"),
        (feature(a="sum(id) OVER ()"), append(5), "a query, so it cannot be replayed"),
        (feature(a="(id * 10)::TINYINT"), append(50), "cannot be replayed. Cannot compute a"),
        (upsert(5), append(5), r"upserted a key .* \(id=5\)"),
        (upsert(5), upsert(3, 5, tip=3.0), r"upserted a key .* \(id=5\)"),
        (replace(1, 2, 5), replace(1, 2, 3, 5), "both sides replaced all of its rows"),
        (feature(a="id + 1"), feature(a="id + 2"), "both sides made a column named 'a'"),
        (call("rename_column", "tip", "a"), call("rename_column", "tip", "b"), "'tip' was changed"),
        (call("drop_columns", "tip"), call("rename_column", "tip", "b"), "'tip' was dropped"),
        (
            call("drop_columns", "tip"),
            feature(a="tip"),
            "reads a column that the other side dropped",
        ),
        (call("drop_columns", "id"), call("partition_by", "id"), "partitions by a column"),
        (call("partition_by", "id"), call("partition_by", "bucket(2, id)"), "the partitioning"),
        (retype, append(5), "'tip' was replaced"),
        (lambda branch: branch.drop_table("trips"), append(5), "dropped on the"),
        (recreate, append(5), "dropped and created anew"),
    ],
)
def test_a_conflict_names_the_table_and_the_cause_and_changes_nothing(sides, first, second, cause):
    first(sides[0])
    second(sides[1])
    heads = [side.commit for side in sides]
    for (source, target), dry_run in zip((sides, sides[::-1]), (False, True), strict=True):
        with pytest.raises(MergeConflictError, match=f"table trips: .*{cause}"):
            source.merge(into=target, dry_run=dry_run)
    assert [side.commit for side in sides] == heads


def test_a_window_is_stale_after_a_merge_that_redefines_its_input(sides):
    feature(a="id")(sides[0])
    sides[0].merge(into=sides[1])
    call("add_columns", {"a": "-id"}, replace=True)(sides[0])
    feature(total="sum(a) OVER ()")(sides[1])
    for merged in merge_both_ways(*sides):
        assert merged.table("trips").features["total"].stale
        merged.table("trips").refresh_features()
        assert rows_of(merged, "DISTINCT total") == [(-10,)]


def test_a_dry_run_stores_nothing(shared_lake, sides):
    feature(a="id + 1")(sides[0])
    append(5)(sides[1])
    root = shared_lake._connection.storage.root
    before = len([*root.list("tables/")])
    [merged] = sides[0].merge(into=sides[1], dry_run=True).entries
    assert (merged.kind, merged.name) == ("table", "trips")
    assert len([*root.list("tables/")]) == before


def test_a_branch_catches_up_and_merges_more_than_once(sides):
    branch, trunk = sides
    for n, name in ((5, "a"), (7, "b")):
        feature(**{name: f"id + {n}"})(branch)
        append(n)(trunk)
        trunk.merge(into=branch)
        append(n + 1)(trunk)
        branch.merge(into=trunk)
    assert rows_of(trunk, "id, a, b") == [(n, n + 5, n + 7) for n in range(1, 9)]


def test_equal_rows_keep_their_own_values_when_two_features_meet(sides):
    append(1)(sides[0])
    sides[0].merge(into=sides[1])
    feature(a="row_number() OVER (ORDER BY id)")(sides[0])
    feature(b="count(*) OVER (PARTITION BY id)")(sides[1])
    sides[0].merge(into=sides[1])
    assert rows_of(sides[1], "id, a, b") == [(1, 1, 2), (1, 2, 2), (2, 3, 1), (3, 4, 1), (4, 5, 1)]


@pytest.mark.parametrize(
    "change",
    [
        append(9),
        upsert(1, 9),
        call("delete", "id = 1"),
        feature(a="1"),
        call("drop_columns", "tip"),
    ],
)
def test_a_revert_undoes_one_change_and_keeps_later_rows(sides, change):
    branch, before = sides[0], rows_of(sides[0])
    commit = change(branch).commit
    branch.import_table("trips", trips(5).drop_columns("tip"), mode="append")
    branch.revert(commit)
    assert rows_of(branch) == [*before, (5, 50, None)]


def test_a_revert_that_would_lose_values_is_a_conflict(sides):
    one, other = sides
    dropped = one.table("trips").drop_columns("tip").commit
    one.table("trips").compact()
    with pytest.raises(MergeConflictError, match="'tip' is restored"):
        one.revert(dropped)

    other.table("trips").add_empty_column("n", "int")
    widened = other.table("trips").widen_column("n", "long").commit
    other.import_table("trips", pa.table({"n": [2**40]}), mode="append")
    with pytest.raises(MergeConflictError, match="'n' has another type"):
        other.revert(widened)


def test_one_name_created_twice_conflicts_unless_it_is_a_log(sides):
    for n, side in enumerate(sides):
        append_to_log(side._checkout, "runs", trips(n), "Record a run")
    sides[0].merge(into=sides[1])
    assert rows_of(sides[1], "id", "runs") == [(0,), (1,)]

    for side in sides:
        side.import_table("zones", trips(1))
    with pytest.raises(MergeConflictError, match="zones: created on both sides"):
        sides[0].merge(into=sides[1])


def test_a_diff_counts_rows_not_files_and_lists_them_by_key(sides):
    branch = sides[0]
    each(upsert(1, 5), call("delete", "id = 4"), call("rename_column", "fare", "price"))(branch)
    feature(rate="tip / price")(branch)
    [entry] = branch.diff(key="id").entries
    assert entry.lines == (
        "~ column fare is now named price",
        "+ column rate double = tip / price (row-wise)",
        "rows: 4 -> 4 (+2 added, -2 removed)",
        "~ id=1: tip 1.0 -> 2.0",
        "- id=4: price=40.0, tip=1.0",
        "+ id=5: price=50.0, tip=2.0",
    )
    assert branch.diff(key="id", limit=1).entries[0].lines[-1] == "... and 2 more"
    assert "no column 'nope'" in branch.diff(key="nope").entries[0].lines[-1]


def test_a_diff_sees_through_compaction_and_a_replace(sides):
    sides[0].table("trips").compact()
    assert sides[0].diff(key="id").entries[0].lines == ("rows: 4, unchanged",)
    retype(sides[1])
    assert sides[1].diff().entries[0].lines == (
        "~ column tip is now string, was double",
        "rows: 4 -> 1 (+1 added, -4 removed)",
    )
