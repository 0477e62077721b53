"""How the catalog diffs, merges, keeps and validates datasets."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from corrie.catalog.auth.vendor import close_writes
from corrie.catalog.commits.derivations import with_origins
from corrie.catalog.kind import (
    Details,
    DiffOptions,
    EntryConflictError,
    Kind,
    MergeOptions,
    StoredObject,
)
from corrie.catalog.listing import Listing, Page, paged, verb_of, whole
from corrie.catalog.model import Change, Entry
from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, CorruptDataError, InvalidInputError
from corrie.sortedmap import Difference, Range, Row
from corrie.storage import layout
from corrie.training.shards import attributes, merging
from corrie.training.shards.manifest import KIND, Manifest
from corrie.training.shards.version import Version

_VERBS = ("added", "changed", "removed")
_CLASSES_NAMED = 10


class DatasetKind(Kind):
    def __init__(self, connection: Connection, options: MergeOptions | None = None) -> None:
        self._connection, self._storage = connection, connection.storage
        self._options = options or MergeOptions()

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        counts, listed = dict.fromkeys(_VERBS, 0), list[dict[str, Any]]()
        notes: tuple[str, ...] = ()
        if before and after:
            old, new = self._load(before), self._load(after)
            notes = _class_changes(old.manifest.classes, new.manifest.classes)
            for change in old.diff(new):
                if merging.meaning(change.before) != merging.meaning(change.after):
                    counts[verb := verb_of(change.before, change.after)] += 1
                    listed += [_described(change)] if counts[verb] <= options.limit else []
        else:
            counts[verb_of(before, after)] = Change(before, after).entry.meta["samples"]
        listed.sort(key=lambda sample: sample["change"])
        summary = ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
        lines = [*notes, f"samples: {summary or 'the same, in other shards'}", *map(_line, listed)]
        if listed and (more := sum(counts.values()) - len(listed)):
            lines.append(f"and {more:,} more")
        return Details(tuple(lines), {**counts, "samples": listed})

    def listing(self, before: Entry | None, after: Entry | None, page: Page) -> Listing:
        if not (before and after):
            version = self._load(Change(before, after).entry)
            total = version.manifest.samples
            return whole(version.scan(), total, merging.shown, "key", page, added=bool(after))
        old, new = self._load(before), self._load(after)
        pairs = ((a, b) for _, a, b in old.diff(new) if merging.meaning(a) != merging.meaning(b))
        notes = _class_changes(old.manifest.classes, new.manifest.classes)
        return replace(paged(pairs, merging.shown, "key", page), notes=notes)

    def merging_with(self, options: MergeOptions) -> Kind:
        return DatasetKind(self._connection, options)

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        if not base or not base.id == source.id == target.id:
            raise EntryConflictError("both sides packed it as a new dataset")
        was, theirs, ours = map(self._load, (base, source, target))
        changes, outline = merging.plan(was, theirs, ours, self._options.keep_rows)
        if dry_run or not changes:
            return target
        store = self._storage.writer(KIND, target.name, target.id)
        return ours.edited(changes, outline, store).entry

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterator[StoredObject]:
        """The manifest names them all, so no range is read."""
        yield StoredObject(self._storage.reader(entry).key(entry.location))
        yield from _named(self._load(entry).manifest)

    def validate(self, change: Change) -> None:
        if not (entry := change.after):
            return
        own = layout.prefix(KIND, entry.id)

        def require_own(key: object) -> None:
            if not str(key).startswith(own) or {"", ".", ".."} & set(str(key).split("/")):
                raise AccessDeniedError(f"Dataset {entry.name} names an object not its own.")

        require_own(self._storage.reader(entry).key(entry.location))
        try:
            after = self._load(entry)
        except CorruptDataError as error:
            raise InvalidInputError(f"Dataset {entry.name} has no readable manifest.") from error
        manifest, keys = after.manifest, [stored.key for stored in _named(after.manifest)]
        for key in keys:
            require_own(key)
        counts = {"samples": manifest.samples, "bytes": manifest.bytes}
        is_listed = manifest.index or after.map.count == manifest.samples
        if with_origins(entry, ()).meta != counts or not is_listed:
            raise InvalidInputError(f"The counts of dataset {entry.name} are not its manifest's.")
        after.map.validate(own, self._trusted(change.before, entry))
        close_writes(self._connection.database, entry, keys)

    def _trusted(self, before: Entry | None, after: Entry) -> set[Range]:
        """The ranges of the version that is replaced, which were checked when it was committed."""
        if not before or before.id != after.id:
            return set()
        try:
            return set(self._load(before).map.ranges)
        except CorruptDataError:
            return set()

    def _load(self, entry: Entry) -> Version:
        return Version(self._storage.reader(entry), entry)


def _named(manifest: Manifest) -> Iterator[StoredObject]:
    index = [manifest.index] if manifest.index else []
    for some in (index, manifest.ranges, manifest.shards, manifest.files.values()):
        yield from (StoredObject(stored.key, stored.size) for stored in some)


def _class_changes(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    """A model knows a class by its id, which no sample's row shows."""
    if new[: len(old)] != old:
        return (f"classes are numbered anew: {_some(new)}; they were {_some(old)}",)
    return (f"classes added: {_some(new[len(old) :])}",) if new != old else ()


def _some(classes: tuple[str, ...]) -> str:
    more = len(classes) - _CLASSES_NAMED
    return (", ".join(classes[:_CLASSES_NAMED]) or "none") + f" and {more:,} more" * (more > 0)


def _described(change: Difference) -> dict[str, Any]:
    """A sample's change, with the label and the attributes that differ, before and after."""

    def said(row: Row | None) -> dict[str, Any]:
        return {"label": row["label"], **attributes.decode(row["attributes"])} if row else {}

    key, before, after = change
    old, new = said(before), said(after)
    differ = [name for name in old | new if old.get(name) != new.get(name)]
    return {
        "key": key,
        "change": verb_of(before, after),
        "before": {name: old.get(name) for name in differ} if before else None,
        "after": {name: new.get(name) for name in differ} if after else None,
        "new_bytes": bool(after and (not before or before["checksum"] != after["checksum"])),
    }


def _line(sample: dict[str, Any]) -> str:
    old, new = sample["before"], sample["after"]
    if sample["change"] == "changed":
        notes = [f"{name} {old[name]} -> {new[name]}" for name in old]
        notes += ["packed again"] * sample["new_bytes"]
    else:
        notes = [f"label {label}"] if (label := (old or new or {}).get("label")) else []
    return f"{sample['change']} {sample['key']}" + f": {', '.join(notes)}" * bool(notes)
