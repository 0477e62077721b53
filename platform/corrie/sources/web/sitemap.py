"""Reads a sitemap, or an index of sitemaps, plain or in gzip. See sitemaps.org."""

import gzip
import io
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime

from lxml import etree

from corrie.sources.web.client import Failed

MOST_BYTES = 50 * 2**20  # the protocol's own limit


@dataclass(frozen=True)
class Sitemap:
    """The URLs that it lists, each with its date if it has one. An index lists sitemaps."""

    is_index: bool
    entries: dict[str, str | None]


def read(body: bytes) -> Sitemap:
    """One that is cut short is refused, since its missing pages would look deleted."""
    try:
        if body.startswith(b"\x1f\x8b"):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
        if len(body) > MOST_BYTES:
            raise Failed(f"It is larger than {MOST_BYTES >> 20} MiB.")
        root = etree.fromstring(body.lstrip(), etree.XMLParser(resolve_entities=False))
        kind = etree.QName(root).localname
    except (OSError, EOFError, zlib.error, etree.XMLSyntaxError):
        kind = None
    if kind not in ("urlset", "sitemapindex"):
        raise Failed("It is no sitemap, or is cut short. Does it ask for a login?")
    entries = root.iterchildren("{*}url", "{*}sitemap")
    found = ((entry.findtext("{*}loc"), entry.findtext("{*}lastmod")) for entry in entries)
    return Sitemap(kind == "sitemapindex", {url: iso_date(date) for url, date in found if url})


def iso_date(text: str | None) -> str | None:
    """In UTC. None for what is no date, or is the start of a clock that was never set."""
    try:
        moment = datetime.fromisoformat((text or "").strip())
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat() if moment.year > 1980 else None
