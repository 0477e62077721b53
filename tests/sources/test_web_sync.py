"""A site behind a real nginx, synced into a corpus."""

import os
from datetime import UTC, datetime

import pytest

import corrie
from corrie.settings import Settings
from corrie.sources.web import Site
from corrie_pipelines import sync
from support import office, program
from support.site import nginx, page, sitemap

NAMES = [f"{name}.html" for name in ("leave", "travel", "pay")]
OPTIONS = {"allow": ["everyone"], "approve": True, "model": "fast", "language": "en"}
WRITTEN = datetime(2021, 6, 1, tzinfo=UTC)


def answered(log):
    """The pages that nginx has sent whole since the last call."""
    lines = [line.split() for line in log.read_text().splitlines()]
    log.write_text("")
    return sorted(target for status, _, target in lines if status == "200" and ".xml" not in target)


def test_last_modified_alone_spares_the_bodies_of_linked_pages(folder, tmp_path):
    folder["index.html"], folder["a.html"] = page("Home", "a.html"), page("A")
    with nginx(program("nginx"), folder, tmp_path, "etag off;") as url:
        for bodies in (["/", "/a.html"], []):
            listed = Site(f"{url}/", Settings(cache_dir=tmp_path)).list()
            assert [file.path for file in listed] == ["a.html", "index.html"]
            assert answered(tmp_path / "access.log") == bodies


def test_sync_downloads_only_what_changed(server, folder, tmp_path):
    main = server.connect("root", "admin").branch()

    def run(limits="", **options):
        result = sync(main, "wiki", f"{url}/sitemap.xml#rate=1000&{limits}", **OPTIONS, **options)
        return result, answered(tmp_path / "access.log")

    with nginx(program("nginx"), folder, tmp_path, "gzip on; add_header Last-Modified '';") as url:
        folder["index.html"] = page("Welcome.", *NAMES, "form.docx")
        folder["form.docx"] = office.docx("<w:p><w:r><w:t>Sign the form.</w:t></w:r></w:p>")
        folder["sitemap.xml"] = sitemap(*((f"{url}/{n}", "2021-06-01") for n in ["", *NAMES]))
        for name in NAMES:
            folder[name] = page(f"The rules on {name}", "/")
        for file in folder.path.iterdir():
            os.utime(file, (WRITTEN.timestamp(),) * 2)
        first, bodies = run()
        assert (first.added, len(bodies), first.failed) == (5, 5, ())
        (hit,) = main.corpus("wiki").search("travel", 1, mode="keyword", rerank=False)
        assert (hit.url, hit.modified) == (f"{url}/travel.html", WRITTEN)
        assert main.corpus("wiki").text("form.docx") == "Sign the form."

        again, bodies = run()
        assert (again.unchanged, again.embedded, again.commit, bodies) == (5, 0, first.commit, [])

        folder["leave.html"] = page("Leave is now 20 weeks.")
        del folder["pay.html"]
        edited, bodies = run()
        assert [*map(str, edited.changes)] == ["update leave.html", "remove pay.html"]
        assert (edited.embedded, bodies) == (1, ["/leave.html"])

        del folder["leave.html"], folder["travel.html"], folder["form.docx"]
        assert run("pages=2")[0].removed == 0
        with pytest.raises(corrie.ConflictError, match="3 of its 4 documents"):
            run()
    with pytest.raises(corrie.UnavailableError, match="cannot be reached"):
        run(allow_removal=True)
    assert len(main.corpus("wiki").documents()) == 4
