import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier

import lancedb
import pytest

from corrie import ConflictError, FormatVersionError, InvalidInputError
from corrie.catalog.schema.documents import corpus_versions
from corrie.corpus.index.snapshot import IndexStats
from corrie.corpus.records.documents import Chunk, Content
from corrie.corpus.versions import versions, view
from corrie.corpus.write.writer import CorpusWriter
from corrie.sortedmap import ranges
from support.corpus import RECIPE, checkout, content, corpus, found, put, write


def stock_table(lake, ref="main"):
    at = corpus(lake, ref).location()
    options = lake._connection.storage.root.credentials.lance_options()
    database = lancedb.connect(at.uri, storage_options=options)
    return database.open_table(at.table, branch=at.branch, version=at.version)


def keys(lake, part):
    return [
        found.key for found in lake._connection.storage.root.list("corpora") if part in found.key
    ]


def test_stock_lancedb_opens_each_refs_own_rows(lake):
    write(lake, {"a.txt": "one\ntwo", "b.txt": "three"})
    lake.branch("main").fork("side")
    write(lake, {"c.txt": "on the side"}, "side")
    write(lake, {"d.txt": "on main"})

    for ref, own in (("main", "on main"), ("side", "on the side")):
        rows = stock_table(lake, ref).to_arrow()
        assert sorted(rows["text"].to_pylist()) == sorted(["one", "two", "three", own])
        assert rows["vector"].type.list_size == 384
    assert corpus(lake).location().table == corpus(lake, "side").location().table


def test_only_changed_chunks_are_embedded(lake):
    first = write(lake, {"a.txt": "one\ntwo\none"})
    again = write(lake, {"a.txt": "one\ntwo\none"}, stamp="touched", readers=["user:ada"])
    edited = write(lake, {"a.txt": "zero\none\ntwo"})
    copied = write(lake, {"b.txt": "zero\none\ntwo"})

    assert [w.embedded for w in (first, again, edited, copied)] == [2, 0, 1, 0]
    assert again.commit == first.commit
    assert [text for _, text in found(lake)] == ["one", "two", "zero"] * 2
    assert corpus(lake).search("two", 1, mode="vector", rerank=False)[0].text == "two"


def test_two_documents_can_swap_paths_and_keep_their_ids(lake):
    write(lake, {"a.txt": "one", "b.txt": "two"})
    before = {document.hash: document.id for document in corpus(lake).documents()}
    with CorpusWriter(checkout(lake), "docs", source="test") as writer:
        put(writer, "a.txt", "two", moved_from="b.txt")
        put(writer, "b.txt", "one", moved_from="a.txt")
        writer.commit("Swap")

    assert found(lake) == [("a.txt", "two"), ("b.txt", "one")]
    assert {document.hash: document.id for document in corpus(lake).documents()} == before


KILLED = """
import os, corrie
from corrie.corpus.index import table
from support.corpus import write
extend = table.Tables.extend
def die_before_the_commit(*arguments, **options):
    extend(*arguments, **options)
    os._exit(9)
table.Tables.extend = die_before_the_commit
write(corrie.connect(), {"b.txt": "two", "gone.txt": "never committed"})
"""


def test_a_killed_write_shows_nothing_and_leaves_its_embedding_for_the_next(lake, monkeypatch):
    write(lake, {"a.txt": "one\nuno\neins"})
    for name, value in lake.env.items():
        monkeypatch.setenv(name, value)
    killed = subprocess.run([sys.executable, "-c", KILLED], cwd=Path(__file__).parents[2])
    assert killed.returncode == 9
    assert {path for path, _ in found(lake)} == {"a.txt"}

    assert write(lake, {"b.txt": "two"}).embedded == 0
    assert sorted(stock_table(lake).to_arrow()["text"].to_pylist()) == ["eins", "one", "two", "uno"]
    assert keys(lake, "/staged/") == []


def test_writers_at_once_end_with_the_chunks_of_one_clean_run(lake):
    together = Barrier(3)

    def sync(number):
        with CorpusWriter(checkout(lake), "docs", source="test") as writer:
            writer.use(RECIPE)
            put(writer, "shared.txt", "shared")
            put(writer, f"{number}.txt", f"own {number}")
            together.wait()
            writer.commit("Write")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(sync, range(3)))

    assert found(lake) == [*((f"{n}.txt", f"own {n}") for n in range(3)), ("shared.txt", "shared")]
    assert stock_table(lake).count_rows() == 4


def test_indices_follow_the_corpus_and_spare_old_versions(lake):
    write(lake, {"a.txt": "start"})
    assert [index.columns for index in stock_table(lake).list_indices()] == [["terms"]]
    write(lake, {"many.txt": "filler\n" * 600})
    lake.branch("main").tag("v1")
    assert len(list(stock_table(lake).list_indices())) == 4

    write(lake, {"few.txt": "zebra"})
    assert corpus(lake).search("zebra", 1, mode="keyword", rerank=False)[0].path == "few.txt"
    write(lake, {"more.txt": "padding\n" * 550})

    assert {index.num_unindexed_rows for index in stock_table(lake).list_indices()} == {0}
    assert corpus(lake).location().table == corpus(lake, "v1").location().table
    assert stock_table(lake, "v1").to_arrow().num_rows == 601
    assert not corpus(lake, "v1").search("zebra", mode="keyword").hits


FRESH = IndexStats(1000, rows=1000, first_bytes=2**30, bytes=2**30)


@pytest.mark.parametrize(
    ("stats", "due"),
    [
        (FRESH.after(10, 5), None),
        (FRESH.after(600, 0), "refresh"),
        (replace(FRESH, appends=7).after(1, 0), None),
        (FRESH.after(1001, 0), "rewrite"),
        (FRESH.after(0, 600), "rewrite"),
        (replace(FRESH, refreshes=1000), None),
        (replace(FRESH, bytes=5 * 2**30), "rewrite"),
    ],
)
def test_index_stats_pick_the_cheapest_maintenance(stats, due):
    assert stats.maintenance_due() == due


def test_the_next_commit_gives_rows_todays_readers(lake):
    write(lake, {f"{n}.txt": f"text {n}" for n in range(5)})
    corpus(lake).allow("[01].txt", ["user:ada"])
    assert write(lake, {"new.txt": "new"}).embedded == 1

    rows = stock_table(lake).to_arrow().to_pylist()
    assert len(rows) == 6
    assert {row["path"] for row in rows if row["readers"] == ["user:ada"]} == {"0.txt", "1.txt"}


def test_another_recipe_needs_a_rebuild_of_every_document(lake):
    write(lake, {"a.txt": "one\ntwo", "b.txt": "three"})
    other = replace(RECIPE, chunk_tokens=64)
    with pytest.raises(ConflictError, match="create a branch, run `corrie docs rebuild`"):
        write(lake, {"c.txt": "four"}, recipe=other)

    with CorpusWriter(checkout(lake), "docs", source=None) as writer:
        writer.use(other, rebuild=True)
        with pytest.raises(ConflictError, match="needs every document"):
            writer.commit("Rebuild")
        for hash, path in writer.contents().items():
            text = writer.original(hash).decode()
            writer.stage(text.encode(), Content(text, [Chunk(text, 0, len(text))], "txt"), path)
        assert writer.commit("Rebuild").embedded == 1

    assert found(lake) == [("a.txt", "one\ntwo"), ("b.txt", "three")]
    assert corpus(lake).info().recipe == other


def test_a_write_that_a_rebuild_overtook_commits_nothing(lake):
    write(lake, {"a.txt": "one"})
    with CorpusWriter(checkout(lake), "docs", source="test") as late:
        put(late, "b.txt", "two")
        with CorpusWriter(checkout(lake), "docs", source=None) as writer:
            writer.use(replace(RECIPE, language="fr"), rebuild=True)
            writer.stage(b"one", content("one"))
            writer.commit("Rebuild")
        with pytest.raises(ConflictError, match="never mix"):
            late.commit("Write")


def test_a_path_belongs_to_one_source(lake):
    write(lake, {"a.txt": "one"}, source="share")
    with CorpusWriter(checkout(lake), "docs", source="upload") as writer:
        assert writer.known == {}
        for change in (lambda: put(writer, "a.txt", "two"), lambda: writer.remove("a.txt")):
            with pytest.raises(ConflictError, match="another source, share"):
                change()


def test_odd_names_stay_exact_and_bad_ones_are_refused(lake):
    names = ["100% a+b.txt", 'it\'s "x".txt', "報告/[1].txt", "1.txt", "[1].txt"]
    write(lake, dict.fromkeys(names, "text"))
    assert corpus(lake).remove("[1].txt").paths == ("[1].txt",)
    assert [path for path, _ in found(lake)] == sorted(names[:4])

    for path in ("", "/a", "a/../b", "a\0", "\udcff", "a" * 2000):
        with pytest.raises(InvalidInputError, match="cannot be a document's path"):
            write(lake, {path: "text"})
    with pytest.raises(InvalidInputError, match="metadata 'n'"):
        write(lake, {"a.txt": "text"}, metadata={"n": float("nan")})


def test_an_emptied_corpus_can_be_searched_and_filled_again(lake):
    write(lake, {"a.txt": "one"})
    corpus(lake).remove("*")
    assert found(lake) == []
    write(lake, {"b.txt": "two"})
    assert found(lake) == [("b.txt", "two")]


def test_a_newer_format_is_refused(lake):
    write(lake, {"a.txt": "one"})
    with lake._connection.database.write() as sql:
        sql.execute(corpus_versions.update().values(format=versions.FORMAT_VERSION + 1))
    with pytest.raises(FormatVersionError, match="Upgrade Corrie"):
        found(lake)


def test_an_append_that_lance_applies_twice_leaves_no_double_rows(lake, monkeypatch):
    write(lake, {"a.txt": "one\ntwo\nthree"})
    add = lancedb.table.LanceTable.add

    def twice(table, rows):
        whole = rows.read_all()
        add(table, whole), add(table, whole)

    monkeypatch.setattr(lancedb.table.LanceTable, "add", twice)
    write(lake, {"b.txt": "four"})
    assert [text for _, text in found(lake)] == ["one", "three", "two", "four"]


def test_lance_keeps_to_its_format_and_cleans_up_nothing_by_itself(lake):
    """Some releases of LanceDB give new tables a rule that deletes versions after 14 days."""
    write(lake, {"a.txt": "one"})
    root = lake._connection.storage.root
    stored = {o.key: root.get(o.key) for o in root.list("corpora")}
    manifests = [data for key, data in stored.items() if key.endswith(".manifest")]
    assert manifests and not any(b"auto_cleanup" in data for data in manifests)
    assert {data[-8:] for key, data in stored.items() if "/data/" in key} == {b"\2\0\2\0LANC"}


@pytest.mark.parametrize("part", ["analyser", "chunker", "manifest"])
def test_newer_rules_or_a_newer_list_of_documents_are_refused(lake, monkeypatch, part):
    with monkeypatch.context() as newer:
        if part == "manifest":
            newer.setattr(ranges, "FORMAT_VERSION", ranges.FORMAT_VERSION + 1)
        recipe = RECIPE if part == "manifest" else replace(RECIPE, **{part: 99})
        write(lake, {"a.txt": "one"}, recipe=recipe)
    view.drop_caches()
    with pytest.raises(FormatVersionError, match="Upgrade"):
        corpus(lake).documents()
