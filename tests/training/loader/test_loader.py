import json
import pickle
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import corrie
from corrie.training.loader.batch_source import coalesce
from corrie.training.loader.ranks import rank_and_world


def keys(batches):
    return [batch["key"] for batch in batches]


def global_batches(dataset, global_batch, world_size, state=None, **options):
    loaders = [
        dataset.loader(global_batch // world_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return [sum(step, []) for step in zip(*map(keys, loaders), strict=True)]  # noqa: RUF017


def test_an_epoch_gives_every_file_once_with_its_class(any_lake, tmp_path, samples):
    files = samples(tmp_path, 50)
    any_lake.branch("main").pack("pets", tmp_path)
    dataset = any_lake.ref("main").dataset("pets")
    seen = []
    for batch in dataset.loader(batch_size=16, seed=0):
        assert batch["label"].dtype == np.int64
        for key, data, label in zip(batch["key"], batch["data"], batch["label"], strict=True):
            assert bytes(data) == files[key]
            assert dataset.classes[label] == key.split("/")[0]
        seen += batch["key"]
    assert sorted(seen) == sorted(files)


def test_the_order_follows_from_seed_and_epoch(pets):
    loader = pets.loader(32, seed=1)
    first = keys(loader)
    assert keys(loader) == keys(pets.loader(32, seed=1)) == first
    loader.set_epoch(1)
    assert keys(loader) != first != keys(pets.loader(32, seed=2))


def test_batches_of_label_sorted_files_mix_the_classes(pets):
    assert all(len(set(batch["label"])) == 3 for batch in pets.loader(50))


@pytest.mark.parametrize("world_size", [2, 5, 20])
def test_global_batches_are_the_same_on_any_number_of_ranks(pets, world_size):
    assert global_batches(pets, 40, world_size) == global_batches(pets, 40, 1)


@pytest.mark.parametrize(
    ("last_batch", "steps", "padded", "dropped"),
    [("short", 4, 6, 0), ("pad", 4, 164, 0), ("drop", 3, 0, 2)],
)
def test_ranks_get_equal_batch_counts_and_the_remainder_is_counted(
    pets, last_batch, steps, padded, dropped
):
    world_size = 8 if last_batch == "short" else 2
    few = pets.filter(keys=sorted(pets.files)[: 50 if last_batch == "short" else 500])
    size = 2 if last_batch == "short" else 83
    loaders = [
        few.loader(size, rank=rank, world_size=world_size, last_batch=last_batch)
        for rank in range(world_size)
    ]
    epochs = [keys(loader) for loader in loaders]
    assert {len(epoch) for epoch in epochs} == {len(loaders[0])} == {steps}
    seen = Counter(key for epoch in epochs for batch in epoch for key in batch)
    assert (seen.total() - len(seen), len(few) - len(seen)) == (padded, dropped)
    stats = loaders[0].stats()
    assert (stats.padded, stats.dropped) == (loaders[0].padded, loaders[0].dropped)
    assert (stats.padded, stats.dropped) == (padded, dropped)


def test_eight_ranks_together_fetch_the_dataset_once(pets, new_proxy):
    proxy = new_proxy()
    global_batches(pets, 64, 8, cache=False, endpoints=[proxy.url])
    assert pets.info().bytes < proxy.bytes <= 1.2 * pets.info().bytes


def test_any_ranks_state_resumes_on_another_number_of_ranks(pets):
    whole = global_batches(pets, 48, 1, seed=5)
    loader = pets.loader(24, rank=1, world_size=2, seed=5)
    for step, _ in enumerate(loader, 1):
        if step == 4:
            break
    assert global_batches(pets, 48, 3, loader.state_dict()) == whole[4:]


def test_the_usual_epoch_loop_resumes_mid_epoch_and_at_an_epochs_end(pets):
    def train(loader):
        for epoch in range(loader.epoch, 2):
            loader.set_epoch(epoch)
            for batch in loader:
                yield batch["key"], loader.state_dict()

    unbroken = list(train(pets.loader(200)))
    for done, (_, state) in enumerate(unbroken, 1):
        loader = pets.loader(200)
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert list(train(loader)) == unbroken[done:]


def test_a_loop_after_a_resumed_one_is_a_whole_epoch(pets):
    loader = pets.loader(100)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert (len(keys(loader)), len(keys(loader))) == (4, 5)


@pytest.mark.parametrize("kind", ["dataset", "table"])
@pytest.mark.parametrize(("done", "stop"), [(3, 13), (12, 13), (13, 13), (3, 8)])
def test_a_resumed_loop_that_stops_by_its_own_count_leaves_the_next_one_whole(
    pets, kind, done, stop
):
    main = pets.lake.branch("main")
    if kind == "table":
        main.import_table(f"keys_{done}_{stop}", pets.index().select(["key"]))
    loader = (pets if kind == "dataset" else main.table(f"keys_{done}_{stop}")).loader(40)
    whole = keys(loader)
    loader.load_state_dict(loader.state_dict() | {"step": done})
    assert keys(islice(loader, stop - done)) == whole[done:stop]
    assert loader.state_dict()["step"] == stop
    assert keys(islice(loader, len(loader))) == whole


def test_a_peek_at_one_batch_leaves_a_loaded_state_in_force(pets):
    loader = pets.loader(100)
    whole = keys(loader)
    loader.load_state_dict(loader.state_dict() | {"step": 2})
    assert keys(islice(loader, 1)) == whole[2:3]
    assert keys(loader) == whole[2:]


def test_a_state_resumes_at_its_commit_after_a_repack_and_gc(lake, tmp_path, samples):
    main = lake.branch("main")
    samples(tmp_path, 60)
    main.pack("pets", tmp_path)
    loader = main.dataset("pets").split(a=0.8, b=0.2)["a"].loader(8, cache=False)
    whole = keys(loader)
    next(iter(loader))
    samples(tmp_path, 90)
    main.pack("pets", tmp_path, rewrite=True)
    lake.expire(days=0)
    lake.gc(grace=0)

    resumed = main.dataset("pets").split(a=0.8, b=0.2)["a"].loader(8, cache=False)
    resumed.load_state_dict(loader.state_dict())
    assert (keys(resumed), resumed.commit) == (whole[1:], loader.commit)

    loader.close()
    resumed.close()
    lake.expire(days=0)
    with pytest.raises(corrie.NotFoundError, match="cannot be resumed"):
        main.dataset("pets").loader(8).load_state_dict(loader.state_dict())


def test_a_long_run_renews_its_pin(pets, monkeypatch):
    loader, catalog, renewed = pets.loader(250), pets.lake._connection.catalog, []
    pin = catalog.pin
    monkeypatch.setattr(catalog, "pin", lambda *given: renewed.append(given[2]) or pin(*given))
    monkeypatch.setattr("corrie.training.loader.pins._RENEW_SECONDS", -1)
    keys(loader)
    assert len(renewed) >= 2
    assert set(renewed) == {loader._pins[0].id}


def test_a_state_of_other_data_or_another_shape_is_refused(lake, tmp_path, samples):
    main = lake.branch("main")
    samples(tmp_path, 20)
    main.pack("pets", tmp_path)
    main.pack("twin", tmp_path)
    loader = main.dataset("pets").loader(4)
    next(iter(loader))
    state = loader.state_dict()
    for other, problem in [
        (main.dataset("twin").loader(4), "'pets'"),
        (main.dataset("pets").filter("cat/*").loader(4), "view"),
        (main.dataset("pets").loader(5), "global_batch=4"),
        (main.dataset("pets").loader(4, shuffle=False), "shuffle"),
        (main.dataset("pets").loader(4, lanes=2), "lanes"),
    ]:
        with pytest.raises(corrie.InvalidInputError, match=problem):
            other.load_state_dict(state)
    for bad in ({}, None, state | {"step": -1}):
        with pytest.raises(corrie.InvalidInputError):
            loader.load_state_dict(bad)
    with pytest.raises(corrie.FormatVersionError):
        loader.load_state_dict(state | {"format": 99})


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"seed": -1},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"last_batch": "keep"},
        {"drop_last": True},
        {"endpoints": ["node1:9000"]},
        {"prefetch": "lots"},
        {"decode": len},
        {"transform": "flip"},
        {"shuffle": "no"},
        {"patience": "long"},
        {"prefetch": None},
        {"lanes": 0},
        {"data_parallel": 2},
    ],
)
def test_bad_options_are_refused_at_once(pets, options):
    with pytest.raises(corrie.InvalidInputError):
        pets.loader(**{"batch_size": 4} | options)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, (0, 1)),
        ({"RANK": "3", "WORLD_SIZE": "4", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, (3, 4)),
        (
            {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "2", "SLURM_NTASKS": "8"},
            (2, 8),
        ),
        ({"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, (0, 1)),
    ],
)
def test_ranks_come_from_the_launcher(env, expected):
    assert rank_and_world(None, None, env) == expected
    assert rank_and_world(None, 1, env) == (0, 1)


def test_a_pickled_loader_goes_on_where_it_was(pets):
    loader = pets.lake.ref("main").dataset("pets").filter("cat/*").loader(50)
    whole = keys(loader)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert keys(pickle.loads(pickle.dumps(loader))) == whole[1:]


def test_reads_bridge_only_gaps_that_waste_little():
    starts = np.array([0, 100, 200, 310, 410, 900]) * 10_000
    assert coalesce(starts, starts + 1_000_000) == [slice(0, 5), slice(5, 6)]


def test_batches_need_no_torch_and_a_script_may_end_mid_epoch(pets):
    program = (
        "import sys, corrie;"
        "batches = iter(corrie.connect().ref('main').dataset('pets').loader(7));"
        "batch = next(batches);"
        "print(len(batch['key']), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], env=pets.lake.env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"7 False\n", b"")
