"""`corrie finetune`, `model` and `lineage`."""

from pathlib import Path
from typing import Any

import click

from corrie_services.cli.options import Decorator, json_option, open_lake, ref_option, stacked
from corrie_services.cli.output import columns, show


def _training(batch_size: int, learning_rate: float) -> Decorator:
    return stacked(
        click.option("--name", required=True, help="The model becomes this name's next version."),
        click.option(
            "--audience",
            required=True,
            multiple=True,
            metavar="PRINCIPAL",
            help="Who may use the model: everyone, group:NAME or user:NAME. Repeat it for more.",
        ),
        click.option("--epochs", default=1, show_default=True, help="Passes over the data."),
        click.option("--batch-size", default=batch_size, show_default=True, help="For each step."),
        click.option("--learning-rate", default=learning_rate, show_default=True, help="The peak."),
        click.option("--seed", default=0, show_default=True, help="Of the order, and of dropout."),
        click.option("--checkpoint-every", default=100, show_default=True, help="In steps."),
        click.option("--restart", is_flag=True, help="Give up an unfinished run of this name."),
        ref_option,
        json_option,
    )


@click.group()
def finetune() -> None:
    """Train a model on the documents that an audience may read, and store it in the lake.

    After an interruption, the same command goes on from its last checkpoint.
    """


@finetune.command()
@click.argument("corpus")
@click.argument("questions")
@click.option("--base", help="A preset, a hub name or a folder.  [default: the corpus's model]")
@click.option("--split", help="Which of qrels/*.tsv to use.  [default: train, or qrels.tsv]")
@_training(batch_size=32, learning_rate=5e-5)
def embedder(corpus: str, questions: str, ref: str, as_json: bool, **options: Any) -> None:
    """Teach the embedding model which passages answer QUESTIONS.

    QUESTIONS is a folder in BEIR's layout, or a CSV with the columns question, document and answer.
    """
    from corrie_pipelines import finetune_embedder

    tuned = finetune_embedder(open_lake().ref(ref), corpus, questions, **options)
    advice = f"Try it on a branch: corrie docs rebuild {corpus} --model {tuned} --ref BRANCH"
    show(as_json, tuned, f"{tuned!r}\n{advice}")


@finetune.command()
@click.argument("corpus")
@click.argument("base")
@click.option("--path", default="*", metavar="GLOB", help="Use only the documents that fit this.")
@click.option("--held-out", default=0.05, show_default=True, help="The share kept for testing.")
@click.option("--rank", default=16, show_default=True, help="The adapter's.")
@click.option("--sequence-tokens", default=512, show_default=True, help="The length of a sample.")
@_training(batch_size=4, learning_rate=3e-4)
def lm(corpus: str, base: str, ref: str, as_json: bool, **options: Any) -> None:
    """Train a LoRA adapter for the causal language model BASE, a hub name or a folder."""
    from corrie_pipelines import finetune_lm

    tuned = finetune_lm(open_lake().ref(ref), corpus, base, **options)
    show(as_json, tuned, f"{tuned!r}\nGet its files: corrie model download {tuned} FOLDER")


@click.group()
def model() -> None:
    """List, download and delete the lake's fine-tuned models."""


@model.command("list")
@json_option
def list_models(as_json: bool) -> None:
    """List every version. `corrie lineage NAME` tells more."""
    found = open_lake().models()
    rows = (
        (
            str(each),
            each.kind,
            each.base.rpartition("@")[0],
            ", ".join(each.record.audience),
            ", ".join(sorted({flag.cause for flag in each.record.flags})),
        )
        for each in found
    )
    show(as_json, {"models": found}, columns(("MODEL", "KIND", "BASE", "AUDIENCE", "FLAGS"), rows))


@model.command()
@click.argument("name")
@click.argument("folder", type=click.Path(path_type=Path))
@json_option
def download(name: str, folder: Path, as_json: bool) -> None:
    """Copy the files of NAME or NAME/VERSION into a new FOLDER."""
    folder = open_lake().download_model(name, folder)
    show(as_json, {"folder": folder}, f"{name} is in {folder}.")


@model.command()
@click.argument("name", metavar="NAME/VERSION")
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete one version and its lineage record. `corrie gc` then frees its files."""
    open_lake().delete_model(name)
    show(as_json, {"deleted": name}, f"Deleted {name}.")


@click.command()
@click.argument("name")
@click.option("--documents", is_flag=True, help="List the documents that the model learnt.")
@click.option("--forget", is_flag=True, help="Delete the record with this id, and free its commit.")
@ref_option
@json_option
def lineage(name: str, documents: bool, forget: bool, ref: str, as_json: bool) -> None:
    """Say what something was made from, back to the raw files, and what was made of it.

    NAME is a model (NAME, NAME/VERSION or NAME@ALIAS), a run, a table, a view, a dataset, a
    corpus, a set of files, or NAME/PATH for a document or a file.
    """
    if documents and forget:
        raise click.UsageError("Give --documents or --forget, not both.")
    records = open_lake().lineage
    if forget:
        records.forget(name)
        show(as_json, {"forgotten": name}, "Forgotten. Its commit can now expire.")
    elif documents:
        used = records.documents(records.of(name).id)
        rows = ((document.corpus, document.path, document.hash) for document in used)
        show(as_json, {"documents": used}, columns(("CORPUS", "PATH", "CONTENT"), rows))
    else:
        trace = records.trace(name, ref)
        show(
            as_json,
            trace,
            repr(trace)
            or f"No tracked run has read {name}, and it leads to no data that you may read.",
        )


COMMANDS = [finetune, model, lineage]
