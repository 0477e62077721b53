"""A site behind a real nginx, synced into a corpus."""

import os
from datetime import UTC, datetime

import pytest

import corrie
from corrie_pipelines import sync
from support import office, program
from support.service import serving
from support.site import nginx, page, sitemap

NAMES = [f"{name}.html" for name in ("leave", "travel", "pay")]
OPTIONS = {"allow": ["everyone"], "approve": True, "model": "fast", "language": "en"}
WRITTEN = datetime(2021, 6, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake) as service:
        yield service


@pytest.mark.parametrize(
    ("corpus", "start", "directives"),
    [("links", "", "etag off;"), ("map", "sitemap.xml", "gzip on; add_header Last-Modified '';")],
)
def test_sync_downloads_only_what_changed(service, folder, tmp_path, corpus, start, directives):
    """Links with Last-Modified on a direct connection, and a sitemap with ETags and a token."""
    main = (service.connect("root", "admin") if start else service.lake).branch()
    log = tmp_path / "access.log"

    def run(**options):
        log.write_text("")
        result = sync(main, corpus, f"{url}/{start}#rate=1000", **OPTIONS, **options)
        lines = [line.split() for line in log.read_text().splitlines()]
        return result, sorted(t for status, _, t in lines if status == "200" and ".xml" not in t)

    with nginx(program("nginx"), folder, tmp_path, directives) as url:
        folder["index.html"] = page("Welcome.", *NAMES, "form.docx")
        folder["form.docx"] = office.docx("<w:p><w:r><w:t>Sign the form.</w:t></w:r></w:p>")
        folder["sitemap.xml"] = sitemap(*((f"{url}/{n}", "2021-06-01") for n in ["", *NAMES]))
        for name in NAMES:
            folder[name] = page(f"The rules on {name}", "/")
        for file in folder.path.iterdir():
            os.utime(file, (WRITTEN.timestamp(),) * 2)
        first, bodies = run()
        assert (first.added, len(bodies), first.failed) == (5, 5, ())
        (hit,) = main.corpus(corpus).search("travel", 1, mode="keyword", rerank=False)
        assert (hit.url, hit.modified) == (f"{url}/travel.html", WRITTEN)
        assert main.corpus(corpus).text("form.docx") == "Sign the form."

        again, bodies = run()
        assert (again.unchanged, again.embedded, again.commit, bodies) == (5, 0, first.commit, [])

        folder["leave.html"] = page("Leave is now 20 weeks.")
        del folder["pay.html"]
        edited, bodies = run()
        assert [*map(str, edited.changes)] == ["update leave.html", "remove pay.html"]
        assert (edited.embedded, bodies) == (1, ["/leave.html"])

        del folder["leave.html"], folder["travel.html"], folder["form.docx"]
        assert sync(main, corpus, f"{url}/{start}#pages=2", **OPTIONS).removed == 0
        with pytest.raises(corrie.ConflictError, match="3 of its 4 documents"):
            run()
    with pytest.raises(corrie.UnavailableError, match="cannot be reached"):
        run(allow_removal=True)
    assert len(main.corpus(corpus).documents()) == 4
