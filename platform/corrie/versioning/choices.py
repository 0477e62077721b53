"""A caller's ways out of conflicts: `--keep`, `--keep-rows`, `--key` and `--recompute`."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from corrie.catalog.auth.rights import Access
from corrie.catalog.commits.derivations import origins, with_origins
from corrie.catalog.commits.merge import Entries, Side
from corrie.catalog.kind import MergeOptions, kind_of
from corrie.catalog.model import Change, Entry, Key, State
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.kinds import STORED, noun_of

_SCOPED_COLUMN = re.compile(r"table:([\w.-]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class Choices:
    """What a caller asks of one merge or revert. In `keep_rows`, a name alone is a table's."""

    keep: Mapping[str, Side] = field(default_factory=dict)
    keep_rows: Mapping[str, Side] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    recompute: bool = False

    def check(self, known: Collection[Key]) -> None:
        """`known` are the entries of both sides that the caller may read."""
        for name, side in self.keep_rows.items():
            if side not in ("source", "target"):
                raise InvalidInputError(f"Keep either source or target for {name}, not {side!r}.")
            kind, _, bare = name.rpartition(":")
            if (key := (kind or "table", bare)) not in known:
                noun = noun_of(key[0])
                raise InvalidInputError(
                    f"Cannot keep rows of {name}: neither side has that {noun}."
                )
            if {bare, ":".join(key)} & self.keep.keys():
                raise InvalidInputError(f"Pass either --keep or --keep-rows for {name}, not both.")

    def of(self, entry: Entry) -> MergeOptions:
        side = self.keep_rows.get(":".join(entry.key))
        if not side and entry.kind == "table":
            side = self.keep_rows.get(entry.name)
        scoped = [_SCOPED_COLUMN.fullmatch(column) for column in self.key]
        own = tuple(found[2] for found in scoped if found and found[1] == entry.name)
        common = tuple(column for column in self.key if not _SCOPED_COLUMN.fullmatch(column))
        return MergeOptions(side, own or common, self.recompute)


def recomputed(
    connection: Connection,
    access: Access,
    head: str,
    source: Entries,
    target: Entries,
    changes: Sequence[Change],
) -> list[Change]:
    """A merge's changes, once each kind has brought up to date what it computes.

    The kinds see the merged entries that the caller may read.
    """
    result = {change.key: change for change in changes}
    merged = {**target, **{key: change.after for key, change in result.items()}}
    unseen: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for entry in (change.after for change in changes):
        if entry and entry.kind in STORED and access.may(entry, "write"):
            sides = [source] if entry == source.get(entry.key) else [source, target]
            unseen[entry.kind][entry.name] = {
                key[1] for side in sides for key in merged if side.get(key) != merged[key]
            }
    state = State(head, tuple(e for e in merged.values() if e and access.may(e, "read")))
    for kind, entries in unseen.items():
        for entry in kind_of(connection, kind).recompute(state, entries):
            made = with_origins(entry, origins(merged[entry.key]))
            result[entry.key] = Change(target.get(entry.key), made)
    return list(result.values())
