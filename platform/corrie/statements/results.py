"""What a script did."""

import io
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from corrie.sql import rendering
from corrie.sql.database import open_database


@dataclass(frozen=True)
class StatementResult:
    """One statement: its verb, what it names, and the rows that it added, changed or removed."""

    statement: str
    name: str
    rows: int | None = None
    """None for a statement that is not about rows, such as DROP."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Executed:
    """The result of `Branch.execute`: its one commit, and what each statement did."""

    commit: str
    statements: tuple[StatementResult, ...]

    @property
    def rows(self) -> int:
        """The rows that were added, changed or removed, by all statements together."""
        return sum(result.rows or 0 for result in self.statements)

    @property
    def notes(self) -> tuple[str, ...]:
        """What deserves a look, such as a feature that is now stale."""
        return tuple(note for result in self.statements for note in result.notes)

    def to_arrow(self) -> pa.Table:
        """A row for each statement."""
        text = pa.string()
        schema = pa.schema({"statement": text, "name": text, "rows": pa.int64(), "notes": text})
        rows = [vars(s) | {"notes": " ".join(s.notes) or None} for s in self.statements]
        return pa.Table.from_pylist(rows, schema.with_metadata({"commit": self.commit}))


def report(executed: Executed, format: rendering.Format) -> tuple[IO[bytes], rendering.Sent]:
    """A server's reply to a script, in the form of its reply to a query."""
    out = io.BytesIO()
    with open_database(None, {"threads": 1}) as database:
        rows = database.from_arrow(executed.to_arrow())
        sent = rendering.write(rows, out, rendering.Reply(format, executed.commit))
    out.seek(0)
    return out, sent
