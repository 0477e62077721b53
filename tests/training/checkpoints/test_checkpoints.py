import io
import os
import random
import subprocess
import sys
import threading
import time
from datetime import timedelta

import numpy as np
import pytest
import torch

import corrie
from corrie.storage.store import Store
from corrie.training.checkpoints import uploads
from corrie.training.telemetry.stats import Meter


def trained():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(3, 4)).square().sum().backward()
    optimizer.step()
    return model, optimizer


def stored(lake):
    return [found.key for found in lake._connection.storage.root.list("runs/")]


def test_model_optimizer_and_loader_come_back_as_they_were_at_the_save(any_lake, tmp_path, samples):
    samples(tmp_path, 12)
    any_lake.branch("main").pack("pets", tmp_path)
    (model, optimizer), loader = trained(), any_lake.ref("main").dataset("pets").loader(4)
    next(iter(loader))
    weight, moment = model[0].weight.clone(), optimizer.state[model[0].weight]["exp_avg"].clone()
    with any_lake.checkpoints("run") as checkpoints:
        assert checkpoints.restore(model=model) is None
        checkpoints.save(7, model=model, optimizer=optimizer, loader=loader)
        optimizer.step()

    (model, optimizer), loader = trained(), any_lake.ref("main").dataset("pets").loader(4)
    assert any_lake.checkpoints("run").restore(model=model, optimizer=optimizer, loader=loader) == 7
    assert torch.equal(model[0].weight, weight)
    assert torch.equal(optimizer.state[model[0].weight]["exp_avg"], moment)
    assert len(list(loader)) == 2


def test_the_last_saved_are_kept_whatever_their_steps(server):
    checkpoints = server.connect("ada", "writer").checkpoints("run", keep=2)
    for step in (100, 200, 300, 5):
        checkpoints.save(step, weights=torch.full((3,), step))
    assert checkpoints.steps() == [300, 5]
    assert [checkpoints.load(step)["weights"][0] for step in (None, 300)] == [5, 300]
    assert len(stored(server.lake)) == 4
    with pytest.raises(corrie.NotFoundError, match="at step 100"):
        checkpoints.load(100)


def test_the_parts_join_into_a_file_that_stock_torch_loads(lake, monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 1000)
    tied = torch.randn(40, 40).bfloat16()
    with lake.checkpoints("run") as checkpoints:
        checkpoints.save(1, a=tied, b=tied, turned=tied.T[::2])
    root, parts = lake._connection.storage.root, [key for key in stored(lake) if ".pt." in key]
    state = torch.load(io.BytesIO(b"".join(map(root.get, sorted(parts)))))
    assert len(parts) > 3
    assert torch.equal(state["turned"], tied.T[::2])
    assert state["a"].data_ptr() == state["b"].data_ptr()

    root.put(parts[1], bytes(1000))
    with pytest.raises(corrie.CorruptDataError, match="step 1 is damaged"):
        checkpoints.load()


def test_random_states_are_saved_and_what_could_not_be_loaded_is_refused(lake):
    checkpoints = lake.checkpoints("run")
    checkpoints.save(1, numpy=np.random.get_state(), python=random.getstate(), best=np.float32(2))
    state = checkpoints.load()
    assert (state["python"], state["best"]) == (random.getstate(), 2)
    assert (state["numpy"][1] == np.random.get_state()[1]).all()
    with pytest.raises(corrie.InvalidInputError, match=r"config\['lock'\] is a lock"):
        checkpoints.save(2, config={"lock": threading.Lock()})


def test_a_checkpoint_keeps_its_data_from_expiry_until_it_is_pruned(lake, tmp_path, samples):
    main, checkpoints = lake.branch("main"), lake.checkpoints("run", keep=1)
    samples(tmp_path, 6)
    main.pack("pets", tmp_path)
    with main.dataset("pets").loader(2) as loader, checkpoints:
        checkpoints.save(1, loader=loader)
    main.drop_dataset("pets")
    lake.expire(days=0)
    assert lake.ref(loader.commit).datasets() == ["pets"]
    with checkpoints:
        checkpoints.save(2, note="no loader")
    assert lake.expire(days=0).commits == 1


def test_deleting_a_run_frees_its_objects_and_its_data(server, tmp_path, samples):
    lake, ada = server.lake, server.connect("ada", "writer")
    samples(tmp_path, 6)
    lake.branch("main").pack("pets", tmp_path)
    checkpoints = ada.checkpoints("run")
    with ada.ref("main").dataset("pets").loader(2) as loader, checkpoints:
        checkpoints.save(1, loader=loader)
        checkpoints.save(2, loader=loader)
    lake.branch("main").drop_dataset("pets")
    with pytest.raises(corrie.AccessDeniedError):
        server.connect("bob", "writer").checkpoints("run").delete()
    checkpoints.delete()
    assert (checkpoints.steps(), stored(lake)) == ([], [])
    lake.expire(days=0)
    with pytest.raises(corrie.NotFoundError):
        lake.ref(loader.commit).datasets()


def test_an_upload_is_in_the_background_atomic_and_raises_when_it_fails(lake, monkeypatch):
    checkpoints, put, release = lake.checkpoints("run", keep=1), Store.put, threading.Event()
    with checkpoints:
        checkpoints.save(1, weights=torch.ones(1000))

    def second_part_fails(store, key, content):
        if key.endswith("00001"):
            release.wait()
            raise corrie.AccessDeniedError("The store refused.")
        put(store, key, content)

    with monkeypatch.context() as patch:
        patch.setattr(uploads, "PART_BYTES", 1000)
        patch.setattr(Store, "put", second_part_fails)
        checkpoints.save(2, weights=torch.zeros(1000))
        assert lake.checkpoints("run").steps() == [1]
        release.set()
        with pytest.raises(corrie.AccessDeniedError, match="step 2 was not saved"):
            checkpoints.save(3, weights=torch.zeros(1000))
    assert checkpoints.load()["weights"].sum() == 1000

    monkeypatch.setattr("corrie.training.checkpoints.folder._ABANDONED", timedelta(0))
    with checkpoints:
        checkpoints.save(4, weights=torch.ones(1))
    assert len(stored(lake)) == 2


def test_a_script_that_never_waits_still_saves_and_still_fails(lake):
    program = (
        "import corrie; from corrie.storage.store import Store; put = Store.put\n"
        "Store.put = lambda s, key, data: 1 / 0 if '/bad/' in key else put(s, key, data)\n"
        "for run in ('good', 'bad'): corrie.connect().checkpoints(run).save(1, note=run)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | lake.env, capture_output=True
    )
    assert (done.returncode, b"bad at step 1 was not saved" in done.stderr) == (1, True)
    assert lake.checkpoints("good").load() == {"note": "good"}


def test_uploads_give_way_to_a_starving_loader_but_not_for_ever(monkeypatch):
    meter, naps, sleep = Meter("pets", 0), [], time.sleep
    monkeypatch.setattr(uploads.time, "sleep", lambda seconds: naps.append(sleep(seconds)))
    with meter.waiting_for_storage():
        uploads.give_way(0.5)
        assert not naps
        with meter.waiting_for_batch(decodes=False, first=False):
            uploads.give_way(0.5)
    assert naps
