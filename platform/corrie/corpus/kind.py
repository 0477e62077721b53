"""What the catalog needs of corpora: diff, merge, their objects, and no commits from outside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from corrie.catalog.kind import (
    Details,
    DiffOptions,
    EntryConflictError,
    Kind,
    Reclaimed,
    StoredObject,
)
from corrie.catalog.model import Change, Entry
from corrie.catalog.schema.documents import corpus_versions
from corrie.connection import Connection
from corrie.corpus import building, edits, ledger, merging, versions
from corrie.corpus.manifest import Record
from corrie.corpus.recipe import fingerprint, merge_recipes
from corrie.corpus.rights import Rights
from corrie.corpus.versions import KIND, Version
from corrie.corpus.view import View
from corrie.errors import AccessDeniedError
from corrie.storage import layout
from corrie.storage.store import Store


class CorpusKind(Kind):
    folder = layout.FOLDERS[KIND]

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
        rights = ledger.rights(self._connection.database, target.id)
        theirs, ours = self._load(source), self._load(target)
        was = self._load(base) if base else None
        if fingerprint(theirs.recipe) != fingerprint(ours.recipe):
            raise EntryConflictError(
                f"the source is built with {theirs.recipe}, and the target with {ours.recipe}"
            )
        merged = merging.merge(
            was.manifest.records if was else {}, theirs.manifest.records, ours.manifest.records
        )
        if merged.conflicts:
            raise EntryConflictError(f"both sides changed {self._name(merged.conflicts, rights)}")
        if dry_run:
            return target
        recipe = merge_recipes(was.recipe, theirs.recipe, ours.recipe) if was else ours.recipe
        version = building.publish(self._connection, rights, recipe, merged.records, ours, [theirs])
        return replace(target, location=version.id)

    def objects(self, entry: Entry) -> Iterator[StoredObject]:
        return objects_of(self._load(entry))

    def vet(self, change: Change) -> None:
        raise AccessDeniedError("A corpus changes through its own routes, never by a plain commit.")

    def collect(
        self, kept: Sequence[Entry], store: Store, older_than: datetime, *, dry_run: bool
    ) -> Reclaimed:
        """A Lance table stays whole while a kept version is in it; writes move on to new ones."""
        # Objects first and versions last: a write may store an old file again at any time.
        found = list(store.list(self.folder))
        needed = {unit(o.key) for o in found if o.modified >= older_than}
        named = {entry.location for entry in kept}
        is_live: dict[str, bool] = {}
        while unseen := [row for row in self._versions() if row.id not in is_live]:
            for row in unseen:
                is_live[row.id] = row.id in named or row.created_at >= older_than.timestamp()
                if is_live[row.id]:
                    version = versions.from_row(self._connection, row)
                    needed.update(unit(stored.key) for stored in objects_of(version))
        garbage = [o for o in found if unit(o.key) not in needed]
        if not dry_run:
            with self._connection.database.write() as sql:
                for id in (id for id, live in is_live.items() if not live):
                    sql.execute(corpus_versions.delete().where(corpus_versions.c.id == id))
            store.delete(o.key for o in garbage)
        return Reclaimed(len(garbage), sum(o.size for o in garbage))

    def _versions(self) -> Sequence[Any]:
        with self._connection.database.read() as sql:
            return sql.execute(corpus_versions.select()).all()

    def _load(self, entry: Entry) -> Version:
        return versions.load(self._connection, entry)

    def _name(self, records: list[Record], rights: Rights) -> str:
        readable = [r.path for r in records if rights.readable(self._connection.principal, r)]
        return edits.some(readable) or "a document that you may not read"


def objects_of(version: Version) -> Iterator[StoredObject]:
    """All that a version needs."""
    yield StoredObject(version.manifest_key)
    for _, revision in version.manifest.keys.values():
        yield StoredObject(versions.file_key(version.store, revision.hash), revision.size)
        yield StoredObject(versions.file_key(version.store, revision.text_hash))
    if version.lance:
        yield from (StoredObject(*file) for file in version.manifest.index_files.items())


def unit(key: str) -> str:
    """What a key is kept or deleted with: its Lance table's prefix, or else just itself."""
    return "".join(key.partition(".lance/")[:2])


def _or_default(part: object) -> object:
    return "not set" if part is None else part


def _visible(view: View | None) -> dict[str, Record]:
    if view is None:
        return {}
    seen = ((r, view.rights.readable(view.principal, r)) for r in view.version.manifest)
    return {
        record.id: replace(record, revisions=revisions) for record, revisions in seen if revisions
    }
