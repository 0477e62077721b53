"""Writes to the table `trips` as another engine would."""

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from corrie.catalog.model import Change
from corrie.warehouse.iceberg.stored import StoredTable, find
from corrie.warehouse.write import external
from corrie.warehouse.write.draft import Draft


def commit_outside(branch, metadata):
    checkout, table = branch._checkout, find(branch._checkout, "trips")
    entry = external.accept(checkout.connection, "trips", table.entry.id, table, metadata)
    checkout.commit([Change(table.entry, entry)], "An outside write")


def delete_outside(branch, file, position, content=DataFileContent.POSITION_DELETES):
    """Mark one row of the table's nth file as deleted, with no bounds to say which file."""
    connection, table = branch._checkout.connection, find(branch._checkout, "trips")
    sink = pa.BufferOutputStream()
    path = table.tasks()[file].file.file_path
    pq.write_table(pa.table({"file_path": [path], "pos": [position]}), sink)
    store, written = connection.storage.writer("table", "trips", table.entry.id), sink.getvalue()
    store.put(store.prefix + "deletes.parquet", written.to_pybytes())
    deletes = DataFile.from_args(
        content=content,
        file_path=store.uri(store.prefix + "deletes.parquet"),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=len(written),
    )
    deletes.spec_id = 0
    draft = Draft(connection, "trips", table)
    draft.changes.added.append(deletes)
    commit_outside(branch, StoredTable.load(connection, draft.finish()).metadata)
