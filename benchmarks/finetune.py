"""What fine-tuning gains on documents that it never saw: nDCG@10, and perplexity.

All settings are the defaults, except where they are passed below. None was chosen on these results.
With `--here` it writes to the lake that `corrie.connect()` opens, and can be stopped and resumed.
"""

import argparse
import hashlib
import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import corrie
from corrie_pipelines import evaluate, evaluation, finetune_embedder, finetune_lm, rebuild
from corrie_pipelines.evaluation import sets
from corrie_pipelines.evaluation.comparison import interval
from harness import DATA, Figure, report, scratch_lake

PIAF, SCIFACT = DATA / "retrieval" / "piaf-fr", DATA / "retrieval" / "scifact"
# How many held-out questions each search gets. The reranker takes a second for each.
SEARCHES = {
    "vector only": (600, {"mode": "vector", "rerank": False}),
    "default": (120, {"mode": "hybrid"}),
}
PART = 40
LANGUAGE_MODEL, ABSTRACTS = "HuggingFaceTB/SmolLM2-135M", 100
RESUMABLE = {"audience": "everyone", "checkpoint_every": 4}


def split_by_article(folder: Path) -> Path:
    """PIAF with the questions of a third of its articles as `train`, and the others as `test`."""
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(PIAF / "queries.jsonl", folder / "queries.jsonl")
    titles = {id: record["title"] for _, id, record in sets.records(PIAF / "corpus.jsonl")}
    articles = sorted(set(titles.values()), key=lambda t: hashlib.sha256(t.encode()).digest())
    learnt = set(articles[: len(articles) // 3])
    header, *rows = (PIAF / "qrels.tsv").read_text().splitlines()
    for name, is_train in (("train", True), ("test", False)):
        part = [row for row in rows if (titles[row.split("\t")[1]] in learnt) == is_train]
        (folder / "qrels" / f"{name}.tsv").write_text("\n".join([header, *part]))
    print(f"PIAF: {len(learnt)} of {len(articles)} articles are for training")
    return folder


def stored(lake: corrie.Lake, name: str) -> corrie.StoredModel | None:
    return next((model for model in lake.models() if model.name == name), None)


def scores(lake: corrie.Lake, ref: str, questions: Path, search: str) -> list[float]:
    """nDCG@10 by question. The branch's table of evaluations remembers them."""
    count, method = SEARCHES[search]
    branch, asked = lake.branch(ref), sets.read(questions, "test").sample(count)

    def known() -> dict[str, float]:
        if "evaluations" not in branch.tables():
            return {}
        query = "select question_id, ndcg_10 from evaluations where mode = ? and ref = ?"
        rows = branch.sql(query, [method["mode"], ref]).to_pylist()
        return {row["question_id"]: row["ndcg_10"] for row in rows}

    done = known()
    left = tuple(case for case in asked.cases if case.id not in done)
    for start in range(0, len(left), PART):
        part = replace(asked, cases=left[start : start + PART])
        evaluate(branch, "piaf", part, answers=False, **method)
    done = known()
    return [done[case.id] for case in asked.cases]


def embedder(lake: corrie.Lake, folder: Path) -> Iterator[Figure]:
    main, questions = lake.branch(), split_by_article(folder / "piaf")
    evaluation.load(
        main, "piaf", PIAF, allow=["everyone"], model="paraphrase-multilingual-MiniLM-L12-v2"
    )
    tuned = stored(lake, "piaf") or finetune_embedder(
        main, "piaf", questions, name="piaf", **RESUMABLE
    )
    print(repr(tuned))
    with suppress(corrie.AlreadyExistsError):
        main.fork("tuned")
    if tuned.hash not in lake.ref("tuned").corpus("piaf").info().recipe.embedder:
        rebuild(lake.branch("tuned"), "piaf", model=str(tuned))
    for search in SEARCHES:
        before, after = (scores(lake, ref, questions, search) for ref in ("main", "tuned"))
        change = interval([new - old for old, new in zip(before, after, strict=True)])
        yield Figure(
            f"PIAF nDCG@10 gained, {search}",
            change.mean,
            at_least=0,
            detail=f"{statistics.mean(before):.3f} to {statistics.mean(after):.3f}, "
            f"95%: {change.low:+.3f} to {change.high:+.3f}, {len(after)} questions",
        )


def language_model(lake: corrie.Lake, folder: Path) -> Iterator[Figure]:
    (folder / "scifact").mkdir(exist_ok=True)
    lines = (json.dumps(record) for _, _, record in sets.records(SCIFACT / "corpus.jsonl"))
    (folder / "scifact" / "corpus.jsonl").write_text("\n".join(list(lines)[:ABSTRACTS]))
    main = lake.branch()
    evaluation.load(main, "scifact", folder / "scifact", allow=["everyone"])
    options = {"held_out": 0.2, "sequence_tokens": 256, **RESUMABLE}
    tuned = stored(lake, "scifact") or finetune_lm(
        main, "scifact", LANGUAGE_MODEL, name="scifact", **options
    )
    print(repr(tuned))
    before, after = (tuned.metrics[f"perplexity_{when}"] for when in ("before", "after"))
    yield Figure(
        "SciFact held-out perplexity, after ÷ before",
        after / before,
        at_most=1,
        detail=f"{before:.2f} to {after:.2f}",
    )


def measure(here: bool = False, only: str | None = None) -> list[Figure]:
    parts = {"embedder": embedder, "lm": language_model}
    with (
        tempfile.TemporaryDirectory() as folder,
        corrie.connect() if here else scratch_lake() as lake,
    ):
        chosen = (part for name, part in parts.items() if only in (None, name))
        return [figure for part in chosen for figure in part(lake, Path(folder))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--here", action="store_true")
    parser.add_argument("--only", choices=["embedder", "lm"])
    report(measure(**vars(parser.parse_args())))
