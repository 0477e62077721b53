"""Inputs whose shape changes from one day to the next."""

from datetime import date, datetime
from decimal import Decimal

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
