"""A corpus of the first release becomes a sorted map at its first write, and works across both."""

import json
import shutil
import subprocess
import sys

import pytest

import corrie
from corrie.access.principal import Principal
from corrie.connections.checkout import Checkout
from corrie.corpus import Corpus
from corrie.corpus.versions import versions
from corrie.settings import Settings
from release import stored_lake
from release.test_stored_lakes import in_place

pytestmark = pytest.mark.integration

KILLED = """
import os, corrie
from corrie.corpus.versions import versions
versions.register = lambda *_, **__: os._exit(9)
corrie.connect().branch().corpus("handbook").remove("draft.md")
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(stored_lake.LAKES / "1.zip", tmp_path / "backup")
    monkeypatch.chdir(tmp_path)
    with stored_lake.empty_lake(tmp_path) as env:
        for variable, value in env.items():
            monkeypatch.setenv(variable, value)
        in_place(tmp_path / "backup", Settings.load())
        with corrie.connect() as lake:
            yield lake, json.loads((tmp_path / "backup/expected.json").read_text())["results"]


def formats(lake, *refs):
    entries = (
        Checkout(lake._connection, ref).state().require("corpus", "handbook") for ref in refs
    )
    return [versions.load(lake._connection, entry).format for entry in entries]


def found(lake, ref, *groups):
    caller = lake._connection.acting_as(Principal("zoe", "reader", groups))
    hits = Corpus(Checkout(caller, ref), "handbook").search("any", mode="vector", rerank=False)
    return sorted(hit.path for hit in hits)


def test_a_killed_conversion_loses_nothing_and_merges_and_erasures_span_both_formats(
    released, monkeypatch
):
    lake, expected = released
    monkeypatch.setattr("corrie.corpus.write.staging.Staging.flush", lambda _: 1 / 0)
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert stored_lake.results(lake) == expected

    # Main has gained draft.md since v1, in the old format.
    side = lake.create_branch("side", "v1")
    side.corpus("handbook").remove("travel.md")
    assert formats(lake, "v1", "main", "side") == [1, 1, versions.FORMAT_VERSION]
    lake.branch().merge(into="side")
    assert [d.path for d in side.corpus("handbook").documents()] == [
        "draft.md",
        "finance/budget.md",
        "leave.md",
    ]

    lake.branch().corpus("handbook").allow("leave.md", ["group:hr"])
    for ref in ("v1", "main", "side"):
        assert found(lake, ref) == []
        assert found(lake, ref, "hr", "finance") == ["finance/budget.md", "leave.md"]

    side.corpus("handbook").remove("finance/*", erase=True)
    for ref in ("v1", "main", "open", "side"):
        assert found(lake, ref, "hr", "finance") == ["leave.md"]
    root = lake._connection.storage.root
    assert not any(b"bonus pool" in root.get(o.key) for o in root.list("corpora"))
    lake.gc(0)
    assert lake.fsck().problems == ()
