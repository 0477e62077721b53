"""/mcp under the service's own rules, and `corrie mcp`."""

import json
import os
import subprocess
import sys
from itertools import cycle

import httpx
import pytest
from click.testing import CliRunner
from mcp import MCPError
from prometheus_client import REGISTRY

from corrie_services.api import limits
from corrie_services.cli import main
from corrie_services.mcp import tables
from support import agent
from support.commands import BIN, wait_for
from support.service import serving

ENDLESS = "select sum(hash(n)) from range(1000000000000000) t(n)"
ACCEPT = {"Accept": "application/json, text/event-stream"}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def counted(route, status):
    labels = {"route": route, "status": str(status)}
    return REGISTRY.get_sample_value("corrie_requests_total", labels) or 0


@pytest.fixture(scope="module")
def replica(service):
    with serving(service.lake, requests_per_second=20) as other:
        yield other


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_replicas_take_turns_behind_a_proxy_with_another_name(service, replica, mode):
    ports = cycle(httpx.URL(each.url).port for each in (service, replica))

    async def balance(sent):
        sent.url = sent.url.copy_with(port=next(ports))

    headers = {"Host": "lake.example.com", "Origin": "https://lake.example.com"}
    hooks = {"request": [balance]}
    with agent.over_http(service.url, service.token(), headers, mode, event_hooks=hooks) as tools:
        assert "sql" in tools.tools()
        for _ in range(2):
            assert tools("list_tables")["tables"] == ["paid", "trips"]


def test_revoked_token_stops_at_once_and_the_client_shows_why(service):
    issued = service.lake.access.create_token("gone", "reader")
    with agent.over_http(service.url, issued.token) as tools:
        tools("list_tables")
        service.lake.access.revoke_token(issued.id)
        with pytest.raises(MCPError, match="revoked"):
            tools("list_tables")


def test_rate_size_and_throttle_are_those_of_rest(service, replica, reader, monkeypatch):
    client, ping = replica.client("eager"), request(1, "ping")
    wait_for(lambda: 429 in [client.post("/mcp", json=ping).status_code for _ in range(41)])
    large = service.client().post("/mcp", content=b" " * (limits.JSON_BODY_BYTES + 1))
    assert (large.status_code, "16 MiB" in large.json()["error"]["message"]) == (413, True)
    monkeypatch.setattr(limits, "_MOST_WAITING", 0)
    assert "Try again shortly" in reader.refusal("search", query="leave")
    assert "Try again shortly" in reader.refusal("ask", question="How long is leave?")
    assert reader("list_tables")["tables"]


def test_the_address_may_end_in_a_slash(service):
    ping = {"json": request(1, "ping"), "headers": ACCEPT}
    assert service.client().post("/mcp/", **ping).json()["result"] == {}
    refused = httpx.post(f"{service.url}/mcp/", **ping)
    assert (refused.status_code, refused.json()["jsonrpc"]) == (401, "2.0")


def test_what_is_not_a_call_gets_the_protocols_own_errors(service):
    client, headers = service.client(), ACCEPT | {"Content-Type": "application/json"}
    for body in (b"", b"{", b"[" * 100_000, b"\xff"):
        reply = client.post("/mcp", content=body, headers=headers)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32700)
    assert client.get("/mcp", headers=ACCEPT).status_code == 405


def test_calls_are_audited_and_counted_by_tool_and_outcome(service, monkeypatch):
    outcomes = ("/mcp/search", 200), ("/mcp/read_document", 404), ("/mcp/list_tables", 500)
    expected = [counted(*outcome) + 1 for outcome in outcomes]
    monkeypatch.setattr(tables.ListTables, "run", lambda *_: {}["a secret of the server"])
    with agent.over_http(service.url, service.token("audited")) as tools:
        tools("search", query="laptops")
        tools("read_document", corpus="docs", path="leave.txt")
        tools.refusal("read_document", corpus="docs", path="nowhere.txt")
        assert tools.refusal("list_tables") == "The server failed. Its log has the cause."
    wait_for(lambda: [counted(*outcome) for outcome in outcomes] == expected, 20)
    events = service.lake.access.audit("audited")
    assert [event.action for event in events] == ["docs.read", "search"]


def test_closing_the_connection_ends_the_query(service):
    call = request(1, "tools/call", name="sql", arguments={"query": ENDLESS})
    before = counted("/mcp/sql", 408)
    with pytest.raises(httpx.ReadTimeout):
        service.client().post("/mcp", json=call, headers=ACCEPT, timeout=0.5)
    wait_for(lambda: counted("/mcp/sql", 408) > before, 30)
    assert not service.slots.running


def test_stdio_with_a_token_has_its_rights_and_passes_a_cancel_on(service):
    # The owner's keys are in reach, and must not be used.
    with agent.over_stdio(service.lake.env | service.env("rae"), "legacy") as tools:
        assert "write" not in tools.tools()
        assert tools("sql", query="select count(*) from paid")["rows"] == [[2]]
        assert "rae (reader) may not" in tools.refusal("create_branch", branch="x")
        call = tools.portal.start_task_soon(tools.client.call_tool, "sql", {"query": ENDLESS})
        wait_for(lambda: service.slots.running)
        call.cancel()
        wait_for(lambda: not service.slots.running, 30)


@pytest.mark.parametrize("path", ["", "/mcp"])
def test_stdio_with_a_wrong_token_ends_with_the_cause(service, path):
    env = {"CORRIE_URL": service.url + path, "CORRIE_TOKEN": "corrie_wrong"}
    result = CliRunner().invoke(main, ["mcp"], env=env)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "The token is unknown" in result.stderr


def test_stdio_of_the_owner_keeps_the_limits_and_prints_only_protocol(service):
    hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    on_main = {"branch": "main", "statements": "delete from trips", "message": "x"}
    sent = [
        request(0, "initialize", protocolVersion="2025-06-18", **hello),
        request(1, "tools/call", name="search", arguments={"query": "parental leave"}),
        request(2, "tools/call", name="write", arguments=on_main),
        request(3, "tools/call", name="sql", arguments={"query": ENDLESS}),
    ]
    env, pipe = os.environ | service.lake.env | {"CORRIE_SQL_SECONDS": "1"}, subprocess.PIPE
    with subprocess.Popen([BIN / "corrie", "mcp"], env=env, stdin=pipe, stdout=pipe) as program:
        replies = []
        for message in sent:
            program.stdin.write(json.dumps(message).encode() + b"\n")
            program.stdin.flush()
            replies.append(json.loads(program.stdout.readline())["result"])
        assert program.communicate(timeout=60)[0] == b""
    assert program.returncode == 0
    found, refused, ended = (reply["content"][0]["text"] for reply in replies[1:])
    assert "18 weeks" in found and "may not write to 'main'" in refused
    assert "limit of 1 s" in ended


def test_neither_the_command_nor_the_service_imports_the_sdk_until_it_is_used():
    start = "import sys, corrie_services.cli, corrie_services.api.routes.mcp"
    subprocess.run([sys.executable, "-c", f"{start}; sys.exit('mcp' in sys.modules)"], check=True)
