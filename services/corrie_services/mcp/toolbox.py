"""The tools that one caller has, and how a call of one runs."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import pydantic
from anyio.to_thread import run_sync

from corrie.access import policy
from corrie.connections.connection import Connection
from corrie.connections.rpc import describe
from corrie.errors import CorrieError, InvalidInputError, NotFoundError
from corrie_services.mcp.documents import Ask, ListCorpora, ReadDocument, Search
from corrie_services.mcp.tables import CreateBranch, DescribeTable, ListTables, Sql, Write
from corrie_services.mcp.tool import Reply, Tool

_READING = Search, Ask, ReadDocument, ListCorpora, ListTables, DescribeTable, Sql
TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (*_READING, CreateBranch, Write)}

_log = logging.getLogger("corrie")


@dataclass
class Toolbox:
    """Runs tools with the rights of `lake`. Models run inside `slot`.

    `outcome` is the last call's tool, and the status that REST would have given it.
    """

    lake: Connection
    slot: Callable[[], AbstractAsyncContextManager[Any]] = nullcontext
    outcome: tuple[str, int] | None = None

    def offered(self) -> list[type[Tool]]:
        is_writer = policy.may(self.lake.principal, "commit")
        return [tool for tool in TOOLS.values() if is_writer or not tool.writes]

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """Raises nothing but a `CorrieError`, whose message is for the model."""
        if name not in TOOLS:
            names = ", ".join(tool.name for tool in self.offered())
            raise NotFoundError(f"There is no tool {name!r}. Use one of {names}.")
        try:
            reply = await self._run(TOOLS[name], arguments)
        except CorrieError as error:
            self.outcome = name, error.status
            if error.status >= 500:
                _log.error("The tool %s: %s", name, error)
            raise
        except Exception as error:
            self.outcome = name, 500
            _log.exception("The tool %s failed", name)
            raise CorrieError("The server failed. Its log has the cause.") from error
        self.outcome = name, 200
        return reply

    async def _run(self, tool: type[Tool], arguments: dict[str, Any]) -> Reply:
        if tool.writes:
            policy.require(self.lake.principal, "commit")
        try:
            call = tool.model_validate(arguments)
        except pydantic.ValidationError as error:
            takes = ", ".join(tool.model_fields)
            raise InvalidInputError(
                f"{describe(error.errors())}. {tool.name} takes {takes}."
            ) from None
        async with self.slot() if tool.runs_a_model else nullcontext():
            reply = await run_sync(call.run, self.lake, abandon_on_cancel=True)
        return await run_sync(reply, abandon_on_cancel=True) if callable(reply) else reply
