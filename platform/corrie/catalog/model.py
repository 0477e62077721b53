"""The catalog's data model: entries, changes, commits, refs, and the rules for their names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from corrie.errors import AccessDeniedError, AlreadyExistsError, InvalidInputError, NotFoundError
from corrie.kinds import noun_of, rivals

MAIN = "main"
SHORT_ID = 12
LONGEST_MESSAGE = 100_000

Key = tuple[str, str]
"""An entry's kind and name."""

_NAME = re.compile(r"\w[\w.-]*")
_REF = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_COMMIT_LIKE = re.compile(rf"[0-9a-f]{{{SHORT_ID},}}")


@dataclass(frozen=True)
class Entry:
    """One version of a table, view, corpus, dataset or namespace.

    `id` stays the same across versions and names its prefix in the store. `location` points
    at this version, and `meta` is small JSON; only the entry's kind understands them.
    """

    kind: str
    name: str
    id: str
    location: str
    meta: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return self.kind, self.name


@dataclass(frozen=True)
class EntryAt(Entry):
    """An entry that a query read at another ref than its own."""

    ref: str = ""


@dataclass(frozen=True)
class Change:
    """One change of a commit: replace the entry `before` with `after`. None is no entry."""

    before: Entry | None
    after: Entry | None

    def __post_init__(self) -> None:
        if len({entry.key for entry in (self.before, self.after) if entry}) != 1:
            raise InvalidInputError("A change concerns exactly one entry.")

    @property
    def entry(self) -> Entry:
        """The later of its sides that is there."""
        return next(entry for entry in (self.after, self.before) if entry)

    @property
    def key(self) -> Key:
        return self.entry.key


@dataclass(frozen=True)
class Commit:
    """One state of the whole lake. The first parent is the branch's previous head."""

    id: str
    parents: tuple[str, ...]
    author: str
    message: str
    time: datetime


@dataclass(frozen=True)
class RefInfo:
    """A branch or a tag. A protected branch changes only by merges that pass its `checks`."""

    name: str
    kind: Literal["branch", "tag"]
    commit: str
    created_by: str
    protected: bool = False
    checks: tuple[str, ...] = ()


def require_unprotected(branch: RefInfo) -> None:
    if branch.protected:
        raise AccessDeniedError(
            f"{branch.name} is protected and changes only by merge. Work on a branch of it."
        )


@dataclass(frozen=True)
class State:
    """The entries of one commit that the caller may read."""

    commit: str
    entries: tuple[Entry, ...]

    def get(self, kind: str, name: str) -> Entry | None:
        return next((e for e in self.entries if e.name == name and e.kind == kind), None)

    def of(self, kind: str) -> list[Entry]:
        """The entries to list. One that is not among them can still be asked for by name."""
        found = (entry for entry in self.entries if entry.kind == kind and self.lists(entry))
        return sorted(found, key=lambda entry: entry.name)

    def lists(self, entry: Entry) -> bool:
        return True

    def require(self, kind: str, name: str) -> Entry:
        if entry := self.get(kind, name):
            self.note(entry, self.commit)
            return entry
        if rival := self.rival(kind, name):
            raise NotFoundError(f"{name} is a {rival.kind}, not a {kind}.")
        names = [e.name for e in self.of(kind)]
        known = ", ".join(names[:10]) + (", …" if len(names) > 10 else "")
        raise NotFoundError(
            f"There is no {noun_of(kind)} {name!r} at commit {self.commit[:SHORT_ID]}"
            + (f", which has: {known}." if names else ".")
        )

    def note(self, entry: Entry, commit: str) -> None:
        """Report a read, at this commit or another, to whoever watches the checkout."""

    def rival(self, kind: str, name: str) -> Entry | None:
        """The entry of another kind that has taken this name."""
        return next(filter(None, (self.get(other, name) for other in rivals(kind))), None)

    def require_free(self, kind: str, name: str) -> None:
        if rival := self.rival(kind, name):
            raise AlreadyExistsError(
                f"{name} is a {rival.kind}, so no {kind} can have that name. "
                f"Drop the {rival.kind} first, or choose another name."
            )

    def with_changes(self, changes: Mapping[Key, Change]) -> Self:
        kept = (e for e in self.entries if e.key not in changes)
        return replace(self, entries=(*kept, *(c.after for c in changes.values() if c.after)))


def check_name(kind: str, name: str) -> str:
    """The name of a corpus, dataset or table, if it can be one."""
    if len(name) > 200 or not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{name!r} cannot name a {noun_of(kind)}: use up to 200 letters, digits, '_', '-' or "
            "'.', starting with a letter or digit."
        )
    return name


def check_ref_name(name: str) -> str:
    if len(name) > 200 or not _REF.fullmatch(name) or _COMMIT_LIKE.fullmatch(name):
        raise InvalidInputError(
            f"{name!r} cannot name a branch or tag: use up to 200 letters, digits, '_', '-', '.' "
            "or '/', starting with a letter or digit, and nothing that looks like a commit id."
        )
    return name
