"""Keeps the commit that a loader reads from expiring while it runs."""

import time
from contextlib import suppress

from corrie.connections.connection import Connection
from corrie.errors import UnavailableError

PIN_SECONDS = 24 * 3600
"""Long enough for a killed job to get through a queue and resume."""
_RENEW_SECONDS = 600


class Pin:
    """A lease on one commit at a time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.id: str | None = None

    def hold(self, commit: str) -> None:
        self.id = self._connection.catalog.pin(commit, PIN_SECONDS, self.id)
        self.commit, self._since = commit, time.time()

    def renew(self) -> None:
        if time.time() - self._since > _RENEW_SECONDS:
            self._since = time.time()
            with suppress(UnavailableError):  # The pin has most of a day left.
                self.hold(self.commit)

    def release(self) -> None:
        if self.id:
            self._connection.catalog.unpin(self.id)
            self.id = None
