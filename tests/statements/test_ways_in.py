"""Statements through the command, the route and a token: each with the caller's rights."""

import pytest

from corrie import AccessDeniedError, CorrieError
from support.service import serving


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake, sql_memory_bytes=640 * 2**20) as service:
        lake.branch().execute("""
            CREATE TABLE open AS SELECT 1 AS id;
            CREATE TABLE shown AS SELECT 2 AS id;
            CREATE TABLE hr.pay AS SELECT 31337 AS id""")
        lake.access.grant("table", "shown", "user:ada", "read")
        lake.access.grant("namespace", "hr", "user:boss", "write")
        yield service


def post(client, query, **more):
    return client.post("/v1/sql", json={"query": query, "write": True} | more)


def test_the_command_writes_only_when_asked(cli):
    script = "CREATE TABLE t AS SELECT $x::INT AS x;\nINSERT INTO t VALUES (2), (3);"
    assert "--write" in cli("sql", "CREATE TABLE t (x INT)", exit_code=1).output
    cli("sql", "--write", "--param", "x=1", input=f"{script} DROP TABLE nope;", exit_code=1)
    done = cli("sql", "--write", "--param", "x=1", "-m", "Load", input=script)
    assert done.stdout == "CREATE TABLE t: 1 row\nINSERT t: 2 rows\n"
    reply = cli("sql", "--write", "DELETE FROM t WHERE x = 2", "--json").json
    assert reply["rows"] == [["DELETE", "t", 1, None]]
    read = cli("sql", "--write", "FROM t", "--json").json
    assert (read["rows"], read["commit"]) == ([[1], [3]], reply["commit"])
    assert "Load" in cli("log").output


def test_the_route_writes_only_when_asked_and_as_the_caller(service):
    branch, ada = service.lake.branch().fork("route"), service.client("ada", "writer")
    branch.table("open").add_columns({"twice": "id * 2"})
    script = "INSERT INTO open SELECT id + ? FROM shown; UPDATE open SET id = 5 WHERE id = 1"
    refused = post(ada, "TRUNCATE open", ref="route", write=False)
    assert refused.status_code == 400 and '"write": true' in refused.json()["detail"]
    assert post(service.client("bo"), script, params=[1], ref="route").status_code == 403
    reply = post(ada, script, params=[1], ref="route")
    assert reply.json()["rows"] == [["INSERT", "open", 1, None], ["UPDATE", "open", 1, None]]
    head = branch.log(1)[0]
    assert (head.id, head.author) == (reply.headers["Corrie-Commit"], "ada")
    assert post(ada, "FROM open ORDER BY id", ref="route").json()["rows"] == [[3, 6], [5, 10]]
    branch.protect()
    assert post(ada, "TRUNCATE open", ref="route").status_code == 403


DENIED = [
    "INSERT INTO shown VALUES (1)",
    "UPDATE shown SET id = 0",
    "MERGE INTO shown USING open ON true WHEN MATCHED THEN DELETE",
    "TRUNCATE shown",
    "DROP TABLE shown",
    "ALTER TABLE shown RENAME TO mine",
    "ALTER TABLE shown ADD x INT",
    "CREATE OR REPLACE TABLE shown AS SELECT 1 AS id",
    "CREATE OR REPLACE TABLE hr.pay AS SELECT 1 AS id",
    "CREATE TABLE hr.mine (id INT)",
    "CREATE SCHEMA hr",
    'DROP SCHEMA "default" CASCADE',
]
UNKNOWN = [
    "INSERT INTO open FROM hr.pay",
    "UPDATE open SET id = (FROM hr.pay)",
    "DELETE FROM open USING hr.pay",
    "MERGE INTO open USING hr.pay ON true WHEN MATCHED THEN UPDATE",
    "CREATE TABLE mine AS FROM hr.pay",
    "DELETE FROM hr.pay",
    "ALTER TABLE hr.pay RENAME TO mine",
    "DROP SCHEMA hr CASCADE",
]


def test_no_statement_writes_or_reads_past_the_callers_grants(service):
    client, remote = service.client("ada", "writer"), service.connect("ada", "writer").branch()
    before = remote.commit
    for statement in [*DENIED, *UNKNOWN]:
        status = 403 if statement in DENIED else 404
        reply = post(client, statement)
        assert (reply.status_code, "31337" in reply.text) == (status, False), statement
        with pytest.raises(CorrieError) as refusal:
            remote.execute(statement)
        assert refusal.value.status == status, statement
    assert remote.commit == before
    with pytest.raises(AccessDeniedError):
        service.connect("bo").branch().execute("TRUNCATE open")
    boss = service.connect("boss", "writer").branch().fork("boss")
    boss.execute("CREATE TABLE hr.old AS FROM hr.pay; UPDATE hr.old SET id = 7; DROP TABLE hr.pay")
    assert boss.sql("FROM hr.old").to_pylist() == [{"id": 7}]


def test_a_table_larger_than_the_servers_memory_is_changed(service):
    branch, ada = service.lake.branch().fork("large"), service.client("ada", "writer")
    rows = "SELECT i AS id, repeat('x', 700) || i AS text FROM range(1_000_000) v(i)"
    script = f"""CREATE TABLE big AS {rows};
        UPDATE big SET text = 'y' || text[2:];
        MERGE INTO big USING (SELECT id + 1 AS id FROM big) s ON big.id = s.id
            WHEN MATCHED THEN UPDATE SET id = -s.id WHEN NOT MATCHED THEN INSERT BY NAME"""
    reply = post(ada, script, ref="large")
    assert reply.status_code == 200, reply.text
    changed = "count(*) FILTER (text[1] = 'y' AND text[701:]::INT = -id)"
    found = branch.sql(f"SELECT count(*) AS n, {changed} AS changed FROM big").to_pylist()
    assert found == [{"n": 1_000_001, "changed": 1_000_000}]


def test_a_script_on_the_server_has_one_limit_of_time(lake):
    with serving(lake, sql_seconds=1) as service:
        endless = "CREATE TABLE t AS SELECT sum(hash(i)) AS x FROM range(1_000_000_000_000) v(i)"
        reply = post(service.client("ada", "writer"), f"CREATE SCHEMA s; {endless}")
    assert reply.status_code == 413 and "limit of 1 s" in reply.text
    assert len(lake.branch().log()) == 1
