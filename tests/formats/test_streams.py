"""Iterators of frames, and Delta tables."""

import io
from decimal import Decimal

import deltalake
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


def test_frames_of_any_kind_are_joined_in_types_that_fit_them_all(load):
    frames = [
        pa.table({"n": [1]}).slice(0, 0),
        pd.DataFrame({"n": [1], "note": [None]}),
        pl.DataFrame({"n": [2.5], "note": ["x"]}),
        [],
        pa.record_batch({"n": [3], "late": [True]}),
        [{"n": 4}],
    ]
    assert load(iter(frames)).columns == {
        "n": [1, 2.5, 3, 4],
        "note": [None, "x", None, None],
        "late": [None, None, True, None],
    }
    chunks = pd.read_csv(io.StringIO("a\n1\n2\n3\n"), chunksize=2)
    assert load(chunks).columns == {"a": [1, 2, 3]}


def test_an_iterator_may_give_rows_columns_or_paths(load, tmp_path):
    rows = ({"n": n, "price": Decimal(n) / 8} for n in range(9000))
    assert load(rows).columns["price"] == [Decimal(n) / 8 for n in range(9000)]
    columns = load({"n": [n, n]} for n in (1, 2))
    assert (columns.columns, "as columns" in columns.warnings) == ({"n": [1, 1, 2, 2]}, True)
    (tmp_path / "a.csv").write_text("n\n1\n")
    assert load(tmp_path.glob("*.csv")).columns == {"n": [1]}


def test_faults_of_an_iterator_say_where_they_are(load, refusal):
    def failing():
        yield pa.table({"n": [1]})
        raise ValueError("its own")

    with pytest.raises(ValueError, match="its own"):
        load(failing())
    assert "nothing to import" in refusal(iter([]))
    assert "not int" in refusal(iter([1]))
    frames = iter([pa.table({"n": [1, 2]}), pa.table({"n": ["x"]})])
    assert "the data row 3, column 'n'" in refusal(frames, schema={"n": pa.int64()})


def test_a_delta_table_gives_its_live_rows_from_a_folder_or_a_bucket(load, lake, tmp_path):
    folder = tmp_path / "delta"
    rows = pa.table({"id": [1, 2, 3], "zone": ["007", "007", "a b%"], "p": [{"a": [1]}] * 3})
    deltalake.write_deltalake(folder, rows, partition_by="zone")
    deltalake.DeltaTable(folder).delete("id = 1")
    store = lake._connection.storage.root
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        store.put(path.relative_to(tmp_path).as_posix(), path)

    for source in ("delta", store.uri("delta")):
        loaded = load(source, checkout=lake.branch("main")._checkout)
        assert loaded.table.sort_by("id").select(rows.column_names).equals(rows.slice(1))
        assert "format: delta; version: 1" in loaded.detected


def test_a_damaged_delta_table_is_refused(refusal, tmp_path):
    deltalake.write_deltalake(tmp_path / "delta", pa.table({"id": [1]}))
    next((tmp_path / "delta").glob("*.parquet")).unlink()
    assert "delta cannot be read" in refusal("delta")
    next((tmp_path / "delta/_delta_log").glob("*.json")).write_text("{")
    assert "delta cannot be read" in refusal("delta")
