"""`corrie files`: keep raw files as they came, with their history."""

import shutil
import sys
from typing import Any

import click

from corrie.training.telemetry.sizing import format_bytes
from corrie_services.cli.options import open_branch, open_checkout, open_lake, ref_and_json
from corrie_services.cli.output import columns, printable, short, show

_MOST_LINES = 20
_message_option = click.option("--message", "-m", help="The commit's message.")


@click.group()
def files() -> None:
    """Keep raw files as they came, in versioned sets."""


@files.command()
@click.argument("name")
@click.argument("source")
@click.option("--prefix", default="", metavar="FOLDER", help="Put them in this folder of the set.")
@click.option("--mirror", is_flag=True, help="Remove the files there that SOURCE lacks.")
@click.option("--metadata", metavar="JSON", help="A JSON object, kept with each of these files.")
@_message_option
@ref_and_json
def put(name: str, source: str, ref: str, as_json: bool, **options: Any) -> None:
    """Store SOURCE in the set NAME, as one commit.

    SOURCE is a folder, a file or an s3:// prefix. Only content that the set lacks is uploaded.
    """
    result = open_branch(ref).files(name).put(source, **options)
    for skipped in result.skipped[:_MOST_LINES]:
        click.echo(printable(f"Skipped {skipped.path}: {skipped.reason}."), err=True)
    if len(result.skipped) > _MOST_LINES:
        click.echo(f"Skipped {len(result.skipped):,} in all; --json lists them.", err=True)
    show(
        as_json,
        result,
        f"{name}: {result.added:,} added, {result.updated:,} updated, {result.removed:,} removed, "
        f"{result.unchanged:,} unchanged, at commit {short(result.commit)}",
    )


@files.command()
@click.argument("name", required=False)
@click.argument("prefix", default="")
@click.option("--limit", type=click.IntRange(min=0), help="List at most this many files.")
@click.option("--after", default="", metavar="PATH", help="Start after this path.")
@ref_and_json
def ls(name: str | None, prefix: str, ref: str, as_json: bool, **page: Any) -> None:
    """List the files of NAME whose paths start with PREFIX. Without NAME, list the sets."""
    lake = open_lake()
    commit = lake.ref(ref).commit
    if name is None:
        sets = lake.ref(commit).file_sets()
        show(as_json, {"sets": sets, "commit": commit}, "\n".join(sets) or f"No files at {ref}.")
        return
    found = lake.ref(commit).files(name).list(prefix, **page)
    rows = (
        (f.path, format_bytes(f.size), f"{f.modified:%Y-%m-%d %H:%M}", f.sha256[:12]) for f in found
    )
    text = "" if as_json else columns(["path", "size", "modified (UTC)", "sha256"], rows)
    show(as_json, {"files": found, "commit": commit}, text if found else "No files.")


@files.command()
@click.argument("name")
@click.argument("path")
@click.argument("destination")
@ref_and_json
def get(name: str, path: str, destination: str, ref: str, as_json: bool) -> None:
    """Copy a file, or what a folder holds, to DESTINATION.

    The PATH . is the whole set. The DESTINATION - prints one file.
    """
    source = open_lake().ref(ref).files(name)
    if destination == "-":
        if as_json:
            raise click.UsageError("--json needs a DESTINATION other than -.")
        with source.open(path) as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        return
    result = source.get(path, destination)
    text = f"Copied {result.files:,} file(s), {format_bytes(result.bytes)}, to {destination}"
    show(as_json, result, text)


@files.command()
@click.argument("name")
@click.argument("glob")
@click.option("--erase", is_flag=True, help="From every commit and from the store. For admins.")
@_message_option
@ref_and_json
def rm(name: str, glob: str, ref: str, as_json: bool, **options: Any) -> None:
    """Remove the files that match GLOB, in which * also crosses folders."""
    from corrie.files import WritableFiles

    result = WritableFiles(open_checkout(ref), name).remove(glob, **options)
    if options["erase"]:
        lines = [f"Erased {len(result.paths):,} file(s) from all history. Beyond its reach:"]
        lines += [f"- {place}" for place in result.beyond_reach]
    else:
        lines = [f"Removed {len(result.paths):,} file(s) at commit {short(result.commit)}"]
    show(as_json, result, "\n".join(lines))


@files.command()
@click.argument("name")
@ref_and_json
def drop(name: str, ref: str, as_json: bool) -> None:
    """Remove a whole set from a branch. Earlier commits keep it."""
    commit = open_branch(ref).drop_files(name)
    show(as_json, {"commit": commit}, f"Dropped {name} at commit {short(commit)}")


COMMANDS = [files]
