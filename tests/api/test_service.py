import re

import httpx
import pytest

import corrie
from corrie.access.principal import Principal
from corrie.catalog import jobs
from corrie_services.api import limits, worker
from corrie_services.local.minio import free_port
from support.commands import wait_for
from support.service import serving


def test_refs_are_created_compared_merged_and_deleted(server, cli, tmp_path):
    writer = server.client("ada", "writer")
    assert writer.post("/v1/refs", json={"name": "team/try"}).status_code == 201
    (tmp_path / "t.csv").write_text("n\n1\n")
    cli("table", "import", "t", tmp_path / "t.csv", "--ref", "team/try")

    assert [e["name"] for e in writer.get("/v1/refs/team/try/diff").json()["entries"]] == ["t"]
    assert server.client("bob").post("/v1/refs/team/try/merge").status_code == 403
    merged = writer.post("/v1/refs/team/try/merge").json()
    head = writer.get("/v1/refs/main/log").json()["commits"][0]
    assert (head["id"], head["author"]) == (merged["commit"], "ada")
    assert writer.get("/v1/refs/main/entries").json()["tables"] == ["t"]
    assert writer.delete("/v1/refs/team/try").status_code == 200
    assert [ref["name"] for ref in writer.get("/v1/refs").json()["refs"]] == ["main"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"name": "main"}', 409, "already a branch"),
        (b'{"name": "a b"}', 400, "cannot name"),
        (b'{"name": "a", "source": "nope"}', 404, "'nope'"),
        (b'{"name": "a", "sorce": "main"}', 422, "sorce"),
        (b'{"name": ', 422, "JSON"),
        (b'{"name": "a", "source": "\\ud800"}', 400, "broken character"),
        (b" " * (limits.JSON_BODY_BYTES + 1), 413, "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_gets_a_problem_document_with_its_cause(server, body, status, cause):
    client = server.client("ada", "writer")
    reply = client.post("/v1/refs", content=body, headers={"Content-Type": "application/json"})
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.status_code == reply.json()["status"] == status
    assert cause in reply.json()["detail"]


def test_open_routes_load_nothing_from_outside_and_name_no_data(server):
    server.client().get("/v1/refs/secret-plan/log")
    metrics = httpx.get(f"{server.url}/metrics").text
    assert 'corrie_requests_total{route="/v1/refs/{ref:path}/log",status="404"}' in metrics
    assert "secret-plan" not in metrics
    assert "//" not in httpx.get(f"{server.url}/docs").text


def test_unreachable_store_or_server_gives_one_line_and_no_commit(lake, cli, tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    (tmp_path / "t.csv").write_text("n\n1\n")
    for env in ({"CORRIE_S3_ENDPOINT": nowhere}, {"CORRIE_URL": nowhere, "CORRIE_TOKEN": "t"}):
        result = cli("table", "import", "t", tmp_path / "t.csv", env=lake.env | env, exit_code=1)
        assert re.fullmatch(rf"Error: .*{nowhere} cannot be reached.*\n", result.stderr)
    assert len(lake.ref().log()) == 1


def test_job_of_a_dead_server_is_run_by_another_with_its_callers_rights(lake, monkeypatch):
    ada = lake._connection.acting_as(Principal("ada", "writer"))
    job = ada.jobs.submit("echo", {"n": 1})
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "LEASE_SECONDS", 0.2)
        abandoned = jobs.claim(lake._connection.database)

    handlers = {"echo": lambda caller, payload: payload | {"by": caller.principal.subject}}
    with worker.running(lake._connection, handlers):
        jobs.wait(ada.jobs, job.id)
    jobs.finish(lake._connection.database, abandoned, {"late": True})
    assert ada.jobs.get(job.id).result == {"n": 1, "by": "ada"}


def test_failed_job_raises_its_error_and_is_hidden_from_others(server):
    job = server.lake._connection.jobs.submit("no-such-kind", {})
    with pytest.raises(corrie.CorrieError, match="The job failed"):
        jobs.wait(server.lake._connection.jobs, job.id)
    assert server.client("bob", "writer").get(f"/v1/jobs/{job.id}").status_code == 404
    assert server.client("root", "admin").get("/v1/jobs").json()["jobs"][0]["state"] == "failed"


def test_caller_past_the_rate_is_told_when_to_retry_and_others_go_on(lake):
    with serving(lake, requests_per_second=2) as server:
        eager, patient = server.client("ada"), server.client("bob")
        refused = wait_for(lambda: (r := eager.get("/v1/whoami")).status_code == 429 and [r])[0]
        assert refused.headers["Retry-After"] == "1"
        assert patient.get("/v1/whoami").status_code == 200


def test_overload_gets_429_while_health_still_answers(server, monkeypatch):
    monkeypatch.setattr(limits, "_MOST_WAITING", 0)
    refused = server.client().post("/v1/corpora/docs/search", json={"query": "leave"})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert httpx.get(f"{server.url}/healthz").status_code == 200


def test_deeply_nested_json_is_refused(server):
    body = b'{"query": "x", "filter": ' + b"[" * 100_000
    headers = {"Content-Type": "application/json"}
    for path in ("/v1/corpora/docs/search", "/v1/sql", "/v1/rpc/catalog/commit"):
        assert server.client().post(path, content=body, headers=headers).status_code in (400, 422)
