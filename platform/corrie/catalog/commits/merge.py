"""Three-way merge of whole commits: which side wins each entry, and which need combining."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from corrie.catalog.commits import graph, tree
from corrie.catalog.model import Change, Entry, Key
from corrie.errors import Conflict, InvalidInputError
from corrie.kinds import rivals

Entries = Mapping[Key, Entry]
Side = Literal["source", "target"]

AMBIGUOUS = Entry("", "", "", "")
"""Stands in a base where two common ancestors changed the entry differently."""


@dataclass(frozen=True)
class BothChanged:
    """An entry that both sides changed, which its kind has to merge."""

    base: Entry | None
    source: Entry
    target: Entry


@dataclass(frozen=True)
class Plan:
    """What a merge takes whole from the source, has to combine, and cannot resolve."""

    take: list[Change]
    combine: list[BothChanged]
    conflicts: list[Conflict]


def plan(
    base: Entries,
    source: Entries,
    target: Entries,
    keep: Mapping[str, Side],
    is_known: Callable[[Key], bool] = lambda _: True,
) -> Plan:
    """`keep` picks a side for entries that both changed, by `NAME` or `KIND:NAME`.

    It reaches only those that are known to the caller.
    """
    keys = sorted(source.keys() | target.keys())
    sides = {key: side for key in keys if (side := _side(keep, key)) and is_known(key)}
    _check_keep(keep, list(sides))
    result = Plan([], [], [])
    for key in keys:
        was, theirs, ours = base.get(key), source.get(key), target.get(key)
        side = sides.get(key)
        if theirs in (ours, was) or (ours != was and side == "target"):
            continue
        if ours == was or side == "source":
            result.take.append(Change(ours, theirs))
        elif was is AMBIGUOUS:
            result.conflicts.append(Conflict(*key, "its two common ancestors differ"))
        elif theirs is None:
            result.conflicts.append(Conflict(*key, "dropped on the source, changed on the target"))
        elif ours is None:
            result.conflicts.append(Conflict(*key, "dropped on the target, changed on the source"))
        else:
            result.combine.append(BothChanged(was, theirs, ours))
    _settle_names(result, target, sides)
    return result


def _settle_names(plan: Plan, target: Entries, sides: Mapping[Key, Side]) -> None:
    """Where the source brings a name that the target has given to an entry of another kind."""
    dropped = {change.key for change in plan.take if not change.after}
    for change in [change for change in plan.take if not change.before]:
        kind, name = change.key
        for key in {(other, name) for other in rivals(kind)} & (target.keys() - dropped):
            side = sides.get(change.key)
            if side == "source":
                plan.take.append(Change(target[key], None))
                continue
            plan.take.remove(change)
            if side is None:
                cause = f"a {kind} on the source, a {key[0]} on the target"
                plan.conflicts.append(Conflict(kind, name, cause))


def entries_at(sql: sa.Connection, vertex: graph.Vertex) -> dict[Key, Entry]:
    return {entry.key: entry for entry in tree.entries(sql, vertex.live_tree().values())}


def base_entries(sql: sa.Connection, bases: list[graph.Vertex]) -> dict[Key, Entry]:
    """The entries of the merge base. Several bases, left by crossing merges, are merged first."""
    merged = entries_at(sql, bases[0])
    for index, other in enumerate(bases[1:], 1):
        older = graph.merge_bases(sql, bases[:index], [other])
        theirs = entries_at(sql, other)
        if all(vertex.tree is not None for vertex in older):
            was = base_entries(sql, older)
        else:
            was = dict.fromkeys(theirs.keys() | merged.keys(), AMBIGUOUS)
        for key in theirs.keys() | merged.keys():
            if theirs.get(key) in (merged.get(key), was.get(key)):
                continue
            if merged.get(key) != was.get(key) or was.get(key) is AMBIGUOUS:
                merged[key] = AMBIGUOUS
            elif key in theirs:
                merged[key] = theirs[key]
            else:
                del merged[key]
    return merged


def changes_since(
    sql: sa.Connection, bases: list[graph.Vertex], source: graph.Vertex, target: graph.Vertex
) -> list[Change]:
    """What the source changed in the merge base. Where that is ambiguous, the target stands in."""
    base, theirs = base_entries(sql, bases), entries_at(sql, source)
    ours = entries_at(sql, target) if AMBIGUOUS in base.values() else {}
    pairs = (
        (ours.get(key) if base.get(key) is AMBIGUOUS else base.get(key), theirs.get(key))
        for key in sorted(base.keys() | theirs.keys())
    )
    return [Change(was, now) for was, now in pairs if was != now]


def _side(keep: Mapping[str, Side], key: Key) -> Side | None:
    return keep.get(":".join(key)) or keep.get(key[1])


def _check_keep(keep: Mapping[str, Side], keys: list[Key]) -> None:
    names = {name for _, name in keys} | {":".join(key) for key in keys}
    for name, side in keep.items():
        if side not in ("source", "target"):
            raise InvalidInputError(f"Keep either source or target for {name}, not {side!r}.")
        if name not in names:
            raise InvalidInputError(f"Cannot keep {name}: neither side has such an entry.")
