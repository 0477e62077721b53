"""The interface that each kind of entry implements, so that the catalog knows no file format."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from corrie.catalog.listing import Clashes, Listing, Page
from corrie.catalog.model import Change, Entry, State
from corrie.errors import ConflictError, InvalidInputError
from corrie.kinds import spec_of
from corrie.storage.layout import write_of
from corrie.storage.store import ObjectInfo, Store


class EntryConflictError(ConflictError):
    """Raised by `Kind.merge`. The caller adds the entry's name.

    `advice` is for a command line. With `clashes`, `keep_rows` may settle the conflict.
    """

    def __init__(self, cause: str, advice: str = "", clashes: Clashes | None = None) -> None:
        super().__init__(f"{cause}. {advice}" if advice else cause)
        self.cause, self.clashes = cause, clashes


@dataclass(frozen=True)
class DiffOptions:
    """How much a diff shows. With `key` columns, it lists up to `limit` changed rows."""

    key: tuple[str, ...] = ()
    limit: int = 20


@dataclass(frozen=True)
class MergeOptions:
    """Ways out of a conflict: whose clashing items win, what identifies a row, `--recompute`."""

    keep_rows: Literal["source", "target"] | None = None
    key: tuple[str, ...] = ()
    recompute: bool = False


@dataclass(frozen=True)
class Details:
    """How one entry changed: `lines` for people, `facts` as JSON for programs."""

    lines: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class StoredObject:
    """An object that a version needs. A key that ends in a slash is a folder, not empty."""

    key: str
    size: int | None = None


@dataclass(frozen=True)
class Reclaimed:
    objects: int = 0
    bytes: int = 0

    @classmethod
    def of(cls, garbage: Sequence[ObjectInfo]) -> "Reclaimed":
        return cls(len(garbage), sum(found.size for found in garbage))


Columns = Mapping[int, tuple[str, str]]
"""By Parquet field id, and in order: each column's name and its DuckDB type."""
Filters = Sequence[Sequence[dict[str, Any]]]
"""An OR of ANDs of DuckDB parse trees, which call a column `fID`. `[[]]` is every row."""
Fetch = Callable[[Store, Mapping[str, int], Collection[int] | None], dict[str, Path]]
"""Copies Parquet files, given as sizes by URL, to local paths: those field ids, or all."""


class Scan(Protocol):
    """One entry as a relation that SQL can read, like a DataFusion table provider."""

    def columns(self) -> Columns: ...

    def files(self) -> Mapping[str, int]:
        """The size of each file of rows, by URL. A few small cached ones are read unplanned."""

    def plan(self, filters: Filters) -> Any:
        """What `select` must read for these rows. More is harmless: DuckDB filters again.

        Plans are cached and shared between callers, so one holds no credentials or rights.
        """

    def select(self, plan: Any, columns: Collection[int] | None, fetch: Fetch) -> str:
        """A SELECT of all columns over local files. The query reads only `columns`, if given."""


class Kind(ABC):
    """One kind's diff, merge, garbage collection and validation, run with a caller's rights."""

    @abstractmethod
    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details: ...

    @abstractmethod
    def merge(self, base: Entry | None, source: Entry, target: Entry, *, dry_run: bool) -> Entry:
        """Combine two different changes of one entry, or raise `EntryConflictError`.

        `base` is None where both sides created the name. A dry run stores nothing.
        """

    @abstractmethod
    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterable[StoredObject]:
        """Every object that reading this version needs.

        A caller that visits many versions passes one `seen` for all. A kind may note in it the
        lists that it has been through, and leave out what those name when it meets them again.
        """

    @abstractmethod
    def validate(self, change: Change) -> None:
        """Refuse a remote caller's change that names objects outside the entry's own prefix."""

    def listing(self, before: Entry | None, after: Entry | None, page: Page) -> Listing:
        """The diff item by item, for a review."""
        return Listing(self.diff(before, after, DiffOptions()).lines)

    def merging_with(self, options: MergeOptions) -> "Kind":
        """This kind, with a `merge` that follows the options if they mean anything to it."""
        return self

    def recompute(self, merged: State, unseen: Mapping[str, Collection[str]]) -> Iterable[Entry]:
        """Versions of some entries of a merge's result, with their computed parts up to date.

        `unseen` names those entries, each with the others that have changed without its knowing.
        """
        return ()

    def scan(self, entry: Entry) -> Scan:
        """How SQL reads this version. A kind that does not override this is invisible to SQL."""
        raise NotImplementedError

    def new_keys(self, before: Entry | None, after: Entry) -> Iterable[str]:
        """The objects that `after` needs and `before` does not. It may give more of `after`'s."""
        known = {stored.key for stored in self.objects(before)} if before else set()
        return {stored.key for stored in self.objects(after)} - known

    def is_listed(self, entry: Entry) -> bool:
        """For a kind that takes no grants: whether the caller may read anything in this version."""
        return False

    def authorize(self, change: Change, *, undoing: bool) -> None:  # noqa: B027
        """Refuse a merge or a revert that changes parts which are not the caller's to change.

        `undoing` is true where it drops work of the target's: in a revert, or with `--keep`.
        """

    def holding(
        self, versions: Sequence[Entry], hashes: Collection[str], paths: Collection[str]
    ) -> set[str]:
        """In these versions of one entry, the files with one of these SHA-256s or paths."""
        return set()

    def unit(self, key: str) -> str:
        """What an object is kept or deleted with: a folder, or else just itself."""
        return key

    def garbage(
        self, kept: Sequence[Entry], store: Store, older_than: datetime
    ) -> list[ObjectInfo]:
        """The objects in the kind's folder that no kept version or running write needs."""
        seen: set[str] = set()
        needed = {stored.key for entry in kept for stored in self.objects(entry, seen)}
        unused = [found for found in store.list(store.prefix) if found.key not in needed]
        return gone_quiet(unused, write_of, older_than)

    def forget(self, keys: Sequence[str]) -> None:  # noqa: B027
        """Drop what the catalog records of objects that `gc` is about to delete."""


def kind_of(connection: object, kind: str) -> Kind:
    """The code of one kind, imported on first use, acting through a `Connection`."""
    if (code := spec_of(kind).code) is None:
        raise InvalidInputError(f"A {kind} is only a name.")
    return pkgutil.resolve_name(code)(connection)


def gone_quiet(
    unused: Sequence[ObjectInfo], write_of: Callable[[str], object], older_than: datetime
) -> list[ObjectInfo]:
    """A write that outlasts the grace period keeps its first objects while it adds more."""
    active = {write_of(found.key) for found in unused if found.modified >= older_than}
    return [found for found in unused if write_of(found.key) not in active]


def reclaim(store: Store, garbage: Sequence[ObjectInfo], *, dry_run: bool) -> Reclaimed:
    if not dry_run:
        store.delete(found.key for found in garbage)
    return Reclaimed.of(garbage)
