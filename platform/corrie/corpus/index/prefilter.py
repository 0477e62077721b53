"""The labels that say who may find a Lance row, and the filter that picks rows by them.

A label is a hash of a principal's name, so no text of a caller's is ever rendered.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

from corrie.access import policy
from corrie.access.principal import Principal
from corrie.corpus.acl.rights import Audiences, Rights
from corrie.corpus.records.record import Record, Revision

Label = int | str
"""A table of the first format has readers' names in place of labels."""

_ADMINS = "admins"  # no principal has that name


def _labels(state: str, names: Iterable[str]) -> list[int]:
    return sorted(xxh3_64_intdigest(f"{state} {name}".encode()) >> 1 for name in names)


(UNSETTLED,) = _labels("unsettled", [""])
"""Marks rows whose readers no single list describes. A search asks the catalog about them."""


def labels_of(record: Record, revision: Revision, rights: Rights) -> list[int]:
    if (audiences := rights.finders(record, revision)) is None:
        return _labels("waiting", {_ADMINS, *rights.allow(record)})
    if (readers := _narrowest(audiences)) is None:
        return [UNSETTLED]
    return _labels("serving", {_ADMINS, *readers})


def labels_for(principal: Principal, *, waiting: bool = False) -> frozenset[Label]:
    """The labels of the rows that the caller may find, or with `waiting` could once approved."""
    names = [_ADMINS] if principal.is_admin else principal.identities
    return frozenset([*_labels("serving", names), *_labels("waiting", names if waiting else ())])


def _narrowest(audiences: Audiences) -> tuple[str, ...] | None:
    within = (a for a in audiences if all(policy.audience_may_read(a, b) for b in audiences))
    return next(within, None)


@dataclass(frozen=True)
class Prefilter:
    """Picks the Lance rows that a search may see, before it ranks any.

    Those are the rows that have one of `labels`, or all rows if that is None, less the revisions
    `without`, plus the revisions `besides`.
    """

    labels: Collection[Label] | None
    without: Collection[int] = ()
    besides: Collection[int] = ()

    def sql(self) -> str | None:
        """The one place where a filter is rendered for Lance."""
        conditions = []
        if numbers := [label for label in self.labels or () if isinstance(label, int)]:
            conditions.append(f"array_has_any(labels, [{_numbers(sorted(numbers))}])")
        elif self.labels:
            names = ", ".join("'" + str(name).replace("'", "''") + "'" for name in self.labels)
            conditions.append(f"array_has_any(readers, [{names}])")
        if self.without and (conditions or self.labels is None):
            conditions.append(f"revision NOT IN ({_numbers(self.without)})")
        if self.labels is None and not conditions:
            return None
        options = [" AND ".join(conditions)] if conditions else []
        if self.besides:
            options.append(f"revision IN ({_numbers(self.besides)})")
        return " OR ".join(f"({option})" for option in options) or "false"


def both(one: Prefilter, other: Prefilter) -> str | None:
    return " AND ".join(f"({sql})" for sql in (one.sql(), other.sql()) if sql) or None


def _numbers(keys: Iterable[int]) -> str:
    return ", ".join(f"{key:d}" for key in keys)
