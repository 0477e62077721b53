"""Inputs whose shape changes from one day to the next."""

import re
import shlex
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

from corrie.errors import ConflictError, InvalidInputError, MergeConflictError


@pytest.fixture
def main(lake):
    return lake.branch("main")


def rows(ref, name="t"):
    return ref.sql(f"from {name} order by id").to_pylist()


def as_pyiceberg_reads(lake):
    location = lake.branch("main").table("t").metadata_location
    keys = lake._connection.storage.root.credentials.iceberg_properties()
    return StaticTable.from_metadata(location, keys).scan().to_arrow().sort_by("id").to_pylist()


def test_a_dotted_name_adds_a_field_to_a_struct(main):
    main.import_table("t", [{"id": 1, "p": {"a": 1}, "items": [{"a": 1}]}])
    table = main.table("t")
    for name in ("P.b", "items.b", "id.b"):
        table.add_empty_column(name, "string")
    assert rows(main) == [
        {"id": 1, "p": {"a": 1, "b": None}, "items": [{"a": 1, "b": None}], "id.b": None}
    ]
    with pytest.raises(InvalidInputError, match="already a column"):
        table.add_empty_column("p.A", "long")


def test_a_widening_that_rewrites_keeps_values_and_features(main, server, lake):
    main.import_table("t", [{"id": 1, "n": 3, "day": date(2026, 1, 2), "p": [{"q": 1}]}])
    main.table("t").add_columns({"twice": "2 * n"})
    side, late = main.fork("side"), main.fork("late")
    side.table("t").add_columns({"next": "id + 1"})
    late.import_table("t", [{"id": 9}], mode="append")

    table = server.connect("ada", "writer").branch("main").table("t")
    for column, wider in (("n", "double"), ("day", "timestamp"), ("p.q", "decimal(9,1)")):
        table.widen_column(column, wider)
    assert "retyped" in str(main.diff("late", key="id").entries[0].details)
    main.import_table("t", [{"id": 2, "n": 0.25, "p": []}], mode="append")
    side.merge()

    first = {"day": datetime(2026, 1, 2), "p": [{"q": Decimal(1)}], "twice": 6, "next": 2}
    assert rows(main) == as_pyiceberg_reads(lake)
    assert rows(main) == [
        {"id": 1, "n": 3, **first},
        {"id": 2, "n": 0.25, "day": None, "p": [], "twice": 0.5, "next": 3},
    ]
    with pytest.raises(MergeConflictError, match="another type"):
        late.merge()


def test_a_widening_is_refused_if_it_would_change_a_value_or_a_partition(main):
    main.import_table("t", {"id": [1, 2], "n": [1, 2**53 + 1]}, partition_by="id")
    before = main.commit
    with pytest.raises(InvalidInputError, match="9007199254740993"):
        main.table("t").widen_column("n", "double")
    with pytest.raises(ConflictError, match="partitioned"):
        main.table("t").widen_column("id", "double")
    assert main.commit == before


@pytest.mark.parametrize("mode", [{"mode": "append"}, {"mode": "upsert", "key": "id"}])
def test_add_columns_adds_new_nested_keys(main, lake, tmp_path, mode):
    main.import_table("t", [{"id": n, "p": {"a": n}, "items": [{"a": n}]} for n in (1, 2)])
    second = tmp_path / "second.jsonl"
    second.write_text('{"id": 3, "p": {"b": {"c": "x"}, "void": null}, "items": [{"z": 1.5}]}\n')
    with pytest.raises(InvalidInputError, match=r"line 1, column 'p'.*'b'.*--add-columns"):
        main.import_table("t", second, **mode)

    written = main.import_table("t", second, add_columns=True, **mode)
    main.import_table("t", [{"id": 2, "p": {"d": 4}}], add_columns=True, mode="upsert", key="id")

    assert "Added to the table: p.b, items.element.z." in written.notes
    assert rows(main) == as_pyiceberg_reads(lake)
    assert [(row["p"], row["items"]) for row in rows(main)] == [
        ({"a": 1, "b": None, "d": None}, [{"a": 1, "z": None}]),
        ({"a": None, "b": None, "d": 4}, [{"a": 2, "z": None}]),
        ({"a": None, "b": {"c": "x"}, "d": None}, [{"a": None, "z": 1.5}]),
    ]


@pytest.mark.parametrize(
    ("name", "first", "second", "value"),
    [
        ("a.csv", "id,my n\n1,10\n", "id,my n\n2,10.5\n", 10.5),
        ("a.jsonl", '{"id":1,"my n":[{"q":1}]}', '{"id":2,"my n":[{"q":0.5}]}', [{"q": 0.5}]),
    ],
)
def test_a_misfit_names_the_one_command_that_makes_room(
    main, cli, tmp_path, name, first, second, value
):
    work, path = main.fork("work"), tmp_path / name
    path.write_text(first)
    work.import_table("t", path)
    path.write_text(second)
    append = ("table", "import", "t", path, "--mode", "append", "--ref", "work")

    [command] = re.findall("`corrie (.*)`", cli(*append, exit_code=1).stderr)
    cli(*shlex.split(command))
    cli(*append)

    assert rows(work)[1]["my n"] == value


def test_python_decimals_have_room_for_later_values(main):
    def day(id, price):
        return {"id": id, "price": Decimal(price), "p": {"price": Decimal(price)}}

    main.import_table("t", [day(1, "1.5")])
    main.import_table("t", [day(2, "123456789.125")], mode="append")
    assert rows(main) == [day(1, "1.5"), day(2, "123456789.125")]

    typed = pa.array([Decimal("1.5")], pa.decimal128(4, 2))
    main.import_table("typed", {"kept": typed, "fine": [Decimal("1e-12")]})
    main.import_table("frame", pd.DataFrame({"price": [Decimal("1.5")]}))
    types = main.table("typed").schema.types + main.table("frame").schema.types
    assert types == [pa.decimal128(4, 2), pa.decimal128(38, 12), pa.decimal128(38, 9)]
