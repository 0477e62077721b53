"""The loader that training loops hold: epochs, state and statistics."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from operator import is_not
from types import SimpleNamespace
from typing import Any, NoReturn, Self, Unpack

from corrie.catalog.model import SHORT_ID
from corrie.connections import selections
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.training.fetch.cache import await_filling
from corrie.training.loader import callers
from corrie.training.loader.batch_source import Batch, Batches, BatchSource, order_of
from corrie.training.loader.cursor import Cursor
from corrie.training.loader.epoch import Fetcher, run_epoch
from corrie.training.loader.options import LoaderOptions, Options, whole_number
from corrie.training.loader.order import ORDER_VERSION, EpochOrder, Share
from corrie.training.loader.pins import Pin
from corrie.training.loader.ranks import place_in_group, rank_and_world
from corrie.training.loader.state import as_saved, identity, saved_place, selection
from corrie.training.telemetry.stats import LoaderStats, Meter


class Loader:
    """Batches of a dataset or table, streamed from the lake. Get one from `.loader(batch_size)`.

    Each loop runs the epoch that `set_epoch` chose, from its start or from a loaded state.
    Lightning does both by itself. For Hugging Face's `Trainer`, see `corrie.with_loaders`.

    Order: `seed`, `shuffle`, `lanes` (blocks that a global batch draws on), and `last_batch`,
    which is "short", "pad" or "drop".

    Ranks: `rank` and `world_size` (default: the launcher's), or `data_parallel=mesh["dp"]`, the
    data-parallel dimensions of a torch `DeviceMesh`.

    Decoding: `decode=corrie.Images(...)`, then `transform(sample) -> dict`, on `threads` threads.
    `on_error` is "raise" or "skip". `device` turns arrays into tensors there.

    Reading: `cache` (a `corrie.Cache`, or False), `sticky` (each rank keeps its samples in every
    epoch), `preload` (all into memory first), `prefetch` (bytes to read ahead, at most),
    `connections`, `endpoints` (nodes of the store) and `patience` (seconds of outage to sit out).
    """

    batch_sampler = None  # Lightning expects it of whatever has a sampler.

    def __init__(
        self,
        connection: Connection,
        source: BatchSource,
        batch_size: int,
        **given: Unpack[LoaderOptions],
    ) -> None:
        self._open([(connection, source)], batch_size, given)

    def _open(
        self, parts: Sequence[tuple[Connection, BatchSource]], batch_size: int, given: LoaderOptions
    ) -> None:
        options = Options.parse(given)
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.rank, self.world_size = rank_and_world(options.rank, options.world_size)
        self._options = options
        self._fetchers = [Fetcher.of(options, connection.settings) for connection, _ in parts]
        self._pins = [Pin(connection) for connection, _ in parts]
        self._name = "+".join(source.entry.name for _, source in parts)
        self._meter = Meter(self._name, self.rank)
        self._cursor = Cursor(options.seed)
        self._version = ORDER_VERSION
        self._use([source for _, source in parts])
        if "torch" in sys.modules:
            sys.modules["torch"].utils.data.IterableDataset.register(Loader)

    @property
    def commit(self) -> str:
        """The commit that this loader reads. Of a mixture, its first source's."""
        return self._source.commit

    @property
    def epoch(self) -> int:
        return self._cursor.epoch

    @property
    def sampler(self) -> Any:
        """Where Lightning looks for a `set_epoch`. In a loop of your own, call the loader's."""
        return SimpleNamespace(set_epoch=self._follow)

    @property
    def padded(self) -> int:
        """Samples that an epoch repeats, over all ranks, so that their batch counts are equal."""
        return self._order().padded(self.world_size)

    @property
    def dropped(self) -> int:
        """Samples that an epoch leaves out, with `last_batch="drop"`."""
        return self._order().dropped

    def __len__(self) -> int:
        """Batches in an epoch: the same on every rank."""
        callers.refuse_hidden()
        return self._length()

    def __repr__(self) -> str:
        return (
            f"<Loader of {self._name} at {self.commit[:SHORT_ID]}: "
            f"epoch {self.epoch}, {self._cursor.step} of {len(self)} batches, "
            f"rank {self.rank} of {self.world_size}>"
        )

    def __iter__(self) -> Iterator[Batch]:
        if worker := _worker():
            return self._cursor.in_worker(worker, self._order().steps, self._batches)
        return self._counted(self._batches)

    def __getitem__(self, _: Any) -> NoReturn:
        # A DataLoader ends up here if torch was imported only after this loader was made.
        raise InvalidInputError("A loader streams, and has no index. Use loader.dataloader().")

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next loop. A state loaded for this same epoch stays in force."""
        callers.refuse_prepared()
        self._renew_pins()
        self._cursor.choose(whole_number("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, as JSON. Any rank's state resumes all ranks."""
        cursor, order = self._cursor, self._order()
        if not cursor.is_counted:
            raise InvalidInputError(
                "DataLoader workers read this loader, so it cannot tell how many batches were "
                "used. Loop over loader.dataloader(num_workers=...), which counts them."
            )
        return {
            "format": 1 if order.windows is None else ORDER_VERSION,
            **self._identity(),
            "seed": cursor.seed,
            "epoch": cursor.epoch,
            "step": cursor.step,
            "steps": order.steps,
            **self._shape(),
            **({} if cursor.trainer_epoch is None else {"trainer_epoch": cursor.trainer_epoch}),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on after the state's last batch, with its seed and at its commit.

        The number of ranks may differ. Within an epoch the global batch size may not.
        """
        try:
            seed, epoch, step, steps = saved_place(state, self._shape())
            sources = self._sources_of(state)
        except (KeyError, TypeError) as error:
            raise InvalidInputError("This is not what a loader's state_dict() returns.") from error
        if any(map(is_not, sources, self._sources)):
            self._use(sources)
        self._version = state["format"]
        self._renew_pins()
        self._cursor.load(seed, *self._place(epoch, step, steps), state.get("trainer_epoch"))

    def stats(self) -> LoaderStats:
        """Waits, throughput, latency, queue depths and hits. `print` it for a one-line verdict."""
        return self._meter.snapshot()

    def dataloader(self, **options: Any) -> Any:
        """A PyTorch `DataLoader` with these options, whose batches this loader's state counts."""
        from corrie.training.loader.pytorch import BatchDataset, CountedDataLoader

        if options.get("num_workers") and self._options.device is not None:
            raise InvalidInputError("Workers cannot copy to a device. Use pin_memory=True instead.")
        return CountedDataLoader(BatchDataset(self), **options)

    def close(self) -> None:
        """Finish writing the cache, and let the commit expire. Without this it can in a day."""
        await_filling(None)
        for pin in self._pins:
            pin.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _source(self) -> BatchSource:
        return self._sources[0]

    def _with(self, **options: Any) -> Self:
        """A loader of the same data with other options, at the start of this one's epoch."""
        other = copy(self)
        other._options, other._cursor = replace(self._options, **options), Cursor(self._cursor.seed)
        other._cursor.choose(self.epoch)
        return other

    def _length(self) -> int:
        if self._late_place() and callers.is_lightning():
            self._join_ranks()
        return self._order().steps

    def _late_place(self) -> tuple[int, int] | None:
        """The rank and world size, if they were left to a process group that came only later."""
        is_left = self._options.rank is None and self._options.world_size is None
        place = place_in_group() if is_left else None
        return None if place == (self.rank, self.world_size) else place

    def _join_ranks(self) -> None:
        """A trainer starts its ranks after the script has made its loaders."""
        if place := self._late_place():
            self.rank, self.world_size = place
            self._meter.rank = self.rank
            self._cursor.detach()

    def _follow(self, epoch: int) -> None:
        self._cursor.follow(whole_number("epoch", epoch, 0), self._length())

    def _shape(self) -> dict[str, Any]:
        return {
            "global_batch": self.batch_size * self.world_size,
            "lanes": self._options.lanes,
            "shuffle": bool(self._options.shuffle),
            "sticky": bool(self._options.sticky),
            "last_batch": self._options.last_batch,
        }

    def _order(self) -> EpochOrder:
        seed, shape = self._cursor.seed, self._shape()
        return order_of(self._source, self._version, seed=seed, epoch=self.epoch, **shape)

    def _run_epoch(self, share: Share) -> Iterator[Batch]:
        return run_epoch(self._source, self._fetchers[0], self._order(), share, self._meter)

    def _identity(self) -> dict[str, Any]:
        return identity(self._source)

    def _sources_of(self, state: Mapping[str, Any]) -> list[BatchSource]:
        if "sources" in state:
            raise InvalidInputError(f"This state is of a mixture, not of {self._name} alone.")
        return [as_saved(self._source, state)]

    def _place(self, epoch: int, step: int, steps: int) -> tuple[int, int]:
        """The epoch and step at which to go on after `step` of an epoch's `steps`."""
        return epoch, step if step < steps else len(self)

    def _use(self, sources: list[BatchSource]) -> None:
        self._sources = sources
        selections.note(*map(selection, sources))
        for source, pin, fetcher in zip(sources, self._pins, self._fetchers, strict=True):
            pin.hold(source.commit)
            if self._options.preload:
                fetcher.preload(source, self._meter)

    def _renew_pins(self) -> None:
        for pin in self._pins:
            pin.renew()

    def _batches(self, start: int | None = None) -> Iterator[Batch]:
        """This process's batches. DataLoader workers take turns, which keeps the order."""
        share = Share(self.rank, self.world_size, self._cursor.start if start is None else start)
        if worker := _worker():
            share = replace(share, start=share.start + worker.id, stride=worker.num_workers)
            self._meter = Meter(self._meter.name, self.rank)  # A fork may have copied a held lock.
        return self._run_epoch(share)

    def _counted_from_torch(self, begin: Batches, has_workers: bool) -> Iterator[Batch]:
        if not has_workers:
            return self._counted(begin)
        # What workers wait for cannot be seen from here.
        return self._counted(lambda: self._meter.timed(begin(), decodes=self._options.decodes))

    def _counted(self, begin: Batches) -> Iterator[Batch]:
        """Begin a loop. Its batches count towards the state until another loop or state comes."""
        steps = self._length()
        if place := self._late_place():
            callers.warn_of_late_group(self._name, (self.rank, self.world_size), place)
        if self._options.shuffle and self._cursor.repeats(steps):
            callers.warn_if_accelerated(self._name)
        self._renew_pins()
        self._cursor.begin(steps)
        return self._count(begin, begin(), self._order(), self._cursor.loop)

    def _count(
        self, begin: Batches, batches: Iterator[Batch], order: EpochOrder, loop: object
    ) -> Iterator[Batch]:
        cursor, last = self._cursor, time.monotonic()
        if loop is not cursor.loop and cursor.trainer_epoch is not None:
            del batches  # Lightning opens its first loop before it tells the epoch.
            yield from self._counted(begin)
            return
        for batch in batches:
            if loop is cursor.loop:
                cursor.advance(order.steps)
                if cursor.step == order.steps:
                    self._meter.count("padded", order.padded(self.world_size))
                    self._meter.count("dropped", order.dropped)
            now = time.monotonic()
            self._meter.delivered(len(next(iter(batch.values()), ())), now - last)
            last = now
            self._renew_pins()
            yield batch


def _worker() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()
