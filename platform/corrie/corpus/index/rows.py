"""Chunks as Arrow rows. Staged rows are bare; those in Lance also say whose they are."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrie.corpus.acl.rights import Rights
from corrie.corpus.index import analyser, prefilter
from corrie.corpus.records.documents import Chunk
from corrie.corpus.records.record import Record, Revision, to_json

_OWNER = pa.schema(
    [
        ("revision", pa.int64()),
        ("document", pa.string()),
        ("path", pa.string()),
        ("title", pa.string()),
        ("readers", pa.list_(pa.string())),
        ("serving", pa.bool_()),
        ("labels", pa.list_(pa.int64())),
        ("record", pa.string()),
    ]
)
_CHUNKS = pa.schema(
    [
        ("content", pa.string()),
        ("text", pa.string()),
        ("context", pa.string()),
        ("start", pa.int64()),
        ("page", pa.int32()),
        ("section", pa.string()),
        ("terms", pa.string()),
    ]
)
BARE_COLUMNS = [*_CHUNKS.names, "vector"]


def bare(
    chunks: Sequence[tuple[str, Chunk]], vectors: NDArray[np.float32], language: str
) -> pa.Table:
    """Rows for chunks, each given with the name of its content."""
    rows = [
        vars(chunk) | {"content": name, "terms": " ".join(analyser.terms(chunk.passage, language))}
        for name, chunk in chunks
    ]
    column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])
    return pa.Table.from_pylist(rows, _CHUNKS).append_column("vector", column)


def owner(record: Record, revision: Revision, rights: Rights) -> dict[str, Any]:
    """The document's columns in the rows of one revision."""
    return {
        "revision": record.key(revision),
        "document": record.id,
        "path": record.path,
        "title": revision.title,
        "readers": rights.allow(record),
        "serving": rights.serving(record) == revision,
        "labels": prefilter.labels_of(record, revision, rights),
        "record": to_json(record),
    }


def owned(rows: pa.Table, owners: Mapping[str, Sequence[dict[str, Any]]]) -> pa.Table:
    """Add the document's columns to bare rows, with one copy for each owner of their content."""
    picks, columns = [], []
    for index, content in enumerate(rows["content"].to_pylist()):
        for each in owners.get(content, ()):
            picks.append(index)
            columns.append(each)
    table = pa.Table.from_pylist(columns, _OWNER)
    picked = rows.take(pa.array(picks, pa.int64()))
    for name in BARE_COLUMNS:
        table = table.append_column(name, picked[name])
    return table


def vectors_of(rows: pa.Table) -> NDArray[np.float32]:
    """The rows' vectors as one matrix."""
    column = rows["vector"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), column.type.list_size)


def encode(table: pa.Table) -> bytes:
    """An Arrow stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def decode(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


class Spool:
    """Spills Arrow tables to an anonymous temporary file, so a crash leaves no text behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._spans: list[tuple[int, int]] = []

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.__getitem__, range(len(self._spans)))

    def __getitem__(self, index: int) -> pa.Table:
        start, size = self._spans[index]
        self._file.seek(start)
        return decode(self._file.read(size))

    def append(self, table: pa.Table) -> None:
        start = self._file.seek(0, 2)
        self._spans.append((start, self._file.write(encode(table))))

    def reader(self) -> pa.RecordBatchReader:
        """All the rows as one stream. The spool must not be empty."""
        batches = (batch for table in self for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(self[0].schema, batches)

    def close(self) -> None:
        self._file.close()
