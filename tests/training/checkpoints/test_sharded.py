import os
import signal
import subprocess
import sys
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import corrie
from corrie.storage.store import Store
from corrie.training.checkpoints import sharded, uploads

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def stored(lake):
    return [found.key for found in lake._connection.storage.root.list("runs/")]


def test_fsdp_state_saved_on_two_ranks_loads_on_one_and_a_killed_save_is_never_seen(
    server, tmp_path, samples, monkeypatch
):
    samples(tmp_path / "pets", 24)
    server.lake.branch("main").pack("pets", tmp_path / "pets")
    script, expected = Path(__file__).with_name("fsdp_ranks.py"), tmp_path / "expected.pt"
    env = os.environ | server.env("ada", "writer") | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, script, rank, expected], env=env) for rank in "01"]
    try:
        survivor, killed = (rank.wait(240) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert survivor != 0 and killed == -signal.SIGKILL
    ada = server.connect("ada", "writer")
    checkpoints = ada.checkpoints("fsdp", keep=2)
    folders = {key.split("/")[2] for key in stored(server.lake)}
    assert (checkpoints.steps(), len(folders)) == ([2, 3], 3)

    layers = torch.nn.Linear(4, 33), torch.nn.LayerNorm(33), torch.nn.Linear(33, 1)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5)
    loader = ada.ref("main").dataset("pets").loader(4)
    weights, moments = get_state_dict(model, optimizer)
    state = {"model": weights, "optimizer": moments, "loader": loader}
    dcp.load(state, storage_reader=checkpoints.reader())
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
    want, whole = torch.load(expected), checkpoints.load()
    for found in (model.state_dict(), whole["model"]):
        torch.testing.assert_close(found, want["model"], rtol=0, atol=0)
    for found in (get_state_dict(model, optimizer)[1], whole["optimizer"]):
        torch.testing.assert_close(found["state"], want["optimizer"]["state"], rtol=0, atol=0)
    assert (optimizer.param_groups[0]["lr"], len(list(loader))) == (0.01, 3)
    assert ada.lineage.of("fsdp").settings == {"checkpoint": "step 3"}

    with pytest.raises(corrie.AccessDeniedError):
        server.connect("bob", "writer").checkpoints("fsdp").reader()
    bobs = server.connect("bob", "writer")._connection.storage
    for folder in folders:  # nor can he join a save
        with pytest.raises(corrie.AccessDeniedError):
            bobs.joined(f"runs/fsdp/{folder}/")
    monkeypatch.setattr("corrie.training.checkpoints.folder._ABANDONED", timedelta(0))
    with checkpoints:
        checkpoints.save(5, note="done")
    assert len({key.split("/")[2] for key in stored(server.lake)}) == 2
    checkpoints.delete()
    assert stored(server.lake) == []


def test_any_tensor_comes_back_and_a_damaged_part_is_refused(lake, monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 1000)
    big, checkpoints = torch.randn(100, 100), lake.checkpoints("run")
    tensors = {
        "half": torch.randn(40, 40).bfloat16().T,
        "row": big[3],
        "mask": torch.rand(5) > 0.5,
        "empty": torch.empty(0, 3),
        "scalar": torch.tensor(7),
    }
    dcp.save(tensors | {"best": np.float32(2)}, storage_writer=checkpoints.writer(1))
    assert len(stored(lake)) * 1000 < big.nbytes
    state = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()} | {"best": None}
    dcp.load(state, storage_reader=checkpoints.reader(1))
    assert state.pop("best") == 2
    torch.testing.assert_close(state, tensors, rtol=0, atol=0)

    part = next(key for key in stored(lake) if key.endswith("rank-0.000001"))
    lake._connection.storage.root.put(part, bytes(1000))
    with pytest.raises(dcp.CheckpointException, match="step 1 is damaged"):
        dcp.load(state, storage_reader=checkpoints.reader())


def test_a_save_that_fails_or_is_refused_leaves_the_earlier_checkpoint(lake, monkeypatch):
    checkpoints, put = lake.checkpoints("run", keep=1), Store.put
    with pytest.raises(corrie.NotFoundError, match="has no checkpoint"):
        checkpoints.reader()
    checkpoints.save(1, weights=torch.ones(3))
    with pytest.raises(corrie.InvalidInputError, match=r"Use restore\(\)"):
        checkpoints.reader()

    def save(state, **options):
        dcp.save(state, storage_writer=checkpoints.writer(2), **options)

    with pytest.raises(dcp.CheckpointException, match=r"config\.rate could not be loaded"):
        save({"config": {"rate": Fraction(1, 3)}})
    with pytest.raises(corrie.InvalidInputError, match="use_collectives"):
        save({"weights": torch.zeros(3)}, use_collectives=False)
    with pytest.raises(corrie.InvalidInputError, match="checkpoint_id"):
        save({"weights": torch.zeros(3)}, checkpoint_id="folder")
    for lost in ("rank-0.000000", "index.json.000000"):

        def refuses(store, key, content, lost=lost):
            if key.endswith(lost):
                raise corrie.AccessDeniedError("The store refused.")
            put(store, key, content)

        monkeypatch.setattr(Store, "put", refuses)
        with pytest.raises(dcp.CheckpointException, match="step 2 was not saved: The store"):
            save({"weights": torch.zeros(3)})
    assert checkpoints.load()["weights"].sum() == 3


def test_loading_runs_no_code_from_the_store(lake, monkeypatch):
    checkpoints = lake.checkpoints("run")
    with monkeypatch.context() as unchecked:
        unchecked.setattr(sharded, "load_safely", lambda _: None)
        dcp.save({"rate": Fraction(1, 3)}, storage_writer=checkpoints.writer(1))
    with pytest.raises(dcp.CheckpointException, match="Unsupported global"):
        dcp.load({"rate": None}, storage_reader=checkpoints.reader())
