"""Increments by a cursor: a column whose values only grow, such as an id or a time of change.

Its position is the table's own greatest value, so it is right on every branch and after a revert.
Rows can still arrive at that value, or with none. Those are told from the table's by content.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.formats.values.casts import is_moment, is_number, is_text
from corrie.sql import Engine, literal
from corrie.sql.names import quote
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import StoredTable
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write.relations import column_list, stream


@dataclass(frozen=True)
class Cursor:
    """A table's position. `last` is None while the column has no value."""

    connection: Connection
    table: StoredTable
    column: str
    last: pa.Scalar | None

    @classmethod
    def of(cls, connection: Connection, table: StoredTable, column: str) -> Self:
        field = table.arrow_schema.field(schemas.column(table.schema, column, table.name).name)
        if not (is_number(field.type) or is_moment(field.type) or is_text(field.type)):
            raise InvalidInputError(
                f"Column {field.name!r} cannot be a cursor. Choose a number, a date, a timestamp "
                "or a text that only grows."
            )
        with Engine(connection) as engine:
            values = scan_table(engine, table, columns=[field.name])
            greatest = values.aggregate(f"max({quote(field.name)})").to_arrow_table().column(0)
        last = schemas.cast(greatest, field)[0]
        return cls(connection, table, field.name, last if last.is_valid else None)

    def unseen(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The rows, in the table's types, less those that it has or that are older."""
        known: Counter[str] | None = None
        for batch in batches:
            values = batch.column(self.column)
            last = pa.scalar(None, values.type) if self.last is None else self.last
            tied = batch.filter(pc.or_kleene(values.is_null(), pc.equal(values, last)))
            if len(tied):
                shared = self._shared(batch.schema)
                known = self._ties(shared) if known is None else known
                digests = self._digests(schemas.fit(tied, shared))
                yield tied.filter(pa.array([not _take(known, digest) for digest in digests]))
            yield batch.filter(values.is_valid() if self.last is None else pc.greater(values, last))

    def _shared(self, given: pa.Schema) -> pa.Schema:
        """The columns by which rows are compared. A feature's values may be the table's own."""
        features = self.table.lineage.by_id
        pairs = zip(self.table.schema.fields, self.table.arrow_schema, strict=True)
        return pa.schema(
            field
            for column, field in pairs
            if field.name == self.column
            or (field.name in given.names and column.field_id not in features)
        )

    def _ties(self, shared: pa.Schema) -> Counter[str]:
        name = quote(self.column)
        where = f"{name} IS NULL"
        if self.last is not None:
            where += f" OR {name} = {literal(self.last.cast(pa.string()).as_py())}"
        with Engine(self.connection) as engine:
            pieces = stream(scan_table(engine, self.table, columns=shared.names, where=where))
            return Counter(d for rows in pieces for d in self._digests(schemas.fit(rows, shared)))

    def _digests(self, rows: pa.Table) -> list[str]:
        digest = f"md5(json_array({column_list(rows.column_names)})::VARCHAR)"
        with Engine(self.connection) as engine:
            return engine.db.from_arrow(rows).project(digest).to_arrow_table().column(0).to_pylist()


def _take(counts: Counter[str], key: str) -> bool:
    """Use up one of a key's count, if any is left."""
    if found := counts[key] > 0:
        counts[key] -= 1
    return found
