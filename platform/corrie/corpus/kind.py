"""What the catalog needs of corpora: diff, merge, their objects, and no commits from outside."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from corrie.access.principal import Principal
from corrie.catalog.database import batches
from corrie.catalog.kind import Details, DiffOptions, EntryConflictError, Kind, StoredObject
from corrie.catalog.model import Change, Entry
from corrie.catalog.schema.documents import corpus_versions
from corrie.connections.connection import Connection
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.manifest import Record
from corrie.corpus.records.recipe import fingerprint, merge_recipes
from corrie.corpus.versions import versions
from corrie.corpus.versions.versions import Version
from corrie.corpus.versions.view import View
from corrie.corpus.write import building, edits, merging
from corrie.errors import AccessDeniedError
from corrie.storage.store import ObjectInfo, Store

# By version and caller, for as long as no right changes.
_listed: weakref.WeakKeyDictionary[Rights, dict[tuple[str, Principal], bool]]
_listed = weakref.WeakKeyDictionary()


class CorpusKind(Kind):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        """Only documents that the caller may read are named or counted."""
        old, new = (View.of(self._connection, e, "") if e else None for e in (before, after))
        changes = merging.compare(_visible(old), _visible(new))
        lines = []
        if old and new and fingerprint(old.version.recipe) != fingerprint(new.version.recipe):
            lines += [f"recipe was {old.version.recipe}", f"recipe is {new.version.recipe}"]
        for part in ("reranker", "threshold") if old and new else ():
            was, now = (getattr(view.version.recipe, part) for view in (old, new) if view)
            lines += [f"{part} is {_or_default(now)}, was {_or_default(was)}"] if was != now else []
        for verb, paths in changes.items():
            lines += [f"{verb} {path}" for path in paths[: options.limit]]
            if len(paths) > options.limit:
                lines.append(f"{verb} {len(paths) - options.limit:,} more")
        counts = {verb: len(paths) for verb, paths in changes.items()}
        listed = {verb: paths[: options.limit] for verb, paths in changes.items()}
        return Details(tuple(lines), {**counts, "paths": listed})

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        rights = self._rights(target)
        theirs, ours = self._load(source), self._load(target)
        was = self._load(base) if base else None
        if fingerprint(theirs.recipe) != fingerprint(ours.recipe):
            raise EntryConflictError(
                f"the source is built with {theirs.recipe}, and the target with {ours.recipe}"
            )
        merged = merging.merge(
            was.manifest.records if was else {},
            theirs.manifest.records,
            ours.manifest.records,
            partial(rights.may_change, self._connection.principal),
        )
        if merged.conflicts:
            raise EntryConflictError(f"both sides changed {self._name(merged.conflicts, rights)}")
        if dry_run:
            return target
        recipe = merge_recipes(was.recipe, theirs.recipe, ours.recipe) if was else ours.recipe
        version = building.publish(self._connection, rights, recipe, merged.records, ours, [theirs])
        return replace(target, location=version.id)

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterator[StoredObject]:
        return versions.objects_of(self._load(entry))

    def validate(self, change: Change) -> None:
        raise AccessDeniedError("A corpus changes through its own routes, never by a plain commit.")

    def is_listed(self, entry: Entry) -> bool:
        caller, rights = self._connection.principal, self._rights(entry)
        known = _listed.setdefault(rights, {})
        if (entry.location, caller) not in known:
            records = self._load(entry).manifest
            known[entry.location, caller] = any(rights.readable(caller, r) for r in records)
        return known[entry.location, caller]

    def authorize(self, change: Change, *, undoing: bool) -> None:
        """A writer changes no document that they may not read, and brings no old content back."""
        caller, rights = self._connection.principal, self._rights(change.entry)
        ends = (self._load(e).manifest.records if e else {} for e in (change.before, change.after))
        for old, new in merging.changed(*ends):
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
        for row in rows:
            if row.id in named or row.created_at >= older_than.timestamp():
                version = versions.from_row(self._connection, row)
                needed.update(self.unit(stored.key) for stored in versions.objects_of(version))
        return [o for o in found if self.unit(o.key) not in needed]

    def forget(self, keys: Sequence[str]) -> None:
        for some in batches(keys):
            with self._connection.database.write() as sql:
                sql.execute(corpus_versions.delete().where(corpus_versions.c.manifest.in_(some)))

    def _rights(self, entry: Entry) -> Rights:
        return acl_store.rights(self._connection.database, entry.id)

    def _load(self, entry: Entry) -> Version:
        return versions.load(self._connection, entry)

    def _name(self, records: list[Record], rights: Rights) -> str:
        readable = [r.path for r in records if rights.readable(self._connection.principal, r)]
        return edits.some(readable) or "a document that you may not read"


def _or_default(part: object) -> object:
    return "not set" if part is None else part


def _visible(view: View | None) -> dict[str, Record]:
    if view is None:
        return {}
    seen = ((r, view.rights.readable(view.principal, r)) for r in view.version.manifest)
    return {
        record.id: replace(record, revisions=revisions) for record, revisions in seen if revisions
    }
