"""`corrie mcp`."""

import click


@click.command()
def mcp() -> None:
    """Serve the lake to an agent, by MCP on stdin and stdout.

    With CORRIE_TOKEN the agent has that token's rights. Without it, it reads all, as the owner.
    """
    import asyncio

    from corrie.lake import connect, connection_of
    from corrie.settings import Settings
    from corrie_services.mcp import stdio

    # People paste the address that a client of HTTP takes.
    with connect(Settings.load().url.rstrip("/").removesuffix("/mcp")) as lake:
        asyncio.run(stdio.serve(connection_of(lake)))


COMMANDS = [mcp]
