"""The MCP SDK's own client, for tests that are not async."""

import json
import os
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.commands import BIN


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def result(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        """The reply to a call that must succeed."""
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text


def over_http(url, token, headers=(), mode="auto", **options):
    """`options` are those of the HTTP client."""

    @asynccontextmanager
    async def connect():
        sent = {"Authorization": f"Bearer {token}", **dict(headers)}
        http = httpx2.AsyncClient(headers=sent, timeout=300, trust_env=False, **options)
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with http, Client(transport, mode=mode) as client:
            yield client

    return _agent(connect)


def over_stdio(env, mode="auto"):
    program = StdioServerParameters(command=str(BIN / "corrie"), args=["mcp"], env=os.environ | env)
    return _agent(partial(Client, program, mode=mode))


@contextmanager
def _agent(connect):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connect()) as client:
        yield Agent(portal, client)
