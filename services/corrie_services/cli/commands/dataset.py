"""`corrie dataset`: pack samples for training, edit them, and see what is packed."""

from typing import TYPE_CHECKING, Any

import click

from corrie.training.telemetry.sizing import format_bytes
from corrie_services.cli.options import open_branch, open_lake, ref_and_json
from corrie_services.cli.output import columns, printable, short, show

if TYPE_CHECKING:
    from corrie.training.pack.packing import PackResult

_MOST_LINES = 20


@click.group()
def dataset() -> None:
    """Pack samples into shards that training streams from."""


@dataset.command()
@click.argument("name")
@click.argument("source", required=False)
@click.option("--query", metavar="SQL", help="Pack the rows of this query, in place of SOURCE.")
@click.option("--corpus", metavar="NAME", help="Pack this corpus's text, in place of SOURCE.")
@click.option(
    "--audience",
    multiple=True,
    metavar="PRINCIPAL",
    help="Take the documents open to everyone, group:NAME or user:NAME. Repeat it for more.",
)
@click.option(
    "--mode",
    type=click.Choice(["replace", "append"]),
    default="replace",
    help="Whether to remove the samples that SOURCE lacks, or keep them.",
)
@click.option("--labels", metavar="FILE", help="Labels from a table file, not from folders.")
@click.option(
    "--key", metavar="COLUMN", help="The column of --labels or --query that names samples."
)
@click.option("--label", metavar="COLUMN", help="The column of --labels or --query with the label.")
@click.option(
    "--format",
    type=click.Choice(["files", "tfrecord", "parquet"]),
    help="Pack whole files, or the rows of such files. By default SOURCE decides.",
)
@click.option(
    "--arrays/--no-arrays", default=None, help="Store the numbers of rows as arrays, not as JSON."
)
@click.option("--group", is_flag=True, help="Files that share a stem are one sample's fields.")
@click.option("--rewrite", is_flag=True, help="Write every sample again, not only the new ones.")
@click.option(
    "--plain/--tar", default=None, help="Plain shards have no headers, and only Corrie reads them."
)
@click.option("--tokenizer", metavar="NAME", help="Store text as tokens: a hub name, or a path.")
@click.option(
    "--eos-token", metavar="TOKEN", help="Ends each document, if not the tokenizer's own."
)
@click.option("--text", metavar="COLUMN", help="The column to tokenise.  [default: text]")
@click.option("--encoding", metavar="NAME", help="Of the files to tokenise.  [default: detected]")
@click.option("--message", "-m", help="The commit's message.")
@click.option("--ray", metavar="ADDRESS", help="Tokenise, or write shards, on this Ray cluster.")
@ref_and_json
def pack(
    name: str, source: str | None, query: str | None, ref: str, as_json: bool, **options: Any
) -> None:
    """Make the dataset NAME hold what SOURCE holds.

    SOURCE is a folder, a tar file or an s3:// or corrie:// URL, of files or WebDataset shards. Its
    folders are the classes, below any such as train/ and test/. Packing again writes only what
    is new. TFRecord and Hugging Face Parquet files give a sample for each row. With --tokenizer,
    SOURCE is text files or table files.
    """
    if bool(source) + bool(query) + (options["corpus"] is not None) != 1:
        raise click.UsageError("Give either SOURCE or --query, or --corpus.")
    branch = open_branch(ref)
    _report(name, branch.pack(name, source or None, query=query or None, **options), as_json)


@dataset.command()
@click.argument("name")
@click.argument("file")
@click.option("--key", metavar="COLUMN", help="The column that names samples.")
@click.option("--label", metavar="COLUMN", help="The column with the label.")
@click.option("--message", "-m", help="The commit's message.")
@ref_and_json
def relabel(name: str, file: str, ref: str, as_json: bool, **options: Any) -> None:
    """Give the samples that FILE names its labels and attributes. No shard is written."""
    _report(name, open_branch(ref).relabel(name, file, **options), as_json)


@dataset.command()
@click.argument("name")
@click.argument("keys", nargs=-1, required=True)
@click.option("--message", "-m", help="The commit's message.")
@ref_and_json
def remove(name: str, keys: tuple[str, ...], message: str | None, ref: str, as_json: bool) -> None:
    """Take the samples with these KEYS out of a dataset. No shard is written."""
    _report(name, open_branch(ref).remove_samples(name, keys, message=message), as_json)


@dataset.command()
@click.argument("name")
@click.option("--message", "-m", help="The commit's message.")
@ref_and_json
def compact(name: str, message: str | None, ref: str, as_json: bool) -> None:
    """Write again the shards that hold removed samples or old labels."""
    _report(name, open_branch(ref).compact_dataset(name, message=message), as_json)


def _report(name: str, result: "PackResult", as_json: bool) -> None:
    for skipped in result.skipped[:_MOST_LINES]:
        click.echo(printable(f"Skipped {skipped.path}: {skipped.reason}."), err=True)
    if len(result.skipped) > _MOST_LINES:
        click.echo(f"Skipped {len(result.skipped):,} in all; --json lists them.", err=True)
    show(
        as_json,
        result,
        f"{name}: {result.samples:,} samples, {format_bytes(result.bytes)} ({result.written:,} "
        f"written, {result.unchanged:,} unchanged, {result.removed:,} removed), "
        f"at commit {short(result.commit)}",
    )


@dataset.command("list")
@ref_and_json
def list_datasets(ref: str, as_json: bool) -> None:
    """List datasets, with their counts and sizes."""
    lake = open_lake()
    fixed = lake.ref(lake.ref(ref).commit)
    infos = [fixed.dataset(name).info() for name in fixed.datasets()]
    rows = [
        (i.name, f"{i.samples:,}", len(i.classes), format_bytes(i.bytes), i.shards) for i in infos
    ]
    text = columns(["dataset", "samples", "classes", "size", "shards"], rows)
    document = {"datasets": infos, "commit": fixed.commit}
    show(as_json, document, text if infos else f"No datasets at {ref}.")


@dataset.command("show")
@click.argument("name")
@ref_and_json
def show_dataset(name: str, ref: str, as_json: bool) -> None:
    """Show a dataset's samples, fields, classes and sizes."""
    info = open_lake().ref(ref).dataset(name).info()
    lines = [
        f"{name} at commit {short(info.commit)}",
        f"samples  {info.samples:,}, of {format_bytes(info.bytes / info.samples)} on average",
        f"size     {format_bytes(info.bytes)}",
        f"shards   {info.shards:,}, taking {format_bytes(info.stored_bytes)}",
        f"fields   {', '.join(info.fields)}",
    ]
    if info.attributes:
        typed = (f"{attribute} ({type})" for attribute, type in info.attributes.items())
        lines.append(f"attributes {', '.join(typed)}")
    if info.tokenizer:
        lines.append(f"tokens   {info.tokens:,}, by {info.tokenizer}")
    if info.superseded:
        lines.append(f"The shards also hold {info.superseded:,} old samples, until a `compact`.")
    if counts := [(label, f"{count:,}") for label, count in info.classes.items()]:
        lines += ["", columns(["class", "samples"], counts[:_MOST_LINES])]
    if len(counts) > _MOST_LINES:
        lines.append(f"{len(counts):,} classes in all; --json lists them.")
    show(as_json, info, "\n".join(lines))


@dataset.command()
@click.argument("name")
@ref_and_json
def urls(name: str, ref: str, as_json: bool) -> None:
    """Print signed URLs of a dataset's shards, for WebDataset or curl."""
    signed = open_lake().ref(ref).dataset(name).shard_urls()
    show(as_json, {"urls": signed}, "\n".join(signed))


@dataset.command()
@click.argument("name")
@ref_and_json
def drop(name: str, ref: str, as_json: bool) -> None:
    """Remove a dataset from a branch. Earlier commits keep it."""
    branch = open_branch(ref)
    branch.drop_dataset(name)
    commit = branch.commit
    show(as_json, {"commit": commit}, f"Dropped {name} at commit {short(commit)}")


COMMANDS = [dataset]
