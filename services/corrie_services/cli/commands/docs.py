"""`corrie docs`: the documents of a corpus."""

from collections.abc import Sized
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from corrie.errors import NotFoundError
from corrie.host.wording import counted
from corrie_services.cli.options import (
    dry_run_option,
    open_branch,
    open_checkout,
    ref_and_json,
    stacked,
)
from corrie_services.cli.output import columns, printable, short, show

if TYPE_CHECKING:
    from corrie.corpus import WritableCorpus
    from corrie_pipelines import SyncResult

_MOST_LINES = 100
_hash_option = click.option(
    "--hash", help="Refuse unless the content is still the one with this hash."
)
_pipeline_options = stacked(
    click.option(
        "--model",
        help="english, multilingual, fast, an embedder's name or folder, or endpoint:MODEL.",
    ),
    click.option(
        "--reranker", help="A preset, a cross-encoder's name or folder, or endpoint:MODEL."
    ),
    click.option("--language", metavar="CODE", help="The language of keyword search, such as fr."),
    click.option("--chunk-tokens", type=int, help="The most tokens in a chunk."),
    click.option("--overlap-tokens", type=int, help="Tokens that a chunk repeats of the last."),
    click.option("--ocr-language", metavar="CODE", help="Of scans, such as deu or eng+jpn."),
    click.option("--ray", metavar="ADDRESS", help="Parse and embed on this Ray cluster."),
)


def _open(corpus: str, ref: str) -> "WritableCorpus":
    from corrie.corpus import WritableCorpus

    return WritableCorpus(open_checkout(ref), corpus)


def _count(paths: Sized) -> str:
    return counted(len(paths), "document")


@click.group()
def docs() -> None:
    """Sync, approve, share and remove the documents of a corpus."""


@docs.command()
@click.argument("corpus")
@click.argument("source")
@click.option("--query", is_flag=True, help="SOURCE is SQL, whose rows have a path and a text.")
@click.option(
    "--allow",
    multiple=True,
    metavar="PRINCIPAL",
    help="A reader of the files that no .acl or tag covers: user:NAME, group:NAME or everyone.",
)
@click.option("--approve", is_flag=True, help="Make the content searchable at once.")
@click.option("--posix", is_flag=True, help="Take readers from each file's owner, group and mode.")
@click.option("--watch", is_flag=True, help="Sync again at each change, until interrupted.")
@click.option("--allow-empty", is_flag=True, help="Let an empty source remove its documents.")
@click.option("--allow-removal", is_flag=True, help="Go on if most of its documents are gone.")
@click.option("--source-name", help="What tells this source from others; by default its path.")
@click.option("--moved-from", metavar="PATH", help="This source's old path or name, given once.")
@click.option("--metadata", metavar="JSON", help="Fields for filters, set on every document.")
@_pipeline_options
@dry_run_option
@ref_and_json
def sync(
    corpus: str,
    source: str,
    watch: bool,
    metadata: str | None,
    ref: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Make CORPUS hold what SOURCE holds now.

    SOURCE is a folder, s3://BUCKET/PREFIX, corrie://NAME/PATH, git+URL[@REV][#FOLDER],
    https://SITE/PATH, webdav+https://HOST/PATH or rclone://REMOTE/PATH.
    """
    import corrie_pipelines
    from corrie_pipelines.documents.pipeline import parse_metadata

    branch, options["metadata"] = open_branch(ref), parse_metadata(metadata)
    if watch:
        with suppress(KeyboardInterrupt):
            for result in corrie_pipelines.watch(branch, corpus, source, **options):
                _report(result, as_json)
        return
    result = corrie_pipelines.sync(branch, corpus, source, **options)
    _report(result, as_json)
    if result.failed:
        raise click.exceptions.Exit(1)


def _report(result: "SyncResult", as_json: bool) -> None:
    for failure in result.failed[:_MOST_LINES]:
        click.echo(printable(f"Failed: {failure.path}: {failure.reason}"), err=True)
    if len(result.failed) > _MOST_LINES:
        click.echo(f"{len(result.failed):,} failed in all; --json lists them.", err=True)
    show(as_json, result, str(result))


@docs.command()
@click.argument("corpus")
@_pipeline_options
@ref_and_json
def rebuild(corpus: str, ref: str, as_json: bool, **options: Any) -> None:
    """Make CORPUS again from its originals, with another model or chunk size. Use a branch."""
    import corrie_pipelines

    result = corrie_pipelines.rebuild(open_branch(ref), corpus, **options)
    show(as_json, result, str(result))


@docs.command("list")
@click.argument("corpus")
@click.argument("glob", default="*")
@click.option("--pending", is_flag=True, help="Only those that wait for approval.")
@click.option("--limit", type=click.IntRange(1), help="List at most this many.")
@click.option("--after", default="", metavar="PATH", help="Start after this path.")
@ref_and_json
def list_documents(corpus: str, glob: str, ref: str, as_json: bool, **page: Any) -> None:
    """List the documents that you may read."""
    found = _open(corpus, ref).documents(glob, **page)
    rows = ((d.path, d.status, d.chunks, " ".join(d.allow) or "admins only") for d in found)
    show(as_json, {"documents": found}, columns(("PATH", "STATUS", "CHUNKS", "READERS"), rows))


@docs.command()
@click.argument("corpus")
@click.argument("path")
@ref_and_json
def text(corpus: str, path: str, ref: str, as_json: bool) -> None:
    """Print the text that was extracted from a document."""
    extracted = _open(corpus, ref).text(path)
    show(as_json, {"text": extracted}, extracted)


@docs.command()
@click.argument("corpus")
@click.argument("path", required=False)
@ref_and_json
def who(corpus: str, path: str | None, ref: str, as_json: bool) -> None:
    """Explain who may read a document, and why. A PATH alone is looked up in every corpus."""
    if path is None:
        corpus, path = _corpus_of(corpus, ref), corpus
    access = _open(corpus, ref).who(path)
    show(as_json, access, str(access))


def _corpus_of(path: str, ref: str) -> str:
    from corrie.corpus import Corpus

    checkout, names = open_checkout(ref), []
    for entry in checkout.state().of("corpus"):
        with suppress(NotFoundError):
            Corpus(checkout, entry.name).document(path)
            names.append(entry.name)
    if len(names) != 1:
        found = f"{' and '.join(names)} each have" if names else "No corpus has"
        raise NotFoundError(f"{found} a document {path}. Run: corrie docs who CORPUS PATH")
    return names[0]


@docs.command()
@click.argument("corpus")
@click.argument("glob")
@_hash_option
@ref_and_json
def approve(corpus: str, glob: str, hash: str | None, ref: str, as_json: bool) -> None:
    """Approve the newest content of the documents that match GLOB."""
    paths = _open(corpus, ref).approve(glob, hash=hash)
    show(as_json, {"paths": paths}, f"Approved {_count(paths)}.")


@docs.command()
@click.argument("corpus")
@click.argument("glob")
@_hash_option
@ref_and_json
def reject(corpus: str, glob: str, hash: str | None, ref: str, as_json: bool) -> None:
    """Drop the pending content of the documents that match GLOB. Approved versions stay."""
    rejected = _open(corpus, ref).reject(glob, hash=hash)
    show(as_json, rejected, f"Rejected {_count(rejected.paths)}. Commit {short(rejected.commit)}.")


@docs.command("auto-approve")
@click.argument("corpus")
@click.argument("globs", nargs=-1)
@click.option("--off", is_flag=True, help="Approve nothing by rule.")
@ref_and_json
def auto_approve(corpus: str, globs: tuple[str, ...], off: bool, ref: str, as_json: bool) -> None:
    """From now on, approve new content at paths that match GLOBS. It replaces the last rule."""
    if off == bool(globs):
        raise click.UsageError("Give one or more globs, or --off.")
    _open(corpus, ref).auto_approve(globs)
    show(
        as_json, {"rule": globs}, f"Approved by rule from now on: {', '.join(globs) or 'nothing'}."
    )


@docs.command()
@click.argument("corpus")
@click.argument("glob")
@click.argument("principals", nargs=-1)
@click.option("--admins-only", is_flag=True, help="Leave no readers but admins.")
@click.option("--inherit", is_flag=True, help="Let the source decide the readers again.")
@ref_and_json
def allow(
    corpus: str,
    glob: str,
    principals: tuple[str, ...],
    admins_only: bool,
    inherit: bool,
    ref: str,
    as_json: bool,
) -> None:
    """Replace the readers of the documents that match GLOB, on every ref. Syncs keep them."""
    if bool(principals) + admins_only + inherit != 1:
        raise click.UsageError("Give one or more principals, or --admins-only, or --inherit.")
    documents = _open(corpus, ref)
    paths = documents.inherit(glob) if inherit else documents.allow(glob, principals)
    readers = "those that the source names" if inherit else ", ".join(principals) or "admins only"
    show(as_json, {"paths": paths}, f"The readers of {_count(paths)} are now {readers}.")


@docs.command()
@click.argument("corpus")
@click.argument("glob")
@click.option("--erase", is_flag=True, help="Destroy them on every ref and in the store, for good.")
@ref_and_json
def remove(corpus: str, glob: str, erase: bool, ref: str, as_json: bool) -> None:
    """Remove the documents that match GLOB. A sync brings back those still in its source."""
    removal = _open(corpus, ref).remove(glob, erase=erase)
    verb = "Erased" if erase else "Removed"
    done = f"{verb} {_count(removal.paths)}. Commit {short(removal.commit)}."
    remains = (f"Beyond reach: {place}" for place in removal.beyond_reach)
    show(as_json, removal, "\n".join((done, *remains)))


COMMANDS = [docs]
