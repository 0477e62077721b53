"""SQL sees the kinds that declare a scan, and no others."""

import subprocess
import sys

import pyarrow as pa
import pytest

from corrie.errors import NotFoundError
from corrie.sql.database import exact_path, literal
from corrie.training.kind import DatasetKind
from corrie.training.shards.manifest import read_manifest


@pytest.fixture
def main(lake):
    main = lake.branch("main")
    main.import_table("zones", pa.table({"n": [1]}))
    main.pack("notes", pa.table({"text": ["a", "b"]}))
    return main


def test_a_kind_without_a_scan_is_invisible(main):
    main.pack("zones", pa.table({"text": ["a", "b"]}))
    assert main.sql("show tables")["name"].to_pylist() == ["zones"]
    assert main.sql("from zones").to_pydict() == {"n": [1]}
    with pytest.raises(NotFoundError, match=r"no table 'notes' .* which has: zones\."):
        main.sql("from notes")


class IndexScan:
    """The keys of a dataset, from its Parquet index."""

    def __init__(self, store, entry):
        [index] = read_manifest(store, entry).ranges
        self.store, self.sizes = store, {store.uri(index.key): index.size}

    def columns(self):
        return {1: ("key", "VARCHAR")}

    def files(self):
        return self.sizes

    def plan(self, filters):
        return self.sizes

    def select(self, plan, columns, fetch):
        [path] = fetch(self.store, plan, None).values()
        return f"SELECT key FROM read_parquet({literal(exact_path(path))})"


def test_a_kind_that_declares_a_scan_joins_with_tables(lake, main, monkeypatch):
    reader = lake._connection.storage.reader
    monkeypatch.setattr(DatasetKind, "scan", lambda _, entry: IndexScan(reader(entry), entry))
    assert main.sql("show tables")["name"].to_pylist() == ["notes", "zones"]
    joined = main.sql("select count(distinct key) AS keys, n from notes, zones group by n")
    assert joined.to_pydict() == {"keys": [2], "n": [1]}


def test_a_worker_imports_neither_iceberg_nor_the_catalog():
    code = "import sys, corrie.sql.worker; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "corrie.sql.planner" in modules
    assert not {"pyiceberg", "sqlalchemy", "corrie.catalog"} & set(modules)
