"""The Model Context Protocol, over streamable HTTP. Clients find its tools by `tools/list`."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from corrie_services.api.auth import WatchedCaller
from corrie_services.mcp.toolbox import Toolbox

router = APIRouter(include_in_schema=False)

Exchange = Callable[..., Awaitable[Response]]


async def _body(request: Request) -> bytes:
    return await request.body()


def _exchange() -> Exchange:
    """A dependency runs on a thread, where the SDK's first import holds up no other request."""
    from corrie_services.mcp.server import exchange

    return exchange


@router.post("/mcp")
@router.post("/mcp/")  # as many servers have it, so people type it
async def mcp(
    request: Request,
    body: Annotated[bytes, Depends(_body)],
    caller: WatchedCaller,
    exchange: Annotated[Exchange, Depends(_exchange)],
) -> Response:
    toolbox = Toolbox(caller, request.app.state.throttle.slot)
    response = await exchange(toolbox, request.scope, body)
    if toolbox.outcome:
        tool, status = toolbox.outcome
        request.scope["corrie.counted_as"] = f"/mcp/{tool}", status
    return response
