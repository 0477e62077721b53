"""Which addresses belong to a crawl, and the document path of each. Pure functions.

A crawl knows a page by its *target*, the path and query of its URL. Every request is the one
origin followed by a target, so no link, sitemap or redirect can lead to another server.
"""

import math
import posixpath
import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from corrie.errors import InvalidInputError
from corrie.host.wording import shown, without_secrets
from corrie.sources.credentials import origin

_NUMBERS = {"depth": int, "pages": int, "megabytes": float, "rate": float}
_INDEX = re.compile(r"(^|/)index\.html?$")
_SESSION = re.compile(r";jsessionid=[^/]*", re.IGNORECASE)
_TRACKING = re.compile(r"(utm_\w+|gclid|fbclid|phpsessid|jsessionid)=", re.IGNORECASE)
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)
_LONGEST_TARGET = 2000


@dataclass(frozen=True)
class Scope:
    """A crawl's start and limits, from `URL#depth=3&pages=500`. `prefix` ends in a slash."""

    origin: str
    start: str
    prefix: str
    depth: int = 20
    pages: int = 10_000
    megabytes: float = 2000
    rate: float = 10
    noindex: str = "skip"

    @classmethod
    def parse(cls, url: str) -> Self:
        address, _, fragment = url.partition("#")
        scheme, host, port = origin(address)
        root = f"{scheme}://{f'[{host}]' if ':' in host else host}"
        root += "" if origin(root)[2] == port else f":{port}"
        if not host or (start := resolve(address, root + "/")) is None:
            raise InvalidInputError(f"{without_secrets(url)} is not of the form https://SITE/PATH.")
        options = dict(_option(item) for item in fragment.split("&") if item)
        path = start.partition("?")[0]
        folder = posixpath.dirname(path) if re.search(r"\.[a-zA-Z]{2,5}$", path) else path
        prefix = options.pop("prefix", "/" if _is_sitemap(start) else folder)
        scope = cls(root, start, _decoded(prefix), **options)
        if not (scope.is_sitemap or scope.holds(start)):
            raise InvalidInputError(f"{root}{start} is not under the prefix {scope.prefix}.")
        return scope

    @property
    def is_sitemap(self) -> bool:
        return _is_sitemap(self.start)

    def holds(self, target: str) -> bool:
        return target.startswith("/") and _decoded(target).startswith(self.prefix)

    def path(self, target: str) -> str:
        """The document's path: the target below the prefix, with `index.html` for a folder."""
        route, _, query = target.partition("?")
        path = _decoded(route).removeprefix(self.prefix)
        path = f"{path}index.html" if route.endswith("/") or not path else path[:-1]
        path += f"?{unquote(query, errors='backslashreplace').replace('/', '%2F')}" if query else ""
        # A sync would pass over `.NET` as a hidden file, and take `.acl` for a list of readers.
        return re.sub(r"(?<![^/])\.|[\0-\x1f\x7f]", lambda found: f"%{ord(found[0]):02X}", path)

    def target(self, path: str) -> str | None:
        """Where a document's path came from, as far as the path tells."""
        route = re.sub(r"(?<![^/])index\.html$", "", path.partition("?")[0])
        query = path.removeprefix(path.partition("?")[0])
        return resolve((self.prefix + route + query).replace("#", "%23"), self.origin)


def identity(path: str) -> str:
    """What `leave`, `leave/` and `leave/index.html` have in common."""
    route, mark, query = path.partition("?")
    return _INDEX.sub("", route) + mark + query


def resolve(link: str, base: str) -> str | None:
    """The target that a link on the page `base` leads to, in one spelling. None if elsewhere."""
    try:
        url = absolute(link, base)
        parts = urlsplit(url)
        if "@" in parts.netloc or origin(url) != origin(base):
            return None
        path = _spelled(_SESSION.sub("", parts.path))
        query = "&".join(p for p in _spelled(parts.query).split("&") if not _TRACKING.match(p))
    except ValueError:
        return None
    target = urljoin("http://host", "/" + path.lstrip("/")).removeprefix("http://host")
    target += f"?{query}" if query else ""
    return target if len(target) <= _LONGEST_TARGET else None


def absolute(link: str, base: str) -> str:
    """As a browser reads a link. Raises `ValueError` if it is malformed."""
    return urljoin(base, link.strip().replace("\\", "/"))


def _spelled(text: str) -> str:
    def one_way(escape: re.Match[str]) -> str:
        character = unquote(escape[0])
        return character if _UNRESERVED.match(character) else f"%{(escape[1] or '25').upper()}"

    return re.sub(r"%([0-9a-fA-F]{2})?", one_way, quote(text, safe="%/?:@!$&'()*+,;="))


def _decoded(target: str) -> str:
    """The path as the server may read it, where `..%2F` climbs too. It ends in a slash."""
    path = unquote(target.partition("?")[0].replace("%5C", "/"), errors="backslashreplace")
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/") + "/"


def _is_sitemap(target: str) -> bool:
    return target.partition("?")[0].lower().endswith((".xml", ".xml.gz"))


def _option(item: str) -> tuple[str, Any]:
    name, _, text = item.partition("=")
    if (name == "prefix" and text.startswith("/")) or item == "noindex=keep":
        return name, text
    try:
        number = _NUMBERS[name](text)
        if 0 < number < math.inf or item == "depth=0":
            return name, number
    except (KeyError, ValueError):
        pass
    raise InvalidInputError(
        f"{shown(item)} is no option of a crawl. After the # come depth=N, pages=N, megabytes=N, "
        "rate=N, prefix=/PATH/ and noindex=keep, joined by &."
    )
