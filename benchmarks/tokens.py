"""Tokenising against the bare tokenizer, and reading tokens against litData's `TokensLoader`.

    python benchmarks/tokens.py [tokenising] [reading] [--peers PYTHON] [--scale 0.1]

`--peers` is the Python of the peers' environment: see docs/benchmarks/loader.md.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

import corrie
from corrie.ref import checkout_of
from corrie.sortedmap import ranges
from corrie.training.pack.packing import pack
from corrie.training.tokens.packing import add_documents, encoding_of
from corrie.training.tokens.tokenizer import PinnedTokenizer, pin
from harness import DATA, Figure, report, scratch_lake, seconds
from loader import drain, empty, peer_variables

TOKENIZER = "distilbert/distilgpt2"
LENGTH, BATCH = 2048, 32
TEXT_BYTES, TOKENS = 30 * 10**6, 200 * 10**6
MEAN_TOKENS = 700
"""Of a document that is read. Web pages are about this long."""
LITDATA = [
    {"workers": 0, "ahead": 2},
    {"workers": 0, "ahead": 16},
    {"workers": 2, "ahead": 4},
    {"workers": 2, "ahead": 4, "backend": "thread"},
    {"workers": 4, "ahead": 2},
]


def tokenising(lake: corrie.Lake, pinned: PinnedTokenizer, scale: float) -> list[Figure]:
    """From a JSON Lines file to the commit, against texts in memory whose ids nobody takes."""
    lines = (DATA / "retrieval" / "scifact" / "corpus.jsonl").read_text().splitlines()
    abstracts, figures = [json.loads(line)["text"] for line in lines], []
    path, main = Path(os.environ["CORRIE_HOME"]) / "text.jsonl", lake.branch("main")
    path.write_text(lines[0])
    main.pack("first", path, tokenizer=pinned.tokenizer)  # So that no run pays for imports.
    for joined in (1, 3):
        count = int(scale * TEXT_BYTES / statistics.mean(map(len, abstracts)) / joined)
        source = cycle(abstracts)
        texts = ["\n\n".join([str(n), *islice(source, joined)]) for n in range(count)]
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        began = time.perf_counter()
        batches = (texts[at : at + 1000] for at in range(0, count, 1000))
        tokens = sum(sum(map(len, pinned.tokenizer.encode_batch_fast(b))) for b in batches)
        bare = tokens / (time.perf_counter() - began)
        ours = tokens / seconds(lambda: main.pack("text", path, tokenizer=pinned.tokenizer))
        assert main.dataset("text").info().tokens == tokens + count
        main.drop_dataset("text")
        what = f"tokenising documents of {tokens / count:.0f} tokens ÷ the bare tokenizer"
        detail = f"{ours / 1e6:.2f} ÷ {bare / 1e6:.2f} M tokens/s"
        figures.append(Figure(what, ours / bare, at_least=0.8, detail=detail))
    return figures


@dataclass(frozen=True)
class Documents:
    """Random ids, which no loader can tell from text. Tokenising as many would take minutes."""

    tokens: np.ndarray
    edges: np.ndarray

    @classmethod
    def random(cls, count: int) -> "Documents":
        dice = np.random.default_rng(0)
        sizes = dice.lognormal(np.log(MEAN_TOKENS) - 0.5, 1, count // MEAN_TOKENS)
        edges = np.concatenate([[0], np.cumsum(sizes.astype(np.int64) + 1)])
        return cls(dice.integers(0, 50_000, edges[-1], np.uint16), edges)

    def pack(self, lake: corrie.Lake, pinned: PinnedTokenizer) -> None:
        count, buffers = len(self.edges) - 1, map(pa.py_buffer, (2 * self.edges, self.tokens))
        tokens = pa.Array.from_buffers(pa.large_binary(), count, [None, *buffers])
        keys = [f"{key:016x}" for key in np.random.default_rng(1).integers(2**63, size=count)]
        rows = pa.table({"key": keys, "text": pa.nulls(count)})

        def fill(listing, spool) -> None:
            for at in range(0, count, 10_000):
                add_documents(rows[at : at + 10_000], tokens[at : at + 10_000], listing, spool)

        checkout = checkout_of(lake.branch("main"))
        pack(checkout, "tokens", fill, plain=True, encoding=encoding_of(pinned))


def corrie_rate(lake: corrie.Lake) -> float:
    """Tokens a second, from opening the dataset to its last batch, with an empty cache."""
    empty(Path(os.environ["CORRIE_CACHE_DIR"]))
    ranges.drop_cache()
    began = time.perf_counter()
    sequences = lake.ref("main").dataset("tokens").sequences(LENGTH)
    with sequences.loader(BATCH) as loader:
        tokens = sum(batch["input_ids"].size for batch in loader)
        took = time.perf_counter() - began
    assert tokens == sequences.tokens - sequences.remainder
    return tokens / took


def litdata_rates(lake: corrie.Lake, python: str, documents: Documents, repeat: int) -> dict:
    root, home = lake._connection.storage.root, Path(os.environ["CORRIE_HOME"])
    keys, folder = root.credentials, empty(home / "peer-cache")
    env = peer_variables(lake, python)

    def ask(**job: object) -> dict:
        command = [python, Path(__file__).with_name("tokens_peer.py")]
        command.append(json.dumps(job | {"folder": str(folder)}))
        return json.loads(subprocess.check_output(command, env=env))

    for name, array in vars(documents).items():
        np.save(home / name, array)
    ask(**{name: str(home / f"{name}.npy") for name in vars(documents)})
    for path in sorted(folder.iterdir()):
        root.put(f"peers/tokens/{path.name}", path)
    drain(root, [found.key for found in root.list("peers/tokens")])
    where = {"uri": root.uri("peers/tokens"), "endpoint": keys.endpoint, "region": keys.region}
    shape = {"length": LENGTH, "batch_size": BATCH, "count": len(documents.tokens)}
    return ask(**where, **shape, settings=LITDATA, repeat=repeat)


def reading(
    lake: corrie.Lake, pinned: PinnedTokenizer, scale: float, repeat: int, peers: str | None
) -> list[Figure]:
    documents = Documents.random(int(scale * TOKENS))
    documents.pack(lake, pinned)
    dataset = lake.ref("main").dataset("tokens")
    shards = [shard.key for shard in dataset._manifest.shards]
    drain(dataset._store, shards)  # So that neither side is the first to read the store's disk.
    ours = statistics.median(corrie_rate(lake) for _ in range(repeat))
    limit = len(documents.tokens) / drain(dataset._store, shards)
    detail = f"GETs that keep no bytes: {limit / 1e6:,.0f}"
    figures = [Figure(f"M tokens a second, cold, {LENGTH:,} to a row", ours / 1e6, detail=detail)]
    if peers:
        rates = litdata_rates(lake, peers, documents, repeat)
        figures += [Figure(f"the same, {name}", rate / 1e6) for name, rate in rates.items()]
        figures.append(
            Figure("Corrie ÷ litData at its best", ours / max(rates.values()), at_least=3)
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help="tokenising or reading")
    parser.add_argument("--peers", metavar="PYTHON", help="of an environment with litData")
    parser.add_argument("--scale", type=float, default=1.0, help="of the amount of data")
    parser.add_argument("--repeat", type=int, default=3, help="epochs, of which the median counts")
    arguments = parser.parse_args()
    parts = arguments.parts or ["tokenising", "reading"]
    if unknown := set(parts) - {"tokenising", "reading"}:
        parser.error(f"there is no part {min(unknown)}")
    pinned, scale = pin(TOKENIZER), arguments.scale
    with scratch_lake() as lake:
        figures = tokenising(lake, pinned, scale) if "tokenising" in parts else []
        if "reading" in parts:
            figures += reading(lake, pinned, scale, arguments.repeat, arguments.peers)
    report(figures)


if __name__ == "__main__":
    main()
