"""Routes for probes and Prometheus. They need no token, and reveal no data."""

import asyncio

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from corrie.errors import CorrieError, UnavailableError
from corrie_services.api.metrics import catalog_figures, exposition
from corrie_services.api.probes import PROBES

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(request: Request) -> dict[str, str]:
    """The catalog answers, the store takes a write, and the server's disk has room."""
    prober = request.app.state.prober
    found = await asyncio.gather(*map(prober.passes, PROBES.values()))
    if faults := [fault for fault, passed in zip(PROBES, found, strict=True) if not passed]:
        raise UnavailableError(" ".join(faults))
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> PlainTextResponse:
    """Metrics in Prometheus' text format."""
    try:
        figures = await request.app.state.prober.ask(catalog_figures)
    except CorrieError:
        figures = None
    return PlainTextResponse(exposition(figures), media_type=CONTENT_TYPE_LATEST)
