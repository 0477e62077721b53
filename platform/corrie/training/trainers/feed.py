"""A loader as `Trainer` wants its dataloader: collated, and as if Accelerate had prepared it."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState
from torch.utils.data import IterableDataset
from transformers import TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import get_last_checkpoint

from corrie.errors import InvalidInputError
from corrie.training.loader.batch_source import Batch
from corrie.training.loader.device import as_tensors
from corrie.training.loader.loader import Loader

_STATE = "corrie.Loader"
Collate = Callable[[list[dict[str, Any]]], Any]


class Feed(DataLoaderStateMixin):
    """The mixin tells `gather_for_metrics` how much of the last batch is padding."""

    # What Accelerate reads of a DataLoader.
    batch_size = prefetch_factor = None
    drop_last = _drop_last = False

    def __init__(self, loader: Loader, collate: Collate, args: Any) -> None:
        self.loader, self.set_epoch = loader, loader.set_epoch
        self.gradient_state = GradientState()
        self.total_batch_size = loader.batch_size * loader.world_size
        self._batches = loader.dataloader(
            collate_fn=partial(_collated, collate),
            num_workers=args.dataloader_num_workers,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            pin_memory=args.dataloader_pin_memory and loader._options.device is None,
        )

    @property
    def dataset(self) -> "_Resumed":
        return _Resumed(self)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        steps = len(self)
        self.begin()
        try:
            for batch in self._batches:
                self.end_of_dataloader = self.loader._cursor.step == steps
                yield batch
        finally:
            self.end()


@dataclass(eq=False)
class _Resumed(IterableDataset):
    """What `Trainer` counts samples in, and loops over in a resumed epoch.

    There it draws and drops the batches that it has had. Blanks stand in, so none is read again.
    """

    feed: Feed

    def __len__(self) -> int:
        return self.feed.loader._order().samples - self.feed.loader.dropped

    def __iter__(self) -> Iterator[Any]:
        return chain(repeat({}, self.feed.loader._cursor.start), self.feed)


@dataclass(eq=False)
class KeepsState(TrainerCallback):
    """Keeps the loader's state in `Trainer`'s own, so that one file holds both or neither."""

    loader: Loader

    def restore(self, checkpoint: Any, output_dir: str) -> None:
        """Before `Trainer` reads it: the commit in the state decides how long an epoch is."""
        folder = get_last_checkpoint(output_dir) if checkpoint is True else checkpoint
        if folder and (file := Path(folder, TRAINER_STATE_NAME)).is_file():
            kept = json.loads(file.read_text()).get("stateful_callbacks") or {}
            if _STATE in kept:
                self.loader.load_state_dict(kept[_STATE])

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Go where `Trainer` takes its count of steps to be, if the saved state agrees."""
        cursor, steps = self.loader._cursor, max(len(self.loader), 1)
        together = args.gradient_accumulation_steps
        epoch, updates = divmod(state.global_step, math.ceil(steps / together))
        step = 0 if args.ignore_data_skip else updates * together
        saved = divmod(cursor.epoch * steps + cursor.step, steps)
        if (
            _STATE in state.stateful_callbacks
            and not args.ignore_data_skip
            and saved != (epoch, step)
        ):
            raise InvalidInputError(
                f"This checkpoint was saved at batch {saved[1]} of epoch {saved[0]}, but Trainer "
                f"would go on at batch {step} of epoch {epoch}. Keep gradient_accumulation_steps "
                "and the global batch size as they were, or set ignore_data_skip."
            )
        cursor.load(cursor.seed, epoch, step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_STATE] = self.loader.state_dict()


def _collated(collate: Collate, batch: Batch) -> Any:
    """A collator takes samples. The default one would make floats of NumPy's integer labels."""
    columns = as_tensors(batch, None)
    return collate(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
