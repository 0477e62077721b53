"""A folder of a set of files as a source, for imports, packs, syncs and flows."""

from collections.abc import Callable, Iterator
from threading import Event
from typing import IO

from corrie.access.principal import Principal
from corrie.catalog.auth.rights import Access
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.files.records import KIND, PART_BYTES, Record
from corrie.files.version import Version
from corrie.host.once import once
from corrie.settings import Settings
from corrie.sources import File, ListOptions, Source
from corrie.sources.lake import LakeUrl

_LINK_SECONDS = 12 * 3600
_POLL_SECONDS = 1.0
_NOBODY = Principal("")


class LandedFiles(Source):
    """It resolves its ref at first use, once. A file's stamp is its SHA-256."""

    trusted = guarded = False

    def __init__(self, url: str, checkout: Checkout, options: ListOptions) -> None:
        self._url, self._checkout, self._glob = LakeUrl.parse(url), checkout, options.glob
        self._prefix = f"{self._url.path.rstrip('/')}/".lstrip("/")
        self.name = str(LakeUrl(self._url.name, None, self._prefix))

    def list(self, cursor: str = "") -> Iterator[File]:
        record = None
        for record in self._version.records(self._prefix, cursor and self._prefix + cursor):
            path = record.path.removeprefix(self._prefix)
            yield File(path, record.size, record.sha256, record.modified)
        if record is None and not cursor:
            if self._version.find([self._prefix.rstrip("/")]):
                raise InvalidInputError(f"{self.name.rstrip('/')} is a file. Name its folder.")
            self.warnings = [f"There are no files under {self.name}."]

    def open(self, file: File) -> IO[bytes]:
        return self._version.open(self._record(file))

    def signed_url(self, file: File, settings: Settings) -> str | None:
        if self._checkout.connection.is_remote or file.size > PART_BYTES:
            return None
        url, *other_parts = self._version.urls(self._record(file), _LINK_SECONDS)
        return None if other_parts else url

    def is_public(self) -> bool:
        entry = self._version.entry
        with self._checkout.connection.database.read() as sql:
            return Access.load(sql, _NOBODY, [entry.id]).may(entry, "read")

    def watch(self, changed: Callable[[], None], stop: Event) -> None:
        catalog, last = self._checkout.connection.catalog, None
        while not stop.wait(_POLL_SECONDS):
            now = catalog.state(self._url.ref or self._checkout.ref).get(KIND, self._url.name)
            if now != last:
                changed()
            last = now

    def _record(self, file: File) -> Record:
        path = (self._prefix + file.path).rstrip("/")
        if file.stamp and file.size <= PART_BYTES:  # the listing has told all there is
            return Record(path, file.size, file.stamp, file.modified)
        return self._version.record(path)

    @once
    def _version(self) -> Version:
        read = (self._prefix + self._glob).rstrip("/")
        entry = self._checkout.source(KIND, self._url.name, self._url.ref, read)
        return Version(self._checkout.connection, entry)
