"""Splits and filters of a packed dataset."""

import pytest

import corrie
from training.pack.test_packing import contents, shard_bytes


def test_splits_divide_the_samples_copy_nothing_and_fetch_only_their_part(pets):
    before = shard_bytes(pets.lake)
    train, val = pets.split(train=0.8, val=0.2).values()
    halves = [set(contents(half)) for half in val.split(a=0.5, b=0.5).values()]
    assert min(map(len, halves)) > 30
    assert sorted([*contents(train), *halves[0], *halves[1]]) == sorted(pets.files)
    loader = val.loader(16, cache=False)
    list(loader)
    assert loader.stats().bytes["store"] < 1.2 * val.info().bytes
    assert shard_bytes(pets.lake) == before


def test_filters_choose_by_glob_key_and_label(pets):
    assert pets.filter(labels=["dog"]).info().classes == {"cat": 0, "dog": 167, "emu": 0}
    chosen = pets.filter("*/000?.bin").filter(keys=["cat/0003.bin", "cat/0011.bin"], labels=[0])
    assert contents(chosen) == {"cat/0003.bin": (pets.files["cat/0003.bin"], 0)}
    assert list(pets.filter("nothing").loader(4)) == []
    with pytest.raises(corrie.InvalidInputError, match="no class 'yak'"):
        pets.filter(labels="yak")
