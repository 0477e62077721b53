"""Relabels and removes samples in a dataset's list alone. No shard is written."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from corrie.catalog.model import Entry
from corrie.connections.checkout import Checkout
from corrie.errors import ConflictError, InvalidInputError, NotFoundError
from corrie.host.progress import notice
from corrie.sources import Skipped
from corrie.storage.store import Store
from corrie.training.pack import numbering
from corrie.training.pack.label_files import Labels, read_labels, readable_twice
from corrie.training.pack.label_tables import LabelTable
from corrie.training.pack.matching import Matcher, Matches
from corrie.training.pack.packing import PackResult
from corrie.training.pack.planning import Plan
from corrie.training.shards import attributes
from corrie.training.shards.manifest import KIND, Manifest
from corrie.training.shards.tar import DATA
from corrie.training.shards.version import Version

Change = Callable[[Version, Plan, Store], Manifest]
"""Notes its changes to a version in the plan, and returns the outline of the next."""


def edit(checkout: Checkout, name: str, change: Change, message: str) -> PackResult:
    """Commit `change`, which runs again on the new version if another writer gets there first."""
    checkout.require_writable()
    entry = checkout.state().require(KIND, name)
    store, plan = checkout.connection.storage.writer(KIND, name, entry.id), Plan()

    def changed(current: Entry | None) -> Entry:
        nonlocal entry, plan
        if not current or current.id != entry.id:
            raise ConflictError(f"Someone else dropped {name} meanwhile. Nothing was changed.")
        before, plan = Version(store, current), Plan()
        outline = change(before, plan, store)
        entry = before.edited(plan.changes, outline, store).entry if plan.changes else current
        return entry

    commit = checkout.update(KIND, name, changed, message)
    return PackResult._of(entry, commit, plan)


def remove_samples(
    checkout: Checkout, name: str, keys: Iterable[str], message: str | None = None
) -> PackResult:
    wanted = {keys} if isinstance(keys, str) else set(map(str, keys))

    def remove(before: Version, plan: Plan, _: Store) -> Manifest:
        rows = before.get(wanted)
        _skip(plan, name, wanted, rows)
        if len(rows) == before.manifest.samples:
            raise InvalidInputError(f"That would leave {name} empty. Drop the dataset instead.")
        for row in rows.values():
            plan.change(row, None)
        return before.outline

    return _reported(edit(checkout, name, remove, message or f"Remove samples from {name}"), name)


def relabel(
    checkout: Checkout,
    name: str,
    labels: Labels,
    key: str | None = None,
    label: str | None = None,
    message: str | None = None,
) -> PackResult:
    given, added = readable_twice(labels), list[str]()

    def change(before: Version, plan: Plan, _: Store) -> Manifest:
        table, names = _matched(before, given, checkout, key, label)
        _skip(plan, name, table.labels, set(names.values()))
        new = {k: table.labels[n] for k, n in names.items() if table.labels[n] is not None}
        outline, numbers = before.outline, numbering.Numbering()
        if new:
            is_all = len(new) == before.manifest.samples
            numbers = numbering.for_some([*new.values()], before, is_all=is_all)
            outline = replace(outline, label_type=numbers.type, classes=numbers.classes)
            added[:] = numbers.classes[len(before.manifest.classes) :]
        values = {k: table.attributes[n] for k, n in names.items()}
        for k, row in before.get(names).items():
            text = numbers.of(new[k])[1] if k in new else row["label"]
            encoded = attributes.encode(attributes.decode(row["attributes"]) | values[k])
            plan.change(row, row | {"label": text, "attributes": encoded})
        types = attributes.extended(outline.attributes, attributes.types_of(values.values()))
        return replace(outline, attributes=types)

    result = edit(checkout, name, change, message or f"Relabel {name}")
    if added:
        notice(f"New classes of {name}: {', '.join(added[:8])}{' and more' * (len(added) > 8)}.")
    return _reported(result, name)


class _ExactMatcher(Matcher):
    """Finds only whole keys, and so reads only their ranges."""

    def __init__(self, version: Version) -> None:
        super().__init__(())
        self._version = version

    def match(self, names: Iterable[str], nearness: int = 0) -> Matches:
        return Matches({key: key for key in self._version.get(set(names))})


def _matched(
    before: Version, labels: Labels, checkout: Checkout, key: str | None, label: str | None
) -> tuple[LabelTable, dict[str, str]]:
    """The labels, and the name among them that stands for each sample, as in a pack."""

    def read(samples: Matcher) -> tuple[LabelTable, Matches]:
        known = before.manifest.attributes
        table = LabelTable.of(read_labels(labels, checkout, lambda _: samples, key, label, known))
        return table, samples.match(table.labels)

    with suppress(InvalidInputError):  # It may come of the names that only the whole list can tell.
        table, found = read(_ExactMatcher(before))
        if len(found.names) == len(table.labels):
            return table, found.names
    keys = (key for rows in before.scan() for key in rows["key"].to_pylist())
    table, found = read(Matcher(keys, whole_files=before.manifest.fields == (DATA,)))
    if found.doubt:
        raise InvalidInputError(f"{found.doubt}. Give whole keys. Nothing was changed.")
    return table, found.names


def _skip(plan: Plan, name: str, wanted: Iterable[str], found: Collection[str]) -> None:
    missing = sorted(key for key in wanted if key not in found)
    if missing and not found:
        raise NotFoundError(f"Dataset {name} has no sample {missing[0]!r}. Nothing was changed.")
    plan.skipped += [Skipped(key, "there is no such sample") for key in missing]


def _reported(result: PackResult, name: str) -> PackResult:
    if result.skipped:
        notice(
            f"Warning: {name} lacks {len(result.skipped):,} of those samples, such as "
            f"{result.skipped[0].path!r}. They were skipped."
        )
    return result
