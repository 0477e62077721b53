"""Checkpoints in the lake, uploaded while training goes on."""

import atexit
import os
import sys
import tempfile
import threading
from typing import TYPE_CHECKING, Any, Self

from corrie.connections.connection import Connection
from corrie.connections.selections import found_in
from corrie.errors import CorrieError, InvalidInputError, NotFoundError
from corrie.host.progress import notice
from corrie.training.checkpoints.folder import SHARDED, WHOLE, Record, RunFolder
from corrie.training.checkpoints.uploads import PartWriter
from corrie.training.loader.options import whole_number

if TYPE_CHECKING:
    from torch.distributed.checkpoint import StorageReader, StorageWriter

_unreported: dict["Checkpoints", CorrieError] = {}


class Checkpoints:
    """The checkpoints of one run. Get them from `Lake.checkpoints`, and `save` on one rank only.

    >>> with lake.checkpoints("resnet", keep=3) as checkpoints:
    ...     step = checkpoints.restore(model=model, optimizer=optimizer, loader=loader) or 0
    ...     checkpoints.save(step, model=model, optimizer=optimizer, loader=loader)

    State that is sharded over ranks goes through `writer` and `reader`.
    """

    def __init__(
        self, connection: Connection, run: str, *, keep: int = 3, record: Record | None = None
    ) -> None:
        self.run = run
        self._folder = RunFolder(connection, run, whole_number("keep", keep, 1), record)
        self._snapshots: Any = None
        self._upload: threading.Thread | None = None

    def save(self, step: int, **parts: Any) -> None:
        """Copy the parts, then upload them in the background. Each is data, or has a `state_dict`.

        This first waits for the previous upload, and raises if that one failed. The commit that a
        loader reads is kept from expiry for as long as its checkpoint is.
        """
        from corrie.training.checkpoints.snapshot import Snapshots

        step = whole_number("step", step, 0)
        self.wait()
        self._snapshots = self._snapshots or Snapshots()
        state = self._snapshots.take(parts)
        self._upload = threading.Thread(
            target=self._save, args=(step, state, PartWriter("state.pt")), name="corrie-save"
        )
        self._upload.start()

    def writer(self, step: int) -> "StorageWriter":
        """The `storage_writer` of `torch.distributed.checkpoint`'s `save` and `async_save`.

        Every rank takes one. The checkpoint exists once all of them have uploaded their shards.
        """
        from corrie.training.checkpoints.sharded import ShardWriter

        self.wait()
        return ShardWriter(self._folder, whole_number("step", step, 0))

    def reader(self, step: int | None = None) -> "StorageReader":
        """The `storage_reader` of `torch.distributed.checkpoint.load`, for the last or `step`."""
        from corrie.training.checkpoints.sharded import ShardReader

        self.wait()
        manifest = self._folder.manifest(saved := self._folder.find(step))
        if manifest["format"] != SHARDED:
            raise InvalidInputError(
                f"Step {saved.step} of {self.run} was saved by save(). Use restore() or load()."
            )
        return ShardReader(self._folder, saved, manifest)

    def wait(self) -> None:
        """Return once the last `save` is in the lake, or raise why it is not."""
        if self._upload:
            self._upload.join()
            self._upload = None
        if failure := _unreported.pop(self, None):
            raise failure

    def steps(self) -> list[int]:
        """The steps of the checkpoints that are kept, in the order in which they were saved."""
        self.wait()
        return [saved.step for saved in self._folder.saved()]

    def load(self, step: int | None = None) -> dict[str, Any]:
        """The parts saved last, or at `step`, on the CPU. Loading runs no code from the file."""
        from corrie.training.checkpoints.snapshot import load_safely

        self.wait()
        manifest = self._folder.manifest(saved := self._folder.find(step))
        if manifest["format"] == SHARDED:
            from corrie.training.checkpoints.sharded import ShardReader

            return ShardReader(self._folder, saved, manifest).whole()
        with tempfile.TemporaryFile() as file:
            file.writelines(self._folder.read(saved, manifest["parts"]))
            file.seek(0)
            return load_safely(file)

    def restore(self, step: int | None = None, **parts: Any) -> int | None:
        """Call each part's `load_state_dict`, and return the step. None if the run is new."""
        steps = self.steps()
        if step is None and not steps:
            return None
        step = steps[-1] if step is None else step
        state = self.load(step)
        for name, part in parts.items():
            if name not in state:
                raise NotFoundError(f"The checkpoint has no {name}, only {', '.join(state)}.")
            if not hasattr(part, "load_state_dict"):
                raise InvalidInputError(f"{name} has no load_state_dict: get it from load().")
        for name, part in parts.items():
            part.load_state_dict(state[name])
        return step

    def delete(self) -> None:
        """Delete every checkpoint of the run, which lets the commits that they pin expire."""
        self.wait()
        self._folder.remove(self._folder.saved())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def _save(self, step: int, state: dict[str, Any], file: PartWriter) -> None:
        import torch

        try:
            with self._folder.failing(step), file:
                file.store = self._folder.begin()
                torch.save(state, file)
            manifest = {"format": WHOLE, "size": file.size, "parts": file.parts}
            self._folder.publish(file.store, step, manifest, found_in(state))
        except CorrieError as error:
            _unreported[self] = error


@atexit.register
def _fail_the_process() -> None:
    """A script that never waited for its last save must not end as a success."""
    for failure in _unreported.values():
        notice(f"{type(failure).__name__}: {failure}")
    if _unreported:
        sys.stdout.flush()
        os._exit(1)  # An exception here would leave the exit status at 0.
