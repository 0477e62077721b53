"""The options that narrow a search or a question to some documents."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _metadata(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """A value such as 2024 matches both that text and that number."""
    wanted: dict[str, list[Any]] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE.")
        try:
            value = json.loads(text)
        except ValueError:
            value = None
        wanted.setdefault(name, []).extend(
            [text, value] if isinstance(value, int | float) else [text]
        )
    return wanted


_OPTIONS = (
    click.option("--path", multiple=True, metavar="GLOB", help="Only documents at these paths."),
    click.option("--type", multiple=True, metavar="TYPE", help="Only these types, such as pdf."),
    click.option("--since", metavar="DATE", help="Only documents modified then or later."),
    click.option("--until", metavar="DATE", help="Only documents modified then or earlier."),
    click.option(
        "--metadata",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_metadata,
        help="Only documents with this metadata.",
    ),
)


def filter_options(command: F) -> F:
    """Adds the options that `to_filter` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def to_filter(since: str | None, until: str | None, **conditions: Any) -> dict[str, Any]:
    conditions["modified"] = {name: day for name, day in (("gte", since), ("lte", until)) if day}
    return {name: value for name, value in conditions.items() if value}
