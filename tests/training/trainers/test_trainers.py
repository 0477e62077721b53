"""The real Lightning, Trainer and Accelerate. One launch of runs.py serves all these tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import corrie
from corrie_services.local.minio import free_port

SAMPLES, STEPS = 45, 6


@pytest.fixture(scope="module")
def few(pets):
    return pets.filter(keys=sorted(pets.files)[:SAMPLES])


@pytest.fixture(scope="module")
def folder(pets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    (folder / "keys").write_text(json.dumps(sorted(pets.files)[:SAMPLES]))
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("runs.py"), folder, str(free_port())],
        env=os.environ | pets.lake.env | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return folder


@pytest.fixture(params=[1, 2], ids=["one rank", "two ranks"])
def ranks(request, folder):
    files = (folder / f"{rank}-of-{request.param}.json" for rank in range(request.param))
    return [json.loads(file.read_text()) for file in files]


def joined(ranks):
    return [sum(step, []) for step in zip(*ranks, strict=True)]  # noqa: RUF017


def seen(ranks, under, case):
    return joined(rank[f"under_{under}"][case] for rank in ranks)


def by_hand(loader):
    batches = []
    for epoch in range(3):
        loader.set_epoch(epoch)
        batches += [[int(key[4:8]) for key in batch["key"]] for batch in loader]
    return batches


@pytest.fixture(scope="module")
def whole(few):
    batches = by_hand(few.loader(8))
    epochs = [sum(batches[at : at + STEPS], []) for at in (0, STEPS, 2 * STEPS)]  # noqa: RUF017
    assert all(sorted(epoch) == list(range(SAMPLES)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    return batches


def test_lightning_sees_every_epoch_whole_and_in_a_new_order(ranks, whole):
    for way in ("loader", "dataloader", "workers", "hook"):
        assert seen(ranks, "lightning", way) == whole, way
    assert seen(ranks, "lightning", "validated") == whole[:STEPS]


def test_lightning_resumes_at_the_next_batch(ranks, whole):
    cases = {f"{way} from 8": 8 for way in ("loader", "dataloader", "workers", "hook", "validated")}
    cases |= {"step=6": 6, "step=11": 11, "epoch=0": 6, "from two ranks": 8}
    cases |= {"step=6 by steps": 6, "epoch=0 by steps": 6}
    for case, done in (cases | {"stopped": 0}).items():
        assert seen(ranks, "lightning", case) == whole[done:], case


def test_ranks_that_lightning_forks_divide_a_loader_made_before_them(folder, whole):
    assert joined(json.loads((folder / "forked.json").read_text())) == whole[8:]


def test_trainer_sees_every_epoch_whole_and_resumes_at_the_next_batch(ranks, whole):
    cases = {"loader": 0, "from 8": 8, "from 12": 12, "from two ranks": 8}
    for case, done in (cases | {"by fours": 0, "by fours from 10": 10}).items():
        assert seen(ranks, "trainer", case) == whole[done:], case


def test_trainer_evaluates_each_sample_once_and_predicts_in_stored_order(ranks, few):
    for rank in ranks:
        assert rank["under_trainer"]["evaluated"] == list(range(SAMPLES))
        stored = [int(key[4:8]) for key in few.index()["key"].to_pylist()]
        assert rank["under_trainer"]["predicted"] == stored


@pytest.mark.parametrize("under", ["lightning", "trainer"])
def test_a_mixture_trains_and_resumes(ranks, pets, few, under):
    mixed = by_hand(corrie.mix([few, pets], [1, 1]).loader(8, batches=STEPS))
    assert seen(ranks, under, "mixture") == mixed
    assert seen(ranks, under, "mixture from 8") == mixed[8:]


def test_the_wrong_ways_are_refused_and_name_the_right_one(ranks):
    for rank in ranks:
        lightning, trainer, accelerate = rank.values()
        assert "loader.dataloader()" in lightning["stock"]
        for case in ("stock", "stock resume", "stock evaluation", "stock by hand"):
            assert "corrie.with_loaders(Trainer)" in trainer[case], case
        assert "gradient_accumulation_steps" in trainer["changed"]
        assert "this loader among 4" in trainer["other ranks"]
        assert "Leave it out of prepare()" in accelerate["dataloader"]
        assert accelerate["stock"] == accelerate["dataloader"]


def test_a_loop_under_accelerate_is_right_or_is_warned(ranks, whole):
    assert seen(ranks, "accelerate", "loader") == whole
    for rank in ranks:
        said = rank["under_accelerate"]
        assert said["with set_epoch"] == ""
        assert "Call loader.set_epoch" in said["without set_epoch"]
        assert ("before the process group" in said["made early"]) == (len(ranks) == 2)


def test_with_loaders_takes_only_a_trainers_class(few):
    with pytest.raises(corrie.InvalidInputError, match="the class"):
        corrie.with_loaders(few.loader(8))
