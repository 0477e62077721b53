"""Role by tool, and where an agent may write. What a caller then sees is in test_leaks.py."""

from contextlib import ExitStack

import httpx
import pytest

from corrie.access.policy import may_agent_write
from corrie.access.principal import ROLES, Principal
from support import agent
from support.service import serving

READING = {
    "search": {"query": "leave"},
    "ask": {"question": "How long is leave?"},
    "read_document": {"corpus": "docs", "path": "leave.txt"},
    "list_corpora": {},
    "list_tables": {},
    "describe_table": {"table": "t"},
    "sql": {"query": "from t"},
}
WRITING = {
    "create_branch": {"branch": "agent/ROLE-new"},
    "write": {"branch": "agent/ROLE-new", "statements": "delete from t", "message": "x"},
}


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake) as service, ExitStack() as stack:
        lake.branch().execute("create table t as select 1 as n; create table pay as select 2 as n")
        lake.access.grant("table", "pay", "group:hr", "read")
        service.agents = {
            role: stack.enter_context(agent.over_http(service.url, service.token(role, role)))
            for role in ROLES
        }
        yield service


def heads(lake):
    return {ref.name: ref.commit for ref in lake.refs()}


def test_nothing_answers_without_a_token(service):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for method in ("POST", "GET", "DELETE"):
        reply = httpx.request(method, f"{service.url}/mcp", json=call)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("role", ROLES)
def test_each_role_is_offered_exactly_the_tools_that_it_may_call(service, role):
    tools = service.agents[role]
    expected = {*READING, *(WRITING if role != "reader" else ())}

    def lets_in(name, arguments):
        given = {key: value.replace("ROLE", role) for key, value in arguments.items()}
        return "may not" not in tools.result(name, **given).content[0].text

    assert {name for name, given in (READING | WRITING).items() if lets_in(name, given)} == expected
    hints = {name: tool.annotations.read_only_hint for name, tool in tools.tools().items()}
    assert hints == {name: name in READING for name in expected}


@pytest.mark.parametrize("role", ["writer", "admin"])
def test_agent_writes_to_no_ref_but_its_own_branch_however_it_is_spelt(service, role):
    lake, tools, person = service.lake, service.agents[role], service.connect(role, role)
    own = tools("create_branch", branch=f"{role}-own")["branch"]
    others = [
        person.create_branch(f"{role}-by-hand").name,
        person.create_tag(f"agent/{role}-tag").name,
        lake.create_branch(f"agent/not-{role}s").name,
    ]
    before, commit = heads(lake), lake.ref().commit
    spellings = ["main", "MAIN", " main", "main@2999-01-01", "refs/heads/main", "agent/../main"]
    for ref in [*spellings, "", commit, commit[:12], f"{own}@2999-01-01", f"{own}/", *others]:
        refusal = tools.refusal("write", branch=ref, statements="delete from t", message="x")
        assert "may not write" in refusal and own in refusal
    for script in ("delete from t", "select 1; drop table t", "explain analyze delete from t"):
        tools.refusal("sql", query=script)
        tools.refusal("sql", query=script, ref=own)
    assert heads(lake) == before


def test_no_statement_on_an_agents_branch_reaches_main(service):
    lake, tools = service.lake, service.agents["admin"]
    assert tools("create_branch", branch="main")["branch"] == "agent/main"
    before, write = heads(lake), {"branch": "agent/main", "message": "x"}
    for script in (
        "delete from t at (version => 'main')",
        "update t at (version => 'main') set n = 0",
        'insert into "t@main" values (0)',
        "use main; delete from t",
        "commit; delete from t",
        "attach 'main' as other; delete from other.t",
    ):
        tools.refusal("write", statements=script, **write)
    # `main` is also DuckDB's name for the default schema.
    tools("write", statements="delete from main.t; drop table corrie.main.pay", **write)
    after = heads(lake)
    assert [ref for ref in after if after[ref] != before[ref]] == ["agent/main"]
    assert lake.ref().sql("select n from t union all from pay").num_rows == 2


def test_agent_cannot_close_a_table_on_main_by_renaming_it_on_its_branch(service):
    tools, reader = service.agents["admin"], service.agents["reader"]
    write = {"branch": tools("create_branch", branch="renamed")["branch"], "message": "x"}
    script = "drop table pay; alter table t rename to pay; insert into pay values (3)"
    assert "may not rename" in tools.refusal("write", statements=script, **write)
    tools("write", statements="alter table t rename column n to m", **write)
    assert reader("sql", query="select n from t")["rows"] == [[1]]


def test_grants_and_protection_hold_on_an_agents_branch(service):
    tools = service.agents["writer"]
    write = {"branch": tools("create_branch", branch="granted")["branch"], "message": "x"}
    assert "no table 'pay'" in tools.refusal("write", statements="insert into t from pay", **write)
    service.lake.branch(write["branch"]).protect()
    assert "protected" in tools.refusal("write", statements="delete from t", **write)


def test_agent_of_a_caller_who_is_no_longer_a_writer_loses_its_branches():
    assert may_agent_write(Principal("ada", "writer"), "agent/x", "ada")
    assert not may_agent_write(Principal("ada", "reader"), "agent/x", "ada")
