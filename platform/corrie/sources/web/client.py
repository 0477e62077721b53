"""Requests to one site: one at a time, at a polite rate, and within its robots.txt."""

import threading
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version

import httpx
from protego import Protego

from corrie.errors import UnavailableError
from corrie.host.network import http_client
from corrie.host.wording import without_secrets
from corrie.sources.credentials import Login, unreachable
from corrie.sources.web.scope import Scope, absolute, resolve

AGENT = "Corrie"
MOST_REDIRECTS = 10
_TRIES = 3
_BUSY = (429, 502, 503, 504)
_LONGEST_PAUSE = 60
_SECONDS_FOR_A_BODY = 600
_ROBOTS_BYTES = 2**20


class Unread(Exception):
    """Why an address gave no page."""


class Gone(Unread):
    """The site says that it has no such page, or none for crawlers."""


class Refused(Unread):
    """The page may well exist, but not for this caller."""


class Moved(Refused):
    """It redirects to where the crawl does not go."""


class Failed(Unread):
    """The site gave no answer."""


@dataclass(frozen=True)
class Reply:
    """`body` is None if it was not wanted or is too large. A redirect gives its `location`."""

    status: int
    headers: httpx.Headers
    body: bytes | None = None
    location: str | None = None


class Client:
    """It follows no redirect by itself, and is given targets, never URLs."""

    def __init__(self, scope: Scope, login: Login | None) -> None:
        self.origin = scope.origin
        self.requests = self.downloaded = 0
        self.sitemaps: list[str] = []
        self._pause = self._least_pause = 1 / scope.rate
        self._free_at, self._turn = 0.0, threading.Lock()
        self._robots = Protego.parse("")
        headers = {"User-Agent": f"{AGENT}/{version('corrie')}"} | (login.headers if login else {})
        self._http = http_client(self.origin, headers=headers, timeout=30, follow_redirects=False)
        weakref.finalize(self, self._http.close)

    def read_robots(self) -> None:
        """As RFC 9309 has it, a site without the file is open, and one that fails is closed."""
        try:
            text = self.download("/robots.txt", _ROBOTS_BYTES).decode("utf-8-sig", "replace")
        except Failed as error:
            raise UnavailableError(
                f"{self.origin}/robots.txt: {error} Nothing was changed."
            ) from error
        except Unread:
            text = ""
        self._robots = Protego.parse(text)
        rate = self._robots.request_rate(AGENT)
        asked = self._robots.crawl_delay(AGENT) or 0, rate.seconds / rate.requests if rate else 0
        self._pause = max(self._least_pause, min(max(asked), _LONGEST_PAUSE))
        self._free_at = time.monotonic() + self._pause
        found = (resolve(url, self.origin) for url in self._robots.sitemaps)
        self.sitemaps = list(filter(None, found))
        self.requests = self.downloaded = 0

    def download(self, target: str, most: int) -> bytes:
        """A file of up to `most` bytes, from wherever on this site it has moved to."""
        for _ in range(MOST_REDIRECTS):
            reply = self.get(target, {}, lambda _: most)
            if reply.location is None:
                if reply.body is None:
                    raise Failed(f"It is larger than {most // 2**20} MiB.")
                return reply.body
            target = reply.location
        raise Refused("Its redirects never end.")

    def get(
        self, target: str, headers: Mapping[str, str], most: Callable[[httpx.Headers], int]
    ) -> Reply:
        """A 200, a 304 or a redirect within the site. `most` gives the bytes that are wanted."""
        url = self.origin + target
        if not self._robots.can_fetch(url, AGENT):
            raise Gone("The site's robots.txt forbids it.")
        with self._turn:
            self.requests += 1
            reply = self._patiently(url, headers, most)
        answer = f"The site answered {reply.status} {httpx.codes.get_reason_phrase(reply.status)}."
        if reply.status in (404, 410):
            raise Gone(answer)
        if reply.status in (200, 203) or (reply.status == 304 and headers):
            return reply
        if reply.status in (301, 302, 303, 307, 308):
            target = destination(reply.headers.get("Location", ""), url)
            return Reply(reply.status, reply.headers, location=target)
        is_refusal = 400 <= reply.status < 500 and reply.status not in (408, 429)
        raise (Refused if is_refusal or reply.status == 204 else Failed)(answer)

    def _patiently(
        self, url: str, headers: Mapping[str, str], most: Callable[[httpx.Headers], int]
    ) -> Reply:
        for attempt in range(1, _TRIES):
            try:
                reply = self._once(url, headers, most)
            except Failed:
                continue
            asked = reply.headers.get("Retry-After", "")
            pause = float(asked) if asked.isdecimal() else attempt
            if reply.status not in _BUSY or pause > _LONGEST_PAUSE:
                return reply
            self._free_at = max(self._free_at, time.monotonic() + pause)
        return self._once(url, headers, most)

    def _once(
        self, url: str, headers: Mapping[str, str], most: Callable[[httpx.Headers], int]
    ) -> Reply:
        time.sleep(max(self._free_at - time.monotonic(), 0))
        self._free_at = time.monotonic() + self._pause
        try:
            with self._http.stream("GET", url, headers=headers) as reply:
                # Reading a short body that nobody wants keeps the connection open.
                wanted = most(reply.headers) if reply.is_success else 2**16
                return Reply(reply.status_code, reply.headers, self._body(reply, wanted))
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Failed(f"The site cannot be reached: {unreachable(error)}.") from error

    def _body(self, reply: httpx.Response, most: int) -> bytes | None:
        declared = reply.headers.get("Content-Length", "")
        if not most or (reply.is_success and declared.isdecimal() and int(declared) > most):
            return None
        body, deadline = bytearray(), time.monotonic() + _SECONDS_FOR_A_BODY
        for piece in reply.iter_bytes():
            body += piece
            self.downloaded += len(piece)
            if len(body) > most:
                return None
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("it sends too slowly")
        return bytes(body)


def destination(location: str, url: str) -> str:
    """The target of a redirect from `url`."""
    if location and (target := resolve(location, url)):
        return target
    try:
        elsewhere = without_secrets(absolute(location, url).partition("#")[0])
    except ValueError:
        elsewhere = "a malformed address"
    raise Moved(f"It redirects to {elsewhere}, and a crawl never leaves its site.")
