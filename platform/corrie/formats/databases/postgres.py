"""Reads PostgreSQL through ADBC, which streams a binary COPY as Arrow.

The driver garbles some types and values. The server is asked for the first as text, and to point
out the second.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import pyarrow as pa

from corrie.errors import InvalidInputError, UnavailableError, require
from corrie.formats.databases.since import Since
from corrie.formats.parts import BLOCK_BYTES, empty_batch, sized_by_values
from corrie.formats.values import casts
from corrie.formats.values.cells import MISFITS, first_misfit
from corrie.formats.values.numbers import Extent
from corrie.host.wording import shown, without_secrets

_ADDRESS = re.compile(r"(?:[^:@/?]*(?::(?P<password>[^@/?]*))?@)?[^@?]*(?:\?(?P<options>[^@]*))?")
_AS_THEY_COME = {"bool", "int2", "int4", "int8", "float4", "float8", "bytea", "uuid", "time"}
_MOMENTS = {"date", "timestamp", "timestamptz"}
_CASTS = {"oid": "::int8{0}", "money": "::numeric{0}::text{0}"}


def query(address: str, sql: str, since: Since | None) -> Iterator[pa.RecordBatch]:
    """`address` is a libpq URL without its scheme."""
    adbc = require("adbc_driver_postgresql.dbapi", "postgres")
    name, secrets = without_secrets(f"postgresql://{address}"), _secrets(address)
    if "connect_timeout=" not in address:
        address += f"{'&' if '?' in address else '?'}connect_timeout=10"
    try:
        with adbc.connect(f"postgresql://{address}") as connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute(f"SELECT * FROM ({sql}) AS q LIMIT 0")
            fields = list(cursor.fetch_arrow_table().schema)
            hint = {"adbc.postgresql.batch_size_hint_bytes": str(BLOCK_BYTES)}
            cursor.adbc_statement.set_options(**hint)
            cursor.execute(_select(fields, sql, since))
            with cursor.fetch_record_batch() as reader:
                batch = None
                for batch in reader:
                    yield _converted(batch, fields)
                if batch is None:
                    yield _converted(empty_batch(reader.schema), fields)
    except (adbc.Error, OSError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0].split("[libpq] ")[-1].split("ERROR:  ")[-1]
        for secret in secrets:
            cause = cause.replace(secret, "***")
        kind = UnavailableError if "Failed to connect" in cause else InvalidInputError
        raise kind(f"{name}: {cause.rstrip('. ')}. Nothing was imported.") from None


def _secrets(address: str) -> set[str]:
    """The passwords in a URL. One that libpq could take for a part of another field is refused."""
    found = _ADDRESS.fullmatch(address)
    if not found or re.search(r"%(?![0-9a-fA-F]{2})|%00|\s", address):
        raise InvalidInputError(
            "The database's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME. "
            "In a password, write @ / ? % as %40 %2F %3F %25. Or set PGPASSWORD."
        )
    given = [found["password"], *re.findall(r"password=([^&]*)", found["options"] or "")]
    return {form for secret in given if secret for form in (secret, unquote(secret))}


def _select(fields: Sequence[pa.Field], sql: str, since: Since | None) -> str:
    """The query with each column in a form that the driver reads, and last, a row's fault."""
    names = [f"c{place}" for place in range(len(fields))]
    values = [f"{name}{_cast(field)}" for name, field in zip(names, fields, strict=True)]
    faults = " ".join(
        f"WHEN {test} THEN {_literal(f'Column {field.name!r} holds {what}')}"
        for name, field in zip(names, fields, strict=True)
        for test, what in _faults(name, field)
    )
    condition = "true"
    if since:
        place = since.place([field.name for field in fields])
        condition = _condition(names[place], fields[place], since.value)
    return (
        f"SELECT {', '.join(values)}, CASE WHEN false THEN '' {faults} END "
        f"FROM ({sql}) AS q({', '.join(names)}) WHERE {condition}"
    )


def _type(field: pa.Field) -> str:
    """PostgreSQL's name for the type of a column, or of an array's elements."""
    name = field.metadata[b"POSTGRESQL:type"].decode()
    return name.removeprefix("_") if pa.types.is_list(field.type) else name


def _cast(field: pa.Field) -> str:
    if _type(field) in _AS_THEY_COME | _MOMENTS or field.type == pa.string():
        return ""
    brackets = "[]" if pa.types.is_list(field.type) else ""
    return _CASTS.get(_type(field), "::text{0}").format(brackets)


def _faults(name: str, field: pa.Field) -> Iterator[tuple[str, str]]:
    """Tests for the values that the driver would change without a word."""
    is_array = pa.types.is_list(field.type)
    if is_array:
        yield f"array_ndims({name}) > 1", "an array of several dimensions"
    beyond = {"time": ["24:00"]} | {moment: ["infinity", "-infinity"] for moment in _MOMENTS}
    for value in beyond.get(_type(field), ()):
        yield f"'{value}' = {f'ANY({name})' if is_array else name}", value


def _condition(name: str, field: pa.Field, value: pa.Scalar | None) -> str:
    """It is true where the server might order the values otherwise than the table does."""
    if value is None or pa.types.is_floating(value.type):
        return "true"
    text = value.cast(pa.string()).as_py()
    if _type(field) in ("int2", "int4", "int8", "numeric") and casts.is_number(value.type):
        bound = text if pa.types.is_integer(value.type) else f"{_literal(text)}::numeric"
        return f"{name} >= {bound} OR {name} IS NULL"
    if _type(field) in ("text", "varchar") and value.type == pa.string():
        return f'{name} COLLATE "C" >= {_literal(text)} OR {name} IS NULL'
    if _type(field) in _MOMENTS and value.type == field.type:
        return f"{name} >= {_literal(text)} OR {name} IS NULL"
    return "true"


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _converted(batch: pa.RecordBatch, fields: Sequence[pa.Field]) -> pa.RecordBatch:
    *arrays, faults = batch.columns
    if faults.null_count < len(faults):
        raise InvalidInputError(
            f"{faults.drop_null()[0]}, which its type in Iceberg cannot. In the query, cast it to "
            "text, or make such values NULL. Nothing was imported."
        )
    columns = [
        _decimals(array, field)
        if _type(field) in ("numeric", "money")
        else (pa.field(field.name, array.type), array)
        for array, field in zip(arrays, fields, strict=True)
    ]
    return pa.record_batch([array for _, array in columns], pa.schema(f for f, _ in columns))


def _decimals(text: pa.Array, field: pa.Field) -> tuple[pa.Field, pa.Array]:
    """Numerics as the decimal that was declared, or else as one that holds them, or as text."""
    is_array = pa.types.is_list(text.type)
    declared = int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - 4
    if declared >= 0:
        scale = ((declared & 0x7FF) ^ 1024) - 1024  # 11 bits, with a sign
        type = casts.decimal(max((declared >> 16) - scale, 0), max(scale, 0))
    else:
        extent = Extent.of((text.flatten() if is_array else text).drop_null())
        type = pa.string() if extent.floating else casts.decimal(extent.digits or 1, extent.scale)
    made = pa.field(field.name, pa.list_(type) if is_array else type)

    def cast(some: pa.Array) -> pa.Array:
        return casts.cast(some, made.type, casts.Losses())

    try:
        return made if declared >= 0 else sized_by_values(made), cast(text)
    except MISFITS:
        raise InvalidInputError(
            f"Column {field.name!r} holds {shown(text[first_misfit(text, cast)])}, which a decimal "
            "cannot. In the query, cast it to float8 or text. Nothing was imported."
        ) from None
