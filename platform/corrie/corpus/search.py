"""Hybrid search: filter by rights, rank by words and by meaning, check again, then rerank."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from corrie.checkout import Checkout
from corrie.connection import Connection
from corrie.corpus import analyser, ledger, models, ranking, remote
from corrie.corpus.documents import passage
from corrie.corpus.filters import Filter
from corrie.corpus.hits import Hit, HitRank, SearchResults, SearchStage
from corrie.corpus.query import Query
from corrie.corpus.ranking import Scores
from corrie.corpus.view import View
from corrie.errors import CorruptDataError, UnavailableError

_ATTEMPTS = 4
_COLUMNS = ["revision", "text", "context", "start", "page", "section"]

Rows = dict[int, dict[str, Any]]


@dataclass
class _Trace:
    """The time of each stage, and the scores of those that rank."""

    since: float = field(default_factory=time.perf_counter)
    stages: list[SearchStage] = field(default_factory=list)
    scores: dict[str, Scores] = field(default_factory=dict)

    def done(self, name: str, passages: int | None = None) -> None:
        now = time.perf_counter()
        self.stages.append(SearchStage(name, round(1000 * (now - self.since), 2), passages))
        self.since = now

    def ranked(self, name: str, scores: Scores) -> Scores:
        self.scores[name] = ranking.ordered(scores)
        self.done(name, len(scores))
        return self.scores[name]

    def ranks(self, row: int) -> dict[str, HitRank]:
        return {
            name: HitRank(list(scores).index(row) + 1, scores[row])
            for name, scores in self.scores.items()
            if row in scores
        }


def search(checkout: Checkout, name: str, query: Query) -> SearchResults:
    """The best passages that the caller may read, on the audit log."""
    if checkout.connection.is_remote:
        return remote.search(checkout, name, query)
    results = find(checkout, name, query)
    record(checkout.connection, "search", name, query.text, results.commit, results)
    return results


def record(
    connection: Connection, action: str, name: str, text: str, commit: str, shown: Iterable[Any]
) -> None:
    """Log who asked what, and the documents of the hits or citations that they were shown."""
    documents = list(dict.fromkeys(passage.document for passage in shown))
    asked = {"corpus": name, "commit": commit, "query": text}
    connection.record(action, asked | {"documents": documents})


def find(checkout: Checkout, name: str, query: Query) -> SearchResults:
    """A search beside the catalog, which whoever calls it must record."""
    connection = checkout.connection
    for _ in range(_ATTEMPTS):
        trace = _Trace()
        view = View.open(checkout, name)
        try:
            fused, rows = _retrieve(connection, view, query, trace)
        except CorruptDataError:
            now = ledger.rights(connection.database, view.rights.corpus)
            if now.erasures > view.rights.erasures:  # the version has moved to another table
                continue
            raise
        # A right may have been revoked since the filter was made. Then the ranks are void as well.
        if _all_allowed(connection, view, rows):
            trace.done("check", len(rows))
            return _finish(connection, view, query, {row: fused[row] for row in rows}, rows, trace)
    raise UnavailableError(f"The readers of {name} keep changing during the search. Try again.")


def _retrieve(
    connection: Connection, view: View, query: Query, trace: _Trace
) -> tuple[Scores, Rows]:
    recipe, scope = view.version.recipe, view.scope(Filter.parse(query.filter))
    if not scope.rows:
        trace.done("filter", 0)
        return {}, {}
    chunks = view.version.chunks()
    trace.done("filter", scope.rows)
    wanted = max(query.k, ranking.RERANKED) if query.rerank and recipe.reranker else query.k
    limit = max(wanted, ranking.CANDIDATES) if query.mode == "hybrid" else wanted
    keyword: Scores = {}
    vector: Scores = {}
    if query.mode != "vector":
        terms = analyser.terms(query.text, recipe.language)
        keyword = trace.ranked("keyword", chunks.by_terms(terms, scope.where, limit))
    if query.mode != "keyword":
        embedder = models.load_embedder(
            recipe.embedder, connection.settings.model_dir, view.version.store
        )
        point = embedder.embed_query(query.text)
        trace.done("embed")
        vector = trace.ranked("vector", chunks.by_vector(point, scope.where, limit, scope.rows))
    fused = ranking.fuse(keyword, vector)
    if query.mode == "hybrid":
        trace.ranked("fusion", fused)
    leaders = list(fused)[:wanted]
    rows = chunks.take(leaders, _COLUMNS)
    trace.done("fetch", len(rows))
    return fused, {row: rows[row] for row in leaders}


def _all_allowed(connection: Connection, view: View, rows: Rows) -> bool:
    rights = ledger.rights(connection.database, view.rights.corpus)
    owners = (view.version.manifest.keys[row["revision"]] for row in rows.values())
    return all(rights.searchable(view.principal, record) == revision for record, revision in owners)


def _finish(
    connection: Connection, view: View, query: Query, scores: Scores, rows: Rows, trace: _Trace
) -> SearchResults:
    recipe = view.version.recipe
    judged: Scores = {}
    if query.rerank and recipe.reranker and rows:
        leaders = list(scores)[: ranking.RERANKED]
        reranker = models.load_reranker(recipe.reranker, connection.settings.model_dir)
        passages = [passage(rows[row]["context"], rows[row]["text"]) for row in leaders]
        logits = reranker.score(query.text, passages).tolist()
        judged = trace.ranked("rerank", dict(zip(leaders, logits, strict=True)))
        scores = ranking.blend(scores, judged)
    hits = tuple(
        _hit(
            view,
            rows[row],
            scores[row],
            judged.get(row),
            trace.ranks(row) if query.explain else None,
        )
        for row in list(scores)[: query.k]
    )
    return SearchResults(hits, view.commit, tuple(trace.stages) if query.explain else None)


def _hit(
    view: View,
    row: dict[str, Any],
    score: float,
    rerank_score: float | None,
    ranks: dict[str, HitRank] | None,
) -> Hit:
    record, revision = view.version.manifest.keys[row["revision"]]
    return Hit(
        path=record.path,
        text=row["text"],
        score=score,
        page=row["page"],
        section=row["section"],
        title=revision.title,
        start=row["start"],
        end=row["start"] + len(row["text"]),
        context=row["context"],
        document=record.id,
        hash=revision.hash,
        metadata=dict(record.metadata),
        rerank_score=rerank_score,
        ranks=ranks,
    )
