"""Fits the labels of a pack or a relabel to those that the dataset has already."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow.compute as pc

from corrie.errors import InvalidInputError, LimitError
from corrie.host.progress import notice
from corrie.training.pack.labels import label_text, number_labels
from corrie.training.pack.samples import MOST_CLASSES, Label, Listing
from corrie.training.shards.manifest import NO_LABEL, LabelType
from corrie.training.shards.rows import number_text
from corrie.training.shards.tar import split_extension
from corrie.training.shards.version import Version

_COMPARED = 10_000


@dataclass(frozen=True)
class Numbering:
    """The labels of the next version, and the number for each label as it was given."""

    type: LabelType = "none"
    classes: tuple[str, ...] = ()
    numbers: dict[str, int | float] = field(default_factory=dict)

    def of(self, label: Label | None) -> tuple[int | float, str | None]:
        """The label as a batch has it, and as a row does."""
        if label is None:
            return NO_LABEL, None
        number = self.numbers.get(text := label_text(label))
        if self.classes:
            if number is None:
                raise LimitError(f"Give over {MOST_CLASSES:,} classes as text, not as numbers.")
            return number, self.classes[int(number)]
        number = (float if self.type == "double" else int)(text if number is None else number)
        return number, number_text(number)


def for_all(listing: Listing, before: Version, *, names: bool) -> Numbering:
    """For samples that replace the dataset's."""
    if not (labels := listing.labels):
        return Numbering()
    numbers, classes = number_labels(
        labels,
        before.manifest.classes,
        names=names,
        were_ids=lambda: _were_ids(listing, before),
        used=lambda: _used(before),
    )
    return _numbering(labels, numbers, classes)


def for_some(
    labels: Sequence[Label], before: Version, *, names: bool = False, is_all: bool = False
) -> Numbering:
    """For samples that join the dataset's others, whose labels must keep their meaning.

    A dataset with no labels can get them only if this `is_all` of its samples.
    """
    name, type, known = before.entry.name, before.label_type, before.manifest.classes
    if bool(labels) == (type == "none") and not is_all:
        has = "no labels: give them to all its samples" if labels else "labels, and these have none"
        raise InvalidInputError(f"Dataset {name} has {has}. Nothing was changed.")
    if not labels:
        return Numbering()
    numbers, classes = number_labels(
        labels,
        known,
        names=names,
        were_ids=lambda: not any(map(str.isdecimal, known)),
        used=lambda: _used(before) if type == "int64" else (),
        append=True,
    )
    found = _numbering(labels, numbers, classes, is_double=type == "double")
    ids = {text: str(number) for number, text in enumerate(classes)}
    fits = (
        bool(classes)
        if known
        else type == "none" or not classes or all(ids.get(t) == t for t in _texts(before))
    )
    if not fits:
        odd = next((label for label in labels if label_text(label) not in known), labels[0])
        has = f"classes such as {known[0]!r}" if known else "numbers for labels"
        raise InvalidInputError(
            f"Dataset {name} has {has}, and the label {odd!r} does not fit. Nothing was changed."
        )
    return found


def for_declared(classes: Sequence[str], before: Version, *, append: bool) -> Numbering:
    """For samples whose source lists its classes. Its order holds, after the dataset's own."""
    name, known = before.entry.name, before.manifest.classes
    if append and not known:
        raise InvalidInputError(
            f"Dataset {name} has no classes, and these samples do. Nothing was changed."
        )
    kept = known if append or set(known) & set(classes) else ()
    ids = {each: number for number, each in enumerate(dict.fromkeys((*kept, *classes)))}
    if moved := next((each for n, each in enumerate(classes) if ids[each] != n), None):
        notice(f"The classes of {name} keep their ids, so {moved!r} is {ids[moved]} there.")
    return Numbering("class", tuple(ids), dict(ids))


def _numbering(
    labels: Sequence[Label],
    numbers: Sequence[int | float],
    classes: tuple[str, ...],
    *,
    is_double: bool = False,
) -> Numbering:
    is_double = is_double or any(isinstance(number, float) for number in numbers)
    type: LabelType = "class" if classes else "double" if is_double else "int64"
    return Numbering(type, classes, dict(zip(map(label_text, labels), numbers, strict=True)))


def _texts(before: Version) -> Iterator[str]:
    return (text for rows in before.scan() for text in pc.unique(rows["label"]).to_pylist())


def _used(before: Version) -> set[float]:
    """The labels of a dataset whose labels are numbers."""
    return set(map(float, _texts(before))) if before.label_type != "none" else set()


def _were_ids(listing: Listing, before: Version) -> bool:
    """Whether most of the first samples are given the very id that they had."""
    given = {sample.key: sample.label for sample in islice(listing, _COMPARED)}
    ids = {name: number for number, name in enumerate(before.manifest.classes)}
    same = []
    for rows in before.scan():
        for key, name in zip(rows["key"].to_pylist(), rows["label"].to_pylist(), strict=True):
            if key not in given and not listing.whole_files:
                key = split_extension(key)[0]  # In a shard, a file's key has lost its extension.
            if (label := given.get(key)) is not None:
                same.append(float(label_text(label)) == ids[name])
    return 2 * sum(same) > len(same)
