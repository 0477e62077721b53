"""Decides which revisions of a document a caller may read or find. Pure functions."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, reduce

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.corpus.records.manifest import Record, Revision


@dataclass(frozen=True, slots=True)
class FormerReaders:
    """A document's readers before a new revision widened them. Older revisions keep to these.

    It restricts revisions written up to `epoch`. `released` has the exceptions: for a content hash,
    the epoch from which an approval lifts the restriction.
    """

    epoch: int
    readers: tuple[str, ...]
    released: Mapping[str, int]

    def restricts(self, hash: str, put: int, approved: float) -> bool:
        return approved < self.released[hash] if hash in self.released else put <= self.epoch


@dataclass(frozen=True, slots=True)
class Readers:
    """A document's ACL: `manual` if it was set by hand, else `mirrored` from its source.

    `requested` are the wider readers that an untrusted source gives. They wait for approval.
    """

    mirrored: tuple[str, ...]
    reason: str
    manual: tuple[str, ...] | None
    set_by: str
    set_at: datetime
    former: tuple[FormerReaders, ...] = ()
    requested: tuple[str, ...] | None = None

    @property
    def allow(self) -> tuple[str, ...]:
        return self.mirrored if self.manual is None else self.manual


@dataclass(frozen=True, slots=True)
class Approval:
    """Who approved a content and when, and the corpus's epoch at that time."""

    by: str
    at: datetime
    epoch: int = 0


@dataclass(frozen=True, eq=False)
class Rights:
    """A snapshot of a corpus's readers and approvals. They are not versioned, so hold on all refs.

    `epoch` grows with each change to them. `unswept` means an erasure has objects left to delete.
    """

    corpus: str
    approve_rule: tuple[str, ...] = ()
    epoch: int = 0
    erasures: int = 0
    unswept: bool = False
    readers: Mapping[str, Readers] = field(default_factory=dict)
    approvals: Mapping[tuple[str, str], Approval] = field(default_factory=dict)

    def allow(self, record: Record) -> tuple[str, ...]:
        readers = self.readers.get(record.id)
        return readers.allow if readers else ()

    def requested(self, record: Record) -> tuple[str, ...] | None:
        """The readers that approval would bring, if any wait. Those set by hand come first."""
        readers = self.readers.get(record.id)
        return readers.requested if readers and readers.manual is None else None

    def is_pending(self, record: Record) -> bool:
        return not self.approval(record, record.newest) or self.requested(record) is not None

    def audiences(self, id: str, hash: str, put: int | None = None) -> list[tuple[str, ...]]:
        """The ACLs that apply to one content. A caller must be in each.

        `put` is its revision's epoch; without it, that of its approval stands in.
        """
        readers = self.readers.get(id)  # an erased document has none
        if readers is None or not readers.former:
            return [readers.allow if readers else ()]
        approved = approval.epoch if (approval := self.approvals.get((id, hash))) else -1
        since = approved if put is None else put
        held = (each.readers for each in readers.former if each.restricts(hash, since, approved))
        return [readers.allow, *held]

    def allow_once_approved(self, record: Record, revision: Revision) -> tuple[str, ...]:
        """The readers to show with a content, so that a reviewer sees whom approval lets in."""
        former = self.readers[record.id].former
        approval = self.approval(record, revision)
        at = revision.hash, revision.epoch, approval.epoch if approval else math.inf
        held = (each.readers for each in former if each.restricts(*at))
        return reduce(policy.common_readers, held, self.allow(record))

    def may_read(self, principal: Principal, record: Record, revision: Revision) -> bool:
        """Whether the caller is among a content's readers, approved or not."""
        return record.id in self.readers and all(
            policy.may_read_document(principal, readers)
            for readers in self.audiences(record.id, revision.hash, revision.epoch)
        )

    def may_change(self, principal: Principal, record: Record) -> bool:
        """A writer changes only what they can see."""
        return self.may_read(principal, record, record.newest)

    def approval(self, record: Record, revision: Revision) -> Approval | None:
        found = self.approvals.get((record.id, revision.approval_key))
        return found if found and found.epoch >= revision.epoch else None

    def last_approval(self, id: str, hash: str) -> Approval | None:
        """The content's approval, unless another content of the document was approved since."""
        found = self.approvals.get((id, hash))
        return found if found and found.epoch == self._last_approved[id] else None

    def serving(self, record: Record) -> Revision | None:
        """The revision that search uses: the newest approved one."""
        return next((r for r in reversed(record.revisions) if self.approval(record, r)), None)

    def searchable(self, principal: Principal, record: Record) -> Revision | None:
        """The content that this caller's searches find."""
        serving = self.serving(record)
        return serving if serving and self.may_read(principal, record, serving) else None

    def readable(self, principal: Principal, record: Record) -> tuple[Revision, ...]:
        """The contents that this caller may open, newest last. Pending ones are for writers."""
        if policy.may(principal, "add documents"):
            return tuple(r for r in record.revisions if self.may_read(principal, record, r))
        serving = self.searchable(principal, record)
        return (serving,) if serving else ()

    @cached_property
    def _last_approved(self) -> dict[str, int]:
        in_order = sorted(self.approvals.items(), key=lambda item: item[1].epoch)
        return {id: approval.epoch for (id, _), approval in in_order}


@dataclass(frozen=True)
class Prefilter:
    """Picks the Lance rows that a search may see, before it ranks any.

    Those are the rows whose copy of the readers has one of `identities`, or all rows if that is
    None, less the revisions `without`, plus the revisions `besides`.
    """

    identities: Collection[str] | None
    without: Collection[int] = ()
    besides: Collection[int] = ()

    def sql(self) -> str | None:
        """The one place where a filter is rendered for Lance."""
        conditions = []
        if self.identities:
            names = ", ".join("'" + name.replace("'", "''") + "'" for name in self.identities)
            conditions.append(f"array_has_any(readers, [{names}])")
        if self.without:
            conditions.append(f"revision NOT IN ({_numbers(self.without)})")
        if self.identities is None and not conditions:
            return None
        options = [" AND ".join(conditions)] if conditions else []
        if self.besides:
            options.append(f"revision IN ({_numbers(self.besides)})")
        return " OR ".join(f"({option})" for option in options) or "false"


def prefilter(
    rows: Mapping[int, tuple[Record, Revision]], wanted: set[int], identities: frozenset[str]
) -> Prefilter:
    """The shortest filter that passes exactly the `wanted` revisions."""
    copies = {key: identities.intersection(revision.copied) for key, (_, revision) in rows.items()}
    passed = {key for key, names in copies.items() if names}
    # Only names that the rows carry, so nothing from the caller's token is rendered.
    named = sorted(frozenset().union(*copies.values()))
    return min(
        Prefilter(None, without=rows.keys() - wanted),
        Prefilter(named, without=passed - wanted, besides=wanted - passed),
        Prefilter((), besides=wanted),
        key=lambda option: len(option.without) + len(option.besides),
    )


def _numbers(keys: Collection[int]) -> str:
    return ", ".join(f"{key:d}" for key in keys)
