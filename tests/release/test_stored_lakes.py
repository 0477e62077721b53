"""What each release stored opens whole, and takes more work."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import corrie
from corrie.catalog import setup
from corrie.settings import Settings
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store
from release import stored_lake
from support.service import serving

pytestmark = pytest.mark.integration

STORED = sorted(stored_lake.LAKES.glob("*.zip"))


def in_place(backup, settings):
    """The catalog and the bucket as that release left them, put there without Corrie's help."""
    keys = settings.s3_access_key, settings.s3_secret_key
    root = Store(Credentials(settings.s3_endpoint, settings.s3_region, "corrie", *keys))
    root.ensure_bucket()
    with closing(sqlite3.connect(shutil.copy(backup / "catalog.db", settings.home))) as catalog:
        for key, digest in catalog.execute("select key, sha256 from backup_objects").fetchall():
            root.put(key, backup / "objects" / digest)
        catalog.execute("drop table backup_objects")
    corrie.connect().fsck(copied=True)


@pytest.fixture(params=STORED, ids=lambda path: path.stem)
def backup(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path / "backup")
    monkeypatch.chdir(tmp_path)
    with stored_lake.empty_lake(tmp_path) as env:
        for variable, value in env.items():
            monkeypatch.setenv(variable, value)
        yield tmp_path / "backup"


def test_stored_lake_gives_its_results_and_takes_more_work(backup):
    expected = json.loads((backup / "expected.json").read_text())
    in_place(backup, Settings.load())
    with corrie.connect() as lake:
        assert lake.fsck().problems == ()
        lake.gc(0)
        assert stored_lake.results(lake) == expected["results"]

        loader = lake.ref().dataset("words").loader(4)
        loader.load_state_dict(expected["loader"])
        rest = [keys for keys, *_ in expected["results"]["v1"]["samples"][1:]]
        assert [batch["key"] for batch in loader] == rest

        if "mixture" in expected:
            loader = stored_lake.mixture(lake.ref())
            loader.load_state_dict(expected["mixture"])
            assert [b["input_ids"].tolist() for b in loader] == expected["results"]["mixture"][1:]

        with serving(lake) as server, corrie.connect(server.url, token=expected["token"]) as eve:
            assert eve.ref().tables() == ["sales"]
            hits = eve.ref("v1").corpus("handbook").search("anything", mode="vector", rerank=False)
            assert {hit.path for hit in hits} == {"leave.md", "finance/budget.md"}

        main = lake.branch()
        main.import_table("sales", stored_lake.sales(10), mode="append")
        lake.branch("open").merge()
        added = main.sql("select gross::double gross, even from sales where id = 10")
        assert added.to_pylist() == [{"gross": 5.0, "even": True}]
        if "raw" in main.file_sets():
            main.files("raw").put({"days/2.csv": b"n\n2\n"})
            main.import_table("hr.days", "corrie://raw/days/", mode="append", new_files=True)
            assert main.sql("from hr.total").to_pylist() == [{"n": 3}]
        stored_lake.write_sources()
        assert main.pack("words", "words").written == 0
        main.relabel("words", {"odd/1.txt": "even"})
        assert len(main.dataset("words").where("label = 'even'")) == 13
        loader = main.dataset("words").loader(4)
        loader.load_state_dict(expected["loader"])
        assert [batch["key"] for batch in loader] == rest
        synced = stored_lake.sync(main)
        assert (synced.unchanged, synced.removed, synced.embedded) == (3, 1, 0)


def test_stored_backup_restores_on_postgresql(backup, new_postgres_url, monkeypatch):
    monkeypatch.setenv("CORRIE_CATALOG_URL", new_postgres_url())
    with corrie.connect() as lake:
        lake.restore(backup)
        expected = json.loads((backup / "expected.json").read_text())
        assert stored_lake.results(lake) == expected["results"]


def test_migrated_catalog_has_the_tables_and_columns_of_a_new_one(backup, lake):
    def columns(path):
        with closing(sqlite3.connect(path)) as catalog:
            query = "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
            return set(catalog.execute(query))

    in_place(backup, Settings.load())
    new = lake._connection.settings.home / "catalog.db"
    assert columns("catalog.db") == columns(new), "add a step to MIGRATIONS"


def test_present_catalog_format_has_a_stored_lake():
    assert any(path.stem.partition("-")[0] == str(setup.current_format()) for path in STORED)
