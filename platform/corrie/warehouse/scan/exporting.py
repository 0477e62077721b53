"""Writes a table to a local file, with every value as it is stored."""

import os
import secrets
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.sql import Engine, rendering
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import scan_table

_TEXT: dict[str, rendering.Format] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_BATCH_ROWS = 65_536


def export(
    connection: Connection,
    table: StoredTable,
    file: str | os.PathLike[str],
    where: str | None = None,
) -> int:
    """Stream the rows to a file that appears only when it is whole. Returns their number."""
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (leaves an unknown ~name alone)
    suffix = path.suffix.lower()
    if "://" in os.fspath(file) or suffix not in (".parquet", *_TEXT):
        raise InvalidInputError(
            f"Cannot export to {file}. Give a local path that ends in .parquet, .csv or .jsonl."
        )
    draft = path.with_name(f".corrie-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as out, Engine(connection) as engine:
            result = scan_table(engine, table, where=where)
            if suffix in _TEXT:
                reply = rendering.Reply(_TEXT[suffix], "", exact=True)
                rows = rendering.write(result, out, reply).rows
            else:
                rows = _write_parquet(result, table.arrow_schema, out)
        draft.replace(path)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {file}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
    return rows


def _write_parquet(result: duckdb.DuckDBPyRelation, schema: pa.Schema, out: IO[bytes]) -> int:
    rows = 0
    with pq.ParquetWriter(out, schema) as writer:
        for batch in result.to_arrow_reader(_BATCH_ROWS):
            writer.write_table(schemas.fit(batch, schema))
            rows += len(batch)
    return rows
