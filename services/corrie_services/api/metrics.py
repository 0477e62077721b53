"""Prometheus metrics: requests, their latencies, the job queue and the scheduled syncs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corrie.catalog.schema.jobs import jobs
from corrie.catalog.schema.schedules import schedules
from corrie.connections.connection import Connection

_REQUESTS = Counter("corrie_requests", "Requests answered.", ["route", "status"])
_SECONDS = Histogram(
    "corrie_request_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)


@dataclass(frozen=True)
class CatalogFigures:
    jobs: dict[str, tuple[int, float]]
    """For each state: how many jobs have it, and when the oldest was made."""
    schedules: Sequence[Any]


def catalog_figures(lake: Connection) -> CatalogFigures:
    totals = sa.select(jobs.c.state, sa.func.count(), sa.func.min(jobs.c.created_at))
    with lake.database.read() as sql:
        by_state = {state: (n, at) for state, n, at in sql.execute(totals.group_by(jobs.c.state))}
        return CatalogFigures(by_state, sql.execute(schedules.select()).all())


def exposition(figures: CatalogFigures | None) -> bytes:
    """This process's metrics, and the catalog's if it answered, which all replicas report alike."""
    shared = CollectorRegistry()
    up = Gauge("corrie_catalog_up", "1 if the catalog answers.", registry=shared)
    if figures is None:
        return generate_latest() + generate_latest(shared)
    up.set(1)
    found = figures.jobs
    count = Gauge("corrie_jobs", "Jobs in each state.", ["state"], registry=shared)
    for state in ("queued", "running", "done", "failed"):
        count.labels(state).set(found[state][0] if state in found else 0)
    wait = Gauge("corrie_job_wait_seconds", "Age of the oldest queued job.", registry=shared)
    wait.set(time.time() - found["queued"][1] if "queued" in found else 0)
    _add_sources(figures.schedules, shared)
    return generate_latest() + generate_latest(shared)


def _add_sources(rows: Sequence[Any], registry: CollectorRegistry) -> None:
    """By their random ids alone: /metrics is open, and an address or an error says too much."""

    def gauge(name: str, meaning: str, values: list[float]) -> None:
        metric = Gauge(f"corrie_source_{name}", meaning, ["id"], registry=registry)
        for row, value in zip(rows, values, strict=True):
            metric.labels(row.id).set(value)

    ages = [time.time() - (row.succeeded_at or row.created_at) for row in rows]
    gauge("age_seconds", "Since the last success, or since the source was added.", ages)
    gauge("interval_seconds", "How often the source is synced.", [row.every for row in rows])
    successes = [row.succeeded_at or 0 for row in rows]
    gauge("last_success_timestamp_seconds", "When a sync last succeeded, or 0.", successes)
    errors = [row.failed_at or 0 for row in rows]
    gauge("last_error_timestamp_seconds", "When a sync last failed, or 0.", errors)
    failed = [(row.result or {}).get("failed", 0) for row in rows]
    gauge("failed_files", "Files that the last successful sync could not read.", failed)


class Metrics:
    """ASGI middleware that counts and times requests, by route."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def observed(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, observed)
        finally:
            # The template, not the path: /metrics is open, and paths name documents.
            route = getattr(scope.get("route"), "path", "other")
            # A failed call of a tool has the status 200, but alerts should see it.
            route, status = scope.get("corrie.counted_as", (route, status))
            _REQUESTS.labels(route, status).inc()
            _SECONDS.labels(route).observe(time.perf_counter() - started)
