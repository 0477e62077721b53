"""`corrie source`: the syncs that the service repeats."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corrie.errors import InvalidInputError, NotFoundError
from corrie_services.cli.options import json_option, open_lake, ref_and_json, stacked
from corrie_services.cli.output import columns, show

if TYPE_CHECKING:
    from corrie import Lake
    from corrie.schedules import Schedule, Sources

_MOST_NOTES = 3
_one_schedule = stacked(
    click.argument("name", metavar="ID|CORPUS"), click.argument("source", required=False)
)


@click.group("source")
def group() -> None:
    """Have the service keep corpora in step with their sources. For admins."""


@group.command()
@click.argument("corpus")
@click.argument("source")
@click.option("--every", required=True, metavar="INTERVAL", help="Such as 30m, 1h or 7d.")
@click.option(
    "--allow",
    multiple=True,
    metavar="PRINCIPAL",
    help="A reader of the files whose source names none: user:NAME, group:NAME or everyone.",
)
@click.option("--approve", is_flag=True, help="Make each sync's content searchable at once.")
@click.option("--posix", is_flag=True, help="Take readers from each file's owner, group and mode.")
@click.option("--source-name", help="What tells this source from others; by default its address.")
@click.option("--metadata", metavar="JSON", help="Fields for filters, set on every document.")
@click.option("--model", help="The embedder of a new corpus, as in `docs sync`.")
@click.option("--language", metavar="CODE", help="The language of a new corpus, such as fr.")
@click.option("--ocr-language", metavar="CODE", help="Of scans, such as deu or eng+jpn.")
@ref_and_json
def add(corpus: str, source: str, metadata: str | None, as_json: bool, **options: Any) -> None:
    """Have the service sync SOURCE into CORPUS now, and again at each interval.

    SOURCE is what `docs sync` takes. The server reads it, with its own files and credentials.
    """
    from corrie.schedules import span
    from corrie.sources import misspelt
    from corrie_pipelines.documents.pipeline import parse_metadata

    misspelt.refuse(source)  # before it is made the path of a folder
    fields = parse_metadata(metadata)
    added = open_lake().sources.add(corpus, _absolute(source), metadata=fields, **options)
    text = f"The service syncs {added.source} into {corpus} now, and every {span(added.every)}."
    show(as_json, added, f"{text} Its id is {added.id}.")


@group.command("list")
@click.argument("corpus", required=False)
@json_option
def list_sources(corpus: str | None, as_json: bool) -> None:
    """Show each source's last success, its age, and its last error. Times are in UTC."""
    from corrie.schedules import span

    lake = open_lake()
    found = sorted(lake.sources.list(corpus), key=lambda each: (each.corpus, each.source))
    rows = [
        (
            *(each.id, each.corpus, each.ref, each.source, span(each.every), each.status),
            f"{each.last_success:%F %T}" if each.last_success else "never",
            None if each.age is None else span(each.age),
            _counts(each.last_result or {}),
        )
        for each in found
    ]
    header = ("ID", "CORPUS", "REF", "SOURCE", "EVERY", "STATUS", "LAST SUCCESS", "AGE", "RESULT")
    notes = "\n".join(f"{each.id}: {note}" for each in found for note in _notes(lake, each))
    show(as_json, {"sources": found}, f"{columns(header, rows)}\n\n{notes}".strip())


def _counts(result: dict[str, int]) -> str:
    return ", ".join(f"{n:,} {what}" for what, n in result.items() if n and what != "warnings")


def _notes(lake: "Lake", schedule: "Schedule") -> Iterator[str]:
    """Its last error, and the first warnings and failures of its latest run."""
    from corrie.lake import connection_of

    if schedule.last_error:
        yield f"Last error, at {schedule.last_error_at:%F %T}: {schedule.last_error}"
    with suppress(NotFoundError):  # ended jobs expire
        if schedule.job and (result := connection_of(lake).jobs.get(schedule.job).result):
            yield from (f"Warning: {warning}" for warning in result["warnings"][:_MOST_NOTES])
            yield from (
                f"Failed: {f['path']}: {f['reason']}" for f in result["failed"][:_MOST_NOTES]
            )


@group.command()
@_one_schedule
@click.option("--allow-removal", is_flag=True, help="Let this run remove most of its documents.")
@json_option
def refresh(name: str, source: str | None, allow_removal: bool, as_json: bool) -> None:
    """Have the service sync a source now, ahead of its time."""
    sources = open_lake().sources
    due = sources.refresh(_find(sources, name, source).id, allow_removal=allow_removal)
    show(as_json, due, f"The service syncs {due.source} into {due.corpus} now.")


@group.command()
@_one_schedule
@json_option
def remove(name: str, source: str | None, as_json: bool) -> None:
    """Stop syncing a source. Its documents stay."""
    sources = open_lake().sources
    removed = sources.remove(_find(sources, name, source).id)
    show(as_json, removed, f"{removed.source} is no longer synced. Its documents stay.")


def _absolute(source: str) -> str:
    """The server has another working directory."""
    return source if "://" in source or not source else str(Path(source).expanduser().resolve())


def _find(sources: "Sources", name: str, source: str | None) -> "Schedule":
    found = [each for each in sources.list() if name in (each.id, each.corpus)]
    if source is not None:
        found = [s for s in found if _absolute(source) in (s.source, s.source.partition("#")[0])]
    if not found:
        raise NotFoundError("No such source is scheduled. `corrie source list` shows the ids.")
    if len(found) > 1:
        raise InvalidInputError(f"Name one of these by its id: {', '.join(s.id for s in found)}.")
    return found[0]


COMMANDS = [group]
