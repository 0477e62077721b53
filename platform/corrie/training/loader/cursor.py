"""Where a loader stands: its seed, its epoch, and the batches that the loop has taken."""

import multiprocessing
from collections.abc import Callable, Iterator
from itertools import count
from multiprocessing.context import get_spawning_popen
from typing import Any

from corrie.training.loader.batch_source import Batch

# The slots that DataLoader workers share with the process that made them.
# _RESUMED_BY names the loop that has used up a loaded _START, or is 0. _START itself is reset only
# between loops, since a slow worker of that loop may have yet to read it.
_SEED, _EPOCH, _START, _UNCOUNTED, _RESUMED_BY = range(5)
_COUNTED_LOOP = 1


class Cursor:
    def __init__(self, seed: int) -> None:
        self._shared: Any = multiprocessing.RawArray("Q", [seed % 2**64, 0, 0, 0, 0])
        self._worker_loops = 0
        self._is_chosen = False
        """The user has put it here, and no loop has gone on from here yet."""
        self._is_resuming = False
        """This is the first epoch of a trainer that has loaded a state."""
        self.step = 0
        self.loop = object()
        """Stands for the loop whose batches count."""
        self.trainer_epoch: int | None = None
        """What a trainer calls this epoch, if one runs the loops."""

    def __getstate__(self) -> dict[str, Any]:
        is_shared = get_spawning_popen() is not None
        return vars(self) | {"_shared": self._shared if is_shared else list(self._shared)}

    @property
    def seed(self) -> int:
        return self._shared[_SEED]

    @property
    def epoch(self) -> int:
        return self._shared[_EPOCH]

    @property
    def start(self) -> int:
        """The step at which the loop begins."""
        return self._shared[_START]

    @property
    def is_counted(self) -> bool:
        return not self._shared[_UNCOUNTED]

    def detach(self) -> None:
        """Stop sharing with the process that this one came from: it is a rank, not a worker."""
        self._shared = multiprocessing.RawArray("Q", list(self._shared))

    def choose(self, epoch: int) -> None:
        self._rewind(epoch)
        self._is_chosen = True

    def load(self, seed: int, epoch: int, step: int, trainer_epoch: int | None = None) -> None:
        self._shared[:] = [seed, epoch, step, False, 0]
        self.trainer_epoch = trainer_epoch
        self.choose(epoch)

    def follow(self, trainer_epoch: int, steps: int) -> None:
        """Keep pace with a trainer's epochs, from wherever the user or a state has put this.

        The two numbers may differ: Lightning counts an epoch that `max_steps` cut short as done,
        and runs the rest of it under the next number.
        """
        before, self.trainer_epoch = self.trainer_epoch, trainer_epoch
        if self._is_chosen:
            if self.step >= steps and trainer_epoch != (self.epoch if before is None else before):
                self._rewind(self.epoch + 1)
        elif before is None or trainer_epoch < before:
            self._rewind(trainer_epoch)
        elif self._is_resuming and self.start + 1 == self.step < steps:
            # Resumed from an epoch's end with max_steps, Lightning ends the next after one batch.
            self._shared[_START], self._shared[_RESUMED_BY] = self.step, 0
            self._rewind(self.epoch)
        else:
            self._rewind(self.epoch + trainer_epoch - before)
        self._is_resuming, self._is_chosen = self._is_chosen and before is not None, False

    def begin(self, steps: int) -> None:
        """Begin a loop. Its batches count until another loop or state comes."""
        self._rewind(self.epoch)
        if self.step >= steps:  # A loop that knows it is done never asks for a batch.
            self._shared[_RESUMED_BY] = _COUNTED_LOOP

    def advance(self, steps: int) -> None:
        self.step += 1
        self._is_chosen = False
        # Not at the loop's end, which many loops never reach. One batch is only a peek.
        if self.step >= min(self.start + 2, steps):
            self._shared[_RESUMED_BY] = _COUNTED_LOOP

    def repeats(self, steps: int) -> bool:
        """Whether a loop that began now would be the finished one again, which nobody chose."""
        return self.step >= steps > 0 and not self._is_chosen and self.trainer_epoch is None

    def in_worker(
        self, worker: Any, steps: int, batches_from: Callable[[int], Iterator[Batch]]
    ) -> Iterator[Batch]:
        """Begin a loop in a worker of a plain DataLoader, whose parent never calls the loader."""
        self._shared[_UNCOUNTED] = True
        # The workers of one loop share a base seed. Persistent ones keep it, so they also count.
        self._worker_loops += 1
        loop = (worker.seed - worker.id) % 2**63 + self._worker_loops + _COUNTED_LOOP
        if self._shared[_RESUMED_BY] not in (0, loop):
            return batches_from(0)
        if (start := self.start) >= steps:
            self._shared[_RESUMED_BY] = loop

        def watched(batches: Iterator[Batch]) -> Iterator[Batch]:
            for step, batch in zip(count(start + worker.id, worker.num_workers), batches):
                if start and step == steps - 1:
                    self._shared[_RESUMED_BY] = loop
                yield batch

        return watched(batches_from(start))

    def _rewind(self, epoch: int) -> None:
        """To the epoch's start, or to a state of this same epoch that no loop has used up."""
        if epoch != self.epoch or self._shared[_RESUMED_BY]:
            self._shared[_EPOCH], self._shared[_START], self._shared[_RESUMED_BY] = epoch, 0, 0
        self._shared[_UNCOUNTED] = False
        self.step, self.loop = self.start, object()
