"""Tables that stock pyiceberg wrote, read through DuckDB."""

import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import FileScanTask
from pyiceberg.types import DoubleType, LongType, StringType

from corrie.catalog.model import Entry
from corrie.errors import CorruptDataError, InvalidInputError, NotFoundError
from corrie.sql import Engine
from corrie.storage.layout import new_id
from corrie.warehouse.iceberg.stored import StoredTable, find
from corrie.warehouse.scan.reading import scan_table


class Foreign:
    """One pyiceberg table in the lake's bucket, published as `t`."""

    def __init__(self, lake, schema):
        self.main = lake.branch("main")
        self.store = lake._connection.storage.root
        self.id = new_id()
        keys = self.store.credentials
        catalog = InMemoryCatalog(
            "outside",
            **{
                "s3.endpoint": keys.endpoint,
                "s3.region": keys.region,
                "s3.access-key-id": keys.access_key,
                "s3.secret-access-key": keys.secret_key,
            },
        )
        catalog.create_namespace("n")
        self.table = catalog.create_table("n.t", schema, self.store.uri(f"tables/{self.id}"))

    def upload(self, name, rows):
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink)
        key = f"tables/{self.id}/{name}"
        self.store.put(key, sink.getvalue().to_pybytes())
        return self.store.uri(key)

    def sql(self, query):
        entry = Entry("table", "t", self.id, self.table.metadata_location)
        self.main._checkout.update("table", "t", lambda _: entry, "Publish")
        return self.main.sql(query).to_pylist()


def test_every_iceberg_type_reads_back(lake):
    row = {
        "flag": True,
        "small": 1,
        "big": 2**63 - 1,
        "real": 0.5,
        "money": Decimal("12345678901234567890.12"),
        "day": date(2024, 2, 29),
        "clock": time(1, 2, 3, 4),
        "local": datetime(2024, 1, 2, 3, 4, 5, 6),
        "instant": datetime(2024, 1, 2, 3, 4, 5, 6, UTC),
        'it\'s "odd".': "é",
        "file_index": b"\xff\0",
        "filename": b"ab",
        "file_row_number": uuid.UUID(int=7).bytes,
    }
    types = {"small": pa.int32(), "real": pa.float32(), "filename": pa.binary(2)}
    types["file_row_number"] = pa.uuid()
    rows = pa.table({name: pa.array([value], types.get(name)) for name, value in row.items()})
    foreign = Foreign(lake, rows.schema)
    assert foreign.sql("from t") == []
    foreign.table.append(rows)
    assert foreign.sql("from t") == [row | {"file_row_number": str(uuid.UUID(int=7))}]


def nested_rows():
    point = pa.struct([("x", pa.int32()), ("y", pa.string())])
    return pa.table(
        {
            "a": pa.array([1], pa.int32()),
            "b": pa.array([2], pa.int32()),
            "gone": ["old"],
            "s": pa.array([{"x": 3, "y": "old"}], point),
            "l": pa.array([[{"x": 4, "y": "l"}]], pa.list_(point)),
            "m": pa.array([[("k", {"x": 5, "y": "m"})]], pa.map_(pa.string(), point)),
        }
    )


@pytest.mark.parametrize("field_ids", [True, False])
def test_old_files_follow_renames_drops_and_widening_at_any_depth(lake, field_ids):
    rows = nested_rows()
    foreign = Foreign(lake, rows.schema)
    if field_ids:
        foreign.table.append(rows)
    else:
        foreign.table.add_files([foreign.upload("plain.parquet", rows)])
    with foreign.table.update_schema() as schema:
        schema.rename_column("a", "first").update_column("b", LongType())
        schema.delete_column("gone").delete_column("s.y")
        schema.rename_column("s.x", "sx").rename_column("l.element.x", "lx")
        schema.rename_column("m.value.x", "mx")
    with foreign.table.update_schema() as schema:
        schema.add_column("new", DoubleType())
        if field_ids:
            schema.add_column("gone", StringType()).add_column(("s", "y"), StringType())
    added = {"gone": None, "s": {"sx": 3, "y": None}} if field_ids else {"s": {"sx": 3}}
    assert foreign.sql("from t") == [
        {"first": 1, "b": 2, "l": [{"lx": 4, "y": "l"}], "m": [("k", {"mx": 5, "y": "m"})]}
        | {"new": None, **added}
    ]


def test_a_diff_counts_the_rows_that_lose_a_nested_field_which_was_added_again(lake):
    rows = nested_rows()
    foreign = Foreign(lake, rows.schema)
    foreign.table.append(rows)
    foreign.sql("from t")
    before = foreign.main.fork("before")
    foreign.table.update_schema().delete_column("s.y").commit()
    foreign.table.update_schema().add_column(("s", "y"), StringType()).commit()
    foreign.sql("from t")
    assert "(+1 added, -1 removed)" in str(foreign.main.diff(before))


def test_files_with_and_without_field_ids_read_as_one_table(lake):
    foreign = Foreign(lake, pa.schema([("n", pa.int64())]))
    foreign.table.append(pa.table({"n": [1]}))
    foreign.table.add_files([foreign.upload("x=9/plain.parquet", pa.table({"n": [2]}))])
    assert foreign.sql("from t order by n") == [{"n": 1}, {"n": 2}]


def listed(foreign, url, content=DataFileContent.DATA, **more):
    size = foreign.store.head(foreign.store.key(url)).size
    return DataFile.from_args(
        content=content,
        file_path=url,
        file_format=FileFormat.PARQUET,
        record_count=1,
        file_size_in_bytes=size,
        **more,
    )


def test_a_partition_value_stands_for_a_column_that_the_file_lacks(lake):
    foreign = Foreign(lake, pa.schema([("n", pa.int64()), ("day", pa.date32())]))
    with foreign.table.update_spec() as spec:
        spec.add_identity("day")
    foreign.table.append(pa.table({"n": [1], "day": [date(2024, 5, 6)]}))
    foreign.sql("from t")
    table = find(foreign.main._checkout, "t")
    written = table.tasks()[0].file
    url = foreign.upload("hive.parquet", pa.table({"n": [2]}))
    hive = listed(foreign, url, partition=written.partition)
    hive.spec_id = written.spec_id
    with Engine(lake._connection) as engine:
        assert scan_table(engine, table, [FileScanTask(hive)]).fetchall() == [(2, date(2024, 5, 6))]


def test_position_deletes_remove_rows_of_their_own_file_only(lake):
    foreign = Foreign(lake, pa.schema([("n", pa.int64())]))
    for start in (0, 10):
        foreign.table.append(pa.table({"n": [start, start + 1, start + 2]}))
    foreign.sql("from t")
    table = find(foreign.main._checkout, "t")
    first, second = (task.file for task in table.tasks())
    gone = pa.table({"file_path": [first.file_path, second.file_path], "pos": [0, 2]})
    url = foreign.upload("deletes.parquet", gone)

    def scan(content):
        tasks = [FileScanTask(file, {listed(foreign, url, content)}) for file in (first, second)]
        with Engine(lake._connection) as engine:
            return scan_table(engine, table, tasks, origin=True).order("n").fetchall()

    assert scan(DataFileContent.POSITION_DELETES) == [
        (1, first.file_path, 1),
        (2, first.file_path, 2),
        (10, second.file_path, 0),
        (11, second.file_path, 1),
    ]
    with pytest.raises(InvalidInputError, match="position deletes"):
        scan(DataFileContent.EQUALITY_DELETES)


@pytest.mark.parametrize("content", [None, b"short"])
def test_a_lost_or_damaged_file_is_an_error_not_fewer_rows(lake, content):
    main, store = lake.branch("main"), lake._connection.storage.root
    main.import_table("t", pa.table({"n": [1]}))
    key = store.key(find(main._checkout, "t").tasks()[0].file.file_path)
    store.put(key, content) if content else store.delete([key])
    with pytest.raises(CorruptDataError, match="fsck"):
        main.sql("from t")


def test_a_table_cannot_borrow_another_tables_cached_file(lake):
    main = lake.branch("main")
    for name in ("mine", "theirs"):
        main.import_table(name, pa.table({"n": [1]}))
    main.sql("from theirs")
    mine, theirs = (StoredTable.load(lake._connection, e) for e in main._checkout.state().entries)
    with pytest.raises(CorruptDataError, match="outside"), Engine(lake._connection) as engine:
        scan_table(engine, mine, theirs.tasks())


def test_sql_reads_each_ref_as_it_is(any_lake):
    main = any_lake.branch("main")
    main.import_table("sales.orders", pa.table({"n": [1, 2]}))
    main.import_table("zones", pa.table({"n": [2], "zone": ["north"]}))
    before = main.tag("before")
    main.import_table("sales.orders", pa.table({"n": [2]}), mode="append")
    query = 'select count(*) c from Sales.Orders join "default".zones using (n) where zone = $zone'
    assert main.sql(query, {"zone": "north"})["c"].to_pylist() == [2]
    result = before.sql(query, {"zone": "north"})
    assert result["c"].to_pylist() == [1]
    assert result.schema.metadata == {b"commit": before.commit.encode()}
    assert main.sql("show tables")["name"].to_pylist() == ["sales.orders", "zones"]
    assert main.sql("describe zones")["column_type"].to_pylist() == ["BIGINT", "VARCHAR"]
    with pytest.raises(NotFoundError, match="zones"):
        main.sql("from duckdb_views")


def test_the_engine_opens_no_other_file_and_loads_no_extension(lake, tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    for statement, refusal in [
        (f"from read_csv('{tmp_path}/own.csv')", "disabled by configuration"),
        (f"copy (select 1) to '{tmp_path}/out.csv'", "disabled by configuration"),
        ("set enable_external_access = true", "locked"),
        ("select '::1'::inet", "loads none"),
    ]:
        with pytest.raises(InvalidInputError, match=refusal), Engine(lake._connection) as engine:
            engine.db.execute(statement)


def test_a_reused_engine_keeps_nothing_of_its_last_use(lake):
    with Engine(lake._connection) as first:
        first.db.execute("create table kept as select 1; create temp view seen as select 1")
        (first.scratch / "note").write_text("x")
    with Engine(lake._connection) as second:
        assert second.scratch == first.scratch
        assert not list(second.scratch.iterdir())
        assert second.db.sql("show all tables").fetchall() == []
