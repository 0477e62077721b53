"""Keeps `gc` and commits apart, so that no commit names an object that is being deleted.

`gc` first condemns its garbage in the catalog, then spares what was committed meanwhile, and
deletes the rest. A commit checks that its new objects are in the store and not condemned, and
lands only if no sweep of its entries has begun since that check.
"""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager

import sqlalchemy as sa

from corrie.catalog.commits import retention
from corrie.catalog.database import Database, batches, insert
from corrie.catalog.kind import Kind
from corrie.catalog.model import Entry
from corrie.catalog.schema.history import condemned, sweeps
from corrie.errors import ConflictError, CorruptDataError, NotFoundError
from corrie.storage import layout
from corrie.storage.inventory import Inventory
from corrie.storage.store import ObjectInfo, Store

# What a killed gc had condemned can be committed again after this long.
_LEASE_SECONDS = 600


class Sweep:
    """One run of `gc` over one kind's garbage. A key that ends in a slash is a whole folder."""

    def __init__(self, database: Database) -> None:
        self._database, self._id = database, secrets.token_hex(8)
        self._own = condemned.c.sweep == self._id
        self._until = time.time() + _LEASE_SECONDS

    def condemn(self, keys: Set[str]) -> None:
        """From here on, no commit that newly names one of these can land."""
        for some in batches(keys):
            row = {"sweep": self._id, "until": self._until}
            with self._database.write(serial=False) as sql:
                rows = [row | {"key": key, "entry": layout.id_of(key)} for key in some]
                sql.execute(condemned.insert(), rows)
        with self._database.write() as sql:
            sql.execute(condemned.delete().where(condemned.c.until < time.time()))
            counted = insert(sql, sweeps).on_conflict_do_update(
                index_elements=["entry"], set_={"begun": sweeps.c.begun + 1}
            )
            sql.execute(counted, [{"entry": id, "begun": 1} for id in set(map(layout.id_of, keys))])

    def delete(self, store: Store, keys: Sequence[str], folders: Set[str]) -> None:
        """`folders` stay condemned for good, since a write may go on adding to one."""
        with self._database.write() as sql:
            for some in batches(folders):
                chosen = condemned.update().where(self._own, condemned.c.key.in_(some))
                sql.execute(chosen.values(until=None))
        for some in batches(keys):
            self._renew()
            store.delete(some)
        # After a failure the hold runs out by itself, since a deletion may still be on its way.
        with self._database.write() as sql:
            sql.execute(condemned.delete().where(self._own, condemned.c.until.is_not(None)))

    def _renew(self) -> None:
        if self._until - time.time() > _LEASE_SECONDS / 2:
            return
        with self._database.write() as sql:
            if time.time() > self._until:
                raise ConflictError("gc was held up for too long to go on safely. Run it again.")
            self._until = time.time() + _LEASE_SECONDS
            timed = condemned.update().where(self._own, condemned.c.until.is_not(None))
            sql.execute(timed.values(until=self._until))


def collect(
    database: Database,
    store: Store,
    name: str,
    kind: Kind,
    kept: Iterable[Entry],
    garbage: list[ObjectInfo],
) -> list[ObjectInfo]:
    """Delete and return the garbage of the kind `name`, except what commits since `kept` need."""
    if not garbage:
        return []
    sweep, known = Sweep(database), set(map(repr, kept))
    sweep.condemn({kind.unit(found.key) for found in garbage})
    with database.snapshot() as sql:
        now = retention.entries(sql, retention.kept(sql))
    ids, seen = {layout.id_of(found.key) for found in garbage}, set[str]()
    late = (e for e in now if e.kind == name and e.id in ids and repr(e) not in known)
    spared = {kind.unit(stored.key) for entry in late for stored in kind.objects(entry, seen)}
    garbage = [found for found in garbage if kind.unit(found.key) not in spared]
    keys = [found.key for found in garbage]
    kind.forget(keys)
    sweep.delete(store, keys, set(map(kind.unit, keys)) - set(keys))
    return garbage


@contextmanager
def naming(
    database: Database, store: Store, ids: Collection[str], new: Callable[[str], Iterable[str]]
) -> Iterator[sa.Connection]:
    """A write that names new objects of these entries. `new(id)` gives their keys.

    It is rolled back if `gc` has any of them. An error of the block's own comes first.
    """
    while True:
        with database.read() as sql:
            swept = _sweeps(sql, ids)
        is_whole = all(_is_whole(database, store, id, new) for id in swept)
        with database.write() as sql:
            if _sweeps(sql, ids) != swept:
                continue
            yield sql
            if not is_whole:
                raise ConflictError(
                    "`corrie gc` has taken files that this write had stored. Nothing was "
                    "committed. Run it again, and give gc a grace longer than a write takes."
                )
            return


def _sweeps(sql: sa.Connection, ids: Collection[str]) -> dict[str, int]:
    found = (sql.execute(sweeps.select().where(sweeps.c.entry.in_(some))) for some in batches(ids))
    return {row.entry: row.begun for rows in found for row in rows}


def _is_whole(
    database: Database, store: Store, id: str, new: Callable[[str], Iterable[str]]
) -> bool:
    in_force = sa.or_(condemned.c.until.is_(None), condemned.c.until >= time.time())
    try:
        keys = set(new(id))
        # Before the store: a sweep lets go of a key only after it has deleted the object.
        with database.read() as sql:
            doomed = sql.scalars(sa.select(condemned.c.key).filter_by(entry=id).where(in_force))
            if not keys.isdisjoint(doomed):
                return False
        files = [key for key in keys if not key.endswith("/")]
        return not (
            files and Inventory(store, layout.folder_of(files[0]), len(files)).missing(files)
        )
    except (NotFoundError, CorruptDataError):
        return False
