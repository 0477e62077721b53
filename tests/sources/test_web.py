"""What a crawl lists, asks for and leaves alone."""

import base64
import gzip
import itertools
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrie
from corrie.corpus.write.edits import check_path
from corrie.settings import Settings
from corrie.sources.web import Site, client, markup, pages
from corrie.sources.web.scope import Scope, resolve
from corrie_pipelines.documents.listing import list_documents
from support.site import mock_site, page, sitemap

LOGIN = "<title>Acme</title><form method=post>Name <input name=n> <input type=password></form>"
PROSE = "<p>Leave is asked for two weeks ahead. </p>" * 20


def moved(location, status=302):
    return status, {"Location": location}, b""


@pytest.fixture
def site():
    with mock_site() as site:
        yield site


@pytest.fixture
def elsewhere():
    with mock_site() as other:
        yield other
    assert other.log == []


@pytest.fixture
def pauses(monkeypatch):
    """The crawler's clock, which moves only when it sleeps."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept))
    monkeypatch.setattr(client, "time", clock)
    return slept


@pytest.fixture
def crawl(site, tmp_path, pauses):
    """Lists the site as a sync does, which keeps the stamps of all that it has ever taken."""
    stamps, settings = {}, Settings(cache_dir=tmp_path)

    def run(start="/", logins=""):
        source = Site(site.url + start, replace(settings, source_credentials=logins))
        listing = list_documents(source, stamps.items())
        stamps.update((path, file.stamp) for path, file in listing.files.items())
        listing.paths = list(listing.files)
        listing.read = lambda path: source.open(listing.files[path]).read()
        listing.reasons = {failure.path: failure.reason for failure in listing.failed}
        return listing

    return run


def test_links_are_followed_under_the_prefix_only(site, crawl):
    links = "leave.html", "team/", "caf%c3%a9 5%", "/docs-old/a", "../top", "mailto:a@b", "gone"
    site["/docs"] = moved("/docs/", 301)
    site["/docs/"] = page("Home", *links, "logo.png", "x/..%2F..%2Ftop", "%2e%2e/top", "http://[")
    site["/docs/leave.html"] = page("Leave", "form.pdf", "/files/a.pdf", "app.js", "get?id=7")
    site["/docs/team/"] = '<base href="/docs/deep/"><frameset><frame src=".NET"></frameset>'
    site["/docs/deep/.NET"] = site["/docs/caf%C3%A9%205%25"] = page("Text")
    site["/docs/form.pdf"] = 200, {"Content-Type": "application/pdf"}, b"%PDF-"
    site["/docs/app.js"] = 200, {"Content-Type": "text/javascript"}, b"x"
    named = {"Content-Type": "", "Content-Disposition": 'attachment; filename="pay.xlsx"'}
    site["/docs/get?id=7"] = 200, named, b"PK"
    found = crawl("/docs")
    assert found.paths == [
        *("café 5%", "deep/%2ENET", "form.pdf", "get?id=7", "index.html", "leave.html")
    ]
    assert found.files["café 5%"].url == f"{site.url}/docs/caf%C3%A9%205%25"
    assert (found.complete, found.failed) == (True, [])
    assert found.warnings == ["Left out /files/a.pdf: It is not under /docs/."]
    assert sorted(site.asked()) == sorted([*site, "/docs/gone"])


def test_page_with_several_addresses_is_one_document(site, crawl):
    spellings = "a/", "a", "a/index.html", "a/#top", "%61/", "a/?utm_source=x", "./b/../a/"
    site["/"] = page("Home", *spellings, "print", "b", "b?sort=up", "b?page=2", "old", "stub", "c")
    site["/a/"] = site["/a"] = site["/a/index.html"] = page("A")
    site["/print"] = page("A, to print", head='<link rel="canonical" href="/a/">')
    site["/b"] = site["/b?sort=up"] = page("B")
    site["/b?page=2"] = page("More of B")
    site["/old"] = moved("/b", 301)
    site["/stub"] = page("Redirecting", head='<meta http-equiv="Refresh" content="0; URL=b">')
    site["/c"] = page("Its template is wrong", head='<link rel="canonical" href="/">')
    assert crawl().paths == ["a/index.html", "b", "b?page=2", "c", "index.html"]
    assert len(asked := site.asked()) == len(set(asked))


def test_pages_that_call_each_other_canonical_are_not_both_lost(site, crawl):
    site["/"] = page("Home", "a", "c")
    for name, other in ("ab", "ba", "cd"):
        site[f"/{name}"] = page(name, head=f'<link rel="canonical" href="{other}">')
    assert crawl().paths == ["b", "c", "index.html"]


def test_sitemap_index_gives_pages_dates_and_their_files(site, crawl):
    url, sent = site.url, {"Last-Modified": "Tue, 03 Mar 2020 10:00:00 GMT"}
    site["/sitemap.xml"] = sitemap(f"{url}/1.xml.gz", f"{url}/2.xml", f"{url}/sitemap.xml", index=1)
    site["/1.xml.gz"] = gzip.compress(sitemap((f"\n {url}/a ", "2019-05-06")).encode())
    site["/2.xml"] = "\ufeff" + sitemap(f"{url}/b", f"{url}/gone")
    site["/a"], site["/b"] = (200, sent, page("A", "unlisted", "f.docx")), (200, sent, page("B"))
    site["/unlisted"], site["/f.docx"] = page("No"), (200, {"Content-Type": ""}, b"PK")
    found = crawl("/sitemap.xml")
    assert {path: file.dated and file.modified for path, file in found.files.items()} == {
        "a": datetime(2019, 5, 6, tzinfo=UTC),
        "b": datetime(2020, 3, 3, 10, tzinfo=UTC),
        "f.docx": False,
    }
    assert found.complete
    for broken in (404, 500, site["/2.xml"][:-20], gzip.compress(b"<urlset/>")[:-9], LOGIN):
        site["/2.xml"] = broken
        found = crawl("/sitemap.xml")
        assert (found.complete, list(found.reasons)) == (False, ["2.xml"])


def test_robots_txt_and_a_pages_own_wishes_are_obeyed(site, crawl, pauses):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: corrie\nDisallow: /hr/\nCrawl-delay: 2\n"
    site["/robots.txt"] = f"\ufeff{rules}Sitemap: {site.url}/map.xml"
    site["/map.xml"] = sitemap(f"{site.url}/orphan", f"{site.url}/hr/listed")
    site["/"] = page("Home", "hr/pay", "to-hr", "tags", "a", "b") + '<a rel="nofollow" href="edit">'
    site["/to-hr"] = moved("/hr/pay")
    site["/tags"] = page("Tags", "tagged", head='<meta name="ROBOTS" content="noindex, follow">')
    site["/a"] = 200, {"X-Robots-Tag": "none"}, page("A", "edit")
    site["/b"] = 200, {"X-Robots-Tag": "googlebot: noindex"}, page("B")
    site["/orphan"] = site["/tagged"] = page("Text")
    assert crawl().paths == ["b", "index.html", "orphan", "tagged"]
    assert sorted(site.asked()) == sorted(site.keys() - {"/robots.txt"})
    assert set(pauses[1:]) == {2}
    assert {"a", "tags"} < set(crawl("/#noindex=keep").paths)

    site.asked()
    site["/robots.txt"] = 500
    with pytest.raises(corrie.UnavailableError, match=r"robots\.txt: The site answered 500"):
        crawl()
    site["/robots.txt"] = "User-agent: *\nDisallow: /"
    with pytest.raises(corrie.NotFoundError, match=r"robots\.txt forbids it"):
        crawl()
    assert site.asked() == []


def test_requests_keep_their_distance_and_wait_when_told_to(site, crawl, pauses):
    busy = iter([(429, {"Retry-After": "7"}, b"")])
    site["/"], site["/a"] = page("Home", "a"), lambda _: next(busy, page("A"))
    assert crawl().paths == ["a", "index.html"]
    assert pauses == pytest.approx([0, 0.1, 0.1, 7])
    crawl("/#rate=0.5")
    assert pauses[-2:] == pytest.approx([2, 2])


def test_crawl_never_leaves_its_origin(site, elsewhere, crawl):
    away, own = elsewhere.url, site.url.removeprefix("http://")
    bare = away.removeprefix("http:")
    site["/robots.txt"] = f"Sitemap: {away}/sitemap.xml\nSitemap: {site.url}/index.xml"
    site["/index.xml"] = sitemap(f"{away}/more.xml", f"{site.url}/map.xml", index=True)
    site["/map.xml"] = sitemap(f"{away}/listed", f"{site.url}/based")
    links = (
        f"{away}/a.pdf",
        bare,
        bare.replace("/", "\\"),
        f"http://{own}@{bare[2:]}/",
        "out",
        "meta",
    )
    site["/"] = page(
        "Home", *links, f"{site.url}{bare}", head=f'<link rel=canonical href="{away}">'
    )
    site["/out"], site["/hop"] = moved("/hop"), moved(f"{away}/login?ticket=hunter2")
    site["/meta"] = page("Wait", head=f'<meta http-equiv=refresh content="0;url={away}">')
    site["/based"] = page("Based", "x", head=f'<base href="{away}">')
    found = crawl()
    assert found.paths == ["based", "index.html"]
    assert f"Left out /out: It redirects to {away}/login, and a crawl never" in str(found.warnings)

    site["/robots.txt"] = site["/"] = site["/map.xml"] = moved(away)
    for start in ("/", "/map.xml"):
        with pytest.raises(corrie.AccessDeniedError, match="never leaves its site"):
            crawl(start)


@given(
    st.lists(st.sampled_from([*"/\\.@:?#;%\t aé\0", "..", "%2e", "%2F", "%ff", "http:", "site"]))
)
def test_any_link_gives_a_target_on_the_site_and_a_valid_path(parts):
    scope = Scope.parse("http://site/")
    if target := resolve("".join(parts), "http://site/a/b"):
        url = client.httpx.URL(scope.origin + target)
        assert (url.host, url.port, url.userinfo) == ("site", None, b"")
        check_path(scope.path(target))


@pytest.mark.parametrize(
    ("limit", "count"), [("depth=0", 1), ("depth=2", 3), ("pages=4", 4), ("megabytes=0.002", 2)]
)
def test_crawl_that_a_limit_cuts_is_partial(site, crawl, limit, count):
    site.update({f"/{n or ''}": page("x" * 1000, (n + 1) % 6 or "/") for n in range(6)})
    found = crawl(f"/#{limit}")
    assert (len(found.paths), found.complete) == (count, False)
    assert found.warnings == [f"The crawl stopped at its limit of {limit}, so it removes nothing."]
    assert crawl("/#depth=5&pages=6").complete


def test_file_past_its_limit_fails_alone_even_if_it_came_compressed(site, crawl, monkeypatch):
    monkeypatch.setattr(pages, "_FILE_BYTES", 2**20)
    packed = {"Content-Type": "text/plain", "Content-Encoding": "gzip"}
    site["/"], site["/a.txt"] = page("Home", "a.txt"), (200, packed, gzip.compress(b" " * 2**21))
    found = crawl()
    assert (found.files["a.txt"].fault, found.complete) == ("It is larger than 1 MiB.", True)


@pytest.mark.parametrize(
    "answer",
    [
        *(500, 503, 401, 403, LOGIN, "", moved("/login?next=a"), moved("/a")),
        (200, {"content-length": 9999}, page("Cut short")),
    ],
)
def test_page_that_does_not_answer_is_not_taken_for_deleted(site, crawl, answer):
    site["/"], site["/a"], site["/b"] = page("Home", "a", "login"), page("A", "b"), page("B")
    site["/login"] = site["/login?next=a"] = LOGIN
    found = crawl()
    assert (found.paths, found.complete) == (["a", "b", "index.html"], True)
    site["/a"] = answer
    found = crawl()
    assert (found.paths, list(found.reasons), found.complete) == (["index.html"], ["a"], False)
    site["/a"] = 410
    assert crawl().complete


def test_site_that_goes_down_is_not_asked_for_every_page(site, crawl):
    site.update({f"/{n}": 500 for n in range(30)} | {"/": page("Home", *range(30))})
    assert (crawl().complete, len(site.asked())) == (False, 11)


@pytest.mark.parametrize("start", ["/", "/sitemap.xml"])
@pytest.mark.parametrize("lasts", [0, 2])
def test_expired_session_ends_the_crawl_also_halfway(site, crawl, start, lasts):
    count, names = itertools.count(), ["", *"abc"]
    site["/sitemap.xml"] = sitemap(*(f"{site.url}/{name}" for name in names))
    for name in names:
        site[f"/{name}"] = lambda r: page(r.path, *"abc") if next(count) < lasts else LOGIN
    with pytest.raises(corrie.CorrieError, match="It asks for a login"):
        crawl(start)


def test_one_text_in_place_of_many_pages_replaces_none(site, crawl):
    site["/sitemap.xml"] = sitemap(*(f"{site.url}/{name}" for name in "abcd"))
    site.update({f"/{name}": page(name) for name in "abcd"})
    crawl("/sitemap.xml")
    site.update({f"/{name}": page("Back soon") + f"<!-- {name} -->" for name in "abc"})
    found = crawl("/sitemap.xml")
    assert (found.paths, list(found.reasons)) == (["d"], ["a", "b", "c"])


@pytest.mark.parametrize(
    ("html", "is_login"),
    [
        (LOGIN, True),
        (f"<title>Log In - Wiki</title>{PROSE}<input type=PASSWORD>", True),
        ("<h1>Sign in to Acme</h1><form method=POST><input type=email></form>", True),
        ("<form method=post><input type=hidden name=SAMLRequest></form>", True),
        (f"<title>Leave</title>{LOGIN}{PROSE}", False),
        (f"<aside>{LOGIN}</aside><p>Closed on Friday.", False),
        ("<h1>Sign in</h1><p>Use your badge.<form><input name=q></form>", False),
        ("<p>Write <code>&lt;input type=password&gt;</code>.", False),
    ],
)
def test_login_page_is_told_from_a_page_that_has_a_login_box(html, is_login):
    assert markup.read(html, "http://site/").is_login == is_login


def test_login_is_sent_and_never_shown(site, crawl):
    right = "Basic " + base64.b64encode(b"ada:hunter2").decode()
    site["/"] = lambda request: page("Home") if request.headers["Authorization"] == right else 401
    found = crawl(logins=site.url.replace("//", "//ada:hunter2@"))
    assert found.files["index.html"].url == f"{site.url}/"
    with pytest.raises(corrie.AccessDeniedError, match="401") as refusal:
        crawl(logins=site.url.replace("//", "//ada:hunter3@"))
    assert "hunter" not in str(refusal.value)


def test_unchanged_pages_give_their_links_from_memory_and_still_open(site, crawl, tmp_path):
    site["/"], site["/a"], site["/b"] = page("Home", "a"), page("A", "b"), page("B")
    first = crawl()
    assert (first.read("b"), len(site.asked(200))) == (page("B").encode(), 3)
    again = crawl()
    assert (again.paths, site.asked(200)) == (first.paths, [])
    assert again.read("b") == page("B").encode()
    site["/a"] = LOGIN
    with pytest.raises(corrie.InvalidInputError, match="login"):
        again.read("a")

    site["/a"] = page("A, with no link")
    next(tmp_path.rglob("*.db")).write_bytes(b"damaged" * 100)
    assert crawl().paths == ["a", "index.html"]


@pytest.mark.parametrize(
    ("charset", "text", "encoding"),
    [("KOI8-R", "Отпуск", "koi8-r"), ("ISO-8859-1", "5 €", "cp1252"), ("latin1", "Été", "utf-8")],
)
def test_charset_that_only_the_header_names_is_not_lost(site, crawl, charset, text, encoding):
    site["/"] = 200, {"Content-Type": f"text/html; charset={charset}"}, page(text).encode(encoding)
    assert text in crawl().read("index.html").decode()


@pytest.mark.parametrize("head", ["", '<meta charset="koi8-r">'])
def test_link_in_a_code_page_is_followed(site, crawl, head):
    text = "Отпуск предоставляется каждому сотруднику один раз в год."
    html = f'<html>{head}<body><p>{text}</p><a href="/отпуск">Читать дальше</a></body></html>'
    site["/"] = 200, {"Content-Type": "text/html"}, html.encode("koi8-r")
    site[quote("/отпуск")] = page("Leave")
    assert sorted(crawl().paths) == ["index.html", "отпуск"]


@pytest.mark.parametrize("options", ["top", "depth=-1", "rate=0", "rate=nan", "prefix=/other/"])
def test_option_that_makes_no_sense_is_refused(options):
    with pytest.raises(corrie.InvalidInputError, match=r"no option of a crawl|not under"):
        Scope.parse(f"https://site/docs/#{options}")


@pytest.mark.parametrize(
    "barrier",
    [
        page("Use your company account.", "/"),
        page("Use your company account.", head='<meta name="robots" content="noindex">'),
        moved("/sso"),
    ],
    ids=["in place", "noindex", "redirect"],
)
@pytest.mark.parametrize("linked", [[], ["hr/pay", "hr/leave"]], ids=["hidden", "linked"])
def test_an_unknown_kind_of_login_page_before_a_section_removes_nothing(
    site, crawl, barrier, linked
):
    site["/"], site["/it"] = page("Home", "hr/", "it", *linked), page("Laptops")
    site["/hr/"], site["/sso"] = page("People", "pay", "leave"), page("Use your company account.")
    site["/hr/pay"], site["/hr/leave"] = page("Pay"), page("Leave")
    crawl()
    site["/hr/"] = site["/hr/pay"] = site["/hr/leave"] = barrier
    listing = crawl()
    assert (listing.paths, listing.complete) == (["index.html", "it"], False)
    assert "login page" in listing.reasons["hr/index.html"]


def test_an_index_that_drops_its_links_still_removes_their_pages(site, crawl):
    site["/"], site["/a"], site["/b"] = page("Home", "a", "b"), page("A"), page("B")
    crawl()
    site["/"], site["/b"] = page("Nothing is left."), 404
    listing = crawl()
    assert (listing.paths, listing.complete) == (["index.html"], True)


def test_a_start_that_misses_its_site_says_what_to_type(site, crawl):
    site["/old"], site["/wiki/Home"] = moved("/wiki/Home"), page("Home", "Leave")
    with pytest.raises(corrie.AccessDeniedError, match=r"to /wiki/Home.* Sync that address"):
        crawl("/old")
    assert "such as /wiki/Leave, add #prefix=" in crawl("/wiki/Home").warnings[0]
