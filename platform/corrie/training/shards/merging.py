"""Three-way merge of a dataset, sample by sample. A sample's bytes, its label and each of its
attributes merge apart, so one side may relabel what the other packed again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from corrie.catalog.commits.merge import Side
from corrie.catalog.kind import EntryConflictError
from corrie.catalog.listing import MOST_CLASHES, Clash, Clashes, Item, item
from corrie.errors import InvalidInputError
from corrie.host.spill import SpillList
from corrie.sortedmap import Difference, Row
from corrie.training.shards import attributes
from corrie.training.shards.manifest import Manifest
from corrie.training.shards.rows import PLACE
from corrie.training.shards.version import Version

_NAMED = 5


class _ClashError(Exception):
    """Both sides changed one thing, in different ways."""


def plan(
    base: Version, source: Version, target: Version, keep: Side | None = None
) -> tuple[SpillList[Difference], Manifest]:
    """The arguments of `target.edited` that bring in the source's changes since `base`.

    A sample on which the sides disagree is a conflict, unless it is to be that of the side `keep`.
    """
    outline = _outline(base.outline, source.outline, target.outline)
    changes, first = SpillList[Difference](), {}
    clashes, samples = 0, target.manifest.samples
    for (key, was, theirs), ours in _with_target(base.diff(source), base.diff(target)):
        try:
            row = merged_row(was, theirs, ours)
        except _ClashError:
            row = theirs if keep == "source" else ours
            if (clashes := clashes + 1) <= MOST_CLASHES:
                first[key] = Clash.of(shown, was, theirs, ours)
        if row != ours:
            changes.add(Difference(key, ours, row))
            samples += bool(row) - bool(ours)
    if clashes and not keep:
        more = f" and {clashes - _NAMED:,} more" if clashes > _NAMED else ""
        cause = f"both sides changed {', '.join([*first][:_NAMED])}{more}"
        raise EntryConflictError(cause, "", Clashes(("key",), tuple(first.values()), clashes))
    if not samples:
        raise EntryConflictError("between them, the two sides removed every sample")
    return changes, outline


def _with_target(
    source: Iterable[Difference], target: Iterator[Difference]
) -> Iterator[tuple[Difference, Row | None]]:
    """Each of the source's changes, with the target's row of that key."""
    ours = next(target, None)
    for theirs in source:
        while ours and ours.key < theirs.key:
            ours = next(target, None)
        yield theirs, ours.after if ours and ours.key == theirs.key else theirs.before


def meaning(row: Row | None) -> tuple[Any, ...] | None:
    """What a row says, wherever its bytes lie."""
    return (row["checksum"], row["fields"], row["label"], row["attributes"]) if row else None


def shown(row: Row) -> Item:
    size = sum(span["size"] for span in row["fields"])
    said = {"key": row["key"], "label": row["label"], **attributes.decode(row["attributes"])}
    said |= {"checksum (attribute)": said["checksum"]} if "checksum" in said else {}
    return item(said | {"size": size, "checksum": f"{row['checksum']:016x}"})


def merged_row(was: Row | None, theirs: Row | None, ours: Row | None) -> Row | None:
    if ours == was:
        return theirs
    if not (was and theirs and ours):
        return ours if _pick(*map(meaning, (was, theirs, ours))) == meaning(ours) else theirs
    sides = was, theirs, ours
    content = _pick(*((row["checksum"], row["fields"]) for row in sides))
    # With equal bytes, take the side that moved them: the other's shard may be unused by now.
    stayed = (ours["shard"], ours["offset"]) == (was["shard"], was["offset"])
    order = (theirs, ours) if stayed else (ours, theirs)
    place = next(row for row in order if (row["checksum"], row["fields"]) == content)
    values = [attributes.decode(row["attributes"]) for row in sides]
    picked = {name: _pick(*(side.get(name) for side in values)) for name in values[1] | values[2]}
    return {
        "key": ours["key"],
        **{name: place[name] for name in PLACE},
        "label": _pick(*(row["label"] for row in sides)),
        "attributes": attributes.encode(picked),
    }


def _pick(was: Any, theirs: Any, ours: Any) -> Any:
    if theirs in (was, ours):
        return ours
    if ours == was:
        return theirs
    raise _ClashError


def _outline(base: Manifest, source: Manifest, target: Manifest) -> Manifest:
    """The target's class ids hold, and the source's new classes follow them."""
    if source.encoding != target.encoding:
        raise EntryConflictError("the two sides encoded its samples differently")
    types = {source.label_type, target.label_type}
    if len(types) > 1 and types != {"int64", "double"}:
        raise EntryConflictError("the two sides have labels of different sorts")
    known = len(base.classes)
    if source.classes != target.classes and any(
        side.classes[:known] != base.classes for side in (source, target)
    ):
        raise EntryConflictError("one side numbered its classes anew")
    try:
        both = attributes.widened(target.attributes, source.attributes)
    except InvalidInputError as error:
        raise EntryConflictError("the two sides' attributes do not fit together") from error
    return replace(
        target,
        label_type="double" if len(types) > 1 else target.label_type,
        classes=tuple(dict.fromkeys(target.classes + source.classes)),
        attributes=both,
        shards=source.shards,
    )
