"""`--new-files`: a table takes in each file once, whatever happens to its history."""

import os
from concurrent.futures import ThreadPoolExecutor

import deltalake
import pyarrow as pa
import pytest

from corrie.errors import InvalidInputError, MergeConflictError
from corrie.warehouse.write.intake import Intake


@pytest.fixture
def main(lake):
    return lake.branch("main")


@pytest.fixture
def land(tmp_path):
    """`land(1, 2)` adds the files 1.csv and 2.csv, each with its number as its one row."""
    folder = tmp_path / "landing"
    folder.mkdir()

    def land(*numbers, value="old"):
        for number in numbers:
            (folder / f"{number}.csv").write_text(f"id,value\n{number},{value}\n")
        return folder

    return land


def load(branch, source, **options):
    return branch.import_table("t", source, **{"mode": "append", "new_files": True} | options)


def ids(ref):
    return ref.sql("select id from t order by id")["id"].to_pylist()


def test_the_same_command_creates_the_table_and_then_adds_only_new_files(main, cli, server, land):
    folder = land(1, 2)
    command = ("table", "import", "t", folder, "--mode", "append", "--new-files", "--json")
    command += ("--file-column", "file", "--partition-by", "value")
    env = server.lake.env | server.env("ada", "writer")
    assert cli(*command, env=env).json["rows"] == 2
    before = main.commit
    again = cli(*command, env=env)
    assert (again.json["rows"], again.json["commit"], main.commit) == (0, before, before)
    assert "Passed over 2 files" in again.stderr

    land(3)
    assert cli(*command, env=env).json["rows"] == 1
    files = main.sql("select file from t order by id")["file"].to_pylist()
    assert files == [str(folder.resolve() / f"{n}.csv") for n in (1, 2, 3)]


def test_a_file_is_known_from_any_import_and_by_any_spelling(main, land, monkeypatch):
    folder = land(1)
    main.import_table("t", folder)
    monkeypatch.chdir(land(2))
    load(main, ["*.csv", "2.csv", "../landing"])
    assert ids(main) == [1, 2]

    main.import_table("t", "2.csv", mode="replace")
    load(main, folder)
    assert ids(main) == [1, 2]


def test_a_changed_file_is_reported_by_an_append_and_read_by_an_upsert(main, land):
    folder = land(1, 2)
    load(main, folder, mode="upsert", key="id")
    os.utime(land(1) / "1.csv", (0, 0))
    assert not any("changed" in note for note in load(main, folder).notes)

    land(2, 3, value="new")
    assert any("changed since" in note and "2.csv" in note for note in load(main, folder).notes)
    assert ids(main) == [1, 2, 3]
    assert load(main, folder, mode="upsert", key="id").rows == 1
    assert main.sql("select value from t order by id")[0].to_pylist() == ["old", "new", "new"]


def test_the_record_follows_branches_merges_and_reverts(main, land, cli):
    folder = land(1)
    load(main, folder)
    work, twin = main.fork("work"), main.fork("twin")
    land(2, 3, 4)
    load(work, folder / "2.csv")
    third = load(main, folder / "3.csv")
    twin.import_table("t", folder / "3.csv", mode="append")
    work.merge()
    with pytest.raises(MergeConflictError, match=r"both sides took in .*3\.csv"):
        twin.merge()
    assert (load(main, folder).rows, ids(main)) == (1, [1, 2, 3, 4])

    main.revert(third.commit)
    assert ids(main) == [1, 2, 4]
    work.delete(), twin.delete()
    cli("expire", "--days", "0")
    cli("gc", "--grace", "0")
    cli("fsck")
    assert (load(main, folder).rows, ids(main)) == (1, [1, 2, 3, 4])


@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "key": "id"}])
def test_an_overtaken_run_takes_only_what_is_left(lake, main, land, monkeypatch, mode):
    folder = land(1)
    load(main, folder)
    land(2, 3)
    record = Intake.record

    def overtaken(intake, draft):
        monkeypatch.setattr(Intake, "record", record)
        load(lake.branch("main"), folder / "2.csv")
        record(intake, draft)

    monkeypatch.setattr(Intake, "record", overtaken)
    assert (load(main, folder, **mode).rows, ids(main)) == (1, [1, 2, 3])


def test_first_runs_at_once_create_one_table_and_take_each_file_once(lake, main, land):
    folder = land(1, 2)

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(lambda _: load(lake.branch("main"), folder).rows, range(3))) == 2
    assert ids(main) == [1, 2]


def test_a_stream_that_loses_the_race_to_create_takes_the_winners_types(lake, main):
    def frames():
        lake.branch("main").import_table("t", {"id": [1.5]})
        yield {"id": 2}

    main.import_table("t", frames(), mode="append")
    assert ids(main) == [1.5, 2]


def test_the_metadata_does_not_grow_with_the_files(lake, main, land):
    def size():
        store = lake._connection.storage.root
        return store.head(store.key(main.table("t").metadata_location)).size

    load(main, land(0))
    load(main, land(1))
    few = size()
    load(main, land(*range(100)))
    assert size() < few + 1000
    assert ids(main) == [*range(100)]


def test_objects_are_not_fetched_again(lake, main, monkeypatch):
    store = lake._connection.storage.root
    store.put("landing/1.csv", b"id\n1\n")
    load(main, store.uri("landing"))
    store.put("landing/2.csv", b"id\n2\n")
    load(main, store.uri("landing/*.csv"))
    load(main, store.uri("landing/1.csv"))
    monkeypatch.delattr(type(store), "download")
    assert (load(main, store.uri("landing/")).rows, ids(main)) == (0, [1, 2])


def test_options_that_need_files_refuse_other_sources(main, land):
    for source, options, cause in [
        ({"id": [1]}, {}, "--new-files is for a path"),
        ("-", {}, "standard input is not one"),
        (land(1), {"mode": "replace"}, "not replace"),
        (land(1), {"file_column": "ID"}, "has a column 'ID'"),
        ({"id": [1]}, {"new_files": False, "file_column": "file"}, "is for files"),
        ({"id": [1, 1]}, {"new_files": False, "mode": "upsert", "key": "id"}, "duplicate keys"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            load(main, source, **options)
    assert main.tables() == []


def test_raw_files_are_known_by_their_path_at_any_ref(main, land, tmp_path):
    main.files("raw").put(land(1, 2))
    main.tag("v1")
    load(main, "corrie://raw@v1/1.csv", file_column="file")
    main.files("raw").put(land(3))
    assert load(main, "corrie://raw/", file_column="file").rows == 2
    assert load(main, "corrie://raw@main/*.csv").rows == 0
    files = main.sql("select file from t order by id")["file"].to_pylist()
    assert files == [f"corrie://raw/{n}.csv" for n in (1, 2, 3)]

    main.files("raw").put(land(2, value="new"))
    assert "changed since" in " ".join(load(main, "corrie://raw").notes)

    deltalake.write_deltalake(tmp_path / "delta", pa.table({"id": [7]}))
    main.files("raw").put(tmp_path / "delta", prefix="delta/")
    assert main.import_table("delta", "corrie://raw/delta").rows == 1
