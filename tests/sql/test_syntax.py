import duckdb
import pytest

from corrie.errors import CorrieError, InvalidInputError, LimitError, NotFoundError
from corrie.sql import check_expression, check_query


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ("select 1;", set()),
        (
            'FROM Trips JOIN Sales.Orders USING (id), "default".zones',
            {"trips", "sales.orders", "zones"},
        ),
        ("select (select max(x) from a) from b where x in (from c) order by (from d)", set("abcd")),
        ("with a as (from b), c as (from a) from c", {"b"}),
        ("with trips as (from trips) from trips", {"trips"}),
        ("with a as (from b), b as (select 1) from a", {"b"}),
        ("from a, (with a as (select 1) from a)", {"a"}),
        ("with recursive r as (from seed union all from r) from r", {"seed"}),
        ("with \u212a as (select 1) from k", {"k"}),
        ("describe a", {"a"}),
        ("summarize a", {"a"}),
        ("pivot a on x in (1, 2) using sum(y)", {"a"}),
        ("from range((select count(*) from a)), unnest([1]), (values ((from b)))", {"a", "b"}),
    ],
)
def test_a_query_names_its_tables_and_not_its_with_clauses(query, tables):
    assert check_query(query).tables == tables


@pytest.mark.parametrize(
    "query",
    [
        "",
        "select 1; select 2",
        "create table t as select 1",
        "insert into t values (1)",
        "with gone as (delete from t returning *) from gone",
        "copy (select 1) to 'out.csv'",
        "attach 'other.db'",
        "install json",
        "set threads = 1",
        "pragma database_list",
        "call range(1)",
        "explain analyze select 1",
        "show databases",
        "from read_csv('sales.csv')",
        "select (from system.main.read_text('notes.txt'))",
        "from t, lateral glob(t.pattern)",
        "from query('select 1')",
        "from duckdb_views()",
        "select current_setting('temp_directory')",
        "select 'threads'.CURRENT_SETTING()",
        "select list_transform([1], lambda x: stats(x))",
        "select json_serialize_plan('select 1')",
        "from t at (timestamp => now())",
        "with t as (select 1) from t at (version => 'v1')",
        "explain (format json) select 1",
        "explain insert into t values (1)",
        "select '\0'",
    ],
)
def test_anything_but_reading_tables_is_refused(query):
    with pytest.raises(InvalidInputError):
        check_query(query)


@pytest.mark.parametrize(
    "query",
    [
        "from 'sales.csv'",
        "describe 'data/sales.parquet'",
        "from system.information_schema.views",
        "from system.main.duckdb_views",
        "from 'a.csv', (with \"a.csv\" as (select 1) select 1)",
    ],
)
def test_files_and_system_views_are_not_tables(query):
    with pytest.raises(NotFoundError, match="SHOW TABLES"):
        check_query(query)


def test_every_function_that_touches_the_engine_is_refused():
    """A release of DuckDB that adds such a function fails here, until it is judged."""
    harmless = {"error", "gen_random_uuid", "random", "uuid", "uuidv4", "uuidv7", "vector_type"}
    suspects = duckdb.sql("""
        SELECT DISTINCT function_name FROM duckdb_functions()
        WHERE function_type IN ('scalar', 'macro') AND (
            stability = 'VOLATILE'
            OR regexp_matches(macro_definition, '(?i)\\b(select|current_setting|sleep_ms)\\b'))
    """).fetchall()

    def allowed(name):
        try:
            return bool(check_query(f'select "{name}"()'))
        except InvalidInputError:
            return False

    assert len(suspects) > len(harmless)
    assert {name for (name,) in suspects if allowed(name)} <= harmless


def test_a_syntax_error_points_at_its_place():
    with pytest.raises(InvalidInputError, match=r"(?s)LINE 2: .*\^"):
        check_query("select a\nfrm t where")


def test_huge_and_deep_queries_are_refused():
    with pytest.raises(LimitError):
        check_query("select 1 -- " + "x" * 1_000_000)
    for deep in ("select 1" + " + 1" * 5000, "select " + "(" * 5000 + "1" + ")" * 5000 + " +"):
        with pytest.raises(CorrieError):
            check_query(deep)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a) or (b",
        "a, b",
        "a,",
        "a as b",
        "a from t",
        "a where b",
        "a; select 1",
        "a union select 1",
        "a /* open",
        "distinct a",
        "*",
        "columns('a')",
        "unnest(a)",
        "#1",
        "a + ?",
        "(from read_csv('sales.csv'))",
        "(select max(view_definition) from information_schema.views)",
        "(select max(a) from t at (version => 'v1'))",
    ],
)
def test_an_expression_is_one_value_and_nothing_more(text):
    with pytest.raises(InvalidInputError):
        check_expression(text)


def test_an_expression_can_be_spliced_whatever_it_ends_with():
    expression = check_expression("1 + 1 -- two")
    assert duckdb.sql(f"select {expression.sql} * 3").fetchall() == [(6,)]


def test_an_expression_lists_what_it_reads():
    expression = check_expression('"Tip" / fare + name.length() + (select max(x) from Zones)')
    assert expression.columns == {"tip", "fare", "name", "x"}
    assert expression.tables == {"zones"}


@pytest.mark.parametrize(
    ("text", "row_wise"),
    [
        ("tip / fare", True),
        ("case when year(t) > 2020 then strftime(t + interval 1 day, '%A') end", True),
        ("list_sum([x * 2 for x in l]) + nullif(a, 0)", True),
        ("age(a, b)", True),
        ("age(a)", False),
        ("fare - avg(fare) over ()", False),
        ("sum(fare)", False),
        ("geomean(fare)", False),
        ("(select 1)", False),
        ("random()", False),
        ("now() - t", False),
        ("current_date - d", False),
        ("t > ago(interval 1 day)", False),
    ],
)
def test_row_wise_means_that_a_replay_gives_the_same_value(text, row_wise):
    assert check_expression(text).row_wise is row_wise
