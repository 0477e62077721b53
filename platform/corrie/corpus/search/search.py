"""Hybrid search: filter by rights, rank by words and by meaning, check again, then rerank."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from corrie import models
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.index import analyser
from corrie.corpus.records.documents import passage
from corrie.corpus.records.filters import Filter
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.search import ranking, remote
from corrie.corpus.search.hits import Hit, HitRank, SearchResults, SearchStage
from corrie.corpus.search.query import CorpusNames, Query, check_corpora
from corrie.corpus.search.ranking import Scores
from corrie.corpus.search.scope import scope_of
from corrie.corpus.versions import versions
from corrie.corpus.versions.view import View
from corrie.errors import CorruptDataError, UnavailableError

_ATTEMPTS = 4
_ALWAYS_RERANKED = 4
_COLUMNS = ["revision", "text", "context", "start", "page", "section"]

Rows = dict[int, dict[str, Any]]
Place = tuple[int, int]
"""The index of a corpus among those searched, and a row in it."""


@dataclass(frozen=True)
class Found:
    """A search's results, the recipe of each corpus that had a candidate, and the reranker."""

    results: SearchResults
    recipes: dict[str, Recipe]
    reranker: str | None


@dataclass
class _Timer:
    """The time of each stage, and the passages out of it, summed over the corpora."""

    since: float = field(default_factory=time.perf_counter)
    stages: dict[str, SearchStage] = field(default_factory=dict)

    def done(self, name: str, passages: int | None = None) -> None:
        now, before = time.perf_counter(), self.stages.get(name, SearchStage(name, 0))
        spent = round(before.milliseconds + 1000 * (now - self.since), 2)
        count = None if passages is None else passages + (before.passages or 0)
        self.stages[name], self.since = SearchStage(name, spent, count), now


@dataclass
class _Candidates:
    """One corpus's top rows, best first, and their scores at each stage."""

    view: View
    rows: Rows = field(default_factory=dict)
    fused: Scores[int] = field(default_factory=dict)
    stages: dict[str, Scores[int]] = field(default_factory=dict)


def search(checkout: Checkout, corpora: CorpusNames, query: Query) -> SearchResults:
    """Find the best passages that the caller may read, and add the search to the audit log."""
    if checkout.connection.is_remote:
        return remote.search(checkout, check_corpora(corpora), query)
    checkout = checkout.frozen()
    names = resolve(checkout, corpora)
    results = find(checkout, names, query).results
    checkout.connection.record("search", audit_detail(names, query.text, results.commit, results))
    return results


def resolve(checkout: Checkout, corpora: CorpusNames) -> list[str]:
    """The names of the corpora to search: those given, or else all at the ref."""
    return check_corpora(corpora) or [entry.name for entry in checkout.state().of(versions.KIND)]


def audit_detail(
    names: Sequence[str], text: str, commit: str, shown: Iterable[Any]
) -> dict[str, Any]:
    """What the log keeps of a query: its text, and the documents of the hits or citations."""
    documents = list(dict.fromkeys(passage.document for passage in shown))
    return {"corpus": ",".join(names), "commit": commit, "query": text, "documents": documents}


def find(checkout: Checkout, names: Sequence[str], query: Query, floor: float = 0) -> Found:
    """Search a frozen checkout on a direct connection. The caller must log it.

    To save time, the reranker passes over all but the first few whose fused score is below `floor`.
    """
    timer = _Timer()
    found = [each for name in names if (each := _checked(checkout, name, query, timer)).rows]
    recipes = {each.view.name: each.view.version.recipe for each in found}
    reranker = _reranker(list(recipes.values())) if query.rerank else None
    scores: Scores[Place] = ranking.ordered(
        {(at, row): each.fused[row] for at, each in enumerate(found) for row in each.rows}
    )
    judged: Scores[Place] = {}
    if reranker:
        model = models.load_reranker(reranker, checkout.connection.settings)
        judged = _rerank(model, query, found, floor)
        timer.done("rerank", len(judged))
        scores = ranking.blend(scores, judged)
    hits = tuple(
        _hit(found[place[0]], place, scores[place], judged, query.explain)
        for place in list(scores)[: query.k]
    )
    stages = tuple(timer.stages.values()) if query.explain else None
    return Found(SearchResults(hits, checkout.state().commit, stages), recipes, reranker)


def _checked(checkout: Checkout, name: str, query: Query, timer: _Timer) -> _Candidates:
    connection = checkout.connection
    for _ in range(_ATTEMPTS):
        view = View.open(checkout, name)
        try:
            found = _retrieve(connection, view, query, timer)
        except CorruptDataError:
            if view.rights(()).erasures > view.opened.erasures:  # it has moved to another table
                continue
            raise
        # A right may have been revoked since the filter was made. Then the ranks are void as well.
        if _all_allowed(view, found.rows):
            timer.done("check", len(found.rows))
            return found
    raise UnavailableError(f"The readers of {name} keep changing during the search. Try again.")


def _retrieve(connection: Connection, view: View, query: Query, timer: _Timer) -> _Candidates:
    found, recipe = _Candidates(view), view.version.recipe

    def ranked(stage: str, scores: Scores[int]) -> None:
        found.stages[stage] = ranking.ordered(scores)
        timer.done(stage, len(scores))

    scope = scope_of(view, Filter.parse(query.filter))
    if not scope.rows:
        timer.done("filter", 0)
        return found
    chunks = view.version.chunks()
    timer.done("filter", scope.rows)
    wanted = max(query.k, ranking.RERANKED) if query.rerank else query.k
    limit = max(wanted, ranking.CANDIDATES) if query.mode == "hybrid" else wanted
    if query.mode != "vector":
        terms = analyser.terms(query.text, recipe.language)
        ranked("keyword", chunks.by_terms(terms, scope.where, limit))
    if query.mode != "keyword":
        embedder = models.load_embedder(recipe.embedder, connection.settings, view.version.store)
        point = embedder.embed_query(query.text)
        timer.done("embed")
        ranked("vector", chunks.by_vector(point, scope.where, limit, scope.rows))
    found.fused = ranking.fuse(found.stages.get("keyword", {}), found.stages.get("vector", {}))
    if query.mode == "hybrid":
        ranked("fusion", found.fused)
    leaders = list(found.fused)[:wanted]
    rows = chunks.take(leaders, [*_COLUMNS, *view.version.owner_columns])
    found.rows = {row: rows[row] for row in leaders}
    timer.done("fetch", len(rows))
    return found


def _all_allowed(view: View, rows: Rows) -> bool:
    owners = list(map(view.version.owner, rows.values()))
    rights = view.rights(record.id for record, _ in owners)
    return all(rights.searchable(view.principal, record) == revision for record, revision in owners)


def preset_for(recipes: Iterable[Recipe]) -> models.Preset:
    """The preset that can read all these corpora."""
    multilingual = models.PRESETS["multilingual"]
    is_english = all(r.language == "en" and r.reranker != multilingual.reranker for r in recipes)
    return models.PRESETS["english"] if is_english else multilingual


def _reranker(recipes: list[Recipe]) -> str | None:
    """One reranker for all, so that scores compare. No corpus's text goes to another's server."""
    if len(own := {recipe.reranker for recipe in recipes}) > 1:
        return preset_for(recipes).reranker
    return own.pop() if own else None


def _rerank(
    reranker: models.Reranker, query: Query, found: list[_Candidates], floor: float
) -> Scores[Place]:
    passages = {
        (at, row): passage(each.rows[row]["context"], each.rows[row]["text"])
        for at, each in enumerate(found)
        for rank, row in enumerate(list(each.rows)[: ranking.reranked_of_each(len(found))])
        if rank < _ALWAYS_RERANKED or each.fused[row] >= floor
    }
    scores = reranker.score(query.text, list(passages.values())).tolist()
    return ranking.ordered(dict(zip(passages, scores, strict=True)))


def _hit(
    found: _Candidates, place: Place, score: float, judged: Scores[Place], explain: bool
) -> Hit:
    row = found.rows[place[1]]
    record, revision = found.view.version.owner(row)
    stages: dict[str, tuple[Any, Any]] = {n: (s, place[1]) for n, s in found.stages.items()}
    ranks = {
        name: HitRank(list(scores).index(key) + 1, scores[key])
        for name, (scores, key) in (stages | {"rerank": (judged, place)}).items()
        if explain and key in scores
    }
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
        metadata=record.metadata_of(revision),
        rerank_score=judged.get(place),
        ranks=ranks if explain else None,
        corpus=found.view.name,
        modified=revision.modified,
        dated=revision.date is not None or record.dated,
        url=record.url,
    )
