"""The decode stage: images and the user's transform on a pool of threads, then collation."""

import numbers
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from corrie.errors import CorruptDataError, InvalidInputError
from corrie.host.progress import notice
from corrie.training.loader.batch_source import Batch
from corrie.training.loader.images import decode_image, image_fields, image_shape
from corrie.training.loader.options import Options
from corrie.training.loader.order import EpochOrder, Share
from corrie.training.telemetry.stats import Meter


@dataclass(frozen=True)
class Decoder:
    """Decodes, transforms and collates one epoch's batches."""

    options: Options
    order: EpochOrder
    share: Share
    pool: Executor
    threads: int
    meter: Meter

    def batches(self, raw: Iterator[Batch]) -> Iterator[Batch]:
        for step, batch in zip(self.order.steps_of(self.share), raw, strict=False):
            yield self._decode(batch, step)

    def _decode(self, batch: Batch, step: int) -> Batch:
        decode, transform = self.options.decode, self.options.transform
        count = len(next(iter(batch.values())))
        first = step * self.order.global_batch
        first += self.share.rank * self.order.global_batch // self.share.world_size
        names = batch["key"] if "key" in batch else range(first, first + count)
        salts = range(first, first + count) if self.order.has_repeats else names
        if decode:
            sources = [batch.pop(field) for field in image_fields(decode, list(batch))]
            batch["image"] = np.empty((count, *image_shape(decode)), np.uint8)
        samples: list[Mapping[str, Any]] = [{}] * count
        errors: dict[int, Exception] = {}
        todo = iter(range(count))

        def work() -> None:
            for at in todo:
                seed = xxh3_64_intdigest(
                    f"{self.order.seed} {self.order.epoch} {salts[at]}".encode()
                )
                try:
                    if decode:
                        content = next((c[at] for c in sources if c[at] is not None), b"")
                        decode_image(decode, content, seed, batch["image"][at])
                    if transform:
                        sample = {name: column[at] for name, column in batch.items()}
                        samples[at] = transform({"seed": seed, **sample})
                except Exception as error:
                    errors[at] = error

        for task in [self.pool.submit(work) for _ in range(self.threads)]:
            task.result()
        for at, error in sorted(errors.items()):
            self._refuse_or_skip(names[at], error)
        kept = [at for at in range(count) if at not in errors]
        if transform and kept:
            return collate([samples[at] for at in kept], drop_seed="seed" not in batch)
        return {name: _take(column, kept) for name, column in batch.items()} if errors else batch

    def _refuse_or_skip(self, name: Any, error: Exception) -> None:
        problem = f"The sample {name} cannot be decoded ({type(error).__name__}: {error})."
        if self.options.on_error == "raise":
            raise CorruptDataError(f'{problem} To go on without it: on_error="skip".') from error
        if self.meter.snapshot().skipped < 10:
            notice(f"{problem} It is skipped.")
        self.meter.count("skipped")


def collate(samples: Sequence[Mapping[str, Any]], *, drop_seed: bool) -> Batch:
    """Stack numbers, and arrays or tensors of one shape. Anything else becomes a list."""
    if not all(isinstance(s, Mapping) and s and s.keys() == samples[0].keys() for s in samples):
        raise InvalidInputError("A transform must return a dict, with the same keys every time.")
    names = [name for name in samples[0] if name != "seed" or not drop_seed]
    return {name: _stack([sample[name] for sample in samples]) for name in names}


def _stack(values: list[Any]) -> Any:
    if all(isinstance(value, numbers.Number | np.bool_) for value in values):
        return np.array(values)
    for library, kind in ((np, "ndarray"), (sys.modules.get("torch"), "Tensor")):
        if library and all(isinstance(value, getattr(library, kind)) for value in values):
            return library.stack(values) if len({v.shape for v in values}) == 1 else values
    return values


def _take(column: Any, kept: list[int]) -> Any:
    return column[kept] if isinstance(column, np.ndarray) else [column[at] for at in kept]
