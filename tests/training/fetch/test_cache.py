import errno
import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from corrie import Cache
from corrie.storage.cache import Tier
from corrie.training.fetch.cache import CacheWriter, await_filling


def epoch(dataset, number=0, batch_size=32, **options):
    """Checks every sample, and gives the bytes that came from each tier."""
    with dataset.loader(batch_size, **options) as loader:
        loader.set_epoch(number)
        for batch in loader:
            assert [bytes(data) for data in batch["data"]] == [
                dataset.files[k] for k in batch["key"]
            ]
    return loader.stats().bytes


def cached(folder):
    return [path for path in folder.glob("*/*/*") if path.is_file()]


def used(folder):
    return sum(path.stat().st_size for path in cached(folder))


def test_later_epochs_runs_and_views_read_nothing_from_the_store(pets, tmp_path):
    cache = Cache(directory=tmp_path)
    assert epoch(pets, cache=cache)["disk"] == 0
    assert epoch(pets, 1, seed=3, batch_size=9, cache=cache)["store"] == 0
    assert epoch(pets.split(a=0.5, b=0.5)["b"], rank=1, world_size=2, cache=cache)["store"] == 0
    assert used(tmp_path) <= pets.info().stored_bytes


def test_a_cache_smaller_than_the_dataset_keeps_its_budget_and_still_hits(pets, tmp_path):
    cache = Cache(disk="4MB", directory=tmp_path)
    with pets.loader(1, cache=cache) as loader:
        for number in range(3):
            loader.set_epoch(number)
            assert len(list(loader)) == 500
            await_filling(None)
            assert used(tmp_path) <= 4 * 10**6
    assert loader.stats().bytes["disk"] > 2 * 3 * 10**6


def test_ranges_of_earlier_runs_make_room(pets, tmp_path):
    cache = Cache(disk="7MB", directory=tmp_path)
    for half in pets.split(a=0.5, b=0.5).values():
        epoch(half, cache=cache)
    assert epoch(half, cache=cache)["store"] == 0


def test_processes_share_one_budget(tmp_path):
    program = (
        "import sys; from pathlib import Path; from corrie.storage.cache import Tier\n"
        "tier = Tier('disk', Path(sys.argv[1]), 150_000); print(flush=True); input()\n"
        "for n in range(100): tier.put(sys.argv[2], n * 1000, memoryview(bytes(1000)))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", program, tmp_path / "tier"]
    writers = [subprocess.Popen([*command, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    assert [writer.wait() for writer in writers] == [0, 0]
    assert used(tmp_path) == 150_000


def test_what_a_killed_run_left_does_no_harm(pets, tmp_path):
    cache = Cache(directory=tmp_path)
    epoch(pets, cache=cache)
    zeroed, cut, empty, *_ = cached(tmp_path)
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    cut.write_bytes(cut.read_bytes()[:100])
    empty.write_bytes(b"")
    abandoned = empty.with_name("0123.partial")
    abandoned.write_bytes(b"half")
    os.utime(abandoned, (0, 0))
    next(tmp_path.glob("*/used")).write_bytes(b"\0\0")

    assert epoch(pets, cache=cache)["store"] > 0
    assert not abandoned.exists()
    assert epoch(pets, cache=cache)["store"] == 0


def test_a_full_disk_or_an_unusable_folder_only_means_misses(pets, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert epoch(pets, cache=Cache(directory=tmp_path / "file"))["store"] > 0

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "rename", full)
    assert epoch(pets, cache=Cache(directory=tmp_path))["store"] > 0
    assert cached(tmp_path) == []


def test_a_disk_that_hangs_does_not_hold_up_the_reader(pets, tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Tier, "put", lambda *_, **__: released.wait())
    try:
        assert len(list(pets.loader(50, cache=Cache(directory=tmp_path)))) == 10
    finally:
        released.set()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_the_memory_tier_is_shared_by_loaders_and_freed_after_the_last(pets, tmp_path):
    cache = Cache(memory="20MB", disk=0, directory=tmp_path)
    with pets.loader(32, cache=cache) as first:
        list(first)
    folder = first._fetchers[0].tiers[0].folder
    assert epoch(pets, 1, cache=cache)["store"] == 0
    assert folder.is_dir()
    del first
    gc.collect()
    assert not folder.exists()


def test_sticky_lanes_let_the_caches_of_nodes_add_up(pets, tmp_path):
    def second_epoch(sticky):
        options = {"rank": 0, "world_size": 4, "batch_size": 1, "sticky": sticky}
        options["cache"] = Cache(disk="3.5MB", directory=tmp_path / str(sticky))
        epoch(pets, **options)
        return epoch(pets, 1, **options)

    assert second_epoch(sticky=True)["store"] == 0
    assert second_epoch(sticky=False)["store"] > 10**6


def test_a_preloaded_dataset_needs_no_store(pets, new_proxy):
    proxy = new_proxy()
    loader = pets.loader(50, preload=True, cache=False, endpoints=[proxy.url], patience=0)
    proxy.close()
    found = {k: bytes(d) for b in loader for k, d in zip(b["key"], b["data"], strict=True)}
    assert found == pets.files


def test_filling_waits_while_it_would_slow_the_reader_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr("corrie.training.fetch.cache._BACKLOG_BYTES", 250)
    tier, free = Tier("disk", tmp_path / "tier", 10**6), threading.Event()
    cache_writer = CacheWriter(gives_way=lambda: not free.is_set())
    for start in range(0, 1000, 100):
        cache_writer.offer([tier], "shard", start, memoryview(bytes(100)))
    assert cached(tmp_path) == []
    free.set()
    await_filling(None)
    assert tier.ends("shard", 700, 1000) == [800, 900, 1000]
    assert used(tmp_path) == 300


@pytest.mark.parametrize(("is_checked", "asked"), [(True, [b"bc"]), (False, [b"abcd", b"bc"])])
def test_a_files_own_checksum_stands_for_its_samples_only_if_all_were_checked(
    tmp_path, is_checked, asked
):
    tier, seen = Tier("disk", tmp_path, 10**6), []
    tier.put("shard", 0, memoryview(b"abcd"), is_checked)

    def is_intact(content):
        seen.append(bytes(content))
        return content in (b"abcd", b"bc")

    assert [tier.get("shard", *span, is_intact) for span in ((0, 4), (1, 3))] == [b"abcd", b"bc"]
    assert seen == asked
    [path] = tmp_path.glob("*/*")
    path.write_bytes(b"abcX")
    assert tier.get("shard", 0, 4, is_intact) is None
    assert not path.exists()


def test_a_range_with_another_views_samples_in_it_is_not_kept_as_checked(pets, tmp_path):
    keys = pets.index()["key"].to_pylist()
    for name, view in {"whole": pets, "gaps": pets.filter(keys=keys[:20] + keys[21:30])}.items():
        epoch(view, batch_size=1, shuffle=False, cache=Cache(directory=tmp_path / name))
    assert all("ok" in path.name for path in cached(tmp_path / "whole"))
    assert not all("ok" in path.name for path in cached(tmp_path / "gaps"))
