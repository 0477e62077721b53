"""Writes query results as JSON, CSV or Arrow. DuckDB makes the text, a batch at a time."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Literal

import pyarrow as pa
from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from corrie.sql.database import literal

Format = Literal["json", "jsonl", "csv", "arrow"]

_BATCH_ROWS = 16_384
_SMALL = {"boolean", "tinyint", "smallint", "integer", "utinyint", "usmallint", "uinteger"}
_WIDE = {"bigint", "ubigint", "hugeint", "uhugeint", "bignum"}
_REAL = {"float", "double"}
_NESTED = {"list", "array", "struct", "tuple", "map"}
# JavaScript, and many other readers of JSON, round the integers past this one.
_EXACT = 2**53 - 1


@dataclass(frozen=True)
class Reply:
    """The options for writing a result: its format, its commit, and caps on rows and bytes.

    With `exact`, CSV has no guard against formulas.
    """

    format: Format
    commit: str
    max_rows: int | None = None
    max_bytes: float = math.inf
    exact: bool = False


@dataclass
class Sent:
    """The number of rows written, and whether a cap cut the result short."""

    commit: str
    rows: int = 0
    truncated: bool = False


def write(result: DuckDBPyRelation, out: IO[bytes], reply: Reply) -> Sent:
    """Stream a result to `out`."""
    format, commit, max_rows = reply.format, reply.commit, reply.max_rows
    if max_rows is not None:
        result = result.limit(max_rows + 1)
    sent = Sent(commit)

    def capped(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        size = 0
        for batch in reader:
            if size > reply.max_bytes:
                sent.truncated = True
                return
            size += batch.nbytes
            if max_rows is not None and sent.rows + len(batch) > max_rows:
                batch, sent.truncated = batch[: max_rows - sent.rows], True
            sent.rows += len(batch)
            if len(batch):
                yield batch

    def lines(line: str) -> Iterator[list[bytes]]:
        for batch in capped(result.project(line).to_arrow_reader(_BATCH_ROWS)):
            yield batch.column(0).cast(pa.large_binary()).to_pylist()

    if format == "arrow":
        reader = result.to_arrow_reader(_BATCH_ROWS)
        with pa.ipc.new_stream(out, reader.schema.with_metadata({"commit": commit})) as stream:
            for batch in capped(reader):
                stream.write_batch(batch)
    elif format == "csv":
        names = (_csv_text(literal(name), reply.exact) for name in result.columns)
        [(header,)] = result.limit(0).count("*").project(_csv_line(list(names))).fetchall()
        fields = _each(result, partial(_csv, exact=reply.exact))
        _write_joined(out, header, lines(_csv_line(fields)), b"")
    elif format == "jsonl":
        values = _each(result, partial(_json, wide=True))
        pairs = (f"{literal(n)}, {value}" for n, value in zip(result.columns, values, strict=True))
        _write_joined(out, "", lines(f"json_object({', '.join(pairs)})::VARCHAR || chr(10)"), b"")
    else:
        columns = [
            {"name": name, "type": str(type)}
            for name, type in zip(result.columns, result.types, strict=True)
        ]
        head = f'{{"columns":{json.dumps(columns)},"commit":{json.dumps(commit)},"rows":['
        _write_joined(out, head, lines(f"json_array({', '.join(_each(result, _json))})"), b",")
        out.write(f'],"truncated":{json.dumps(sent.truncated)}}}\n'.encode())
    return sent


def as_text(result: DuckDBPyRelation) -> DuckDBPyRelation:
    """The same rows, with every value spelt out as in CSV."""
    return result.project(", ".join(_each(result, _text)))


def is_number(type: DuckDBPyType) -> bool:
    return type.id in (_SMALL | _WIDE | _REAL | {"decimal"}) - {"boolean"}


def _write_joined(out: IO[bytes], head: str, batches: Iterator[list[bytes]], glue: bytes) -> None:
    # Most errors come with the first batch, and should leave no half of a document behind.
    first = next(batches, [])
    out.write(head.encode() + glue.join(first))
    for batch in batches:
        out.write(glue + glue.join(batch))


def _each(result: DuckDBPyRelation, render: Callable[[str, DuckDBPyType], str]) -> list[str]:
    return [render(f"#{position}", type) for position, type in enumerate(result.types, 1)]


def _text(value: str, type: DuckDBPyType) -> str:
    if type.id in _NESTED:
        return f"{_json(value, type)}::VARCHAR"
    if type.id == "decimal":
        return rf"regexp_replace({value}::VARCHAR, '^(-?)\.', '\10.')"
    if type.id == "blob":
        return f"to_base64({value})"
    if type.id in _REAL:
        return (
            f"CASE WHEN isnan({value}) THEN 'NaN' "
            f"ELSE replace({value}::VARCHAR, 'inf', 'Infinity') END"
        )
    if type.id.startswith("timestamp"):
        iso = rf"regexp_replace({value}::VARCHAR, ' (\d\d:)', 'T\1')"
        return f"replace({iso}, '+00', '+00:00')"
    return f"{value}::VARCHAR"


def _json(value: str, type: DuckDBPyType, depth: int = 0, wide: bool = False) -> str:
    """SQL for the value as JSON that loses nothing: what a double cannot hold is a string.

    With `wide`, for readers that keep 64 bits, every integer is a number.
    """
    item = f"item{depth}"

    def inner(child: str, child_type: DuckDBPyType) -> str:
        return _json(child, child_type, depth + 1, wide)

    if type.id in _SMALL or (wide and type.id == "bigint"):
        return f"to_json({value})"
    if type.id in _WIDE | _REAL:
        exact = f"isfinite({value})" if type.id in _REAL else f"abs({value}::DOUBLE) <= {_EXACT}"
        return (
            f"CASE WHEN {exact} THEN {value}::VARCHAR::JSON ELSE to_json({_text(value, type)}) END"
        )
    if type.id in ("list", "array"):
        return f"to_json(list_transform({value}, lambda {item}: {inner(item, _child(type, 0))}))"
    if type.id == "map":
        key, entry = f"{item}['key']", f"{item}['value']"
        pair = f"({_text(key, _child(type, 0))}, {inner(entry, _child(type, 1))})"
        pairs = f"list_transform(map_entries({value}), lambda {item}: {pair})"
        return f"to_json(map_from_entries({pairs}))"
    if type.id in ("struct", "tuple"):
        fields = [
            (f"{literal(name)}, " if type.id == "struct" else "")
            + inner(f"struct_extract_at({value}, {index + 1})", _child(type, index))
            for index, (name, _) in enumerate(type.children)
        ]
        function = "json_object" if type.id == "struct" else "json_array"
        return f"CASE WHEN {value} IS NOT NULL THEN {function}({', '.join(fields)}) END"
    return f"to_json({_text(value, type)})"


def _child(type: DuckDBPyType, index: int) -> DuckDBPyType:
    child = type.children[index][1]
    assert isinstance(child, DuckDBPyType)
    return child


def _csv(value: str, type: DuckDBPyType, exact: bool) -> str:
    return _text(value, type) if is_number(type) else _csv_text(_text(value, type), exact)


def _csv_text(text: str, exact: bool) -> str:
    """Quote the text, after an apostrophe if a spreadsheet would take it for a formula."""
    inert = rf"regexp_replace({text}, '^([\s\pZ]*[-=+@＝＋－＠]|[\t\r\n])', '''\1')"
    text = text if exact else inert
    return rf"""regexp_replace(replace({text}, '"', '""'), '(?s)^(.*[",;\t\r\n].*|)$', '"\1"')"""


def _csv_line(fields: list[str]) -> str:
    return "concat(" + ", ',', ".join(fields) + ", chr(13), chr(10))"
