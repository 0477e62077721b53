"""A packed dataset at one commit, or a view of it."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from corrie.catalog.model import SHORT_ID
from corrie.connections.checkout import Checkout
from corrie.executors import Cluster
from corrie.storage.signing import presigned
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import LoaderOptions
from corrie.training.readers.samples import SampleBatches
from corrie.training.shards.manifest import KIND, NO_LABEL
from corrie.training.shards.rows import payload_bytes
from corrie.training.shards.version import Version
from corrie.training.shards.views import View, label_numbers
from corrie.training.telemetry.sizing import format_bytes

if TYPE_CHECKING:
    import ray.data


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
    """Samples that a repack changed or removed, and that still lie in the shards."""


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

    def __len__(self) -> int:
        return self._manifest.samples if self._view == View() else len(self._index)

    def __repr__(self) -> str:
        whole = self._view == View()
        size = format_bytes(self._manifest.bytes if whole else payload_bytes(self._index))
        name = self.name if whole else f"view of {self.name}"
        return f"<Dataset {name}: {len(self):,} samples, {size}, at {self.commit[:SHORT_ID]}>"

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
        )

    def shard_urls(self) -> list[str]:
        """Signed URLs of the tar shards, for stock WebDataset or `curl`. They ignore any view.

        They last a day, or as long as the credentials that a server gave.
        """
        keys = self._store.credentials
        return [presigned(keys, keys.endpoint, shard.key) for shard in self._manifest.shards]

    def split(self, **shares: float) -> dict[str, "Dataset"]:
        """Views that divide the samples by a hash of their keys: `split(train=0.9, val=0.1)`.

        Sizes are near the shares, not exact. In return, a repack moves no sample between splits.
        """
        spans = self._view.split(shares)
        return {name: self._with(replace(self._view, span=span)) for name, span in spans.items()}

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
        if keys is not None:
            wanted = frozenset([keys] if isinstance(keys, str) else keys)
            view = replace(view, keys=wanted if view.keys is None else wanted & view.keys)
        if labels is not None:
            given = [labels] if isinstance(labels, str) else list(labels)
            numbers = frozenset(label_numbers(given, self.classes))
            view = replace(view, labels=numbers if view.labels is None else numbers & view.labels)
        return self._with(view)

    def loader(self, batch_size: int, **options: Unpack[LoaderOptions]) -> Loader:
        """Shuffled batches `{"key": [...], "data": [...], "label": array}`, read ahead of use.

        `batch_size` is per rank. `corrie.Loader` lists the options.
        """
        return Loader(self._connection, self._source(self.commit), batch_size, **options)

    def to_ray(self) -> "ray.data.Dataset":
        """The samples as a lazy Ray dataset: `key`, a column of bytes for each field, and `label`.

        See `Table.to_ray` for the cluster, and the keys that its workers get.
        """
        Cluster("auto", for_ray_data=True)
        from corrie.training.readers.ray_data import of_samples

        return of_samples(self._connection, self._entry, self.commit, self._manifest, self._index)

    @cached_property
    def _whole_index(self) -> pa.Table:
        return self._version.index()

    @cached_property
    def _index(self) -> pa.Table:
        return self._view.select(self._whole_index)

    def _with(self, view: View) -> "Dataset":
        other = copy(self)
        other._view, other._whole_index = view, self._whole_index
        vars(other).pop("_index", None)
        return other

    def _source(self, commit: str) -> SampleBatches:
        if commit != self.commit:
            earlier = Dataset(Checkout(self._connection, commit), self.name)
            return earlier._with(self._view)._source(earlier.commit)
        return SampleBatches(
            self._entry, commit, self._store, self._manifest, self._index, self._source
        )
