"""The YAML or TOML block at the top of a Markdown page: its title, date and metadata."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml

from corrie_pipelines.documents.extraction import dates
from corrie_pipelines.documents.extraction.blocks import Extracted, clean

_BLOCK = re.compile(
    r"\A\s*(?:---[ \t]*\n(?P<yaml>(?:(?:#.*)?\n)*?(?:[\w\"'][\w \"'.-]*:.*\n(?:.*\n)*?)??)"
    r"(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>(?:.*\n)*?)\+\+\+)[ \t]*(?:\n|\Z)"
)
# The last change counts before the first publication.
_DATES = ("last_modified_at", "lastmod", "last_updated", "last_update.date", "updated", "modified")
_EMPHASIS = re.compile(r"<(em|i|b|strong|code)>([^<>]*)</\1>")
_MOST_BYTES = 16_384
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{0,5}[1-9])?")


def split(text: str) -> tuple[Extracted, str]:
    """What the front matter says of a page, and the text below it."""
    block = _BLOCK.match(text)
    if not block:
        return Extracted("md", ()), text
    try:
        if block["toml"] is None:
            spaced = block["yaml"].replace(":\xa0", ": ")  # As pasted from a web page.
            given = _from_yaml(yaml.compose(spaced, yaml.BaseLoader))
        else:
            given = _from_toml(tomllib.loads(block["toml"]))
        fields = dict(given)
    except (yaml.YAMLError, tomllib.TOMLDecodeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 2}: {getattr(error, 'problem', '')}" if mark else str(error)
        warning = f"Its front matter cannot be read ({cause}), so it was kept as text."
        return Extracted("md", (), warnings=(warning,)), text
    return _described(fields), text[block.end() :]


def _described(fields: dict[str, Any]) -> Extracted:
    named = {name.lower(): value for name, value in fields.items()}
    warnings, date = [], None
    if key := next((key for key in (*_DATES, "date") if key in named), None):
        date = dates.parse(str(named[key]))
        if date is None:
            warnings.append(
                f"Its {key}, {str(named[key])[:80]!r}, is no clear date, so the file's time is "
                "used. Write it like 2025-03-31."
            )
    if len(json.dumps(fields)) > _MOST_BYTES:
        warnings.append(f"Its front matter is past {_MOST_BYTES:,} bytes: filters do not see it.")
        fields = {}
    title = _EMPHASIS.sub(r"\2", str(named.get("title", "")))
    return Extracted("md", (), title, tuple(warnings), date, fields)


def _from_yaml(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Read from the syntax tree: YAML's own types would make `NO` false and `3.10` 3.1."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(key, yaml.ScalarNode):
            continue
        name = prefix + clean(key.value)
        if isinstance(value, yaml.SequenceNode):
            yield name, [_scalar(item) for item in value.value if isinstance(item, yaml.ScalarNode)]
        elif isinstance(value, yaml.ScalarNode) and value.value:
            yield name, _scalar(value)
        elif not prefix:  # One level, so that aliases cannot multiply the work.
            yield from _from_yaml(value, f"{name}.")


def _scalar(node: Any) -> Any:
    text = clean(node.value).strip()
    is_typed = not node.style and (text.lower() in ("true", "false") or _NUMBER.fullmatch(text))
    return json.loads(text.lower()) if is_typed else text


def _from_toml(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    def scalar(value: Any) -> Any:
        is_typed = isinstance(value, int) or (type(value) is float and _NUMBER.match(str(value)))
        return value if is_typed else clean(str(value))

    for key, value in table.items():
        name = prefix + clean(key)
        if isinstance(value, list):
            yield name, [scalar(item) for item in value if not isinstance(item, list | dict)]
        elif not isinstance(value, dict):
            yield name, scalar(value)
        elif not prefix:
            yield from _from_toml(value, f"{name}.")
