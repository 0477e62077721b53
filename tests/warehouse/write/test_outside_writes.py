"""What other engines leave behind: delete files, new columns, and metadata of their own making."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from corrie import MergeConflictError
from corrie.catalog.model import Change
from corrie.errors import AccessDeniedError, InvalidInputError, StaleError
from corrie.warehouse.iceberg.stored import find
from corrie.warehouse.write import external
from corrie.warehouse.write.draft import Draft
from support.outside import commit_outside, delete_outside
from support.tables import files_of, rows_of, trips


@pytest.fixture
def main(lake):
    lake.branch().import_table("trips", trips(1, 2))
    lake.branch().import_table("trips", trips(3, 4), mode="append")
    return lake.branch()


def test_a_delete_file_is_merged_counted_loaded_and_compacted_away(lake, main):
    branch = main.fork("outside")
    delete_outside(branch, 0, 1)
    assert branch.diff(key="id").entries[0].lines[1:] == ("- id=2: fare=20.0, tip=1.0",)
    main.table("trips").delete("id = 3")
    branch.merge()

    table = main.table("trips")
    assert rows_of(main, "id") == [(1,), (4,)]
    assert table.info().rows == 2
    assert sorted(n for batch in table.loader(8, columns=["id"]) for n in batch["id"]) == [1, 4]
    lake.expire(days=0)
    lake.gc(grace=0)
    table.compact()
    assert not find(main._checkout, "trips").delete_files()
    assert rows_of(main, "id") == [(1,), (4,)]


def test_a_delete_file_counts_as_touching_its_data_file(main):
    branch = main.fork("outside")
    delete_outside(branch, 0, 1)
    main.import_table("trips", trips(1, 2, tip=9.0), mode="upsert", key="id")
    with pytest.raises(MergeConflictError, match=r"1 row differently \(id=2\)"):
        branch.merge()
    branch.merge(keep_rows={"trips": "source"})
    assert rows_of(main, "id, tip") == [(1, 9), (3, 1), (4, 1)]


@pytest.mark.parametrize("feature_is_source", [True, False])
def test_a_replayed_feature_does_not_bring_back_a_deleted_row(main, feature_is_source):
    featured, outside = main.fork("featured"), main.fork("outside")
    featured.table("trips").add_columns({"twice": "2 * id"})
    delete_outside(outside, 1, 0)
    source, target = (featured, outside) if feature_is_source else (outside, featured)
    source.merge(into=target)
    assert rows_of(target, "twice") == [(2,), (4,), (8,)]


def test_a_compaction_gives_way_to_a_delete_file(main):
    branch = main.fork("outside")
    delete_outside(branch, 0, 0)
    main.table("trips").compact()
    branch.merge()
    assert rows_of(main, "id") == [(2,), (3,), (4,)]


def test_an_outside_write_makes_features_stale_until_they_are_refreshed(main):
    table = main.table("trips")
    table.add_columns({"twice": "2 * id"})
    delete_outside(main, 0, 0)
    assert table.features["twice"].stale
    table.refresh_features()
    assert not table.features["twice"].stale
    assert rows_of(main, "twice") == [(4,), (6,), (8,)]


def test_a_window_over_a_table_with_a_delete_file_puts_each_value_in_its_row(main):
    delete_outside(main, 0, 0)
    main.table("trips").add_columns({"running": "sum(id) OVER (ORDER BY id)"})
    assert rows_of(main, "id, running") == [(2, 2), (3, 5), (4, 9)]


def test_equality_deletes_are_refused(main):
    with pytest.raises(InvalidInputError, match="equality deletes"):
        delete_outside(main, 0, 0, DataFileContent.EQUALITY_DELETES)


def test_two_branches_never_give_one_id_to_two_columns(lake, main):
    def with_column(branch):
        served = external.served(lake._connection, find(branch._checkout, "trips"))
        added = NestedField(served.last_column_id + 1, "outside", LongType())
        schemas = [*served.schemas, Schema(*served.schema().fields, added, schema_id=9)]
        return served.model_copy(update={"schemas": schemas, "current_schema_id": 9})

    branch = main.fork("outside")
    prepared = with_column(branch)
    main.import_table("trips", pa.table({"id": [5], "own": [7]}), mode="append", add_columns=True)
    with pytest.raises(StaleError):
        commit_outside(branch, prepared)
    commit_outside(branch, with_column(branch))
    branch.merge()
    assert rows_of(main, "id, own, outside")[-1] == (5, 7, None)


@pytest.mark.parametrize("names", ["metadata", "manifest list", "data file", "parent folder"])
def test_the_server_refuses_a_commit_that_names_another_tables_objects(main, server, names):
    main.import_table("salaries", trips(9))
    checkout = server.connect("wen", "writer").branch()._checkout
    own, other = find(checkout, "trips"), find(checkout, "salaries")
    if names == "metadata":
        forged = replace(own.entry, location=other.entry.location)
    elif names == "manifest list":
        metadata = json.loads(own.metadata.model_dump_json())
        metadata["snapshots"][0]["manifest-list"] = other.metadata.snapshots[0].manifest_list
        store = checkout.connection.storage.writer("table", "trips", own.entry.id)
        store.put(store.prefix + "m.json", json.dumps(metadata).encode())
        forged = replace(own.entry, location=store.uri(store.prefix + "m.json"))
    else:
        [path] = files_of(main, "salaries")
        if names == "parent folder":
            path = path.replace("/tables/", f"/tables/{own.entry.id}/../")
        file = DataFile(0, path, *other.tasks()[0].file._data[2:])
        file.spec_id = 0
        draft = Draft(checkout.connection, "trips", own)
        draft.changes.added.append(file)
        forged = draft.finish()
    with pytest.raises(AccessDeniedError, match="outside the table's own folder"):
        checkout.commit([Change(own.entry, forged)], "Borrow rows")
