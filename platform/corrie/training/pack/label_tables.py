"""Joins rows of labels to the samples that they name, a part of each at a time."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from corrie.errors import InvalidInputError
from corrie.host.spill import SpillList
from corrie.sources import Skipped
from corrie.training.pack.label_files import LabelRow
from corrie.training.pack.matching import Matcher, base_name, plain_path
from corrie.training.pack.samples import Listing
from corrie.training.shards.attributes import Values, value_of

_PART = 20_000


@dataclass
class LabelTable:
    """Labels and attributes, by the name that the rows give to each sample."""

    labels: dict[str, Any]
    attributes: dict[str, Values]
    lists: frozenset[str]
    """Attributes that differ among a sample's rows, as with one row for each caption."""

    @classmethod
    def of(cls, rows: Iterable[LabelRow], lists: frozenset[str] = frozenset()) -> "LabelTable":
        by_path: dict[str, list[LabelRow]] = {}
        for row in rows:
            own = by_path.setdefault(plain_path(row.name), [])
            own.append(row)
            if row.label != own[0].label:
                raise InvalidInputError(f"{row.where}: {row.name!r} has two different labels.")
            if len(own) > 1:
                first = own[0].cells
                lists |= {
                    n for n, cell in row.cells.items() if value_of(cell) != value_of(first[n])
                }
        labels, attributes = {}, {}
        for own in by_path.values():
            values = {
                name: value_of([row.cells[name] for row in own] if name in lists else cell)
                for name, cell in own[0].cells.items()
            }
            for row in own:
                labels[row.name], attributes[row.name] = row.label, values
        return cls(labels, attributes, lists)


def matcher_for(listing: Listing, names: Iterable[str]) -> Matcher:
    """Of only the samples that these names could stand for."""
    bases = set(map(base_name, names))
    return _matcher(listing, (key for key in listing.keys() if base_name(key) in bases))  # noqa: SIM118


def _matcher(listing: Listing, keys: Iterable[str]) -> Matcher:
    return Matcher(keys, whole_files=listing.whole_files, root=listing.root)


@dataclass
class _Joined:
    """What one pass over all parts found, and the choices that each part made."""

    samples: SpillList[tuple[Any, Values | None]] = field(default_factory=SpillList)
    """A label and attributes for each sample, in order of key."""
    found: int = 0
    missing: list[str] = field(default_factory=list)
    doubt: str | None = None
    nearness: set[int] = field(default_factory=set)
    lists: set[frozenset[str]] = field(default_factory=set)


def label_by_key(listing: Listing, rows: Iterable[LabelRow]) -> None:
    """Give each sample the label and the attributes of the name that stands for it."""
    names, keys = SpillList[LabelRow](), SpillList[str]()
    for row in rows:
        names.add(row, base_name(row.name))
    for key in listing.keys():  # noqa: SIM118
        keys.add(key, base_name(key))
    joined = _join(listing, names, keys, 0, frozenset())
    if len(joined.nearness) > 1 or len(joined.lists) > 1:  # These must hold for all parts alike.
        nearness, lists = max(joined.nearness, default=0), frozenset().union(*joined.lists)
        joined = _join(listing, names, keys, nearness, lists)
    if joined.doubt:
        raise InvalidInputError(
            f"{joined.doubt}. Give paths from the packed folder, or pack another folder. "
            "Nothing was packed."
        )
    if not joined.found:
        raise InvalidInputError(
            f"No label is for a sample: the samples have keys like {next(listing.keys())!r}, "
            f"and the labels like {next(iter(joined.missing), '')!r}. Nothing was packed."
        )
    listing.annotate(joined.samples)
    listing.skipped += [
        Skipped(name, "it has a label but was not found") for name in joined.missing
    ]


def _join(
    listing: Listing,
    names: SpillList[LabelRow],
    keys: SpillList[str],
    nearness: int,
    lists: frozenset[str],
) -> _Joined:
    joined = _Joined()
    for rows, some in _parts(names, keys):
        table = LabelTable.of(rows, lists)
        matches = _matcher(listing, some).match(table.labels, nearness)
        for key in some:
            name = matches.names.get(key)
            said = (None, None) if name is None else (table.labels[name], table.attributes[name])
            joined.samples.add(said, key)
        joined.found += len(matches.names)
        joined.missing += sorted(table.labels.keys() - matches.names.values())
        joined.doubt = joined.doubt or matches.doubt
        joined.nearness |= set() if matches.nearness is None else {matches.nearness}
        joined.lists.add(table.lists)
    return joined


def _parts(
    names: SpillList[LabelRow], keys: SpillList[str]
) -> Iterator[tuple[list[LabelRow], list[str]]]:
    """A name fits only keys of its own base name, so no match crosses the end of a part."""
    rows: list[LabelRow] = []
    some: list[str] = []
    last = None
    both: Iterable[tuple[str, LabelRow | str]] = heapq.merge(
        names.items(), keys.items(), key=lambda item: item[0]
    )
    for base, item in both:
        if base != last and len(rows) + len(some) >= _PART:
            yield rows, some
            rows, some = [], []
        last = base
        if isinstance(item, str):
            some.append(item)
        else:
            rows.append(item)
    yield rows, some
