"""Putting, listing, reading and removing raw files."""

import hashlib
import io
import os
import time
from datetime import UTC, datetime

import pytest

import corrie
from corrie.files import committing, putting, uploading
from corrie.files.records import PART_BYTES
from corrie.lake import connection_of
from corrie.sources.folder import Folder
from corrie.storage.store import Store


def counts(result):
    return result.added, result.updated, result.removed, result.unchanged


def paths(files, *arguments, **options):
    return [file.path for file in files.list(*arguments, **options)]


def test_any_bytes_come_back_unchanged(any_lake, folder, large, tmp_path):
    contents = {"empty": b"", ".acl": b"x", "é 日本/a[1]*?%2F\\#.bin": bytes(range(256))}
    contents["big/one"] = large
    for path, content in contents.items():
        folder[path] = content
    os.utime(folder.path / ".acl", (1e9, 1e9))
    raw = any_lake.branch().files("raw")

    assert counts(raw.put(folder, metadata={"by": "ada"})) == (4, 0, 0, 0)

    listed = raw.list()
    assert [(f.path, f.size, f.sha256) for f in listed] == [
        (path, len(content), hashlib.sha256(content).hexdigest())
        for path, content in sorted(contents.items())
    ]
    assert listed[0].modified == datetime.fromtimestamp(1e9, UTC)
    assert listed[0].metadata == {"by": "ada"}
    assert raw.get("", tmp_path / "out").files == 4
    for path, content in contents.items():
        assert raw.open(path).read() == (tmp_path / "out" / path).read_bytes() == content
    assert (tmp_path / "out/.acl").stat().st_mtime == 1e9
    with raw.open("big/one") as file:
        file.seek(PART_BYTES - 2)
        assert file.read(4) == large[PART_BYTES - 2 : PART_BYTES + 2]
        file.seek(-3, io.SEEK_END)
        assert (file.read(), file.tell()) == (b"end", len(large))
    assert any_lake.fsck().ok


def test_a_second_put_reads_and_stores_only_what_changed(lake, folder, stored, monkeypatch):
    for path in ("a", "copy-of-a", "b", "c"):
        folder[path] = path[-1]
    time.sleep(0.05)  # or the files are too young for a stamp
    raw = lake.branch().files("raw")
    first = raw.put(folder, metadata={"n": 1})
    parts, opened, open_file = stored("parts"), [], Folder.open
    monkeypatch.setattr(Folder, "open", lambda s, f: opened.append(f.path) or open_file(s, f))

    again = raw.put(folder)
    assert (counts(again), again.commit, opened, len(parts)) == ((0, 0, 0, 4), first.commit, [], 3)

    before = (folder.path / "b").stat()
    folder["b"], folder["c"], folder["d"] = "B", "c", "a"
    os.utime(folder.path / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(raw.put(folder)) == (1, 1, 0, 3)
    assert sorted(opened) == ["b", "c", "d"]
    assert len(stored("parts")) == 4 and parts.items() <= stored("parts").items()
    assert [file.metadata for file in raw.list()] == [{"n": 1}] * 4 + [{}]
    assert counts(raw.put(folder, metadata={})) == (0, 4, 0, 1)


def test_only_a_mirror_removes_and_only_in_its_folder(lake, folder, tmp_path):
    raw = lake.branch().files("raw")
    raw.put({"in/old": b"1", "in/link/x": b"2", "inner": b"3"})
    folder["new"] = "4"
    (tmp_path / "secret").write_text("5")
    (folder.path / "link").symlink_to(tmp_path)
    (folder.path / "leak").symlink_to(tmp_path / "secret")

    assert counts(raw.put(folder, prefix="in")) == (1, 0, 0, 0)
    mirrored = raw.put(folder, prefix="in/", mirror=True)

    assert counts(mirrored) == (0, 0, 1, 1)
    assert [skipped.path for skipped in mirrored.skipped] == ["in/leak", "in/link"]
    assert paths(raw) == ["in/link/x", "in/new", "inner"]
    with pytest.raises(corrie.NotFoundError, match="typo"):
        raw.put(tmp_path / "typo", mirror=True)


def test_a_put_takes_one_file_or_objects_in_a_bucket(lake, folder, large):
    root = connection_of(lake).storage.root
    root.put("landing/a/big", large)
    root.put("landing/b", b"b")
    folder["one.txt"] = "1"
    raw = lake.branch().files("raw")

    raw.put(folder.path / "one.txt", prefix="local")
    raw.put(root.uri("landing"))

    assert paths(raw) == ["a/big", "b", "local/one.txt"]
    assert raw.open("a/big").read() == large
    lake.branch().files("copy").put("corrie://raw/a")
    assert lake.ref().files("copy").open("big").read() == large
    with pytest.raises(corrie.NotFoundError, match="no files under"):
        raw.put(root.uri("typo/"), mirror=True)


@pytest.mark.parametrize("way", ["direct", "remote"])
def test_a_put_that_broke_off_commits_nothing_and_the_next_sends_the_rest(
    lake, request, folder, large, stored, monkeypatch, way
):
    writer = lake if way == "direct" else request.getfixturevalue("server").connect("wen", "writer")
    for number in range(80):
        folder[f"small/{number}"] = str(number)
    folder["big"] = large
    raw, start, store = writer.branch().files("raw"), lake.ref().commit, uploading.Uploader.store

    def until_the_last_part(uploader, contents):
        if b"the end" in contents.values():
            while len(stored("parts")) < 82:
                time.sleep(0.05)
            raise KeyboardInterrupt
        store(uploader, contents)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(uploading.Uploader, "store", until_the_last_part)
        raw.put(folder)
    arrived = stored("parts")
    assert lake.ref().commit == start and lake.gc().objects == 0

    assert counts(raw.put(folder)) == (81, 0, 0, 0)
    assert arrived.items() < stored("parts").items() and len(stored("parts")) == 83
    assert raw.open("big").read() == large


def test_a_put_whose_parts_gc_took_commits_nothing(lake, monkeypatch):
    raw, store = lake.branch().files("raw"), putting.store
    with monkeypatch.context() as patch, pytest.raises(corrie.ConflictError, match="Run it again"):
        patch.setattr(putting, "store", lambda *given: (store(*given), lake.gc(0))[0])
        raw.put({"a": b"1"})

    assert lake.ref().file_sets() == []
    assert raw.put({"a": b"1"}).added == 1 and lake.fsck().ok


def test_a_file_that_grows_during_a_put_is_refused(lake, folder, monkeypatch):
    folder["log"], store = "line", putting.store

    def grown(*given):
        folder["log"] = "line, and more"
        return store(*given)

    monkeypatch.setattr(putting, "store", grown)
    with pytest.raises(corrie.ConflictError, match="log changed while it was read"):
        lake.branch().files("raw").put(folder)


def test_a_put_that_loses_a_race_goes_on_top_of_the_winner(lake, monkeypatch):
    raw, plan, rivals = lake.branch().files("raw"), committing.plan, [{"a": b"theirs", "c": b"3"}]
    raw.put({"a": b"1"})

    def slow(*given):
        if rivals:
            raw.put(rivals.pop())
        return plan(*given)

    monkeypatch.setattr(committing, "plan", slow)
    assert counts(raw.put({"a": b"1", "b": b"2"})) == (1, 1, 0, 0)
    assert [raw.open(path).read() for path in "abc"] == [b"1", b"2", b"3"]


def test_a_large_set_is_paged_and_a_small_change_costs_few_requests(lake, monkeypatch):
    monkeypatch.setattr(committing, "_CALL_EDITS", 3000)
    names = sorted(f"{number % 7}/{number}" for number in range(10_000))
    raw = lake.branch().files("raw")
    raw.put(dict.fromkeys(names, b"same"))

    assert paths(raw) == names
    assert paths(raw, "3/", limit=3, after="3/10") == [n for n in names if n > "3/10"][:3]
    side, asked = lake.create_branch("side"), []
    for verb in ("get", "put", "head"):
        call = getattr(Store, verb)
        monkeypatch.setattr(Store, verb, lambda *a, c=call, **k: asked.append(a[1]) or c(*a, **k))
    corrie.sortedmap.drop_cache()
    side.files("raw").put({"3/new": b"new"})
    assert side.diff().entries[0].lines == ("added 3/new",)
    assert len({key for key in asked if "/ranges/" in key}) == 2
    assert len({key for key in asked if "/parts/" in key}) == 1


def test_remove_takes_globs_and_names_with_brackets(lake):
    raw = lake.branch().files("raw")
    raw.put(dict.fromkeys(["a[1].txt", "a1.txt", "d/e/f.csv", "d/g.txt"], b""))

    assert raw.remove("a[1].txt").paths == ("a[1].txt",)
    assert raw.remove("d/*.csv").paths == ("d/e/f.csv",)
    with pytest.raises(corrie.NotFoundError, match="FOLDER/"):
        raw.remove("d")
    raw.remove("*")
    assert raw.list() == []
    with pytest.raises(corrie.NotFoundError, match="no set of files 'other'"):
        lake.branch().files("other").remove("*")


def test_a_hostile_path_or_bad_metadata_is_refused_before_any_upload(lake, folder, stored):
    raw = lake.branch().files("raw")
    hostile = ["../x", "a/../b", "/etc/x", "a//b", "a/", ".", "", "a\0", "a\nb", "\udcff"]
    for path in [*hostile, "n" * 256, "n/" * 512 + "n"]:
        with pytest.raises(corrie.InvalidInputError, match="cannot be a file's path"):
            raw.put({"fine": b"1", path: b"2"})
    folder["fine"] = "1"
    odd = ({"n": float("nan")}, {"n": "\ud800"}, "[1]")
    for options in ({"prefix": "../up"}, *({"metadata": each} for each in odd)):
        with pytest.raises(corrie.InvalidInputError):
            raw.put(folder, **options)
    with pytest.raises(corrie.LimitError):
        raw.put(folder, metadata={"text": "x" * 9000})
    with pytest.raises(corrie.InvalidInputError, match="as bytes"):
        raw.put({"a": "text"})
    assert stored() == {}


def test_the_commands(cli, server, folder, tmp_path):
    folder["a/b.txt"], folder["c.txt"] = "b", "c"
    env = server.env("wen", "writer")

    put = cli("files", "put", "raw", folder, "--prefix", "in", "--json", env=env).json
    listed = cli("files", "ls", "raw", "in/a", "--json", env=env).json

    assert put.items() >= {"added": 2, "updated": 0, "removed": 0, "unchanged": 0}.items()
    assert listed["commit"] == put["commit"]
    assert listed["files"][0].keys() >= {"path", "size", "sha256", "modified"}
    assert [file["path"] for file in listed["files"]] == ["in/a/b.txt"]
    assert cli("files", "ls").output == "raw\n"
    assert cli("files", "get", "raw", "in/c.txt", "-", env=env).output == "c"
    cli("files", "get", "raw", "in/a", tmp_path / "out")
    assert (tmp_path / "out/b.txt").read_text() == "b"
    assert "Removed 1 " in cli("files", "rm", "raw", "*/c.txt", env=env).output
    assert "may not erase" in cli("files", "rm", "raw", "*", "--erase", env=env, exit_code=1).output
    assert "Erased 1 " in cli("files", "rm", "raw", "in/c.txt", "--erase").output
    cli("files", "drop", "raw", env=env)
    assert cli("files", "ls", "--json").json["sets"] == []
    assert "in/a/b.txt" in cli("files", "ls", "raw", "--ref", put["commit"]).output
