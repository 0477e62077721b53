"""Recall and latency of search in 200,000 chunks, for callers who may read part of them.

Embedding that many passages takes hours on a small machine, so the vectors are mixtures of real
ones, of SciFact's titles. The queries are SciFact's claims. All else is Corrie's own write path.
"""

import json
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from unittest.mock import patch

import numpy as np

import corrie
from corrie import models
from corrie.access.principal import Principal
from corrie.connections.checkout import Checkout
from corrie.corpus import Corpus
from corrie.corpus.index import analyser
from corrie.corpus.index.prefilter import Prefilter, labels_for
from corrie.corpus.index.rows import vectors_of
from corrie.corpus.records.documents import Chunk, Content, content_hash
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.write.writer import CorpusWriter
from harness import DATA, Figure, report, scratch_lake

DOCUMENTS, CHUNKS_EACH, QUERIES, K = 5000, 40, 50, 10
SHARES = {"100%": 1, "10%": 10, "1%": 100, "0.1%": 1000}
EFFORTS = (0.5, 0.75, 0.9, 1.0)
COLUMNS = ["path", "text", "context", "start", "page", "section"]
RECIPE = Recipe(models.PRESETS["fast"].embedder)


def scifact(name: str) -> list[dict[str, str]]:
    return [json.loads(line) for line in (DATA / "retrieval/scifact" / name).open()]


def fill(lake: corrie.Lake) -> None:
    chance, papers = np.random.default_rng(0), scifact("corpus.jsonl")
    words = " ".join(paper["text"] for paper in papers).split()
    embedder = models.load_embedder(RECIPE.embedder, lake._connection.settings)
    real = embedder.embed_passages([paper["title"] for paper in papers[::5]])

    def mixtures(texts: list[str]) -> np.ndarray:
        picks = real[chance.integers(len(real), size=(len(texts), 5))]
        mixed = np.einsum("j,ijk->ik", np.float32([1, 0.4, 0.4, -0.4, -0.4]), picks)
        return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)

    with (
        patch.object(embedder, "embed_passages", mixtures),
        CorpusWriter(Checkout(lake._connection, "main"), "big", source="benchmark") as writer,
    ):
        writer.use(RECIPE)
        for number in range(DOCUMENTS):
            chunks, text = [], ""
            for at in chance.integers(len(words) - 40, size=CHUNKS_EACH):
                line = " ".join(words[at : at + 40])
                chunks.append(Chunk(line, len(text), len(text) + len(line)))
                text += f"{line}\n"
            writer.stage(text.encode(), Content(text, chunks, "txt"))
            readers = [f"group:{share}" for share, every in SHARES.items() if number % every == 0]
            hash = content_hash(text.encode())
            writer.put(
                f"{number}.txt", hash, readers=readers, approve=True, modified=datetime.now(UTC)
            )
        writer.commit("Fill")


def race(searches: dict[object, Callable], queries: list[str]) -> dict[object, tuple[float, list]]:
    """Each search's median milliseconds and its results, taking turns so that noise is shared."""
    times, results = ({name: [] for name in searches} for _ in range(2))
    for search in searches.values():
        search(queries[0])
    for query in queries:
        for name, search in searches.items():
            started = time.perf_counter()
            results[name].append(search(query))
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: (statistics.median(times[name]), results[name]) for name in searches}


def compare(lake: corrie.Lake, share: str, table, rows, vectors: dict) -> list[Figure]:
    caller = lake._connection.acting_as(Principal("caller", "reader", (share,)))
    corpus = Corpus(Checkout(caller, "main"), "big")
    where = None if SHARES[share] == 1 else Prefilter(labels_for(caller.principal)).sql()

    def run(query) -> list:
        query = query.where(where, prefilter=True) if where else query
        return query.limit(K).to_list()

    def bare(effort: float, query: str) -> set:
        found = run(
            table.search(vectors[query]).search_effort(effort).select([*COLUMNS, "_distance"])
        )
        return {(row["path"], row["start"]) for row in found}

    def bare_hybrid(query: str) -> list:
        terms = " ".join(dict.fromkeys(analyser.terms(query, "en")))
        both = table.search(query_type="hybrid").vector(vectors[query]).text(terms)
        return run(both.search_effort(1.0).select(COLUMNS))

    def ours(mode: str, query: str) -> set:
        return {(hit.path, hit.start) for hit in corpus.search(query, K, mode=mode)}

    searches = {mode: partial(ours, mode) for mode in ("vector", "hybrid")}
    searches |= {effort: partial(bare, effort) for effort in EFFORTS} | {"both": bare_hybrid}
    timed = race(searches, list(vectors))

    paths, starts = rows["path"].to_pylist(), rows["start"].to_pylist()
    hidden = np.array([int(path.removesuffix(".txt")) % SHARES[share] != 0 for path in paths])
    cosines = np.stack(list(vectors.values())) @ vectors_of(rows).T - 2 * hidden
    exact = [{(paths[i], starts[i]) for i in best} for best in np.argsort(-cosines)[:, :K]]
    recall = {
        name: statistics.mean(len(a & b) / K for a, b in zip(timed[name][1], exact, strict=True))
        for name in ("vector", *EFFORTS)
    }
    # The peer gets its fastest setting that comes within a point of Corrie's recall.
    fair = [effort for effort in EFFORTS if recall[effort] >= recall["vector"] - 0.01] or [1.0]
    effort = min(fair, key=lambda effort: timed[effort][0])
    ms = {name: milliseconds for name, (milliseconds, _) in timed.items()}
    return [
        Figure(f"{share} readable: recall@10", recall["vector"], at_least=0.95),
        Figure(
            f"{share} readable: vector time / LanceDB's",
            ms["vector"] / ms[effort],
            at_most=1.5,
            detail=f"{ms['vector']:.0f} ms, {ms[effort]:.0f} ms at effort {effort} "
            f"and recall {recall[effort]:.3f}",
        ),
        Figure(
            f"{share} readable: hybrid time / LanceDB's",
            ms["hybrid"] / ms["both"],
            at_most=1.5,
            detail=f"{ms['hybrid']:.0f} ms, {ms['both']:.0f} ms",
        ),
    ]


def figures(lake: corrie.Lake) -> list[Figure]:
    """Query vectors are made beforehand, for both sides: they would flatter the ratios."""
    import lancedb

    embedder = models.load_embedder(RECIPE.embedder, lake._connection.settings)
    claims = [query["text"] for query in scifact("queries.jsonl")[:QUERIES]]
    vectors = {claim: embedder.embed_query(claim) for claim in claims}
    at = lake.ref("main").corpus("big").location()
    options = lake._connection.storage.root.credentials.lance_options()
    database = lancedb.connect(at.uri, storage_options=options, session=lancedb.Session.default())
    table = database.open_table(at.table, branch=at.branch, version=at.version)
    rows = table.search().select(["path", "start", "vector"]).limit(None).to_arrow()
    with patch.object(embedder, "embed_query", vectors.get):
        return [figure for share in SHARES for figure in compare(lake, share, table, rows, vectors)]


def measure() -> list[Figure]:
    with scratch_lake() as lake:
        fill(lake)
        return figures(lake)


if __name__ == "__main__":
    report(measure())
