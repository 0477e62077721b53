"""`corrie doctor` on the real store, and on that store with one ability taken away."""

import http.client
import time
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import jwt
import pytest

from corrie.storage import credentials, signing
from corrie.storage.store import Store
from corrie_services.local import doctor, store_needs
from support.mock_server import mock_server

REFUSAL = b"<Error><Code>NotImplemented</Code><Message>Not here</Message></Error>"


@pytest.fixture(scope="module")
def root(new_lake):
    with new_lake() as lake:
        yield lake._connection.storage.root


def faults(store):
    return {found.what: found for found in doctor._store(store) if found.state != "ok"}


def lacking(root, is_lacking):
    """The store, behind a server that refuses some requests, and never streams events."""

    def answer(request):
        if is_lacking(request) or "events=" in request.path:
            return 400, {"Content-Type": "application/xml"}, REFUSAL
        address = urlsplit(root.credentials.endpoint).netloc
        with closing(http.client.HTTPConnection(address)) as link:
            link.request(request.command, request.path, request.body, dict(request.headers))
            reply = link.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            headers.pop("transfer-encoding", None)
            return reply.status, headers | {"connection": "close"}, reply.read()

    return mock_server(answer)


@pytest.fixture
def known(store_name):
    """What the real store lacks."""
    lacks = {"remote multipart uploads", "bucket events", "signed uploads"}
    return lacks if store_name == "seaweedfs" else set()


def test_doctor_finds_only_the_real_stores_faults_and_leaves_nothing_in_it(root, known):
    assert set(faults(root)) == known
    assert list(root.list("")) == []


@pytest.mark.parametrize(
    ("what", "state", "is_lacking"),
    [
        ("multipart uploads", "broken", lambda r: "?uploads" in r.path),
        ("deletes", "broken", lambda r: "?delete" in r.path),
        ("range reads", "broken", lambda r: "Range" in r.headers and "?" not in r.path),
        ("conditional PUT", "warning", lambda r: "If-None-Match" in r.headers),
        ("signed URLs", "warning", lambda r: "X-Amz-Signature" in r.path),
        ("temporary credentials", "warning", lambda r: r.path == "/"),
        ("object tags", "warning", lambda r: "?tagging" in r.path),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doctor_names_the_one_thing_that_a_store_lacks(root, what, state, is_lacking):
    with lacking(root, is_lacking) as url:
        found = faults(Store(replace(root.credentials, endpoint=url)))
    assert set(found) - {"remote multipart uploads", "signed uploads"} == {what, "bucket events"}
    assert found[what].state == state
    assert "free space" not in found[what].detail


def test_store_whose_listings_lag_is_broken(lake, monkeypatch):
    root = lake._connection.storage.root
    monkeypatch.setattr(Store, "list", lambda store, prefix: iter(()))
    assert faults(root)["listings"].state == "broken"


def test_store_that_ignores_session_policies_is_broken(root, monkeypatch):
    monkeypatch.setattr(store_needs, "narrowed", lambda keys, *prefixes: keys)
    found = faults(root)["session policies"]
    assert (found.state, "may read, list, write, delete" in found.detail) == ("broken", True)


def test_store_that_takes_other_bytes_than_were_signed_for_gets_a_warning(root, monkeypatch):
    def unchecked(keys, endpoint, key, sha256, size):
        return signing.signed_put(keys, endpoint, key, "UNSIGNED-PAYLOAD", size)

    monkeypatch.setattr(store_needs, "signed_put", unchecked)
    assert "took other bytes" in faults(root)["signed uploads"].detail


def test_temporary_credentials_end_at_the_store_when_corrie_says(root):
    keys = credentials.narrowed(root.credentials, "tables/")
    ends = jwt.decode(keys.session_token, options={"verify_signature": False})["exp"]
    assert keys.expires_at - 1 <= ends <= time.time() + credentials.LIFETIME_SECONDS
