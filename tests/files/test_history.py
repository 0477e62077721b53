"""Sets of files under branches, merges, upkeep and erasure."""

import random

import pytest

import corrie
from corrie.catalog.commits import collection
from corrie.files import erasure
from corrie.lake import connection_of
from corrie.sortedmap import canonical, drop_cache
from support.fuzz import EFFORT


def held(ref, name="raw"):
    files = ref.files(name)
    return {file.path: files.open(file.path).read() for file in files.list()}


def remains(lake, stored, word):
    """Where a word still is: in objects, with Parquet decoded, and in the catalog."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    root, places = connection_of(lake).storage.root, []
    for key in stored():
        data = root.get(key)
        if key.endswith(".parquet"):
            data = str(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
        places += [key] * (word in data)
    catalog = connection_of(lake).settings.home.glob("catalog*")
    return places + [file for file in catalog if word in file.read_bytes()]


def test_a_diff_names_paths_and_a_merge_combines_them(any_lake):
    main = any_lake.branch()
    main.files("raw").put(dict.fromkeys(["both", "gone", "ours", "theirs"], b"0"))
    tag, side = main.tag("v1"), main.fork("side")
    side.files("raw").put({"both": b"1", "theirs": b"2", "new/1": b"3", "new/2": b"3"})
    side.files("raw").remove("gone")
    main.files("raw").put({"both": b"1", "ours": b"4"})

    [entry] = side.diff(limit=1).entries
    assert (entry.details["added"], entry.details["changed"]) == (2, 2)
    assert entry.lines == (
        *("added new/1", "added 1 more", "changed both", "changed 1 more", "removed gone"),
    )
    merged = side.merge()
    assert held(main) == {"both": b"1", "ours": b"4", "theirs": b"2", "new/1": b"3", "new/2": b"3"}

    main.files("raw").put({"later": b"5"})
    main.revert(merged.commit)
    assert held(main) == held(tag) | {"both": b"1", "ours": b"4", "later": b"5"}

    side.files("raw").remove("ours")
    with pytest.raises(corrie.MergeConflictError, match="both sides changed ours"):
        side.merge()


def test_a_set_that_two_branches_began_merges(lake, stored):
    main, side = lake.branch(), lake.create_branch("side")
    main.files("raw").put({"a": b"same"})
    side.files("raw").put({"b": b"same"})
    objects = stored()

    assert side.diff().entries[0].lines == ("added b",)
    side.merge(dry_run=True)
    assert stored() == objects
    side.merge()
    assert held(main) == {"a": b"same", "b": b"same"} and len(stored("parts")) == 1


def test_gc_frees_what_no_commit_needs_and_fsck_finds_what_is_lost(lake, stored):
    main = lake.branch()
    main.files("raw").put({"tagged": b"1"})
    main.tag("v1")
    main.files("raw").put({"tagged": b"2", "brief": b"3"})
    main.files("raw").remove("brief")
    assert lake.gc(0).objects == 0

    lake.expire(days=0)
    assert lake.gc().objects == 0 < lake.gc(0).objects

    assert [len(stored(sort)) for sort in ("parts", "ranges", "roots")] == [2, 2, 2]
    assert (held(lake.ref("v1")), held(main)) == ({"tagged": b"1"}, {"tagged": b"2"})
    assert lake.fsck().ok
    connection_of(lake).storage.root.delete(stored("parts"))
    assert [problem.endswith("is missing") for problem in lake.fsck().problems] == [True, True]
    main.files("raw").put({"tagged": b"2"})
    assert len(lake.fsck().problems) == 1


def test_an_erasure_reaches_every_commit_and_survives_a_backup(lake, stored, tmp_path):
    main = lake.branch()
    first = main.files("raw").put({"zq-name.txt": b"zq-one", "kept": b"1"}).commit
    side = main.fork("side")
    side.files("raw").put({"zq-name.txt": b"zq-two", "copy": b"shared", "zq-name.csv": b"shared"})
    side.tag("v1")
    main.files("raw").remove("zq-*")
    log = main.log()
    assert remains(lake, stored, b"zq-")

    erased = main.files("raw").remove("zq-*", erase=True)

    assert erased.paths == ("zq-name.csv", "zq-name.txt")
    assert erased.beyond_reach[0] == "other files with the same content: copy"
    assert remains(lake, stored, b"zq-") == [] and main.log() == log
    assert held(lake.ref(first)) == {"kept": b"1"}
    side.files("raw").remove("copy", erase=True)
    side.files("raw").put({"more": b"2"})
    side.merge()
    assert lake.gc(0).objects == 0 and lake.fsck().ok
    with pytest.raises(corrie.NotFoundError, match="in any version"):
        main.files("raw").remove("zq-*", erase=True)

    lake.backup(tmp_path / "backup")
    connection_of(lake).storage.root.delete(stored())
    drop_cache()
    env = lake.env | {"CORRIE_HOME": str(tmp_path / "home")}
    with corrie.Lake(corrie.lake.Connection.open(corrie.lake.Settings.load(env))) as restored:
        restored.restore(tmp_path / "backup")
        assert held(restored.ref("v1")) == {"kept": b"1"}
        assert held(restored.ref()) == {"kept": b"1", "more": b"2"}
        assert restored.fsck().ok


def test_an_erasure_that_was_killed_is_finished_by_the_next(lake, stored, monkeypatch):
    raw = lake.branch().files("raw")
    raw.put({"zq-name": b"zq-text", "kept": b"1"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(collection, "collect", lambda *_: 1 / 0)
        raw.remove("zq-name", erase=True)
    assert held(lake.ref()) == {"kept": b"1"} and lake.fsck().ok

    with pytest.raises(corrie.NotFoundError, match="What no version needs is gone"):
        raw.remove("zq-name", erase=True)
    assert remains(lake, stored, b"zq-") == []


def test_no_write_beside_an_erasure_brings_the_file_back(lake, stored, monkeypatch):
    main = lake.branch()
    main.files("raw").put({"zq-name": b"zq-text"})
    remap, between = erasure._History.remap, [{"between": b"1"}]

    def late(history, paths):
        if between:
            lake.branch().files("raw").put(between.pop())
        return remap(history, paths)

    monkeypatch.setattr(erasure._History, "remap", late)
    staging = main.fork("staging")
    with pytest.raises(corrie.ConflictError, match="Run it again"), staging.transaction():
        staging.files("raw").put({"staged": b"2"})
        main.files("raw").remove("zq-name", erase=True)

    assert held(main) == {"between": b"1"}
    assert remains(lake, stored, b"zq-") == [] and lake.fsck().ok


def test_a_gc_beside_an_erasure_takes_nothing_that_it_wrote(lake, monkeypatch):
    raw = lake.branch().files("raw")
    raw.put({"a": b"1", "b": b"2"})
    naming, collect = collection.naming, collection.collect
    surveyed = []

    def after_a_survey(*given):
        with monkeypatch.context() as patch:
            patch.setattr(collection, "collect", lambda *found: surveyed.append(found) or [])
            patch.setattr(collection, "naming", naming)
            surveyed or lake.gc(0)
        return naming(*given)

    monkeypatch.setattr(collection, "naming", after_a_survey)
    raw.remove("a", erase=True)

    with pytest.raises(corrie.ConflictError, match="erased meanwhile"):
        collect(*surveyed[0])
    assert held(lake.ref()) == {"b": b"2"} and lake.fsck().ok


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_random_history_matches_plain_dicts(lake, monkeypatch, seed):
    monkeypatch.setattr(canonical, "MEAN_ROWS", 3)
    chance, paths = random.Random(seed), [f"{folder}/{n}" for folder in "ab" for n in range(6)]
    main = lake.branch()
    main.files("raw").put({})
    side, versions = main.fork("side"), {main.commit: {}}
    base = main.commit
    for _ in range(30):
        branch, path = chance.choice([main, side]), chance.choice(paths)
        now, step = dict(versions[branch.commit]), chance.choice("pppprmeg")
        if step == "p":
            new = {p: bytes([chance.randrange(3)]) for p in chance.sample(paths, 3)}
            branch.files("raw").put(new)
            now |= new
        elif step == "r" and now.pop(path, None):
            branch.files("raw").remove(path)
        elif step == "e" and [v.pop(path) for v in (now, *versions.values()) if path in v]:
            branch.files("raw").remove(path, erase=True)
        elif step == "g":
            lake.gc(0)
        elif step == "m":
            was, theirs, ours = (versions[id] for id in (base, side.commit, main.commit))
            taken = {p for p in paths if theirs.get(p) not in (was.get(p), ours.get(p))}
            if any(ours.get(p) != was.get(p) for p in taken):
                with pytest.raises(corrie.MergeConflictError):
                    side.merge()
                taken = paths
            side.merge(keep={"raw": "source"} if taken is paths else {})
            sides = ((p, theirs if p in taken else ours) for p in paths)
            branch, base, now = main, side.commit, {p: v[p] for p, v in sides if p in v}
        versions[branch.commit] = now

    assert {commit: held(lake.ref(commit)) for commit in versions} == versions
    assert lake.fsck().ok
