"""Plans what a write does to a corpus's documents and to their rights. Pure functions."""

import hashlib
import json
import math
import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.documents import Metadata
from corrie.corpus.records.record import Record, Revision, fits
from corrie.errors import ConflictError, InvalidInputError

LONGEST_PATH = 1024
MOST_METADATA = 16_384
_LINK = re.compile(r"https?://[^/?#@\\\s<>]+([/?#][^\s<>]*)?", re.IGNORECASE)
_LONGEST_LINK = 4096


@dataclass(frozen=True, slots=True)
class PutRequest:
    """A request to make `revision` the newest content at `path`. None leaves a field as it is.

    With `exact`, as in an upload, no reader beyond `readers` may get it, even one set by hand.
    With `restores`, it replaces the pending revision even if both were read from one file.
    Unless it is `trusted`, a writer may have chosen its readers, so it lets nobody new in.
    """

    path: str
    revision: Revision
    readers: tuple[str, ...] | None = None
    reason: str = ""
    stamp: str = ""
    metadata: Metadata | None = None
    approve: bool = False
    moved_from: str | None = None
    exact: bool = False
    containers: tuple[str, ...] | None = None
    restores: bool = False
    trusted: bool = True
    url: str | None = None
    dated: bool = False


@dataclass
class Plan:
    """A part of a write: its documents, and what must enter the catalog before their commit.

    `is_change` is false if they differ from the earlier ones in bookkeeping at most.
    """

    records: dict[str, Record] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    is_change: bool = False
    readers: dict[str, tuple[tuple[str, ...], str]] = field(default_factory=dict)
    new_versions: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)
    by_hand: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    approved: list[tuple[str, Revision]] = field(default_factory=list)
    approved_by_rule: list[tuple[str, Revision]] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    kept_by_hand: list[str] = field(default_factory=list)
    needs_admin: list[str] = field(default_factory=list)
    requested: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    sent: list[int] = field(default_factory=list)  # the keys of new revisions that are pending

    @property
    def changes_rights(self) -> bool:
        readers = self.readers, self.by_hand, self.requested
        return any((*readers, self.approved, self.approved_by_rule, self.aliases))


@dataclass(frozen=True)
class Planner:
    """Turns a caller's puts into a `Plan`, given what a manifest has at their paths.

    It changes only the documents of `source`, or those of any source if that is None.
    """

    paths: Mapping[str, Record]
    members: Mapping[str, list[Record]]
    rights: Rights
    principal: Principal
    source: str | None
    formerly: str | None = None

    def owns(self, record: Record) -> bool:
        return record.source in (self.source, self.formerly)

    def check(self, path: str) -> None:
        """Refuse a path that is another source's, or holds what the caller may not read."""
        members = self.members.get(path, ())
        if any(self.owns(m) and self.rights.may_change(self.principal, m) for m in members):
            members = ()
        record = self.paths.get(path) or next(iter(members), None)
        if record is None:
            return
        if not self.rights.may_change(self.principal, record):
            raise ConflictError(f"The path {path} is taken. Use another, or ask an admin.")
        if self.source is not None and not self.owns(record):
            raise ConflictError(
                f"{path} comes from another source, {record.source}. Rename the file, or remove "
                "that document. If that source is this one, moved, sync with --moved-from and that "
                "name."
            )

    def check_readers(self, path: str, readers: Collection[str] | None, *, exact: bool) -> None:
        """Refuse new content that would reach more readers than it asks for."""
        record = self.paths.get(path)
        if record is None or readers is None or (exact and not readers):
            return
        known = self.rights.readers[record.id]
        if known.manual is not None:
            kept, why = known.manual if exact else (), "they were set by hand"
        else:
            may_narrow = policy.may(self.principal, "change readers")
            kept, why = () if may_narrow else known.mirrored, "only an admin may change them"
        if not policy.audience_may_read(kept, readers):
            raise ConflictError(
                f"{path} has the readers {', '.join(kept)}, which are more than those given, and "
                f"{why}. Narrow them first with `corrie docs allow`, or use another path."
            )

    def plan(
        self,
        puts: Collection[PutRequest],
        held: Mapping[str, Record],
        aliases: Mapping[str, str],
        taken: Collection[str],
    ) -> Plan:
        """`held` has the document that each put continues, which may come from another path.

        `aliases` has the ids of documents that once had a put's `new_id`, and `taken` the ids that
        are in use at other paths.
        """
        plan = Plan()
        arrivals: dict[str, list[PutRequest]] = {}
        for put in puts:
            self.check(put.path)
            self._apply(plan, put, held.get(put.path), aliases, taken)
            if put.containers:
                arrivals.setdefault(put.containers[0], []).append(put)
        ids = {record.path: id for id, record in plan.records.items()}
        for container, members in arrivals.items():
            moved = [old for put in members if (old := held.get(put.path)) and old.path != put.path]
            new = {ids[put.path]: put for put in members if put.path not in held}
            self._pass_on(plan, self.members.get(container, moved), new)
        return plan

    def _pass_on(self, plan: Plan, earlier: list[Record], new: Mapping[str, PutRequest]) -> None:
        """Readers that were set by hand on all of a container's members hold for new ones too."""
        manual = [self.rights.readers[record.id].manual for record in earlier]
        if not manual or None in manual:
            return
        common = reduce(policy.common_readers, (readers or () for readers in manual))
        for id, put in new.items():
            if (known := self.rights.readers.get(id)) and known.manual is not None:
                continue
            # A lone member may have been opened for its own sake, and an upload means what it says.
            only_narrows = len(earlier) == 1 or (put.exact and put.readers)
            readers = policy.common_readers(common, put.readers or ()) if only_narrows else common
            plan.by_hand.setdefault(readers, []).append(id)

    def is_rename(self, put: PutRequest) -> bool:
        """False also where another writer has made the move already."""
        old, new = (self.paths.get(path or "") for path in (put.moved_from, put.path))
        has_it = [
            record is not None and record.newest.hash == put.revision.hash for record in (old, new)
        ]
        return has_it == [True, False]

    def _apply(
        self,
        plan: Plan,
        put: PutRequest,
        old: Record | None,
        aliases: Mapping[str, str],
        taken: Collection[str],
    ) -> None:
        hash, name = put.revision.hash, new_id(self.rights.corpus, self.principal, put)
        is_new = old is None or old.newest.hash != hash or put.restores
        if old is None:
            put = replace(put, readers=put.readers or ())
        elif is_new or put.exact:
            self.check_readers(put.path, put.readers, exact=put.exact)
        id = old.id if old else aliases.get(name, name)
        if old is None and (id in taken or id in plan.records or not self._may_return(id, put)):
            id = uuid.uuid4().hex
        if id != aliases.get(name, name) and (is_new or (old and old.path != put.path)):
            plan.aliases[name] = id
        put = self._hold_back(plan, put, id)
        revisions = old.revisions if old and not is_new else self._revisions(id, put, old)
        metadata = put.metadata if put.metadata is not None else old.metadata if old else {}
        source = self.source or (old.source if old else "")
        containers = put.containers if put.containers is not None else old.containers if old else ()
        if old and put.dated and not old.dated:  # its time so far was that of a copy
            revisions = (*revisions[:-1], replace(revisions[-1], modified=put.revision.modified))
        url, dated = (old.url, old.dated) if old and put.restores else (put.url, put.dated)
        record = Record(
            id, put.path, source, revisions, metadata, put.stamp, containers, url, dated
        )
        plan.records[id] = record
        plan.is_change |= not old or (old.facts, old.containers) != (record.facts, containers)
        if not self.rights.approval(record, record.newest):
            # Text that a rebuild found in an approved file did not come with this write.
            is_reread = len(revisions) > 1 and revisions[0].hash == hash
            if put.approve and not is_reread:
                plan.approved.append((id, record.newest))
            elif is_new and self._rule_approves(put, record):
                plan.approved_by_rule.append((id, record.newest))
            elif is_new:
                plan.sent.append(record.key(record.newest))
            if put.readers is not None and (is_new or len(revisions) > 1):
                plan.new_versions[id] = hash, put.readers
        self._set_readers(plan, put, id)

    def _hold_back(self, plan: Plan, put: PutRequest, id: str) -> PutRequest:
        """The put without the readers that an untrusted source adds. Those wait for approval."""
        known = self.rights.readers.get(id)
        if known is None or put.readers is None or not policy.may(self.principal, "change readers"):
            return put
        waits = not (put.trusted or policy.audience_may_read(put.readers, known.mirrored))
        if (requested := put.readers if waits else None) != known.requested:
            plan.requested[id] = requested
        if waits and known.manual is None:
            plan.waiting.append(put.path)
        held = policy.common_readers(known.mirrored, put.readers)
        return replace(put, readers=held) if waits else put

    def _rule_approves(self, put: PutRequest, record: Record) -> bool:
        """A rule approves content, never the first readers that an untrusted source gives."""
        is_met = any(fits(name, glob) for name in record.names for glob in self.rights.approve_rule)
        return is_met and (put.trusted or self.rights.serving(record) is not None)

    def _may_return(self, id: str, put: PutRequest) -> bool:
        """Whether a removed document gets its rights back, rather than start as a new one."""
        known = self.rights.readers.get(id)
        may_allow = policy.may(self.principal, "change readers")
        if known is None or (may_allow and not put.exact):
            return True
        if known.manual is None:
            return may_allow or known.mirrored == put.readers
        return policy.audience_may_read(known.manual, put.readers or ())

    def _revisions(self, id: str, put: PutRequest, old: Record | None) -> tuple[Revision, ...]:
        """The revisions after a put: the approved one, which serves meanwhile, then the new."""
        serving, hash = self.rights.serving(old) if old else None, put.revision.hash
        if serving and serving.hash == hash:
            return (serving,)
        known, approval = self.rights.readers.get(id), self.rights.last_approval(id, hash)
        # As on a second branch: what was approved last, for the same readers, stays approved.
        stays = approval and known and put.readers in (None, known.mirrored)
        epoch = approval.epoch if approval and stays else self.rights.epoch + 1
        return (*([serving] if serving else []), replace(put.revision, epoch=epoch))

    def _set_readers(self, plan: Plan, put: PutRequest, id: str) -> None:
        if put.readers is None:
            return
        known = self.rights.readers.get(id)
        differ = known is not None and known.allow != put.readers
        if known is None or policy.may(self.principal, "change readers"):
            if known is None or (known.mirrored, known.reason) != (put.readers, put.reason):
                plan.readers[id] = put.readers, put.reason
            if differ and known and known.manual is not None:
                plan.kept_by_hand.append(put.path)
        elif differ:
            plan.needs_admin.append(put.path)


def new_id(corpus: str, principal: Principal, put: PutRequest) -> str:
    """The id of a new document: the same on every branch, and for two syncs at once.

    A writer's ids are their own, or a guess at a hidden content would get its rights.
    """
    owner = "" if principal.is_admin else f"\n{principal.subject}"
    name = f"{corpus}{owner}/{put.revision.hash}/{put.path}"
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def warnings(plans: Iterable[Plan]) -> tuple[str, ...]:
    by_hand, needs_admin, waiting = list[str](), list[str](), list[str]()
    for plan in plans:
        by_hand += plan.kept_by_hand
        needs_admin += plan.needs_admin
        waiting += plan.waiting
    notes = (
        (by_hand, "they were set by hand, and the source's differ"),
        (needs_admin, "only an admin may change them"),
        (waiting, "the source's are wider, and wait for `corrie docs approve`"),
    )
    return tuple(f"Kept the readers of {some(paths)}: {why}." for paths, why in notes if paths)


def some(paths: Collection[str]) -> str:
    """A few of many paths, for a message."""
    first = sorted(paths)[:3]
    return ", ".join(first) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")


def check_path(path: str) -> None:
    broken = any(character == "\0" or "\ud800" <= character <= "\udfff" for character in path)
    if broken or len(path) > LONGEST_PATH or {"", ".", ".."} & set(path.split("/")):
        raise InvalidInputError(
            f"{path[:LONGEST_PATH]!r} cannot be a document's path: use up to {LONGEST_PATH} "
            "characters of valid Unicode, with no empty, '.' or '..' part."
        )


def check_metadata(path: str, metadata: Metadata) -> None:
    for name, value in metadata.items():
        values = value if isinstance(value, list) else [value]
        if not isinstance(name, str) or not all(map(_is_scalar, values)):
            raise InvalidInputError(
                f"The metadata {name!r} of {path} must be text, a number, true or false, "
                "or a list of those."
            )
    if len(json.dumps(metadata)) > MOST_METADATA:
        raise InvalidInputError(f"The metadata of {path} is past {MOST_METADATA:,} bytes of JSON.")


def link(url: str | None) -> str | None:
    """The URL, if a page may link to it: http or https, with no user or password."""
    is_safe = url and len(url) <= _LONGEST_LINK and url.isprintable() and _LINK.fullmatch(url)
    return url if is_safe else None


def dated(revision: Revision, modified: datetime | None, now: datetime) -> Revision:
    """Set `modified` to the document's own date, else its file's. A naive time is local time."""
    moment = revision.date or modified or now
    return replace(revision, modified=moment.astimezone(now.tzinfo))


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
