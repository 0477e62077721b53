"""The options that override what an import detects."""

import functools
from typing import Any

import click

from corrie_services.cli.options import Command, stacked


def _types(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("give COLUMN=TYPE, such as zip=string", context)
    return dict(pair.rsplit("=", 1) for pair in pairs)


_COUNT = click.IntRange(min=0)
# By the name that ReadOptions has for each, which also checks their values.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "format": ("--format", {"help": "csv, tsv, json, jsonl, parquet, avro, xlsx, arrow or orc."}),
    "encoding": ("--encoding", {"help": "Of a text file, such as cp1252."}),
    "delimiter": ("--delimiter", {"help": "One character, or tab or space."}),
    "quote": ("--quote", {"help": "The character around fields, or none."}),
    "escape": ("--escape", {"help": "What comes before a quote inside quotes."}),
    "trim": ("--trim/--no-trim", {"help": "Drop the spaces around unquoted fields (default)."}),
    "header": ("--header/--no-header", {"help": "Whether the first row holds the names."}),
    "columns": ("--columns", {"metavar": "A,B,...", "help": "Names for the file's columns."}),
    "skip_rows": ("--skip-rows", {"type": _COUNT, "help": "Lines above the header."}),
    "skip_after_header": ("--skip-after-header", {"type": _COUNT, "help": "Rows above the data."}),
    "skip_footer": ("--skip-footer", {"type": _COUNT, "help": "Rows below the data."}),
    "decimal": ("--decimal", {"help": "The decimal mark: . or ,"}),
    "date_format": ("--date-format", {"help": "day-first, month-first, or such as %d/%m/%Y."}),
    "time_zone": ("--time-zone", {"help": "Of times without one, for a timestamptz column."}),
    "null": ("--null", {"multiple": True, "help": "A text that means NULL. Repeatable."}),
    "types": (
        "--type",
        {
            "multiple": True,
            "callback": _types,
            "metavar": "COLUMN=TYPE",
            "help": "Such as zip=string or price=decimal(10,2). Repeatable.",
        },
    ),
    "sheet": ("--sheet", {"help": "A sheet's name, or its number from 1."}),
    "records": ("--records", {"metavar": "KEY", "help": "Where a JSON document has its rows."}),
    "file_column": ("--file-column", {"metavar": "COL", "help": "Record each row's file in it."}),
}


def file_options(command: Command) -> Command:
    """Add the options. The command gets those given as `reading`, keywords for ReadOptions."""

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        values = {name: kwargs.pop(name) for name in _OPTIONS}
        reading = {name: value for name, value in values.items() if value not in (None, (), {})}
        return command(*args, reading=reading, **kwargs)

    options = (click.option(flag, name, default=None, **s) for name, (flag, s) in _OPTIONS.items())
    return stacked(*options)(gathered)
