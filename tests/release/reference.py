"""The pages of docs/reference that are written from the code.

Run `make reference` to rewrite them, and to extend surface.txt.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import click

from release.surface import (
    SNAPSHOT,
    commands,
    is_made_by_users,
    json_fields,
    lines,
    members,
    openapi,
    operations,
    parameters,
    python_names,
)

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"
MADE = "<!-- Written from the code by `make reference`. -->"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def summary(thing):
    text = inspect.getdoc(thing) or ""
    return "" if re.match(r"\w+\(", text) else cell(text.partition("\n\n")[0])


def cli_page():
    yield "# Command line\n"
    yield "Options follow the command. `--json` prints one JSON document on stdout; progress"
    yield "goes to stderr. The exit code is 0 when done, 1 when refused or failed in part, and 2"
    yield "for bad usage."
    for path, command in commands():
        if isinstance(command, click.Group) and not command.params:
            continue
        context = click.Context(command, info_name=path)
        usage = " ".join([path, *command.collect_usage_pieces(context)[1:]])
        yield f"\n## `{usage}`\n\n{inspect.cleandoc(command.help).replace(chr(8), '')}"
        options = [
            p.get_help_record(context) for p in command.params if isinstance(p, click.Option)
        ]
        if options := [option for option in options if option and option[0] != "--json"]:
            yield "\n| option | |\n|---|---|"
            yield from (f"| `{cell(flags)}` | {cell(text)} |" for flags, text in options)


def rest_page():
    yield "# REST\n"
    yield "Everything under `/v1` and `/iceberg` needs `Authorization: Bearer TOKEN`. Errors are"
    yield "RFC 9457 problem documents, except on the Iceberg and OpenAI routes, which keep their"
    yield "own forms. A running lake shows the full schemas at `/docs`, with those of `/v1/rpc/…`,"
    yield "which the Python library calls. `/mcp` is for [agents](../agents.md)."
    document, tag = openapi(), None
    for route, operation in sorted(
        operations(document), key=lambda item: item[1].get("tags", [""])
    ):
        if "/v1/rpc/" in route:
            continue
        if tag != (tag := operation.get("tags", ["other"])[0]):
            yield f"\n## {tag.capitalize()}\n\n| route | takes | |\n|---|---|---|"
        takes = [f"?{p['name']}" for p in operation.get("parameters", []) if p["in"] == "query"]
        takes += [
            f for f in json_fields(document, operation.get("requestBody", {})) if "." not in f
        ]
        what = operation.get("description", operation["summary"]).partition("\n\n")[0]
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(takes))
        yield f"| `{route}` | {names} | {cell(what)} |"


def python_page():
    def signature(function):
        bare = [p.replace(annotation=p.empty) for p in parameters(function)]
        return cell(re.sub(r"<[^>]*>+", "…", str(inspect.Signature(bare))).replace("Ellipsis", "…"))

    yield "# Python\n"
    yield "The public names: those that `corrie` and `corrie_pipelines` export, then the classes"
    yield "of their results, whose fields and methods are public too. Any other module path is"
    yield "private. In a notebook, `?` shows more."
    for name, thing in python_names():
        is_called = not inspect.isclass(thing) or is_made_by_users(name, thing)
        yield f"\n## {name}\n"
        if is_called:
            yield f"`{thing.__name__}{signature(thing)}`\n"
        base = thing.__bases__[0] if inspect.isclass(thing) else object
        inherits = base.__module__.startswith("corrie")
        yield f"{summary(thing)}{f' Extends `{base.__name__}`.' if inherits else ''}".strip()
        if dataclasses.is_dataclass(thing) and not is_called:
            names = (f"`{f.name}`" for f in dataclasses.fields(thing) if f.name[0] != "_")
            yield f"\nFields: {', '.join(names)}."
        own = [m for m in members(thing) if m[0] in vars(thing)] if inspect.isclass(thing) else []
        if own:
            yield "\n| | |\n|---|---|"
        for member, function, is_method in own:
            yield f"| `{member}{signature(function) if is_method else ''}` | {summary(function)} |"


def pages():
    made = {"cli.md": cli_page, "rest.md": rest_page, "python.md": python_page}
    return {REFERENCE / name: "\n".join([MADE, *page()]) + "\n" for name, page in made.items()}


if __name__ == "__main__":
    promised = set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()
    SNAPSHOT.write_text("\n".join(sorted(promised | set(lines()))) + "\n")
    for file, text in pages().items():
        file.write_text(text)
