"""`corrie branch`, `tag`, `log` and `revert`."""

from typing import TYPE_CHECKING, Any

import click

from corrie_services.cli.options import dry_run_option, json_option, open_lake, ref_option
from corrie_services.cli.output import columns, short, show

if TYPE_CHECKING:
    from corrie.versioning.changes import Merged


def _sides(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    sides = {name: side for name, _, side in (text.rpartition("=") for text in given)}
    if "" in sides or not set(sides.values()) <= {"source", "target"}:
        raise click.BadParameter("write ENTRY=source or ENTRY=target")
    return sides


def _conflict_options(command: Any) -> Any:
    sides: dict[str, Any] = {"multiple": True, "callback": _sides}
    options = [
        click.option(
            "--keep",
            metavar="ENTRY=source|target",
            help="Settle an entry that both sides changed.",
            **sides,
        ),
        click.option(
            "--keep-rows",
            metavar="TABLE=source|target",
            help="Settle only the rows that both sides changed. KIND:NAME is for other entries.",
            **sides,
        ),
        click.option("--key", multiple=True, metavar="COLUMN", help="Match those rows by this."),
        click.option("--recompute", is_flag=True, help="Compute SQL features on the merged rows."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


_from_option = click.option(
    "--from", "--ref", "source", default="main", metavar="REF", show_default=True
)


@click.group()
def branch() -> None:
    """Create, compare, merge and protect branches."""


@branch.command("create")
@click.argument("name")
@_from_option
@json_option
def create_branch(name: str, source: str, as_json: bool) -> None:
    """Start a branch at any ref. It copies nothing."""
    commit = open_lake().create_branch(name, source).commit
    show(as_json, {"name": name, "commit": commit}, f"Created {name} at {short(commit)}.")


@branch.command("list")
@json_option
def list_branches(as_json: bool) -> None:
    """List the branches."""
    found = [ref for ref in open_lake().refs() if ref.kind == "branch"]
    rows = [(r.name, short(r.commit), r.created_by, "protected" * r.protected) for r in found]
    show(as_json, {"branches": found}, columns(["branch", "commit", "created by", ""], rows))


@branch.command()
@click.argument("name")
@click.option("--against", default="main", metavar="REF", show_default=True)
@click.option("--key", multiple=True, metavar="COLUMN", help="Show changed rows, matched by this.")
@click.option("--limit", default=20, show_default=True, help="Rows to show for each table.")
@json_option
def diff(name: str, against: str, key: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show what a ref changed since it parted from another."""
    changes = open_lake().ref(name).diff(against, key=key, limit=limit)
    show(as_json, changes, f"{changes}\n{name} is at {short(changes.commit)}.")


@branch.command()
@click.argument("name")
@click.option("--into", default="main", metavar="BRANCH", show_default=True)
@_conflict_options
@click.option("--expect", metavar="COMMIT", help="Refuse unless NAME is still at this commit.")
@click.option("--expect-target", metavar="COMMIT", help="The same for the branch merged into.")
@click.option("--message", "-m")
@dry_run_option
@json_option
def merge(name: str, into: str, as_json: bool, **options: Any) -> None:
    """Merge a branch: all of it, or on a conflict nothing."""
    merged = open_lake().branch(name).merge(into, **options)
    _report(merged, "Would merge" if merged.dry_run else "Merged", into, as_json)


@branch.command("delete")
@click.argument("name")
@json_option
def delete_branch(name: str, as_json: bool) -> None:
    """Delete a branch. It can be restored until `corrie gc`."""
    head = open_lake().branch(name).delete()
    text = f"Deleted {name}. To restore it: corrie branch create {name} --from {short(head)}"
    show(as_json, {"name": name, "commit": head}, text)


@branch.command()
@click.argument("name")
@click.option(
    "--check",
    "checks",
    multiple=True,
    metavar="SQL",
    help="Must return no rows, or true, on the result of each merge.",
)
@json_option
def protect(name: str, checks: tuple[str, ...], as_json: bool) -> None:
    """Let a branch change only by merges that pass its checks."""
    open_lake().branch(name).protect(checks)
    text = f"{name} now changes only by merge, with {len(checks)} check(s)."
    show(as_json, {"name": name, "protected": True, "checks": checks}, text)


@branch.command()
@click.argument("name")
@json_option
def unprotect(name: str, as_json: bool) -> None:
    """Let writers commit to a branch directly again."""
    open_lake().branch(name).unprotect()
    show(as_json, {"name": name, "protected": False}, f"{name} is no longer protected.")


@click.group()
def tag() -> None:
    """Name a commit for good."""


@tag.command("create")
@click.argument("name")
@_from_option
@json_option
def create_tag(name: str, source: str, as_json: bool) -> None:
    """Tag the tables, corpora and datasets of a ref as they are now."""
    commit = open_lake().create_tag(name, source).commit
    show(as_json, {"name": name, "commit": commit}, f"Tagged {short(commit)} as {name}.")


@tag.command("list")
@json_option
def list_tags(as_json: bool) -> None:
    """List the tags."""
    found = [ref for ref in open_lake().refs() if ref.kind == "tag"]
    rows = [(ref.name, short(ref.commit), ref.created_by) for ref in found]
    show(as_json, {"tags": found}, columns(["tag", "commit", "created by"], rows))


@tag.command("delete")
@click.argument("name")
@json_option
def delete_tag(name: str, as_json: bool) -> None:
    """Delete a tag. Its commit may then expire."""
    commit = open_lake().delete_tag(name)
    show(as_json, {"name": name, "commit": commit}, f"Deleted {name}, at {short(commit)}.")


@click.command()
@ref_option
@click.option("--limit", "-n", default=50, show_default=True)
@json_option
def log(ref: str, limit: int, as_json: bool) -> None:
    """List a ref's commits, newest first."""
    commits = open_lake().ref(ref).log(limit)
    rows = [(short(c.id), f"{c.time:%Y-%m-%d %H:%M:%S}", c.author, c.message) for c in commits]
    show(as_json, {"commits": commits}, columns(["commit", "UTC", "author", "message"], rows))


@click.command()
@click.argument("commit")
@ref_option
@_conflict_options
@json_option
def revert(commit: str, ref: str, as_json: bool, **options: Any) -> None:
    """Undo one commit with a new one."""
    _report(open_lake().branch(ref).revert(commit, **options), "Reverted", ref, as_json)


def _report(result: "Merged", verb: str, branch: str, as_json: bool) -> None:
    names = ", ".join(map(str, result.entries))
    text = f"{verb} {names}." if names else "Nothing to change."
    show(as_json, result, f"{text} {branch} is at {short(result.commit)}.")


COMMANDS = [branch, tag, log, revert]
