"""A packed dataset at one commit, or a view of it."""

import re
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from corrie.catalog.model import SHORT_ID
from corrie.connections import selections
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.executors import Cluster
from corrie.host.progress import notice
from corrie.storage.signing import presigned
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import LoaderOptions
from corrie.training.readers.attributes import AttributeBatches
from corrie.training.readers.samples import SampleBatches
from corrie.training.shards import arrays, attributes, relation
from corrie.training.shards.manifest import KIND, NO_LABEL
from corrie.training.shards.rows import checked, fields_in, has_old_label, payload_bytes
from corrie.training.shards.version import Version
from corrie.training.shards.views import View, label_numbers
from corrie.training.telemetry.sizing import format_bytes
from corrie.training.tokens.facts import DEFINITION, TokenFacts
from corrie.training.tokens.sequences import Sequences
from corrie.training.tokens.tokenizer import PinnedTokenizer

if TYPE_CHECKING:
    import ray.data
    from tokenizers import Tokenizer

_LIKE_SQL = re.compile(r"[=<>]|\s(in|like|ilike|is|between|and|or)[\s(]|^not\s", re.IGNORECASE)


@dataclass(frozen=True)
class DatasetInfo:
    """Counts and sizes of a dataset or view."""

    name: str
    commit: str
    samples: int
    bytes: int
    fields: tuple[str, ...]
    classes: dict[str, int]
    """Samples of each class, in the order of their ids."""
    shards: int
    stored_bytes: int
    superseded: int
    """Samples that were changed or removed, and that still lie in the shards."""
    attributes: dict[str, str] = field(default_factory=dict)
    """The type of each."""
    tokenizer: str | None = None
    tokens: int | None = None


class Dataset:
    """Samples packed for training. It stays at the commit at which it was opened.

    >>> train, val = ref.dataset("digits").split(train=0.9, val=0.1).values()
    >>> for batch in train.loader(batch_size=64, seed=0): ...
    """

    def __init__(self, checkout: Checkout, name: str) -> None:
        state = checkout.state()
        self.name = name
        self.commit = state.commit
        self._connection = checkout.connection
        self._entry = state.require(KIND, name)
        self._store = checkout.connection.storage.reader(self._entry)
        self._version = Version(self._store, self._entry)
        self._manifest = self._version.manifest
        self._view = View()
        self._in_batches: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self._manifest.samples if self._view == View() else len(self._index)

    def __repr__(self) -> str:
        whole = self._view == View()
        size = format_bytes(self._manifest.bytes if whole else payload_bytes(self._index))
        name = self.name if whole else f"view of {self.name}"
        return f"<Dataset {name}: {len(self):,} samples, {size}, at {self.commit[:SHORT_ID]}>"

    def __getitem__(self, key: str) -> dict[str, Any]:
        """One sample: its key, the bytes of each field, its label as in a batch, its attributes."""
        if not isinstance(key, str):
            raise InvalidInputError("Ask for a sample by its key. For batches, use a loader().")
        if not (found := self._select(self._version.index_of([key]))):
            whose = "Dataset" if self._view == View() else "This view of"
            raise NotFoundError(f"{whose} {self.name} has no sample {key!r}.")
        [row] = found.to_pylist()
        shard, start = self._manifest.shards[row["shard"]].key, row["offset"]
        record = checked(self._store.get_range(shard, start, start + row["length"]), row, shard)
        values = self._attributes(found, self._manifest.attributes)
        fields = fields_in(record, row, self._manifest.fields)
        return {
            "key": key,
            **fields,
            **{name: arrays.decode(fields[name]) for name in arrays.fields_of(self._manifest)},
            "label": row["label"],
            **{name: column[0].as_py() for name, column in values.items()},
        }

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and bool(self._select(self._version.index_of([key])))

    @property
    def classes(self) -> tuple[str, ...]:
        """Class names by label. Empty where the labels are numbers, or there are none."""
        return self._manifest.classes

    def index(self) -> pa.Table:
        """A row for each sample: key, shard, offset, length, checksum and label."""
        return self._index.select(["key", "shard", "offset", "length", "checksum", "label"])

    def info(self) -> DatasetInfo:
        """Counts, classes and sizes."""
        manifest, labels = self._manifest, self._index["label"]
        counts = Counter(labels.to_pylist() if pa.types.is_integer(labels.type) else ())
        classes = {name: counts[number] for number, name in enumerate(self.classes)}
        if not classes and counts.keys() != {NO_LABEL}:
            classes = {str(label): count for label, count in sorted(counts.items())}
        facts = TokenFacts.of(self._version) if DEFINITION in manifest.files else None
        return DatasetInfo(
            name=self.name,
            commit=self.commit,
            samples=len(self),
            bytes=payload_bytes(self._index),
            fields=manifest.fields,
            classes=classes,
            shards=len(manifest.shards),
            stored_bytes=sum(shard.size for shard in manifest.shards),
            superseded=sum(shard.samples for shard in manifest.shards) - manifest.samples,
            attributes=dict(manifest.attributes),
            tokenizer=facts.tokenizer if facts else None,
            tokens=payload_bytes(self._index) // facts.width if facts else None,
        )

    def shard_urls(self) -> list[str]:
        """Signed URLs of the tar shards, for stock WebDataset or `curl`. They ignore any view.

        They last a day, or as long as the credentials that a server gave. Such readers see only
        the shards, so this refuses if labels there are out of date, and warns of removed samples.
        """
        manifest, advice = self._manifest, f"Run `corrie dataset compact {self.name}` first."
        if any(shard.is_plain for shard in manifest.shards):
            raise InvalidInputError(f"{self.name} has plain shards. Pack it again with --tar.")
        if stale := has_old_label(self._whole_index).sum():
            raise InvalidInputError(
                f"The shards of {self.name} hold old labels for {stale:,} of its samples. {advice}"
            )
        if extra := sum(shard.samples for shard in manifest.shards) - manifest.samples:
            notice(
                f"Warning: the shards of {self.name} still hold removed or replaced samples, "
                f"{extra:,} in all, which other readers will get. {advice}"
            )
        if self._view != View():
            notice(f"Warning: the shards hold all of {self.name}, not only this view.")
        keys = self._store.credentials
        return [presigned(keys, keys.endpoint, shard.key) for shard in self._manifest.shards]

    def split(self, **shares: float) -> dict[str, "Dataset"]:
        """Views that divide the samples by a hash of their keys: `split(train=0.9, val=0.1)`.

        Sizes are near the shares, not exact. In return, a repack moves no sample between splits.
        """
        return {name: self._with(view) for name, view in self._view.divided(shares).items()}

    def filter(
        self,
        glob: str | None = None,
        *,
        keys: Iterable[str] | None = None,
        labels: Iterable[str | float] | None = None,
    ) -> "Dataset":
        """A view of the samples whose key matches `glob`, is among `keys`, or with `labels`.

        A label is a class's name, or a number as it stands in a batch.
        """
        view = self._view
        if glob is not None:
            view = replace(view, globs=(*view.globs, glob))
            if _LIKE_SQL.search(glob) and not self._with(View(globs=(glob,))):
                notice(
                    f"Warning: no key of {self.name} matches the glob {glob!r}. "
                    f"For a condition in SQL, use where({glob!r})."
                )
        if keys is not None:
            wanted = frozenset([keys] if isinstance(keys, str) else keys)
            view = replace(view, keys=wanted if view.keys is None else wanted & view.keys)
        if labels is not None:
            given = [labels] if isinstance(labels, str) else list(labels)
            numbers = frozenset(label_numbers(given, self.classes))
            view = replace(view, labels=numbers if view.labels is None else numbers & view.labels)
        return self._with(view)

    def where(self, condition: str) -> "Dataset":
        """A view of the samples that meet an SQL condition: `"label <> 'cat' and quality > 0.8"`.

        It sees the columns of `samples()`: `key`, `label` (a class's name), `size` and attributes.
        """
        view = self._with(replace(self._view, conditions=(*self._view.conditions, condition)))
        len(view)  # A mistake in it shows here, rather than in a loader.
        return view

    def with_attributes(self, *names: str) -> "Dataset":
        """A view whose batches hold these attributes too, or all if none is named.

        Numbers come as arrays, with NaN where one is missing. Anything else comes as a list.
        """
        known = self._manifest.attributes
        if unknown := [name for name in names if not isinstance(name, str) or name not in known]:
            raise InvalidInputError(
                f"{self.name} has no attribute {unknown[0]!r}. It has {', '.join(known) or 'none'}."
            )
        other = copy(self)
        other._in_batches = names or tuple(known)
        return other

    def loader(self, batch_size: int, **options: Unpack[LoaderOptions]) -> Loader:
        """Shuffled batches `{"key": [...], "data": [...], "label": array}`, read ahead of use.

        `batch_size` is per rank. `corrie.Loader` lists the options.
        """
        return Loader(self._connection, self._source(self.commit), batch_size, **options)

    def sequences(self, length: int, *, labels: bool = False) -> Sequences:
        """The tokens, packed into rows of `length`. `labels` adds those of Hugging Face's loss."""
        return Sequences(self, length, labels)

    def tokenizer(self) -> "Tokenizer":
        """The tokenizer that the dataset was packed with, from the lake."""
        return PinnedTokenizer.of(self._version).tokenizer

    def to_ray(self) -> "ray.data.Dataset":
        """The samples as a lazy Ray dataset: `key`, a column of bytes for each field, and `label`.

        See `Table.to_ray` for the cluster, and the keys that its workers get.
        """
        Cluster("auto", for_ray_data=True)
        from corrie.training.readers.ray_data import of_samples

        selections.note(selections.Selection(KIND, self.name, self.commit, *self._described))
        values, index = (
            self._attributes(self._index, self._in_batches),
            self._index.drop_columns("attributes"),
        )
        return of_samples(self._connection, self._entry, self.commit, self._manifest, index, values)

    @property
    def _whole_index(self) -> pa.Table:
        return self._version.whole_index

    @cached_property
    def _index(self) -> pa.Table:
        return self._select(self._whole_index)

    @property
    def _described(self) -> tuple[str, str]:
        """The split and the filter, as lineage keeps them."""
        return self._view.split, self._view.filter(self.classes)

    def _select(self, index: pa.Table) -> pa.Table:
        return self._view.select(index, partial(relation.meets, self._connection, self._version))

    def _attributes(self, index: pa.Table, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
        """By their names in a batch, which has the fields and a decoded image too."""
        types = {name: self._manifest.attributes[name] for name in names}
        columns = attributes.columns(index["attributes"], types)
        taken = {*self._manifest.fields, "image"}
        return {name + "_" * (name in taken): column for name, column in columns.items()}

    def _with(self, view: View) -> "Dataset":
        other = copy(self)
        other._view = view
        vars(other).pop("_index", None)
        return other

    def _at(self, commit: str) -> "Dataset":
        return Dataset(Checkout(self._connection, commit), self.name)._with(self._view)

    def _source(self, commit: str) -> SampleBatches:
        if commit != self.commit:
            earlier = self._at(commit)
            if self._in_batches:
                earlier = earlier.with_attributes(*self._in_batches)
            return earlier._source(earlier.commit)
        manifest, index = self._manifest, self._index
        source = SampleBatches(self._entry, commit, self._store, manifest, index, self._source)
        if values := self._attributes(index, self._in_batches):
            source = AttributeBatches(source, manifest, index, values)
        source.split, source.filter = self._described
        return source
