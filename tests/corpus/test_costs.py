"""A corpus of many ranges: work touches what changed, and gives the results of a whole pass."""

import time
from contextlib import contextmanager

import httpx
import pytest

from corrie.access.principal import Principal
from corrie.corpus.acl import store as acl_store
from corrie.corpus.index import table
from corrie.corpus.records.filters import Filter
from corrie.corpus.search import corrections
from corrie.corpus.search.scope import scope_of
from corrie.corpus.versions import view
from corrie.corpus.write import planning
from corrie.corpus.write.edits import Planner
from corrie.corpus.write.writer import CorpusWriter
from corrie.sortedmap import canonical
from corrie.storage.store import Store
from corrie_pipelines import sync
from support.corpus import checkout, corpus, found, put, write

ADA, BOB = Principal("ada", groups=("a",)), Principal("bob", groups=("b",))
TEXTS = {f"{n // 10}/{n}.txt": f"text {n}" for n in range(100)}


@pytest.fixture(autouse=True)
def _small_ranges(monkeypatch):
    monkeypatch.setattr(canonical, "MEAN_ROWS", 4)
    monkeypatch.setattr(planning, "_BATCH", 7)


@contextmanager
def ranges_read(monkeypatch):
    keys, get = [], Store.get

    def noted(store, key):
        keys.extend([key] if key.partition("/manifests/")[2].count("/") else [])
        return get(store, key)

    view.drop_caches()
    with monkeypatch.context() as patch:
        patch.setattr(Store, "get", noted)
        yield keys


def test_a_commit_a_search_a_page_and_a_diff_read_only_their_own_ranges(lake, monkeypatch):
    write(lake, TEXTS)
    side = lake.branch().fork("side")
    work = {
        "commit": lambda: write(lake, {"5/new.txt": "zebra"}, "side"),
        "search": lambda: corpus(lake, "side", ADA).search("zebra", 1, rerank=False)[0].path,
        "page": lambda: [d.path for d in corpus(lake).documents(limit=2, after="7/71.txt")],
        "diff": lambda: str(side.diff()),
        "merge": side.merge,
    }
    counts, results = {}, {}
    for name, run in work.items():
        with ranges_read(monkeypatch) as keys:
            results[name] = run()
        counts[name] = len(keys)

    assert len(view.View.open(checkout(lake), "docs").version.manifest.map.ranges) > 20
    assert max(counts.values()) <= 5, counts
    assert (results["search"], results["page"]) == ("5/new.txt", ["7/72.txt", "7/73.txt"])
    assert "added 5/new.txt" in results["diff"]


def test_gc_and_fsck_read_each_range_once_however_many_versions_share_it(lake, monkeypatch):
    write(lake, TEXTS)
    for number in range(3):
        write(lake, {f"{number}/new.txt": "new"})
    monkeypatch.setattr("corrie.sortedmap.ranges._remember", lambda *_: None)
    for run in (lambda: lake.gc(0), lake.fsck):
        with ranges_read(monkeypatch) as keys:
            run()
        assert len(keys) == len(set(keys)) > 20


def test_pages_add_up_to_what_the_caller_may_read(server):
    write(server.lake, TEXTS, readers=["group:a"])
    corpus(server.lake).allow("*7.txt", ["group:b"])
    headers = {"authorization": f"Bearer {server.token(groups=('b',))}"}
    pages, after = [], ""
    while after is not None:
        query = {"limit": 4, "after": after}
        page = httpx.get(f"{server.url}/v1/corpora/docs/documents", params=query, headers=headers)
        pages.append([document["path"] for document in page.json()["documents"]])
        after = page.json()["next"]

    assert [len(page) for page in pages] == [4, 4, 2]
    assert [path for page in pages for path in page] == [p for p in TEXTS if p.endswith("7.txt")]


def test_approving_everything_keeps_the_filter_short_and_the_counts_right(lake, monkeypatch):
    monkeypatch.setattr(corrections, "MOST_CHANGED", 10)
    write(lake, TEXTS, readers=["group:a"], approve=False)
    write(lake, {"b.txt": "other"}, readers=["group:b"])
    assert (found(lake, caller=ADA), corpus(lake).info().pending) == ([], 100)

    corpus(lake).approve("*/*")
    assert len(found(lake, caller=ADA)) == 100
    scope = scope_of(view.View.open(checkout(lake, caller=ADA), "docs"), Filter.parse(None))
    assert "revision" not in scope.where
    corpus(lake).allow("3/33.txt", ["group:b"])

    assert [path for path, _ in found(lake, caller=BOB)] == ["3/33.txt", "b.txt"]
    assert [corpus(lake, caller=c).info().documents for c in (ADA, BOB)] == [99, 2]
    hits = corpus(lake, caller=ADA).search("text", 50, rerank=False, filter={"path": "3/*"})
    assert len(hits) == 9


def test_many_small_commits_stay_in_one_table_of_few_files(lake, monkeypatch):
    monkeypatch.setattr(table, "_WRITES_A_BRANCH", 5)
    write(lake, TEXTS)
    first = corpus(lake).location()
    for number in range(17):
        write(lake, {f"new/{number}.txt": f"more {number}"})

    last = view.View.open(checkout(lake), "docs").version
    assert (last.lance.table, len(found(lake))) == (first.table, 117)
    assert last.chunks()._table.stats()["fragment_stats"]["num_fragments"] == 4
    lake.expire(days=0)
    lake.gc(0)
    root = lake._connection.storage.root
    early = min(
        (o for o in root.list("corpora") if "/tree/" in o.key and "/data/" in o.key),
        key=lambda o: o.modified,
    )
    root.delete([early.key])
    assert lake.fsck().problems == (f"corpus docs: {early.key} is missing",)


def test_a_first_write_takes_the_lakes_lock_for_a_batch_of_rights_at_a_time(lake, monkeypatch):
    sizes, mirror = [], acl_store.AclTransaction.mirror

    def counted(acl, given, **options):
        sizes.append(len(given))
        mirror(acl, given, **options)

    monkeypatch.setattr(acl_store.AclTransaction, "mirror", counted)
    write(lake, TEXTS)
    assert (max(sizes), sum(sizes)) == (7, 100)


def test_renames_across_batches_keep_ids_and_a_freed_path_gets_a_new_document(lake):
    write(lake, TEXTS)
    ids = {document.path: document.id for document in corpus(lake).documents()}
    with CorpusWriter(checkout(lake), "docs", source="test") as writer:
        for path, other in zip(TEXTS, reversed(TEXTS), strict=True):
            put(writer, path, TEXTS[other], moved_from=other)
        writer.commit("Reverse")
    write(lake, {"0/0.txt": "fresh"})
    write(lake, {"moved.txt": "text 98"}, moved_from="0/1.txt")
    write(lake, {"0/1.txt": "text 1"})  # its first path and content, whose id lives on elsewhere

    now = {document.path: document.id for document in corpus(lake).documents()}
    assert (now["9/99.txt"], now["moved.txt"]) == (ids["0/0.txt"], ids["9/98.txt"])
    assert len(set(now.values())) == 101


def test_a_sync_plans_only_what_changed_but_undoes_what_others_did_meanwhile(
    lake, folder, monkeypatch
):
    for number in range(20):
        folder[f"{number}.md"] = f"Rule {number}."
    options = {"allow": ["group:a"], "approve": True, "model": "fast", "source_name": "test"}
    time.sleep(0.05)  # a file that was just written has no stamp yet
    sync(lake.branch(), "docs", folder, **options)
    folder["3.md"] = "Another rule."
    planned, apply, commit = [], Planner._apply, CorpusWriter.commit

    def overtaken(writer, *arguments):
        monkeypatch.setattr(CorpusWriter, "commit", commit)
        write(lake, {"5.md": "Forged.", "extra.md": "Extra."}, recipe=writer.recipe, readers=None)
        write(lake, {"6.md": "Rule 6."}, recipe=writer.recipe, readers=["everyone"])
        corpus(lake).remove("7.md")
        monkeypatch.setattr(Planner, "_apply", lambda *a: planned.append(a[2].path) or apply(*a))
        return commit(writer, *arguments)

    monkeypatch.setattr(CorpusWriter, "commit", overtaken)
    sync(lake.branch(), "docs", folder, **options)

    assert planned == ["3.md", "5.md", "6.md", "7.md"]
    assert {text for _, text in found(lake)} == {
        "Another rule.",
        *(f"Rule {number}." for number in range(20) if number != 3),
    }
    assert found(lake, caller=BOB) == []
