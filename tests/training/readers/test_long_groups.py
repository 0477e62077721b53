"""Row groups that are too long for every lane to hold one decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corrie.training.readers import tables
from corrie.warehouse.iceberg import datafiles
from corrie.warehouse.iceberg.stored import find
from support.tables import stock

ROWS, UNIT, FIRST_NULL = 12_150, 300, 9_000


@pytest.fixture(scope="module")
def lake(new_lake):
    """Sorted by id, in row groups of up to four units of 300 rows."""
    ids = np.arange(ROWS)
    rows = {"id": ids, "late": pa.array(ids % 5, mask=ids >= FIRST_NULL)}
    rows |= {"zone": [f"z{n // 700}" for n in ids], "pair": [[n % 3, 7] for n in ids]}
    with new_lake() as lake, pytest.MonkeyPatch.context() as patch:
        patch.setattr(datafiles, "ROW_GROUP_ROWS", UNIT)
        lake.branch().import_table("trips", pa.table(rows))
        yield lake


@pytest.fixture
def trips(lake, monkeypatch):
    monkeypatch.setattr(tables, "_LONG_GROUP", UNIT)
    monkeypatch.setattr(tables, "_WINDOW", 70)
    monkeypatch.setattr(tables, "_LANE_BYTES", 70_000)
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 10_000)
    return lake.ref().table("trips")


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def footers(lake):
    table = find(lake.ref()._checkout, "trips")
    files = (table.io.read(task.file.file_path) for task in table.tasks())
    return [pq.read_metadata(pa.BufferReader(file)) for file in files]


def test_thin_columns_get_long_groups_and_a_table_ends_in_short_ones(lake):
    lengths = [f.row_group(n).num_rows for f in footers(lake) for n in range(f.num_row_groups)]
    assert lengths == [UNIT, *[4 * UNIT] * 9, UNIT, UNIT, UNIT, 150]


def test_a_null_in_a_column_stored_as_required_starts_another_file(lake, trips, monkeypatch):
    import polars

    monkeypatch.setenv("POLARS_ICEBERG_PLANNER", "pyiceberg")
    assert [f.schema.column(1).max_definition_level for f in footers(lake)] == [0, 1]
    outside = stock(lake, trips)
    for rows in (
        trips.to_arrow(),
        outside.scan().to_arrow(),
        polars.scan_iceberg(outside).collect().to_arrow(),
    ):
        assert (len(rows), rows["late"].null_count) == (ROWS, ROWS - FIRST_NULL)


@pytest.mark.parametrize(
    "options",
    [{}, {"filter": "id % 7 > 1"}, {"sticky": True}, {"last_batch": "pad"}, {"lanes": 16}],
)
def test_windows_give_every_row_whole_and_resume_on_other_ranks(trips, options):
    single = trips.loader(64, seed=3, **options)
    assert single._order().windows is not None
    batches = list(single)
    wanted = [n for n in range(ROWS) if "filter" not in options or n % 7 > 1]
    whole = ids(batches)
    assert sorted({n for batch in whole for n in batch}) == wanted
    assert sum(map(len, whole)) == len(wanted) + single.padded
    for batch in batches:
        assert batch["zone"] == [f"z{n // 700}" for n in batch["id"]]
        assert (batch["pair"][:, 0] == batch["id"] % 3).all()

    state = single.state_dict() | {"epoch": 0, "step": 77}
    ranks = [trips.loader(32, rank=rank, world_size=2, **options) for rank in range(2)]
    for loader in ranks:
        loader.load_state_dict(state)
    assert [one + other for one, other in zip(*map(ids, ranks), strict=True)] == whole[77:]


def test_windows_let_a_batch_mix_more_groups_within_the_budget(trips, monkeypatch):
    decoded, arrays = [], tables.TableBatches._arrays
    spy = lambda self, rows: decoded.append(len(rows)) or arrays(self, rows)  # noqa: E731
    monkeypatch.setattr(tables.TableBatches, "_arrays", spy)
    loader = trips.loader(64, seed=0)
    assert loader._source.lanes(64) == 1
    assert np.median([len(set(batch["id"] // 1200)) for batch in loader]) >= 4
    assert max(decoded) <= UNIT


def test_a_state_from_before_windows_keeps_its_order(trips, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(tables, "_LONG_GROUP", ROWS)
        old = trips.loader(64, seed=1)
        whole, state = ids(old), old.state_dict() | {"epoch": 0, "step": 20}
    resumed = trips.loader(64, seed=1)
    assert (state["format"], resumed.state_dict()["format"]) == (1, 2)
    resumed.load_state_dict(state)
    assert ids(resumed) == whole[20:]
    assert resumed.state_dict()["format"] == 1


def test_windows_are_not_taken_only_to_double_the_lanes(trips, monkeypatch):
    source = trips.loader(64)._source
    monkeypatch.setattr(tables, "_LANE_BYTES", 8 * max(source._bytes))
    order = trips.loader(64)._order()
    assert (order.lanes, order.windows) == (8, None)
    assert trips.loader(64, lanes=16)._order().windows is not None
