"""A web site as a source: the pages of a sitemap, or those linked under one prefix."""

import io
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property
from typing import IO

from corrie.errors import InvalidInputError
from corrie.host.spill import SpillDict
from corrie.settings import Settings
from corrie.sources.credentials import login_for
from corrie.sources.source import Failure, File, Source, state_folder
from corrie.sources.web.client import Client, Unread
from corrie.sources.web.crawl import Crawl
from corrie.sources.web.memory import Memory
from corrie.sources.web.pages import Page, fetch
from corrie.sources.web.scope import Scope, identity


class Site(Source):
    """Listing it is a crawl, which keeps the bodies that it had to download for `open`."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._scope, self._settings = Scope.parse(url), settings
        self.name = self._scope.origin + identity(self._scope.start).removesuffix("/")
        self._bodies = SpillDict[bytes]()

    @cached_property
    def _client(self) -> Client:
        return Client(self._scope, login_for(self._scope.origin, self._settings))

    def list(self, cursor: str = "") -> Iterator[File | Failure]:
        self._client.read_robots()
        with closing(Memory(state_folder(self.name, self._settings))) as memory:
            crawl = Crawl(self._scope, self._client, memory, self.stamps, self._bodies)
            crawl.run()
        self.complete, self.warnings = crawl.is_complete, crawl.warnings
        entries: list[File | Failure] = [*crawl.failures]
        entries += (self._file(target, page) for target, page in crawl.documents.items())
        entries.sort(key=lambda entry: entry.path)
        return (entry for entry in entries if entry.path > cursor)

    def open(self, file: File) -> IO[bytes]:
        target = (file.url or "").removeprefix(self._scope.origin)
        if target in self._bodies:
            return io.BytesIO(self._bodies[target])
        if not self._scope.holds(target):
            raise InvalidInputError(f"{file.path} is no page that {self.name} has listed.")
        # The crawl found it unchanged, but this caller does not have it yet.
        try:
            page, body = fetch(self._client, target, None)
        except Unread as error:
            raise InvalidInputError(str(error)) from error
        if body is None or page.digest != file.stamp:
            raise InvalidInputError(page.fault or "It changed while it was being read. Sync again.")
        return io.BytesIO(body)

    def _file(self, target: str, page: Page) -> File:
        return File(
            self._scope.path(target),
            page.size,
            page.digest,
            datetime.fromisoformat(page.date) if page.date else datetime.now(UTC),
            fault=page.fault,
            url=self._scope.origin + target,
            dated=bool(page.date),
        )
