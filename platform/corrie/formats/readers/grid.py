"""Makes a table of the cells of a CSV file or a sheet, without titles, blank rows and totals."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corrie.errors import InvalidInputError
from corrie.formats.layout import Layout, Row
from corrie.formats.options import ReadOptions
from corrie.formats.parts import Block, Part
from corrie.host.wording import counted, shown

TOTAL = r"(?i)(grand |sub)?totals?( général| general)?:?|sum(me)?:?|gesamt(summe)?:?|合計|合计"


def table(
    name: str, unit: str, layout: Layout, options: ReadOptions, cells: Callable[[], Iterator[Block]]
) -> Part:
    """The table in a grid, given the cells of its data rows with NULL for the empty ones."""
    names = layout.header.cells if layout.header else [""] * layout.columns

    def blocks() -> Iterator[Block]:
        yield from _without_footer(_without_blanks(cells(), part), part, options.skip_footer)

    schema = pa.schema([(column, pa.string()) for column in names])
    part = Part(name, schema, blocks, unit, untyped=frozenset(range(len(names))))
    part.detected["header"] = f"{unit} {layout.header.line}" if layout.header else "none"
    if layout.titles:
        first = layout.titles[0]
        part.warnings["titles"] = (
            f"{name}: skipped {counted(len(layout.titles), 'row')} above the table, from "
            f"{shown(first.filled[0])} on {unit} {first.line}. To change that, pass --skip-rows."
        )
    if layout.header and layout.header_rows > 1:
        top = layout.header.line
        part.detected["header"] = f"{unit}s {top} to {top + layout.header_rows - 1}"
        if layout.guessed:
            part.warnings["second header"] = (
                f"{name}: {unit} {top + 1} was read as a second header row, and the names are "
                f"joined. To start with it, pass --skip-rows {top}; if it is data, --header."
            )
    if second := layout.second_header:
        part.warnings["second header"] = (
            f"{name}: the header leaves columns unnamed, and {unit} {second.line} was read as "
            f"data. If that holds the names, pass --skip-rows {second.line - 1}."
        )
    if not layout.header and options.header is None and options.columns is None:
        part.warnings["header"] = (
            f"{name}: the first row looks like data, so the columns are named column_1 and so "
            "on. To name them, pass --columns, or --header if that row holds the names."
        )
    return part


def block(rows: Sequence[Row], columns: int) -> Block:
    """Rows of exactly that many cells as a block."""
    cells = zip(*(row.cells for row in rows), strict=True) if rows else [()] * columns
    arrays = [pa.array([cell or None for cell in column], pa.string()) for column in cells]
    return Block(pa.record_batch(arrays, names=[""] * columns), [row.line for row in rows])


def _without_blanks(blocks: Iterable[Block], part: Part) -> Iterator[Block]:
    blanks = 0
    for found in blocks:
        batch = found.batch
        if all(column.null_count for column in batch.columns):
            filled = np.logical_or.reduce([np.asarray(c.is_valid()) for c in batch.columns])
            blanks += len(batch) - int(filled.sum())
            found = Block(batch.filter(filled), np.asarray(found.positions)[filled].tolist())
        if len(found.batch):
            yield found
    if blanks:
        part.detected["blank rows left out"] = f"{blanks:,}"


def _without_footer(blocks: Iterable[Block], part: Part, rows: int | None) -> Iterator[Block]:
    held: deque[Block] = deque()
    for found in blocks:
        held.append(found)
        while sum(len(b.batch) for b in held) - len(held[0].batch) >= (rows or 0) + 2:
            yield held.popleft()
    if rows is None:
        rows = _footer_rows(held, part) if held else 0
    keep = sum(len(b.batch) for b in held) - rows
    for found in held:
        if keep > 0:
            yield Block(found.batch.slice(0, keep), found.positions[:keep])
        keep -= len(found.batch)


def _footer_rows(held: Sequence[Block], part: Part) -> int:
    """1 if the last row is surely not data: a total under the numbers, or a closing fence."""
    rows = pa.Table.from_batches([found.batch for found in held])
    last = [column[-1].as_py() for column in rows.columns]
    label, *others = [cell for cell in last if cell is not None]
    if label == "```" and not others:
        return 1
    numbers_only = others and not any(re.search(r"[^\W\d_eE]", cell) for cell in others)
    if not numbers_only or not re.fullmatch(TOTAL, label) or len(rows) < 3:
        return 0
    above = rows.slice(0, len(rows) - 1).columns
    among_numbers = pc.all(pc.match_substring_regex(above[last.index(label)], r"^-?\d")).as_py()
    gap = any(cell is None and not c.null_count for cell, c in zip(last, above, strict=True))
    where, sure = part.where(held[-1].positions[-1]), bool(among_numbers or gap)
    part.warnings["footer"] = (
        f"{where}: left out the row {shown(label)}. To keep it, pass --skip-footer 0."
        if sure
        else f"{where}: kept the row {shown(label)}. If it sums the others, pass --skip-footer 1."
    )
    return int(sure)


def no_rows(name: str, options: ReadOptions) -> InvalidInputError:
    """The error for a grid with nothing in it."""
    if options.skip_rows:
        return InvalidInputError(f"{name} has nothing after line {options.skip_rows}.")
    return InvalidInputError(f"{name} is empty: it has no header and no rows.")
