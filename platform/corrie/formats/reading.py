"""`read`, the importer's entry point: any number of files as one stream with one schema."""

import errno
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from corrie.errors import InvalidInputError, LimitError
from corrie.formats.inference import Column
from corrie.formats.layout import name_key
from corrie.formats.options import ReadOptions
from corrie.formats.parts import Block, Part, ahead
from corrie.formats.readers.columnar import open_frame
from corrie.formats.readers.registry import open_file
from corrie.formats.schema_inference import SchemaInference
from corrie.formats.settling import keep_meaning, settle
from corrie.formats.sources import Finder
from corrie.formats.values.casts import Losses, holdable, is_text, widen
from corrie.formats.values.cells import MISFITS, Misfit, first_misfit
from corrie.formats.wording import counted, shown
from corrie.host.progress import progress

if TYPE_CHECKING:
    from corrie.connections.checkout import Checkout

# A path, folder, glob or s3:// URL; Arrow data or a data frame; or a list of these.
Importable: TypeAlias = Any


@dataclass(frozen=True)
class Detected:
    """How some files were read: their format, encoding, delimiter and so on."""

    files: tuple[str, ...]
    findings: dict[str, str]

    def __str__(self) -> str:
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        findings = "; ".join(f"{topic}: {value}" for topic, value in self.findings.items())
        return f"{self.files[0]}{more} ({findings})"


@contextmanager
def read(
    source: Importable,
    options: ReadOptions | None = None,
    *,
    schema: pa.Schema | None = None,
    checkout: "Checkout | None" = None,
) -> Iterator["Reading"]:
    """Open a source, and find types that fit all of it.

    `schema` is that of the table which the rows are for. Its columns are matched by name and
    keep their types. `checkout` reads URLs with the caller's rights.
    """
    options, table = options or ReadOptions(), schema or pa.schema([])
    with TemporaryDirectory(prefix="corrie-import-") as scratch, ThreadPoolExecutor(1) as thread:
        try:
            parts = _open(source, options, table.names, checkout, Path(scratch))
            yield Reading(parts, options, table, thread)
        except MemoryError as error:
            raise LimitError(
                "The input needs more memory than there is. Split it, or write it in smaller rows."
            ) from error


def _open(
    source: Importable,
    options: ReadOptions,
    known: list[str],
    checkout: "Checkout | None",
    scratch: Path,
) -> list[Part]:
    several = isinstance(source, list | tuple) and not any(isinstance(s, dict) for s in source)
    finder = Finder(scratch, checkout, any_name=options.format is not None)
    parts, seen = [], set()
    for one in source if several else [source]:
        if not isinstance(one, str | os.PathLike):
            parts.append(open_frame(one, scratch))
            continue
        try:
            for file in finder.files(os.fsdecode(one)):
                parts.append(open_file(file, options, known, scratch))
                if file.name in seen:
                    parts[-1].warnings["twice"] = f"{file.name} is named twice, and read twice."
                seen.add(file.name)
        except OSError as error:
            full = f" Copies go to {scratch.parent}: set TMPDIR." * (error.errno == errno.ENOSPC)
            raise InvalidInputError(f"{one} cannot be read: {error}.{full}") from error
    if not parts:
        raise InvalidInputError("There is nothing to import. Give a file or some rows.")
    if finder.skipped:
        parts[0].warnings["skipped"] = (
            f"Skipped {counted(len(finder.skipped), 'file')} of no known format, such as "
            f"{finder.skipped[0]}."
        )
    return parts


def conform(table: pa.Table) -> pa.Table:
    """The same data in types that Iceberg can hold."""
    with read(table) as reading:
        return pa.Table.from_batches(reading.batches(), reading.schema)


class Reading:
    """An opened import: its schema, its rows, and what was detected on the way.

    Attributes:
        schema: The source's columns: first those that the table has, in its order and with its
            names and types, then the others.
    """

    def __init__(
        self, parts: Sequence[Part], options: ReadOptions, table: pa.Schema, thread: Executor
    ) -> None:
        self._parts, self._thread = parts, thread
        self._required = {field.name for field in table if not field.nullable}
        self._losses: dict[str, Losses] = defaultdict(Losses)
        with progress("Rows checked") as advance:
            self._columns = list(
                map(SchemaInference(options, table, thread, advance).columns, parts)
            )
        by_name: dict[str, list[Column]] = {name: [] for name in table.names}
        for columns in self._columns:
            for column in columns.values():
                by_name.setdefault(column.name, []).append(column)
        self._by_name = {name: columns for name, columns in by_name.items() if columns}
        for name in options.types:
            if name_key(name) not in map(name_key, self._by_name):
                raise InvalidInputError(
                    f"--type names {name!r}, but the columns are {', '.join(self._by_name)}."
                )
        if not self._by_name:
            raise InvalidInputError(f"There are no columns in {parts[0].name}.")
        self._notes = [*self._absences(), *filter(None, map(keep_meaning, self._by_name.values()))]
        settle([column for columns in self._by_name.values() for column in columns])
        self.schema = pa.schema([(name, self._type(name)) for name in self._by_name])
        for field in self.schema:
            self._notes += _notes(self._by_name[field.name], field.type)

    @property
    def detected(self) -> list[Detected]:
        """How the files were read, with those read alike together."""
        alike = defaultdict(list)
        for part in self._parts:
            if part.detected:
                alike[tuple(part.detected.items())].append(part.name)
        return [Detected(tuple(files), dict(findings)) for findings, files in alike.items()]

    @property
    def warnings(self) -> list[str]:
        """What was guessed, changed or lost. Complete once `batches` has run to its end."""
        by_topic = defaultdict(list)
        for part in self._parts:
            for topic, warning in part.warnings.items():
                by_topic[topic].append(warning)
        warnings = []
        for first, *others in by_topic.values():
            more = f"{first} Likewise in {len(others):,} more files."
            warnings += [more] if len(others) > 2 else [first, *others]
        warnings += self._notes
        for name, losses in self._losses.items():
            warnings += [
                f"Column {name!r}: {counted(n, 'value')} {x}." for x, n in (+losses).items()
            ]
        return warnings

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, a few megabytes at a time. Raises at a value that does not fit its column."""
        return (block.batch for _, block in self._blocks())

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row by column name, after its place in its file."""
        for part, block in self._blocks():
            yield from zip(map(part.where, block.positions), block.batch.to_pylist(), strict=True)

    def _blocks(self) -> Iterator[tuple[Part, Block]]:
        self._losses.clear()
        for part, columns in zip(self._parts, self._columns, strict=True):
            for block in ahead(part.blocks(), self._thread):
                arrays = [self._array(part, columns.get(f.name), f, block) for f in self.schema]
                yield part, Block(pa.record_batch(arrays, schema=self.schema), block.positions)

    def _array(self, part: Part, column: Column | None, field: pa.Field, block: Block) -> pa.Array:
        if column is None:
            array = pa.nulls(len(block.batch), field.type)
        else:
            cells = block.batch.column(column.index)
            try:
                array = column.convert(cells, field.type, self._losses[field.name])
            except MISFITS as error:
                at = first_misfit(cells, lambda some: column.convert(some, field.type, Losses()))
                raise column.misfit(cells[at], block.positions[at], field.type, error) from error
        if field.name in self._required and array.null_count:
            where = part.where(block.positions[array.is_null().index(True).as_py()], field.name)
            raise InvalidInputError(f"{where}: the value is missing, and the table requires one.")
        return array

    def _type(self, name: str) -> pa.DataType:
        columns = self._by_name[name]
        if columns[0].target is not None:
            return columns[0].target
        try:
            found = [holdable(column.type, final=False) for column in columns]
        except Misfit as error:
            raise InvalidInputError(f"Column {name!r}: {error}. Convert or drop it.") from error
        type_ = holdable(reduce(widen, found))
        kinds = {
            str(kind): column.part.name
            for kind, column in zip(found, columns, strict=True)
            if not pa.types.is_null(kind)
        }
        if is_text(type_) and len(kinds) > 1:
            listed = " but ".join(f"{kind} in {file}" for kind, file in kinds.items())
            self._notes.append(f"Column {name!r} is {listed}, so it is text.")
        return type_

    def _absences(self) -> Iterator[str]:
        for name, columns in self._by_name.items():
            lacking = [p for p, c in zip(self._parts, self._columns, strict=True) if name not in c]
            if lacking:
                yield (
                    f"Column {name!r} is in {columns[0].part.name}, but is NULL for "
                    f"{counted(len(lacking), 'file')} without it, such as {lacking[0].name}."
                )


def _notes(columns: Sequence[Column], type_: pa.DataType) -> Iterator[str]:
    """What to tell of a column's type, over all the files that have the column."""
    name = columns[0].name
    if is_text(type_):
        if all(column.target is None and pa.types.is_null(column.type) for column in columns):
            columns[0].part.detected[f"column {name!r}"] = "no values, so text"
        yield from [column.doubt for column in columns if column.doubt][:1]
        if all(column.quoted_numbers and column.filled for column in columns):
            yield (
                f"Column {name!r}: the file stores its numbers as text, so it is text. "
                f"For numbers, pass --type {name}=double or {name}=long."
            )
        for column in columns:
            if column.has_codes:
                column.part.detected[f"column {name!r}"] = "text, to keep leading zeros and signs"
        return
    markers = sum((column.markers for column in columns), Losses())
    del markers[""]
    if markers:
        listed = ", ".join(f"{shown(marker)} ({n:,})" for marker, n in markers.most_common(5))
        yield f"Column {name!r}: read {listed} as NULL. To choose what means NULL, pass --null."
    for column in columns:
        if odd := getattr(column.evidence, "odd", None):
            yield (
                f"Column {name!r}: read values such as {shown(odd)} as numbers. "
                f"To keep them as text, pass --type {name}=string."
            )
            break
    signs = {getattr(column.evidence, "currency", None) or "" for column in columns} - {""}
    if signs:
        yield (
            f"Column {name!r}: read the amounts as numbers, without {' and '.join(sorted(signs))}. "
            f"To keep them as text, pass --type {name}=string."
        )
    if any(getattr(column.evidence, "short_years", False) for column in columns):
        yield (
            f"Column {name!r}: read the last two digits of each date as a year from 1969 to 2068. "
            "If the year comes first, pass --date-format."
        )
