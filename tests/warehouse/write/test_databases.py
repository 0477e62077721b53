"""Imports from PostgreSQL and SQLite."""

import sqlite3
import traceback
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa
import pytest

from corrie import Lake
from corrie.access.principal import Principal
from corrie.errors import AccessDeniedError, CorrieError, InvalidInputError, MergeConflictError
from corrie.formats import databases
from corrie.warehouse.iceberg.stored import find

WIDE = "9" * 40 + ".5"
# An expression, and the type and the value that it becomes.
POSTGRES = [
    ("1::int2", "int", 1),
    ("9223372036854775807", "long", 2**63 - 1),
    ("0.1::float8 + 0.2", "double", 0.1 + 0.2),
    ("(-1.50)::numeric(10,2)", "decimal(10, 2)", Decimal("-1.5")),
    ("null::numeric(10,2)", "decimal(10, 2)", None),
    ("1200::numeric(2,-2)", "decimal(4, 0)", Decimal(1200)),
    ("1e-20", "decimal(38, 20)", Decimal("1e-20")),
    ("12.5::money", "decimal(38, 9)", Decimal("12.5")),
    (WIDE, "string", WIDE),
    ("'NaN'::numeric", "string", "NaN"),
    ("array[1.5, null]", "list<decimal(38, 9)>", [Decimal("1.5"), None]),
    ("array['a', '007']", "list<string>", ["a", "007"]),
    ("'2026-01-02'::text", "string", "2026-01-02"),
    ("'2026-01-02'::date", "date", date(2026, 1, 2)),
    ("'03:04'::time", "time", time(3, 4)),
    ("'2026-01-02 03:00+02'::timestamptz", "timestamptz", datetime(2026, 1, 2, 1, tzinfo=UTC)),
    (f"'{uuid.UUID(int=1)}'::uuid", "uuid", uuid.UUID(int=1)),
    (f"array['{uuid.UUID(int=1)}']::uuid[]", "list<uuid>", [uuid.UUID(int=1)]),
    ("row(1, 'x')", "string", "(1,x)"),
    ("""'{"a":1}'::jsonb""", "string", '{"a": 1}'),
    ("'1 mon 2 days'::interval", "string", "1 mon 2 days"),
    ("'10.0.0.1/8'::inet", "string", "10.0.0.1/8"),
    ("int4range(1, 3)", "string", "[1,3)"),
    ("4000000000::oid", "long", 4_000_000_000),
    ("'\\x00ff'::bytea", "binary", b"\0\xff"),
]


@pytest.fixture
def main(lake):
    return lake.branch("main")


@pytest.fixture(scope="module")
def postgres(new_postgres_url):
    return new_postgres_url()


@pytest.fixture(params=["postgresql", "sqlite"])
def database(request, tmp_path):
    """A database's URL, and a function that runs a statement there."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/a b?.db"
        connection = sqlite3.connect(tmp_path / "a b?.db", isolation_level=None)
    else:
        url = request.getfixturevalue("new_postgres_url")()
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        yield url, connection.execute


def test_postgres_types_keep_their_values(main, postgres):
    columns = ", ".join(f"{sql} as v{n}" for n, (sql, _, _) in enumerate(POSTGRES))
    main.import_table("t", postgres, query=f"select {columns} -- all of them")
    [row] = main.table("t").to_arrow().to_pylist()
    types = main.table("t").info().columns.values()
    assert [*zip(types, row.values(), strict=True)] == [case[1:] for case in POSTGRES]

    main.import_table("none", postgres, query="select 1.5 as a, 1::int8 as b where false;")
    assert main.table("none").info().columns == {"a": "decimal(38, 9)", "b": "long"}


def test_postgres_values_and_statements_that_would_do_harm_are_refused(main, postgres):
    with psycopg.connect(postgres, autocommit=True) as sql:
        sql.execute("create sequence s")
    for value, cause in [
        ("'infinity'::date", "'v' holds infinity"),
        ("array['-infinity']::timestamp[]", "'v' holds -infinity"),
        ("'24:00'::time", "'v' holds 24:00"),
        ("array[[1], [2]]", "several dimensions"),
        ("'NaN'::numeric(5,2)", "'v' holds 'NaN'"),
        ("nextval('s')", "read-only transaction"),
        ("missing", 'column "missing" does not exist'),
        ("(select 1 / (200000 - n)) from generate_series(1, 200000) n --", "division by zero"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            main.import_table("t", postgres, query=f"select {value} as v")
    assert main.tables() == []


def test_a_large_result_comes_in_batches(database):
    url, _ = database
    numbers = "with recursive s(n) as (select 1 union all select n + 1 from s where n < 20000)"
    batches = list(databases.query(url, f"{numbers} select n, '{'x' * 1000}' as t from s", None))
    assert sum(map(len, batches)) == 20_000
    assert max(batch.nbytes for batch in batches) < 8 << 20


def test_no_password_is_stored_or_shown(lake, main, cli, postgres):
    password = urlsplit(postgres).password
    place = postgres.rpartition("@")[2]
    options = ("--query", "select 1 as id", "--cursor", "id", "--mode", "append", "--json")
    shown = [cli("table", "import", "t", postgres, *options).output]
    shown.append(cli("log", "--json").output)
    store = lake._connection.storage.root
    shown += [str(store.get(store.key(main.table("t").metadata_location)))]
    shown += [str(rows) for rows in find(main._checkout, "t").taken.scan()]
    assert place in shown[-1]
    for url in (
        f"postgresql://corrie:{password}x@{place}",
        f"postgresql://corrie@{place}?password={password}x",
        f"postgresql://corrie:%zz{password}@{place}",
        f"postgresql://corrie:a@{password}@{place}",
        f"postgresql://corrie:a/{password}@{place}",
        f"postgresql://corrie:a?{password}@{place}",
        f"mysql://corrie:{password}@{place}",
        f"jdbc:postgresql://{place}?password=a@{password}",
    ):
        for query in ("select 1", None):
            with pytest.raises(CorrieError) as caught:
                main.import_table("other", url, query=query)
            shown += traceback.format_exception(caught.value)
    assert password not in "".join(shown)


def test_the_server_reads_no_database_for_a_writer(lake, server, postgres):
    served = Lake(lake._connection.acting_as(Principal("ada", "writer")))
    with pytest.raises(AccessDeniedError, match="read a database"):
        served.branch("main").import_table("t", postgres, query="select 1")
    own_machine = server.connect("ada", "writer").branch("main")
    assert own_machine.import_table("t", postgres, query="select 1 as n").rows == 1


def test_a_cursor_takes_each_row_once_even_at_its_own_value(main, database):
    url, run = database
    run("create table t (id integer, changed timestamp, note text)")

    def insert(*rows):
        for id, day in rows:
            changed = f"'2026-01-0{day} 10:00:00.5'" if day else "null"
            run(f"insert into t values ({id}, {changed}, 'it''s')")

    def load(branch):
        query = "select * from t"
        return branch.import_table("t", url, query=query, cursor="Changed", mode="append")

    assert load(main).rows == 0
    main.drop_table("t")
    insert((1, 1), (2, 5), (3, None))
    assert load(main).rows == 3
    before = main.commit
    assert (load(main).rows, main.commit) == (0, before)

    work = main.fork("work")
    insert((2, 5), (4, 5), (5, None), (6, 6))
    second = load(main)
    assert (second.rows, load(work).rows) == (4, 4)
    with pytest.raises(MergeConflictError, match="by the cursor changed"):
        work.merge()
    main.revert(second.commit)
    assert load(main).rows == 4
    assert main.sql("select id from t order by id")[0].to_pylist() == [1, 2, 2, 3, 4, 5, 6]


def test_the_database_itself_passes_over_older_rows(database):
    url, run = database
    run("create table t (id integer, name text, day date, price decimal(6,2))")
    run("insert into t values (1, 'B', '2026-01-01', 1), (5, 'a''\\', '2026-02-01', 5.5)")
    for column, value in [
        ("id", 5),
        ("name", "a'\\"),
        ("day", date(2026, 2, 1)),
        ("price", Decimal("5.50")),
    ]:
        since = databases.Since(column, pa.scalar(value))
        [batch] = databases.query(url, "select * from t", since)
        assert batch["id"].to_pylist() == [5], column


def test_an_upsert_by_cursor_follows_updates(main, cli, database):
    url, run = database
    run("create table t (id integer, version integer, note text)")
    run("insert into t values (1, 1, 'a'), (2, 2, 'b')")
    command = ("table", "import", "t", url, "--query", "select * from t", "--json")
    command += ("--mode", "upsert", "--key", "id", "--cursor", "version")
    assert cli(*command).json["rows"] == 2
    run("update t set version = 3, note = 'c' where id = 1")
    assert cli(*command).json["rows"] == 1
    assert main.sql("select note from t order by id")[0].to_pylist() == ["c", "b"]
    assert "no column 'x'" in cli(*command, "--cursor", "x", exit_code=1).stderr


def test_sqlite_values_survive_whatever_their_columns_declare(main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    big, real = 2**60 + 1, 0.1 + 0.2
    with closing(sqlite3.connect("a.db", isolation_level=None)) as sql:
        sql.execute(
            "create table t (n integer, mixed, late integer, price decimal(6,2), ok boolean, "
            "day date, code text, empty real, bytes blob)"
        )
        rows = [(big, big, 1, 1, 1, "2026-01-02", "007", None, b"\0")] * 16
        rows += [(None, big, "many", 1.5, 0, None, "8", None, None), (2, real, *[None] * 7)]
        sql.executemany("insert into t values (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    main.import_table("t", "sqlite:///a.db", query="select * from t")

    table = main.table("t").to_arrow().slice(15)
    assert table.to_pydict() == {
        "n": [big, None, 2],
        "mixed": [str(big), str(big), repr(real)],
        "late": ["1", "many", None],
        "price": [Decimal(1), Decimal("1.5"), None],
        "ok": [True, False, None],
        "day": [date(2026, 1, 2), None, None],
        "code": ["007", "8", None],
        "empty": [None] * 3,
        "bytes": [b"\0", None, None],
    }
    assert (table["price"].type, table["empty"].type) == (pa.decimal128(6, 2), pa.float64())
    for source, query, cause in [
        ("sqlite:///b.db", "select 1", "no database 'b.db'"),
        ("sqlite:///a.db", "delete from t", "syntax error"),
        ("sqlite:///a.db", None, "pass --query"),
        ("a.db", None, "sqlite:///PATH"),
    ]:
        with pytest.raises(CorrieError, match=cause):
            main.import_table("other", source, query=query)
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]
