"""Cache tiers: folders of byte ranges, in memory and on disk, shared by a node's processes.

Objects never change, so nothing is ever invalidated. A range is the file
`HASH-OF-OBJECT/START-END-CHECKSUM`, written under another name and renamed. Whatever goes wrong
here, from a full disk to a file left by a killed run, is only a miss.
"""

import fcntl
import math
import numbers
import os
import re
import shutil
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from corrie.errors import InvalidInputError
from corrie.settings import Settings
from corrie.training.pages import map_file, write_file
from corrie.training.sizing import parse_bytes

_LAYOUT = "ranges-v1"
_RANGE = re.compile(r"(\d+)-(\d+)-\w+")
_SHARED_MEMORY = Path("/dev/shm")
_LEAVE_FREE = 256 * 2**20
_ABANDONED_SECONDS = 60
_RESCAN_SECONDS = 30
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


def open_tiers(cache: Cache, settings: Settings) -> list["Tier"]:
    """Fastest first."""
    folder = Path(cache.directory or settings.cache_dir).expanduser().absolute() / _LAYOUT
    disk = settings.cache_bytes if cache.disk is None else byte_count(cache.disk)
    tiers = [Tier("disk", folder, disk)] if disk else []
    if memory := byte_count(cache.memory):
        if not _SHARED_MEMORY.is_dir():
            raise InvalidInputError("A memory tier needs /dev/shm. Use preload=True instead.")
        name = f"corrie-{os.getuid()}-{xxh3_64_hexdigest(os.fsencode(folder))}"
        tiers.insert(0, Tier("memory", _SHARED_MEMORY / name, memory))
        tiers[0].remove_after_last_use()
    return tiers


def byte_count(size: float | str) -> int:
    count = parse_bytes(size) if isinstance(size, str) else size
    if isinstance(count, bool) or not isinstance(count, numbers.Real) or not 0 <= count < math.inf:
        raise InvalidInputError(f'{size!r} is no budget. Give bytes, or text such as "2GB".')
    return int(count)


class Tier:
    """One folder within a byte budget.

    Only ranges unused since this tier was opened are evicted. An epoch reads everything once, so
    plain LRU would evict each range before its next use; keeping a fixed part hits that part.
    """

    def __init__(self, name: str, folder: Path, budget: int) -> None:
        self.name = name
        self.budget = budget
        self._folder = folder
        self._opened = time.time()
        self._rescan_at = 0.0

    def ends(self, key: str, start: int, end: int) -> list[int]:
        """Where each file that holds a part of the range ends. Empty unless all of it is here."""
        return [last for _, _, last in self._cover(key, start, end)]

    def get(self, key: str, start: int, end: int, *, verify: bool) -> memoryview | None:
        """The range, if one file holds it. `verify` checks the file's own checksum."""
        cover = self._cover(key, start, end)
        if len(cover) != 1:
            return None
        name, first, last = cover[0]
        path = self._folder_of(key) / name
        try:
            content = map_file(path, start - first, end - first)
            damaged = verify and xxh3_64_hexdigest(content) != name.rpartition("-")[2]
            if damaged or len(content) != last - first:
                path.unlink()
                return None
            os.utime(path, (time.time(),) * 2)
        except OSError:
            return None
        return content[start - first : end - first]

    def put(self, key: str, start: int, content: memoryview, *, direct: bool = False) -> bool:
        """Keep a range if there is room, and say whether there was."""
        folder = self._folder_of(key)
        path = folder / f"{start}-{start + len(content)}-{xxh3_64_hexdigest(content)}"
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            if path.exists():
                return True
            with self._ledger() as ledger:
                if not self._reserve(ledger, len(content)):
                    return False
                folder.mkdir(exist_ok=True)
                with partial.open("xb") as file:
                    file.truncate(len(content))  # So that another process's scan counts it.
            write_file(partial, content, direct=direct)
            os.utime(partial, (time.time(),) * 2)
            partial.rename(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return False
        return True

    def discard(self, key: str, start: int, end: int) -> None:
        """Forget whatever overlaps a range."""
        for name, first, last in self._ranges(key):
            if first < end and start < last:
                with suppress(OSError):
                    (self._folder_of(key) / name).unlink()

    def remove_after_last_use(self) -> None:
        """Hold a shared lock until this tier is dropped; the last holder deletes the folder."""
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if self._folder.lstat().st_uid != os.getuid():
                raise InvalidInputError(f"{self._folder} belongs to another user. Remove it.")
            lock = os.open(self._folder, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_SH)
            weakref.finalize(self, _remove_if_last, self._folder, lock, os.getpid())

    def _folder_of(self, key: str) -> Path:
        return self._folder / xxh3_64_hexdigest(key.encode())

    def _ranges(self, key: str) -> list[tuple[str, int, int]]:
        """Each file's name, start and end."""
        try:
            names = [file.name for file in os.scandir(self._folder_of(key))]
        except OSError:
            return []
        return [(m[0], int(m[1]), int(m[2])) for m in map(_RANGE.fullmatch, names) if m]

    def _cover(self, key: str, start: int, end: int) -> list[tuple[str, int, int]]:
        """The fewest files that hold the whole range, or none."""
        ranges, cover = self._ranges(key), []
        while start < end:
            holding = [found for found in ranges if found[1] <= start < found[2]]
            if not holding:
                return []
            cover.append(max(holding, key=lambda found: found[2]))
            start = cover[-1][2]
        return cover

    @contextmanager
    def _ledger(self) -> Iterator[int]:
        """The locked file that counts the bytes in use. It may overstate, and never understates."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        ledger = os.open(self._folder / "used", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(ledger, fcntl.LOCK_EX)
            yield ledger
        finally:
            fcntl.flock(ledger, fcntl.LOCK_UN)  # A forked child may hold a copy of it.
            os.close(ledger)

    def _reserve(self, ledger: int, size: int) -> bool:
        text = os.pread(ledger, 20, 0)
        used = int(text) if text.isdigit() else self._evict(self.budget)
        disk = shutil.disk_usage(self._folder)
        room = disk.free - min(_LEAVE_FREE, disk.total // 4)
        limit = min(self.budget, used + room)
        if used + size > limit and size <= limit and time.monotonic() >= self._rescan_at:
            used = self._evict(limit * 9 // 10 - size)
            if used + size > limit:
                self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        fits = used + size <= limit
        os.pwrite(ledger, b"%020d" % (used + size * fits), 0)
        return fits

    def _evict(self, target: int) -> int:
        """Count the files, delete the stalest down to `target` bytes, and return what is left."""
        files = []
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                status = path.stat()
                if path.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
                else:
                    files.append((status.st_mtime, status.st_size, path))
        used = sum(size for _, size, _ in files)
        for modified, size, path in sorted(files):
            if used <= target or (modified >= self._opened and used <= self.budget):
                break
            path.unlink(missing_ok=True)
            used -= size
            with suppress(OSError):
                path.parent.rmdir()
        return used


def _remove_if_last(folder: Path, lock: int, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    os.close(lock)


class Filler:
    """Writes to the tiers on a thread of its own, and drops what it cannot keep up with.

    It waits while it `gives_way`, and spares the processor while the reader `is_pressed`.
    """

    def __init__(self, gives_way: Callable[[], bool], is_pressed: Callable[[], bool]) -> None:
        self._gives_way, self._is_pressed = gives_way, is_pressed
        self._backlog: deque[tuple[Sequence[Tier], str, int, memoryview]] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def offer(self, tiers: Sequence[Tier], key: str, start: int, content: memoryview) -> None:
        with self._lock:
            # The oldest go: the newest are still in memory for the batches that they are in.
            while self._bytes > _BACKLOG_BYTES:
                self._bytes -= len(self._backlog.popleft()[-1])
            self._bytes += len(content)
            self._backlog.append((tiers, key, start, content))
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
                tiers, key, start, content = self._backlog.popleft()
                self._bytes -= len(content)
            for tier in tiers:
                tier.put(key, start, content, direct=self._is_pressed())


def await_filling(seconds: float | None) -> None:
    """Let this process's earlier epochs finish writing, so that the next one finds their ranges."""
    for thread in list(_filling):
        thread.join(seconds)
