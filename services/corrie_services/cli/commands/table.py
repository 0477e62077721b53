"""`corrie table`: import, inspect and change tables."""

from typing import TYPE_CHECKING, Any

import click

from corrie.host.wording import counted
from corrie_services.cli.file_options import file_options
from corrie_services.cli.options import open_branch, open_lake, ref_and_json
from corrie_services.cli.output import columns, printable, short, show

if TYPE_CHECKING:
    from corrie.warehouse.write.draft import Written

_partition_option = click.option(
    "--partition-by",
    multiple=True,
    metavar="TERM",
    help="COLUMN, year|month|day|hour(COLUMN), bucket(N, COLUMN) or truncate(N, COLUMN).",
)
_message_option = click.option("-m", "--message", help="The commit's message.")


@click.group()
def table() -> None:
    """Import, inspect and change tables."""


@table.command("import")
@click.argument("name")
@click.argument("files", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--mode",
    type=click.Choice(["create", "append", "replace", "upsert"]),
    default="create",
    show_default=True,
)
@click.option("--key", multiple=True, metavar="COL", help="What identifies a row in an upsert.")
@click.option("--add-columns", is_flag=True, help="Add the input's new columns and nested fields.")
@click.option("--new-files", is_flag=True, help="Pass over the files that the table has taken in.")
@click.option("--query", metavar="SQL", help="What to read from a postgresql:// or sqlite:// URL.")
@click.option("--cursor", metavar="COL", help="Read on from the table's greatest value of COL.")
@_partition_option
@_message_option
@file_options
@ref_and_json
def import_(
    name: str,
    files: tuple[str, ...],
    partition_by: tuple[str, ...],
    reading: dict[str, Any],
    ref: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Read files, folders, globs, URLs or a database into a table, in one commit."""
    written = open_branch(ref).import_table(
        name, list(files), partition_by=partition_by or None, **options, **reading
    )
    _report(as_json, written, "Imported {rows} into {table}")


@table.command()
@click.argument("name")
@click.argument("query")
@click.option("--replace", is_flag=True, help="Replace the table if it exists.")
@_partition_option
@_message_option
@ref_and_json
def create(
    name: str, query: str, partition_by: tuple[str, ...], ref: str, as_json: bool, **options: Any
) -> None:
    """Store the result of a query as a table."""
    written = open_branch(ref).create_table(
        name, query, partition_by=partition_by or None, **options
    )
    _report(as_json, written, "Created {table} with {rows}")


@table.command("list")
@ref_and_json
def list_(ref: str, as_json: bool) -> None:
    """List the tables, with their sizes."""
    lake = open_lake()
    pinned = lake.ref(lake.ref(ref).commit)
    tables = [pinned.table(name).info() for name in pinned.tables()]
    rows = [
        (t.name, f"{t.rows:,}", len(t.columns), f"{t.bytes / 1e6:,.2f}", "stale" * t.stale)
        for t in tables
    ]
    text = columns(["table", "rows", "columns", "MB", ""], rows) if rows else f"No tables on {ref}."
    show(as_json, {"tables": tables, "commit": pinned.name}, text)


@table.command("show")
@click.argument("name")
@ref_and_json
def show_(name: str, ref: str, as_json: bool) -> None:
    """Show a table's columns, features, partitioning and metadata location."""
    info = open_lake().ref(ref).table(name).info()
    show(as_json, info, f"{info}\nmetadata: {info.metadata_location}")


@table.command()
@click.argument("name")
@click.argument("file")
@ref_and_json
def export(name: str, file: str, ref: str, as_json: bool) -> None:
    """Write a table's exact values to a .parquet, .csv or .jsonl file."""
    lake = open_lake()
    pinned = lake.ref(lake.ref(ref).commit)
    source = pinned.table(name)
    rows = source.export(file)
    done = {"table": source.name, "rows": rows, "file": file, "commit": pinned.name}
    show(as_json, done, f"Exported {counted(rows, 'row')} to {file} (commit {short(pinned.name)}).")


@table.command("add-columns")
@click.argument("name")
@click.argument("definitions", nargs=-1, metavar="[COLUMN=EXPRESSION]...")
@click.option("--join", metavar="SQL", help="Tables for the expressions: 'LEFT JOIN t ON ...'.")
@click.option("--from", "file", metavar="FILE", help="Take the values from a file instead.")
@click.option("--on", multiple=True, metavar="COL", help="The key by which FILE is joined.")
@click.option("--replace", is_flag=True, help="Define features of the same names anew.")
@ref_and_json
def add_columns(
    name: str,
    definitions: tuple[str, ...],
    file: str | None,
    on: tuple[str, ...],
    ref: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Add features, such as 'tip_rate = tip / fare'."""
    parts = [definition.partition("=") for definition in definitions]
    expressions = {column.strip(): text.strip() for column, _, text in parts}
    if bool(definitions) == bool(file) or bool(file) != bool(on) or not all(expressions.values()):
        raise click.UsageError("Give COLUMN=EXPRESSION, or --from FILE with --on COL.")
    if len(expressions) < len(parts):
        raise click.UsageError("A column is defined twice.")
    target = open_branch(ref).table(name)
    written = target.add_columns(file or expressions, on=on or None, **options)
    _report(as_json, written, "Computed features for {rows} of {table}")


@table.command()
@click.argument("name")
@click.option(
    "--rebuild",
    is_flag=True,
    help="Run the query that made the table again instead, after those of its stale ancestors.",
)
@ref_and_json
def refresh(name: str, rebuild: bool, ref: str, as_json: bool) -> None:
    """Compute stale features, and those with windows or joins, again."""
    target = open_branch(ref).table(name)
    if rebuild:
        _report(as_json, target.rebuild(), "Rebuilt {table} with {rows}")
    else:
        _report(as_json, target.refresh_features(), "Refreshed features for {rows} of {table}")


@table.command()
@click.argument("name")
@click.option("--where", required=True, metavar="CONDITION", help="An SQL condition on a row.")
@ref_and_json
def delete(name: str, where: str, ref: str, as_json: bool) -> None:
    """Delete the rows that meet a condition."""
    _report(as_json, open_branch(ref).table(name).delete(where), "Deleted {rows} from {table}")


@table.command()
@click.argument("name")
@click.option("--add", nargs=2, multiple=True, metavar="COL TYPE", help="Add an empty column.")
@click.option("--rename", nargs=2, multiple=True, metavar="OLD NEW", help="Rename a column.")
@click.option("--widen", nargs=2, multiple=True, metavar="COL TYPE", help="Widen a column's type.")
@click.option("--drop", multiple=True, metavar="COL", help="Drop a column or a feature.")
@ref_and_json
def alter(
    name: str,
    add: tuple[tuple[str, str], ...],
    rename: tuple[tuple[str, str], ...],
    widen: tuple[tuple[str, str], ...],
    drop: tuple[str, ...],
    ref: str,
    as_json: bool,
) -> None:
    """Drop, rename, widen and add columns, in that order and in one commit."""
    if not (add or rename or widen or drop):
        raise click.UsageError("Give --add, --rename, --widen or --drop.")
    branch = open_branch(ref)
    target = branch.table(name)
    with branch.transaction(f"Change the columns of {target.name}"):
        if drop:
            target.drop_columns(*drop)
        for change, pairs in (
            (target.rename_column, rename),
            (target.widen_column, widen),
            (target.add_empty_column, add),
        ):
            for pair in pairs:
                change(*pair)
    info = target.info()
    show(as_json, info, str(info))


@table.command()
@click.argument("name")
@click.argument("terms", nargs=-1, metavar="[TERM]...")
@click.option("--none", is_flag=True, help="Stop partitioning.")
@ref_and_json
def partition(name: str, terms: tuple[str, ...], none: bool, ref: str, as_json: bool) -> None:
    """Partition new files by terms such as 'day(pickup)'."""
    if bool(terms) == none:
        raise click.UsageError("Give the terms, or --none.")
    written = open_branch(ref).table(name).partition_by(*terms)
    _report(as_json, written, "Set how new files of {table} are partitioned")


@table.command()
@click.argument("name")
@ref_and_json
def compact(name: str, ref: str, as_json: bool) -> None:
    """Rewrite small files, files with deletes, and those of an earlier partitioning."""
    _report(as_json, open_branch(ref).table(name).compact(), "Compacted {rows} of {table}")


@table.command()
@click.argument("name")
@click.argument("new_name")
@ref_and_json
def rename(name: str, new_name: str, ref: str, as_json: bool) -> None:
    """Give a table another name on one branch."""
    commit = open_branch(ref).rename_table(name, new_name)
    text = f"Renamed {name} to {new_name} (commit {short(commit)})."
    show(as_json, {"table": new_name, "commit": commit}, text)


@table.command()
@click.argument("name")
@ref_and_json
def drop(name: str, ref: str, as_json: bool) -> None:
    """Remove a table from one branch. Other refs and earlier commits keep it."""
    commit = open_branch(ref).drop_table(name)
    show(as_json, {"table": name, "commit": commit}, f"Dropped {name} (commit {short(commit)}).")


def _report(as_json: bool, written: "Written", template: str) -> None:
    for line in (*(f"Read {detected}" for detected in written.detected), *written.notes):
        click.echo(printable(line), err=True)
    done = template.format(rows=counted(written.rows, "row"), table=written.table)
    show(as_json, written, f"{done} (commit {short(written.commit)}).")


COMMANDS = [table]
