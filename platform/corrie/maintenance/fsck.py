"""Checking that the store still holds what the catalog's commits need."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from corrie.catalog.commits import retention
from corrie.catalog.kind import StoredObject, kind_of
from corrie.catalog.model import Entry
from corrie.catalog.schema.history import lake
from corrie.connections.connection import Connection
from corrie.errors import CorrieError, UnavailableError
from corrie.kinds import KINDS, STORED
from corrie.storage import layout
from corrie.storage.store import ObjectInfo, Store

_MOST_PASSES = 3


@dataclass(frozen=True)
class FsckResult:
    """What fsck found. `ok` if every object that a kept commit needs is there, unchanged."""

    ok: bool
    objects: int
    problems: tuple[str, ...]


@dataclass(frozen=True)
class _Kept:
    """The versions and models that must be whole, read from one snapshot of the catalog."""

    versions: list[tuple[float, Entry]]
    models: list[tuple[str, StoredObject]]
    copied_at: float

    @classmethod
    def read(cls, connection: Connection) -> Self:
        from corrie.models.weights.stored import objects as objects_of_models

        with connection.database.snapshot() as sql:
            return cls(
                [(at, e) for at, e in retention.first_committed(sql) if e.kind in STORED],
                list(objects_of_models(sql)),
                sql.execute(sa.select(lake.c.copied_at)).scalar_one(),
            )

    def names(self) -> set[str]:
        return {repr(thing) for _, thing in (*self.versions, *self.models)}


def check(connection: Connection) -> FsckResult:
    """What `gc` takes during a pass looks lost, so a pass that it disturbed is made again."""
    kept = _Kept.read(connection)
    for _ in range(_MOST_PASSES):
        result = _check(connection, kept)
        if result.ok:
            break
        before, kept = kept, _Kept.read(connection)
        if before.names() <= kept.names():
            break
    return result


def _check(connection: Connection, kept: _Kept) -> FsckResult:
    # Listed after the commits were read: whatever they need was there before.
    root = connection.storage.root
    folders = (layout.FOLDERS[kind] for kind in (*STORED, "model"))
    stored = {found.key: found for folder in folders for found in root.list(folder)}
    lead = min(_clock_lead(root) for _ in range(3))  # a slow request overstates it
    seen: set[str] = set()
    lists: set[str] = set()

    def faults(entry: Entry, committed: float) -> Iterator[str]:
        is_rewritten = KINDS[entry.kind].content_addressed
        final = None if is_rewritten else max(committed, kept.copied_at) + lead
        try:
            for needed in kind_of(connection, entry.kind).objects(entry, lists):
                if needed.key not in seen and (fault := _fault(needed, stored, final)):
                    yield f"{needed.key} {fault}"
                seen.add(needed.key)
        except UnavailableError:
            raise
        except (CorrieError, OSError, ValueError, EOFError) as error:
            yield f"cannot be read: {error}"

    problems = {f"{e.kind} {e.name}: {fault}" for at, e in kept.versions for fault in faults(e, at)}
    for name, needed in kept.models:
        seen.add(needed.key)
        if fault := _fault(needed, stored, None):
            problems.add(f"model {name}: {needed.key} {fault}")
    return FsckResult(not problems, len(seen), tuple(sorted(problems)))


def _fault(needed: StoredObject, stored: dict[str, ObjectInfo], final: float | None) -> str | None:
    if needed.key.endswith("/"):
        return None if any(key.startswith(needed.key) for key in stored) else "is missing"
    if (found := stored.get(needed.key)) is None:
        return "is missing"
    if needed.size not in (None, found.size):
        return f"has {found.size:,} bytes, not {needed.size:,}"
    if final is not None and found.modified.timestamp() > final:
        return f"was written again after its commit, at {found.modified:%Y-%m-%d %H:%M:%S} UTC"
    return None


def _clock_lead(root: Store) -> float:
    """At most how far the store's clock runs ahead of this one."""
    folder, now = f"{layout.UPLOADS}clock/{uuid.uuid4().hex}/", time.time()
    root.put(f"{folder}probe", b"")
    [probe] = root.list(folder)  # a listing's times are finer than a HEAD's
    root.delete([probe.key])
    return max(probe.modified.timestamp() - now, 0)
