"""The server's pool of SQL worker processes, which are killed at a limit or a cancel."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection as Channel
from typing import Any

import psutil

from corrie.connections.connection import Connection
from corrie.errors import BusyError, CorrieError, LimitError, UnavailableError
from corrie.settings import Settings
from corrie.sql import worker
from corrie.sql.cache import FileCache
from corrie.sql.database import empty_folder, new_folder

_WATCH_SECONDS = 0.02
_START_SECONDS = 120
_WAITING_PER_WORKER = 4
_INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
_lock = threading.Lock()


@contextmanager
def borrow_worker(caller: Connection) -> Iterator["Worker"]:
    with _lock:
        pool = _pool(os.getpid(), caller.settings)
    with pool.borrow(caller) as process:
        yield process


class Worker:
    """The server's handle on one worker process, with its folder and its remaining time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.seconds_left = float(settings.sql_seconds)
        self.borrower: Connection
        folder = new_folder(FileCache(settings).sandboxes)
        self.config = worker.Config(folder, settings.sql_memory_bytes)
        self.files = folder / "files"
        ours, theirs = socket.socketpair()
        with theirs:
            start = (
                f"from {worker.__name__} import serve; serve({theirs.fileno()}, {str(folder)!r})"
            )
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                start_new_session=True,
            )
        self._channel = Channel(ours.detach())
        with suppress(EOFError):
            if self._channel.poll(_START_SECONDS):
                self._channel.recv()
                return
        self.stop()
        raise UnavailableError("The SQL worker did not start. See the server's log.")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and self.files.is_dir()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)` in the worker, out of the time that its borrower has left."""
        self.borrower.check_cancelled()
        deadline = time.monotonic() + self.seconds_left
        try:
            self._channel.send((self.seconds_left, function, arguments))
            while not self._channel.poll(_WATCH_SECONDS):
                self._enforce(deadline)
            result, error = self._channel.recv()
        except BaseException as cause:
            self.stop()
            if isinstance(cause, EOFError | OSError):
                raise LimitError(
                    "The query ended its worker process, most likely for lack of memory. "
                    "Select fewer rows or columns."
                ) from cause
            raise
        self.seconds_left = deadline - time.monotonic()
        if isinstance(error, CorrieError):
            raise error
        return result

    def memory(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:
            return 0

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        shutil.rmtree(self.config.folder, ignore_errors=True)

    def _enforce(self, deadline: float) -> None:
        self.borrower.check_cancelled()
        if time.monotonic() > deadline:
            raise LimitError(
                f"The query ran past the limit of {self._settings.sql_seconds} s. Narrow it, or "
                "run it on your own machine with `corrie sql`, which has no limit."
            )
        if self.memory() > self.config.memory_bytes:
            raise LimitError(
                f"The query needs more memory than the limit of {self.config.memory_bytes >> 20} "
                "MiB. Narrow it, or run it on your own machine with `corrie sql`."
            )


class Slots:
    """Shares the workers among callers. A few queries may queue; more are refused.

    One caller gets all but one worker, and as large a share of the queue. A free worker goes to
    whoever has the fewest, and among those to the first in line.
    """

    def __init__(self, workers: int) -> None:
        self._workers, self._share = workers, max(workers - 1, 1)
        self.running: Counter[str] = Counter()
        self.waiting: dict[object, str] = {}
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, subject: str, seconds: float, check: Callable[[], None]) -> Iterator[None]:
        """Wait up to `seconds` for a slot, or until `check` raises."""
        place, deadline = object(), time.monotonic() + seconds
        with self._changed:
            self._admit(subject)
            self.waiting[place] = subject
            try:
                while self._next() is not place:
                    check()
                    if time.monotonic() > deadline:
                        raise BusyError("The server is busy with other queries. Try again shortly.")
                    self._changed.wait(_WATCH_SECONDS)
                self.running[subject] += 1
            finally:
                del self.waiting[place]
        try:
            yield
        finally:
            with self._changed:
                self.running -= Counter([subject])
                self._changed.notify_all()

    def _admit(self, subject: str) -> None:
        admitted = self.running + Counter(self.waiting.values())
        if admitted.total() >= self._workers * (1 + _WAITING_PER_WORKER):
            raise BusyError("The server is busy with other queries. Try again shortly.")
        if admitted[subject] >= self._share * (1 + _WAITING_PER_WORKER):
            raise BusyError(f"You have {admitted[subject]} queries under way. Wait for one to end.")

    def _next(self) -> object | None:
        if self.running.total() >= self._workers:
            return None
        place, subject = min(self.waiting.items(), key=lambda item: self.running[item[1]])
        return place if self.running[subject] < self._share else None


class _Pool:
    """Starts workers on demand and reuses them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[Worker] = []
        self.slots = Slots(settings.sql_workers)
        atexit.register(self._stop)

    @contextmanager
    def borrow(self, caller: Connection) -> Iterator[Worker]:
        seconds = self._settings.sql_seconds
        with self.slots.hold(caller.principal.subject, seconds, caller.check_cancelled):
            process = self._take()
            process.borrower, process.seconds_left = caller, seconds
            try:
                yield process
            finally:
                # What one query left allocated must not count against the next.
                if process.alive and process.memory() < process.config.memory_bytes * 0.5:
                    empty_folder(process.files)
                    self._idle.append(process)
                else:
                    process.stop()

    def _take(self) -> Worker:
        with suppress(IndexError):
            while not (process := self._idle.pop()).alive:
                process.stop()
            return process
        return Worker(self._settings)

    def _stop(self) -> None:
        for process in self._idle:
            process.stop()


@cache
def _pool(pid: int, settings: Settings) -> _Pool:
    return _Pool(settings)
