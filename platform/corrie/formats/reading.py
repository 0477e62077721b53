"""`read`, the importer's entry point: any number of files as one stream with one schema."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from corrie.errors import InvalidInputError, LimitError
from corrie.formats.inference import MEND, Column
from corrie.formats.layout import name_key
from corrie.formats.opening import Choose, Importable, open_parts
from corrie.formats.options import ReadOptions, type_name
from corrie.formats.parts import Block, Part, ahead, has_mark, numbered, sized_by_values
from corrie.formats.schema_inference import SchemaInference
from corrie.formats.settling import keep_meaning, settle
from corrie.formats.values import room
from corrie.formats.values.casts import Losses, holdable, is_text, widen
from corrie.formats.values.cells import MISFITS, Misfit, first_misfit
from corrie.host.progress import progress
from corrie.host.wording import counted, shown

if TYPE_CHECKING:
    from corrie.connections.checkout import Checkout

Batches: TypeAlias = Iterator[pa.RecordBatch]


class NarrowColumnError(InvalidInputError):
    """A value does not fit the table's column, and would if its field at `path` were `wider`."""

    def __init__(self, fault: str, path: str, wider: str) -> None:
        super().__init__(fault + MEND)
        self.fault, self.path, self.wider = fault, path, wider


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
    grow: bool = False,
    checkout: "Checkout | None" = None,
    choose: Choose = list,
) -> Iterator["Reading"]:
    """Open a source, and find types that fit all of it.

    `schema` is that of the table which the rows are for. Its columns are matched by name and
    keep their types, which with `grow` gain the source's new nested fields. `checkout` reads URLs
    with the caller's rights, and `choose` picks among the files.
    """
    options, table = options or ReadOptions(), schema or pa.schema([])
    with TemporaryDirectory(prefix="corrie-import-") as scratch, ThreadPoolExecutor(1) as thread:
        try:
            parts = open_parts(source, options, table.names, checkout, choose, Path(scratch))
            yield Reading(parts, options, table, grow, thread)
        except MemoryError as error:
            raise LimitError(
                "The input needs more memory than there is. Split it, or write it in smaller rows."
            ) from error


@contextmanager
def read_result(
    schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]
) -> Iterator["Reading"]:
    """As `read`, for a query's rows. `batches` can give them again, so no copy is kept."""
    part = Part("the result", schema, lambda: numbered(batches(), "the result"))
    with ThreadPoolExecutor(1) as thread:
        yield Reading([part], ReadOptions(), pa.schema([]), False, thread)


def conform(table: pa.Table) -> pa.Table:
    """The same data in types that Iceberg can hold."""
    with read(table) as reading:
        return pa.Table.from_batches(reading.batches(), reading.schema)


class Reading:
    """An opened import: its schema, its rows, and what was detected on the way.

    Attributes:
        schema: The source's columns: first those that the table has, in its order and with its
            names and types, then the others.
        filter: What `batches` passes the rows through.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        options: ReadOptions,
        table: pa.Schema,
        grow: bool,
        thread: Executor,
    ) -> None:
        self._parts, self._options, self._grow, self._thread = parts, options, grow, thread
        self._table = table
        self.filter: Callable[[Batches], Batches] = iter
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
        self._file_column = options.file_column and self._name_for_files(options.file_column)
        if self._file_column:
            self.schema = self.schema.append(pa.field(self._file_column, pa.string()))

    def for_table(self, table: pa.Schema | None) -> "Reading":
        """The same source, for a table of another schema."""
        return Reading(self._parts, self._options, table or pa.schema([]), self._grow, self._thread)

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
        return self.filter(block.batch for _, block in self._blocks())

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
        if field.name == self._file_column:
            array = pa.repeat(pa.scalar(part.location, field.type), len(block.batch))
        elif column is None:
            array = pa.nulls(len(block.batch), field.type)
        else:
            cells = block.batch.column(column.index)
            try:
                array = column.convert(cells, field.type, self._losses[field.name])
            except MISFITS as error:
                at = first_misfit(cells, lambda some: column.convert(some, field.type, Losses()))
                misfit = column.misfit(cells[at], block.positions[at], field.type, error)
                if field.name in self._table.names:
                    misfit = _too_narrow(column, cells[at : at + 1], field.type, misfit)
                raise misfit from error
        if field.name in self._required and array.null_count:
            where = part.where(block.positions[array.is_null().index(True).as_py()], field.name)
            raise InvalidInputError(f"{where}: the value is missing, and the table requires one.")
        return array

    def _type(self, name: str) -> pa.DataType:
        columns = self._by_name[name]
        target = columns[0].target
        if target is not None and not (self._grow and pa.types.is_nested(target)):
            return target
        try:
            found = [holdable(column.type, final=False) for column in columns]
        except Misfit as error:
            raise InvalidInputError(f"Column {name!r}: {error}. Convert or drop it.") from error
        found = [
            room.roomy(kind) if has_mark(c.part.schema.field(c.index), sized_by_values) else kind
            for kind, c in zip(found, columns, strict=True)
        ]
        if target is not None:
            return room.grown(target, reduce(widen, found))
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

    def _name_for_files(self, name: str) -> str:
        if any(part.location is None for part in self._parts):
            raise InvalidInputError("--file-column is for files.")
        if name_key(name) in map(name_key, self._by_name):
            raise InvalidInputError(f"The input has a column {name!r}. Give --file-column another.")
        return next((n for n in self._table.names if name_key(n) == name_key(name)), name)

    def _absences(self) -> Iterator[str]:
        for name, columns in self._by_name.items():
            lacking = [p for p, c in zip(self._parts, self._columns, strict=True) if name not in c]
            if lacking:
                yield (
                    f"Column {name!r} is in {columns[0].part.name}, but is NULL for "
                    f"{counted(len(lacking), 'file')} without it, such as {lacking[0].name}."
                )


def _too_narrow(
    column: Column, cell: pa.Array, to: pa.DataType, misfit: InvalidInputError
) -> InvalidInputError:
    """The error for a cell, with the least widening that would hold it, if there is one."""
    for path, wider, whole in room.widenings(to):
        with suppress(*MISFITS):
            column.convert(cell, whole, losses := Losses())
            if not +losses:
                fault = str(misfit).removesuffix(MEND)
                return NarrowColumnError(fault, ".".join((column.name, *path)), type_name(wider))
    return misfit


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
