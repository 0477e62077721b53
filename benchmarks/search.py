"""The quality and the latency of search, through the calls that `corrie eval` makes.

Settings are chosen on a set's even-numbered questions, and reported on the odd-numbered ones.
`--tune` prints the grid of weights on the former. `--cache FILE` keeps the models' outputs between
runs; the latencies never use it.
"""

import argparse
import hashlib
import sqlite3
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np

import corrie
from corrie.corpus import models, ranking
from corrie_pipelines import evaluation
from corrie_pipelines.evaluation import sets
from harness import DATA, Figure, report, scratch_lake, seconds

# The preset that a sync picks, the target, and the step between the questions used.
SETS = {"scifact": ("english", 0.73, 1), "piaf-fr": ("multilingual", 0.87, 12)}
METHODS = {
    "keyword": {"mode": "keyword", "rerank": False},
    "vector": {"mode": "vector", "rerank": False},
    "hybrid": {"rerank": False},
    "hybrid, reranked": {},
}
TIMED = 15


@contextmanager
def remembering(path: str, preset: models.Preset) -> Iterator[None]:
    """Run each model once on each input."""
    embed, score = models.Embedder.embed_passages, models.Reranker.score

    def recall(names: list[str], texts: Sequence[str], compute: Callable) -> np.ndarray:
        keys = [_key(*names, text) for text in texts]
        select = "select value from memo where key = ?"
        if new := {
            k: t
            for k, t in zip(keys, texts, strict=True)
            if not memo.execute(select, [k]).fetchone()
        }:
            outputs = (output.tobytes() for output in compute(list(new.values())))
            memo.executemany("replace into memo values (?, ?)", zip(new, outputs, strict=True))
        return np.array([np.frombuffer(memo.execute(select, [k]).fetchone()[0], "f") for k in keys])

    def embed_once(model, texts):
        return recall([preset.embedder], texts, partial(embed, model))

    def score_once(model, query, texts):
        return recall([preset.reranker, query], texts, partial(score, model, query))[:, 0]

    with (
        closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as memo,
        patch.object(models.Embedder, "embed_passages", embed_once),
        patch.object(models.Reranker, "score", score_once),
    ):
        memo.execute("pragma synchronous = off")
        memo.execute("create table if not exists memo (key text primary key, value blob)")
        yield


def _key(*parts: str) -> str:
    return hashlib.sha256("\n".join(" ".join(part.split()) for part in parts).encode()).hexdigest()


def questions(name: str, half: int):
    whole = sets.read(DATA / "retrieval" / name)
    return replace(whole, cases=whole.cases[half::2][:: SETS[name][2]])


def ndcg(main: corrie.Branch, name: str, half: int, **method) -> list[float]:
    run = evaluation.evaluate(
        main, name, questions(name, half), answers=False, store=False, **method
    )
    return [outcome.scores["nDCG@10"] for outcome in run.outcomes]


def quality(main: corrie.Branch, name: str) -> Iterator[Figure]:
    for label, method in METHODS.items():
        scores = ndcg(main, name, 1, **method)
        margin = 1.96 * statistics.stdev(scores) / len(scores) ** 0.5
        yield Figure(
            f"{name} nDCG@10, {label}",
            statistics.mean(scores),
            at_least=None if method else SETS[name][1],
            detail=f"±{margin:.3f}, {len(scores)} questions",
        )


def grid(main: corrie.Branch, name: str) -> Iterator[Figure]:
    for keyword, rerank in product((0.5, 0.6, 0.7), (0.3, 0.5, 0.7)):
        with patch.multiple(ranking, KEYWORD_WEIGHT=keyword, RERANK_WEIGHT=rerank):
            score = statistics.mean(ndcg(main, name, 0))
        yield Figure(f"{name} nDCG@10, keyword {keyword}, reranker {rerank}", score)


def latency(main: corrie.Branch, name: str) -> Iterator[Figure]:
    asked = [case.question for case in questions(name, 1).cases[: TIMED + 1]]
    for label, method in METHODS.items():
        search = partial(main.corpus(name).search, **method)
        _, *warm = (seconds(partial(search, question)) for question in asked)
        yield Figure(f"{name} median ms, {label}", 1000 * statistics.median(warm))


def measure(cache: str = ":memory:", tune: bool = False) -> list[Figure]:
    figures: list[Figure] = []
    with scratch_lake() as lake:
        main = lake.branch("main")
        for name, (preset, _, _) in SETS.items():
            with remembering(cache, models.PRESETS[preset]):
                evaluation.load(main, name, DATA / "retrieval" / name)
                figures += (grid if tune else quality)(main, name)
            figures += latency(main, name)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", default=":memory:", metavar="FILE")
    parser.add_argument("--tune", action="store_true")
    report(measure(**vars(parser.parse_args())))
