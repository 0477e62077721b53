"""Reads CSV and its relatives: with Arrow where a stretch is regular, else row by row."""

import codecs
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from corrie.errors import InvalidInputError
from corrie.formats import limits
from corrie.formats.layout import Layout, Row, lacks_first_name, plan
from corrie.formats.options import ReadOptions, RecordOptions
from corrie.formats.parts import BLOCK_BYTES, BLOCK_CELLS, Block, Part
from corrie.formats.readers import grid
from corrie.formats.readers.dialect import (
    HEAD_BYTES,
    LINE_END,
    SEP_LINE,
    BadQuote,
    Dialect,
    detect,
    may_be_spaced,
)
from corrie.formats.readers.quotes import has_stray_quotes, swallowed
from corrie.formats.values.cells import may_hold, nullify
from corrie.host.wording import counted, shown


def open_delimited(
    path: Path, name: str, options: ReadOptions, known: Collection[str], usual: str
) -> Part:
    """Open a UTF-8 file. `known` are the expected columns, and `usual` the likely delimiter."""
    offset, line, options = _start(path, name, options)
    size = HEAD_BYTES
    while True:
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        whole = len(data) < size
        text = (data if whole else data[: _last_line_end(data)]).decode()
        dialect = detect(text, options, usual)
        guessed = options.quote is None and options.escape is None and not dialect.backslash
        if guessed and has_stray_quotes(dialect.delimiter, partial(_chunks, path, offset)):
            dialect = replace(dialect, quote="")
        rows = dialect.head(text, line)
        if whole or len(rows) > 2 or dialect.breaks_on(text):
            break
        if size > limits.ROW.most:
            if rows:
                break
            raise limits.ROW.error(f"{name} line {line}")
        size = min(size * 8, limits.ROW.most + 1)
    if not rows:
        try:
            list(dialect.rows(text, line))
        except BadQuote as error:
            raise _bad_quote(f"{name} line {error.line}") from error
        raise grid.no_rows(name, options)
    for row in rows:
        limits.COLUMNS.check(len(row.cells), f"{name} line {row.line}")
    quoted = bool(re.match(r'"[^\n]*\n"', text))
    # With commas, a field too many is more often a comma in a value.
    by_r = quoted or (dialect.delimiter in "\t " and len(rows[0].cells) > 1)
    short = by_r and options.header is not False and lacks_first_name(rows)
    # Rows that end in an empty field may only end in a delimiter. Given names settle that.
    filled = 2 * sum(bool(row.cells[-1]) for row in rows[1:]) >= len(rows)
    if row_names := short and (filled or len(options.columns or ()) > len(rows[0].cells)):
        rows[0] = Row(rows[0].line, ["", *rows[0].cells])
        layout = plan(rows, replace(options, header=True, skip_rows=0), known)
    else:
        layout = plan(rows, options, known)
    if re.match(r"(?i)<(!doctype|html|\?xml)", rows[0].filled[0]) and not options.format:
        raise InvalidInputError(f"{name} is HTML or XML, not a table. Export it as CSV.")
    passed = 0
    for row, end in dialect.rows(text, line) if line < layout.data_line else ():
        line, passed = row.line + len(LINE_END.findall(text, passed, end)), end
        if line >= layout.data_line:
            break
    offset += len(text[:passed].encode())
    ragged = isinstance(options, RecordOptions)
    part = grid.table(
        name,
        "line",
        layout,
        options,
        lambda: _Scan(part, dialect, layout, ragged).blocks(path, offset, line),
    )
    part.typed = False
    part.usual_decimal = {",": ".", ";": ","}.get(dialect.delimiter)
    part.detected = {"delimiter": repr(dialect.delimiter), **part.detected}
    if dialect.backslash:
        part.detected["escape"] = "backslash"
    if not dialect.quote and options.quote is None:
        part.detected["quotes"] = "none, as they enclose no fields"
    if row_names:
        part.detected["row names"] = "in the first column"
        if not quoted or dialect.delimiter not in "\t ":
            part.warnings["row names"] = (
                f"{name}: the header is one name short, so the first column was taken for row "
                "names, as R writes them. If another name is missing, pass --columns."
            )
    elif short and not options.columns:
        part.warnings["row names"] = (
            f"{name}: each row ends in an empty field that the header lacks, which was left out. "
            "If the rows start with row names, as R writes them, name all columns with --columns."
        )
    # A file of records cannot be given a delimiter: its reader parts such lines itself.
    can_choose = not options.delimiter and not isinstance(options, RecordOptions)
    if layout.columns == 1 and can_choose and may_be_spaced(text, usual):
        part.warnings["spaces"] = (
            f"{name} was read as one column. If spaces part its columns, pass --delimiter space."
        )
    return part


def _chunks(path: Path, offset: int) -> Iterator[bytes]:
    """The file from an offset, cut at line ends."""
    with path.open("rb") as file:
        file.seek(offset)
        while data := file.read(BLOCK_BYTES):
            yield data + file.readline(limits.ROW.most)


def _start(path: Path, name: str, options: ReadOptions) -> tuple[int, int, ReadOptions]:
    """The offset and line after a byte-order mark, skipped lines and Excel's `sep=;`."""
    with path.open(encoding="utf-8", newline="") as file:

        def length(line: int, text: str) -> int:
            limits.ROW.check(len(text), f"{name} line {line}")
            return len(text.encode())

        first = file.readline(limits.ROW.most + 1)
        offset = length(1, first)
        stated = SEP_LINE.match(first)
        skip = options.skip_rows or bool(stated)
        if stated and not options.delimiter:
            options = replace(options, delimiter=stated[1])
        if not skip:
            return len(codecs.BOM_UTF8) * first.startswith("\ufeff"), 1, options
        for line in range(2, skip + 1):
            if not (text := file.readline(limits.ROW.most + 1)):
                break
            offset += length(line, text)
        return offset, skip + 1, options


def _last_line_end(data: bytes) -> int:
    # A final CR may be half of a CRLF.
    return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1


def _bad_quote(where: str) -> InvalidInputError:
    return InvalidInputError(
        f"{where}: a quote opens here and does not close at the end of a field. "
        "Mend it, or pass --quote none or --escape."
    )


@dataclass
class _Scan:
    """One pass over the data rows of a file."""

    part: Part
    dialect: Dialect
    layout: Layout
    # Whether only some rows may end in empty fields. In data, that hints at a shifted row.
    ragged: bool
    short_rows: int = 0
    first_short: int = 0

    def blocks(self, path: Path, offset: int, line: int) -> Iterator[Block]:
        size, end = BLOCK_BYTES, path.stat().st_size
        with path.open("rb") as file:
            file.seek(end - 1)
            end -= file.read(1) == b"\x1a"  # DOS programs end a file with Ctrl-Z.
            while offset < end:
                file.seek(offset)
                data = file.read(min(size, end - offset))
                last = len(data) < size or offset + size == end
                if not last:
                    data = data[: self._row_end(data)]
                block = self._regular(data, line) if data else None
                if block is None:
                    block, data = self._irregular(data, line, last)
                if not data:
                    limits.ROW.check(size, self.part.where(line))
                lines = _line_ends(data)
                if lines > len(block.batch) and "swallowed" not in self.part.warnings:
                    self._warn_of_swallowed(block)
                yield block
                line += lines
                offset += len(data)
                size = BLOCK_BYTES if data else min(size * 4, limits.ROW.most + 1)
        if self.short_rows:
            self.part.warnings["short"] = (
                f"{self.part.name}: {counted(self.short_rows, 'short row')} filled with NULL, "
                f"the first on line {self.first_short}."
            )

    def _warn_of_swallowed(self, block: Block) -> None:
        if found := swallowed(block.batch, self.dialect.delimiter):
            index, lines = found
            self.part.warnings["swallowed"] = (
                f"{self.part.where(block.positions[index])}: a quote joins {lines:,} lines that "
                "look like rows into one value. If quotes are only text, pass --quote none."
            )

    def _row_end(self, data: bytes) -> int:
        """The last line end that, by the count of quotes, is likely outside any."""
        quote, end = self.dialect.quote.encode(), _last_line_end(data)
        quotes, earlier = data.count(quote, 0, end) if quote and quote in data else 0, end
        for _ in range(200):
            if not quotes % 2:
                return earlier or end
            cut = data.rfind(b"\n", 0, max(earlier - 1, 0)) + 1
            quotes, earlier = quotes - data.count(quote, cut, earlier), cut
        return end

    def _regular(self, data: bytes, line: int) -> Block | None:
        """Parse with Arrow, unless it might read the stretch otherwise than `Dialect.rows`."""
        dialect = self.dialect
        if dialect.delimiter == " " or not dialect.delimiter.isascii():
            return None
        if data.startswith(codecs.BOM_UTF8) or (dialect.backslash and b"\\" in data):
            return None
        trim = dialect.trim
        if dialect.quote and dialect.quote.encode() in data:
            # Arrow forgives bad quotes, and cannot say which fields had quotes and so keep spaces.
            if dialect.well_quoted(data, bare_padding=not trim):
                trim = False
            elif not trim or not dialect.well_quoted(data, bare_padding=True, padding=False):
                return None
        names = [str(number) for number in range(self.layout.fields)]
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        lines: Sequence[int] = range(line, line + len(table))
        if len(table) != _line_ends(data) + (not data.endswith((b"\n", b"\r"))):
            spans = np.ones(len(table), np.int64)
            for column in columns:
                if may_hold(column, b"\n") or may_hold(column, b"\r"):
                    spans += pc.count_substring_regex(column, LINE_END.pattern).fill_null(0)
            lines = (line + np.cumsum(spans) - spans).tolist()
        if trim and any(pad in data for pad in dialect.padding.encode()):
            columns = [self._trimmed(column) for column in columns]
        if any(column.null_count < len(column) for column in columns[self.layout.columns :]):
            return None
        kept = columns[: self.layout.columns]
        return Block(pa.record_batch(kept, names=[""] * len(kept)), lines)

    def _trimmed(self, column: pa.Array) -> pa.Array:
        if not may_hold(column, b" ") and not may_hold(column, b"\t"):
            return column
        trimmed = pc.ascii_trim(column, self.dialect.padding)
        if trimmed.equals(column):
            return column
        self.part.detected["spaces around fields"] = "trimmed"
        return nullify(trimmed, pc.equal(trimmed, ""))

    def _irregular(self, data: bytes, line: int, last: bool) -> tuple[Block, bytes]:
        """Parse row by row. Also gives the bytes used, which stop short of a row that is cut."""
        text, rows, used = data.decode(), [], 0
        try:
            for row, used in self.dialect.rows(text, line):
                rows.append(row if len(row.cells) == self.layout.columns else self._fitted(row))
                if used > BLOCK_BYTES // 4 or len(rows) * self.layout.columns > BLOCK_CELLS:
                    break  # Python's strings take many times the room.
        except BadQuote as error:
            if last or not error.unclosed:
                names = self.part.schema.names[error.field :]
                raise _bad_quote(self.part.where(error.line, next(iter(names), None))) from error
        return grid.block(rows, self.layout.columns), text[:used].encode()

    def _fitted(self, row: Row) -> Row:
        columns, cells = self.layout.columns, row.cells
        if row.filled and len(cells) > columns:
            extra = next((n for n in range(columns, len(cells)) if cells[n]), None)
            if extra is not None or (len(cells) > self.layout.fields and not self.ragged):
                at = columns if extra is None else extra
                holder = "the header has" if self.layout.header else "the first rows have"
                first = row.line == self.layout.data_line and len(cells) == columns + 1
                names = " If each row starts with a row name, add a name for it to the header."
                raise InvalidInputError(
                    f"{self.part.where(row.line)}: {len(cells)} fields, but {holder} {columns}; "
                    f"column {at + 1} holds {shown(cells[at])}. Put quotes around a value that "
                    f"contains {self.dialect.delimiter!r}, or pass --delimiter or --skip-rows."
                    f"{names * first}"
                )
        elif row.filled and row.filled != ["```"]:
            self.short_rows += 1
            self.first_short = self.first_short or row.line
        return Row(row.line, cells[:columns] + [""] * (columns - len(cells)))


def _line_ends(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" not in data:
        return int(np.count_nonzero(ends))
    returns = codes == ord("\r")
    return int(np.count_nonzero(ends | returns) - np.count_nonzero(returns[:-1] & ends[1:]))
