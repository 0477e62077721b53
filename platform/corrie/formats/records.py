"""Reads a table row by row for Corrie's own use, as label files and question files are read."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from corrie.errors import InvalidInputError
from corrie.formats.opening import Importable
from corrie.formats.options import RecordOptions
from corrie.formats.reading import read
from corrie.host.progress import notice

if TYPE_CHECKING:
    from corrie.connections.checkout import Checkout


def read_records(
    source: Importable, checkout: "Checkout | None" = None, **options: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row by column name, after its place, such as `labels.csv line 3`. Prints warnings.

    `options` are those of `RecordOptions`.
    """
    try:
        with read(source, RecordOptions(**options), checkout=checkout) as reading:
            yield from reading.rows()
    except InvalidInputError as error:
        raise InvalidInputError(_for_records(str(error))) from error
    for warning in reading.warnings:
        notice(f"Warning: {_for_records(warning)}")


def _for_records(message: str) -> str:
    if re.search(r"[Pp]ass --\w", message):
        return f"{message} (Only a table import has these options: here, change the file.)"
    return message
