"""Opens all that an import names, as parts: files, and data that is in Python."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.formats.options import ReadOptions
from corrie.formats.origin import Origin
from corrie.formats.parts import Part
from corrie.formats.readers.frames import open_frames
from corrie.formats.readers.registry import open_file
from corrie.formats.sources import Finder
from corrie.host.wording import counted

# A path, folder, glob or URL; Arrow data or a data frame; or a list or an iterator of these.
Importable: TypeAlias = Any
Choose: TypeAlias = Callable[[Sequence[Origin]], Sequence[Origin]]


def open_parts(
    source: Importable,
    options: ReadOptions,
    known: list[str],
    checkout: Checkout | None,
    choose: Choose,
    scratch: Path,
) -> list[Part]:
    """`known` are the columns of the table. `choose` is told of the files before any is read."""
    finder = Finder(scratch, checkout, any_name=options.format is not None)
    items: list[Any] = []
    for one in _each(source):
        with _faults_named(one, scratch):
            items += finder.find(os.fsdecode(one)) if is_path(one) else [one]
    files = [item for item in items if isinstance(item, Origin)]
    with _faults_named("A file", scratch):
        chosen = set(choose(files) if files else ())
    parts, seen = [], set()
    for item in items:
        if not isinstance(item, Origin):
            parts += open_frames(item, scratch)
        elif item in chosen:
            with _faults_named(item.name, scratch):
                for file in finder.open(item):
                    parts.append(open_file(file, options, known, scratch))
                    parts[-1].location = item.location or item.name
                    if file.name in seen:
                        parts[-1].warnings["twice"] = f"{file.name} is named twice, and read twice."
                    seen.add(file.name)
    if not parts:
        raise InvalidInputError("There is nothing to import. Give a file or some rows.")
    if finder.skipped:
        parts[0].warnings["skipped"] = (
            f"Skipped {counted(len(finder.skipped), 'file')} of no known format, such as "
            f"{finder.skipped[0]}."
        )
    return parts


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _each(source: Importable) -> Sequence[Any]:
    if isinstance(source, Iterator) and not hasattr(source, "__arrow_c_stream__"):
        first = list(islice(source, 1))
        return [*first, *source] if any(map(is_path, first)) else [chain(first, source)]
    several = isinstance(source, list | tuple) and not any(isinstance(s, dict) for s in source)
    return source if several else [source]


@contextmanager
def _faults_named(name: object, scratch: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = f" Copies go to {scratch.parent}: set TMPDIR." * (error.errno == errno.ENOSPC)
        raise InvalidInputError(f"{name} cannot be read: {error}.{full}") from error
