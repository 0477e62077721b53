"""A loader's cache tiers, in memory and on disk, and the thread that fills them."""

import math
import numbers
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from corrie.errors import InvalidInputError
from corrie.settings import Settings
from corrie.storage.cache import Tier, open_disk
from corrie.training.telemetry.sizing import parse_bytes

_SHARED_MEMORY = Path("/dev/shm")
_BACKLOG_BYTES = 128 * 2**20

_filling: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()


@dataclass(frozen=True)
class Cache:
    """Byte budgets of a loader's cache tiers, as numbers or as text like `"200GB"`.

    `disk` defaults to CORRIE_CACHE_BYTES, in `directory` or CORRIE_CACHE_DIR, and is kept between
    runs. `memory` is shared by the loaders that run on a node, and is freed when the last ends.
    """

    disk: int | str | None = None
    memory: int | str = 0
    directory: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for budget in (self.disk or 0, self.memory):
            byte_count(budget)


def open_tiers(cache: Cache, settings: Settings) -> list[Tier]:
    """Fastest first."""
    own = None if cache.disk is None else byte_count(cache.disk)
    budget = settings.cache_bytes if own is None else own
    disk, tiers = open_disk(Path(cache.directory or settings.cache_dir), budget), []
    if budget:
        disk.set_own_budget(own)
        tiers.append(disk)
    if memory := byte_count(cache.memory):
        if not _SHARED_MEMORY.is_dir():
            raise InvalidInputError("A memory tier needs /dev/shm. Use preload=True instead.")
        name = f"corrie-{os.getuid()}-{xxh3_64_hexdigest(os.fsencode(disk.folder))}"
        tiers.insert(0, Tier("memory", _SHARED_MEMORY / name, memory))
        tiers[0].remove_after_last_use()
    return tiers


def byte_count(size: float | str) -> int:
    count = parse_bytes(size) if isinstance(size, str) else size
    if isinstance(count, bool) or not isinstance(count, numbers.Real) or not 0 <= count < math.inf:
        raise InvalidInputError(f'{size!r} is no budget. Give bytes, or text such as "2GB".')
    return int(count)


class CacheWriter:
    """Fills the cache on a background thread, and drops what it cannot keep up with.

    It pauses while `gives_way()`.
    """

    def __init__(self, gives_way: Callable[[], bool]) -> None:
        self._gives_way = gives_way
        self._backlog: deque[tuple[Sequence[Tier], str, int, bool, memoryview]] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def offer(
        self,
        tiers: Sequence[Tier],
        key: str,
        start: int,
        content: memoryview,
        is_checked: bool = False,
    ) -> None:
        with self._lock:
            # The oldest go: the newest are still in memory for the batches that they are in.
            while self._bytes > _BACKLOG_BYTES:
                self._bytes -= len(self._backlog.popleft()[-1])
            self._bytes += len(content)
            self._backlog.append((tiers, key, start, is_checked, content))
            if not self._thread:
                # Not a daemon: a short run's last ranges reach the disk before the process ends.
                self._thread = threading.Thread(target=self._run, name="corrie-cache", daemon=False)
                self._thread.start()
                _filling.add(self._thread)

    def abandon(self) -> None:
        with self._lock:
            self._bytes, thread = 0, self._thread
            self._backlog.clear()
        if thread:
            thread.join()

    def _run(self) -> None:
        while True:
            while self._backlog and self._gives_way():
                time.sleep(0.02)
            with self._lock:
                if not self._backlog:
                    self._thread = None
                    return
                tiers, key, start, is_checked, content = self._backlog.popleft()
                self._bytes -= len(content)
            for tier in tiers:
                tier.put(key, start, content, is_checked)


def await_filling(seconds: float | None) -> None:
    """Let this process's earlier epochs finish writing, so that the next one finds their ranges."""
    for thread in list(_filling):
        thread.join(seconds)
