"""The server's SQL workers are shared fairly, and are not spent on a caller who has gone."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from corrie.errors import BusyError, CancelledError
from corrie.sql.worker_pool import Slots
from support.commands import wait_for
from support.service import serving

ENDLESS = "select sum(hash(n)) from range(1000000000000000) t(n)"


class Line(ExitStack):
    """Callers who ask for a slot, each in a thread, and keep it until the test ends."""

    def __init__(self, workers):
        super().__init__()
        self.slots, self._threads = Slots(workers), ThreadPoolExecutor(30)
        self.is_over, self.served = False, []

    def hold(self, subject):
        return self.slots.hold(subject, 300, self._check)

    def join(self, subject):
        def wait():
            self.enter_context(self.hold(subject))
            self.served.append(subject)

        before = len(self.slots.waiting)
        self._threads.submit(wait)
        wait_for(lambda: len(self.slots.waiting) > before)

    def _check(self):
        if self.is_over:
            raise CancelledError

    def __exit__(self, *error):
        self.is_over = True
        self._threads.shutdown()
        assert not self.slots.waiting
        super().__exit__(*error)
        assert not self.slots.running


def test_one_caller_takes_neither_every_worker_nor_the_whole_queue():
    with Line(workers=2) as line:
        line.enter_context(line.hold("ada"))
        for _ in range(4):
            line.join("ada")
        with pytest.raises(BusyError, match="You have 5 queries"), line.hold("ada"):
            pass
        line.enter_context(line.hold("bo"))
        assert line.slots.running == {"ada": 1, "bo": 1}
        for _ in range(4):
            line.join("cy")
        with pytest.raises(BusyError, match="server is busy"), line.hold("di"):
            pass


def test_a_free_worker_goes_to_the_first_of_those_who_have_the_fewest():
    with Line(workers=3) as line:
        line.enter_context(line.hold("ada"))
        line.enter_context(line.hold("bo"))
        with line.hold("bo"):
            for subject in ("ada", "cy", "di"):
                line.join(subject)
        assert wait_for(lambda: line.served) == ["cy"]


def test_a_wait_for_a_worker_ends_at_the_time_limit():
    slots = Slots(1)
    with slots.hold("ada", 0, print), pytest.raises(BusyError), slots.hold("bo", 0, lambda: None):
        pass


def test_closing_the_connection_ends_a_query_whether_it_runs_or_waits(lake):
    with serving(lake, sql_workers=2, sql_seconds=100) as server:
        address, body = urlsplit(server.url), json.dumps({"query": ENDLESS})
        request = (
            f"POST /v1/sql HTTP/1.1\r\nHost: lake\r\nAuthorization: Bearer {server.token()}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        with ExitStack() as connections:
            for _ in range(4):
                opened = socket.create_connection((address.hostname, address.port))
                connections.enter_context(opened).sendall(request.encode())
            wait_for(lambda: len(server.slots.waiting) == 3)
            reply = server.client("bo").post("/v1/sql", json={"query": "select 1"})
            assert reply.json()["rows"] == [[1]]
            assert server.slots.running == {"ada": 1}
        wait_for(lambda: not server.slots.running and not server.slots.waiting, 50)
        assert server.client().post("/v1/sql", json={"query": "select 2"}).json()["rows"] == [[2]]
