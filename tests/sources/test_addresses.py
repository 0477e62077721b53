"""Addresses as people really type them."""

import ssl

import pytest

from corrie.errors import CorrieError, InvalidInputError
from corrie.sources import credentials, misspelt
from corrie.sources.git import Git
from corrie.sources.web import Site
from corrie.sources.webdav import WebDav
from corrie_pipelines.documents.listing import open_for_sync
from sources.servers import SECRET
from support.mock_server import mock_server


@pytest.mark.parametrize(
    ("typed", "form"),
    [
        ("git@127.0.0.1:acme/handbook.git", "git+ssh://"),
        ("git+ssh://git@127.0.0.1:acme/handbook.git", "git+ssh://"),
        ("ssh://git@127.0.0.1/handbook", "git+ssh://"),
        ("https://127.0.0.1/handbook.git#docs", "git+https://"),
        ("https://github.com/acme/handbook/tree/main/docs", "git+https://"),
        (f"ada:{SECRET}@127.0.0.1/handbook", "https://HOST"),
        ("wiki.example.com/handbook", "https://HOST"),
        ("https://127.0.0.1/remote.php/dav/files/ada", "webdav+https://"),
        ("davs://127.0.0.1/dav", "webdav+https://"),
        ("sharepoint:HR", "rclone://REMOTE/PATH"),
        ("rclone://sharepoint:HR", "rclone://REMOTE/PATH"),
    ],
)
def test_another_tools_address_is_answered_with_the_form_to_use(typed, form):
    with pytest.raises(CorrieError) as caught:
        open_for_sync(typed, None)
    assert form in str(caught.value)
    assert SECRET not in str(caught.value)


def test_a_folder_that_exists_is_one_whatever_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes: 2024").mkdir()
    assert open_for_sync("notes: 2024", None).name == str(tmp_path / "notes: 2024")
    for right in ("git+ssh://git@host:22/a.git", "git+https://github.com/a/b", "rclone://a/b:c"):
        misspelt.refuse(right)


def test_spellings_of_one_address_are_one_source(settings):
    repositories = (f"git+https://127.0.0.1/a{end}#docs" for end in ("", ".git", ".git/", "@b/c"))
    assert len({Git(url, settings()).name for url in repositories}) == 1
    sites = (f"https://127.0.0.1/a{end}" for end in ("", "/", "/index.html"))
    assert len({Site(url, settings()).name for url in sites}) == 1


def test_trouble_with_certificates_names_the_setting(settings, monkeypatch, tmp_path):
    error = ssl.SSLError("[SSL] certificate verify failed: self-signed certificate (_ssl.c:1006)")
    assert "(self-signed certificate). If your own" in credentials.unreachable(error)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(InvalidInputError, match="SSL_CERT_FILE"):
        Site("https://127.0.0.1/", settings()).list()


def test_a_server_without_webdav_is_named_as_such(settings):
    with (
        mock_server(lambda _: (405, {}, b"")) as url,
        pytest.raises(InvalidInputError, match="does not speak WebDAV"),
    ):
        list(WebDav(f"webdav+{url}/files", settings()).list())
