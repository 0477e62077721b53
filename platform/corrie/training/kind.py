"""How the catalog diffs, merges, keeps and validates datasets."""

from collections.abc import Iterable

import pyarrow as pa

from corrie.catalog.auth.vendor import close_writes
from corrie.catalog.commits.derivations import with_origins
from corrie.catalog.kind import Details, DiffOptions, EntryConflictError, Kind, StoredObject
from corrie.catalog.model import Change, Entry
from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, CorruptDataError, InvalidInputError
from corrie.storage import layout
from corrie.training.shards.manifest import KIND, read_index, read_manifest


class DatasetKind(Kind):
    def __init__(self, connection: Connection) -> None:
        self._connection, self._storage = connection, connection.storage

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        if before and after:
            old, new = self._samples(before), self._samples(after)
            changed = sum(new[key] != old[key] for key in new.keys() & old.keys())
            added, removed = len(new.keys() - old.keys()), len(old.keys() - new.keys())
        else:
            changed = 0
            added, removed = (entry.meta["samples"] if entry else 0 for entry in (after, before))
        facts = {"added": added, "changed": changed, "removed": removed}
        counts = ", ".join(f"{count:,} {what}" for what, count in facts.items() if count)
        return Details((f"samples: {counts or 'the same, in other shards'}",), facts)

    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        raise EntryConflictError("both sides packed it")

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterable[StoredObject]:
        store = self._storage.reader(entry)
        yield StoredObject(store.key(entry.location))
        manifest = read_manifest(store, entry)
        yield StoredObject(manifest.index.key, manifest.index.size)
        yield from (StoredObject(shard.key, shard.size) for shard in manifest.shards)

    def validate(self, change: Change) -> None:
        if not (entry := change.after):
            return
        own, store = layout.prefix(KIND, entry.id), self._storage.reader(entry)
        try:
            # The manifest comes first, so it is read only once it is known to be the dataset's own.
            for stored in self.objects(entry):
                key = str(stored.key)
                if not key.startswith(own) or {"", ".", ".."} & set(key.split("/")):
                    raise AccessDeniedError(f"Dataset {entry.name} names an object not its own.")
            manifest = read_manifest(store, entry)
        except CorruptDataError as error:
            raise InvalidInputError(f"Dataset {entry.name} has no readable manifest.") from error
        if with_origins(entry, ()).meta != {"samples": manifest.samples, "bytes": manifest.bytes}:
            raise InvalidInputError(f"The counts of dataset {entry.name} are not its manifest's.")
        keys = [manifest.index.key, *(shard.key for shard in manifest.shards)]
        close_writes(self._connection.database, entry, keys)

    def _samples(self, entry: Entry) -> dict[str, tuple[int, float]]:
        store = self._storage.reader(entry)
        index: pa.Table = read_index(store, entry, read_manifest(store, entry))
        keys, *values = (index[name].to_pylist() for name in ("key", "checksum", "label"))
        return dict(zip(keys, zip(*values, strict=True), strict=True))
