"""What statements do to tables, files, features and history."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import duckdb
import pytest

from corrie import AlreadyExistsError, ConflictError, CorrieError, MergeConflictError, NotFoundError
from corrie.sql.cache import FileCache
from support.outside import delete_outside
from support.tables import files_of


def rows(ref, query="FROM t ORDER BY ALL"):
    return [tuple(row.values()) for row in ref.sql(query).to_pylist()]


@pytest.fixture(scope="module")
def shared(new_lake):
    """`t` has three files, of ten ids each."""
    with new_lake() as lake:
        lake.branch().execute("""
            CREATE TABLE t AS SELECT i AS id, i * 10 AS fare FROM range(10) v(i);
            INSERT INTO t SELECT id + 10, fare + 100 FROM t;
            INSERT INTO t SELECT id + 20, fare + 200 FROM t WHERE id < 10;
        """)
        yield lake


@pytest.fixture
def branch(shared):
    return shared.branch().fork(f"b-{secrets.token_hex(4)}")


def test_a_script_is_one_commit_and_reports_each_statement(branch):
    before = branch.commit
    done = branch.execute(
        """BEGIN;
        CREATE TEMP TABLE cheap AS FROM t WHERE fare < ?;  -- a ? in a comment
        DELETE FROM t USING cheap WHERE t.id = cheap.id;
        INSERT INTO t (fare, id) VALUES (?, ?), (DEFAULT, $3 + 1);
        SELECT error('none are left') FROM t HAVING count(*) = 0;
        COMMIT""",
        [25, 7, 100],
        message="Tidy",
    )
    assert [(s.statement, s.name, s.rows) for s in done.statements] == [
        ("CREATE TABLE", "cheap", 3),
        ("DELETE", "t", 3),
        ("INSERT", "t", 2),
        ("SELECT", "", None),
    ]
    head = branch.log(1)[0]
    assert (head.id, head.parents, head.message) == (done.commit, (before,), "Tidy")
    assert branch.tables() == ["t"]
    assert rows(branch, "FROM t WHERE id NOT BETWEEN 3 AND 99") == [(100, 7), (101, None)]
    assert branch.execute("UPDATE t SET fare = 0 WHERE id = $n", {"n": -1}).commit == done.commit


def test_a_failed_script_leaves_nothing_also_inside_a_transaction(branch):
    with branch.transaction():
        branch.execute("DELETE FROM t WHERE id > 0")
        with pytest.raises(NotFoundError, match=r"(?s)at line 2: .*'nope'.*Nothing was written"):
            branch.execute("TRUNCATE t;\nINSERT INTO nope VALUES (1)")
    assert rows(branch) == [(0, 0)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET fare = 0 WHERE fare % 1000 = 150",
        "DELETE FROM t WHERE id IN (SELECT 15)",
        "MERGE INTO t USING (SELECT 15 AS id) s USING (id) WHEN MATCHED THEN UPDATE SET fare = 0",
    ],
)
def test_only_the_file_with_a_changed_row_is_rewritten(branch, statement):
    before = set(files_of(branch, "t"))
    assert branch.execute(statement).rows == 1
    assert len(before & set(files_of(branch, "t"))) == 2
    ids = [id for (id,) in rows(branch, "SELECT id FROM t WHERE id BETWEEN 10 AND 19")]
    assert ids == sorted(ids)


def test_a_range_in_a_merge_rules_out_files(branch, monkeypatch):
    fetched, fetch = set(), FileCache.fetch

    def noting(cache, into, store, sizes, columns):
        fetched.update(sizes)
        return fetch(cache, into, store, sizes, columns)

    monkeypatch.setattr(FileCache, "fetch", noting)
    monkeypatch.setattr(FileCache, "holds", lambda *_: False)
    branch.execute("""MERGE INTO t USING (VALUES (25), (35)) s(id) ON t.id = s.id AND t.id >= 20
                      WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT BY NAME""")
    assert len(fetched) == 1
    assert rows(branch, "SELECT count(*), max(id) FROM t") == [(30, 35)]


def test_features_are_computed_or_marked_stale(branch):
    table = branch.table("t")
    table.add_columns({"twice": "fare * 2"})
    table.add_columns({"share": "fare / sum(fare) OVER ()"})
    table.add_columns(lambda batch: {"score": batch["id"]})

    def stale():
        return {name for name, feature in table.features.items() if feature.stale}

    assert "'share' is now stale" in branch.execute("DELETE FROM t WHERE id > 2").notes[0]
    branch.execute("""
        INSERT INTO t VALUES (7, 1, NULL, 7);
        INSERT INTO t SELECT * REPLACE (8 AS id, 2 AS fare) FROM t WHERE id = 7;
        MERGE INTO t USING (VALUES (1), (9)) s(id) USING (id)
            WHEN MATCHED THEN UPDATE SET fare = 3, score = 0
            WHEN NOT MATCHED THEN INSERT (id, fare, score) VALUES (id, 4, 0)""")
    assert stale() == {"share"}
    branch.execute("UPDATE t SET fare = 5 WHERE id = 2")
    assert stale() == {"share", "score"}
    expected = [(0, 0), (1, 6), (2, 10), (7, 2), (8, 4), (9, 8)]
    assert rows(branch, "SELECT id, twice FROM t ORDER BY id") == expected
    with pytest.raises(CorrieError, match="'twice' is a feature"):
        branch.execute("UPDATE t SET twice = 0")


def test_a_row_that_is_matched_twice_is_changed_once_or_refused(branch):
    twice = "(VALUES (1, 5), (1, 6)) s(id, fare)"
    assert branch.execute(f"UPDATE t SET fare = 0 FROM {twice} WHERE t.id = s.id").rows == 1
    with pytest.raises(CorrieError, match="matches several rows"):
        branch.execute(f"MERGE INTO t USING {twice} USING (id) WHEN MATCHED THEN UPDATE BY NAME")


def test_a_source_that_depends_on_chance_is_read_once(branch):
    done = branch.execute("""
        MERGE INTO t USING (SELECT if(random() < 0.5, i, i + 30) AS id FROM range(30) v(i)) s
        USING (id) WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT BY NAME""")
    assert done.rows == 30
    assert rows(branch, "SELECT count(*) FROM t GROUP BY id % 30 HAVING count(*) = 1") == []


def test_two_branches_that_merged_in_one_key_conflict_instead_of_doubling_it(branch):
    other = branch.fork(f"{branch.name}-other")
    for side in (branch, other):
        side.execute("""MERGE INTO t USING (SELECT 99 AS id) s ON (t.id = s.id)
                        WHEN NOT MATCHED THEN INSERT VALUES (id, (random() * 1e9)::INT)""")
    with pytest.raises(MergeConflictError):
        other.merge(into=branch)


def test_racing_updates_are_all_applied(branch):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(branch.execute, ["UPDATE t SET fare = fare + 1 WHERE id = 0"] * 3))
    assert rows(branch, "SELECT fare FROM t WHERE id = 0") == [(3,)]


def test_tables_are_defined_and_altered(branch):
    branch.execute("""
        CREATE SCHEMA shop; CREATE SCHEMA IF NOT EXISTS shop;
        CREATE TABLE shop."Sales" (
            id INT NOT NULL, "end" DATE, price NUMERIC(6, 2), f FLOAT, g FLOAT8, h INT8,
            "at" TIMESTAMPTZ, m MAP(TEXT, STRUCT("a b" BLOB[])), name VARCHAR(2)
        ) PARTITIONED BY (month("end"), bucket(4, id));
        CREATE TABLE IF NOT EXISTS shop.sales (other INT);
        INSERT INTO shop.sales (id, "end", price) VALUES (1, '2024-02-03', 1.239);
        ALTER TABLE shop.sales RENAME TO orders;
        ALTER TABLE shop.orders ALTER id TYPE BIGINT;
        ALTER TABLE shop.orders ADD COLUMN IF NOT EXISTS price INT;
        ALTER TABLE shop.orders DROP COLUMN IF EXISTS nope;
        ALTER TABLE IF EXISTS nope ADD x INT; DROP TABLE IF EXISTS nope;
        ALTER TABLE shop.orders ALTER price SET NOT NULL;
        ALTER TABLE shop.orders ALTER COLUMN id DROP NOT NULL;
        CREATE TABLE pairs (a, b) AS (VALUES (1, 2));
        ALTER TABLE pairs SET PARTITIONED BY (a)""")
    info = branch.table("shop.orders").info()
    assert list(info.columns.values()) == [
        *("long", "date", "decimal(6, 2)", "float", "double", "long", "timestamptz"),
        *("map<string, struct<a b: list<binary>>>", "string"),
    ]
    assert info.partitioning == ("month(end)", "bucket(4, id)")
    assert [f.name for f in branch.table("shop.orders").schema if not f.nullable] == ["price"]
    found = rows(branch, "SELECT id, orders.end, price FROM shop.orders")
    assert found == [(1, date(2024, 2, 3), Decimal("1.24"))]
    assert branch.table("pairs").info().partitioning == ("a",)
    with pytest.raises(CorrieError, match="'price' is required"):
        branch.execute("UPDATE shop.orders SET price = NULL")
    with pytest.raises(ConflictError, match=r"holds shop\.orders"):
        branch.execute("DROP SCHEMA shop")
    branch.execute("DROP SCHEMA shop CASCADE; DROP TABLE pairs")
    assert branch.tables() == ["t"]


def test_names_and_queries_are_read_as_duckdb_reads_them(branch):
    script = """
        CREATE SCHEMA s; CREATE TABLE s.t ("values" INT, "map" INT, "exclude" INT, p STRUCT(a INT));
        INSERT INTO s.t (values, map, exclude) ((SELECT 1, 2, 3));
        INSERT INTO s.t BY POSITION (SELECT 4, 5, 6, NULL)
            UNION ALL SELECT 7, 8, 9, {a: 1} AS values;
        INSERT INTO s.t DEFAULT VALUES;
        ALTER TABLE s.t ADD p.b TEXT;
        UPDATE s.t SET (map, exclude) = (s.t.exclude, map) WHERE s.t.map > 2;
        CREATE TABLE s.u AS SELECT 2 AS map;
        MERGE INTO s.t USING s.u ON s.t.map = s.u.map WHEN MATCHED THEN UPDATE SET map = -s.u.map"""
    branch.execute(script)
    query = "FROM s.t ORDER BY ALL"
    assert rows(branch, query) == duckdb.connect().execute(f"{script}; {query}").fetchall()


def test_rows_that_another_engine_deleted_stay_deleted(branch):
    branch.execute("ALTER TABLE t RENAME TO trips")
    for position in (0, 2, 3):
        delete_outside(branch, 0, position)
    branch.execute("ALTER TABLE trips RENAME TO t")
    done = branch.execute("UPDATE t SET fare = -1 WHERE id IN (2, 4); DELETE FROM t WHERE id > 5")
    assert [statement.rows for statement in done.statements] == [1, 24]
    assert rows(branch) == [(1, 10), (4, -1), (5, 50)]


def test_lineage_shows_what_a_statement_read(shared, branch):
    branch.execute("CREATE TABLE made (id BIGINT); INSERT INTO made SELECT id FROM t")
    [link] = shared.lineage.trace("made", branch.name).upstream
    assert (link.source.name, link.target.name) == ("t", "made")


def test_views_are_defined_and_later_statements_read_them(branch):
    branch.execute("""
        CREATE VIEW corrie.main.low (n) AS (SELECT id FROM t WHERE id < 2);
        CREATE VIEW IF NOT EXISTS low AS SELECT 1;
        CREATE VIEW shop.v AS SELECT 1; CREATE OR REPLACE VIEW shop.v AS FROM low;
        ALTER VIEW shop.v RENAME TO w;
        CREATE VIEW gone AS SELECT 1; DROP VIEW gone;
        DELETE FROM corrie."default".t WHERE id NOT IN (FROM shop.w);
        INSERT INTO t FROM t AT (VERSION => 'main') WHERE id = 29""")
    assert branch.views() == ["low", "shop.w"]
    assert rows(branch) == [(0, 0), (1, 10), (29, 290)]
    branch.execute("DROP SCHEMA corrie.shop CASCADE")
    assert branch.views() == ["low"]


def test_a_table_records_its_query_as_it_was_written(branch):
    query = "select id ** 2 as x, -- squared\n  '{\"a.b\": 1}'->>'a.b' y from t"
    branch.execute(f"CREATE TABLE made AS (\n{query}\n)")
    assert branch.table("made").info().query == query
    branch.execute("DELETE FROM t WHERE id = 1")
    assert branch.table("made").info().stale
    with pytest.raises(AlreadyExistsError, match="CREATE OR REPLACE"):
        branch.execute(f"CREATE TABLE made AS {query}")


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("", "no statement"),
        ("UPDATE t SET", "syntax error"),
        ("UPDATE t SET fair = 1", "no column 'fair'. It has: id, fare"),
        ("UPDATE t SET fare = fair", '"fair" not found'),
        ("UPDATE t SET fare = 1, FARE = 2", "given twice"),
        ("UPDATE t SET (id, fare) = (SELECT 1, 2)", "each column by itself"),
        ("UPDATE t SET fare = hash(t)", "not the whole row"),
        ("DELETE FROM t WHERE COLUMNS(*) > 0", "not the whole row"),
        ("DELETE FROM t WHERE id = ?", r"No value was given for the parameter \$1"),
        ("DELETE FROM t RETURNING id", "Leave out RETURNING"),
        ("INSERT INTO t VALUES (1)", "1 values for the 2 columns"),
        ("INSERT INTO t VALUES (1, 2), (3)", "same length"),
        ("INSERT INTO t VALUES (1, 'x')", "Could not convert string 'x'"),
        ("INSERT INTO t BY NAME SELECT 1 AS idd", "no column 'idd'"),
        ("INSERT OR REPLACE INTO t VALUES (1, 2)", "Use MERGE"),
        ("INSERT INTO t VALUES (1, 2) ON CONFLICT DO NOTHING", "Use MERGE"),
        ("INSERT INTO t FROM read_csv('rows.csv')", r"read_csv\(\) is not available"),
        ("UPDATE t SET fare = len(current_setting('threads')::TEXT)", "is not available"),
        ("DELETE FROM t USING 'rows.csv'", "no table 'rows.csv'"),
        ("WITH d AS (DELETE FROM t RETURNING *) INSERT INTO t FROM d", "DELETE|read"),
        ("MERGE INTO t USING t a JOIN t b USING (id) ON true WHEN MATCHED THEN DELETE", "subquery"),
        ("MERGE INTO t USING t s ON true WHEN MATCHED THEN ERROR", "Cannot run"),
        ("CREATE TABLE u (id INT PRIMARY KEY)", "keeps no keys"),
        ("CREATE TABLE u (id INT DEFAULT 1)", "keeps no keys"),
        ("CREATE TABLE u (id INT, ID INT)", "already exists"),
        ("CREATE TABLE u (id NOPE)", "(?i)nope"),
        ("CREATE OR REPLACE TEMP TABLE t AS SELECT 1", "temporary"),
        ("CREATE INDEX i ON t (id)", "Cannot run"),
        ("CREATE MACRO m() AS 1", "Cannot run"),
        ("CREATE SCHEMA information_schema", "cannot name a schema"),
        ("ALTER TABLE t ALTER fare TYPE DATE", "cannot go from"),
        ("CREATE VIEW v AS FROM nope", "no table 'nope'"),
        ("CREATE VIEW t AS SELECT 1", "t is a table"),
        ("DROP VIEW IF EXISTS t", "t is a table"),
        ("CREATE VIEW v AS FROM t; DELETE FROM v", "v is a view"),
        ("ALTER TABLE t ALTER fare TYPE BIGINT USING fare * 2", "Cannot run"),
        ("ALTER TABLE t ALTER fare DROP DEFAULT", "Cannot run"),
        ("ALTER TABLE t ADD x INT; ALTER TABLE t ALTER x SET NOT NULL", "Fill them first"),
        ("BEGIN; TRUNCATE t", "one commit or none"),
        ("BEGIN; TRUNCATE t; ROLLBACK", "one commit or none"),
        ("TRUNCATE t; COPY t TO 'rows.csv'", "Cannot run"),
        ("SET threads = 1", "Cannot run"),
    ],
)
def test_what_cannot_be_done_is_refused_and_changes_nothing(shared, statement, complaint):
    main = shared.branch()
    before = main.commit
    with pytest.raises(CorrieError, match=complaint) as refusal:
        main.execute(statement)
    assert "corrie_" not in str(refusal.value)
    assert main.commit == before
