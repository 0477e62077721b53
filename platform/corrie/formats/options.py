"""The options of a table import. Each overrides something that is otherwise detected."""

import codecs
import re
import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from corrie.errors import InvalidInputError
from corrie.formats.values.dates import DateFormat

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "avro", "xlsx", "arrow", "orc")

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_TYPES = {
    name: type_
    for names, type_ in {
        "string text varchar": pa.string(),
        "boolean bool": pa.bool_(),
        "int integer int32": pa.int32(),
        "long bigint int64": pa.int64(),
        "float float32": pa.float32(),
        "double float64": pa.float64(),
        "date": pa.date32(),
        "time": pa.time64("us"),
        "timestamp": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
        "binary": pa.binary(),
        "uuid": pa.uuid(),
    }.items()
    for name in names.split()
}


def parse_type(name: str) -> pa.DataType:
    """The Arrow type for a name such as `long`, `timestamptz` or `decimal(10,2)`."""
    key = name.lower().replace(" ", "")
    if key in _TYPES:
        return _TYPES[key]
    decimal = re.fullmatch(r"decimal\(([1-9][0-9]?),([0-9][0-9]?)\)", key)
    if decimal and int(decimal[2]) <= int(decimal[1]) <= 38:
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    raise InvalidInputError(
        f"{name!r} is not a type. Use string, boolean, int, long, float, double, date, time, "
        "timestamp, timestamptz, binary, uuid, or decimal(P,S) with up to 38 digits."
    )


def type_name(type_: pa.DataType) -> str:
    """The name that `parse_type` takes for this type, where there is one."""
    if pa.types.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    return next((name for name, known in _TYPES.items() if known == type_), str(type_))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a source. Whatever is left as None is detected.

    Attributes:
        format: One of csv, tsv, json, jsonl, parquet, avro, xlsx, arrow and orc.
        encoding: The encoding of a text file, such as "cp1252".
        delimiter: The character between fields, or "tab" or "space".
        quote: The character around fields, or "none".
        escape: The character before a quote inside quotes: the quote itself, or a backslash.
        trim: Whether spaces around unquoted fields are dropped.
        header: Whether the first row holds the column names.
        columns: Names for the columns, in the file's order.
        skip_rows: The number of lines above the header.
        skip_after_header: The number of rows between the header and the data.
        skip_footer: The number of rows below the data.
        decimal: The decimal mark, "." or ",".
        date_format: "day-first", "month-first" or a pattern such as "%d/%m/%Y".
        time_zone: The zone of times that state none, for a timestamptz column.
        null: The texts that mean NULL, in every column.
        types: Types by column name, such as {"zip": "string"}.
        sheet: The name of a workbook's sheet, or its number from 1.
        records: The key, or dotted path, of the rows in a JSON document; "." for the top.
        file_column: The name of a further column, for the path or URL of each row's file.
    """

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    trim: bool = True
    header: bool | None = None
    columns: Sequence[str] | None = None
    skip_rows: int | None = None
    skip_after_header: int = 0
    skip_footer: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    time_zone: str | None = None
    null: Sequence[str] | None = None
    types: Mapping[str, str | pa.DataType] = field(default_factory=dict)
    sheet: str | int | None = None
    records: str | None = None
    file_column: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter in _DELIMITER_NAMES:
            object.__setattr__(self, "delimiter", _DELIMITER_NAMES[self.delimiter])
        if isinstance(self.null, str):
            object.__setattr__(self, "null", [self.null])
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
        self._check("format", self.format in FORMATS, f"one of {', '.join(FORMATS)}")
        self._check("decimal", self.decimal in (".", ","), "'.' or ','")
        self._check("encoding", _is_encoding(self.encoding), "a name such as utf-8 or cp1252")
        self._check("time_zone", _is_zone(self.time_zone), "a name such as Europe/Paris")
        self._check("quote", self.quote in ('"', "'", "none", ""), "\", ' or none")
        self._check("escape", self.escape in ('"', "'", "\\"), "the quote or a backslash")
        self._check(
            "delimiter",
            re.fullmatch(r"[^\r\n\"]", self.delimiter or "") and self.delimiter != self.quote,
            "one character other than the quote, or tab or space",
        )
        for name in ("skip_rows", "skip_after_header", "skip_footer"):
            count = getattr(self, name)
            self._check(name, isinstance(count, int) and count >= 0, "a number from 0")
        DateFormat.parse(self.date_format)
        self.column_types()

    def column_types(self) -> dict[str, pa.DataType]:
        """`types`, as Arrow types."""
        return {
            column: type_ if isinstance(type_, pa.DataType) else parse_type(str(type_))
            for column, type_ in self.types.items()
        }

    def _check(self, name: str, valid: object, expected: str) -> None:
        value = getattr(self, name)
        if value is not None and not valid:
            raise InvalidInputError(f"--{name.replace('_', '-')} is {value!r}. Give {expected}.")


@dataclass(frozen=True, kw_only=True)
class RecordOptions(ReadOptions):
    """How to read a file of keys and names, such as labels: no types are inferred from text.

    So `007`, `NA` and `1.10` stay as written. What the format itself types keeps its type. A JSON
    object of plain values is a mapping, with the columns `key` and `value`.

    Attributes:
        expected: Names that the header is likely to have, which tell it from titles above it.
    """

    header: bool | None = True
    expected: Sequence[str] = ()


def _is_encoding(name: str | None) -> bool:
    try:
        "".encode(codecs.lookup(name or "utf-8").name)
    except (LookupError, ValueError):
        return False
    return True


def _is_zone(name: str | None) -> bool:
    try:
        return name is None or bool(zoneinfo.ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False
