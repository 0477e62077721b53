"""A run's folder in the bucket, `runs/RUN/`, and the protocol that makes a checkpoint atomic.

Each checkpoint lies in a folder of its own: files cut into parts (`state.pt.000000`, …), and
`checkpoint-NUMBER-STEP.json`, which is written last. Until that exists there is no checkpoint.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from xxhash import xxh3_64_hexdigest

from corrie.connections.connection import Connection
from corrie.connections.selections import Selection
from corrie.errors import CorrieError, CorruptDataError, NotFoundError, check_format
from corrie.executors import Threads
from corrie.host.progress import notice
from corrie.storage.store import ObjectInfo, Store
from corrie.training.checkpoints.uploads import put

WHOLE, SHARDED = 1, 2
"""The formats: one `torch.save` file, or a file for each rank and an index."""
_MANIFEST = re.compile(r"(.*/)checkpoint-(\d+)-(\d+)\.json")
_PART = re.compile(r".*/(state\.pt|rank-\d+|index\.json)\.\d+")
_ABANDONED = timedelta(hours=1)
_AHEAD = 4

Record = Callable[[str, int, tuple[Selection, ...]], None]
"""Tells lineage what a run had read at a step."""


@dataclass(frozen=True, order=True)
class Saved:
    number: int
    step: int
    prefix: str
    key: str


class RunFolder:
    """Lists, publishes, reads and prunes one run's checkpoints. It can be pickled."""

    def __init__(self, connection: Connection, run: str, keep: int, record: Record | None) -> None:
        self.run = run
        self.connection = connection
        self._keep, self._record = keep, record
        self._store = connection.storage.run(run)

    def saved(self) -> list[Saved]:
        return _saved(self._listing())

    def find(self, step: int | None) -> Saved:
        """The checkpoint saved last, of all or at that step."""
        if found := [saved for saved in self.saved() if step in (None, saved.step)]:
            return found[-1]
        at = "" if step is None else f" at step {step}"
        raise NotFoundError(f"The run {self.run} has no checkpoint{at}.")

    def manifest(self, saved: Saved) -> dict[str, Any]:
        manifest = json.loads(self._store.get(saved.key))
        check_format(f"The checkpoint {saved.key}", manifest["format"], SHARDED)
        return manifest

    def read(self, saved: Saved, parts: Iterable[Sequence[str]]) -> Iterator[bytes]:
        """The content of each part, given by name and checksum. A few are fetched ahead."""
        read = Threads(_AHEAD).map(lambda part: self._part(saved, *part), parts, ordered=True)
        return (content for _, content in read)

    def begin(self) -> Store:
        """A fresh folder for one checkpoint."""
        return self.connection.storage.writer("run", self.run, self.run)

    def publish(
        self, store: Store, step: int, manifest: dict[str, Any], read: Collection[Selection]
    ) -> None:
        """Make a checkpoint of the parts in `store`, which keeps the data that it has `read`."""
        with self.failing(step):
            pins = {}
            for commit in {selection.commit for selection in read}:
                with suppress(NotFoundError):  # An old state, saved again, may name a lost commit.
                    pins[commit] = self.connection.catalog.pin(commit, None)
            number = max((saved.number for saved in self.saved()), default=0) + 1
            content = json.dumps(manifest | {"pins": [*pins.values()]}).encode()
            put(store, f"checkpoint-{number}-{step}.json", content)
        try:
            if self._record and pins:
                self._record(self.run, step, tuple(sorted(s for s in read if s.commit in pins)))
        except CorrieError as error:  # The next save tries again, and training is worth more.
            notice(f"Warning: lineage does not know of {self.run} at step {step}. {error}")
        with self.failing(step, "was saved, but older ones were not removed"):
            self._prune()

    @contextmanager
    def failing(self, step: int, outcome: str = "was not saved") -> Iterator[None]:
        """Turn any error into one that says what became of the checkpoint."""
        try:
            yield
        except BaseException as error:
            kind = type(error) if isinstance(error, CorrieError) else CorrieError
            raise kind(f"The checkpoint of {self.run} at step {step} {outcome}: {error}") from error

    def remove(self, doomed: Iterable[Saved]) -> None:
        for saved in doomed:
            pins = self.manifest(saved)["pins"]
            self.connection.storage.vendor.discard(self.run, saved.prefix)
            for pin in pins:
                self.connection.catalog.unpin(pin)

    def _prune(self) -> None:
        listing = self._listing()
        self.remove(_saved(listing)[: -self._keep])
        folders = defaultdict(list)
        for found in listing:
            folders[found.key.rpartition("/")[0] + "/"].append(found)
        long_ago = datetime.now(UTC) - _ABANDONED
        for prefix, found_there in folders.items():  # Parts that a killed run left behind.
            if all(_PART.fullmatch(f.key) and f.modified < long_ago for f in found_there):
                self.connection.storage.vendor.discard(self.run, prefix)

    def _listing(self) -> list[ObjectInfo]:
        return list(self._store.list(self._store.prefix))

    def _part(self, saved: Saved, name: str, checksum: str) -> bytes:
        for _ in range(2):
            if xxh3_64_hexdigest(content := self._store.get(saved.prefix + name)) == checksum:
                return content
        raise CorruptDataError(
            f"The checkpoint of {self.run} at step {saved.step} is damaged. Load an earlier step."
        )


def _saved(listing: list[ObjectInfo]) -> list[Saved]:
    matches = filter(None, (_MANIFEST.fullmatch(found.key) for found in listing))
    return sorted(Saved(int(m[2]), int(m[3]), m[1], m[0]) for m in matches)
