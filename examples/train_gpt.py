"""Train a tiny GPT on a mixture. Kill it, and run it again on another number of ranks.

    corrie dataset pack web pages.jsonl --tokenizer distilbert/distilgpt2
    corrie dataset pack code path/to/sources --tokenizer distilbert/distilgpt2
    torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 examples/train_gpt.py \\
        web=0.7 code=0.3

Each step prints a hash of its global batch, which is the same however the run was broken up.
"""

import argparse
import hashlib
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import corrie

GLOBAL_BATCH = 12  # One, two, three, four or six ranks divide it.
WIDTH, HEADS, LAYERS = 64, 4, 2


class GPT(nn.Module):
    def __init__(self, vocabulary: int, length: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(length, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, input_ids: torch.Tensor, position_ids: torch.Tensor) -> torch.Tensor:
        # A token sees back to the start of its own document, and no further.
        columns = torch.arange(input_ids.shape[1], device=input_ids.device)
        back = columns[:, None] - columns
        hidden = ((back < 0) | (back > position_ids[:, :, None])).repeat_interleave(HEADS, 0)
        states = self.tokens(input_ids) + self.positions(position_ids)
        for layer in self.layers:
            states = layer(states, hidden)
        return self.head(states)


def train(arguments: argparse.Namespace, device: torch.device) -> None:
    lake, is_first = corrie.connect(), dist.get_rank() == 0
    weights = dict(source.split("=") for source in arguments.sources)
    datasets = [lake.ref(arguments.ref).dataset(name) for name in weights]
    mixed = corrie.mix(
        [dataset.sequences(arguments.length, labels=True) for dataset in datasets],
        weights=[float(weight) for weight in weights.values()],
    )
    loader = mixed.loader(
        GLOBAL_BATCH // dist.get_world_size(), seed=0, batches=arguments.steps, device=device
    )
    torch.manual_seed(0)
    model = GPT(datasets[0].tokenizer().get_vocab_size(), arguments.length).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    with lake.checkpoints(arguments.checkpoints, keep=2) as checkpoints:
        done = checkpoints.restore(**parts) or 0
        if done and is_first:
            print(f"resumed at step {done}, on {dist.get_world_size()} ranks", flush=True)
        parallel = DistributedDataParallel(model)
        for step, batch in zip(range(done + 1, arguments.steps + 1), loader, strict=False):
            scores = parallel(batch["input_ids"], batch["position_ids"])
            losses = nn.functional.cross_entropy(
                scores[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten(), reduction="none"
            )
            # Over all places, with a label or not, so that the number of ranks does not matter.
            loss = losses.mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            rows, mean = gathered(batch["input_ids"]), gathered(loss.detach()[None]).mean()
            if is_first:
                digest = hashlib.sha256(rows.numpy()).hexdigest()[:16]
                print(f"step {step}: batch {digest}, loss {mean:.3f}", flush=True)
                if step % arguments.every == 0:
                    checkpoints.save(step, **parts)

    if is_first:
        print("passes:", ", ".join(f"{name} {n:.2f}" for name, n in loader.passes.items()))


def gathered(part: torch.Tensor) -> torch.Tensor:
    parts = [torch.empty_like(part) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, part)
    return torch.cat(parts).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="+", metavar="DATASET=WEIGHT")
    parser.add_argument("--ref", default="main")
    parser.add_argument("--checkpoints", default="gpt", help="the name of the run")
    parser.add_argument("--length", type=int, default=64, help="tokens in a row")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--every", type=int, default=20, help="steps between checkpoints")
    parser.add_argument("--cuda", action="store_true", help="use one GPU for each rank")
    arguments = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")
    if GLOBAL_BATCH % int(os.environ["WORLD_SIZE"]):
        parser.error(f"the number of ranks must divide the global batch, {GLOBAL_BATCH}")
    if any(source.count("=") != 1 for source in arguments.sources):
        parser.error("give each source as DATASET=WEIGHT")

    device = torch.device("cpu")
    if arguments.cuda:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if arguments.cuda else "gloo")
    try:
        train(arguments, device)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
