"""The server on stdin and stdout, for a client that starts it as a program."""

from threading import Event
from typing import Any

import httpx
import httpx2
from mcp import Client, stdio_server, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server

from corrie.connections.connection import Connection, DirectConnection
from corrie.host.network import is_loopback
from corrie_services.mcp.server import call_tool, list_tools, server_of
from corrie_services.mcp.toolbox import Toolbox


async def serve(lake: Connection) -> None:
    """Until stdin ends. Meanwhile the SDK sends whatever else is printed to stderr."""
    await (_as_owner(lake) if isinstance(lake, DirectConnection) else _relay(lake))


async def _as_owner(lake: DirectConnection) -> None:
    async def call(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        # As a caller, so that SQL runs in a worker, under the server's limits, and can be ended.
        caller, ended = lake.acting_as(lake.principal), Event()
        caller.is_cancelled = ended.is_set
        try:
            return await call_tool(Toolbox(caller), name, arguments)
        finally:
            ended.set()

    await _run(server_of(lambda: list_tools(Toolbox(lake)), call))


async def _relay(lake: Connection) -> None:
    """Pass calls on to the service's /mcp, so that its rules and limits hold."""
    lake.directory.whoami()  # a wrong address or token should end it now, with the cause
    url = f"{lake.server.url}/mcp"
    http = httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {lake.settings.token.strip()}"},
        timeout=httpx2.Timeout(3600, connect=10),
        trust_env=not is_loopback(url),
        verify=httpx.create_ssl_context(),
    )
    transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
    async with http, Client(transport, validate_tool_results=False) as service:
        await _run(server_of(service.list_tools, service.call_tool))


async def _run(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
