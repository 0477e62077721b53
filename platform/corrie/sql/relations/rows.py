"""Rows that Python computes, as a relation: those of a table function, or of a listing."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corrie.catalog.kind import Columns, Filters
from corrie.sql.database import exact_path, literal
from corrie.sql.names import quote

INSTANT = pa.timestamp("us", "UTC")

_TYPES = {
    "bool": "BOOLEAN",
    "string": "VARCHAR",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "double": "DOUBLE",
    str(INSTANT): "TIMESTAMPTZ",
}


def _sql_type(type: pa.DataType) -> str:
    return f"{_sql_type(type.value_type)}[]" if pa.types.is_list(type) else _TYPES[str(type)]


@dataclass(frozen=True)
class Rows:
    """A schema, and how to get the rows, in pieces, if a query turns out to need them.

    `read` is given the query's filters. It may ignore them: DuckDB filters again.
    """

    schema: pa.Schema
    read: Callable[[Filters], Iterable[pa.Table]]
    json: tuple[str, ...] = ()
    """The columns whose text is JSON."""

    def columns(self) -> Columns:
        return {
            id_: (field.name, "JSON" if field.name in self.json else _sql_type(field.type))
            for id_, field in enumerate(self.schema, 1)
        }

    def select(self, filters: Filters, folder: Path) -> str:
        """A SELECT over a file in the query's own folder. The rows never enter the cache."""
        path = folder / f"rows-{secrets.token_hex(8)}.parquet"
        with pq.ParquetWriter(path, self.schema) as writer:
            for piece in self.read(filters) if filters else ():
                writer.write_table(piece)
        casts = (
            f"{quote(name)}::{type} AS {quote(name)}" for name, type in self.columns().values()
        )
        source = f"read_parquet({literal(exact_path(path))}, hive_partitioning = false)"
        return f"SELECT {', '.join(casts)} FROM {source}"
