"""What a crawl reads in a page's HTML: its links, its wishes, and whether it is a login page."""

import re
from contextlib import suppress
from dataclasses import dataclass

from lxml import etree

from corrie.sources.web.client import AGENT
from corrie.sources.web.scope import absolute, resolve

_LINKS = etree.XPath(
    "(//a | //area)[not(contains(@rel, 'nofollow'))]/@href"
    " | (//frame | //iframe | //embed)/@src | //object/@data"
)
_AROUND = (
    "ancestor::*[self::nav or self::footer or self::aside or self::dialog or @hidden"
    " or @role='navigation' or @role='dialog']"
)
_UNSEEN = "ancestor::*[self::head or self::script or self::style or self::noscript or self::svg]"
_TEXT = etree.XPath(f"//text()[normalize-space()][not({_UNSEEN} or {_AROUND})]")
_FIELDS = etree.XPath(f"//input[not({_AROUND} or ancestor::header)]")
_LOGIN_TITLE = re.compile(
    r"(^|[|:·–—-] )(please |user )?((log|sign)[ -]?(in|on)|single sign-on|anmeld(en|ung)|connexion"
    r"|se connecter|iniciar sesión|inloggen|ログイン|登录|session (has )?expired)"
    r"($| to | ?[|:·–—-])"
)
_LITTLE_TEXT = 400


@dataclass(frozen=True)
class Outline:
    """`links` and `canonical` are targets on the same site. `robots` has words such as noindex."""

    text: str = ""
    links: tuple[str, ...] = ()
    canonical: str | None = None
    redirect: str | None = None
    robots: frozenset[str] = frozenset()
    is_login: bool = False


def words(directives: str) -> list[str]:
    return re.split(r"[\s,]+", directives.lower())


def read(page: str, url: str) -> Outline:
    """Any text will do: a browser refuses no page either."""
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(re.sub(r"(?i)</(body|html)\s*>", "", page).encode() or b" ", parser)
    if root is None:
        return Outline()
    base = url
    with suppress(ValueError):
        base = absolute(root.xpath("string(//base/@href)"), url)

    def target(link: str) -> str | None:
        with suppress(ValueError):
            return resolve(absolute(link, base), url)
        return None

    def meta(attribute: str, *names: str) -> str:
        tags = root.xpath("//meta[not(ancestor::noscript)]")
        tags = (tag for tag in tags if tag.get(attribute, "").lower() in names)
        return " ".join(tag.get("content", "") for tag in tags)

    text = _TEXT(root)
    prose = sum(len(run.strip()) for run in text if run.is_tail or run.getparent().tag != "a")
    refresh = re.search(r"(?i)url\s*=\s*['\"]?([^'\"]+)", meta("http-equiv", "refresh"))
    links = dict.fromkeys(link.partition("#")[0] for link in _LINKS(root))
    canonical = root.xpath("string(//link[@rel='canonical']/@href)")
    return Outline(
        text=" ".join("".join(text).split()),
        links=tuple(dict.fromkeys(filter(None, map(target, filter(None, links))))),
        canonical=target(canonical) if canonical else None,
        redirect=refresh[1] if refresh and prose < _LITTLE_TEXT else None,
        robots=frozenset(words(meta("name", "robots", AGENT.lower()))),
        is_login=_is_login(root, prose),
    )


def _is_login(root: etree._Element, prose: int) -> bool:
    """A password field alone is not enough: some sites have a login box beside every article."""
    fields = _FIELDS(root)
    asks = any(
        field.get("type", "").lower() == "password" or field.get("name") == "SAMLRequest"
        for field in fields
    )
    titles = (root.xpath(f"normalize-space(//{tag})").lower() for tag in ("title", "h1"))
    is_titled, is_short = any(map(_LOGIN_TITLE.search, titles)), prose < _LITTLE_TEXT
    # Some ask for the name first, or only have a button that leads to the identity provider.
    posts = any(form.get("method", "").lower() == "post" for form in root.iter("form"))
    return (asks and (is_titled or is_short)) or (is_titled and is_short and posts)
