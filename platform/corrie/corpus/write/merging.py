"""Diff and three-way merge of two manifests' documents. Pure functions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.record import Record
from corrie.corpus.versions.manifest import Pair

Records = Mapping[str, Record]


@dataclass(frozen=True)
class Merge:
    """The result of a merge. `records` is valid only if `conflicts` is empty."""

    records: list[Record]
    conflicts: list[Record]


def merge(
    base: Records, source: Records, target: Records, rights: Rights, sees: Callable[[Record], bool]
) -> Merge:
    """By document id. Two documents at one path conflict, as do two changes of one document.

    Where both sides added the same file, the target's stays, if the caller `sees` both.
    """
    paths: dict[str, Record] = {}
    conflicts = []
    for id in sorted(source.keys() | target.keys()):
        was, theirs, ours = (_facts(side.get(id)) for side in (base, source, target))
        if not theirs == ours != was:  # one new content on both sides is no clash, approved or not
            was, theirs, ours = (_state(side.get(id), rights) for side in (base, source, target))
        if theirs not in (was, ours) and ours != was:
            conflicts.append(target.get(id) or source[id])
        elif record := (target if theirs in (was, ours) else source).get(id):
            other = paths.setdefault(record.path, record)
            if other is record:
                continue
            if not (other.facts == record.facts and sees(other) and sees(record)):
                conflicts.append(other if theirs in (was, ours) else record)  # the source's
            elif id in target:
                paths[record.path] = record
    return Merge(list(paths.values()), conflicts)


def yielding(
    base: Records, kept: Records, other: Records, rights: Rights, sees: Callable[[Record], bool]
) -> tuple[Records, set[str]]:
    """`other`, with the documents that clash as `kept` has them, and the ids of those."""
    ids: set[str] = set()
    # A document that moves back may clash with one more.
    while conflicts := merge(base, kept, other, rights, sees).conflicts:
        paths = {record.path for record in conflicts}
        ids |= {r.id for r in (*kept.values(), *other.values()) if r.path in paths}
        other = {id: r for id, r in other.items() if id not in ids}
        other |= {id: r for id, r in kept.items() if id in ids}
    return other, ids


def sides(theirs: Iterable[Pair], ours: Iterable[Pair]) -> tuple[Records, Records, Records]:
    """The base, the source and the target, but for the documents that neither side changed.

    Those cannot clash with another: whoever took one's path has moved or removed it.
    """
    base: dict[str, Record] = {}
    now: tuple[dict[str, Record | None], ...] = {}, {}
    for changes, side in zip((theirs, ours), now, strict=True):
        for old, new in changes:
            base |= {old.id: old} if old else {}
            side |= {record.id: new for record in (old, new) if record}
    source, target = ({id: r for id, r in (base | side).items() if r} for side in now)
    return base, source, target


def verbs(old: Record | None, new: Record | None, rights: Rights) -> Iterator[tuple[str, str]]:
    """What a diff says of one document: `added`, `updated`, `renamed` or `removed`, and where."""
    if old and new:
        if old.facts[1:] != new.facts[1:] or _searched(old, rights) != _searched(new, rights):
            yield "updated", new.path
        if old.path != new.path:
            yield "renamed", f"{old.path} -> {new.path}"
    elif record := old or new:
        yield "removed" if old else "added", record.path


def is_edit(old: Record | None, new: Record | None, rights: Rights) -> bool:
    """Whether a document differs by more than a rebuild."""
    was, now = (
        r and (r.path, r.newest.hash, r.source, r.metadata, r.url, _searched(r, rights))
        for r in (old, new)
    )
    return was != now


def _facts(record: Record | None) -> object:
    return record and record.facts


def _state(record: Record | None, rights: Rights) -> object:
    return record and (record.facts, _searched(record, rights))


def _searched(record: Record, rights: Rights) -> str | None:
    """Under equal pending contents, two versions may have different approved ones."""
    serving = rights.serving(record)
    return serving.hash if serving else None
