"""Appending, relabelling and removing; attributes; diffs and merges by sample."""

import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_hexdigest

import corrie
from corrie.sortedmap import drop_cache
from corrie.storage.store import Store
from corrie.training.browse.samples import Samples
from corrie.training.pack import label_tables
from corrie.training.shards import version


def rows(labels):
    return pa.table({"key": [*labels], "label": [*labels.values()], "data": [*labels]})


def loaded(dataset):
    """Each sample's label, as the loader gives it, having checked its bytes."""
    found = {}
    for batch in dataset.loader(64):
        assert [bytes(data).decode() for data in batch["data"]] == batch["key"]
        found |= zip(batch["key"], batch["label"].tolist(), strict=True)
    return {key: dataset.classes[n] if dataset.classes else n for key, n in found.items()}


def stored(lake):
    return {found.key for found in lake._connection.storage.root.list("datasets/")}


def stock(dataset):
    webdataset = pytest.importorskip("webdataset")
    samples = webdataset.WebDataset(dataset.shard_urls(), shardshuffle=False)
    return sorted((s["data"].decode(), dataset.classes[int(s["cls"])]) for s in samples)


PETS = {"a": "cat", "b": "cat", "c": "dog", "d": "dog"}


def test_edits_keep_the_other_samples_and_every_earlier_version(any_lake, capsys):
    main = any_lake.branch()
    main.pack("d", rows(PETS))
    main.tag("v1")
    appended = main.pack("d", rows({"d": "ant", "e": "cat"}), mode="append")
    assert (appended.samples, appended.written, appended.removed) == (5, 2, 0)
    assert "replaced 1 of the samples" in capsys.readouterr().err
    relabelled = main.relabel("d", {"a": "dog", "b": "cat", "gone": "cat"})
    assert (relabelled.written, [s.path for s in relabelled.skipped]) == (1, ["gone"])
    assert "lacks 1 of those samples" in capsys.readouterr().err
    assert main.remove_samples("d", ["c"]).removed == 1

    now = main.dataset("d")
    assert loaded(now) == {"a": "dog", "b": "cat", "d": "ant", "e": "cat"}
    assert (now.classes, now.info().bytes, len(now)) == (("cat", "dog", "ant"), 4, 4)
    assert now["a"] == {"key": "a", "data": b"a", "label": 1}
    assert ("a" in now, "c" in now, "a" in now.filter("b")) == (True, False, False)
    assert loaded(any_lake.ref("v1").dataset("d")) == PETS
    assert main.relabel("d", {"a": 1}).commit == now.commit


def test_an_edit_and_one_sample_touch_only_their_own_range(lake, monkeypatch):
    main = lake.branch()
    monkeypatch.setattr(version, "MEAN_ROWS", 64)
    main.pack("d", rows({f"k{n}": "cat" for n in range(600)}), plain=True)
    assert len(main.dataset("d")._manifest.ranges) > 4
    read, get = [], Store.get
    monkeypatch.setattr(Store, "get", lambda store, key: read.append(key) or get(store, key))
    for work, objects in (
        (lambda: main.relabel("d", {"k7": "dog"}), [".json", ".parquet"]),
        (lambda: main.remove_samples("d", ["k8"]), [".json", ".parquet"]),
        (
            lambda: main.pack("d", rows({"k7x": "cat"}), mode="append"),
            [".bin", ".json", ".parquet"],
        ),
        (lambda: main.dataset("d")["k400"], []),
    ):
        before = stored(lake)
        drop_cache()
        read.clear()
        work()
        assert sum(key.endswith(".parquet") for key in read) == 1
        assert sorted(key[key.rindex(".") :] for key in stored(lake) - before) == objects


def test_a_pack_that_removes_most_samples_names_append(lake, capsys):
    lake.branch().pack("d", rows(PETS))
    lake.branch().pack("d", rows({"a": "cat", "b": "cat", "c": "dog"}))
    assert capsys.readouterr().err == ""
    lake.branch().pack("d", rows({"a": "dog"}))
    assert "removed 2 of the 3 samples" in (warning := capsys.readouterr().err)
    assert "--mode append" in warning


def test_appended_rows_without_keys_go_on_counting(lake):
    for texts in (["a", "b"], ["c"]):
        lake.branch().pack("d", pa.table({"text": texts}), mode="append")
    dataset = lake.ref().dataset("d")
    assert [dataset[f"{n:09d}"]["text"] for n in range(3)] == [b"a", b"b", b"c"]


def test_numbers_keep_their_meaning_through_edits(lake):
    main = lake.branch()
    main.pack("d", rows({"a": 1, "b": 2}))
    main.relabel("d", {"a": 2.5})
    assert loaded(main.dataset("d")) == {"a": 2.5, "b": 2.0}
    main.pack("ints", rows({"a": 1, "b": 2}))
    main.relabel("ints", {"a": "other"})
    assert main.dataset("ints").index().sort_by("key")["label"].to_pylist() == [3, 2]
    main.pack("digits", rows({"a": "05", "b": "07", "c": "x"}))
    main.relabel("digits", {"a": 7, "c": 1})
    assert loaded(main.dataset("digits")) == {"a": "07", "b": "07", "c": "1"}


def test_edits_that_make_no_sense_are_refused_and_commit_nothing(lake):
    main = lake.branch()
    main.pack("d", rows(PETS))
    main.pack("scores", rows({"a": 0.5}))
    main.pack("bare", pa.table({"key": ["a", "b"], "data": ["a", "b"]}))
    commit, dataset = main.commit, main.dataset("d")

    def append(name, **columns):
        return main.pack(name, pa.table({c: [v] for c, v in columns.items()}), mode="append")

    for work, problem in [
        (lambda: main.relabel("d", {"z": "cat"}), "no sample 'z'"),
        (lambda: main.relabel("d", {"a": 7}), "label 7 does not fit"),
        (lambda: main.relabel("d", {"a": ["cat"]}), "a name or a number"),
        (lambda: main.relabel("d", ["a"]), "a file, a frame, or a mapping"),
        (lambda: main.relabel("scores", {"a": "cat"}), "numbers for labels"),
        (lambda: main.relabel("bare", {"a": "cat"}), "all its samples"),
        (lambda: main.relabel("other", {"a": "cat"}), "no dataset 'other'"),
        (lambda: main.remove_samples("d", PETS), "leave d empty"),
        (lambda: main.pack("d", rows(PETS), mode="add"), "'replace' or 'append'"),
        (lambda: append("d", key="z", data="z"), "these have none"),
        (lambda: append("d", label="cat", data="z"), "--key"),
        (lambda: append("d", key="z", label="cat", text="z"), "the fields data"),
        (lambda: dataset["z"], "no sample 'z'"),
        (lambda: dataset[0], "by its key"),
        (lambda: dataset.where("quality > 1"), "quality"),
        (lambda: dataset.where("label = 1"), "convert|compare"),
        (lambda: dataset.where("size"), "no condition"),
        (lambda: dataset.where("random() < 0.5"), "each sample alone"),
        (lambda: dataset.where("true) or (true"), "SQL expression"),
        (lambda: dataset.with_attributes("quality"), "no attribute"),
    ]:
        with pytest.raises(corrie.CorrieError, match=problem):
            work()
    assert main.commit == commit


@pytest.fixture
def photos(tmp_path):
    for name in "abc":
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / f"{name}.jpg").write_text(f"{name}.jpg")
    return tmp_path / "in"


def test_a_label_files_other_columns_are_attributes(any_lake, photos, tmp_path, capsys):
    (tmp_path / "l.csv").write_text(
        ",file,label,quality,zip,Size,ok,caption\n"
        "0,a.jpg,3,0.9,007,1,true,it's a\n1,b.jpg,1,1,12,2,FALSE,é\n2,c.jpg,1,,3,3,true,\n"
    )
    main = any_lake.branch()
    main.pack("d", photos, labels=tmp_path / "l.csv")
    assert main.sql("from samples('d') order by key limit 1").to_pylist() == [
        {"key": "a.jpg", "label": 3, "size": 5, "quality": 0.9, "zip": "007"}
        | {"Size_": 1, "ok": True, "caption": "it's a"}
    ]
    dataset = main.dataset("d")
    assert loaded(dataset.where("label <> 3 and quality > 0.8")) == {"b.jpg": 1}
    assert loaded(dataset.where("ok").where("caption is null")) == {"c.jpg": 1}
    assert dataset["b.jpg"]["caption"] == "é"
    assert list(next(iter(dataset.loader(3)))) == ["key", "data", "label"]

    [batch] = dataset.with_attributes("quality", "caption").loader(3)
    order = np.argsort(batch["key"])
    np.testing.assert_equal(batch["quality"][order], [0.9, 1, np.nan])
    assert [batch["caption"][at] for at in order] == ["it's a", "é", None]
    assert batch["label"][order].tolist() == [3, 1, 1]

    with pytest.raises(corrie.InvalidInputError, match="'quality' is double"):
        main.relabel("d", pa.table({"key": ["a.jpg"], "quality": ["n/a"]}))
    assert capsys.readouterr().err == ""
    (tmp_path / "l.csv").write_text("file,label,quality\na,1,0.5\nb,1,n/a\nc,1,2\n")
    main.pack("slip", photos, labels=tmp_path / "l.csv")
    assert "kept as text, since one value is 'n/a'" in capsys.readouterr().err

    assert len(dataset.filter("label = 1")) == 0
    assert "where('label = 1')" in capsys.readouterr().err


def test_a_frame_gives_lists_and_a_resumed_run_keeps_its_attributes(lake, photos, monkeypatch):
    monkeypatch.setattr(label_tables, "_PART", 1)
    main = lake.branch()
    frame = {"file": ["a", "b", "c", "c"], "label": [*"xyyy"], "caption": [*"ABCD"]}
    main.pack("d", photos, labels=pd.DataFrame(frame | {"tags": [[1, 2], [], [3], [3]]}))
    before = main.dataset("d")
    assert (before["c.jpg"]["caption"], before["a.jpg"]["tags"]) == (["C", "D"], [1, 2])
    assert loaded(before.where("2 in tags")) == {"a.jpg": "x"}
    state = before.with_attributes().loader(3).state_dict()

    main.relabel("d", pa.table({"file": ["a.jpg"], "tags": [[0.5]]}))
    sample = main.dataset("d")["a.jpg"]
    assert (sample["label"], sample["caption"], sample["tags"]) == (0, ["A"], [0.5])
    resumed = main.dataset("d").with_attributes().loader(3)
    resumed.load_state_dict(state)
    assert sorted(next(iter(resumed))["tags"]) == [[], [1, 2], [3]]


def test_stock_readers_get_no_old_label_and_are_told_of_removed_samples(any_lake, capsys):
    main = any_lake.branch()
    main.pack("d", rows(PETS), shard_bytes=4200)
    main.remove_samples("d", ["d"])
    assert len(stock(main.dataset("d"))) == 4
    assert "still hold removed or replaced samples" in capsys.readouterr().err
    main.compact_dataset("d")
    main.relabel("d", {"a": "emu"})
    with pytest.raises(corrie.InvalidInputError, match=r"old labels for 1 .*dataset compact d"):
        main.dataset("d").shard_urls()

    old, now = {"a": "emu", "b": "cat", "c": "dog"}, main.dataset("d")._manifest.shards
    commit = main.compact_dataset("d").commit
    capsys.readouterr()
    assert stock(main.dataset("d")) == sorted(old.items())
    assert (capsys.readouterr().err, loaded(main.dataset("d"))) == ("", old)
    assert len(set(now) & set(main.dataset("d")._manifest.shards)) == 1
    assert main.compact_dataset("d").commit == main.pack("d", rows(old)).commit == commit


def test_plain_shards_take_only_the_samples_bytes(lake, capsys):
    main, labels = lake.branch(), {f"{n:08d}": n % 3 for n in range(700)}
    main.pack("d", rows(labels))
    assert "--plain" in capsys.readouterr().err
    main.pack("d", rows(labels), plain=True)
    assert main.dataset("d").info().stored_bytes == 8 * 700
    main.pack("d", pa.table({"key": ["x"], "label": [1], "data": [""]}), mode="append")
    dataset = main.dataset("d")
    assert (loaded(dataset.filter("0*")), dataset["x"]["data"]) == (labels, b"")
    with pytest.raises(corrie.InvalidInputError, match="plain shards"):
        dataset.shard_urls()


def test_branches_that_changed_different_things_merge_and_a_diff_names_them(any_lake):
    main = any_lake.branch()
    main.pack("d", rows(PETS))
    side = main.fork("side")
    side.relabel("d", {"a": "emu"})
    side.pack("d", rows({"e": "emu"}), mode="append")
    side.remove_samples("d", ["d"])
    diff = str(side.diff())
    for line in ("changed a: label cat -> emu", "added e: label emu", "removed d: label dog"):
        assert line in diff
    main.relabel("d", pa.table({"key": ["a", "b"], "label": [None, "yak"], "seen": [1, 2]}))
    main.pack("d", rows({"f": "yak"}), mode="append")
    side.merge()

    merged = main.dataset("d")
    assert merged.classes == ("cat", "dog", "yak", "emu")
    expected = {"a": "emu", "b": "yak", "c": "dog", "e": "emu", "f": "yak"}
    assert (loaded(merged), merged["a"]["seen"]) == (expected, 1)
    with pytest.raises(corrie.InvalidInputError, match="old labels for 3"):
        merged.shard_urls()  # `e` was packed with the id that `yak` has here.

    other = main.fork("other")
    other.relabel("d", {"a": "cat", "b": "cat", "c": "cat"})
    main.relabel("d", {"a": "dog", "c": "cat"})
    main.remove_samples("d", ["b"])
    with pytest.raises(corrie.MergeConflictError, match=r"both sides changed a, b\. Nothing"):
        other.merge()


def test_an_append_that_is_overtaken_keeps_the_other_writers_work(any_lake):
    def overtaken():
        any_lake.branch().relabel("d", {"a": "yak"})
        yield from rows({"e": "emu"}).to_batches()

    any_lake.branch().pack("d", rows(PETS))
    slow = pa.RecordBatchReader.from_batches(rows(PETS).schema, overtaken())
    any_lake.branch().pack("d", slow, mode="append")
    assert loaded(any_lake.ref().dataset("d")) == PETS | {"a": "yak", "e": "emu"}


def test_random_edits_on_two_branches_merge_as_dictionaries_do_and_outlast_gc(lake):
    draws, main = random.Random(0), lake.branch()
    expected = {f"k{n}": "c0" for n in range(40)}
    main.pack("d", rows(expected), shard_bytes=20_000)
    for round in range(4):
        side = main.fork(f"side{round}")
        for parity, branch in [*enumerate((main, side))] * 2:
            keys = [f"k{n}" for n in draws.sample(range(parity, 60, 2), 8)]
            new = {key: f"c{draws.randrange(9)}" for key in keys}
            branch.pack("d", rows({k: new[k] for k in keys[:4]}), mode="append")
            expected |= {k: new[k] for k in new if k in keys[:4] or k in expected}
            branch.relabel("d", new)
            branch.remove_samples("d", keys[3:5])
            expected = {k: label for k, label in expected.items() if k not in keys[3:5]}
        side.merge()
        assert loaded(main.dataset("d")) == expected
        assert main.dataset("d").info().bytes == main.dataset("d")._manifest.bytes
        side.delete()
    main.compact_dataset("d")
    before = stored(lake)
    lake.expire(days=0)
    lake.gc(grace=0)
    drop_cache()
    assert stored(lake) < before
    assert lake.fsck().ok
    assert stock(main.dataset("d")) == sorted(expected.items())


def as_format_1(lake, dataset):
    """Store a dataset's manifest as the first release did."""
    root, manifest = lake._connection.storage.root, dataset._manifest
    key = root.key(dataset._entry.location)
    index = dataset._index.drop_columns(["cls", "attributes"])
    sink = pa.BufferOutputStream()
    pq.write_table(index.append_column("stamp", index["checksum"]), sink)
    root.put(f"{key}.parquet", content := sink.getvalue().to_pybytes())
    old = {name: getattr(manifest, name) for name in ("samples", "bytes", "fields", "classes")}
    old["shards"] = [{"key": s.key, "size": s.size, "samples": s.samples} for s in manifest.shards]
    old["index"] = {"key": f"{key}.parquet", "size": len(content)}
    old["index"]["checksum"] = xxh3_64_hexdigest(content)
    root.put(key, json.dumps(old | {"format": 1}).encode())


@pytest.mark.parametrize("labels", [("x", "y"), (1, 2), (0.5, 2.0)])
def test_format_1_converts_in_its_order_and_its_runs_resume(lake, labels):
    main, expected = lake.branch(), {f"k{n}": labels[n % 2] for n in range(50)}
    main.pack("d", rows(expected), shard_bytes=20_000)
    as_format_1(lake, main.dataset("d"))
    old, side = main.dataset("d"), main.fork("side")
    assert old["k1"]["data"] == b"k1"
    page = Samples(main._checkout, "d").page("", limit=2, after="k0").samples
    assert [sample.key for sample in page] == ["k1", "k10"]
    assert page[1].label == str(labels[0])
    assert main.pack("d", rows(expected)).commit == old.commit
    loader = old.loader(8, seed=1)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    rest = [(batch["key"], batch["label"].tolist()) for batch in batches]

    side.relabel("d", {"k0": labels[1]})
    assert "samples: 1 changed" in str(side.diff())
    main.relabel("d", {"k1": labels[0]})
    side.merge()
    assert loaded(main.dataset("d")) == expected | {"k0": labels[1], "k1": labels[0]}
    resumed = main.dataset("d").loader(8, seed=1)
    resumed.load_state_dict(state)
    assert [(batch["key"], batch["label"].tolist()) for batch in resumed] == rest

    main.relabel("d", expected)
    assert main.dataset("d").index() == old.index()
    assert main.dataset("d").loader(8).state_dict()["fingerprint"] == state["fingerprint"]


def test_the_commands_edit_a_dataset(cli, lake, photos, tmp_path):
    (tmp_path / "l.csv").write_text("file,label,score\na,cat,1\nb,cat,2\n")
    (tmp_path / "more.csv").write_text("file,label\nc,dog\n")
    (tmp_path / "fixes.csv").write_text("b;dog\r\n")
    cli("dataset", "pack", "d", photos, "--labels", tmp_path / "l.csv")
    cli("dataset", "pack", "d", photos, "--labels", tmp_path / "more.csv", "--mode", "append")
    assert cli("dataset", "relabel", "d", tmp_path / "fixes.csv", "--json").json["written"] == 1
    assert "1 removed" in cli("dataset", "remove", "d", "a.jpg").stdout
    assert "score (int64)" in cli("dataset", "show", "d").stdout
    assert "compact" in cli("dataset", "urls", "d", exit_code=1).stderr
    cli("dataset", "compact", "d")
    assert cli("dataset", "urls", "d").stderr == ""
    assert loaded(lake.ref().dataset("d")) == {"b.jpg": "dog", "c.jpg": "dog"}
