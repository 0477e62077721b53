"""Tells which trainer calls a loader, and refuses the ways that would train on the wrong data.

A stock `DataLoader` hides the loader from a trainer, and tells the loader nothing. Only the call
stack shows the two together.
"""

import sys
import traceback
import warnings
from collections.abc import Iterator

from corrie.errors import InvalidInputError

_LIGHTNING = ("lightning.", "pytorch_lightning.", "lightning_fabric.")
_FOR_TRAINER = (
    "Trainer cannot batch, split or resume a loader by itself. Use "
    "corrie.with_loaders(Trainer)(model, args, train_dataset=loader, eval_dataset=...)."
)


def is_lightning() -> bool:
    """Whether Lightning itself calls, and not the user's code in one of its hooks."""
    outside = (module for module, _ in _stack() if not module.startswith(("corrie.", "torch.")))
    return next(outside, "").startswith(_LIGHTNING)


def refuse_hidden() -> None:
    """For `__len__`, which a trainer asks of what it is about to train on."""
    stack = {(module.rpartition(".")[2], function) for module, function in _stack()}
    if ("dataloader", "__len__") not in stack:
        return
    if ("fit_loop", "setup_data") in stack and is_lightning():
        raise InvalidInputError(
            "Inside a DataLoader, Lightning can neither set this loader's epoch nor save its "
            "state. Give it loader.dataloader(), which takes a DataLoader's options."
        )
    if ("trainer", "set_initial_training_values") in stack:
        raise InvalidInputError(_FOR_TRAINER)


def refuse_prepared() -> None:
    """For `set_epoch` and `__iter__`, which Accelerate's wrappers call before any batch."""
    modules = {module for module, _ in _stack()} if "accelerate" in sys.modules else set()
    if "accelerate.data_loader" not in modules or "corrie.training.trainers.feed" in modules:
        return
    if "transformers.trainer" in modules:
        raise InvalidInputError(_FOR_TRAINER)
    raise InvalidInputError(
        "Accelerate would split this loader's batches among the ranks again. Leave it out of "
        "prepare(): give it device=accelerator.device, and call loader.set_epoch(epoch)."
    )


def warn_of_late_group(name: str, place: tuple[int, int], in_group: tuple[int, int]) -> None:
    warnings.warn(
        f"The loader of {name} was made before the process group, so it reads as rank {place[0]} "
        f"of {place[1]}, not {in_group[0]} of {in_group[1]}. Make it after the group, or give it "
        "rank and world_size.",
        stacklevel=4,
    )


def warn_if_accelerated(name: str) -> None:
    """For a loop that repeats an order. `prepare` passes a loader by, and leaves no trace on it."""
    if (state := sys.modules.get("accelerate.state")) and state.is_initialized():
        warnings.warn(
            f"The loader of {name} repeats its order: Accelerate does not advance its epoch. "
            "Call loader.set_epoch(epoch), or give it shuffle=False to evaluate.",
            stacklevel=4,
        )


def _stack() -> Iterator[tuple[str, str]]:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        yield frame.f_globals.get("__name__") or "", frame.f_code.co_name
