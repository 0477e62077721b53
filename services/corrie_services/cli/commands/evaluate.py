"""`corrie eval`."""

from typing import Any

import click

from corrie_services.cli.options import json_option, open_branch, open_lake, ref_option
from corrie_services.cli.output import printable, show


@click.command("eval")
@click.argument("corpus")
@click.argument("questions")
@click.option("--against", metavar="REF", help="Score this ref too, and compare.")
@click.option("--load", is_flag=True, help="First sync the set's own corpus.jsonl into CORPUS.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Use only N questions.")
@click.option("--split", help="Which of qrels/*.tsv to use.  [default: test, or qrels.tsv]")
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "keyword", "vector"]),
    default="hybrid",
    help="The kind of search.",
)
@click.option("--rerank/--no-rerank", default=True, help="Use the reranker, as a search does.")
@click.option("--answers/--no-answers", default=True, help="Score answers, where the set has them.")
@click.option("--store/--no-store", default=True, help="Append to the table `evaluations`.")
@click.option("--fit", is_flag=True, help="Fit the threshold for declining to them, as a commit.")
@ref_option
@json_option
def evaluate(
    corpus: str,
    questions: str,
    load: bool,
    split: str | None,
    ref: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Score a corpus on a set of questions.

    QUESTIONS is a folder in BEIR's layout, or a CSV with the columns question, document and answer.
    """
    from corrie.errors import require
    from corrie_pipelines import evaluation
    from corrie_pipelines.evaluation import sets

    require("ir_measures", "eval")
    chosen = sets.read(questions, split)
    if load:
        loaded = evaluation.load(open_branch(ref), corpus, questions)
        click.echo(printable(str(loaded)), err=True)
    result = evaluation.evaluate(open_lake().ref(ref), corpus, chosen, **options)
    show(as_json, result, str(result))


COMMANDS = [evaluate]
