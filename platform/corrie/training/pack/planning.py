"""Compares a listing with the dataset, in one pass over both, and finds the samples to write."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from corrie.host.spill import SpillList
from corrie.sortedmap import Difference, Row
from corrie.sources import Skipped
from corrie.training.pack.contents import Place
from corrie.training.pack.numbering import Numbering
from corrie.training.pack.samples import Listing, Repeats, Sample
from corrie.training.shards import attributes, tar
from corrie.training.shards.version import Version
from corrie.training.shards.views import position

_LOOKED_UP = 8192


class Planned(NamedTuple):
    """A sample that is to be read, and written unless its bytes turn out to be those of `was`."""

    row: Row
    """All of its row but where its bytes lie."""
    fields: dict[str, Place]
    stem: str
    extension: str | None
    """Of the one file that the sample is. Otherwise a field's name is its extension."""
    was: Row | None


@dataclass
class Plan:
    """The samples to read, by a hash of the key, which mixes classes; and the changes so far."""

    todo: SpillList[Planned] = field(default_factory=lambda: SpillList(Planned))
    changes: SpillList[Difference] = field(default_factory=lambda: SpillList(Difference))
    skipped: list[Skipped] = field(default_factory=list)
    written: int = 0
    removed: int = 0
    replaced: int = 0
    """Samples whose key stood for other bytes."""

    def change(self, was: Row | None, row: Row | None) -> None:
        if row != was:
            key = (row or was or {})["key"]
            self.changes.add(Difference(key, was, row), key)
            self.removed += row is None
            self.replaced += bool(row and was and row["checksum"] != was["checksum"])
            self.written += bool(row and (not was or row != was | {"stamp": row["stamp"]}))


def plan(
    listing: Listing,
    numbering: Numbering,
    before: Version,
    *,
    append: bool,
    rewrite: bool,
    plain: bool,
    unlabelled: str,
) -> Plan:
    """`unlabelled` is the reason to skip a sample with no label."""
    made = Plan(skipped=listing.skipped)
    stems = Repeats(tar.split_extension(key)[0] for key in listing.keys() if listing.whole_files)  # noqa: SIM118

    def labelled() -> Iterator[Sample]:
        for sample in listing:
            if sample.label is None and numbering.type != "none":
                made.skipped.append(Skipped(sample.key, unlabelled))
            else:
                yield sample

    for sample, was in (_looked_up if append else _joined)(labelled(), before):
        if sample is None:
            made.change(was, None)
            continue
        stem, extension = sample.key, None
        if listing.whole_files:
            short, extension = tar.split_extension(sample.key)
            stem, extension = stem if short in stems else short, extension or "bin"
        number, label = numbering.of(sample.label)
        seen = [(name, place.size, place.stamp) for name, place in sample.fields.items()]
        kept = attributes.decode(was["attributes"]) if append and was else {}
        row = {
            "key": sample.key,
            "stamp": xxh3_64_intdigest(repr(seen if plain else (stem, number, seen)).encode()),
            "label": label,
            "attributes": attributes.encode(kept | (sample.values or {})),
        }
        is_known = was and was["stamp"] == row["stamp"] and all(stamp for *_, stamp in seen)
        if was and is_known and not rewrite:
            made.change(was, was | row)
        else:
            row["cls"] = number if numbering.type in ("class", "int64") and not plain else None
            planned = Planned(row, sample.fields, tar.member_stem(stem), extension, was)
            made.todo.add(planned, f"{position(sample.key):016x}")
    return made


def _joined(
    samples: Iterable[Sample], before: Version
) -> Iterator[tuple[Sample | None, Row | None]]:
    """Each sample with its row until now, and the rows that have no sample."""
    rows = (row for some in before.scan() for row in some.to_pylist())
    row = next(rows, None)
    for sample in samples:
        while row and row["key"] < sample.key:
            yield None, row
            row = next(rows, None)
        if row and row["key"] == sample.key:
            yield sample, row
            row = next(rows, None)
        else:
            yield sample, None
    while row:
        yield None, row
        row = next(rows, None)


def _looked_up(
    samples: Iterable[Sample], before: Version
) -> Iterator[tuple[Sample | None, Row | None]]:
    """Each sample with its row until now. It reads only the ranges where they belong."""
    samples = iter(samples)
    while some := list(islice(samples, _LOOKED_UP)):
        rows = before.get(sample.key for sample in some)
        yield from ((sample, rows.get(sample.key)) for sample in some)
