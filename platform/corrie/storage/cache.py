"""The local cache of stored objects, which SQL and the loader share within one byte budget.

Objects never change, so nothing is ever invalidated. The loader keeps ranges, each in a file
`HASH-OF-KEY/START-END-CHECKSUM`, with `ok` before the checksum if every byte was checked on its
way in. DuckDB needs whole files, so SQL keeps sparse copies, each in `HASH-OF-KEY/copy` with its
checksums inside. Whatever goes wrong here, from a full disk to a damaged file, is only a miss.
"""

import fcntl
import os
import re
import shutil
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from corrie.errors import InvalidInputError
from corrie.storage.pages import map_file

_LAYOUT = "ranges-v1"
_RANGE = re.compile(r"(\d+)-(\d+)-\w+")
_COPY = "copy"
_CHECKED = "ok"
_LEAVE_FREE = 256 * 2**20
_ABANDONED_SECONDS = 60
_RESCAN_SECONDS = 30


def open_disk(directory: Path, budget: int) -> "Tier":
    """The disk tier in a cache directory."""
    # Earlier releases kept SQL's copies here, with no checksums. One that still runs needs the
    # folder itself.
    with suppress(OSError):
        for path in (directory / "tables" / "v1").iterdir():
            path.unlink(missing_ok=True)
    return Tier("disk", directory.expanduser().absolute() / _LAYOUT, budget)


class Tier:
    """One folder within a byte budget, shared by a node's processes.

    Only files unused since this tier was opened are evicted. An epoch reads everything once, so
    plain LRU would evict each range before its next use; keeping a fixed part hits that part.
    """

    def __init__(self, name: str, folder: Path, budget: int) -> None:
        self.name = name
        self.budget = budget
        self.folder = folder
        self._opened = time.time()
        self._rescan_at = 0.0

    def ends(self, key: str, start: int, end: int) -> list[int]:
        """Where each file that holds a part of the range ends. Empty unless all of it is here."""
        return [last for _, _, last in self._cover(key, start, end)]

    def get(
        self, key: str, start: int, end: int, is_intact: Callable[[memoryview], bool] | None = None
    ) -> memoryview | None:
        """The range, if one file holds it undamaged, by `is_intact` or the file's own checksum.

        That checksum is one call, free of the GIL, so it comes first for a whole checked file.
        """
        cover = self._cover(key, start, end)
        if len(cover) != 1:
            return None
        name, first, last = cover[0]
        path = self._folder_of(key) / name
        try:
            content = map_file(path, start - first, end - first)
            part = content[start - first : end - first]
            by_name = not is_intact or (_CHECKED in name and len(part) == len(content))
            if len(content) == last - first and (
                (by_name and name.endswith(xxh3_64_hexdigest(content)))
                or (is_intact and is_intact(part))
            ):
                os.utime(path, (time.time(),) * 2)
                return part
            path.unlink()
        except OSError:
            pass
        return None

    def put(self, key: str, start: int, content: memoryview, is_checked: bool = False) -> bool:
        """Keep a range if there is room, and say whether there was."""
        folder, checksum = self._folder_of(key), _CHECKED * is_checked + xxh3_64_hexdigest(content)
        path = folder / f"{start}-{start + len(content)}-{checksum}"
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            if path.exists():
                return True
            with self._usage_file() as usage:
                if not self._reserve(usage, len(content)):
                    return False
                folder.mkdir(exist_ok=True)
                with partial.open("xb") as file:
                    file.truncate(len(content))  # So that another process's scan counts it.
            with partial.open("r+b") as file:
                file.write(content)
            os.utime(partial, (time.time(),) * 2)
            partial.rename(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return False
        return True

    def copy_of(self, key: str) -> Path:
        """Where an object's sparse copy is, if there is one."""
        return self._folder_of(key) / _COPY

    def lend_copy(self, key: str, path: Path) -> None:
        """Link the object's copy to `path`, if there is one. Eviction cannot take it from there."""
        with suppress(OSError):
            _link(self.copy_of(key), path)
            # DuckDB keeps a file's footer for as long as its modification time stands.
            os.utime(self.copy_of(key), ns=(time.time_ns(), path.stat().st_mtime_ns))

    def put_copy(self, key: str, path: Path) -> None:
        """Drop the object's copy, and keep the file at `path` in its place if there is room."""
        copy = self.copy_of(key)
        with suppress(OSError), self._usage_file() as usage:
            copy.unlink(missing_ok=True)
            status = path.stat()
            if self._reserve(usage, _disk_bytes(copy, status)):
                copy.parent.mkdir(exist_ok=True)
                _link(path, copy)
                os.utime(copy, ns=(time.time_ns(), status.st_mtime_ns))

    def set_own_budget(self, budget: int | None) -> None:
        """Record a loader's own budget, or that it has none, for `adopt_own_budget`."""
        record = self.folder / "budget"
        with suppress(OSError):
            if budget is None:
                record.unlink()
            else:
                with self._usage_file():
                    record.write_text(str(budget))

    def adopt_own_budget(self) -> None:
        """Take the last loader's budget if it is larger, so as not to evict most of its data."""
        with suppress(OSError, ValueError):
            self.budget = max(self.budget, int((self.folder / "budget").read_bytes()))

    def remove_after_last_use(self) -> None:
        """Hold a shared lock until this tier is dropped; the last holder deletes the folder."""
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if self.folder.lstat().st_uid != os.getuid():
                raise InvalidInputError(f"{self.folder} belongs to another user. Remove it.")
            lock = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_SH)
            weakref.finalize(self, _remove_if_last, self.folder, lock, os.getpid())

    def _folder_of(self, key: str) -> Path:
        return self.folder / _folder_name(key)

    def _ranges(self, key: str) -> list[tuple[str, int, int]]:
        """Each file's name, start and end."""
        try:  # Without pathlib, which would take most of the time.
            names = os.listdir(f"{self.folder}/{_folder_name(key)}")  # noqa: PTH208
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
    def _usage_file(self) -> Iterator[int]:
        """The locked file that counts the bytes in use. It may overstate, and never understates."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        usage = os.open(self.folder / "used", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(usage, fcntl.LOCK_EX)
            yield usage
        finally:
            fcntl.flock(usage, fcntl.LOCK_UN)  # A forked child may hold a copy of it.
            os.close(usage)

    def _reserve(self, usage: int, size: int) -> bool:
        text = os.pread(usage, 20, 0)
        used = int(text) if text.isdigit() else self._evict(self.budget)
        disk = shutil.disk_usage(self.folder)
        room = disk.free - min(_LEAVE_FREE, disk.total // 4)
        limit = min(self.budget, used + room)
        if used + size > limit and size <= limit and time.monotonic() >= self._rescan_at:
            used = self._evict(limit * 9 // 10 - size)
            if used + size > limit:
                self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        fits = used + size <= limit
        os.pwrite(usage, b"%020d" % (used + size * fits), 0)
        return fits

    def _evict(self, target: int) -> int:
        """Count the files, delete the stalest down to `target` bytes, and return what is left."""
        files = []
        for path in self.folder.glob("*/*"):
            with suppress(OSError):
                status = path.stat()
                if path.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
                else:
                    files.append((status.st_atime, _disk_bytes(path, status), path))
        used = sum(size for _, size, _ in files)
        for read, size, path in sorted(files):
            if used <= target or (read >= self._opened and used <= self.budget):
                break
            path.unlink(missing_ok=True)
            used -= size
            with suppress(OSError):
                path.parent.rmdir()
        return used


def _folder_name(key: str) -> str:
    return xxh3_64_hexdigest(key.encode())


def _remove_if_last(folder: Path, lock: int, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    os.close(lock)


def _disk_bytes(path: Path, status: os.stat_result) -> int:
    """A copy's holes take no room. Those of a range that is being written soon will."""
    return min(status.st_size, status.st_blocks * 512) if path.name == _COPY else status.st_size


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except FileNotFoundError:
        raise
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)
