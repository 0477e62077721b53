import pytest

from corrie import MergeConflictError
from support.tables import files_of, rows_of, trips

TOTAL = {"total": "sum(id) OVER ()"}
RATE = ({"rate": "rates.rate"}, "LEFT JOIN rates USING (id)")


@pytest.fixture(scope="module")
def shared_lake(new_lake):
    with new_lake() as lake:
        fill(lake.branch())
        yield lake


@pytest.fixture
def sides(shared_lake):
    number = len(shared_lake.refs())
    return [shared_lake.branch().fork(f"{name}-{number}") for name in ("branch", "trunk")]


def fill(main):
    main.import_table("trips", trips(1, 2))
    main.import_table("rates", {"id": [1, 2], "rate": [10, 20]})


def append(branch, *ids):
    branch.import_table("trips", trips(*ids), mode="append")


def join_rates(branch):
    branch.table("trips").add_columns(RATE[0], join=RATE[1])


def are_fresh(branch):
    return not any(feature.stale for feature in branch.table("trips").features.values())


@pytest.mark.parametrize("catching_up", [False, True])
def test_a_window_and_what_reads_it_are_computed_on_both_sides_rows(sides, catching_up):
    branch, trunk = sides
    branch.table("trips").delete("id = 1")
    branch.table("trips").add_columns(TOTAL)
    branch.table("trips").add_columns({"rest": "total - id"})
    trunk.import_table("trips", trips(2, 5, tip=2.0), mode="upsert", key="id")
    source, target = sides[::-1] if catching_up else sides
    with pytest.raises(MergeConflictError, match="pass --recompute"):
        source.merge(into=target)
    head = target.commit
    assert source.merge(into=target, recompute=True, dry_run=True).commit == target.commit == head
    source.merge(into=target, recompute=True)
    assert rows_of(target, "id, tip, total, rest") == [(2, 2, 7, 5), (5, 2, 7, 2)]
    assert are_fresh(target)
    assert target.log(1)[0].parents == (head, source.commit)


@pytest.mark.parametrize("more_trips", [[], [3]])
def test_a_join_sees_the_other_table_as_merged(sides, more_trips):
    branch, trunk = sides
    join_rates(branch)
    trunk.import_table("rates", {"id": [2, 3], "rate": [21, 30]}, mode="upsert", key="id")
    append(trunk, *more_trips)
    branch.merge(into=trunk, recompute=True)
    assert rows_of(trunk, "rate") == [(10,), (21,), (30,)][: 2 + len(more_trips)]


def test_a_feature_is_computed_after_the_one_of_another_table_that_it_reads(sides):
    branch, trunk = sides
    branch.table("trips").add_columns(TOTAL)
    branch.table("rates").add_columns({"seen": "(SELECT max(total) FROM trips)"})
    append(trunk, 4)
    branch.merge(into=trunk, recompute=True)
    assert rows_of(trunk, "DISTINCT seen", "rates") == [(7,)]


def test_a_feature_that_both_sides_added_and_then_refreshed_is_computed_once_more(sides):
    branch, trunk = sides
    for side, id_ in zip(sides, (3, 4), strict=True):
        append(side, id_)
        side.table("trips").add_columns(TOTAL)
    branch.merge(into=trunk, recompute=True)
    trunk.merge(into=branch)
    for side, id_ in zip(sides, (5, 6), strict=True):
        append(side, id_)
        side.table("trips").refresh_features()
    branch.merge(into=trunk, recompute=True)
    assert rows_of(trunk, "id, total") == [(n, 21) for n in range(1, 7)]


def test_what_is_up_to_date_is_not_rewritten(sides):
    branch, trunk = sides
    join_rates(branch)
    trunk.import_table("zones", {"id": [1]})
    branch.merge(into=trunk, recompute=True)
    assert files_of(trunk) == files_of(branch)


def test_values_from_python_and_a_join_that_now_repeats_rows_still_conflict(sides):
    branch, trunk = sides
    scored = branch.fork(f"scored-{branch.name}")
    scored.table("trips").add_columns(lambda batch: {"score": batch["id"]})
    join_rates(branch)
    append(trunk, 3)
    trunk.import_table("rates", {"id": [1], "rate": [11]}, mode="append")
    head = trunk.commit
    with pytest.raises(MergeConflictError, match="a Python function"):
        scored.merge(into=trunk, recompute=True)
    with pytest.raises(MergeConflictError, match=r"trips: a feature cannot be recomputed.* once"):
        branch.merge(into=trunk, recompute=True)
    assert trunk.commit == head


def test_a_server_recomputes_with_the_callers_rights_and_before_the_checks(lake, server, cli):
    main = lake.branch()
    fill(main)
    branch = main.fork("rated")
    join_rates(branch)
    branch.table("trips").add_columns(TOTAL)
    append(main, 3)
    main.protect("FROM trips WHERE total IS DISTINCT FROM 6")
    lake.access.grant("table", "rates", "user:ada", "read")

    reply = server.client("bob", "writer").post("/v1/refs/rated/merge", json={"recompute": True})
    assert reply.status_code == 409
    assert "There is no table 'rates'" in reply.json()["conflicts"][0]["cause"]
    cli("branch", "merge", "rated", "--recompute", env=server.env("ada", "writer"))
    assert rows_of(main, "id, rate, total") == [(1, 10, 6), (2, 20, 6), (3, None, 6)]
    assert main.table("trips").to_arrow().schema == branch.table("trips").to_arrow().schema
