"""WebDAV against WsgiDAV, and rclone against that and against its own servers."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from corrie.errors import AccessDeniedError, CorrieError, InvalidInputError, NotFoundError
from corrie.host import programs
from corrie.sources import rclone
from corrie.sources.webdav import WebDav
from corrie_pipelines.documents.listing import list_documents
from sources.servers import BASIC, LOGIN_PAGE, SECRET, webdav_server

pytestmark = pytest.mark.integration
NAMES = ["-n.txt", "100% + more.md", "a%20b/q?x=1#y.txt", "it's [1] *.txt", "報告/Résumé ü.md"]
MAY_2023 = 1_683_000_000


def run_rclone(*arguments):
    return [programs.find("rclone", rclone.PACKAGE), *arguments]


@pytest.fixture(scope="module")
def obscured():
    return subprocess.check_output(run_rclone("obscure", SECRET), text=True).strip()


@pytest.fixture
def dav(folder, tmp_path, obscured):
    """A server on `folder`, which is also rclone's remote `dav`."""
    with webdav_server(folder.path) as server:
        remote = f"[dav]\ntype = webdav\nurl = {server.url}/dav\nuser = ada\npass = {obscured}\n"
        (tmp_path / "rclone.conf").write_text(remote)
        yield server


@pytest.fixture(params=["webdav", "rclone"])
def url(request, dav, synced):
    synced.log_in(dav.login)
    return f"webdav+{dav.url}/dav/team a" if request.param == "webdav" else "rclone://dav/team a"


def write(folder, files):
    for name, text in files.items():
        folder[f"team a/{name}"] = text
        os.utime(folder.path / "team a" / name, (MAY_2023, MAY_2023))


def test_a_sync_follows_a_drive_and_fetches_only_what_changed(url, synced, dav, folder):
    write(folder, {name: f"About {name}." for name in NAMES} | {"報告/.acl": "group:jp"})
    assert synced(url).added == len(NAMES)
    assert synced.readers == dict.fromkeys(NAMES, ()) | {NAMES[-1]: ("group:jp",)}
    (hit,) = synced.corpus.search("about", filter={"path": "a%20b/*"}, rerank=False)
    assert hit.url == f"{dav.url}/dav/team%20a/a%2520b/q%3Fx%3D1%23y.txt"
    assert (hit.modified.timestamp(), hit.dated) == (MAY_2023, True)

    folder["team a/-n.txt"] = "Edited."
    del folder[f"team a/{NAMES[1]}"]
    dav.paths("GET")
    result = synced(url)
    assert (result.updated, result.removed, result.unchanged, result.failed) == (1, 1, 3, ())
    assert dav.paths("GET") == ["/dav/team a/-n.txt", "/dav/team a/報告/.acl"]


def test_a_drive_that_answers_in_part_removes_nothing(url, synced, dav, folder):
    write(folder, {"a.txt": "First.", "b.txt": "Second.", "hr/c.txt": "Third."})
    synced(url, allow=["everyone"])
    del folder["team a/a.txt"]
    write(folder, {"d.txt": "Fourth.", "b.txt": "Second, and more."})
    dav.instead = {"/dav/team a/hr/": (403, {}, b""), "/dav/team a/b.txt": LOGIN_PAGE}
    result = synced(url, allow=["everyone"])
    assert [failure.path for failure in result.failed] == ["b.txt", "hr"]
    assert (result.added, result.removed) == (1, 0)
    assert "answered only in part" in result.warnings[0]
    assert synced.corpus.text("b.txt").strip() == "Second."

    for answer in (LOGIN_PAGE, (302, {"Location": "/login"}, b""), (404, {}, b"")):
        dav.instead = {"/dav/team a/": answer, "/dav/team a": answer, "/login": LOGIN_PAGE}
        with pytest.raises(CorrieError):
            synced(url, allow_removal=True)
    assert synced.readers == dict.fromkeys(["a.txt", "b.txt", "d.txt", "hr/c.txt"], ("everyone",))


def test_an_edit_within_the_second_of_a_sync_is_noticed(dav, folder, settings):
    folder["a.txt"] = "First."
    source = WebDav(f"webdav+{dav.url}/dav", settings(dav.login))
    (before,) = source.list()
    with source.open(before):
        folder["a.txt"] = "Later."
    assert next(source.list()).stamp != before.stamp


def test_webdav_says_what_is_wrong_with_an_address(dav, folder, settings):
    folder["a.txt"] = "First."
    for path, logins, error, message in (
        ("/dav", [], AccessDeniedError, "takes a login"),
        ("/dav/b", [dav.login], NotFoundError, "does not exist"),
        ("/dav/a.txt", [dav.login], InvalidInputError, "is a file"),
        ("/dav?dir=/a", [dav.login], InvalidInputError, "not of the form"),
    ):
        with pytest.raises(error, match=message):
            list(WebDav(f"webdav+{dav.url}{path}", settings(*logins)).list())


@pytest.mark.parametrize(
    "entries",
    [
        "",
        "<response><href>/dav/</href><status>HTTP/1.1 507 Insufficient Storage</status></response>",
        "<response><href>/elsewhere/a.txt</href><status>HTTP/1.1 200 OK</status></response>",
        "<response><href>/dav/",
    ],
)
def test_a_listing_that_is_cut_short_is_no_empty_folder(entries, dav, settings):
    dav.instead["/dav/"] = 207, {}, f'<multistatus xmlns="DAV:">{entries}</multistatus>'.encode()
    with pytest.raises(InvalidInputError, match=r"in part|no WebDAV listing"):
        list(WebDav(f"webdav+{dav.url}/dav", settings(dav.login)).list())


@contextmanager
def serving_sftp(folder, cache):
    options = "--addr=127.0.0.1:0", "--user=ada", f"--pass={SECRET}", f"--cache-dir={cache}"
    command = run_rclone("serve", "sftp", *options, folder.path)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ports = (re.search(r"listening on 127.0.0.1:(\d+)", line) for line in server.stderr)
            yield next(filter(None, ports))[1]
        finally:
            server.terminate()


def test_rclone_reads_a_remote_of_the_environment(
    folder, settings, obscured, monkeypatch, tmp_path
):
    write(folder, {"hr/leave é.md": "18 weeks.", "hr/.acl": "group:hr"})
    with serving_sftp(folder, tmp_path / "keys") as port:
        given = {"type": "sftp", "host": "127.0.0.1", "port": port, "user": "ada", "pass": obscured}
        for key, value in (given | {"shell_type": "none"}).items():
            monkeypatch.setenv(f"RCLONE_CONFIG_NAS_{key.upper()}", value)
        source = rclone.Rclone("rclone://nas/team a#https://files.example/team/", settings())
        (file,) = list_documents(source).files.values()
        with source.open(file) as stream:
            assert stream.read() == b"18 weeks."
    assert (source.name, file.rule.readers) == ("rclone://nas/team a/", ("group:hr",))
    assert file.url == "https://files.example/team/hr/leave%20%C3%A9.md"


def test_an_error_of_rclone_names_its_cause_and_no_secret(dav, settings):
    with pytest.raises(CorrieError, match="didn't find section in config file"):
        list(rclone.Rclone("rclone://typo/docs", settings()).list())
    echo = f"Refused Basic {BASIC} at {dav.url}/dav?token={SECRET}".encode()
    dav.instead["/dav/"] = 400, {}, echo
    with pytest.raises(CorrieError, match="Refused Basic …") as caught:
        list(rclone.Rclone("rclone://dav", settings()).list())
    assert SECRET not in str(caught.value)
