"""A table's scan plan: the Parquet files to read. It lets the loader do without Iceberg."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from corrie.catalog.model import Entry


@dataclass(frozen=True)
class ScanFile:
    """One Parquet file of a table."""

    path: str
    """Its key in the lake's bucket."""
    size: int
    deleted: Sequence[int] = ()
    """Positions, within the file, of the rows that delete files remove."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Values of columns that the file lacks: partition values and defaults. Others are NULL."""


@dataclass(frozen=True)
class RowFilter:
    """A condition on rows. The loader evaluates it once, before the first batch."""

    columns: tuple[str, ...]
    keeps: Callable[[pa.Table], pa.Array | pa.ChunkedArray]
    """Given those columns, one boolean a row, in the same order. NULL drops the row."""


@dataclass(frozen=True)
class TableScan:
    """The scan plan of one table at one commit: its files, columns and row filter."""

    entry: "Entry"
    commit: str
    schema: pa.Schema
    """The whole table's. Every field, nested ones too, has `PARQUET:field_id` metadata."""
    columns: tuple[str, ...]
    files: tuple[ScanFile, ...]
    filter: RowFilter | None = None
    split: str = ""
    where: str = ""
    """The two that `filter` was made of, as lineage shows them."""
