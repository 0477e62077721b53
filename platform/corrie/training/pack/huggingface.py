"""Reads Parquet files as rows, with the meaning that Hugging Face's `datasets` gives to columns."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corrie.errors import InvalidInputError

_FEATURES = b"huggingface"
_BATCH_ROWS = 256


def wrote(path: Path) -> bool:
    """Whether `datasets` wrote a file."""
    try:
        return _FEATURES in (pq.read_schema(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column, by id."""
    try:
        features = json.loads((schema.metadata or {})[_FEATURES])["info"]["features"]
        return {
            name: [str(each) for each in feature["names"]]
            for name, feature in features.items()
            if name in schema.names and _type_of(feature) == "ClassLabel"
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def rows(name: str, path: Path) -> pa.RecordBatchReader:
    """A file's rows. An `Image`, `Audio` or `Video` is the bytes of its file."""
    with _reading(name):
        empty = _plain(name, no_rows(pq.read_schema(path)))

    def batches() -> Iterator[pa.RecordBatch]:
        options: dict[str, Any] = {"page_checksum_verification": True, "buffer_size": 2**20}
        with _reading(name), pq.ParquetFile(path, pre_buffer=False, **options) as file:
            yield from (_plain(name, batch) for batch in file.iter_batches(_BATCH_ROWS))

    return pa.RecordBatchReader.from_batches(empty.schema, batches())


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    """Arrow's own ways to an empty batch fail on some tensors."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # of the disk, and not of the file's content
            raise
        cause = str(error).strip().rstrip(".")
        raise InvalidInputError(
            f"{name} cannot be read as Parquet: {cause}. Nothing was packed."
        ) from error


def _type_of(feature: object) -> object:
    return feature.get("_type") if isinstance(feature, dict) else None


def _plain(name: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if isinstance(column.type, pa.ExtensionType):  # `Array2D`, once `datasets` is imported
            column = column.storage
        if pa.types.is_struct(column.type) and {*column.type.names} == {"bytes", "path"}:
            content, paths = (pc.struct_field(column, part) for part in ("bytes", "path"))
            if len(missing := paths.filter(content.is_null()).drop_null()):
                raise InvalidInputError(
                    f"{name}: {field.name} has only the path {missing[0].as_py()}, and not its "
                    "bytes. Before `to_parquet`, embed them: `ds.with_format('arrow').map("
                    "datasets.table.embed_table_storage, batched=True)`. Nothing was packed."
                )
            column = content
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, batch.schema.names, metadata=batch.schema.metadata)
