"""The end of a pack: what to commit if the branch has moved, and what to tell the user."""

from corrie.catalog.kind import EntryConflictError
from corrie.catalog.model import Entry
from corrie.errors import ConflictError
from corrie.host.progress import notice
from corrie.storage.store import Store
from corrie.training.pack.planning import Plan
from corrie.training.shards import merging
from corrie.training.shards.version import Version
from corrie.training.telemetry.sizing import format_bytes

_NOTABLE_HEADERS = 2**20


def rebased(
    before: Version, after: Version, current: Entry | None, store: Store, *, append: bool
) -> Entry:
    """The entry to commit, now that the branch has `current`."""
    name = before.entry.name
    if (current.id if current else None) != (before.entry.id if before.entry.location else None):
        raise ConflictError(f"Someone else created or dropped {name} meanwhile. Pack it again.")
    if current is None or current.location == before.entry.location:
        return after.entry
    theirs = Version(store, current)
    if append:
        try:
            changes, outline = merging.plan(before, after, theirs)
        except EntryConflictError as error:
            raise ConflictError(
                f"Someone else changed {name} meanwhile, and {error}. Pack it again."
            ) from error
        return theirs.edited(changes, outline, store).entry if changes else current
    classes = theirs.manifest.classes
    if classes not in (before.manifest.classes, after.manifest.classes[: len(classes)]):
        raise ConflictError(f"Someone else gave {name} new classes meanwhile. Pack it again.")
    return after.entry


def warn(before: Version, after: Version, plan: Plan, *, numbered: bool, append: bool) -> None:
    name, old, new = before.entry.name, before.manifest, after.manifest
    if 2 * plan.removed > old.samples:
        notice(
            f"Warning: this removed {plan.removed:,} of the {old.samples:,} samples of {name}, "
            "since a pack makes a dataset equal to its source. To keep them, revert this commit "
            'and pack with --mode append (mode="append").'
        )
    if append and plan.replaced:
        notice(
            f"This replaced {plan.replaced:,} of the samples of {name}, which had the same keys."
        )
    if numbered and plan.replaced:
        notice(
            f"Warning: the keys of {name} are row numbers, and some now stand for other content, "
            "so samples may have moved between splits. Name a key column."
        )
    if new.classes[: len(old.classes)] != old.classes:
        notice(
            f"Warning: the labels of {name} no longer stand for its classes, such as "
            f"{old.classes[0]!r}, so models that were trained on it do not fit them."
        )
    stored = sum(shard.size * shard.live // shard.samples for shard in new.shards)
    if plan.written and stored - new.bytes > max(new.bytes, _NOTABLE_HEADERS):
        notice(
            f"Tar's headers make the {format_bytes(new.bytes)} of {name} take "
            f"{format_bytes(stored)}. If only Corrie reads it, pack with --plain (plain=True)."
        )
