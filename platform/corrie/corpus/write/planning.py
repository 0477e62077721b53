"""Plans a write against a manifest, a batch at a time: it looks up what `Planner` needs."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

from corrie.access.principal import Principal
from corrie.catalog.database import batches
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.write.edits import Plan, Planner, PutRequest, new_id
from corrie.host.spill import SpillDict

_BATCH = 1000


@dataclass(frozen=True)
class Planning:
    """One caller's writes to one manifest, on behalf of one source, or of any if that is None."""

    manifest: Manifest
    principal: Principal
    source: str | None
    formerly: str | None

    def rights(self, ids: Iterable[str]) -> Rights:
        return acl_store.rights(self.manifest.database, self.manifest.corpus, ids)

    def owns(self, record: Record) -> bool:
        return record.source in (self.source, self.formerly)

    def own(self, records: Iterable[Record]) -> Iterator[tuple[Record, Rights]]:
        """Those of these documents that are the source's, and that the caller may read."""
        for some in batches(filter(self.owns, records)):
            rights = self.rights(record.id for record in some)
            yield from ((r, rights) for r in some if rights.may_change(self.principal, r))

    def held(self, hash: str) -> Revision | None:
        """A revision with that hash, if the caller may read one: a hidden one must not show."""
        if not (records := self.manifest.with_hashes([hash])):
            return None
        rights = self.rights(record.id for record in records)
        readable = (each for r in records for each in rights.readable(self.principal, r))
        return {revision.hash: revision for revision in readable}.get(hash)

    def planner(
        self, paths: Collection[str], containers: Collection[str] = (), ids: Iterable[str] = ()
    ) -> Planner:
        """A planner that knows what is at or in these paths, and the rights of `ids` too."""
        records = self.manifest.get(paths)
        unsure = {*containers, *(path for path in paths if path not in records)}
        members = {path: found for path in unsure if (found := self.manifest.members(path))}
        known = (record.id for record in chain(records.values(), *members.values()))
        rights = self.rights(chain(ids, known))
        return Planner(records, members, rights, self.principal, self.source, self.formerly)

    def plans(self, puts: SpillDict[PutRequest], removals: Iterable[str]) -> Iterator[Plan]:
        """Together they make the write. A later one's documents take the paths left before."""
        left, moved = SpillDict[None](), SpillDict[Record]()
        for moves in batches(put for put in puts.values() if put.moved_from):
            planner = self.planner({p for put in moves for p in (put.path, put.moved_from) if p})
            for put in moves:
                if put.moved_from and put.moved_from not in left and planner.is_rename(put):
                    planner.check(put.moved_from)
                    left[put.moved_from], moved[put.path] = None, planner.paths[put.moved_from]
        for paths in batches(removals):
            planner = self.planner(paths)
            for path in paths:
                planner.check(path)
            left.update(dict.fromkeys(planner.paths))
        yield from (Plan(removed=paths) for paths in batches(left))
        taken = SpillDict((record.id, None) for record in moved.values())
        for some in _in_batches(puts.values()):
            yield (plan := self._plan(some, left, moved, taken))
            taken.update(dict.fromkeys(plan.records))

    def _plan(
        self,
        puts: list[PutRequest],
        left: Collection[str],
        moved: SpillDict[Record],
        taken: Collection[str],
    ) -> Plan:
        paths = [put.path for put in puts]
        arrived = {path: moved[path] for path in paths if path in moved}
        held = {p: record for p, record in self.manifest.get(paths).items() if p not in left}
        held |= arrived
        new = [new_id(self.manifest.corpus, self.principal, p) for p in puts if p.path not in held]
        aliases = acl_store.aliases(self.manifest.database, new)
        ids = {aliases.get(id, id) for id in new}
        containers = {put.containers[0] for put in puts if put.containers}
        planner = self.planner(paths, containers, [*ids, *(r.id for r in arrived.values())])
        # A document that these ids once named may live on, under another path.
        elsewhere = self.manifest.with_ids(ids & planner.rights.readers.keys())
        alive = {r.id for r in elsewhere if r.path not in left and r.path not in moved}
        return planner.plan(puts, held, aliases, alive | {id for id in ids if id in taken})


def record_rights(acl: acl_store.AclTransaction, plan: Plan, *, sets_readers: bool) -> None:
    """Without `sets_readers`, only new documents get theirs."""
    if sets_readers:
        changed = plan.new_versions.keys() & plan.readers.keys()
        acl.keep_former_readers({id: plan.new_versions[id] for id in changed})
        acl.request(plan.requested)
    acl.mirror(plan.readers, replace=sets_readers)
    for readers, ids in plan.by_hand.items():
        acl.override(ids, readers)
    acl.approve(plan.approved)
    acl.approve(plan.approved_by_rule, by_rule=True)
    acl.alias(plan.aliases)


def _in_batches(puts: Iterable[PutRequest]) -> Iterator[list[PutRequest]]:
    """A container's members stay together, since they pass readers on to each other."""
    batch: list[PutRequest] = []
    for _, together in groupby(puts, lambda put: (put.containers or [put.path])[0]):
        batch += together
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    yield from [batch] if batch else ()
