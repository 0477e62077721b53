"""Builds the FastAPI app. It keeps no state of its own, so several replicas can share a lake."""

import importlib
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from corrie.connections.connection import DirectConnection
from corrie_services.api import auth, limits, probes, problems, routes, wording, worker
from corrie_services.api.metrics import Metrics
from corrie_services.authentication import Authenticator


def create_app(lake: DirectConnection) -> FastAPI:
    handlers: dict[str, worker.Handler] = {}

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with worker.running(lake, handlers):
            yield

    # /docs loads nothing from a CDN: it shares an origin with the console and its token.
    app = FastAPIOffline(
        title="Corrie",
        version=version("corrie"),
        summary="Search, answers, SQL and history over one lake.",
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
    )
    app.state.lake = lake
    authenticator = Authenticator(lake)
    app.state.provider = authenticator.provider
    app.state.throttle = limits.Throttle()
    app.state.prober = probes.Prober(lake)
    for found in pkgutil.iter_modules(routes.__path__):
        module = importlib.import_module(f"{routes.__name__}.{found.name}")
        app.include_router(module.router)
        handlers |= getattr(module, "JOBS", {})
    problems.install(app)
    app.add_middleware(limits.BodyLimit)
    app.add_middleware(auth.Authentication, lake=lake, authenticator=authenticator)
    app.add_middleware(wording.Audience)
    app.add_middleware(Metrics)

    def openapi() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        problems.document(schema)
        auth.document(schema)
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
    return app
