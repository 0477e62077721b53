"""A WebDAV folder as a source: Nextcloud, ownCloud, and many document systems."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote, unquote, urlsplit

import httpx
from webdav4.multistatus import Response, parse_multistatus_response

from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError, UnavailableError
from corrie.host.network import http_client
from corrie.host.wording import without_secrets
from corrie.settings import Settings
from corrie.sources import credentials
from corrie.sources.source import UNKNOWN_SIZE, Failure, File, Skipped, Source, let_settle

_PROPERTIES = (
    '<?xml version="1.0"?><propfind xmlns="DAV:"><prop><resourcetype/><getetag/>'
    "<getcontentlength/><getlastmodified/></prop></propfind>"
)
_REFUSALS = (AccessDeniedError, NotFoundError, InvalidInputError)
_SECONDS = 60
_DEEPEST = 64  # a link on the server can make a folder hold itself


class WebDav(Source):
    """Lists one folder at a time, since most servers refuse to list a whole tree."""

    def __init__(self, url: str, settings: Settings) -> None:
        parts = urlsplit(url.removeprefix("webdav+"))
        if parts.query or parts.fragment or not parts.hostname:
            raise InvalidInputError(
                f"{without_secrets(url)} is not of the form webdav+https://HOST/PATH. In a name, "
                "write # as %23 and ? as %3F."
            )
        self._site, self._settings = f"{parts.scheme}://{parts.netloc}", settings
        self._root = f"{unquote(parts.path).rstrip('/')}/"
        self.name = f"webdav+{self._url('')}"
        login = credentials.login_for(self._site, settings)
        self._http = http_client(self._site, headers=login and login.headers, timeout=_SECONDS)
        weakref.finalize(self, self._http.close)

    def list(self, cursor: str = "") -> Iterator[File | Skipped | Failure]:
        for entry in self._walk(""):
            if entry.path.split("/") > cursor.split("/"):
                yield entry

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        let_settle(file)
        with TemporaryFile() as copy:
            with self._request("GET", file.path) as reply:
                # A login page in a file's place has neither its size nor its type.
                is_page = "text/html" in reply.headers.get("content-type", "")
                may_be_page = file.path.lower().endswith((".html", ".htm"))
                for block in reply.iter_bytes():
                    if copy.write(block) and copy.tell() > file.size != UNKNOWN_SIZE:
                        break
            if is_page and not may_be_page and copy.tell() != file.size:
                raise InvalidInputError("The server sent a web page in its place, as for a login.")
            copy.seek(0)
            yield copy

    def _walk(self, folder: str) -> Iterator[File | Skipped | Failure]:
        for name, entry in sorted(self._members(folder).items()):
            path, known = folder + name, entry.properties
            if (entry.status_code or 200) >= 300 or known.collection is None:
                yield Failure(path, "The server lists it, but does not say what it is.")
            elif not known.collection:
                yield self._file(path, entry)
            elif name.startswith("."):
                yield Skipped(f"{path}/", "it is a hidden or system folder")
            elif path.count("/") >= _DEEPEST:
                yield Failure(path, f"It is more than {_DEEPEST} folders deep.")
            else:
                try:
                    yield from self._walk(f"{path}/")
                except _REFUSALS as error:
                    yield Failure(path, str(error))

    def _members(self, folder: str) -> dict[str, Response]:
        """All that a folder holds, by name. A part of that could lack the `.acl` file."""
        headers = {"Depth": "1", "Content-Type": "application/xml"}
        with self._request("PROPFIND", folder, headers, _PROPERTIES) as reply:
            reply.read()
        try:
            listed = parse_multistatus_response(reply).responses
        except (ValueError, SyntaxError, AssertionError, KeyError):
            raise InvalidInputError(
                f"{self._url(folder)} gave no WebDAV listing. It may be a login page."
            ) from None
        here = (self._root + folder).rstrip("/")
        own = listed.pop(here or "/", None)
        if own and own.properties.collection is False:
            raise InvalidInputError(f"{self._url(folder)[:-1]} is a file. Name its folder.")
        names = {path.removeprefix(f"{here}/"): entry for path, entry in listed.items()}
        is_stray = any("/" in name or name in ("", ".", "..") for name in names)
        if is_stray or not (own or names) or (own and (own.status_code or 200) >= 300):
            raise InvalidInputError(f"{self._url(folder)} was listed in part, or as another path.")
        return names

    def _file(self, path: str, entry: Response) -> File:
        known = entry.properties
        size = UNKNOWN_SIZE if known.content_length is None else known.content_length
        modified = known.modified and known.modified.replace(tzinfo=known.modified.tzinfo or UTC)
        stamp = f"{size} {known.etag} {modified}" if known.etag or modified else ""
        when = modified or datetime.now(UTC)
        return File(path, size, stamp, when, url=self._url(path), dated=bool(modified))

    def _url(self, path: str) -> str:
        return self._site + quote(self._root + path)

    @contextmanager
    def _request(
        self, method: str, path: str, headers: dict[str, str] | None = None, body: str | None = None
    ) -> Iterator[httpx.Response]:
        """It follows no redirect: one leads to a login page, or takes the login elsewhere."""
        url = self._url(path)
        try:
            with self._http.stream(method, url, headers=headers, content=body) as reply:
                if reply.status_code in (401, 403):
                    raise AccessDeniedError(credentials.refusal(url))
                if reply.status_code == 404:
                    raise NotFoundError(f"{url} does not exist.")
                if reply.next_request:
                    raise InvalidInputError(credentials.redirect(url, str(reply.next_request.url)))
                if reply.status_code in (405, 501) and method == "PROPFIND":
                    raise InvalidInputError(
                        f"{url} does not speak WebDAV. Give the address that the server's "
                        "settings show for it, not the one in your browser."
                    )
                if reply.status_code not in (200, 207):
                    raise InvalidInputError(f"{url} answered with the status {reply.status_code}.")
                yield reply
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = credentials.scrubbed(credentials.unreachable(error), self._settings)
            raise UnavailableError(f"{self._site} cannot be reached: {cause}.") from None
