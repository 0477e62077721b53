"""One version of a corpus's Lance table, and when that table needs maintenance. Plain values."""

from dataclasses import dataclass, replace
from typing import Literal

_MOST_UNINDEXED = 500
_MOST_APPENDS = 8
_MERGED_AT_ONCE = 8
_LARGEST_FRAGMENT = 2**18
_MOST_GROWTH = 4
_SMALL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class IndexStats:
    """Counts the writes to a Lance table since it was created, to time a reindex or a rewrite."""

    first_rows: int
    deleted: int = 0
    unindexed: int = 0
    appends: int = 0
    refreshes: int = 0
    rows: int = 0
    first_bytes: int = 0
    bytes: int = 0

    def after(self, added: int, deleted: int) -> "IndexStats":
        return replace(
            self,
            rows=self.rows + added - deleted,
            deleted=self.deleted + deleted,
            unindexed=self.unindexed + added,
            appends=self.appends + 1,
        )

    def maintenance_due(self) -> Literal["rewrite", "refresh", None]:
        """A refresh merges small files and indexes the new rows, which searches scan until then.

        A rewrite trains new indices, and lets `gc` have the old table once no commit needs it. It
        comes only after writes that together cost as much as it does.
        """
        is_bloated = self.bytes > max(_MOST_GROWTH * self.first_bytes, _SMALL_BYTES)
        if self.rows > 2 * self.first_rows or self.deleted > self.rows or is_bloated:
            return "rewrite"
        if self.unindexed > _MOST_UNINDEXED or self.appends >= _MOST_APPENDS:
            return "refresh"
        return None

    def fragment_rows(self) -> int:
        """The next refresh merges the files with fewer rows than this.

        Every eighth takes in eight times as many, as in an LSM tree, so a row is rarely moved.
        """
        rows, count = max(self.unindexed, _MOST_APPENDS), self.refreshes + 1
        while count % _MERGED_AT_ONCE == 0:
            rows, count = rows * _MERGED_AT_ONCE, count // _MERGED_AT_ONCE
        return min(rows, _LARGEST_FRAGMENT)


@dataclass(frozen=True)
class Snapshot:
    """An immutable version of one branch of a Lance table. `wear` is the stats' stored key."""

    table: str
    branch: str | None
    version: int
    wear: IndexStats
    epoch: int | None = None
    """The rows' labels reflect the rights up to this epoch. The first format has no labels."""
    files: str | None = None
    """The key of the list of the objects that its write added. That names the list before it."""
    listed: float = 0
    """The store's time of the newest of those objects."""
    writes: int = 0
    """How many writes this Lance branch has had."""
