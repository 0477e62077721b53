"""Runs the catalog's queued jobs inside the service, a few at a time."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_when_event_set, wait_exponential

from corrie.catalog import jobs, scheduler
from corrie.catalog.database import fenced
from corrie.connections.connection import DirectConnection
from corrie.errors import CorrieError, UnavailableError
from corrie_services.api.probes import PROBES

T = TypeVar("T")
Handler = Callable[[DirectConnection, dict[str, Any]], dict[str, Any]]
Outcome = dict[str, Any] | CorrieError

JOBS_AT_ONCE = 4
_MOST_ATTEMPTS = 5
_POLL_SECONDS = 0.2
_SCHEDULE_SECONDS = 0.5
_LONGEST_PAUSE = 5
_log = logging.getLogger("corrie")


@contextmanager
def running(lake: DirectConnection, handlers: Mapping[str, Handler]) -> Iterator[None]:
    """Run jobs in the background during the block. One cut short reruns when its lease ends."""
    stop = threading.Event()
    arguments = lake, handlers, stop
    threading.Thread(target=_dispatch, args=arguments, name="corrie-jobs", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _dispatch(
    lake: DirectConnection, handlers: Mapping[str, Handler], stop: threading.Event
) -> None:
    """Renews leases before it claims, so that an outage does not cost this server its own jobs."""
    runs: list[_Run] = []
    pause = renew_at = claim_at = schedule_at = 0.0
    while not stop.wait(pause):
        pause, runs = _POLL_SECONDS, [run for run in runs if run.is_alive()]
        try:
            if (now := time.monotonic()) >= renew_at:
                for run in runs:
                    jobs.renew(lake.database, run.claim)
                renew_at = now + jobs.LEASE_SECONDS / 4
            if now >= schedule_at:  # long syncs must leave room for an upload
                scheduler.queue_due(lake.database, JOBS_AT_ONCE - 1)
                schedule_at = now + _SCHEDULE_SECONDS
            may_claim = now >= claim_at and len(runs) < JOBS_AT_ONCE
            if may_claim and (claim := jobs.claim(lake.database)):
                runs.append(_Run(lake, handlers, claim, stop))
                runs[-1].start()
                pause = 0
        except CorrieError as error:
            _log.warning("The job queue is not available: %s", error)
            # Leases run out during an outage. Other servers get the time to renew theirs.
            pause = jobs.LEASE_SECONDS / 8
            claim_at = time.monotonic() + 3 * pause


class _Run(threading.Thread):
    """One claimed job. It keeps its lease through an outage, and so its place in the queue."""

    def __init__(
        self,
        lake: DirectConnection,
        handlers: Mapping[str, Handler],
        claim: jobs.Claim,
        stop: threading.Event,
    ) -> None:
        super().__init__(name="corrie-job", daemon=True)
        self.claim = claim
        self._lake, self._handlers, self._stopping = lake, handlers, stop

    def run(self) -> None:
        database, claim = self._lake.database, self.claim
        try:
            outcome = self._outcome()
            if self._retrying(lambda: jobs.finish(database, claim, outcome)):
                self._retrying(self._delete_batch)
        except CorrieError as error:  # this server is stopping
            _log.warning("Job %s was left during an outage: %s", claim.id, error)

    def _outcome(self) -> Outcome:
        """An attempt that fails while a part of the lake is down does not count."""
        if self.claim.attempt > _MOST_ATTEMPTS:
            return CorrieError(f"The job was cut short {_MOST_ATTEMPTS} times.")
        failures = 0
        while isinstance(outcome := self._attempt(), CorrieError):
            try:
                is_ours = self._probe()
            except CorrieError as error:
                _log.warning("Job %s waits for an outage to end: %s", self.claim.id, error)
                if not self._retrying(self._probe):
                    break
                continue
            # A short outage is over by now. But a model that cannot be had may never be.
            failures += 1
            if not (is_ours and isinstance(outcome, UnavailableError)):
                break
            if failures == _MOST_ATTEMPTS:
                break
            time.sleep(_POLL_SECONDS * failures)
        return outcome

    def _attempt(self) -> Outcome:
        claim = self.claim
        try:
            with fenced(claim.require):
                return self._handlers[claim.kind](
                    self._lake.acting_as(claim.principal), claim.payload
                )
        except CorrieError as error:
            return error
        except Exception:
            _log.exception("Job %s failed", claim.id)
            return CorrieError("The job failed. The server's log has the cause.")

    def _probe(self) -> bool:
        """Raise unless the lake takes writes. False if another server has taken the job."""
        if not jobs.renew(self._lake.database, self.claim):
            return False
        for probe in PROBES.values():
            probe(self._lake)
        return True

    def _delete_batch(self) -> None:
        if batch := self.claim.payload.get("batch"):
            root = self._lake.storage.root
            prefix = jobs.batch_prefix(self.claim.principal.subject, batch)
            root.delete(found.key for found in root.list(prefix))

    def _retrying(self, work: Callable[[], T]) -> T:
        return Retrying(
            retry=retry_if_exception_type(CorrieError),
            stop=stop_when_event_set(self._stopping),
            wait=wait_exponential(_POLL_SECONDS, max=_LONGEST_PAUSE),
            reraise=True,
        )(work)
