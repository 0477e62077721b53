"""One version of a corpus's Lance table, and when that table needs maintenance. Plain values."""

from dataclasses import dataclass, replace
from typing import Literal

_MOST_UNINDEXED = 500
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
    writes: int = 0
    first_bytes: int = 0
    bytes: int = 0

    def after(self, added: int, deleted: int) -> "IndexStats":
        return replace(
            self,
            rows=self.rows + added - deleted,
            deleted=self.deleted + deleted,
            unindexed=self.unindexed + added,
            appends=self.appends + 1,
            writes=self.writes + 1,
        )

    def maintenance_due(self) -> Literal["rewrite", "refresh", None]:
        """A refresh indexes the new rows, which searches scan until then.

        Lance then writes its text index anew, so it waits for many rows. A rewrite trains new
        indices, and lets `gc` have the old table once no commit needs it. It comes only after
        writes that together cost as much as it does.
        """
        is_bloated = self.bytes > max(_MOST_GROWTH * self.first_bytes, _SMALL_BYTES)
        if self.rows > 2 * self.first_rows or self.deleted > self.rows or is_bloated:
            return "rewrite"
        return "refresh" if self.unindexed > _MOST_UNINDEXED else None

    def merged_writes(self) -> int:
        """How many of the last writes' unindexed rows now move into one file."""
        return _tier(self.appends)

    def fragment_rows(self) -> int:
        """The next refresh merges the files that have fewer rows than this."""
        return min(_MOST_UNINDEXED * _tier(self.refreshes + 1), _LARGEST_FRAGMENT)


def _tier(count: int) -> int:
    """8 at every eighth count, 64 at every 64th, and so on. As in an LSM tree, rows rarely move."""
    return _MERGED_AT_ONCE * _tier(count // _MERGED_AT_ONCE) if count % _MERGED_AT_ONCE == 0 else 1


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
    branched: int = 0
    """How many writes the table had had when this Lance branch began."""
