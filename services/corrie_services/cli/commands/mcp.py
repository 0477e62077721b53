"""`corrie mcp`."""

import click

from corrie_services.cli.options import open_lake


@click.command()
def mcp() -> None:
    """Serve the lake to an agent, by MCP on stdin and stdout.

    With CORRIE_TOKEN the agent has that token's rights. Without it, it reads all, as the owner.
    """
    import asyncio

    from corrie.lake import connection_of
    from corrie_services.mcp import stdio

    asyncio.run(stdio.serve(connection_of(open_lake())))


COMMANDS = [mcp]
