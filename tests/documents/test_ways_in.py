from dataclasses import replace
from urllib.parse import quote

import pytest

from corrie.catalog import jobs
from corrie.corpus.records.documents import content_hash
from corrie.errors import AccessDeniedError
from corrie_pipelines import Limits, sync
from corrie_pipelines.documents import remote
from corrie_pipelines.documents.listing import list_documents, open_for_sync
from corrie_pipelines.documents.pipeline import Options
from corrie_pipelines.documents.uploads import FileUploads, ListingPart, SyncRequest
from support.commands import wait_for
from support.service import serving

DOCS = "/v1/corpora/docs"
OPEN = {"allow": "everyone", "approve": "true"}


def hits(client):
    reply = client.post(f"{DOCS}/search", json={"query": "any", "rerank": False})
    return {(hit["path"], hit["text"]) for hit in reply.json()["hits"]}


def no_file_stays(lake):
    """A job's files are deleted just after its outcome is saved."""
    return wait_for(lambda: not list(lake._connection.storage.root.list("uploads/")), 30)


def test_uploaded_document_is_searchable_when_the_put_returns(server):
    admin, reader = server.client("root", "admin"), server.client()
    path, page = 'a b/100% + [1]*"é".html', b"<html><script>alert(1)</script><p>Ten days.</p>"
    url = f"{DOCS}/documents/{quote(path)}"
    assert admin.put(url, content=page, params=OPEN).status_code == 201
    assert hits(reader) == {(path, "Ten days.")}
    assert reader.get(f"{DOCS}/text/{quote(path)}").json()["text"] == "Ten days."

    original = reader.get(url)
    assert original.content == page
    assert original.headers["content-type"] == "application/octet-stream"
    assert original.headers["content-disposition"].startswith("attachment;")

    assert admin.delete(f"{DOCS}/documents/*").status_code == 404
    assert reader.delete(url).status_code == 403
    assert admin.delete(url).json()["paths"] == [path]
    assert hits(reader) == set()
    assert no_file_stays(server.lake)


def test_last_approved_version_serves_while_a_writers_upload_is_pending(server):
    admin, writer, reader = (
        server.client("root", "admin"),
        server.client("wu", "writer"),
        server.client(),
    )
    url = f"{DOCS}/documents/a.txt"
    admin.put(url, content="Ten days.", params=OPEN)
    assert reader.put(url, content="No days.").status_code == 403
    assert writer.put(url, content="No days.", params=OPEN).status_code == 403
    reply = writer.put(url, content="Six days.")
    assert (reply.status_code, reply.json()["status"]) == (200, "pending")
    assert hits(reader) == {("a.txt", "Ten days.")}
    assert writer.post(f"{DOCS}/approve", json={"glob": "*"}).status_code == 403
    assert admin.post(f"{DOCS}/approve", json={"glob": "*"}).json() == {"paths": ["a.txt"]}
    assert hits(reader) == {("a.txt", "Six days.")}
    admin.post(f"{DOCS}/readers", json={"glob": "*", "allow": ["group:hr"]})
    assert hits(reader) == set()
    assert admin.get(f"{DOCS}/readers/a.txt").json()["by_hand"]


@pytest.mark.parametrize(
    ("path", "content", "params", "status", "reason"),
    [
        ("a.pdf", b"%PDF-1.7 cut", {}, 400, "a.pdf: It is a truncated"),
        ("a.txt", b"", {}, 400, "empty"),
        ("a.txt", b"x" * 101, {}, 413, "at most"),
        ("a//b.txt", b"text", {}, 400, "path"),
        ("a.txt", b"text", {"allow": "hr"}, 400, "not a principal"),
        ("a.txt", b"text", {"metadata": "[1]"}, 400, "JSON object"),
        ("a.txt", b"text", {"ref": "nowhere"}, 404, "nowhere"),
    ],
)
def test_bad_upload_gets_its_reason_and_leaves_nothing(
    server, monkeypatch, path, content, params, status, reason
):
    monkeypatch.setattr(Limits, "file_bytes", 100)
    reply = server.client("root", "admin").put(
        f"{DOCS}/documents/{path}", content=content, params=params
    )
    assert (reply.status_code, reason in reply.json()["detail"]) == (status, True), reply.text
    assert server.lake.branch("main").corpora() == []
    assert no_file_stays(server.lake)


def test_upload_that_is_not_waited_for_gets_a_job_that_only_its_sender_sees(server):
    writer = server.client("wu", "writer")
    reply = writer.put(f"{DOCS}/documents/a.txt", content="Ten days.", params={"wait": 0})
    assert reply.status_code == 202
    jobs.wait(server.lake._connection.jobs, reply.json()["job"])
    assert writer.get(reply.headers["location"]).json()["result"]["added"] == 1
    assert server.client("bo", "writer").get(reply.headers["location"]).status_code == 404


def test_upload_survives_a_service_that_died_while_it_ran(lake, monkeypatch):
    connection = lake._connection
    job = FileUploads(connection).put("main", "docs", "a.txt", b"Ten days.", Options(partial=True))
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "LEASE_SECONDS", 0)
        assert jobs.claim(connection.database).id == job.id
    with serving(lake):
        assert jobs.wait(connection.jobs, job.id).result["added"] == 1


def test_writer_learns_nothing_of_a_document_by_syncing_beside_it(server, folder):
    folder["merger.txt"] = secret = "We buy Initech."
    sync(server.lake.branch("main"), "docs", folder, allow=["group:board"], approve=True)
    writer = server.connect("wu", "writer")
    main = writer.branch("main")
    del folder["merger.txt"]
    folder["own.txt"] = "My notes."
    result = sync(main, "docs", folder, allow=["user:wu"])
    assert (result.added, result.removed) == (1, 0)
    assert "merger" not in f"{result.changes} {main.log()} {writer._connection.jobs.recent()}"
    assert len(server.lake.branch("main").corpus("docs").documents()) == 2

    # Knowing a content's hash is not having the content.
    file, *_ = list_documents(open_for_sync(folder, None)).files.values()
    listing = ListingPart([replace(file, path="copy.txt", hash=content_hash(secret.encode()))])
    order = SyncRequest("main", "docs", "other", "batch", listing, Options(allow=("user:wu",)))
    job = remote._service(main._checkout).sync(order)
    assert jobs.wait(writer._connection.jobs, job.id).result["added"] == 0

    with pytest.raises(AccessDeniedError):
        sync(main, "more", folder, model=str(folder))
    assert no_file_stays(server.lake)


@pytest.mark.parametrize("is_remote", [False, True])
def test_commands_take_a_document_from_sync_to_erasure(cli, request, folder, is_remote):
    env = request.getfixturevalue("server").env("root", "admin") if is_remote else None

    def docs(*arguments, **options):
        return cli("docs", *arguments, env=env, **options)

    def listed():
        documents = docs("list", "docs", "--json").json["documents"]
        return [(d["path"], d["status"], d["allow"], d["chunks"]) for d in documents]

    folder["a.txt"], folder["empty.txt"] = "Ten days.", ""
    assert "add    a.txt" in docs("sync", "docs", folder, "--dry-run").stdout
    result = docs("sync", "docs", folder, "--allow", "everyone", "--json", exit_code=1)
    assert result.json["failed"] == [{"path": "empty.txt", "reason": "It is empty."}]
    assert "Failed: empty.txt" in result.stderr
    assert listed() == [("a.txt", "pending", ["everyone"], 1)]
    docs("approve", "docs", "*.txt")
    docs("allow", "docs", "a.txt", exit_code=2)
    docs("allow", "docs", "a.txt", "group:hr")
    docs("auto-approve", "docs", "b*")
    del folder["empty.txt"]
    folder["b.txt"] = "Six days."
    assert "set by hand" in docs("sync", "docs", folder, "--allow", "everyone").stderr
    assert listed() == [
        ("a.txt", "approved", ["group:hr"], 1),
        ("b.txt", "approved", ["everyone"], 1),
    ]
    assert "group:hr" in docs("who", "a.txt").stdout
    docs("allow", "docs", "a.txt", "--inherit")
    assert docs("who", "docs", "a.txt", "--json").json["allow"] == ["everyone"]
    assert docs("text", "docs", "a.txt", "--json").json == {"text": "Ten days."}
    assert "Beyond reach" in docs("remove", "docs", "a.txt", "--erase").stdout
    docs("text", "docs", "a.txt", exit_code=1)
