"""The public routes for tokens, grants and the audit log, and what they say that someone reads."""

import httpx
import pyarrow as pa
import pytest

from support import corpus
from support.service import serving

PEOPLE = [
    ("rae", "reader", []),
    ("hal", "reader", ["hr"]),
    ("wen", "writer", []),
    ("al", "admin", []),
]


@pytest.fixture(scope="module")
def server(new_lake):
    with new_lake() as lake, serving(lake) as server:
        main = lake.branch()
        for name in ("open", "hr.pay"):
            main.import_table(name, pa.table({"n": [1]}))
        for name in ("raw", "scans"):
            main.files(name).put({"a.txt": b"a"})
        for name in ("pets", "faces"):
            main.pack(name, pa.table({"key": ["a"], "text": ["cat"]}))
        corpus.write(lake, {"all.txt": "For all."})
        corpus.write(lake, {"hr.txt": "For some."}, readers=["group:hr"])
        corpus.write(lake, {"draft.txt": "Not yet."}, approve=False)
        main.execute(
            "create view plain as from open; create view total as from hr.pay;"
            "create view hits as from search('docs', 'all');"
            "create table listed as select path from documents('docs')"
        )
        for scope, name in [("namespace", "hr"), ("files", "scans"), ("dataset", "faces")]:
            lake.access.grant(scope, name, "group:hr")
        lake.access.grant("dataset", "faces", "user:wen")
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.client("boss", "admin")


def paged(client, path, field, cursor="after", **query):
    found, query = [], query | {"limit": 2}
    while True:
        page = client.get(path, params=query).raise_for_status().json()
        found += page[field]
        if not page["next"]:
            return found
        query[cursor] = page["next"]


@pytest.mark.parametrize("person", PEOPLE, ids=lambda person: person[0])
def test_what_someone_is_said_to_read_is_what_their_token_gets(server, admin, person):
    theirs, subject = server.client(*person), person[0]
    said = paged(admin, "/v1/access", "entries", subject=subject)
    documents = paged(admin, "/v1/access/corpora/docs", "documents", subject=subject)
    assert server.lake.access.audit(subject=subject) == []

    reads = {"files": "files('{}')", "dataset": "samples('{}')", "corpus": "documents('{}')"}
    everything = server.lake._catalog.state("main").entries
    queries = {e.key: "from " + reads.get(e.kind, "{}").format(e.name) for e in everything}
    got = {
        key for key, q in queries.items() if theirs.post("/v1/sql", json={"query": q}).is_success
    }
    assert {(e["kind"], e["name"]) for e in said if not e["obstacle"]} == got
    assert len(got) == {"rae": 6, "hal": 10, "wen": 7, "al": 11}[subject]
    writable = {e["name"] for e in said if e["writable"] and e["kind"] == "dataset"}
    assert writable == {"wen": {"pets"}, "al": {"pets", "faces"}}.get(subject, set())

    paths = "all.txt", "draft.txt", "hr.txt"
    opened = [path for path in paths if theirs.get(f"/v1/corpora/docs/text/{path}").is_success]
    assert [each["path"] for each in documents] == opened
    assert said[0]["documents"] == len(opened)


def test_someone_has_the_rights_of_their_newest_valid_token_unless_others_are_given(server, admin):
    def review(**query):
        found = admin.get("/v1/access", params={"subject": "kim", **query}).json()
        names = [entry["name"] for entry in found["entries"]]
        return "hr.pay" in names, [each["groups"] for each in found["holds"]]

    assert review() == (False, [])
    assert review(role="reader", group="hr") == (True, [])
    server.token("kim")
    newest = server.lake.access.create_token("kim", groups=("hr",))
    assert review() == (True, [["hr"], []])
    server.lake.access.revoke_token(newest.id)
    assert review() == (False, [[]])
    assert admin.get("/v1/access?subject=kim&group=hr").status_code == 400


def test_a_token_is_issued_listed_without_its_secret_and_revoked(server, admin):
    made = [admin.post("/v1/tokens", json={"subject": "Éva/b", "days": 1}).json() for _ in range(3)]
    headers = {"Authorization": f"Bearer {made[0]['token']}"}
    assert httpx.get(f"{server.url}/v1/whoami", headers=headers).json()["subject"] == "Éva/b"
    assert admin.delete(f"/v1/tokens/{made[0]['id']}").status_code == 204
    assert httpx.get(f"{server.url}/v1/whoami", headers=headers).status_code == 401
    ids = [token["id"] for token in made]
    assert [t["id"] for t in paged(admin, "/v1/tokens", "tokens", subject="éva")] == ids[1:]
    every = paged(admin, "/v1/tokens", "tokens", subject="éva", ended=True)
    assert [token["id"] for token in every] == ids and "corrie_" not in str(every)
    events = paged(admin, "/v1/audit", "events", "before", subject="boss", action="token")
    assert [event["detail"]["id"] for event in events] == [ids[0], *reversed(ids)]


def test_a_grant_closes_a_name_and_only_a_reset_opens_it_again(server, admin):
    def reads():
        return "open" in server.client("sam").get("/v1/refs/main/entries").json()["tables"]

    grant = {"scope": "table", "name": "open", "principal": "group:a/b", "level": "write"}
    assert admin.post("/v1/grants", json=grant).json() == grant and not reads()
    assert paged(admin, "/v1/grants", "grants") == [vars(g) for g in server.lake.access.grants()]
    assert admin.delete("/v1/grants/table/open/group:a/b").is_success and not reads()
    assert admin.post("/v1/grants/table/open/reset").is_success and reads()
