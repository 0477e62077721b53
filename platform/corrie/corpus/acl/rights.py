"""Decides which revisions of a document a caller may read or find. Pure functions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, reduce
from typing import NamedTuple

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.corpus.records.record import Record, Revision

Audiences = tuple[tuple[str, ...], ...]
"""The ACLs that apply to one content. A caller must be in each."""


class Standing(NamedTuple):
    """All that decides who may open a revision. Many share one, so counts group by it."""

    audiences: Audiences | None
    is_approved: bool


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
    """The readers and approvals of some of a corpus's documents. Any other is closed to all.

    They are not versioned, so they hold on all refs. `epoch` grows with each change to the corpus's
    rights. `unswept` means an erasure has objects left to delete.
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

    def audiences(self, id: str, hash: str, put: int | None = None) -> Audiences:
        """A content's ACLs. `put` is its revision's epoch; else that of its approval stands in."""
        readers = self.readers.get(id)  # an erased document has none
        if readers is None or not readers.former:
            return (readers.allow if readers else (),)
        approved = approval.epoch if (approval := self.approvals.get((id, hash))) else -1
        since = approved if put is None else put
        held = (each.readers for each in readers.former if each.restricts(hash, since, approved))
        return readers.allow, *held

    def allow_once_approved(self, record: Record, revision: Revision) -> tuple[str, ...]:
        """The readers to show with a content, so that a reviewer sees whom approval lets in."""
        former = self.readers[record.id].former if record.id in self.readers else ()
        approval = self.approval(record, revision)
        at = revision.hash, revision.epoch, approval.epoch if approval else math.inf
        held = (each.readers for each in former if each.restricts(*at))
        return reduce(policy.common_readers, held, self.allow(record))

    def standing(self, record: Record, revision: Revision) -> Standing:
        audiences = self.audiences(record.id, revision.hash, revision.epoch)
        is_approved = self.approval(record, revision) is not None
        return Standing(audiences if record.id in self.readers else None, is_approved)

    def finders(self, record: Record, revision: Revision) -> Audiences | None:
        """Whose searches find a revision. None unless it is the one that serves."""
        serves = self.serving(record) == revision
        return self.standing(record, revision).audiences if serves else None

    def may_read(self, principal: Principal, record: Record, revision: Revision) -> bool:
        """Whether the caller is among a content's readers, approved or not."""
        return is_among(principal, self.standing(record, revision).audiences)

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
        """The contents that this caller may open, newest last."""
        standings = [self.standing(record, revision) for revision in record.revisions]
        return tuple(record.revisions[index] for index in open_to(principal, standings))

    @cached_property
    def _last_approved(self) -> dict[str, int]:
        in_order = sorted(self.approvals.items(), key=lambda item: item[1].epoch)
        return {id: approval.epoch for (id, _), approval in in_order}


def is_among(principal: Principal, audiences: Audiences | None) -> bool:
    """Whether the caller is in each list. None is a content that nobody may read."""
    return audiences is not None and all(policy.may_read_document(principal, a) for a in audiences)


def open_to(principal: Principal, standings: Sequence[Standing]) -> list[int]:
    """The indices of the revisions that the caller may open. Pending ones are for writers."""
    indices = list(range(len(standings)))
    if not policy.may(principal, "add documents"):
        indices = [index for index in indices if standings[index].is_approved][-1:]
    return [index for index in indices if is_among(principal, standings[index].audiences)]
