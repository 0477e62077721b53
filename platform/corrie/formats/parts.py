"""What every format's reader returns: Arrow batches, with each row's line number for errors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pyarrow as pa

from corrie.formats import limits
from corrie.formats.values.sizes import decoded_bytes

BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 32_768
BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Block:
    """A record batch, with the line, row or record number that each row has in its file."""

    batch: pa.RecordBatch
    positions: Sequence[int]


@dataclass
class Part:
    """One opened file or data frame of an import. `blocks` scans it, any number of times."""

    name: str
    schema: pa.Schema
    blocks: Callable[[], Iterator[Block]]
    unit: str = "row"
    # Positions of text columns that may hold any type, and of those that may hold only dates.
    untyped: frozenset[int] = frozenset()
    maybe_dates: frozenset[int] = frozenset()
    # Whether the format gives each cell a type, as all but delimited text do.
    typed: bool = True
    # The decimal mark that files of this kind have, where there is a convention.
    usual_decimal: str | None = "."
    # Its file's absolute path or URL.
    location: str | None = None
    detected: dict[str, str] = field(default_factory=dict)
    # By topic, so that a second pass over the file repeats none.
    warnings: dict[str, str] = field(default_factory=dict)

    def where(self, position: int, column: str | None = None) -> str:
        """A place in the file, as messages name it."""
        place = f"{self.name} {self.unit} {position}"
        return place if column is None else f"{place}, column {column!r}"


def sized_by_values(field: pa.Field) -> pa.Field:
    """Mark a frame's column: its decimals are only as large as the values at hand."""
    return field.with_metadata({b"corrie": b"sized by values"})


def may_be_dates(field: pa.Field) -> pa.Field:
    """Mark a frame's column: if it is text, that may hold dates."""
    return field.with_metadata({b"corrie": b"may be dates"})


def has_mark(field: pa.Field, mark: Callable[[pa.Field], pa.Field]) -> bool:
    return field.metadata == mark(field).metadata


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema)


def numbered(batches: Iterable[pa.RecordBatch], name: str, start: int = 1) -> Iterator[Block]:
    """Batches as blocks of a bounded size when decoded, with their rows counted."""
    for batch in batches:
        for offset in range(0, len(batch), 2 * BLOCK_ROWS):
            for piece, size in _pieces(batch.slice(offset, 2 * BLOCK_ROWS)):
                limits.DECODED_ROW.check(size, f"{name} row {start}")
                yield Block(piece, range(start, start + len(piece)))
                start += len(piece)


def _pieces(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices, with their sizes. Only a single row can be larger than four blocks."""
    [size] = decoded_bytes(batch, np.array([len(batch)]))
    if size <= 4 * BLOCK_BYTES:
        yield batch, int(size)
        return
    before, start = decoded_bytes(batch, np.arange(len(batch) + 1)), 0
    while start < len(batch):
        fitting = int(np.searchsorted(before, before[start] + 4 * BLOCK_BYTES, "right")) - 1
        end = max(start + 1, fitting)
        yield batch.slice(start, end - start), int(before[end] - before[start])
        start = end


def ahead(blocks: Iterator[Block], thread: Executor) -> Iterator[Block]:
    """The same blocks, each made on another thread while the caller works on the one before."""
    # The thread is the caller's: an abandoned generator that joined one could deadlock the GC.
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block


def spool(blocks: Iterable[Block], scratch: Path) -> Callable[[], Iterator[Block]]:
    """Keep on disk the blocks that can be made only once, or only slowly. Schemas may differ."""
    with NamedTemporaryFile(dir=scratch, delete=False) as file:
        for block in blocks:
            batch = block.batch.append_column("", pa.array(block.positions, pa.int64()))
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_batch(batch)
        size = file.tell()

    def replay() -> Iterator[Block]:
        with pa.OSFile(file.name) as source:
            while source.tell() < size:
                for batch in pa.ipc.open_stream(source):
                    last = batch.num_columns - 1
                    yield Block(batch.remove_column(last), batch.column(last).to_numpy())

    return replay
