"""Train a small CNN straight from the lake. Kill it at any time; run it again and it goes on.

    corrie dataset pack digits path/to/sign-digits
    torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 examples/train_digits.py

A run that was killed and resumed ends with the very weights of one that was not.
"""

import argparse
import hashlib
import os
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import corrie

SIDE = 32
GLOBAL_BATCH = 32
ACCUMULATE = 2


def network(classes: int) -> nn.Module:
    # GroupNorm, since BatchNorm's statistics differ between ranks, and only rank 0 saves.
    layers: list[nn.Module] = []
    for wide, wider in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(wide, wider, 3, 2, 1), nn.GroupNorm(4, wider), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * (SIDE // 8) ** 2, classes))


def predict(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    with torch.autocast(images.device.type, torch.bfloat16):
        return model(images.permute(0, 3, 1, 2) / 127.5 - 1).float()


def train(arguments: argparse.Namespace, device: torch.device) -> None:
    lake, is_first = corrie.connect(), dist.get_rank() == 0
    dataset = lake.ref(arguments.ref).dataset(arguments.dataset)
    splits = dataset.split(train=0.9, val=0.1)
    loader = splits["train"].loader(
        GLOBAL_BATCH // dist.get_world_size(),
        seed=0,
        last_batch="drop",
        decode=corrie.Images(SIDE, crop="random", scale=(0.8, 1.0)),
        device=device,
    )
    torch.manual_seed(0)
    model = network(len(dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    with lake.checkpoints(arguments.checkpoints, keep=2) as checkpoints:
        step = checkpoints.restore(**parts) or 0
        if step and is_first:
            print(f"resumed at step {step}", flush=True)
        parallel, taken = DistributedDataParallel(model), 0
        for epoch in range(loader.epoch, arguments.epochs):
            loader.set_epoch(epoch)
            for batch in loader:
                taken += 1
                with parallel.no_sync() if taken % ACCUMULATE else nullcontext():
                    scores = predict(parallel, batch["image"])
                    loss = nn.functional.cross_entropy(scores, batch["label"])
                    (loss / ACCUMULATE).backward()
                if taken % ACCUMULATE:
                    continue
                optimizer.step()
                optimizer.zero_grad()
                step += 1
                # Right after a step, so that no gradient is half accumulated.
                if step % arguments.every == 0 and is_first:
                    checkpoints.save(step, **parts)
                    print(f"epoch {epoch}, step {step}: loss {loss.item():.3f}", flush=True)

    if is_first:
        print(loader.stats())
        report(model, splits["val"], device)


@torch.no_grad()
def report(model: nn.Module, val: corrie.Dataset, device: torch.device) -> None:
    batches = val.loader(64, world_size=1, decode=corrie.Images(SIDE), device=device)
    right = sum((predict(model, b["image"]).argmax(1) == b["label"]).sum().item() for b in batches)
    weights = nn.utils.parameters_to_vector(model.parameters()).cpu().numpy()
    print(f"accuracy {right / len(val):.3f}, weights {hashlib.sha256(weights).hexdigest()[:16]}")


def gpu_works() -> bool:
    """PyTorch calls a GPU available even if its build has no code for that card."""
    try:
        card = f"cuda:{os.environ['LOCAL_RANK']}"
        return torch.cuda.is_available() and bool(torch.ones(1, device=card).item())
    except RuntimeError as error:
        if "kernel image" not in str(error):
            raise
        print("This build of PyTorch cannot use the GPU. Training on the CPU.")
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="digits")
    parser.add_argument("--ref", default="main")
    parser.add_argument("--checkpoints", default="digits", help="the name of the run")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--every", type=int, default=20, help="steps between checkpoints")
    arguments = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")

    device = torch.device("cpu")
    if gpu_works():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        train(arguments, device)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
