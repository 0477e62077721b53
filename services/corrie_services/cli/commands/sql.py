"""`corrie sql`."""

from typing import Any

import click

from corrie_services.cli.options import json_option, open_checkout, ref_option


def _params(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("give NAME=VALUE, and write $NAME in the query", context)
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("query", required=False)
@ref_option
@click.option("--write", is_flag=True, help="Allow statements that write. They are one commit.")
@click.option("--message", "-m", help="That commit's message.")
@click.option(
    "--param",
    "params",
    multiple=True,
    callback=_params,
    metavar="NAME=VALUE",
    help="The value of $NAME in the query. Repeatable.",
)
@click.option(
    "--format",
    type=click.Choice(["table", "json", "csv", "arrow"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)
@click.option(
    "--max-rows",
    type=click.IntRange(min=0),
    help="Stop after this many. A table stops at 1,000; other formats have no cap.",
)
@click.option(
    "--exact", is_flag=True, help="In CSV, put no apostrophe before text that looks like a formula."
)
@json_option
def sql(
    query: str | None,
    ref: str,
    write: bool,
    message: str | None,
    params: dict[str, str],
    format: Any,
    max_rows: int | None,
    exact: bool,
    as_json: bool,
) -> None:
    """Run a query, or a script that writes. With no QUERY, open a shell, or read stdin."""
    from corrie_services.cli.sql_shell import Shell

    format = "json" if as_json else format
    shell = Shell(open_checkout(ref), format, max_rows, params, exact, write, message)
    if query is None:
        shell.interact()
    else:
        shell.run(query)


COMMANDS = [sql]
