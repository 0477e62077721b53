import base64
import gzip
import io
import json
import os
import tarfile
from dataclasses import replace

import pyarrow as pa
import pytest

import corrie
from corrie.catalog.model import Change
from corrie.training.shards import tar


def contents(dataset, field="data"):
    """Key -> (bytes of the field, label)."""
    return {
        key: (None if data is None else bytes(data), label.item())
        for batch in dataset.loader(64)
        for key, data, label in zip(batch["key"], batch[field], batch["label"], strict=True)
    }


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def tar_of(members):
    with io.BytesIO() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, content in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        return file.getvalue()


def shard_bytes(lake):
    found = lake._connection.storage.root.list("datasets/")
    return sum(stored.size for stored in found if stored.key.endswith(".tar"))


@pytest.mark.parametrize("stem", ["a", "x/y z~", "n" * 96, "n" * 97, "é"])
def test_a_record_is_what_tarfile_writes(stem):
    for content in (b"", b"x" * 511, b"x" * 70_000):
        made = tar.record(stem, {"data": ("jpg", content)}, 12).content
        whole = tar_of({f"{stem}.jpg": content, f"{stem}.cls": b"12"})
        assert made == whole[: len(made)]
        assert not any(whole[len(made) :])


def test_every_shard_mixes_the_classes(pets):
    classes = pets.index().group_by("shard").aggregate([("label", "count_distinct")])
    assert len(classes) > 10
    assert set(classes["label_count_distinct"].to_pylist()) == {3}


def test_odd_names_survive_and_stock_webdataset_reads_them(lake, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    files = {
        "a/x.jpg": b"1",
        "a/x.PNG": b"2",
        "a/v1.2.final.jpg": b"3",
        "a/deep/é 100%.jpg": b"4",
        "b/no-extension": b"",
        f"b/{'long' * 50}.jpg": b"6",
    }
    lake.branch("main").pack("odd", write(tmp_path, files))
    dataset = lake.ref("main").dataset("odd")
    expected = {key: (content, "ab".index(key[0])) for key, content in files.items()}
    assert contents(dataset) == expected

    stock = list(webdataset.WebDataset(dataset.shard_urls(), shardshuffle=False))
    read = [(s.get("jpg", s.get("png", s.get("bin"))), int(s["cls"])) for s in stock]
    assert sorted(read) == sorted(expected.values())


def test_files_outside_class_folders_and_litter_are_skipped_and_reported(lake, tmp_path):
    write(tmp_path, {"10/a.jpg": b"a", "9/b.jpg": b"b", "README.md": b"", "9/.DS_Store": b""})
    (tmp_path / "9" / "gone.jpg").symlink_to(tmp_path / "nowhere")
    (tmp_path / "9" / "loop").symlink_to(tmp_path)
    result = lake.branch("main").pack("digits", tmp_path)
    assert (result.samples, result.bytes) == (2, 2)
    assert [s.path for s in result.skipped] == ["9/.DS_Store", "9/gone.jpg", "9/loop/", "README.md"]
    assert lake.ref("main").dataset("digits").classes == ("9", "10")


def test_a_flat_folder_has_no_labels(lake, tmp_path):
    lake.branch("main").pack("flat", write(tmp_path, {"a.txt": b"a", "b.txt": b"b"}))
    assert contents(lake.ref("main").dataset("flat")) == {"a.txt": (b"a", -1), "b.txt": (b"b", -1)}


def test_a_repack_writes_only_what_is_new_and_keeps_class_ids(any_lake, tmp_path, samples):
    main, files = any_lake.branch("main"), samples(tmp_path, 60)
    first = main.pack("pets", tmp_path)
    main.tag("v1")
    for key in files:
        os.utime(tmp_path / key)
    assert main.pack("pets", tmp_path).commit == first.commit

    changed, gone = sorted(files)[:2]
    before = (tmp_path / changed).stat()
    new = {changed: bytes(len(files[changed])), "ant/new.bin": b"new"}
    write(tmp_path, new)
    os.utime(tmp_path / changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / gone).unlink()
    second = main.pack("pets", tmp_path)

    assert (second.written, second.unchanged, second.removed) == (2, 58, 1)
    now, old = main.dataset("pets"), any_lake.ref("v1").dataset("pets")
    assert now.info().stored_bytes - old.info().stored_bytes < 10_000
    assert (now.classes, now.info().superseded) == (("cat", "dog", "emu", "ant"), 2)
    assert {key: data for key, (data, _) in contents(old).items()} == files
    del files[gone]
    assert {key: data for key, (data, _) in contents(now).items()} == files | new

    main.pack("pets", tmp_path, rewrite=True)
    assert main.dataset("pets").info().superseded == 0


def test_the_same_files_give_the_same_order_in_any_lake(pets, lake, tmp_path):
    lake.branch("main").pack("again", write(tmp_path, pets.files), shard_bytes=2**20 - 10**5)
    assert lake.ref("main").dataset("again").index() == pets.index()


def test_files_with_one_stem_become_one_samples_fields(lake, tmp_path):
    write(tmp_path, {"1.jpg": b"one", "1.txt": b"a cat", "1.json": b"{}", "2.JPG": b"two"})
    lake.branch("main").pack("captions", tmp_path, group=True)
    dataset = lake.ref("main").dataset("captions")
    assert dataset.info().fields == ("jpg", "json", "txt")
    assert contents(dataset, "jpg") == {"1": (b"one", -1), "2": (b"two", -1)}
    assert contents(dataset, "txt") == {"1": (b"a cat", -1), "2": (None, -1)}


def test_webdataset_shards_keep_their_keys_fields_and_labels(lake, tmp_path):
    one = tar_of({"./a.jpg": b"A", "./a.seg.png": b"mask", "./a.cls": b"7\n"})
    two = gzip.compress(tar_of({"b.jpg": b"B", "b.cls": b"3"}))
    write(tmp_path, {"0.tar": one, "1.tar.gz": two, "sizes.json": b"{}"})
    result = lake.branch("main").pack("shards", tmp_path)
    dataset = lake.ref("main").dataset("shards")
    assert [skipped.path for skipped in result.skipped] == ["sizes.json"]
    assert contents(dataset, "jpg") == {"a": (b"A", 7), "b": (b"B", 3)}
    assert contents(dataset, "seg.png")["a"] == (b"mask", 7)


def test_shards_that_reuse_keys_lose_no_sample(lake, tmp_path):
    write(tmp_path, {"x.tar": tar_of({"0.txt": b"x"}), "y.tar": tar_of({"0.txt": b"y"})})
    lake.branch("main").pack("shards", tmp_path)
    found = contents(lake.ref("main").dataset("shards"), "txt")
    assert found == {"x.tar/0": (b"x", -1), "y.tar/0": (b"y", -1)}


@pytest.mark.parametrize("length", [0, 700, 1536, 1600])
def test_a_shard_that_is_cut_short_stops_the_pack(lake, tmp_path, length):
    whole = tar_of({"a.txt": bytes(600), "b.txt": bytes(600)})
    with pytest.raises(corrie.InvalidInputError, match=r"cut\.tar is not a whole tar"):
        lake.branch("main").pack("shards", write(tmp_path, {"cut.tar": whole[:length]}))
    assert lake.ref("main").datasets() == []


def test_an_s3_prefix_is_packed_without_its_neighbours(lake):
    root = lake._connection.storage.root
    for key in ("raw/cat/1.jpg", "raw/dog/2.jpg", "raw-old/emu/3.jpg"):
        root.put(key, key.encode())
    main = lake.branch("main")
    main.pack("pets", root.uri("raw"))
    assert contents(main.dataset("pets")) == {
        "cat/1.jpg": (b"raw/cat/1.jpg", 0),
        "dog/2.jpg": (b"raw/dog/2.jpg", 1),
    }
    assert main.pack("pets", root.uri("raw/")).written == 0


def test_a_query_that_fails_midway_commits_nothing(lake):
    query = "select if(n < 30000, repeat('x', 1000), error('bad row')) x from range(50000) t(n)"
    with pytest.raises(corrie.InvalidInputError, match="bad row"):
        lake.branch().pack("d", query=query)
    assert lake.ref().datasets() == []


def test_bytes_inside_a_nested_column_can_be_read_back(lake):
    lake.branch().pack("d", pa.table({"key": ["a"], "data": [{"frames": [b"\x89PNG"]}]}))
    [(packed, _)] = contents(lake.ref().dataset("d")).values()
    assert base64.b64decode(json.loads(packed)["frames"][0]) == b"\x89PNG"


def test_a_repack_warns_when_rows_without_keys_change_places(lake, capsys):
    for rows, warned in ((["a", "b"], False), (["a", "b", "c"], False), (["c", "a", "b"], True)):
        lake.branch().pack("d", pa.table({"data": rows}))
        assert ("moved between splits" in capsys.readouterr().err) == warned


def test_a_query_becomes_samples_with_a_field_for_each_column(lake, cli):
    rows = {"id": [1, 2, 3], "image": [b"\xff", b"\xfe", b""], "tags": [["é"], [], None]}
    lake.branch("main").import_table("photos", pa.table(rows | {"score": [0.5, 1.0, 2.0]}))
    query = "select * from photos where id < 3"
    cli("dataset", "pack", "photos", "--query", query, "--key", "id", "--label", "score")
    dataset = lake.ref("main").dataset("photos")
    assert contents(dataset, "image") == {"1": (b"\xff", 0.5), "2": (b"\xfe", 1.0)}
    assert json.loads(contents(dataset, "tags")["1"][0]) == ["é"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", b"filename,label\nimg/a.jpg,dog\nimg/b.jpg,cat\nimg/z.jpg,cat\n"),
        ("labels.csv", "\ufeffClass;Image ID\r\ndog;a\r\n\r\ncat ; b\r\ncat;z".encode("utf-16-le")),
        ("labels.tsv", b"path\tbreed\nimg\\a.jpg\tdog\n./img/b.jpg\tcat\nz\tcat"),
        ("labels.json", b'{"a.jpg": "dog", "b.jpg": "cat", "z.jpg": "cat"}'),
        ("labels.jsonl", b'{"key":"a","label":"dog"}\n{"key":"b","label":"cat"}\n{"key":"z"}'),
    ],
)
def test_labels_come_from_a_file(lake, tmp_path, name, content):
    write(tmp_path, {"img/a.jpg": b"a", "img/b.jpg": b"b", "img/c.jpg": b"c", name: content})
    result = lake.branch("main").pack("pets", tmp_path, labels=tmp_path / name)
    assert sorted(skipped.reason for skipped in result.skipped) == [
        "it has a label but was not found",
        "it has no label",
    ]
    dataset = lake.ref("main").dataset("pets")
    assert dataset.classes == ("cat", "dog")
    assert contents(dataset) == {"img/a.jpg": (b"a", 1), "img/b.jpg": (b"b", 0)}


def test_bad_sources_are_refused_and_commit_nothing(lake, tmp_path):
    main = lake.branch("main")
    write(tmp_path, {"x/a.jpg": b"", "y/a.jpg": b"", "l.csv": b"key,label\nx/a.jpg,1\nx/a.jpg,2"})
    (tmp_path / "empty").mkdir()
    commit = main.commit
    for source, options, problem in [
        (tmp_path / "missing", {}, "does not exist"),
        (tmp_path / "empty", {}, "no samples"),
        (tmp_path / "l.csv", {}, "is a file"),
        (tmp_path, {"labels": tmp_path / "l.csv"}, "two different labels"),
        (tmp_path, {"labels": {"other.jpg": 1}}, "No label is for a sample"),
        (tmp_path, {"labels": {"a.jpg": 1}}, "fits both"),
        (pa.table({"key": ["k", "k"], "text": ["a", "b"]}), {}, "2 samples have the key k"),
        (pa.table({"text": ["a"]}), {"key": "id"}, "no column 'id'"),
    ]:
        with pytest.raises(corrie.CorrieError, match=problem):
            main.pack("bad", source, **options)
    with pytest.raises(corrie.InvalidInputError, match="cannot name"):
        main.pack("../bad", tmp_path)
    assert main.commit == commit


def test_a_diff_counts_samples_and_two_packs_of_one_sample_conflict(lake, tmp_path):
    main = lake.branch("main")
    main.pack("pets", write(tmp_path, {"a.txt": b"a", "b.txt": b"b"}))
    side = main.fork("side")
    side.pack("pets", write(tmp_path, {"b.txt": b"B", "c.txt": b"c"}))
    assert "1 added, 1 changed" in str(side.diff())
    main.pack("pets", write(tmp_path, {"b.txt": b"other"}))
    with pytest.raises(corrie.MergeConflictError, match="dataset pets: both sides changed b"):
        side.merge()


def test_the_server_refuses_a_manifest_that_names_other_objects(server, tmp_path):
    remote = server.connect("ada", "writer")
    remote.branch("main").pack("pets", write(tmp_path, {"a.txt": b"a"}))
    connection = remote._connection
    entry = connection.catalog.state("main").require("dataset", "pets")
    store = connection.storage.writer("dataset", "pets", entry.id)
    manifest = json.loads(store.get(store.key(entry.location)))
    manifest["shards"][0]["key"] = "datasets/another/shard.tar"
    store.put(f"{store.prefix}manifest.json", json.dumps(manifest).encode())
    change = Change(entry, replace(entry, location=store.uri(f"{store.prefix}manifest.json")))
    with pytest.raises(corrie.AccessDeniedError, match="not its own"):
        connection.catalog.commit("main", [change], "Mistake", "0" * 32)


def test_a_newer_manifest_is_refused(lake, tmp_path):
    lake.branch("main").pack("pets", write(tmp_path, {"a.txt": b"a"}))
    root = lake._connection.storage.root
    [manifest] = (found.key for found in root.list("datasets/") if found.key.endswith(".json"))
    root.put(manifest, b'{"format": 3}')
    with pytest.raises(corrie.FormatVersionError, match="Upgrade"):
        lake.ref("main").dataset("pets")


def test_the_commands_pack_list_show_and_drop_real_images(cli, data):
    packed = cli("dataset", "pack", "digits", data / "images" / "sign-digits", "--json")
    assert packed.json["samples"] == 2062
    assert "Skipped SOURCE.md" in packed.stderr
    shown = cli("dataset", "show", "digits", "--json").json
    assert (shown["bytes"], shown["commit"]) == (packed.json["bytes"], packed.json["commit"])
    assert (list(shown["classes"]), shown["classes"]["7"]) == (list("0123456789"), 206)
    assert "2,062" in cli("dataset", "list").stdout
    assert "no dataset 'other'" in cli("dataset", "show", "other", exit_code=1).stderr
    cli("dataset", "drop", "digits")
    assert cli("dataset", "list", "--json").json["datasets"] == []
