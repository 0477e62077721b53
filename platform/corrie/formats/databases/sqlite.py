"""Reads SQLite, where each value has a type of its own, whatever its column declares.

ADBC's driver is not used: in a column of mixed values it rounds numbers, or stops.
"""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from corrie.errors import InvalidInputError, NotFoundError
from corrie.formats.databases.since import Since
from corrie.formats.parts import BLOCK_BYTES, BLOCK_ROWS, may_be_dates
from corrie.formats.values import casts
from corrie.formats.values.cells import MISFITS

# Parts of a declared type, in the order in which SQLite itself looks for them.
_DECLARED = {
    "INT": pa.int64(),
    "CHAR|CLOB|TEXT": pa.string(),
    "REAL|FLOA|DOUB": pa.float64(),
    "BOOL": pa.bool_(),
    "NUMERIC|DECIMAL": pa.decimal128(38, casts.USUAL_SCALE),
}


def query(address: str, sql: str, since: Since | None) -> Iterator[pa.RecordBatch]:
    """`address` is what follows `sqlite://`."""
    path = _path(address)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            # A view tells the declared types of the columns that it passes on.
            db.execute(f"CREATE TEMP VIEW corrie_query AS {sql}")
            declared = {row[1]: row[2] for row in db.execute("PRAGMA table_info(corrie_query)")}
            condition, params = _condition([*declared], since)
            cursor = db.execute(f"SELECT * FROM corrie_query WHERE {condition}", params)
            size = 16
            rows = cursor.fetchmany(size)
            while True:
                yield (batch := _batch(rows, declared))
                size = min(max(size * BLOCK_BYTES // (batch.nbytes + 1), 1), BLOCK_ROWS)
                if not (rows := cursor.fetchmany(size)):
                    return
    except (sqlite3.Error, UnicodeError) as error:
        raise InvalidInputError(f"{path}: {error}. Nothing was imported.") from error


def _path(address: str) -> Path:
    """As in SQLAlchemy, `sqlite:///a.db` is relative. If there is no such file, it is `/a.db`."""
    for name in (address.removeprefix("/"), address):
        if (path := Path(os.path.expanduser(name))).is_file():  # noqa: PTH111 (~name may be a file)
            return path
    raise NotFoundError(
        f"There is no database {address.removeprefix('/')!r}. Write sqlite:///relative.db or "
        "sqlite:////absolute.db."
    )


def _condition(names: Sequence[str], since: Since | None) -> tuple[str, list[Any]]:
    """It lets through the values that SQLite might order otherwise than the table does."""
    place = since.place(names) if since else 0
    if since is None or since.value is None:
        return "true", []
    name, value = '"' + names[place].replace('"', '""') + '"', since.value.as_py()
    if casts.is_moment(since.value.type):
        # The spare days are for time zones.
        return f"coalesce(julianday({name}) >= julianday(?) - 2, true)", [value.isoformat()]
    if isinstance(value, str):
        return f"typeof({name}) != 'text' OR {name} >= ? COLLATE BINARY", [value]
    bound = int(value) - 1 if abs(value) < 2**63 - 1 else None
    return f"typeof({name}) = 'text' OR coalesce({name} >= ?, true)", [bound]


def _batch(rows: Sequence[tuple[Any, ...]], declared: dict[str, str]) -> pa.RecordBatch:
    fields, arrays = [], []
    for place, (name, declaration) in enumerate(declared.items()):
        array = _as_declared(_array([row[place] for row in rows]), declaration.upper())
        field = pa.field(name, array.type)
        fields.append(may_be_dates(field) if re.search("(?i)DATE|STAMP", declaration) else field)
        arrays.append(array)
    return pa.record_batch(arrays, pa.schema(fields))


def _array(values: list[Any]) -> pa.Array:
    """The values in the one type that holds them all unchanged: at worst, text or bytes."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(*MISFITS):
            return pa.array(values)
    return pa.array([str(value) if isinstance(value, int | float) else value for value in values])


def _as_declared(array: pa.Array, declaration: str) -> pa.Array:
    """Numbers, or no values, in their column's declared type, if that changes none."""
    type = next((t for part, t in _DECLARED.items() if re.search(part, declaration)), array.type)
    if size := re.fullmatch(r"(?:NUMERIC|DECIMAL) *\( *([1-9]\d*) *(?:, *(\d+) *)?\)", declaration):
        scale = int(size[2] or 0)
        type = casts.decimal(max(int(size[1]) - scale, 0), scale)
    if casts.is_number(array.type) or pa.types.is_null(array.type):
        with suppress(*MISFITS):
            given = array.cast(pa.string()) if type == pa.bool_() else array
            return casts.cast(given, type, casts.Losses())
    return array
