import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from corrie.errors import (
    AlreadyExistsError,
    ConflictError,
    FormatVersionError,
    InvalidInputError,
    NotFoundError,
)
from corrie.warehouse.iceberg import datafiles, lineage
from corrie.warehouse.iceberg.stored import find
from support.tables import files_of, rows_of, stock, trips


@pytest.fixture
def main(lake):
    lake.branch().import_table("trips", trips(1, 2, 3))
    return lake.branch()


def test_every_kind_of_write_works_through_every_catalog(any_lake):
    main = any_lake.branch()
    assert main.import_table("Sales.Trips", trips(1, 2)).table == "sales.trips"
    branch = main.fork("tips")
    table = branch.table("sales.trips")
    table.add_columns({"rate": "tip / fare"})
    branch.import_table("sales.trips", trips(2, 3, tip=6.0), mode="upsert", key="id")
    table.delete("id = 1")
    main.import_table("sales.trips", trips(4), mode="append")
    assert main.table("sales.trips").schema.names == ["id", "fare", "tip"]

    branch.merge()
    main.table("sales.trips").compact()
    assert rows_of(main, "id, rate", "sales.trips") == [(2, 0.3), (3, 0.2), (4, 0.025)]


@pytest.mark.parametrize(
    "partition_by",
    [[], ["day", "at", "flag", "price"], ["hour(at)", "bucket(4, a.b c)", "truncate(2, a.b c)"]],
)
def test_all_types_survive_a_rewrite_and_read_in_stock_pyiceberg(lake, partition_by):
    rows = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int32()),
            "a.b c": ["été", None, "x"],
            "flag": [True, None, False],
            "ratio": pa.array([0.5, None, 1], pa.float32()),
            "price": pa.array([Decimal("-1.25"), None, 1], pa.decimal128(9, 2)),
            "huge": pa.array([10**30, None, 1], pa.decimal128(38, 0)),
            "day": [dt.date(1969, 12, 31), None, dt.date(2024, 1, 1)],
            "time": [dt.time(1, 2, 3), None, dt.time()],
            "at": pa.array([-1, None, 1], pa.timestamp("us", "UTC")),
            "blob": [b"\x00\xff", None, b""],
            "uuid": pa.array([uuid.UUID(int=7).bytes, None, bytes(16)], pa.uuid()),
            "uuids": pa.array([[bytes(16)], None, []], pa.list_(pa.binary(16))).cast(
                pa.list_(pa.uuid())
            ),
            "tags": [["a", None], None, []],
            "point": [{"x": 1, "ys": [1.5]}, None, {"x": None, "ys": None}],
            "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        }
    )
    main = lake.branch()
    main.import_table("t", rows, partition_by=partition_by)
    table = main.table("t")
    table.add_columns({"n": "count(*) OVER ()"})
    table.drop_columns("n")
    table.delete("id = 3")
    main.import_table("t", rows.slice(0, 1), mode="upsert", key=["uuid", "at"])

    expected = rows.slice(0, 2).to_pylist()
    assert table.to_arrow().sort_by("id").to_pylist() == expected
    assert stock(lake, table).scan().to_arrow().sort_by("id").to_pylist() == expected
    early = stock(lake, table).scan("at < '1970-01-01T00:00:00+00:00' and price < 0.00")
    assert early.to_arrow().to_pylist() == expected[:1]


def test_append_matches_columns_by_name_and_reports_the_missing(main):
    written = main.import_table("trips", pa.table({"TIP": [9], "id": [4]}), mode="append")
    assert rows_of(main)[-1] == (4, None, 9.0)
    assert "NULL in new rows: fare" in written.notes[0]


def test_append_adds_an_unknown_column_only_when_asked(main):
    wider = trips(4).append_column("zone", [["north"]])
    with pytest.raises(InvalidInputError, match=r"no column 'zone'.*--add-columns"):
        main.import_table("trips", wider, mode="append")
    main.import_table("trips", wider, mode="append", add_columns=True)
    assert rows_of(main, "id, zone")[2:] == [(3, None), (4, "north")]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("trips", {}, AlreadyExistsError, "--mode append"),
        ("a/b", {}, InvalidInputError, "not a table name"),
        ("trips", {"mode": "merge"}, InvalidInputError, "not a mode"),
        ("trips", {"mode": "upsert"}, InvalidInputError, "--key"),
        ("trips", {"mode": "append", "key": "id"}, InvalidInputError, "--mode upsert"),
        ("trips", {"mode": "upsert", "key": "idd"}, NotFoundError, "Did you mean 'id'"),
        ("trips", {"mode": "upsert", "key": "tip"}, InvalidInputError, "duplicate keys.*tip=1.0"),
        ("other", {"partition_by": "day(id)"}, InvalidInputError, "has type long"),
        ("other", {"partition_by": "week(id)"}, InvalidInputError, "bucket"),
        ("other", {"delimeter": ";"}, InvalidInputError, "no import option 'delimeter'"),
    ],
)
def test_a_refused_import_says_why_and_commits_nothing(main, name, options, error, message):
    head = main.commit
    with pytest.raises(error, match=message):
        main.import_table(name, trips(3, 4), **options)
    assert main.commit == head


def test_a_misfit_after_many_good_rows_commits_nothing(main, tmp_path):
    path = tmp_path / "more.csv"
    path.write_text("id,fare\n" + "4,1.5\n" * 200_000 + "five,1.5\n")
    head = main.commit
    with pytest.raises(InvalidInputError, match=r"more.csv line 200,?002.*id"):
        main.import_table("trips", path, mode="append")
    assert main.commit == head


def test_writes_that_change_nothing_make_no_commit(main):
    head = main.commit
    main.import_table("trips", trips(), mode="append")
    main.import_table("trips", trips(), mode="upsert", key="id")
    main.table("trips").delete("fare < 0")
    main.table("trips").compact()
    main.table("trips").partition_by()
    main.table("trips").refresh_features()
    assert main.commit == head


def test_upsert_and_delete_rewrite_only_the_files_that_hold_their_rows(main):
    [first] = files_of(main)
    main.import_table("trips", trips(4, 5), mode="append")
    main.import_table("trips", trips(5, 6, tip=2.0), mode="upsert", key="id")
    main.table("trips").delete("id = 4")
    assert first in files_of(main)
    assert rows_of(main, "id, tip") == [(1, 1), (2, 1), (3, 1), (5, 2), (6, 2)]


def test_upsert_keeps_the_columns_that_its_input_lacks(main):
    main.import_table("trips", pa.table({"id": [2, 9], "tip": [5, 5]}), mode="upsert", key="id")
    assert rows_of(main) == [(1, 10, 1), (2, 20, 5), (3, 30, 1), (9, None, 5)]


def test_delete_takes_a_subquery_and_refuses_what_is_no_condition(main):
    main.import_table("refunds", pa.table({"trip": [2]}))
    assert main.table("trips").delete("trips.id IN (SELECT trip FROM refunds)").rows == 1
    for text in ("id", "true) OR (true", "true; DROP TABLE refunds", "nope > 1"):
        with pytest.raises(InvalidInputError):
            main.table("trips").delete(text)
    assert rows_of(main, "id") == [(1,), (3,)]


def test_replace_takes_new_columns_and_keeps_the_features_that_still_apply(main):
    main.table("trips").add_columns({"double": "2 * id", "rate": "tip / fare"})
    written = main.import_table("trips", pa.table({"id": [0.25], "zone": ["n"]}), mode="replace")
    assert main.table("trips").to_arrow().to_pylist() == [{"id": 0.25, "zone": "n", "double": 0.5}]
    assert "rate" in written.notes[0]

    written = main.import_table("trips", pa.table({"id": [1], "double": [7]}), mode="replace")
    assert written.notes == ("Taken from the input, so no longer features: double.",)
    assert rows_of(main) == [(1, 7)]


def test_columns_and_partitioning_change_without_a_rewrite(lake):
    main = lake.branch()
    main.import_table("trips", pa.table({"id": pa.array([1], pa.int32()), "a": ["old"], "b": [2]}))
    table, before = main.table("trips"), files_of(main)
    table.widen_column("id", "long")
    table.drop_columns("a")
    table.rename_column("b", "c")
    table.add_empty_column("a", "string")
    table.partition_by("bucket(4, id)")
    assert files_of(main) == before

    main.import_table("trips", pa.table({"id": [2**40], "a": ["new"]}), mode="append")
    assert rows_of(main) == [(1, 2, None), (2**40, None, "new")]
    assert stock(lake, table).scan("id = 1").to_arrow().to_pylist() == [
        {"id": 1, "c": 2, "a": None}
    ]
    assert table.info().partitioning == ("bucket(4, id)",)


def test_changes_of_columns_that_would_break_the_table_are_refused(main):
    table = main.table("trips")
    table.add_columns({"rate": "tip / fare"})
    with pytest.raises(ConflictError, match="'rate' is computed from 'tip'"):
        table.drop_columns("tip")
    with pytest.raises(InvalidInputError, match="cannot go from double to long"):
        table.widen_column("fare", "long")
    with pytest.raises(InvalidInputError, match="already a column"):
        table.rename_column("fare", "TIP")
    with pytest.raises(InvalidInputError, match="at least one column"):
        table.drop_columns(*table.schema.names)


def test_a_partition_column_is_dropped_once_no_file_needs_it(lake, main):
    table = main.table("trips")
    table.partition_by("id")
    table.compact()
    assert len(files_of(main)) == 3
    table.partition_by()
    with pytest.raises(ConflictError, match="Compact the table first"):
        table.drop_columns("id")
    table.compact()
    table.drop_columns("id")
    assert len(files_of(main)) == 1
    assert sorted(stock(lake, table).scan().to_arrow()["fare"].to_pylist()) == [10, 20, 30]


def test_rows_survive_small_buffers_and_more_partitions_than_open_files(lake, monkeypatch):
    monkeypatch.setattr(datafiles, "_OPEN_FILES", 2)
    monkeypatch.setattr(datafiles, "_BUFFER_BYTES", 500)
    monkeypatch.setattr(datafiles, "ROW_GROUP_ROWS", 16)
    parts = [trips(*range(start, start + 100)) for start in (0, 100, 200)]
    lake.branch().import_table("trips", parts, partition_by="bucket(5, id)")
    assert len(files_of(lake.branch())) > 5
    assert rows_of(lake.branch(), "id") == [(n,) for n in range(300)]


def test_rows_too_wide_for_the_first_memory_limit_are_still_rewritten(lake):
    main = lake.branch()
    main.import_table("t", pa.table({"id": range(300), "image": [bytes(2**20)] * 300}))
    main.table("t").add_columns({"place": "row_number() OVER (ORDER BY image || id::TEXT::BLOB)"})
    assert rows_of(main, "min(octet_length(image)), max(place)", "t") == [(2**20, 300)]


def test_metadata_stays_small_however_many_appends_there_were(lake, main):
    for n in range(4, 75):
        main.import_table("trips", trips(n), mode="append")
    table = find(main._checkout, "trips")
    assert len(table.manifests()) < 16
    assert len(table.metadata.model_dump_json()) < 5000
    assert main.table("trips").to_arrow()["id"].to_pylist() == list(range(1, 75))
    assert len(stock(lake, main.table("trips")).scan().to_arrow()) == 74


def test_gc_frees_rewritten_files_once_their_history_has_expired(lake, main):
    [old] = files_of(main)
    main.table("trips").delete("id = 1")
    lake.expire(days=0)
    lake.gc(grace=0)
    root = lake._connection.storage.root
    assert root.key(old) not in {found.key for found in root.list("tables/")}
    assert not lake.fsck().problems


def test_a_table_from_a_query_records_it_and_can_be_renamed_and_dropped(main):
    query = "SELECT id % 2 AS odd, sum(id) AS total FROM trips GROUP BY ALL"
    assert main.create_table("sums", query).rows == 2
    with pytest.raises(AlreadyExistsError):
        main.create_table("sums", query)
    main.rename_table("sums", "report.sums")
    assert main.table("report.sums").info().query == query
    assert rows_of(main, table="report.sums") == [(0, 2), (1, 4)]
    main.drop_table("report.sums")
    assert main.tables() == ["trips"]


def test_a_query_that_fails_late_leaves_no_table(main):
    late = "SELECT if(range = 400000, error('late'), range) AS n FROM range(500000)"
    with pytest.raises(InvalidInputError, match="late"):
        main.create_table("numbers", late)
    assert main.tables() == ["trips"]


def test_a_remote_transaction_builds_on_its_own_writes(server):
    main = server.connect("wen", "writer").branch()
    with main.transaction("Load"):
        main.import_table("trips", trips(1))
        main.import_table("trips", trips(2), mode="append")
        main.table("trips").add_columns({"total": "sum(fare) OVER ()"})
    assert rows_of(main, "id, total") == [(1, 30), (2, 30)]
    assert main.log()[0].message == "Load"


def test_a_newer_record_of_features_is_refused():
    with pytest.raises(FormatVersionError):
        lineage.Lineage.parse("trips", {lineage.PROPERTY: '{"format": 99}'})
