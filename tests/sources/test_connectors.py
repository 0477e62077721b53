"""What holds for every repository, site and drive: guards, logins, rights and entry points."""

import json
import logging
import re
import traceback

import pytest

from corrie.access.principal import Principal
from corrie.corpus.write.edits import link
from corrie.errors import AccessDeniedError, ConflictError, CorrieError, InvalidInputError
from corrie.sources import login_for
from corrie_pipelines.documents.listing import open_for_sync
from sources.servers import BASIC, SECRET, git_server, webdav_server
from support.commands import ROOT
from support.corpus import checkout
from support.mock_server import mock_server
from support.service import serving


def test_a_sync_stops_before_it_removes_most_documents(synced, repository):
    for name in "abcdef":
        repository[f"{name}.txt"] = f"Letter {name}."
    repository.commit()
    synced(repository.url)
    repository.git("rm", "--quiet", "a.txt", "b.txt", "c.txt")
    repository.commit()
    assert synced(repository.url).removed == 3
    repository.git("rm", "--quiet", "d.txt", "e.txt")
    repository.commit()
    with pytest.raises(ConflictError, match=r"no longer has 2 of its 3 .* --allow-removal"):
        synced(repository.url)
    assert "would stop" in synced(repository.url, dry_run=True).warnings[0]
    assert len(synced.documents) == 3
    assert synced(repository.url, allow_removal=True).removed == 2


def test_a_folder_warns_and_goes_on_and_a_move_is_no_removal(synced, folder):
    for name in "abc":
        folder[f"{name}.txt"] = f"Letter {name}."
    synced(folder)
    for name in "abc":
        folder.move(f"{name}.txt", f"new/{name}.txt")
    assert synced(folder).warnings == ()
    del folder["new/a.txt"], folder["new/b.txt"]
    result = synced(folder)
    assert (result.removed, result.warnings) == (
        2,
        (f"{folder} no longer has 2 of its 3 documents.",),
    )


def test_a_checkout_that_becomes_its_repository_gets_links_and_dates(synced, repository):
    repository["a.md"] = "First."
    repository.git("remote", "add", "origin", "git@github.com:acme/handbook.git")
    repository.commit("2020-03-04")
    synced(repository.path)
    assert synced(repository.url, moved_from=str(repository.path)).embedded == 0
    (hit,) = synced.corpus.search("first", rerank=False)
    assert hit.url == "https://github.com/acme/handbook/blob/main/a.md"
    assert (str(hit.modified.date()), hit.dated) == ("2020-03-04", True)


def test_with_a_token_the_client_fetches_and_no_secret_is_kept(lake, repository, cli, caplog):
    caplog.set_level(logging.DEBUG)
    for name in "abc":
        repository[f"hr/{name}.txt"] = f"Letter {name}."
    repository.commit()
    with (
        serving(lake) as server,
        git_server(repository.path.parent) as git,
        webdav_server(repository.path) as dav,
    ):
        logins = {"CORRIE_SOURCE_CREDENTIALS": f"{git.login}\n{dav.login}"}
        env, shown = server.env("bo", "writer") | logins, []

        def run(url, exit_code=0):
            options = "--allow", "everyone", "--model", "fast", "--language", "en", "--json"
            done = cli("docs", "sync", "docs", url, *options, env=env, exit_code=exit_code)
            shown.append(done.output)
            return done

        urls = f"git+{git.url}/handbook#hr", f"webdav+{dav.url}/dav"
        assert [run(url).json["added"] for url in urls] == [3, 3]
        repository.git("rm", "--quiet", "hr/a.txt", "hr/b.txt")
        repository.commit()
        assert "--allow-removal" in run(urls[0], 1).output
        dav.instead["/dav/hr/"] = 500, {}, f"Bad login {SECRET}".encode()
        assert run(urls[1], 1).json["removed"] == 0
        assert "CORRIE_SOURCE_CREDENTIALS" in run(f"git+{git.login}/handbook", 1).output
        listed = cli("docs", "list", "docs", "--json", env=env).json["documents"]
    assert [bool(document["url"]) for document in listed] == [True] * 6
    settings, store = lake._connection.settings, lake._connection.storage.root
    files = [path for path in settings.home.parent.rglob("*") if path.is_file()]
    kept = [*(path.read_bytes() for path in files), *(store.get(o.key) for o in store.list(""))]
    kept += map(str.encode, [*shown, json.dumps(listed), caplog.text])
    assert any(git.url.encode() in data for data in kept[: len(files)])  # the catalog is searched
    assert not any(secret.encode() in data for data in kept for secret in (SECRET, BASIC))


@pytest.mark.parametrize(
    "url",
    [
        f"git+https://ada:{SECRET}@127.0.0.1/r",
        f"git+https://{SECRET}@127.0.0.1/r",
        f"git+https://ada:{SECRET}/#x@127.0.0.1/r",
        f"git+ssh://ada:{SECRET}@127.0.0.1/r",
        f"git+https://127.0.0.1/r?private_token={SECRET}",
        f"webdav+https://ada:{SECRET}@127.0.0.1/dav",
        f"webdav+https://127.0.0.1/dav?token={SECRET}",
        f"rclone://:sftp,pass={SECRET}:/docs",
        f"rclone://nas,pass={SECRET}/docs",
        f"ftp://ada:{SECRET}@127.0.0.1/docs",
    ],
)
def test_an_address_with_a_secret_is_refused_without_showing_it(url, one_lake):
    with pytest.raises(InvalidInputError) as caught:
        open_for_sync(url, checkout(one_lake))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_login_goes_only_to_its_own_server(settings, tmp_path):
    given = settings("https://ada:p%40ss@a.example", "http://:token@b.example:8080/")
    (tmp_path / "netrc").write_text("machine c.example login cy password pw\ndefault password all")
    assert login_for("https://A.example:443/x", given).password == "p@ss"
    assert login_for("http://b.example:8080", given).headers == {"Authorization": "Bearer token"}
    assert login_for("https://c.example/x", given).user == "cy"
    others = "http://a.example https://a.example:8443 https://x.a.example http://b.example"
    for url in (*others.split(), "http://c.example", "https://d.example"):
        assert login_for(url, given) is None


def test_logins_that_cannot_be_read_are_not_quoted(settings, tmp_path):
    (tmp_path / "netrc").write_text(f"machine a.example login ada {SECRET}")
    for logins in ([SECRET], [f"https://ada:{SECRET}/@a.example"], []):
        with pytest.raises(InvalidInputError, match=r"Entry 1|\.netrc") as caught:
            login_for("https://a.example", settings(*logins))
        assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_only_an_admin_makes_the_server_fetch_and_only_for_a_sync(one_lake, repository):
    asked, main = [], one_lake.branch()
    with mock_server(lambda request: asked.append(request) or (404, {}, b"")) as site:
        for url in (f"git+{site}/r", f"webdav+{site}/dav", f"{site}/a.csv", repository.url):
            with pytest.raises(AccessDeniedError, match="fetch an address"):
                open_for_sync(url, checkout(one_lake, caller=Principal("bo", "writer")))
            for write in (main.import_table, main.pack, lambda n, u: main.files(n).put(u)):
                with pytest.raises(CorrieError):
                    write("t", url)
    assert asked == []


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", " https://a", "file:///a", "//a", "https://u:p@a/", "https://a/>\n"],
)
def test_only_a_plain_web_address_becomes_a_link(url):
    assert (link(url), link("https://a/b@c?d#e")) == (None, "https://a/b@c?d#e")


def test_the_source_in_contributing_works_by_its_entry_point(synced, tmp_path, monkeypatch):
    page = (ROOT / "CONTRIBUTING.md").read_text().partition("## A source in your own package")[2]
    code = re.search(r"```py\n(.*?)```", page, re.S)[1]
    assert code.count("\n") < 60
    (tmp_path / "helpdesk.py").write_text(code)
    (info := tmp_path / "helpdesk-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: helpdesk\nVersion: 1")
    (info / "entry_points.txt").write_text("[corrie.sources]\nhelpdesk+http = helpdesk:HelpDesk")
    monkeypatch.syspath_prepend(tmp_path)
    articles = json.dumps([{"id": 7, "updated": "2024-05-06T00:00:00Z"}]).encode()
    pages = {"/api/articles": articles, "/api/articles/7.md": b"Restart the client."}

    def answer(request):
        is_served = request.headers["Authorization"] == "Bearer key" and request.path in pages
        return (200, {}, pages[request.path]) if is_served else (403, {}, b"")

    with mock_server(answer) as site:
        synced.log_in(site.replace("://", "://:key@"))
        assert synced(f"helpdesk+{site}").added == 1
        del pages["/api/articles/7.md"]
        assert synced(f"helpdesk+{site}").unchanged == 1
    (hit,) = synced.corpus.search("restart", rerank=False)
    assert (hit.url, str(hit.modified.date())) == (f"{site}/articles/7", "2024-05-06")
