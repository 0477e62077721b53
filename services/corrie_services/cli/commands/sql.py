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
    params: dict[str, str],
    format: Any,
    max_rows: int | None,
    exact: bool,
    as_json: bool,
) -> None:
    """Run a read-only query. With no QUERY, open a shell, or read statements from stdin."""
    from corrie_services.cli.sql_shell import Shell

    shell = Shell(open_checkout(ref), "json" if as_json else format, max_rows, params, exact)
    if query is None:
        shell.interact()
    else:
        shell.run(query)


COMMANDS = [sql]
