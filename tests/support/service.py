"""The real service, on a loopback port, in a thread of the test process."""

import os
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

import httpx

from corrie import Lake
from corrie.connections.connection import RemoteConnection
from corrie.settings import Settings
from corrie_services.api.server import listen, server_for
from support.replicas import balanced


class Service:
    def __init__(self, lake, url, cleanup, connection):
        self.lake = lake
        self.url = url
        self.connection = connection
        self._cleanup = cleanup

    @cached_property
    def flight_url(self):
        """Flight SQL starts on first use."""
        from corrie_services.flight.server import serving

        return self._cleanup.enter_context(serving(self.connection, "127.0.0.1", 0))

    @property
    def slots(self):
        """Who runs SQL on this server, and who waits."""
        from corrie.sql import worker_pool

        with worker_pool._lock:
            return worker_pool._pool(os.getpid(), self.connection.settings).slots

    def token(self, subject="ada", role="reader", groups=()):
        return self.lake.access.create_token(subject, role, tuple(groups)).token

    def client(self, subject="ada", role="reader", groups=()):
        """An httpx client that sends a new token."""
        headers = {"Authorization": f"Bearer {self.token(subject, role, groups)}"}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=300)
        return self._cleanup.enter_context(client)

    def connect(self, subject="ada", role="reader", groups=()):
        """A remote lake, which knows none of the owner's keys and shares none of its cache."""
        own = self.lake._connection.settings
        settings = Settings(
            home=own.home / "client",
            cache_dir=own.cache_dir.with_name(f"cache-{subject}"),
            url=self.url,
            token=self.token(subject, role, groups),
        )
        return self._cleanup.enter_context(Lake(RemoteConnection(settings)))

    def env(self, subject="ada", role="reader", groups=()):
        return {"CORRIE_URL": self.url, "CORRIE_TOKEN": self.token(subject, role, groups)}


@contextmanager
def serving(lake, **settings):
    """`settings` replace the lake's own, for the service alone."""
    connection = lake._connection.acting_as(None)
    connection.settings = replace(connection.settings, **settings)
    server = server_for(connection)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive(), "the service did not start"
            time.sleep(0.01)
        try:
            with ExitStack() as cleanup:
                if (count := int(os.environ.get("CORRIE_TEST_REPLICAS") or 1)) > 1:
                    url = cleanup.enter_context(balanced(url, connection.settings, count - 1))
                yield Service(lake, url, cleanup, connection)
        finally:
            server.should_exit = True
            thread.join(20)
