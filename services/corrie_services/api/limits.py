"""Limits on the size of bodies, and on concurrent model work."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import IO

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corrie.errors import BusyError, InvalidInputError, LimitError, UnavailableError

JSON_BODY_BYTES = 16 * 2**20
_MOST_WAITING = 64
_SMALL_FILE_BYTES = 2**20
_LARGE_FILES_AT_ONCE = 3
_TAKES_FILE = re.compile("/v1/(corpora|files)/").search


class BodyLimit:
    """ASGI middleware that caps the size of bodies. A route that takes a file uses `spooled`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"] == "PUT" and _TAKES_FILE(scope["path"])):
            await self._app(scope, receive, send)
            return
        declared = int(Headers(scope=scope).get("content-length") or 0)
        received = 0

        async def counted() -> Message:
            nonlocal received
            if max(declared, received) > JSON_BODY_BYTES:
                raise LimitError(f"The body is larger than {JSON_BODY_BYTES // 2**20} MiB.")
            message = await receive()
            received += len(message.get("body", b""))
            return message

        await self._app(scope, counted, send)


@asynccontextmanager
async def spooled(
    request: Request, most_bytes: int, what: str = "A document"
) -> AsyncIterator[IO[bytes]]:
    """The request's body, in a file with no name. Refuse what can be refused before this.

    Large ones take turns inside the block, since sending one to the store takes memory.
    """
    too_large = LimitError(f"{what} may have {most_bytes // 2**20} MiB at most.")
    if int(request.headers.get("content-length") or 0) > most_bytes:
        raise too_large
    throttle: Throttle = request.app.state.throttle
    try:
        with tempfile.SpooledTemporaryFile(_SMALL_FILE_BYTES) as file:
            async for part in request.stream():
                if file.tell() + len(part) > most_bytes:
                    raise too_large
                await run_in_threadpool(file.write, part)
            async with throttle.storing if file.tell() > _SMALL_FILE_BYTES else nullcontext():
                yield file
    except ClientDisconnect as error:
        raise InvalidInputError("The upload broke off. Send it again.") from error
    except OSError as error:
        raise UnavailableError(
            f"The server cannot hold the upload: {error.strerror}. Make room in its TMPDIR."
        ) from error


class Throttle:
    """Caps concurrent model work at the number of cores, and concurrent large uploads."""

    def __init__(self) -> None:
        self.running = asyncio.Semaphore(max(2, os.cpu_count() or 1))
        self.waiting = 0
        self.storing = asyncio.Semaphore(_LARGE_FILES_AT_ONCE)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait for a turn to run a model, unless too many are waiting."""
        if self.waiting >= _MOST_WAITING:
            raise BusyError("The server has too many requests waiting. Try again shortly.")
        self.waiting += 1
        try:
            await self.running.acquire()
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self.running.release()


async def _throttle(request: Request) -> AsyncIterator[None]:
    async with request.app.state.throttle.slot():
        yield


THROTTLED = [Depends(_throttle, scope="function")]
"""The `dependencies` of a route that runs a model. A streamed reply holds no slot."""
