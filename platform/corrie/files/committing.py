"""Commits records to a set of files, again on top of whoever came first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from corrie.catalog.model import Change
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import InvalidInputError
from corrie.files import layout
from corrie.files.records import KIND, Record, check_record, is_same, parts_of
from corrie.files.service import FileSets
from corrie.files.uploading import limited
from corrie.files.version import Version
from corrie.sources import Skipped
from corrie.storage.inventory import Inventory

_CALL_BYTES, _CALL_EDITS = 4 * 2**20, 20_000


@dataclass(frozen=True)
class PutResult:
    """How many files a put changed. `skipped` are links and special files that it left out."""

    added: int
    updated: int
    removed: int
    unchanged: int
    commit: str
    skipped: tuple[Skipped, ...] = ()


@dataclass(frozen=True)
class Plan:
    """What one commit does to a set."""

    added: list[Record] = field(default_factory=list)
    updated: list[Record] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Counts only: a commit's message outlives an erasure."""
        counts = {verb: len(files) for verb, files in vars(self).items() if files}
        return ", ".join(f"{count:,} {verb}" for verb, count in counts.items()) or "no files"

    def result(self, given: int, commit: str, skipped: tuple[Skipped, ...] = ()) -> PutResult:
        added, updated = len(self.added), len(self.updated)
        return PutResult(
            added, updated, len(self.removed), given - added - updated, commit, skipped
        )


def require_writable(checkout: Checkout, name: str) -> None:
    """Fail before long work, for the reasons that the commit would give after it."""
    checkout.require_writable()
    checkout.connection.service(FileSets).begin(name)


def plan(records: Iterable[Record], held: Mapping[str, Record], removed: Iterable[str]) -> Plan:
    result = Plan(removed=[path for path in removed if path in held])
    for record in records:
        if record.path not in held:
            result.added.append(record)
        elif not is_same(record, held[record.path]):
            result.updated.append(record)
    return result


def commit(
    checkout: Checkout, name: str, decide: Callable[[Version | None], Plan], message: str | None
) -> tuple[Plan, str]:
    """Returns what was done, and the commit. A plan that changes nothing commits nothing."""
    service = checkout.connection.service(FileSets)

    def attempt() -> tuple[Plan, str]:
        state = checkout.state()
        before = state.get(KIND, name)
        chosen = decide(Version(checkout.connection, before) if before else None)
        edits: list[Record | str] = [*chosen.added, *chosen.updated, *chosen.removed]
        if before and not edits:
            return chosen, state.commit
        after = before or layout.entry_of(name)
        # In order, so that no two calls rewrite the same ranges.
        edits.sort(key=lambda edit: edit if isinstance(edit, str) else edit.path)
        calls: Sequence[list[Record | str]] = [*limited(edits, _size, _CALL_BYTES, _CALL_EDITS)]
        for some in calls or [[]]:
            put = tuple(edit for edit in some if isinstance(edit, Record))
            remove = tuple(edit for edit in some if isinstance(edit, str))
            after = replace(after, location=service.derive(name, after.location, put, remove))
        text = message or f"Change the files {name}: {chosen}"
        return chosen, checkout.commit([Change(before, after)], text)

    return retry_races(attempt)


def commit_stored(
    checkout: Checkout, name: str, records: list[Record], remove: list[str], message: str | None
) -> PutResult:
    """For a client that has sent the parts itself."""
    require_writable(checkout, name)
    store = checkout.connection.storage.reader(layout.entry_of(name))
    paths = [*(check_record(record).path for record in records), *remove]
    if len(set(paths)) < len(paths):
        raise InvalidInputError("A change names each path once.")
    parts = {layout.part_key(store, p): r.path for r in records for p in parts_of(*r.content)}
    if missing := Inventory(store, store.prefix, len(parts)).missing(parts):
        raise InvalidInputError(
            f"The store lacks a part of {parts[missing[0]]} with that hash and size. Send it first."
        )

    def decide(version: Version | None) -> Plan:
        return plan(records, version.find(paths) if version else {}, remove)

    done, commit_id = commit(checkout, name, decide, message)
    return done.result(len(records), commit_id)


def _size(edit: Record | str) -> int:
    if isinstance(edit, str):
        return len(edit.encode())
    return 200 + len((edit.path + edit.metadata).encode()) + len(edit.parts)
