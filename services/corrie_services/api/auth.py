"""Authentication: a request under /v1, /iceberg or /mcp gets no further without a token."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from corrie.connections.connection import DirectConnection
from corrie.errors import CorrieError
from corrie_services.api import problems
from corrie_services.authentication import Authenticator

GUARDED = ("/v1/", "/iceberg/", "/mcp")


class Authentication:
    """ASGI middleware that checks the bearer token and the caller's rate limit."""

    def __init__(self, app: ASGIApp, lake: DirectConnection, authenticator: Authenticator) -> None:
        self._app = app
        self._lake = lake
        # A caller on the service's own network reaches the store as the service does.
        self._internal_host = urlsplit(lake.settings.internal_url).netloc.lower()
        internal = replace(lake.settings, s3_public_endpoint="")
        self._internal = DirectConnection(internal, lake.database, lake.storage.root, None)
        self._admit = authenticator.admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith(GUARDED):
            headers = Headers(scope=scope)
            try:
                principal = await run_in_threadpool(self._admit, headers.get("authorization", ""))
            except CorrieError as error:
                await problems.reply(scope["path"], error)(scope, receive, send)
                return
            is_internal = self._internal_host and headers.get("host") == self._internal_host
            lake = self._internal if is_internal else self._lake
            scope["corrie.caller"] = lake.acting_as(principal)
        await self._app(scope, receive, send)


async def _caller(request: Request) -> DirectConnection:
    return request.scope["corrie.caller"]


Caller = Annotated[DirectConnection, Depends(_caller)]
"""The lake, with the rights of whoever sent the request."""


async def _watched(request: Request, caller: Caller) -> AsyncIterator[DirectConnection]:
    # The body has been read, so the next message can only say that the client has gone.
    gone = asyncio.ensure_future(request.receive())
    caller.is_cancelled = gone.done
    try:
        yield caller
    finally:
        gone.cancel()


WatchedCaller = Annotated[DirectConnection, Depends(_watched, scope="function")]
"""The same, for a route with a JSON body. Its SQL ends if the client closes the connection."""


def document(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values() if path.startswith(GUARDED) else ():
            operation["security"] = [{"token": []}]
