"""Fetches one address, and keeps what a crawl needs to know of it."""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime

import httpx

from corrie.errors import InvalidInputError
from corrie.host.encoding import declared_in, decode
from corrie.sources.web import markup
from corrie.sources.web.client import AGENT, Client, Failed, Refused, destination
from corrie.sources.web.sitemap import iso_date

_PAGE_BYTES = 16 * 2**20
_FILE_BYTES = 256 * 2**20
_HTML = ("text/html", "application/xhtml+xml")
_DOCUMENT_TYPE = re.compile(
    r"text/(plain|(x-)?markdown|csv|rtf)|application/((x-)?pdf|rtf|msword|epub\+zip|vnd\.("
    r"ms-(word|excel|powerpoint)|openxmlformats-officedocument|oasis\.opendocument).*)"
)
_NO_TYPE = re.compile(r"|(application|binary)/(octet-stream|(x-|force-)?download|zip)")
_DOCUMENT_NAME = re.compile(
    r"\.(pdf|docx?|xlsx?|pptx|od[tsp]|rtf|epub|md|txt|csv)\"?($|[?;])", re.IGNORECASE
)
_MEDIA_NAME = re.compile(
    r"\.(png|jpe?g|gif|svg|webp|ico|mp[34]|mov|webm|woff2?|zip|t?gz|exe|dmg|iso)$", re.IGNORECASE
)


@dataclass(frozen=True)
class Page:
    """What an address answered. Only a document has a `digest`, or else a `fault`."""

    location: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    date: str | None = None
    digest: str = ""
    text_digest: str = ""
    size: int = 0
    fault: str | None = None
    links: tuple[str, ...] = ()
    canonical: str | None = None
    noindex: bool = False

    @property
    def conditions(self) -> dict[str, str]:
        given = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in given.items() if value and value.isascii()}


def is_file(target: str) -> bool:
    """Whether its name is that of a PDF, an office file or the like."""
    return bool(_DOCUMENT_NAME.search(target))


def is_media(target: str) -> bool:
    """Whether its name says that asking for it is pointless."""
    return bool(_MEDIA_NAME.search(target.partition("?")[0]))


def fetch(client: Client, target: str, earlier: Page | None) -> tuple[Page, bytes | None]:
    """The page, and its body if it is a document that differs from `earlier` by its validators."""
    conditions = earlier.conditions if earlier else {}
    reply = client.get(target, conditions, lambda headers: _bytes_wanted(target, headers))
    if reply.location:
        return Page(location=reply.location), None
    if reply.status == 304 and earlier:
        return earlier, None
    headers, is_html = reply.headers, _media_type(reply.headers) in _HTML
    page = Page(etag=headers.get("ETag"), last_modified=headers.get("Last-Modified"))
    if reply.body is None:
        most = _bytes_wanted(target, headers)
        fault = f"It is larger than {most >> 20} MiB." if most else None
        if is_html:  # so its links are unknown
            raise Failed(fault)
        return replace(page, fault=fault), None
    is_text = is_html or _media_type(headers).startswith("text/")
    body, text = _decoded(reply.body, headers) if is_text else (reply.body, "")
    robots = _robots(headers)
    if is_html:
        outline = markup.read(text, url := client.origin + target)
        if outline.is_login:
            raise Refused("It asks for a login.")
        if outline.redirect:
            return replace(page, location=destination(outline.redirect, url)), None
        robots |= outline.robots
        links = () if robots & {"nofollow", "none"} else outline.links
        page = replace(page, links=links, canonical=outline.canonical)
        if not outline.text:
            return page, None
        page = replace(page, text_digest=hashlib.sha256(outline.text.encode()).hexdigest())
    with suppress(ValueError):
        modified = parsedate_to_datetime(page.last_modified or "")
        page = replace(page, date=iso_date(modified.isoformat()))
    digest, noindex = hashlib.sha256(body).hexdigest(), bool(robots & {"noindex", "none"})
    return replace(page, digest=digest, size=len(body), noindex=noindex), body


def _robots(headers: httpx.Headers) -> set[str]:
    """A header may address one crawler, as in `googlebot: noindex`."""
    rules = (r.lower().removeprefix(f"{AGENT.lower()}:") for r in headers.get_list("X-Robots-Tag"))
    return {word for rule in rules if not re.match(r"\w+:", rule) for word in markup.words(rule)}


def _media_type(headers: httpx.Headers) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def _bytes_wanted(target: str, headers: httpx.Headers) -> int:
    if (kind := _media_type(headers)) in _HTML:
        return _PAGE_BYTES
    is_named = is_file(target) or is_file(headers.get("Content-Disposition", ""))
    is_document = _DOCUMENT_TYPE.fullmatch(kind) or (_NO_TYPE.fullmatch(kind) and is_named)
    return _FILE_BYTES if is_document else 0


def _decoded(body: bytes, headers: httpx.Headers) -> tuple[bytes, str]:
    """The bytes to keep, and their text. No header is kept, so its code page becomes UTF-8."""
    charset = re.search(r"(?i)charset=\"?([\w-]+)", headers.get("Content-Type", ""))
    named = charset and charset[1]
    try:
        found = decode(io.BytesIO(body), "It", charset=named or declared_in(body), errors="replace")
    except InvalidInputError:  # the sync reports it
        return body, ""
    text = "".join(found.pieces).removeprefix("\ufeff")
    is_as_named = named and found.encoding != "utf-8" and found.word is None
    return text.encode("utf-8-sig") if is_as_named else body, text
