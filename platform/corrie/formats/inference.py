"""Type inference for one column of text, from all its values, and parsing into that type."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import InvalidInputError
from corrie.formats.options import ReadOptions, type_name
from corrie.formats.parts import BLOCK_CELLS, Part
from corrie.formats.values import dates, numbers
from corrie.formats.values.casts import Losses, cast, is_moment, is_number, is_text
from corrie.formats.values.cells import (
    MISFITS,
    MISSING,
    Misfit,
    all_match,
    first_misfit,
    matching,
    may_hold,
    nullify,
)
from corrie.formats.values.dates import DateFormat, Dates, Times
from corrie.formats.values.numbers import Numbers
from corrie.host.wording import shown

_MISSING = pa.array(sorted(MISSING))
# How databases write NULL in text, which no text is.
_DUMPED_NULL = "\\N"
_MOST_DISTINCT = 10_000
MEND = " Mend the value, or change the type."


@dataclass(frozen=True)
class Booleans:
    """The candidate type boolean, which holds while each value is true or false."""

    type = pa.bool_()
    resembles = "^(?i:true|false)$"
    noun = "booleans"

    def add(self, values: pa.Array) -> Self:
        if not all_match(values, "(?i:true|false)"):
            raise Misfit
        return self


Evidence = Numbers | Dates | Times | Booleans


@dataclass
class Column:
    """Infers and parses one column of one file: its candidate types, decimal mark, date order."""

    part: Part
    index: int
    name: str
    options: ReadOptions
    # The type that the table or the caller fixes.
    target: pa.DataType | None
    # Whether the caller chose that type, and so lets 007 be the number 7.
    codes: bool = False
    # What the values may yet be, the likeliest first.
    candidates: list[Evidence] = field(init=False)
    filled: int = 0
    markers: Counter[str] = field(default_factory=Counter)
    # The line of the value that each candidate reads in two ways.
    undecided_at: dict[str, int] = field(default_factory=dict)
    # Why a column that nearly has a type is text.
    doubt: str | None = None
    has_codes: bool = False
    # The first distinct values, in which to look for what a type would lose.
    distinct: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    # Whether a column that the file types as text has only numbers in its first block.
    quoted_numbers: bool = False
    mark: str = "."
    order: str = dates.DAY_FIRST

    def __post_init__(self) -> None:
        self._format = DateFormat.parse(self.options.date_format)
        marks = self.options.decimal or ".,"
        number = Numbers(dict.fromkeys(marks, numbers.Extent()), self.codes)
        orders = (self._format.order,) if self._format.order else Dates.orders
        date = Dates(self._format.pattern, orders)
        if self.target is not None:
            known = [number] if is_number(self.target) else [date] * is_moment(self.target)
            self.candidates = list(known) if self.is_text else []
        elif self.index in self.part.untyped:
            self.candidates = [date, number, Times(), Booleans()]
        else:
            self.candidates = [date] if self.index in self.part.maybe_dates else []
            self.quoted_numbers = bool(self.candidates)

    @property
    def is_text(self) -> bool:
        return is_text(self.part.schema.field(self.index).type)

    @property
    def evidence(self) -> Evidence | None:
        return self.candidates[0] if self.candidates and self.filled else None

    @property
    def type(self) -> pa.DataType:
        """The type that the values need; null if there are none."""
        if self.index not in self.part.untyped and self.index not in self.part.maybe_dates:
            return self.part.schema.field(self.index).type
        if isinstance(self.evidence, Numbers):
            return self.evidence.readings[self.mark].type
        if self.evidence:
            return self.evidence.type
        return pa.string() if self.filled else pa.null()

    def observe(self, cells: pa.Array, positions: Sequence[int]) -> None:
        """Narrow the candidates by one block of cells."""
        cells = self._without_nulls(cells.cast(pa.string()))
        if cells.null_count == len(cells):
            return
        self.quoted_numbers = self.quoted_numbers and all_match(cells, numbers.AMOUNT)
        most = min(_MOST_DISTINCT, BLOCK_CELLS // len(self.part.schema))
        sampling = self.target is None and len(self.distinct) < most
        values = cells.drop_null().unique() if sampling else cells.drop_null()
        try:
            survivors = [candidate.add(values) for candidate in self.candidates]
        except MISFITS:
            cells = self._without_markers(cells, self.markers)
            if cells.null_count == len(cells):
                return
            tried = [self._tried(candidate, cells, positions) for candidate in self.candidates]
            survivors, values = [candidate for candidate in tried if candidate], cells.drop_null()
        if sampling and survivors:
            distinct = pa.concat_arrays([self.distinct, values]).unique()
            self.distinct = pa.concat_arrays([distinct[:most]])  # A slice would hold on to all.
        for candidate in survivors:
            value = getattr(candidate, "undecided", None)
            if value and candidate.noun not in self.undecided_at:
                self.undecided_at[candidate.noun] = positions[cells.index(value).as_py()]
        self.candidates = survivors
        self.filled += len(cells) - cells.null_count

    def _tried(
        self, candidate: Evidence, cells: pa.Array, positions: Sequence[int]
    ) -> Evidence | None:
        def attempt(some: pa.Array) -> Evidence:
            return candidate.add(some.drop_null()) if some.null_count < len(some) else candidate

        try:
            return attempt(cells)
        except MISFITS as error:
            failure = error
        sample = cells.drop_null()[:1000]
        alike = self.filled or 2 * len(matching(sample, candidate.resembles)) >= len(sample)
        if self.target is None and not alike:
            return None
        at = first_misfit(cells, attempt)
        if self.target is not None:
            raise self.misfit(cells[at], positions[at], self.target, failure)
        where = self.part.where(positions[at], self.name)
        if isinstance(candidate, Dates) and self.options.date_format and len(candidate.orders) == 1:
            raise InvalidInputError(
                f"{where}: {shown(cells[at])} is not a date as {self.options.date_format}. "
                f"Check --date-format, or pass --type {self.name}=string."
            )
        if isinstance(candidate, Numbers) and len(matching(cells[at : at + 1], numbers.CODE)):
            self.has_codes = True
        elif not self.doubt:
            self.doubt = (
                f"{where}: {shown(cells[at])} is not like the column's {candidate.noun}, so the "
                f"column is text.{_advice(failure)} If it is no value, pass --null; for a row of "
                "units or notes, --skip-after-header or --skip-footer."
            )
        return None

    def misfit(
        self, value: object, position: int, to: pa.DataType, error: Exception
    ) -> InvalidInputError:
        """The error for a value that does not fit the column's type."""
        return InvalidInputError(
            f"{self.part.where(position, self.name)}: {shown(value)} does not fit the type "
            f"{type_name(to)}.{_advice(error) or MEND}"
        )

    def convert(self, cells: pa.Array, to: pa.DataType, losses: Losses) -> pa.Array:
        """One block of cells in their final type. Raises Misfit or ArrowInvalid."""
        if not is_text(cells.type):
            return cast(cells, to, losses, self.options.time_zone)
        cells = self._without_nulls(cells.cast(pa.string()))
        if is_text(to) or types.is_nested(to) or types.is_large_binary(to) or to == pa.binary():
            return cast(cells, to, losses)
        if not self.markers:
            try:
                return self._parse(cells, to, losses)
            except MISFITS:
                pass
        return self._parse(self._without_markers(cells, Counter()), to, losses)

    def _parse(self, cells: pa.Array, to: pa.DataType, losses: Losses) -> pa.Array:
        if is_number(to):
            cells = numbers.plain(cells, self.mark, codes=self.codes)
        elif is_moment(to):
            cells = dates.iso(cells, DateFormat(self.order, self._format.pattern))
        elif types.is_time(to):
            cells = dates.iso_times(cells)
        return cast(cells, to, losses, self.options.time_zone)

    def _without_nulls(self, cells: pa.Array) -> pa.Array:
        if self.options.null:
            return nullify(cells, pc.is_in(cells, pa.array(self.options.null, pa.string())))
        if self.options.null is None and not self.part.typed and may_hold(cells, b"\\"):
            dumped = pc.equal(cells, _DUMPED_NULL)
            if dumped.true_count:
                self.part.detected[_DUMPED_NULL] = "NULL"
            return nullify(cells, dumped)
        return cells

    def _without_markers(self, cells: pa.Array, found: Counter[str]) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        mask = pc.is_in(cells, _MISSING if self.options.null is None else pa.array([""]))
        for entry in cells.filter(mask).value_counts().to_pylist():
            found[entry["values"]] += entry["counts"]
        return nullify(cells, mask)


def _advice(error: Exception) -> str:
    return f" {error}" if isinstance(error, Misfit) and error.args else ""
