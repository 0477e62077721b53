"""The loader that training loops hold: epochs, state and statistics."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from multiprocessing.context import get_spawning_popen
from operator import is_not
from typing import Any, NoReturn, Self, Unpack

from corrie.catalog.model import SHORT_ID
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError, check_format
from corrie.training.fetch.cache import await_filling
from corrie.training.loader.batch_source import Batch, BatchSource, order_of
from corrie.training.loader.epoch import Fetcher, run_epoch
from corrie.training.loader.identity import as_saved, identity
from corrie.training.loader.options import LoaderOptions, Options, whole_number
from corrie.training.loader.order import ORDER_VERSION, EpochOrder, Share
from corrie.training.loader.pins import Pin
from corrie.training.loader.ranks import rank_and_world
from corrie.training.telemetry.stats import LoaderStats, Meter

# Slots of the cursor, which DataLoader workers share with the process that made them.
# _RESUMED_BY names the loop that has used up a loaded _START, or is 0. _START itself is reset only
# between loops, since a slow worker of that loop may have yet to read it.
_SEED, _EPOCH, _START, _UNCOUNTED, _RESUMED_BY = range(5)
_COUNTED_LOOP = 1


class Loader:
    """Batches of a dataset or table, streamed from the lake. Get one from `.loader(batch_size)`.

    Each loop runs the epoch that `set_epoch` chose, from its start or from a loaded state.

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
        self._cursor: Any = multiprocessing.RawArray("Q", [options.seed % 2**64, 0, 0, 0, 0])
        self._step, self._run = 0, object()
        self._worker_loops = 0
        self._version = ORDER_VERSION
        self._use([source for _, source in parts])
        if "torch" in sys.modules:
            sys.modules["torch"].utils.data.IterableDataset.register(Loader)

    @property
    def commit(self) -> str:
        """The commit that this loader reads. Of a mixture, its first source's."""
        return self._source.commit

    @property
    def commits(self) -> list[str]:
        """The commit of each source: only a mixture has several."""
        return [source.commit for source in self._sources]

    @property
    def epoch(self) -> int:
        return self._cursor[_EPOCH]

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
        return self._order().steps

    def __repr__(self) -> str:
        return (
            f"<Loader of {self._name} at {self.commit[:SHORT_ID]}: "
            f"epoch {self.epoch}, {self._step} of {len(self)} batches, "
            f"rank {self.rank} of {self.world_size}>"
        )

    def __iter__(self) -> Iterator[Batch]:
        if worker := _worker():
            return self._uncounted(worker)
        return self._counted(self._batches)

    def __getitem__(self, _: Any) -> NoReturn:
        # A DataLoader ends up here if torch was imported only after this loader was made.
        raise InvalidInputError("A loader streams, and has no index. Use loader.dataloader().")

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next loop. A state loaded for this same epoch stays in force."""
        self._renew_pins()
        if whole_number("epoch", epoch, 0) != self.epoch or self._cursor[_RESUMED_BY]:
            self._cursor[_EPOCH], self._cursor[_START], self._cursor[_RESUMED_BY] = epoch, 0, 0
        self._cursor[_UNCOUNTED] = False
        self._step, self._run = self._cursor[_START], object()

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, as JSON. Any rank's state resumes all ranks."""
        if self._cursor[_UNCOUNTED]:
            raise InvalidInputError(
                "DataLoader workers read this loader, so it cannot tell how many batches were "
                "used. Loop over loader.dataloader(num_workers=...), which counts them."
            )
        return {
            "format": 1 if self._order().windows is None else ORDER_VERSION,
            **self._identity(),
            "seed": self._seed,
            "epoch": self.epoch,
            "step": self._step,
            "steps": len(self),
            **self._shape(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on after the state's last batch, with its seed and at its commit.

        The number of ranks may differ. Within an epoch the global batch size may not.
        """
        try:
            check_format("This loader state", state["format"], ORDER_VERSION)
            seed, epoch, step, steps = (
                whole_number(name, state[name], 0) for name in ("seed", "epoch", "step", "steps")
            )
            for name, value in self._shape().items():
                if 0 < step < steps and state[name] != value:
                    raise InvalidInputError(
                        f"This state was saved mid-epoch with {name}={state[name]}, but this "
                        f"loader has {value}. The global batch is batch_size × world_size."
                    )
            sources = self._sources_of(state)
        except (KeyError, TypeError) as error:
            raise InvalidInputError("This is not what a loader's state_dict() returns.") from error
        if any(map(is_not, sources, self._sources)):
            self._use(sources)
        self._version = state["format"]
        epoch, step = self._place(epoch, step, steps)
        self._cursor[:] = [seed, epoch, step, False, 0]
        self.set_epoch(epoch)

    def stats(self) -> LoaderStats:
        """Waits, throughput, latency, queue depths and hits. `print` it for a one-line verdict."""
        return self._meter.snapshot()

    def dataloader(self, **options: Any) -> Any:
        """A PyTorch `DataLoader` with these options, whose batches this loader's state counts."""
        from corrie.training.loader.pytorch import BatchDataset, CountedDataLoader

        if options.get("num_workers") and self._options.device is not None:
            raise InvalidInputError("Workers cannot copy to a device. Use pin_memory=True instead.")
        dataset = BatchDataset(self._batches, self.__len__, self._counted_from_torch)
        return CountedDataLoader(dataset, **options)

    def close(self) -> None:
        """Finish writing the cache, and let the commit expire. Without this it can in a day."""
        await_filling(None)
        for pin in self._pins:
            pin.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        shared = get_spawning_popen() is not None
        return vars(self) | {"_cursor": self._cursor if shared else list(self._cursor)}

    @property
    def _source(self) -> BatchSource:
        return self._sources[0]

    @property
    def _seed(self) -> int:
        return self._cursor[_SEED]

    def _shape(self) -> dict[str, Any]:
        return {
            "global_batch": self.batch_size * self.world_size,
            "lanes": self._options.lanes,
            "shuffle": bool(self._options.shuffle),
            "sticky": bool(self._options.sticky),
            "last_batch": self._options.last_batch,
        }

    def _order(self) -> EpochOrder:
        shape = self._shape()
        return order_of(self._source, self._version, seed=self._seed, epoch=self.epoch, **shape)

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
        for source, pin, fetcher in zip(sources, self._pins, self._fetchers, strict=True):
            pin.hold(source.commit)
            if self._options.preload:
                fetcher.preload(source, self._meter)

    def _renew_pins(self) -> None:
        for pin in self._pins:
            pin.renew()

    def _batches(self, start: int | None = None) -> Iterator[Batch]:
        """This process's batches. DataLoader workers take turns, which keeps the order."""
        share = Share(self.rank, self.world_size, self._cursor[_START] if start is None else start)
        if worker := _worker():
            share = replace(share, start=share.start + worker.id, stride=worker.num_workers)
            self._meter = Meter(self._meter.name, self.rank)  # A fork may have copied a held lock.
        return self._run_epoch(share)

    def _uncounted(self, worker: Any) -> Iterator[Batch]:
        """Begin a loop in a worker of a plain DataLoader, whose parent never calls this loader."""
        self._cursor[_UNCOUNTED] = True
        # The workers of one loop share a base seed. Persistent ones keep it, so they also count.
        self._worker_loops += 1
        loop = (worker.seed - worker.id) % 2**63 + self._worker_loops + _COUNTED_LOOP
        if self._cursor[_RESUMED_BY] not in (0, loop):
            return self._batches(0)
        start, steps = self._cursor[_START], len(self)
        if start >= steps:
            self._cursor[_RESUMED_BY] = loop

        def watched(batches: Iterator[Batch]) -> Iterator[Batch]:
            for step, batch in zip(count(start + worker.id, worker.num_workers), batches):
                if start and step == steps - 1:
                    self._cursor[_RESUMED_BY] = loop
                yield batch

        return watched(self._batches(start))

    def _counted_from_torch(
        self, begin: Callable[[], Iterator[Batch]], has_workers: bool
    ) -> Iterator[Batch]:
        if not has_workers:
            return self._counted(begin)
        # What workers wait for cannot be seen from here.
        return self._counted(lambda: self._meter.timed(begin(), decodes=self._options.decodes))

    def _counted(self, begin: Callable[[], Iterator[Batch]]) -> Iterator[Batch]:
        """Begin a loop. Its batches count towards the state until another loop or state comes."""
        self.set_epoch(self.epoch)
        order = self._order()
        if self._step >= order.steps:  # A loop that knows it is done never asks for a batch.
            self._cursor[_RESUMED_BY] = _COUNTED_LOOP
        return self._count(begin(), order, self._run)

    def _count(self, batches: Iterator[Batch], order: EpochOrder, run: object) -> Iterator[Batch]:
        last = time.monotonic()
        for batch in batches:
            if run is self._run:
                self._step += 1
                # Not at the loop's end, which many loops never reach. One batch is only a peek.
                if self._step >= min(self._cursor[_START] + 2, order.steps):
                    self._cursor[_RESUMED_BY] = _COUNTED_LOOP
                if self._step == order.steps:
                    self._meter.count("padded", order.padded(self.world_size))
                    self._meter.count("dropped", order.dropped)
            now = time.monotonic()
            self._meter.delivered(len(next(iter(batch.values()))), now - last)
            last = now
            self._renew_pins()
            yield batch


def _worker() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()
