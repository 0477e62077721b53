"""Orders the syncs of one source by when they listed it.

A sync can end long after it looked at its source, as when a job resumes after a crash. It must
not undo one that looked later, nor give back a right that the later one took away.
"""

import hashlib
import json
from dataclasses import dataclass

import sqlalchemy as sa

from corrie.catalog.database import Database, insert
from corrie.catalog.schema.documents import sync_turns
from corrie.errors import ConflictError


@dataclass(frozen=True)
class Turns:
    database: Database
    corpus: str
    source: str

    def take(self) -> int:
        """A number above all earlier ones. Take it before listing the source."""
        with self.database.write() as sql:
            turn = self._latest(sql, "taken") + 1
            self._advance(sql, turn, "taken")
        return turn

    def claim_documents(self, turn: int, branch: str) -> None:
        """Raise if a later sync has reached this branch. Call it before each try to commit."""
        with self.database.write() as sql:
            if not self._advance(sql, self._taken(sql, turn), "documents", branch):
                raise ConflictError(
                    f"A later sync of this source has reached {self.corpus} on {branch}. "
                    "This one was out of date, and changed nothing."
                )

    def claim_readers(self, turn: int) -> None:
        """Keep earlier syncs from setting readers. Those are the same on every branch."""
        with self.database.write() as sql:
            self._advance(sql, self._taken(sql, turn), "readers")

    def may_set_readers(self, sql: sa.Connection, turn: int) -> bool:
        """Ask in the transaction that sets them."""
        return turn >= self._latest(sql, "readers")

    def _taken(self, sql: sa.Connection, turn: int) -> int:
        """A client sends its turn back, and a made-up one must not shut out all later syncs."""
        return min(turn, self._latest(sql, "taken"))

    def _advance(self, sql: sa.Connection, turn: int, *what: str) -> bool:
        if turn < self._latest(sql, *what):
            return False
        row = insert(sql, sync_turns).values(digest=self._digest(*what), turn=turn)
        sql.execute(row.on_conflict_do_update(index_elements=["digest"], set_={"turn": turn}))
        return True

    def _latest(self, sql: sa.Connection, *what: str) -> int:
        found = sa.select(sync_turns.c.turn).where(sync_turns.c.digest == self._digest(*what))
        return sql.scalar(found) or 0

    def _digest(self, *what: str) -> str:
        return hashlib.sha256(json.dumps([self.corpus, self.source, *what]).encode()).hexdigest()
