"""Role by route, for every route in the OpenAPI document: a new one fails until it is listed."""

import re

import httpx
import pyarrow as pa

from corrie.access.principal import ROLES
from support import corpus
from support.routes import Routes, spelled_out, url_of

CALLERS = ("anyone", *ROLES)

# The least role that each route lets in. What that caller then sees is in test_leaks.py.
LEAST = {
    "anyone": "GET /healthz, GET /readyz, GET /metrics",
    "reader": """
        GET /v1/whoami, GET /v1/jobs, GET /v1/jobs/{id}, GET /v1/lineage/{name}, POST /v1/sql,
        GET /v1/refs, GET /v1/refs/{ref}/entries, GET /v1/refs/{ref}/log, GET /v1/refs/{ref}/diff,
        GET /v1/refs/{ref}/review, GET /v1/refs/{ref}/changes,
        GET /v1/models, GET /v1/models/{model}, POST /v1/chat/completions, GET /v1/corpora,
        POST /v1/search, POST /v1/ask, POST /v1/answers/{id}/feedback,
        POST CORPUS/search, POST CORPUS/ask, GET CORPUS/documents, GET CORPUS/documents/{path},
        GET CORPUS/text/{path}, GET CORPUS/readers/{path},
        GET CORPUS/browse, GET CORPUS/changes/{path},
        GET /v1/files/{name}, GET /v1/files/{name}/content/{path}, GET /v1/files/{name}/urls/{path},
        filesets.root, GET /v1/tables/{name}, GET /v1/views/{name}, GET /v1/datasets/{name},
        GET /v1/datasets/{name}/samples, GET /v1/datasets/{name}/sample,
        GET /v1/datasets/{name}/content, GET /v1/datasets/{name}/thumbnail,
        GET /iceberg/v1/config, GET ICEBERG/namespaces, GET NAMESPACE, HEAD NAMESPACE,
        GET NAMESPACE/tables, GET TABLE, HEAD TABLE, GET TABLE/credentials, POST TABLE/metrics,
        GET NAMESPACE/views, GET VIEW, HEAD VIEW,
        catalog.log, catalog.ref, catalog.refs, catalog.resolve, catalog.state, catalog.pin,
        catalog.unpin, directory.whoami, jobs.get, jobs.recent, history.diff, vendor.read,
        corpora.describe, corpora.document, corpora.documents, corpora.original, corpora.text,
        corpora.who, lineage.documents, lineage.of, lineage.trace, models.all, models.get,
        models.read
    """,
    "writer": """
        POST /v1/refs, POST /v1/refs/{ref}/merge, DELETE /v1/refs/{ref},
        POST /v1/refs/{ref}/preview,
        PUT CORPUS/documents/{path}, DELETE CORPUS/documents/{path}, PUT CORPUS/uploads/{batch},
        POST CORPUS/remove, GET /v1/principals,
        PUT /v1/files/{name}/content/{path}, DELETE /v1/files/{name}/content/{path},
        POST /v1/files/{name}/parts, POST /v1/files/{name}/commit,
        POST /v1/datasets/{name}/relabel,
        filesets.begin, filesets.derive, filesets.sign,
        POST ICEBERG/namespaces, DELETE NAMESPACE, POST NAMESPACE/properties, POST NAMESPACE/tables,
        POST TABLE, DELETE TABLE, POST ICEBERG/tables/rename, POST ICEBERG/transactions/commit,
        POST NAMESPACE/views, POST VIEW, DELETE VIEW, POST ICEBERG/views/rename,
        catalog.commit, catalog.create_ref, catalog.delete_ref, catalog.reserve_field_ids,
        history.merge, history.revert, vendor.write, vendor.renew, vendor.discard, corpora.remove,
        uploads.discard, uploads.known, uploads.sync, uploads.turn,
        lineage.forget, recorder.add, recorder.checkpointed, recorder.record,
        texts.passages, texts.texts,
        models.begin, models.delete, models.finish, models.unfinished, models.write
    """,
    "admin": """
        GET /v1/audit, POST CORPUS/approve, POST CORPUS/reject,
        filesets.erase,
        GET /v1/sources, POST /v1/sources, POST /v1/sources/{id}/refresh, DELETE /v1/sources/{id},
        sources.add, sources.list, sources.refresh, sources.remove,
        GET /v1/questions, GET /v1/questions.csv, GET /v1/access, GET /v1/access/corpora/{corpus},
        GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{id}, GET /v1/grants, POST /v1/grants,
        DELETE /v1/grants/{scope}/{name}/{principal}, POST /v1/grants/{scope}/{name}/reset,
        POST CORPUS/readers, catalog.protect, directory.audit,
        directory.create_token, directory.revoke_token, directory.tokens, directory.grant,
        directory.grants, directory.reset_grants, directory.revoke, upkeep.expire, upkeep.fsck,
        upkeep.gc, corpora.allow, corpora.approve, corpora.auto_approve, corpora.location,
        corpora.reject, corpora.set_threshold, uploads.rebuild
    """,
}
VALUES = {
    "corpus": "docs",
    "model": "docs",
    "name": "docs",
    "path": "leave.txt",
    "glob": "leave.txt",
    "ref": "main",
    "branch": "side",
    "prefix": "main",
    "source": "main",
    "against": "main",
    "into": "side",
    "commit": "main",
    "namespace": "default",
    "table": "t",
    "renamed": "old",
    "query": "select 1",
    "principal": "everyone",
    "labels": {"a": "b"},
}


def test_each_route_lets_in_exactly_its_roles(server):
    for name in ("old", "t"):
        server.lake.branch().import_table(name, pa.table({"n": [1]}))
    corpus.write(server.lake, {"leave.txt": "Parental leave is 18 weeks."})
    server.lake.create_branch("side")
    table = {
        "kind": "table",
        "name": "t",
        "id": server.lake._catalog.state("main").get("table", "t").id,
    }
    clients = {role: server.client(role, role) for role in ROLES}
    routes = Routes(clients["admin"])

    def own_body(route, caller):
        if route.endswith("vendor/renew") and caller in ("writer", "admin"):
            return {
                "prefix": clients[caller].post("/v1/rpc/vendor/write", json=table).json()["prefix"]
            }
        return {
            "POST /v1/rpc/vendor/read": {"kind": "table", "id": table["id"]},
            "POST /v1/rpc/vendor/write": table,
            "POST /v1/rpc/vendor/discard": {"run": "x", "prefix": "runs/x/1/"},
            "POST /v1/rpc/history/revert": {"branch": "main", "commit": "nowhere"},
        }.get(route)

    def lets_in(route, caller):
        url, client = server.url + url_of(route, VALUES), clients.get(caller, httpx)
        body = own_body(route, caller) or routes.body(route, VALUES)
        reply = client.request(route.split()[0], url, json=body, params={"subject": "ada"})
        assert reply.status_code < 500, route
        return reply.status_code not in (401, 403)

    # Deletions come last, so that the other routes find something to act on.
    listed = sorted(routes.names, key=lambda route: bool(re.search("DELETE|remove|revert", route)))
    assert {
        route: tuple(caller for caller in CALLERS if lets_in(route, caller)) for route in listed
    } == {
        spelled_out(route.strip()): CALLERS[CALLERS.index(least) :]
        for least, text in LEAST.items()
        for route in text.split(",")
    }
