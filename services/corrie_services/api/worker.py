"""Runs the catalog's queued jobs inside the service, a few at a time."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from corrie.catalog import jobs
from corrie.connection import DirectConnection
from corrie.errors import CorrieError, UnavailableError

Handler = Callable[[DirectConnection, dict[str, Any]], dict[str, Any]]

JOBS_AT_ONCE = 4
_POLL_SECONDS = 0.2
_log = logging.getLogger("corrie")


@contextmanager
def running(lake: DirectConnection, handlers: Mapping[str, Handler]) -> Iterator[None]:
    """A job that is cut short by the end of the process runs again when its lease ends."""
    stop, free = threading.Event(), threading.Semaphore(JOBS_AT_ONCE)

    def work(taken: jobs.Claim) -> None:
        try:
            _run(lake, taken, handlers)
        except CorrieError as error:
            _log.warning("The outcome of job %s was not saved: %s", taken.id, error)
        finally:
            free.release()

    def dispatch() -> None:
        pause = _POLL_SECONDS
        while free.acquire() and not stop.wait(pause):
            try:
                taken = jobs.claim(lake.database)
                pause = 0 if taken else _POLL_SECONDS
            except CorrieError as error:
                _log.warning("The job queue is not available: %s", error)
                taken, pause = None, 2.0
            if taken:
                threading.Thread(target=work, args=(taken,), name="corrie-job", daemon=True).start()
            else:
                free.release()

    threading.Thread(target=dispatch, name="corrie-jobs", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _run(lake: DirectConnection, taken: jobs.Claim, handlers: Mapping[str, Handler]) -> None:
    outcome: dict[str, Any] | CorrieError
    with _lease_renewed(lake, taken):
        try:
            outcome = handlers[taken.kind](lake.acting_as(taken.principal), taken.payload)
        except CorrieError as error:
            outcome = error
        except Exception:
            _log.exception("Job %s failed", taken.id)
            outcome = CorrieError("The job failed. The server's log has the cause.")
    jobs.finish(lake.database, taken, outcome)


@contextmanager
def _lease_renewed(lake: DirectConnection, taken: jobs.Claim) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(jobs.LEASE_SECONDS / 4):
            with suppress(UnavailableError):
                jobs.renew(lake.database, taken)

    threading.Thread(target=renew, name="corrie-lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()
