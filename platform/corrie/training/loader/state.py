"""A loader's saved state: the place that it names, and the data."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from corrie.connections.selections import Selection
from corrie.errors import InvalidInputError, NotFoundError, check_format
from corrie.training.loader.batch_source import BatchSource
from corrie.training.loader.options import whole_number
from corrie.training.loader.order import ORDER_VERSION


def saved_place(state: Mapping[str, Any], shape: Mapping[str, Any]) -> tuple[int, int, int, int]:
    """The seed, epoch, step and steps of a state, if a loader of this shape can go on there."""
    check_format("This loader state", state["format"], ORDER_VERSION)
    seed, epoch, step, steps = (
        whole_number(name, state[name], 0) for name in ("seed", "epoch", "step", "steps")
    )
    for name, value in shape.items():
        if 0 < step < steps and state[name] != value:
            raise InvalidInputError(
                f"This state was saved mid-epoch with {name}={state[name]}, but this "
                f"loader has {value}. The global batch is batch_size × world_size."
            )
    return seed, epoch, step, steps


def selection(source: BatchSource) -> Selection:
    entry = source.entry
    return Selection(entry.kind, entry.name, source.commit, source.split, source.filter)


def identity(source: BatchSource) -> dict[str, Any]:
    """Checkpoints find the selection in it: see `selections.found_in`."""
    return {**asdict(selection(source)), "id": source.entry.id, "fingerprint": source.fingerprint}


def as_saved(source: BatchSource, saved: Mapping[str, Any]) -> BatchSource:
    """`source` if it holds what the `saved` identity names, or else itself at the saved commit."""
    name, id = source.entry.name, source.entry.id
    if saved["id"] == id or saved["name"] == name:
        if (saved["id"], saved["fingerprint"]) != (id, source.fingerprint):
            try:
                source = source.reopen(saved["commit"])
            except NotFoundError as error:
                raise NotFoundError(f"This state cannot be resumed here: {error}") from error
        if (saved["id"], saved["fingerprint"]) == (id, source.fingerprint):
            return source
    other = "another" if saved["name"] == name else repr(saved["name"]) + ", not this"
    raise InvalidInputError(
        f"This state is of {other} {source.entry.kind}, view or choice of rows, so it cannot "
        f"resume a loader of {name}."
    )
