"""One of two ranks that train an FSDP2 model and save it. The last save is cut short."""

import os
import signal
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.fsdp import fully_shard

import corrie
from corrie.storage.store import Store
from corrie.training.checkpoints import uploads


def build():
    layers = torch.nn.Linear(4, 33), torch.nn.LayerNorm(33), torch.nn.Linear(33, 1)
    return torch.nn.Sequential(*layers)


def main(rank, expected):
    dist.init_process_group("gloo", f"file://{expected}.meeting", rank=rank, world_size=2)
    uploads.PART_BYTES, lake = 1000, corrie.connect()
    torch.manual_seed(0)
    model = fully_shard(build())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    loader = lake.ref("main").dataset("pets").loader(2)
    checkpoints, batches = lake.checkpoints("fsdp", keep=2), iter(loader)

    def train(**options):
        labels = torch.tensor(next(batches)["label"]).float()
        model(labels[:, None] + torch.arange(4)).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        return state(**options)

    def state(**options):
        weights, moments = get_state_dict(model, optimizer, options=StateDictOptions(**options))
        return {"model": weights, "optimizer": moments}

    for step in (1, 2):
        dcp.save(train() | {"loader": loader}, storage_writer=checkpoints.writer(step))
    whole = train(full_state_dict=True)
    if rank == 0:
        torch.save(whole, expected)
    saving = dcp.async_save(state() | {"loader": loader}, storage_writer=checkpoints.writer(3))
    with torch.no_grad():  # Training goes on, and the save has its own copy.
        model[0].weight.zero_()
    saving.result()

    put = Store.put

    def dies_midway(store, key, content):
        put(store, key, content)
        if key.endswith("rank-1.000002"):
            os.kill(os.getpid(), signal.SIGKILL)

    Store.put = dies_midway
    dcp.save(train(), storage_writer=checkpoints.writer(4))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
