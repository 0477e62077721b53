import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corrie.warehouse.write.draft import Draft
from support.tables import files_of, rows_of, trips, write_many

WRITERS, WRITES = 8, 25


@pytest.fixture(scope="module")
def pool():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["corrie.table", "corrie.warehouse.write.importing"])
    with ProcessPoolExecutor(WRITERS, context) as pool:
        yield pool


def race(pool, lake, batches, **options):
    lake.branch().import_table("trips", trips())
    writers = [
        pool.submit(write_many, lake._connection, [batches(w, n) for n in range(WRITES)], options)
        for w in range(WRITERS)
    ]
    assert len({writer.result() for writer in writers}) == WRITERS
    assert len(lake.branch().log(1000)) == WRITERS * WRITES + 2


def test_eight_processes_append_and_each_row_is_there_once(pool, lake):
    race(pool, lake, lambda writer, n: trips(writer * WRITES + n), mode="append")
    assert rows_of(lake.branch(), "id") == [(n,) for n in range(WRITERS * WRITES)]
    # A lost race costs new metadata, and never the data again.
    root = lake._connection.storage.root
    files = (root.get(found.key) for found in root.list("tables/") if found.key.endswith("parquet"))
    sizes = [pq.read_metadata(pa.BufferReader(file)).num_rows for file in files]
    assert sizes.count(1) == WRITERS * WRITES


def test_eight_processes_upsert_and_each_key_is_there_once(pool, lake):
    def batch(writer, n):
        """One key that every writer contends for, and one of its own."""
        return trips(n, (writer + 1) * WRITES + n, tip=float(writer))

    race(pool, lake, batch, mode="upsert", key="id")
    assert rows_of(lake.branch(), "id") == [(n,) for n in range((WRITERS + 1) * WRITES)]


@pytest.fixture
def interrupt(lake, monkeypatch):
    """`interrupt(other)`: the next write loses its race to `other(main)`."""
    lake.branch().import_table("trips", trips(1))
    lake.branch().import_table("trips", trips(2), mode="append")
    finish = Draft.finish

    def arrange(other):
        def finish_late(draft):
            monkeypatch.setattr(Draft, "finish", finish)
            other(lake.branch())
            return finish(draft)

        monkeypatch.setattr(Draft, "finish", finish_late)

    return arrange


def test_an_append_that_loses_to_a_new_feature_gets_that_feature(lake, interrupt):
    interrupt(lambda main: main.table("trips").add_columns({"twice": "2 * id"}))
    lake.branch().import_table("trips", trips(3), mode="append")
    assert rows_of(lake.branch(), "twice") == [(2,), (4,), (6,)]


def test_a_replace_that_loses_to_an_append_replaces_those_rows_too(lake, interrupt):
    interrupt(lambda main: main.import_table("trips", trips(3), mode="append"))
    lake.branch().import_table("trips", trips(9), mode="replace")
    assert rows_of(lake.branch(), "id") == [(9,)]


def test_a_compaction_that_loses_keeps_the_winners_change(lake, interrupt):
    main = lake.branch()
    interrupt(lambda main: main.import_table("trips", trips(3), mode="append"))
    main.table("trips").compact()
    assert len(files_of(main)) == 2
    interrupt(lambda main: main.table("trips").delete("id = 1"))
    main.table("trips").compact()
    assert rows_of(main, "id") == [(2,), (3,)]


def test_files_that_go_up_side_by_side_are_where_the_commit_says(lake, monkeypatch):
    storage, prefixes = type(lake._connection.storage), []
    take = storage.writer

    def slowly(*arguments):
        time.sleep(0.2)  # as a server's reply might, so that every upload thread asks meanwhile
        store = take(*arguments)
        prefixes.append(store.prefix)
        return store

    monkeypatch.setattr(storage, "writer", slowly)
    lake.branch().import_table("trips", trips(*range(8)), partition_by="id")
    assert len(prefixes) == 1
    assert rows_of(lake.branch(), "id") == [(n,) for n in range(8)]
