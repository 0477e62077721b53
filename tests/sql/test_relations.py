"""AT, table functions, information_schema and EXPLAIN, on each way of running a query."""

import hashlib
import json
from decimal import Decimal

import pyarrow as pa
import pytest

import corrie
from corrie.ref import checkout_of
from corrie.views.edits import create_view
from support import corpus
from support.service import serving


@pytest.fixture(scope="module")
def server(new_lake):
    with new_lake() as lake, serving(lake) as service:
        main = lake.branch()
        main.import_table("trips", pa.table({"id": [1, 2], "fare": [Decimal("1.50"), None]}))
        main.import_table("sales.orders", pa.table({"id": [10]}))
        main.import_table("hr.pay", pa.table({"salary": [777]}))
        main.pack("pets", pa.table({"data": [b"ab", b"cde"], "is": ["cat", "dog"]}), label="is")
        main.pack("ages", pa.table({"data": [b"a"], "age": [2.5]}), label="age")
        main.pack("plain", pa.table({"data": [b"a"]}))
        corpus.write(lake, {"leave.txt": "Parental leave is 18 weeks."}, metadata={"team": "hr"})
        corpus.write(lake, {"pay.txt": "Leave is paid."}, readers=("group:hr",), source="other")
        create_view(checkout_of(main), "paths", "select path from documents('docs')")
        create_view(checkout_of(main), "sales.ids", "select sales.orders.id from sales.orders")
        main.files("raw").put({"leave.txt": b"18 weeks"}, metadata={"from": "hr"})
        main.tag("v1")
        main.import_table("trips", pa.table({"id": [3]}), mode="append")
        main.import_table("sales.orders", pa.table({"id": [11]}), mode="append")
        corpus.write(lake, {"new.txt": "Laptops are replaced."}, source="third")
        lake.access.grant("namespace", "hr", "group:hr")
        lake.access.grant("dataset", "plain", "group:hr")
        yield service


@pytest.fixture(scope="module", params=["on the client", "on the server"])
def sql(request, server):
    """A reader's queries, as lists of rows."""
    ref, client = server.connect().ref(), server.client()

    def run(query, params=None):
        if request.param == "on the client":
            rows = ref.sql(query, params)
        else:
            headers = {"Accept": "application/vnd.apache.arrow.stream"}
            reply = client.post("/v1/sql", json={"query": query, "params": params}, headers=headers)
            if reply.is_error:
                raise corrie.errors.named(reply.json()["error"])(reply.json()["detail"])
            rows = pa.ipc.open_stream(reply.content).read_all()
        return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))

    return run


@pytest.mark.parametrize(
    ("query", "params", "rows"),
    [
        ("select id from trips except select id from trips at (version => 'v1')", None, [(3,)]),
        ("select 'é',\u00a0max(trips.id) from\u00a0Trips AT(VERSION=>'v1')--", None, [("é", 2)]),
        ("select max(a) from trips as t(a) at (version => 'v' || (1))", None, [(2,)]),
        ('select max(t.id) from t: "default".trips at (version => $r)', {"r": "v1"}, [(2,)]),
        ("select ?, id from trips at (version => ?) where id > ?", ["x", "v1", 1], [("x", 2)]),
        ("select $1, max(id) from trips at (version => $1)", ["v1"], [("v1", 2)]),
        ("select sales.orders.id from sales.orders at (version => 'v1')", None, [(10,)]),
        ("from sales.ids at (version => 'v1')", None, [(10,)]),
        ("select max(corrie.main.trips.id) from corrie.main.trips", None, [(3,)]),
        ("select max(trips.id) from main.trips", None, [(3,)]),
        ("from paths order by 1", None, [("leave.txt",), ("new.txt",)]),
        ("from paths at (version => 'v1')", None, [("leave.txt",)]),
        (
            "select type, size, status, metadata->>'team' from documents(?) where path < 'm'",
            ["docs"],
            [("txt", 27, "approved", "hr")],
        ),
        (
            """select s.path, text, score > 0, page, id from trips, documents('docs') d
            join search('docs', $q, k := 1 + 4, mode => 'keyword', rerank := false) s using (path)
            where id = $id""",
            {"q": "leave", "id": 1},
            [("leave.txt", "Parental leave is 18 weeks.", True, None, 1)],
        ),
        (
            "select path from search('docs', 'leave', rerank := false, filter := {path: 'n*'})",
            None,
            [("new.txt",)],
        ),
        ("select label, size from samples('pets') order by 1", None, [("cat", 2), ("dog", 3)]),
        (
            """select files.size, left(sha256, 4), files.metadata->>'from', files.modified < now()
            from files('raw') join documents('docs') using (path)""",
            None,
            [(8, hashlib.sha256(b"18 weeks").hexdigest()[:4], "hr", True)],
        ),
        ("select samples.label from samples('ages')", None, [(2.5,)]),
        (
            "select table_schema, table_name, table_type from information_schema.tables",
            None,
            [
                ("default", "paths", "VIEW"),
                ("default", "trips", "BASE TABLE"),
                ("sales", "ids", "VIEW"),
                ("sales", "orders", "BASE TABLE"),
            ],
        ),
        ("from information_schema.schemata", None, [("corrie", "default"), ("corrie", "sales")]),
        (
            """select column_name, ordinal_position, data_type from information_schema.columns
            where table_name = ? and table_schema = current_schema()""",
            ["paths"],
            [("path", 1, "VARCHAR")],
        ),
        (
            """select table_name, numeric_scale from corrie.INFORMATION_SCHEMA.Columns
            where column_name in ('fare', 'salary') or table_name = 'orders'""",
            None,
            [("trips", 2), ("orders", None)],
        ),
        (
            "select view_definition from information_schema.views where table_name = 'paths'",
            None,
            [("select path from documents('docs')",)],
        ),
        ("select count(*) from (describe information_schema.views)", None, [(4,)]),
        ("select count(*) from (table information_schema.views)", None, [(2,)]),
    ],
)
def test_a_query_reaches_everything_that_its_caller_may_read(sql, query, params, rows):
    assert sql(query, params) == rows


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from hr.pay at (version => 'v1')", "no table 'hr.pay'"),
        ("from trips at (version => 'v2')", "'v2'"),
        ("from trips at (version => 1)", "takes a branch"),
        ("from samples('plain')", "no dataset 'plain'"),
        ("from documents('wiki')", "no corpus 'wiki'"),
        ("from documents(7)", "starts with a name"),
        ("from search('docs')", r"Write search\(corpus, query, k := 10, mode := 'hybrid'"),
        ("from search('docs', 'leave', k := 0)", "k is 0"),
        ("from trips, search('docs', id::text)", "takes constants"),
        ("from search('docs', (select min(id)::text from trips))", "takes constants"),
        ("from information_schema.routines", "It has schemata, tables"),
        ("explain from hr.pay", "no table 'hr.pay'"),
    ],
)
def test_what_is_closed_or_mistyped_is_refused_with_its_cause(sql, query, cause):
    with pytest.raises(corrie.CorrieError, match=cause):
        sql(query)


def test_explain_shows_the_plan_and_the_files_but_no_path(sql, server):
    query = "explain select sum(id) from trips, paths, search('docs', 'unasked') where id > ?"
    plan = "\n".join(line for (line,) in sql(query, [2]))
    assert "UNGROUPED_AGGREGATE" in plan
    assert "trips: reads 1 of 2 files" in plan
    assert "/" not in plan
    assert "unasked" not in json.dumps([event.detail for event in server.lake.access.audit()])


def test_a_member_sees_more_and_no_document_stays_on_disk(server):
    member = server.connect("hal", groups=["hr"])
    query = "select text from search('docs', 'paid', mode := 'keyword', rerank := false)"
    assert member.ref().sql(query)["text"].to_pylist() == ["Leave is paid."]
    reply = server.client("hal", groups=["hr"]).post("/v1/sql", json={"query": query})
    assert reply.json()["rows"] == [["Leave is paid."]]
    assert member.ref().sql("select label from samples('plain')")["label"].to_pylist() == [None]
    searches = server.lake.access.audit(subject="hal", action="search")
    assert [event.detail["query"] for event in searches] == ["paid", "paid"]
    for lake in (member, server.lake):
        assert list(lake._connection.settings.cache_dir.rglob("rows-*")) == []
