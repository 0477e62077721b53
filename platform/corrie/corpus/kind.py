"""What the catalog needs of corpora: diff, merge, their objects, and no commits from outside."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from corrie.catalog.database import batches
from corrie.catalog.kind import (
    Details,
    DiffOptions,
    EntryConflictError,
    Kind,
    MergeOptions,
    StoredObject,
)
from corrie.catalog.listing import MOST_CLASHES, Clash, Clashes, Item, Listing, Page, item, paged
from corrie.catalog.model import Change, Entry
from corrie.catalog.schema.documents import corpus_versions
from corrie.connections.connection import Connection
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.recipe import fingerprint, merge_recipes
from corrie.corpus.records.record import Record
from corrie.corpus.versions import versions
from corrie.corpus.versions.manifest import Manifest, Pair
from corrie.corpus.versions.versions import Version
from corrie.corpus.versions.view import View, Visible
from corrie.corpus.write import building, edits, merging
from corrie.corpus.write.merging import Records
from corrie.errors import AccessDeniedError
from corrie.storage.store import ObjectInfo, Store


class CorpusKind(Kind):
    def __init__(self, connection: Connection, options: MergeOptions | None = None) -> None:
        self._connection, self._options = connection, options or MergeOptions()

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        """Only documents that the caller may read are named or counted."""
        changes: dict[str, list[str]] = {"added": [], "updated": [], "renamed": [], "removed": []}
        for pair, rights in self._changes(before, after):
            for verb, path in self._verbs(pair, rights):
                changes[verb].append(path)
        changes = {verb: sorted(paths) for verb, paths in changes.items()}
        lines = list(self._recipe_changes(before, after))
        for verb, paths in changes.items():
            lines += [f"{verb} {path}" for path in paths[: options.limit]]
            if len(paths) > options.limit:
                lines.append(f"{verb} {len(paths) - options.limit:,} more")
        counts = {verb: len(paths) for verb, paths in changes.items()}
        listed = {verb: paths[: options.limit] for verb, paths in changes.items()}
        return Details(tuple(lines), {**counts, "paths": listed})

    def listing(self, before: Entry | None, after: Entry | None, page: Page) -> Listing:
        pairs = (
            (self._seen(old, rights), self._seen(new, rights))
            for (old, new), rights in self._changes(before, after)
            if any(self._verbs((old, new), rights))
        )
        notes = tuple(self._recipe_changes(before, after))
        return replace(paged(pairs, _item, "path", page), notes=notes)

    def merging_with(self, options: MergeOptions) -> Kind:
        return CorpusKind(self._connection, options)

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        view = self._view(target)
        theirs, ours = self._load(source), view.version
        was = self._load(base) if base else None
        if fingerprint(theirs.recipe) != fingerprint(ours.recipe):
            raise EntryConflictError(
                f"the source is built with {theirs.recipe}, and the target with {ours.recipe}"
            )
        start = was.manifest if was else Manifest.empty(ours.database, ours.store)
        sides = merging.sides(start.changes(theirs.manifest), start.changes(ours.manifest))
        records = self._merged(view, *sides)
        if dry_run:
            return target
        recipe = merge_recipes(was.recipe, theirs.recipe, ours.recipe) if was else ours.recipe
        held, due = ({r.path: r for r in side} for side in (sides[2].values(), records))
        changed = building.Edits((p, due.get(p)) for p in held | due if held.get(p) != due.get(p))
        version = building.publish(self._connection, view.opened, recipe, ours, changed, [theirs])
        return replace(target, location=version.id)

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterator[StoredObject]:
        return versions.objects_of(self._load(entry), set() if seen is None else seen)

    def new_keys(self, before: Entry | None, after: Entry) -> Iterator[str]:
        old, new = self._load(before) if before else None, self._load(after)
        start = old.manifest if old else Manifest.empty(new.database, new.store)
        yield new.manifest_key
        yield from (range.key for range in {*new.manifest.map.ranges} - {*start.map.ranges})
        for _, record in start.diff(new.manifest):
            for each in record.revisions if record else ():
                yield from (versions.file_key(new.store, h) for h in (each.hash, each.text_hash))
        listed = {old.lance.files} if old and old.lance and old.lance.files else set()
        yield from (stored.key for stored in versions.index_objects(new, listed))

    def validate(self, change: Change) -> None:
        raise AccessDeniedError("A corpus changes through its own routes, never by a plain commit.")

    def is_listed(self, entry: Entry) -> bool:
        return any(self._view(entry).counts())

    def authorize(self, change: Change, *, undoing: bool) -> None:
        """A writer changes no document that they may not read, and brings no old content back."""
        self._authorize(self._changes(change.before, change.after), undoing=undoing)

    def _authorize(self, changes: Iterable[tuple[Pair, Rights]], *, undoing: bool) -> None:
        caller = self._connection.principal
        for (old, new), rights in changes:
            if not merging.is_edit(old, new, rights):
                continue
            may_change = all(rights.may_change(caller, record) for record in (old, new) if record)
            if not may_change and (old or undoing):  # a writer may add what others alone read
                raise AccessDeniedError(
                    "That would change a document that you may not read. Ask an admin."
                )
            was, now = (record and rights.serving(record) for record in (old, new))
            goes_back = new and now and not rights.last_approval(new.id, now.hash)
            if undoing and new and now and goes_back and now.hash != (was and was.hash):
                raise AccessDeniedError(
                    f"That would bring back an earlier version of {new.path}, which needs "
                    "approval. Ask an admin, or upload that version again."
                )

    def unit(self, key: str) -> str:
        """A Lance table stays whole while a kept version is in it; writes move on to new ones."""
        return versions.unit(key)

    def garbage(
        self, kept: Sequence[Entry], store: Store, older_than: datetime
    ) -> list[ObjectInfo]:
        # Objects first and versions last: a write may store an old file again at any time.
        found = list(store.list(store.prefix))
        needed = {self.unit(o.key) for o in found if o.modified >= older_than}
        named = {entry.location for entry in kept}
        with self._connection.database.read() as sql:
            rows = sql.execute(corpus_versions.select()).all()
        seen: set[str] = set()
        for row in rows:
            if row.id in named or row.created_at >= older_than.timestamp():
                version = versions.from_row(self._connection, row)
                needed.update(
                    self.unit(stored.key) for stored in versions.objects_of(version, seen)
                )
        return [o for o in found if self.unit(o.key) not in needed]

    def forget(self, keys: Sequence[str]) -> None:
        for some in batches(keys):
            with self._connection.database.write() as sql:
                sql.execute(corpus_versions.delete().where(corpus_versions.c.manifest.in_(some)))

    def _merged(self, view: View, base: Records, source: Records, target: Records) -> list[Record]:
        """A side wins the documents that clash only if the caller may change them all."""
        caller, keep = self._connection.principal, self._options.keep_rows
        rights = view.rights({*base, *source, *target})

        def may_change(record: Record) -> bool:
            return rights.may_change(caller, record)

        merged = merging.merge(base, source, target, rights, may_change)
        if not merged.conflicts:
            return merged.records
        if keep:
            kept, other = (source, target) if keep == "source" else (target, source)
            other, ids = merging.yielding(base, kept, other, rights, may_change)
            if all(may_change(side[id]) for side in (source, target) for id in ids & side.keys()):
                if keep == "target":
                    return merging.merge(base, other, target, rights, may_change).records
                if not caller.is_admin:
                    undone = (((target.get(id), source.get(id)), rights) for id in ids)
                    self._authorize(undone, undoing=True)
                return merging.merge(base, source, other, rights, may_change).records
        raise self._conflict(view, merged.conflicts, (base, source, target))

    def _conflict(
        self, view: View, conflicts: list[Record], sides: Sequence[Records]
    ) -> EntryConflictError:
        visible = sorted((each.record for each in view.visible(conflicts)), key=lambda r: r.path)
        if not visible:
            return EntryConflictError("both sides changed a document that you may not read")
        by_path = [{record.path: record for record in side.values()} for side in sides]

        def clash(record: Record) -> Clash:
            found = (
                {r.id: r for r in (side.get(record.id), paths.get(record.path)) if r}.values()
                for side, paths in zip(sides, by_path, strict=True)
            )
            return Clash(*(tuple(map(_item, view.visible(records))) for records in found))

        clashes = Clashes(("path",), tuple(map(clash, visible[:MOST_CLASHES])), len(visible))
        named = edits.some([record.path for record in visible])
        return EntryConflictError(f"both sides changed {named}", "", clashes)

    def _recipe_changes(self, before: Entry | None, after: Entry | None) -> Iterator[str]:
        if not (before and after):
            return
        old, new = self._load(before).recipe, self._load(after).recipe
        if fingerprint(old) != fingerprint(new):
            yield from (f"recipe was {old}", f"recipe is {new}")
        for part in ("reranker", "threshold"):
            if (was := getattr(old, part)) != (now := getattr(new, part)):
                yield f"{part} is {_or_default(now)}, was {_or_default(was)}"

    def _changes(self, before: Entry | None, after: Entry | None) -> Iterator[tuple[Pair, Rights]]:
        """Each document that differs, with its rights."""
        view = self._view(Change(before, after).entry)
        empty = Manifest.empty(view.version.database, view.version.store)
        old, new = (self._load(entry).manifest if entry else empty for entry in (before, after))
        for pairs in batches(old.changes(new)):
            rights = view.rights(record.id for pair in pairs for record in pair if record)
            yield from ((pair, rights) for pair in pairs)

    def _verbs(self, pair: Pair, rights: Rights) -> Iterator[tuple[str, str]]:
        """By the revisions that the caller may open."""
        seen = (self._seen(record, rights) for record in pair)
        old, new = (replace(s.record, revisions=s.revisions) if s else None for s in seen)
        return merging.verbs(old, new, rights)

    def _seen(self, record: Record | None, rights: Rights) -> Visible | None:
        caller = self._connection.principal
        revisions = rights.readable(caller, record) if record else ()
        return Visible(record, revisions, rights, caller) if record and revisions else None

    def _view(self, entry: Entry) -> View:
        return View.of(self._connection, entry, "")

    def _load(self, entry: Entry) -> Version:
        return versions.load(self._connection, entry)


def _item(seen: Visible) -> Item:
    document = seen.document()
    shown = {name: getattr(document, name) for name in ("path", "title", "status", "size")}
    readers = {"readers": ", ".join(document.allow) or "admins only"}
    metadata = {"metadata": json.dumps(document.metadata)} if document.metadata else {}
    searched = {} if document.serving in (None, document.hash) else {"searched": document.serving}
    return item(shown | readers | metadata | {"hash": document.hash} | searched)


def _or_default(part: object) -> object:
    return "not set" if part is None else part
