"""Flight SQL through the real clients: ADBC, polars and SQLAlchemy."""

import re
from datetime import date
from decimal import Decimal

import adbc_driver_flightsql.dbapi as adbc
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa

from corrie_services.flight import messages
from support.commands import ROOT
from support.flight import Client, connect, rows

EVERY_TYPE = """
    select true b, 1::int i, 9007199254740993 l, 1.5::float f, 'nan'::double d, 1.10 m, 'é' s,
        '\\xff'::blob y, date '2026-01-02' da, time '03:04:05' t, timestamp '2026-01-02 03:04' ts,
        timestamptz '2026-01-02 03:04:05+02' tz, uuid() u, [1, null] li, {a: [{b: 'c'}]} st,
        map {'k': 1} ma
"""


@pytest.fixture(scope="module")
def types(service):
    branch = service.lake.create_branch("types")
    branch.execute(f"create table every_type as {EVERY_TYPE}")
    return branch


@pytest.fixture
def branch(service, request):
    return service.lake.create_branch(request.node.originalname)


@pytest.fixture
def writer(service, branch):
    with connect(service.flight_url, service.token("wen", "writer"), branch.name) as connection:
        yield connection


@pytest.mark.parametrize(
    "query",
    [
        "from every_type",
        "from every_type where false",
        "select 1 a, 2 a, null n, (1, 'a'), [null], '{}'::json, sum(i) from every_type;",
        "select if(n % 2, 'x', 'y')::enum('x', 'y') e from range(40000) t(n)",
        "describe every_type",
        "show tables",
    ],
)
def test_a_result_is_the_one_that_the_library_gives(service, types, query):
    token = service.token("root", "admin")
    with connect(service.flight_url, token, "types") as connection, connection.cursor() as cursor:
        found, expected = cursor.execute(query).fetch_arrow_table(), types.sql(query)
    assert found.schema == expected.schema
    assert [repr(c.to_pylist()) for c in found] == [repr(c.to_pylist()) for c in expected]
    assert found.schema.metadata[b"commit"].decode() == types.commit


@pytest.mark.parametrize(
    ("query", "params", "expected"),
    [
        ("select id from trips where zone = ? and id > ?", ("a", 0), [(1,)]),
        (
            "select id from trips where id < $n and zone = $z",
            pa.record_batch({"z": ["b"], "n": [9]}),
            [(2,)],
        ),
        ("select id from trips where zone = ?", ("' or '1' = '1",), []),
        (
            "select $2, $1",
            (date(2026, 1, 2), Decimal("1.10")),
            [(Decimal("1.10"), date(2026, 1, 2))],
        ),
        ("select count(*) from trips at (version => ?) where fare > ?", ("v1", None), [(0,)]),
    ],
)
def test_parameters_are_values(reader, query, params, expected):
    assert rows(reader, query, params) == expected


def test_a_prepared_statement_tells_its_types_and_runs_again(reader):
    query = "select id from trips where zone = ? and fare > ? limit ?"
    with reader.cursor() as cursor:
        assert cursor.adbc_prepare(query).types == [pa.string(), pa.float64(), pa.int64()]
        assert cursor.execute(query, ("a", 2.0, 9)).fetchall() == [(1,)]
        assert cursor.execute(query, ("b", 2.0, 9)).fetchall() == [(2,)]
        assert cursor.adbc_execute_schema("select fare from trips").types == [pa.float64()]


@pytest.mark.parametrize(
    ("query", "params", "cause"),
    [
        ("selec 1", None, "syntax error"),
        ("select nope from trips", None, "nope"),
        ("select zone::int from trips", None, "convert"),
        ("from hr.pay", None, "no table"),
        ("from read_text('notes.txt')", None, "only the lake's tables"),
        ("select ?", None, "arameter"),
        ("select ?", (1, 2), "arameter"),
        ("select ?", pa.table({"a": [1, 2]}), "one row of parameters"),
        ("select ?", ("x" * 2**21,), "past the limit"),
        ("select error(repeat('𝄞', 9000))", None, "𝄞𝄞"),
        ("delete from trips", None, "writer"),
        (";", None, "statement|writer"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause_and_nothing_of_the_server(reader, query, params, cause):
    with pytest.raises(adbc.Error, match=cause) as caught:
        rows(reader, query, params)
    assert "Traceback" not in str(caught.value)


def test_statements_write_to_the_branch_in_the_header(service, branch, writer):
    before = len(branch.log())
    with writer.cursor() as cursor:
        cursor.executescript("create table t (n int, s varchar)")
        assert cursor.execute("insert into t values (?, ?)", (1, "a")).rowcount == 1
        cursor.executemany("insert into t values (?, ?)", [(2, "b"), (3, None)])
        assert cursor.rowcount == 2
        with pytest.raises(adbc.Error, match="Nothing was written"):
            cursor.executemany("insert into t (n) values (?)", [("4",), ("five",)])
    # Some drivers send a write as they do a query. It runs once, however often that is read.
    with Client(service.flight_url, service.token("wen", "writer"), branch.name) as client:
        info = client.info("delete from t where n = (select min(n) from t)")
        assert [client.get(info).read_all().to_pydict() for _ in range(2)] == [{"rows": [1]}] * 2
    assert rows(writer, "from t order by n") == [(2, "b"), (3, None)]
    assert [commit.author for commit in branch.log()[:-before]] == ["wen"] * 4
    assert "t" not in service.lake.ref("main").tables()


def test_listings_hold_what_the_caller_may_read(service, reader):
    def listed(connection, **filters):
        [catalog] = connection.adbc_get_objects(**filters).read_all().to_pylist()
        return {
            f"{schema['db_schema_name']}.{table['table_name']} {table['table_type']}": [
                f"{c['column_name']} {c['xdbc_type_name']}" for c in table["table_columns"]
            ]
            for schema in catalog["catalog_db_schemas"]
            for table in schema["db_schema_tables"]
        }

    assert listed(reader) == {
        "default.trips TABLE": ["id BIGINT", "zone VARCHAR", "fare DOUBLE"],
        "default.zones VIEW": ["zone VARCHAR"],
    }
    assert list(listed(reader, table_name_filter="t_i%")) == ["default.trips TABLE"]
    assert list(listed(reader, table_types_filter=["VIEW"])) == ["default.zones VIEW"]
    with connect(service.flight_url, service.token("hal", groups=["hr"])) as member:
        assert listed(member, db_schema_filter="hr") == {"hr.pay TABLE": ["salary INTEGER"]}
    assert reader.adbc_get_table_schema("trips").names == ["id", "zone", "fare"]
    assert reader.adbc_get_table_types() == ["TABLE", "VIEW"]
    assert reader.adbc_get_info()["vendor_name"] == "Corrie"


def test_what_jdbc_asks_on_connecting_is_answered(client):
    def ask(command):
        info = client.info(command)
        found = client.get(info).read_all()
        assert found.schema == info.schema
        return found.to_pylist()

    info = {row["info_name"]: row["value"] for row in ask(messages.CommandGetSqlInfo())}
    assert (info[0], info[3], info[8], info[504], info[508]) == ("Corrie", False, 0, '"', [])
    assert [row["type_name"] for row in ask(messages.CommandGetXdbcTypeInfo(data_type=8))] == [
        "DOUBLE"
    ]
    assert ask(messages.CommandGetTables(table_name_filter_pattern=r"t\_ips")) == []
    assert ask(messages.CommandGetDbSchemas(catalog="other")) == []
    assert ask(type("CommandGetPrimaryKeys", (), {"serialize": lambda _: b""})()) == []

    def prepared(query):
        request = messages.pack(messages.ActionCreatePreparedStatementRequest(query=query))
        [reply] = client.act("CreatePreparedStatement", request)
        kind = messages.ActionCreatePreparedStatementResult
        return messages.parse(kind, messages.unpack(reply)[1])

    query, write = prepared("select id from trips where id > ?"), prepared("drop table trips")
    assert pa.ipc.read_schema(pa.py_buffer(query.dataset_schema)).names == ["id"]
    assert (query.is_update, write.is_update, write.dataset_schema) == (False, True, b"")


def from_manual(heading, service):
    """Runs a client's example in the manual, and gives the names that it defines."""
    section = (ROOT / "docs/tools.md").read_text().partition(f"### {heading}\n")[2]
    code = re.search(r"```py\n(.*?)```", section, re.S)[1]
    names = {"token": service.token()}
    exec(code.replace("127.0.0.1:8815", service.flight_url.removeprefix("grpc://")), names)
    return names


def test_polars_reads_as_the_manual_says(service):
    frame = from_manual("ADBC and polars", service)["frame"]
    assert frame.sort("zone").equals(pl.DataFrame({"zone": ["a", "b"], "fare": [2.0, 4.0]}))


def test_sqlalchemy_reflects_a_table_and_draws_an_aggregate_as_the_manual_says(service):
    names = from_manual("SQLAlchemy", service)
    assert [(c.name, type(c.type)) for c in names["trips"].columns] == [
        ("id", sa.BigInteger),
        ("zone", sa.String),
        ("fare", sa.Float),
    ]
    assert sorted(names["totals"]) == [("a", 4.0), ("b", 4.0)]
    assert sa.inspect(names["engine"]).get_schema_names() == ["default"]
    names["engine"].dispose()
