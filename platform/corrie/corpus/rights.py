"""What each caller gets of a document, given its readers and approvals. Pure functions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.corpus.manifest import Record, Revision


@dataclass(frozen=True, slots=True)
class Readers:
    """Who may read a document: those set by hand if there are any, else those of its source."""

    mirrored: tuple[str, ...]
    reason: str
    manual: tuple[str, ...] | None
    set_by: str
    set_at: datetime

    @property
    def allow(self) -> tuple[str, ...]:
        return self.mirrored if self.manual is None else self.manual


@dataclass(frozen=True, slots=True)
class Approval:
    by: str
    at: datetime


@dataclass(frozen=True, eq=False)
class Rights:
    """The unversioned facts of one corpus, at one moment. They hold on every ref."""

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

    def may_read(self, principal: Principal, record: Record) -> bool:
        readers = self.readers.get(record.id)  # an erased document has none
        return readers is not None and policy.may_read_document(principal, readers.allow)

    def serving(self, record: Record) -> Revision | None:
        """The newest approved content."""
        for revision in reversed(record.revisions):
            if (record.id, revision.hash) in self.approvals:
                return revision
        return None

    def searchable(self, principal: Principal, record: Record) -> Revision | None:
        """The content that this caller's searches find."""
        return self.serving(record) if self.may_read(principal, record) else None

    def readable(self, principal: Principal, record: Record) -> tuple[Revision, ...]:
        """The contents that this caller may open, newest last. Pending ones are for writers."""
        if self.may_read(principal, record) and policy.may(principal, "add documents"):
            return record.revisions
        serving = self.searchable(principal, record)
        return (serving,) if serving else ()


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
