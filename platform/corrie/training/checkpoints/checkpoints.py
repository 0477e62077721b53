"""Checkpoints in the lake, uploaded while training goes on.

Each lies in a folder of its own under `runs/RUN/`: a `torch.save` file cut into parts
(`state.pt.000000`, …), and `checkpoint-NUMBER-STEP.json`, which is written last. Until that
exists there is no checkpoint.
"""

import atexit
import json
import os
import re
import sys
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from xxhash import xxh3_64_hexdigest

from corrie.connections.connection import Connection
from corrie.errors import (
    CorrieError,
    CorruptDataError,
    InvalidInputError,
    NotFoundError,
    check_format,
)
from corrie.host.progress import notice
from corrie.storage.store import ObjectInfo
from corrie.training.checkpoints.uploads import PartWriter
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import whole_number

FORMAT = 1
_STATE = "state.pt"
_MANIFEST = re.compile(r"(.*/)checkpoint-(\d+)-(\d+)\.json")
_ABANDONED = timedelta(hours=1)

_unreported: dict["Checkpoints", CorrieError] = {}


@dataclass(frozen=True, order=True)
class _Saved:
    number: int
    step: int
    prefix: str
    key: str


class Checkpoints:
    """The checkpoints of one run. Get them from `Lake.checkpoints`, and save on one rank only.

    >>> with lake.checkpoints("resnet", keep=3) as checkpoints:
    ...     step = checkpoints.restore(model=model, optimizer=optimizer, loader=loader) or 0
    ...     checkpoints.save(step, model=model, optimizer=optimizer, loader=loader)
    """

    def __init__(self, connection: Connection, run: str, *, keep: int = 3) -> None:
        self.run = run
        self._keep = whole_number("keep", keep, 1)
        self._connection = connection
        self._store = connection.storage.run(run)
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
        commits = {c for part in parts.values() if isinstance(part, Loader) for c in part.commits}
        self._upload = threading.Thread(
            target=self._save, args=(step, state, commits, PartWriter(_STATE)), name="corrie-save"
        )
        self._upload.start()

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
        return [saved.step for saved in _saved(self._listing())]

    def load(self, step: int | None = None) -> dict[str, Any]:
        """The parts saved last, or at `step`, on the CPU. Loading runs no code from the file."""
        import torch

        from corrie.training.checkpoints.snapshot import NUMPY_GLOBALS

        self.wait()
        found = [saved for saved in _saved(self._listing()) if step in (None, saved.step)]
        if not found:
            at = "" if step is None else f" at step {step}"
            raise NotFoundError(f"The run {self.run} has no checkpoint{at}.")
        saved, manifest = found[-1], self._manifest(found[-1])
        with tempfile.TemporaryFile() as file, ThreadPoolExecutor(4) as pool:
            for first in range(0, len(manifest["parts"]), 8):
                parts = manifest["parts"][first : first + 8]
                file.writelines(pool.map(lambda part: self._part(saved, *part), parts))
            file.seek(0)
            with torch.serialization.safe_globals(NUMPY_GLOBALS):
                return torch.load(file, map_location="cpu", weights_only=True)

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
        self._remove(_saved(self._listing()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def _save(
        self, step: int, state: dict[str, Any], commits: set[str], writer: PartWriter
    ) -> None:
        import torch

        outcome = "was not saved"
        try:
            try:
                writer.store = self._connection.storage.writer("run", self.run, self.run)
                torch.save(state, writer)
            finally:
                writer.close()
            pins = [self._connection.catalog.pin(commit, None) for commit in commits]
            manifest = {"format": FORMAT, "size": writer.size, "parts": writer.parts, "pins": pins}
            number = max((saved.number for saved in _saved(self._listing())), default=0) + 1
            writer.put(f"checkpoint-{number}-{step}.json", json.dumps(manifest).encode())
            outcome = "was saved, but older ones were not removed"
            self._prune()
        except BaseException as error:
            kind = type(error) if isinstance(error, CorrieError) else CorrieError
            failure = kind(f"The checkpoint of {self.run} at step {step} {outcome}: {error}")
            failure.__cause__ = error
            _unreported[self] = failure

    def _remove(self, doomed: list[_Saved]) -> None:
        for saved in doomed:
            pins = self._manifest(saved)["pins"]
            self._connection.storage.vendor.discard(self.run, saved.prefix)
            for pin in pins:
                self._connection.catalog.unpin(pin)

    def _prune(self) -> None:
        listing, vendor = self._listing(), self._connection.storage.vendor
        self._remove(_saved(listing)[: -self._keep])
        folders = defaultdict(list)
        for found in listing:
            folders[found.key.rpartition("/")[0] + "/"].append(found)
        long_ago = datetime.now(UTC) - _ABANDONED
        for prefix, found_there in folders.items():  # Parts that a killed run left behind.
            if all(
                f.key.startswith(prefix + _STATE) and f.modified < long_ago for f in found_there
            ):
                vendor.discard(self.run, prefix)

    def _listing(self) -> list[ObjectInfo]:
        return list(self._store.list(self._store.prefix))

    def _manifest(self, saved: _Saved) -> dict[str, Any]:
        manifest = json.loads(self._store.get(saved.key))
        check_format(f"The checkpoint {saved.key}", manifest["format"], FORMAT)
        return manifest

    def _part(self, saved: _Saved, name: str, checksum: str) -> bytes:
        for _ in range(2):
            if xxh3_64_hexdigest(content := self._store.get(saved.prefix + name)) == checksum:
                return content
        raise CorruptDataError(
            f"The checkpoint of {self.run} at step {saved.step} is damaged. Load an earlier step."
        )


def _saved(listing: list[ObjectInfo]) -> list[_Saved]:
    matches = filter(None, (_MANIFEST.fullmatch(found.key) for found in listing))
    return sorted(_Saved(int(m[2]), int(m[3]), m[1], m[0]) for m in matches)


@atexit.register
def _fail_the_process() -> None:
    """A script that never waited for its last save must not end as a success."""
    for failure in _unreported.values():
        notice(f"{type(failure).__name__}: {failure}")
    if _unreported:
        sys.stdout.flush()
        os._exit(1)  # An exception here would leave the exit status at 0.
