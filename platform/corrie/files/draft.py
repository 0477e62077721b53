"""Changes to sets of files that are made one at a time, and committed together."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import IO

from corrie.connections.checkout import Checkout
from corrie.files import committing, layout, putting, reading
from corrie.files.committing import Plan
from corrie.files.records import KIND, Record
from corrie.files.version import Version


class Draft:
    """A set at a ref, as it is with these `changes`. None removes a path."""

    def __init__(self, checkout: Checkout, name: str) -> None:
        self.checkout, self.name = checkout, name
        self.changes: dict[str, Record | None] = {}
        entry = checkout.state().get(KIND, name)
        self._version = Version(checkout.connection, entry) if entry else None

    @property
    def exists(self) -> bool:
        return bool(self._version or self.changes)

    def find(self, path: str) -> Record | None:
        if path in self.changes or not self._version:
            return self.changes.get(path)
        return self._version.find([path]).get(path)

    def records(self, prefix: str, after: str = "") -> Iterator[Record]:
        changes = dict(self.changes)  # other threads may write meanwhile
        held = self._version.records(prefix, after) if self._version else ()
        kept = (record for record in held if record.path not in changes)
        new = (r for r in changes.values() if r and r.path.startswith(prefix) and r.path > after)
        return heapq.merge(kept, sorted(new, key=attrgetter("path")), key=attrgetter("path"))

    def open(self, record: Record) -> IO[bytes]:
        store = self.checkout.connection.storage.reader(layout.entry_of(self.name))
        return reading.open_file(store, record)

    def write(self, path: str, content: IO[bytes]) -> None:
        """Its parts go to the store at once. The file keeps its metadata."""
        listing, old = putting.list_source(self.checkout, {path: content}, ""), self.find(path)
        [record] = putting.store(self.checkout.connection, self.name, listing, {})
        self.changes[path] = replace(record, metadata=old.metadata) if old else record

    def plan(self, version: Version | None) -> Plan:
        records = (record for record in self.changes.values() if record)
        removed = (path for path, record in self.changes.items() if not record)
        return committing.plan(records, version.find(self.changes) if version else {}, removed)


def commit(drafts: Collection[Draft]) -> None:
    """One commit for all of them. They are of one branch."""
    if not (changed := [draft for draft in drafts if draft.changes]):
        return

    def stage(checkout: Checkout) -> None:
        for draft in changed:
            committing.commit(checkout, draft.name, draft.plan, None)

    changed[0].checkout.atomically(stage, f"Change the files {', '.join(d.name for d in changed)}")
