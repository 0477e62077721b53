"""Reads one sheet of a workbook. A column of text cells stays text; others are typed as in CSV."""

import json
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from corrie.errors import InvalidInputError, NotFoundError
from corrie.formats import limits
from corrie.formats.layout import HEAD_ROWS, Layout, Merge, Row, kind, plan
from corrie.formats.options import ReadOptions
from corrie.formats.parts import BLOCK_CELLS, BLOCK_ROWS, Block, Part, spool
from corrie.formats.readers import grid
from corrie.host.wording import counted, shown


def open_workbook(
    path: Path, name: str, options: ReadOptions, known: Collection[str], scratch: Path
) -> Part:
    """Open the chosen sheet, or else the first visible one that holds a table."""
    dump, about = _dump(path, name, options, scratch)
    sheet, names = about["sheet"], ", ".join(about["names"])
    if sheet is None and names:
        raise NotFoundError(f"{name} has no sheet {options.sheet!r}. It has {names}.")
    if sheet is None:
        raise InvalidInputError(f"{name} has no sheet of cells.")
    limits.SHEET_CELLS.check(about["cells"], f"{name} sheet {sheet!r}")
    filled = (row for row in _rows(dump, options) if row.filled)
    head = list(islice(filled, HEAD_ROWS)) if about["cells"] else []
    if not head:
        raise grid.no_rows(name, options)
    merged = [Merge(*bounds) for bounds in about["merged"]]
    layout = plan(head, options, known, [m for m in merged if m.top <= head[-1].line])
    copied: dict[str | None, Row] = {}

    def cells() -> Iterator[Block]:
        below = (row for row in _rows(dump, options) if row.line >= layout.data_line)
        data = _unmerged(below, merged, layout, copied)
        while rows := list(islice(data, min(BLOCK_ROWS // 4, BLOCK_CELLS // layout.columns))):
            yield grid.block(rows, layout.columns)

    others = [other for other in about["visible"] if other != sheet]
    label = f"{name} sheet {sheet!r}" if others else name
    part = grid.table(label, "row", layout, options, spool(cells(), scratch))
    part.maybe_dates = frozenset(
        i for i in part.untyped if about["last_typed"][i] < layout.data_line
    )
    part.untyped -= part.maybe_dates
    part.detected = {"sheet": repr(sheet), **part.detected}
    if copied:
        part.detected["merged cells"] = "repeated in the cells that they cover"
    if number := copied.get("number"):
        part.warnings["merged"] = (
            f"{part.where(number.line)}: the merged number {shown(number.cells[0])} is repeated in "
            "each cell that it covers, so a sum counts it more than once."
        )
    if others and options.sheet is None:
        part.warnings["sheets"] = (
            f"{name}: read sheet {sheet!r}. For {', '.join(map(repr, others))}, pass --sheet."
        )
    if unusable := about["unusable"]:
        part.warnings["errors"] = (
            f"{name}: {counted(unusable, 'cell')} of the workbook with an error, such as #DIV/0!, "
            "or with a formula that was never computed. Such cells are read as NULL."
        )
    return part


def _unmerged(
    rows: Iterable[Row], merged: Sequence[Merge], layout: Layout, copied: dict[str | None, Row]
) -> Iterator[Row]:
    """Repeat each merged cell in those that it covers. `copied` gets an example of each kind."""
    coming = [merge for merge in reversed(merged) if merge.top >= layout.data_line]
    named = layout.header.cells if layout.header else ["any"] * layout.columns
    covering: list[tuple[Merge, str]] = []
    for row in rows:
        while coming and coming[-1].top <= row.line:
            merge = coming.pop()
            covering.append((merge, row.cells[merge.left]))
        covering = [(merge, value) for merge, value in covering if merge.bottom >= row.line]
        own = len(row.filled) if covering else 0
        for merge, value in covering if own else ():
            # A heading between rows, or the label of a total, is no value of other columns.
            label = (own == 1 and merge.top == row.line) or re.fullmatch(grid.TOTAL, value)
            for column in range(merge.left, (merge.left if label else merge.right) + 1):
                if value and not row.cells[column] and (named[column] or column == merge.left):
                    row.cells[column] = value
                    copied.setdefault(kind(value), Row(merge.top, [value]))
        yield row


def _dump(
    path: Path, name: str, options: ReadOptions, scratch: Path
) -> tuple[Path, dict[str, Any]]:
    """The file of rows that `calamine.py` writes, and the facts that it prints."""
    sheet = None if options.sheet is None else str(options.sheet)
    caps = limits.SHEET_CELLS.most, limits.SHEET_MEMORY.most
    with NamedTemporaryFile(dir=scratch, delete=False) as dump:
        arguments = json.dumps([str(path), dump.name, sheet, options.decimal or ".", *caps])
    command = [sys.executable, "-P", str(Path(__file__).with_name("calamine.py")), arguments]
    done = subprocess.run(command, capture_output=True, check=False)
    if b"memory allocation" in done.stderr:
        raise limits.SHEET_MEMORY.error(f"The memory to read {name}")
    if b"Cell limit" in done.stderr:
        raise limits.SHEET_CELLS.error(f"A sheet of {name}")
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it is damaged"
        raise InvalidInputError(f"{name} cannot be read as a workbook: {cause}.")
    return Path(dump.name), json.loads(done.stdout)


def _rows(dump: Path, options: ReadOptions) -> Iterator[Row]:
    with dump.open() as file:
        for number, line in islice(enumerate(file, start=1), options.skip_rows, None):
            cells = json.loads(line)
            yield Row(number, [cell.strip() for cell in cells] if options.trim else cells)
