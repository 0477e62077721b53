"""Which source fills which slot of a mixture's global batch: a pure function, with no I/O.

Each slot takes turns among the sources, as evenly as their weights allow, and the slots are out of
phase, so that a single batch has about the weights too:

    slot     0 1 2 3
    step 0   a b a a      weights 3 : 1
    step 1   a a a b
    step 2   b a a a

A slot's draws from a source are that slot's samples in the source's own order. So a rank, which is
a range of slots, reads of each source just what it would read of that source alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corrie.training.loader.order import Ints

_ONE = 2**30
"""Fractions are whole numbers of these parts, so that no rounding ever differs."""


@dataclass(frozen=True)
class Schedule:
    weights: tuple[float, ...]
    global_batch: int
    seed: int

    def drawn(self, steps: int) -> Ints:
        """For each source and slot, the samples drawn in the first `steps`. Any step costs alike.

        The first source takes its part of a slot's steps, the next its part of the rest, and so on.
        """
        left, drawn = np.full(self.global_batch, steps, np.int64), []
        for part, phases in self._turns:
            drawn.append((left * part + phases) // _ONE)
            left -= drawn[-1]
        return np.array(drawn)

    def sources(self, step: int) -> Ints:
        """The source of each slot."""
        return (self.drawn(step + 1) - self.drawn(step)).argmax(axis=0)

    @cached_property
    def _turns(self) -> list[tuple[int, Ints]]:
        random = np.random.RandomState(np.random.PCG64(self.seed))  # See EpochOrder._random.
        rest = np.cumsum(self.weights[::-1])[::-1]
        size = self.global_batch
        return [
            (round(weight / left * _ONE), (2 * random.permutation(size) + 1) * _ONE // (2 * size))
            for weight, left in zip(self.weights, rest.tolist(), strict=True)
        ]
