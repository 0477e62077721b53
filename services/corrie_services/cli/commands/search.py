"""`corrie search`, `ask` and `eval`."""

import textwrap
from typing import TYPE_CHECKING, Any

import click

from corrie_services.cli.filter_options import filter_options, to_filter
from corrie_services.cli.options import open_branch, open_checkout, open_lake, ref_and_json
from corrie_services.cli.output import columns, printable, show

if TYPE_CHECKING:
    from corrie.corpus.search.hits import Hit, Mode, SearchResults

_MODES = click.Choice(["hybrid", "keyword", "vector"])


@click.command()
@click.argument("corpus")
@click.argument("query")
@click.option("--k", "-k", default=10, show_default=True, help="How many passages.")
@click.option("--mode", type=_MODES, default="hybrid", show_default=True)
@click.option("--rerank/--no-rerank", default=True, help="Without it: faster, a little worse.")
@filter_options
@click.option("--explain", is_flag=True, help="Show each stage's time, and each hit's rank in it.")
@ref_and_json
def search(
    corpus: str,
    query: str,
    k: int,
    mode: "Mode",
    rerank: bool,
    explain: bool,
    ref: str,
    as_json: bool,
    **conditions: Any,
) -> None:
    """Find the passages of CORPUS, or of several as a,b, that best fit QUERY."""
    filter, opened = to_filter(**conditions), open_lake().ref(ref)
    results = opened.search(
        query, k, corpora=corpus, mode=mode, rerank=rerank, filter=filter, explain=explain
    )
    show(as_json, results, _describe(results, "," in corpus))


@click.command()
@click.argument("corpus")
@click.argument("question")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Decline below this confidence. 0 never declines.",
)
@filter_options
@ref_and_json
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


@click.command("eval")
@click.argument("corpus")
@click.argument("questions")
@click.option("--against", metavar="REF", help="Score this ref too, and compare.")
@click.option("--load", is_flag=True, help="First sync the set's own corpus.jsonl into CORPUS.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Use only N questions.")
@click.option("--split", help="Which of qrels/*.tsv to use.  [default: test, or qrels.tsv]")
@click.option("--mode", type=_MODES, default="hybrid", help="The kind of search.")
@click.option("--rerank/--no-rerank", default=True, help="Use the reranker, as a search does.")
@click.option("--answers/--no-answers", default=True, help="Score answers, where the set has them.")
@click.option("--store/--no-store", default=True, help="Append to the table `evaluations`.")
@click.option("--fit", is_flag=True, help="Fit the threshold for declining to them, as a commit.")
@ref_and_json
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
    from corrie_pipelines import evaluation
    from corrie_pipelines.evaluation import sets

    chosen = sets.read(questions, split)
    if load:
        loaded = evaluation.load(open_branch(ref), corpus, questions)
        click.echo(printable(str(loaded)), err=True)
    result = evaluation.evaluate(open_lake().ref(ref), corpus, chosen, **options)
    show(as_json, result, str(result))


def _describe(results: "SearchResults", with_corpus: bool) -> str:
    parts = [_describe_hit(number, hit, with_corpus) for number, hit in enumerate(results, 1)]
    parts = parts or ["No passage found. Only approved documents that you may read are searched."]
    if results.stages:
        rows = [(s.name, f"{s.milliseconds:.1f}", s.passages) for s in results.stages]
        parts.append(columns(["stage", "ms", "passages"], rows))
    return "\n\n".join(parts)


def _describe_hit(number: int, hit: "Hit", with_corpus: bool) -> str:
    from corrie.corpus.search.hits import place

    text = " ".join(hit.text.split())
    lines = textwrap.wrap(text, 96, max_lines=4, placeholder=" …")
    if hit.url:
        lines.append(hit.url)
    if hit.ranks:
        lines.append(", ".join(f"{n} #{r.rank} ({r.score:.2f})" for n, r in hit.ranks.items()))
    return "\n    ".join([f"{number:>2}. {place(hit, with_corpus)}  ({hit.score:.2f})", *lines])


COMMANDS = [search, ask, evaluate]
