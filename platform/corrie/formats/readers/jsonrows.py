"""Reads JSON and JSON Lines into columns, with nested values as structs, lists and maps."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from corrie.errors import InvalidInputError
from corrie.formats import limits
from corrie.formats.options import ReadOptions, RecordOptions
from corrie.formats.parts import BLOCK_BYTES, Block, Part, spool
from corrie.formats.readers import jsontext
from corrie.formats.readers.jsonshapes import Shape, shape_of
from corrie.formats.values.casts import Losses, as_json, cast, holdable, widen
from corrie.formats.values.cells import MISFITS
from corrie.host.wording import shown

# Nested objects with more keys than this are maps: their keys are data.
_MOST_FIELDS = 200
_DEEPEST = 20
# A line that is no object, or a number that Arrow might round.
_IRREGULAR = r"(^|\n)[^{]|[:,\[]\s*-?(\d{14,}\.|\d{16}|[0.]*[1-9](\.?\d){17}|[\d.]+[eE][-+]?\d{3})"
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def open_json(path: Path, name: str, options: ReadOptions, by_line: bool, scratch: Path) -> Part:
    """Parse a UTF-8 file once, and keep its columns on disk."""
    given = options.records or by_line
    under, nested, members = (options.records, [], 0) if given else _only_table(path, name)
    types: dict[str, pa.DataType] = {}
    mixed: set[str] = set()
    keys: dict[str, bool] = {}  # Columns made of keys, and whether their rows are a guess.

    def unfolded(found: Iterable[tuple[int, Any]], mapping: bool) -> Iterator[tuple[int, Any]]:
        for line, value in found:
            if not isinstance(value, jsontext.Whole):
                yield line, value
                continue
            shape = _shape(value, mapping)
            if shape.key:
                keys[shape.key] = shape.guessed
            yield from ((line, row) for row in shape.rows)

    def parsed(cursor: jsontext.Cursor) -> Iterator[Block]:
        is_object = cursor.peek() == "{"
        if options.format == "jsonl" and not under:
            found = jsontext.lines(cursor)
        else:
            found = jsontext.records(cursor, [key for key in (under or "").split(".") if key])
        if not by_line and under is None:
            found = _sole_object(found, is_object)
        if under or not by_line:
            found = unfolded(found, isinstance(options, RecordOptions))
        for lines, rows in _batched(found, cursor):
            columns = _columns(rows, lines, name, mixed)
            for column, values in columns.items():
                before, type_ = types.get(column, pa.null()), holdable(values.type, final=False)
                types[column] = widen(before, type_)
                if types[column] == pa.string() and {before, type_} - {pa.null(), pa.string()}:
                    mixed.add(column)
            limits.JSON_KEYS.check(len(types), name)
            yield Block(pa.record_batch(columns or {"": pa.nulls(len(rows))}), lines)
            if by_line and not under and not mixed:
                yield from _regular_lines(cursor, pa.schema(types))

    with path.open(encoding="utf-8") as file:
        try:
            spooled = spool(parsed(jsontext.Cursor(file, name)), scratch)
        except RecursionError as error:
            raise jsontext.too_deep(name) from error
        except UnicodeEncodeError as error:
            raise InvalidInputError(
                f"{name}: {shown(error.object)} holds half of a \\u surrogate pair, which is not "
                "a character. Mend or remove it."
            ) from error
    if not types:
        raise InvalidInputError(f"{name} is empty: it has no records with values.")
    loose = {column for column in mixed | keys.keys() if types[column] == pa.string()}

    def blocks() -> Iterator[Block]:
        # Other columns are widened later, by the cast that can name a value's line.
        for block in spooled():
            found = dict(zip(block.batch.schema.names, block.batch.columns, strict=True))
            arrays = [found.get(column, pa.nulls(len(block.batch))) for column in types]
            arrays = [
                cast(array, pa.string(), Losses()) if type_ == pa.string() else array
                for array, type_ in zip(arrays, types.values(), strict=True)
            ]
            yield Block(pa.record_batch(arrays, names=list(types)), block.positions)

    part = Part(name, pa.schema(types), blocks, "line")
    part.untyped = frozenset(i for i, column in enumerate(types) if column in loose)
    part.maybe_dates = frozenset(i for i, t in enumerate(types.values()) if t == pa.string())
    if under and under != ".":
        part.detected["records"] = repr(under)
        if members > 1:
            part.warnings["records"] = (
                f"{name}: read the rows under {under!r}, and nothing beside them. "
                "For the whole document as one row, pass --records ."
            )
    for key, guessed in keys.items():
        part.detected["keys"] = f"in column {key!r}"
        if guessed:
            part.warnings["keys"] = (
                f"{name}: read each object as a row, with its key in column {key!r}. If each is a "
                "column, write the file as records. For one row in all, pass --records ."
            )
    if nested:
        part.warnings["records"] = (
            f"{name}: read the document as one row. For a row for each object under "
            f"{nested[0]!r}, pass --records {nested[0]}"
        )
    return part


def _regular_lines(cursor: jsontext.Cursor, schema: pa.Schema) -> Iterator[Block]:
    """Parse with Arrow for as long as lines keep to the schema found so far."""
    options = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    while text := cursor.whole_lines():
        data, lines = text.encode(), range(cursor.line, cursor.line + text.count("\n"))
        if pc.match_substring_regex(pa.array([data]), _IRREGULAR)[0].as_py():
            return
        try:
            whole = json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            table = json.read_json(pa.BufferReader(data), whole, options)
        except pa.ArrowException:
            return
        if len(table) != len(lines):
            return
        cursor.skip(text)
        yield Block(table.combine_chunks().to_batches()[0], lines)


def _only_table(path: Path, name: str) -> tuple[str | None, list[str], int]:
    with path.open(encoding="utf-8") as file:
        keys, nested, members = jsontext.tables_in(jsontext.Cursor(file, name))
    if len(keys) > 1:
        raise InvalidInputError(
            f"{name} has rows under {' and '.join(map(repr, keys))}. Choose with --records KEY, "
            "or pass --records . for the whole document as one row."
        )
    return keys[0] if keys else None, nested, members


def _sole_object(records: Iterator[tuple[int, Any]], is_object: bool) -> Iterator[tuple[int, Any]]:
    """The same records, but a document that is one object may hold a whole table."""
    start = list(islice(records, 2))
    if is_object and len(start) == 1:
        return iter([(start[0][0], jsontext.Whole(start[0][1]))])
    return chain(start, records)


def _shape(document: dict[str, Any], mapping: bool) -> Shape:
    if mapping and document and not any(isinstance(v, dict | list) for v in document.values()):
        return Shape([{"key": key, "value": value} for key, value in document.items()])
    return shape_of(document) or Shape([dict(document)])


def _batched(
    records: Iterable[tuple[int, Any]], cursor: jsontext.Cursor
) -> Iterator[tuple[list[int], list[Any]]]:
    lines: list[int] = []
    rows: list[Any] = []
    start = 0
    for line, row in records:
        start = start if rows else cursor.consumed
        lines.append(line)
        rows.append(row)
        if cursor.consumed - start > BLOCK_BYTES // 2:
            yield lines, rows
            lines, rows = [], []
    if rows:
        yield lines, rows


def _columns(
    rows: list[Any], lines: Sequence[int], name: str, mixed: set[str]
) -> dict[str, pa.Array]:
    for index, row in enumerate(rows):
        if isinstance(row, list):
            rows[index] = {f"column_{n}": value for n, value in enumerate(row, start=1)}
        elif not isinstance(row, dict):
            raise InvalidInputError(
                f"{name} line {lines[index]}: {shown(as_json(row))} is not a row. "
                "Each row must be a JSON object."
            )
    keys = dict.fromkeys(chain.from_iterable(rows))
    limits.JSON_KEYS.check(len(keys), name)
    columns = {}
    for key in keys:
        values = [row.get(key) for row in rows]
        columns[key] = _array(values)
        if columns[key].type == pa.string() and set(map(type, values)) - {str, type(None)}:
            mixed.add(key)
    return columns


def _array(values: list[Any], depth: int = 0) -> pa.Array:
    """The values in the one type that holds them all unchanged; as JSON text if none does."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds in ({dict}, {list}) and depth < _DEEPEST:
        return _nested(values, kinds == {list}, depth + 1)
    try:
        if len(kinds) == 1 and kinds <= _SCALARS.keys():
            return pa.array(values, _SCALARS[next(iter(kinds))])
        if kinds == {int, float}:
            return pa.array(values, pa.float64())
    except (OverflowError, *MISFITS):
        pass
    text = [v if v is None or isinstance(v, str) else _json_text(v) for v in values]
    return pa.array(text, pa.string())


def _json_text(value: Any) -> str:
    return str(value) if isinstance(value, Decimal) else as_json(value)


def _nested(values: list[Any], lists: bool, depth: int) -> pa.Array:
    mask = pa.array([value is None for value in values])
    values = [value or {} for value in values]
    inner = list(chain.from_iterable(values))
    offsets = pa.array(accumulate(map(len, values), initial=0), pa.int32())
    if lists:
        return pa.ListArray.from_arrays(offsets, _array(inner, depth), mask=mask)
    keys = list(dict.fromkeys(inner))
    if not keys:
        return pa.StructArray.from_buffers(
            pa.struct([]), len(values), [pc.invert(mask).buffers()[1]]
        )
    if len(keys) > _MOST_FIELDS or not _can_name_fields(keys):
        items = _array([item for value in values for item in value.values()], depth)
        return pa.MapArray.from_arrays(offsets, pa.array(inner, pa.string()), items, mask=mask)
    members = [_array([value.get(key) for value in values], depth) for key in keys]
    return pa.StructArray.from_arrays(members, names=keys, mask=mask)


def _can_name_fields(keys: list[str]) -> bool:
    return len({key.casefold() for key in keys if key.strip() and "\0" not in key}) == len(keys)
