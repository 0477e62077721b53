"""`corrie ask`."""

from typing import Any

import click

from corrie_services.cli.filter_options import filter_options, to_filter
from corrie_services.cli.options import json_option, open_checkout, ref_option
from corrie_services.cli.output import printable, show


@click.command()
@click.argument("corpus")
@click.argument("question")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Decline below this confidence. 0 never declines.",
)
@filter_options
@ref_option
@json_option
def ask(
    corpus: str, question: str, threshold: float | None, ref: str, as_json: bool, **conditions: Any
) -> None:
    """Answer a question from CORPUS, or from several as a,b, with citations, or decline."""
    from corrie.corpus import answers

    asked = answers.Question(question, filter=to_filter(**conditions), threshold=threshold)
    pieces = answers.stream(open_checkout(ref), corpus, asked)
    if as_json:
        show(True, answers.whole(pieces), "")
        return
    for piece in pieces:
        if isinstance(piece, str):
            click.echo(printable(piece), nl=False)
        else:
            click.echo(printable(answers.footnotes(piece)))


COMMANDS = [ask]
