"""What a writer cannot do to the store, and what `get` cannot do to this machine."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime

import httpx
import pytest

import corrie
from corrie.catalog.model import Change
from corrie.files import downloading, layout
from corrie.files.records import PART_BYTES, Part, Record
from corrie.files.service import FileSets
from corrie.lake import connection_of
from corrie.storage.inventory import Inventory


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def send(request, content, url=None):
    return httpx.put(url or request["url"], headers=request["headers"], content=content)


def test_plain_http_lists_fetches_puts_and_removes(server, large):
    client, url = server.client("wen", "writer"), "/v1/files/raw"
    pieces = [large[at : at + PART_BYTES] for at in range(0, len(large), PART_BYTES)]
    parts = [{"sha256": sha256(piece), "size": len(piece)} for piece in pieces]
    hashes = [part["sha256"] for part in parts]
    change = {
        "put": [{"path": "big", "size": len(large), "sha256": sha256(large), "parts": hashes}]
    }

    early = client.post(f"{url}/commit", json=change)
    assert early.status_code == 400 and "lacks a part of big" in early.text
    signed = client.post(f"{url}/parts", json={"parts": parts}).json()["requests"]
    assert [send(*both).status_code for both in zip(signed, pieces, strict=True)] == [200] * 3
    assert client.post(f"{url}/commit", json=change).json()["added"] == 1
    for status, content in ((201, large[: PART_BYTES + 1]), (200, b"<script>")):
        reply = client.put(
            f"{url}/content/a b/[1]", content=content, params={"metadata": '{"n":1}'}
        )
        assert reply.status_code == status

    page = client.get(url, params={"limit": 1}).json()
    rest = client.get(url, params={"after": page["next"], "ref": page["commit"]}).json()
    assert [(f["path"], f["metadata"]) for f in page["files"]] == [("a b/[1]", {"n": 1})]
    assert ([f["path"] for f in rest["files"]], rest["next"]) == (["big"], None)
    small = httpx.get(client.get(f"{url}/content/a b/[1]").headers["location"])
    assert small.content == b"<script>" and "octet-stream" in small.headers["content-type"]
    assert client.get(f"{url}/content/big").content == large
    urls = client.get(f"{url}/urls/big").json()["urls"]
    assert [httpx.get(each).content for each in urls] == pieces
    assert client.put(f"{url}/content/a/%2E%2E/b", content=b"x").status_code == 400
    assert client.delete(f"{url}/content/a b/[1]").json()["paths"] == ["a b/[1]"]
    assert client.get(f"{url}/content/a b/[1]").status_code == 404
    assert client.get("/v1/refs/main/entries").json()["files"] == ["raw"]


def test_a_writer_can_neither_overwrite_nor_forge(server, stored, store_name):
    writer = server.connect("wen", "writer")
    writer.branch().files("raw").put({"a": b"true"})
    writer.branch().files("other").put({"b": b"else"})
    connection, objects = connection_of(writer), stored()
    entry, other = (connection.catalog.state("main").get("files", n) for n in ("raw", "other"))
    service, store = connection.service(FileSets), connection.storage.reader(entry)
    true, fake = (Part(sha256(content), 4) for content in (b"true", b"fake"))
    for_true, for_fake = map(vars, service.sign("raw", [true, fake]))

    assert send(for_true, b"fake").is_client_error
    assert send(for_fake, b"fake", for_true["url"]).is_client_error
    if store_name == "minio":  # SeaweedFS checks no hash, as `corrie doctor` says
        assert send(for_fake, b"true").is_client_error
    for key in (layout.part_key(store, true), entry.location):
        with pytest.raises(corrie.AccessDeniedError):
            store.put(key, b"fake")
    with pytest.raises(corrie.AccessDeniedError):
        connection.storage.writer("files", "raw", entry.id)
    assert stored() == objects

    def commit(after):
        connection.catalog.commit("main", [Change(entry, after)], "Forged", str(after))

    assert send(for_fake, b"fake").is_success
    for wrong in (other.location, layout.part_key(store, fake), f"{entry.location}/../x"):
        with pytest.raises(corrie.InvalidInputError, match="no version"):
            commit(replace(entry, location=wrong))
    with pytest.raises(corrie.InvalidInputError, match="no version"):
        commit(replace(other, name="raw"))
    record = Record("b", 4, sha256(b"else"), datetime.now(UTC))
    for absent in (record, replace(record, sha256=true.sha256, size=3)):
        with pytest.raises(corrie.ConflictError, match="Nothing was committed"):
            commit(replace(entry, location=service.derive("raw", entry.location, (absent,))))
    for field, value in {"path": "../b", "sha256": "../x", "size": 2**30, "metadata": "["}.items():
        with pytest.raises(corrie.InvalidInputError):
            service.derive("raw", entry.location, (replace(record, **{field: value}),))
    assert server.lake.fsck().ok


def test_a_part_that_another_writer_stored_first_is_no_failure(server, large, monkeypatch):
    raw, content = server.connect("wen", "writer").branch().files("raw"), large[:PART_BYTES]
    raw.put({"a": content})
    monkeypatch.setattr(Inventory, "has", lambda _, key: "/parts/" not in key or next(answers))
    answers = iter([False, True])

    assert raw.put({"b": content}).added == 1


def test_a_grant_closes_a_set_on_every_ref(server):
    lake = server.lake
    lake.branch().files("raw").put({"a": b"1"})
    lake.branch().tag("v1")
    lake.access.grant("files", "raw", "group:hr", "read")
    inside, outside = server.connect("hal", "writer", ["hr"]), server.connect("wen", "writer")

    assert inside.ref("v1").files("raw").open("a").read() == b"1"
    assert outside.ref("v1").file_sets() == []
    with pytest.raises(corrie.NotFoundError):
        outside.ref("v1").files("raw").list()
    with pytest.raises(corrie.AccessDeniedError):
        connection_of(outside).storage.reader(layout.entry_of("raw"))
    for caller in (inside, outside):
        with pytest.raises(corrie.AccessDeniedError):
            caller.branch().files("raw").put({"b": b"2"})
        with pytest.raises(corrie.AccessDeniedError):
            connection_of(caller).service(FileSets).sign("raw", [Part(sha256(b""), 0)])


def test_damaged_bytes_are_never_given_as_the_file(lake, large, stored, tmp_path):
    raw, root = lake.branch().files("raw"), connection_of(lake).storage.root
    raw.put({"small": b"true", "big": large[: PART_BYTES + 4]})
    for key in (key for key, found in stored("parts").items() if found.size == 4):
        root.put(key, b"fake")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/big").write_text("mine")

    for path in ("small", "big"):
        with pytest.raises(corrie.CorruptDataError, match=path):
            raw.open(path).read()
        with pytest.raises(corrie.CorruptDataError, match=path):
            raw.get(path, tmp_path / "out")
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {"big": "mine"}


def test_get_stays_inside_its_destination(lake, tmp_path, monkeypatch):
    raw, out, elsewhere = lake.branch().files("raw"), tmp_path / "out", tmp_path / "elsewhere"
    names = ["linked/a", "linked/sub/b", "clash/a", "clash/a/b", "case/É", "case/e\u0301"]
    raw.put(dict.fromkeys([*names, "odd/..\\x", "odd/~", "odd/-"], b"new"))
    out.mkdir(), elsewhere.mkdir(), (elsewhere / "a").write_text("mine")
    (out / "a").symlink_to(elsewhere / "a")
    (out / "sub").symlink_to(elsewhere)

    with pytest.raises(corrie.ConflictError, match="sub is a link"):
        raw.get("linked", out)
    with pytest.raises(corrie.ConflictError, match="a is both a file and a folder"):
        raw.get("clash", out)
    with monkeypatch.context() as patch, pytest.raises(corrie.ConflictError, match="one name"):
        patch.setattr(downloading.Path, "exists", lambda _: True)  # as on a Mac's disk
        raw.get("case", out)
    for path, destination in (("../linked", out), ("linked/a", out / "a"), ("odd", out / "a")):
        with pytest.raises(corrie.InvalidInputError):
            raw.get(path, destination)
    assert sorted(file.name for file in out.iterdir()) == ["a", "sub"]

    (out / "sub").unlink()
    raw.get("linked/", out)
    raw.get("odd", out)
    assert sorted(file.name for file in out.iterdir()) == ["-", "..\\x", "a", "sub", "~"]
    assert (out / "a").read_text() == "new"
    assert {file.name: file.read_text() for file in elsewhere.iterdir()} == {"a": "mine"}
