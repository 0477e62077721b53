"""Mixtures of datasets, and their loader."""

import math
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, Unpack, runtime_checkable

import numpy as np

from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.training.loader.batch_source import Batch, BatchSource
from corrie.training.loader.epoch import run_epoch
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import LoaderOptions, whole_number
from corrie.training.loader.order import EpochOrder, Share
from corrie.training.loader.state import as_saved, identity
from corrie.training.mixing.schedule import Schedule
from corrie.training.mixing.streams import MixedBatches, MixedFetcher


@runtime_checkable
class Mixable(Protocol):
    """A dataset, a view of one, or its sequences."""

    commit: str
    _connection: Connection

    def _source(self, commit: str) -> BatchSource: ...


def mix(sources: Sequence[Mixable], weights: Sequence[float] | None = None) -> "Mixture":
    """Draw from several datasets, views or sequences by weight. The default weight is the size.

    A weight is a source's part of the samples, and so of the tokens in sequences.

    >>> loader = corrie.mix([web, code], weights=[0.7, 0.3]).loader(8, batches=10_000)
    """
    if not isinstance(sources, Sequence) or not sources:
        raise InvalidInputError("mix takes a list of datasets, as in mix([web, code]).")
    for source in sources:
        if not isinstance(source, Mixable):
            raise InvalidInputError(
                f"mix takes datasets, their views and sequences, not a {type(source).__name__}."
            )
    if weights is not None and not _are_weights(weights, len(sources)):
        raise InvalidInputError(
            f"weights is a list of {len(sources)} numbers above 0, one for each source, "
            f"not {weights!r}."
        )
    return Mixture(sources, None if weights is None else tuple(map(float, weights)))


class Mixture:
    """Datasets that are drawn from by weight. Get one from `corrie.mix`."""

    def __init__(self, sources: Sequence[Mixable], weights: tuple[float, ...] | None) -> None:
        self._parts = [(source._connection, source._source(source.commit)) for source in sources]
        self._weights = weights
        _check_fit([part for _, part in self._parts])

    def __repr__(self) -> str:
        parts = [part for _, part in self._parts]
        named = zip(_names(parts), _shares(parts, self._weights), strict=True)
        return f"<Mixture of {', '.join(f'{name} {share:.1%}' for name, share in named)}>"

    def loader(
        self, batch_size: int, *, batches: int | None = None, **options: Unpack[LoaderOptions]
    ) -> "MixtureLoader":
        """Batches drawn from all sources, with a column `source` that numbers each sample's.

        An epoch is `batches` long: by default, as long as the sources together. The next epoch
        goes on from there. `corrie.Loader` lists the options.
        """
        return MixtureLoader(self._parts, self._weights, batch_size, batches, **options)


class MixtureLoader(Loader):
    """The `Loader` of a mixture. One state holds the place in every source, and its commit."""

    def __init__(
        self,
        parts: Sequence[tuple[Connection, BatchSource]],
        weights: tuple[float, ...] | None,
        batch_size: int,
        batches: int | None,
        **given: Unpack[LoaderOptions],
    ) -> None:
        self._weights = weights
        self._steps = None if batches is None else whole_number("batches", batches, 1)
        self._open(parts, batch_size, given)

    @property
    def passes(self) -> dict[str, float]:
        """How often all ranks have gone through each source so far. Over 1, it has repeated."""
        order = self._order()
        schedule = Schedule(_shares(self._sources, self._weights), order.global_batch, order.seed)
        drawn = schedule.drawn(self.epoch * order.steps + self._cursor.step).sum(axis=1)
        passes = drawn / _sizes(self._sources)
        return dict(zip(_names(self._sources), passes.tolist(), strict=True))

    def _order(self) -> EpochOrder:
        """The steps alone: the sources' own orders fill them."""
        shape: dict[str, Any] = self._shape() | {"lanes": 1, "has_repeats": True}
        steps = self._steps or math.ceil(sum(_sizes(self._sources)) / shape["global_batch"])
        sizes = np.array([steps * shape["global_batch"]])
        return EpochOrder(sizes, seed=self._cursor.seed, epoch=self.epoch, **shape)

    def _run_epoch(self, share: Share) -> Iterator[Batch]:
        shares = _shares(self._sources, self._weights)
        source: Any = MixedBatches(self._sources, shares, self._options.lanes)
        fetcher: Any = MixedFetcher(self._fetchers)
        return run_epoch(source, fetcher, self._order(), share, self._meter)

    def _identity(self) -> dict[str, Any]:
        shares = _shares(self._sources, self._weights)
        return {"sources": [*map(identity, self._sources)], "weights": [*shares]}

    def _sources_of(self, state: Mapping[str, Any]) -> list[BatchSource]:
        if len(state.get("sources", ())) != len(self._sources):
            raise InvalidInputError(f"This state is not of the mixture {self._name}.")
        sources = [*map(as_saved, self._sources, state["sources"])]
        # Where each source stands follows from all steps so far, so these hold beyond an epoch.
        mine = self._shape() | {"weights": [*_shares(sources, self._weights)]}
        for name, value in mine.items():
            if state[name] != value and (state["epoch"] or state["step"]):
                raise InvalidInputError(
                    f"This state was saved with {name}={state[name]}, but this mixture has "
                    f"{value}. To change that, start a new loader with another seed."
                )
        return sources

    def _place(self, epoch: int, step: int, steps: int) -> tuple[int, int]:
        return (epoch, step) if steps == len(self) else divmod(epoch * steps + step, len(self))


def _are_weights(weights: Any, count: int) -> bool:
    return (
        isinstance(weights, Sequence | np.ndarray)
        and len(weights) == count
        and all(isinstance(w, numbers.Real) and 0 < float(w) < math.inf for w in weights)
    )


def _sizes(sources: Sequence[BatchSource]) -> list[int]:
    return [int(source.sizes.sum()) for source in sources]


def _shares(sources: Sequence[BatchSource], weights: Sequence[float] | None) -> tuple[float, ...]:
    weights = weights or _sizes(sources)
    return tuple(weight / math.fsum(weights) for weight in weights)


def _names(sources: Sequence[BatchSource]) -> list[str]:
    """Views of one dataset are told apart by their place in the mixture: `web[0]`, `web[1]`."""
    names = [source.entry.name for source in sources]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name}[{at}]" for at, name in enumerate(names)]


def _check_fit(sources: Sequence[BatchSource]) -> None:
    names, first = _names(sources), sources[0].layout
    for name, source, size in zip(names, sources, _sizes(sources), strict=True):
        if not size:
            raise InvalidInputError(f"{name} has no samples, so it cannot be mixed.")
        for what in [*first, *source.layout]:
            ours, theirs = first.get(what), source.layout.get(what)
            if ours != theirs:
                raise InvalidInputError(
                    f"{names[0]} and {name} cannot share a batch, since they differ in their "
                    f"{what}: {_contrast(ours, theirs)}."
                )


def _contrast(ours: Any, theirs: Any) -> str:
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and max(len(ours), len(theirs)) > 8:
        at = next((n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
        if at is None:
            return f"{len(ours)} against {len(theirs)} of them"
        return f"number {at} is {ours[at]} against {theirs[at]}"
    shown = (", ".join(map(str, v)) if isinstance(v, tuple) else v for v in (ours, theirs))
    return " against ".join(str(value or "none") for value in shown)
