"""Random scripts give the rows that plain DuckDB gives, or fail where it fails."""

import random

import duckdb
import pytest

from corrie import CorrieError
from support.fuzz import EFFORT

COLUMNS = "id BIGINT, n INTEGER, s VARCHAR, d DECIMAL(9, 2), l INTEGER[], r STRUCT(x INTEGER)"
NAMES = ["id", "n", "s", "d", "l", "r"]


class Statements:
    """Every source has unique ids, since DuckDB picks any one of several matches."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def number(self):
        return self.random.randrange(40)

    def value(self, column, *tables):
        table = self.pick(tables) if tables else None
        constants = {
            "id": [self.number()],
            "n": [self.number(), "'7'", "2.5", "-1"],
            "s": ["'it''s; ?'", "$$a, b$$", "1.50", self.number(), "'é' || 'x'"],
            "d": ["1.005", "'2.5'", self.number()],
            "l": ["[1, 2]", "[]", "[NULL]"],
            "r": ["{'x': 1}", "{'x': NULL}"],
        }[column]
        read = {
            "id": ["@.id + 1"],
            "n": ["@.n + 1", "CASE WHEN @.n > 9 THEN 0 ELSE @.id END", "@.r.x", "len(@.s)"],
            "s": ["@.n", "left(@.s, 3) || 'x'", "@.n IS DISTINCT FROM @.id OR @.n > 3"],
            "d": ["@.d / 3", "(SELECT max(id) FROM t AS o WHERE o.id < @.id)"],
            "l": ["list_transform(@.l, lambda x: x + 1)", "[@.n, @.id]"],
            "r": ["{'x': @.n}", "@.r"],
        }[column]
        chosen = self.pick([*constants, "NULL", "DEFAULT", *(read * 2 if table else ())])
        return str(chosen).replace("@", table or "")

    def condition(self, *tables):
        n = self.number()
        return self.pick(
            [
                f"@.id = {n}",
                f"@.id BETWEEN {n} AND {n + 6}",
                f"@.n > {n} OR @.s IS NULL",
                "@.id % 3 = 0",
                "@.id IN (SELECT n FROM u)",
                "@.n IS NOT DISTINCT FROM NULL",
                f"NOT EXISTS (FROM u AS o WHERE o.id = @.id) AND @.id < {n}",
                "len(@.l) = 2 -- a comment; with WHEN\n",
            ]
        ).replace("@", self.pick(tables))

    def some_columns(self):
        return self.random.sample(NAMES, self.random.randint(1, len(NAMES)))

    def assignments(self, *tables):
        return ", ".join(f"{c} = {self.value(c, *tables)}" for c in self.some_columns())

    def row(self, columns, *tables):
        return f"({', '.join(self.value(column, *tables) for column in columns)})"

    def source(self):
        unique = "SELECT * FROM u QUALIFY count(*) OVER (PARTITION BY id) = 1"
        made = f"SELECT id, {self.number()} n, 'new' s, 1.5 d, [3] l, {{'x': 4}} r"
        start = self.number()
        return self.pick([f"({unique})", f"({made} FROM range({start}, {start + 7}) v(id))"])

    def insert(self, table):
        columns = self.pick([NAMES, self.some_columns()])
        named = "" if columns is NAMES else f"({', '.join(columns)})"
        rows = ", ".join(self.row(columns) for _ in range(self.random.randint(1, 4)))
        chosen = f"SELECT {', '.join(columns)} FROM {self.source()} AS src"
        return self.pick(
            [
                f"INSERT INTO {table} {named} VALUES {rows}",
                f"INSERT INTO {table} {named} {chosen} WHERE {self.condition('src')}",
                f"WITH c AS ({chosen}) INSERT INTO {table} BY NAME FROM c",
            ]
        )

    def update(self, table):
        return self.pick(
            [
                f"UPDATE {table} SET {self.assignments(table)} WHERE {self.condition(table)}",
                f"UPDATE {table} AS a SET {self.assignments('a')}",
                f"UPDATE {table} a SET {self.assignments('a', 'b')} FROM {self.source()} b "
                f"WHERE a.id = b.id AND ({self.condition('a', 'b')})",
            ]
        )

    def delete(self, table):
        return self.pick(
            [
                f"DELETE FROM {table} WHERE {self.condition(table)}",
                f"DELETE FROM {table} a USING u b WHERE a.id = b.n AND ({self.condition('b')})",
            ]
        )

    def merge(self, table):
        def clauses(case, actions, *tables):
            count = self.random.randrange(3)
            conditions = [f"AND {self.condition(*tables)}" for _ in range(count)]
            if conditions and self.random.random() < 0.6:
                conditions[-1] = ""
            return [f"WHEN {case} {c} THEN {self.pick(actions)}" for c in conditions]

        columns = self.some_columns()
        update = [f"UPDATE SET {self.assignments('a', 'b')}"] * 2 + ["UPDATE", "UPDATE BY NAME"]
        insert = [f"INSERT ({', '.join(columns)}) VALUES {self.row(columns, 'b')}"]
        own = [f"UPDATE SET {self.assignments('a')}", "DELETE"]
        whens = [
            *clauses("MATCHED", [*update, "DELETE", "DO NOTHING"], "a", "b"),
            *clauses("NOT MATCHED", [*insert, "INSERT *", "INSERT BY NAME"], "b"),
            *(clauses("NOT MATCHED BY SOURCE", own, "a") if self.random.random() < 0.3 else ()),
        ]
        on = self.pick(["ON a.id = b.id", "USING (id)", "ON a.id = b.id AND a.n > 3"])
        whens = " ".join(whens) or "WHEN MATCHED THEN DELETE"
        return f"MERGE INTO {table} AS a USING {self.source()} AS b {on} {whens}"

    def other(self, table):
        return self.pick(
            [
                f"CREATE OR REPLACE TABLE {table} AS FROM t WHERE {self.condition('t')}",
                f"UPDATE {table} SET n = s WHERE id < {self.number()}",
                f"ALTER TABLE {table} RENAME n TO m; ALTER TABLE {table} RENAME COLUMN m TO n",
                f"ALTER TABLE {table} DROP r; ALTER TABLE {table} ADD r STRUCT(x INTEGER)",
                "ALTER TABLE t RENAME TO v; ALTER TABLE u RENAME TO t; ALTER TABLE v RENAME TO u",
                "TRUNCATE u",
            ]
        )

    def script(self):
        kinds = [self.insert, self.update, self.delete, self.merge, self.merge, self.other]
        count = self.random.randint(1, 2)
        return "; ".join(self.pick(kinds)(self.pick("ttu")) for _ in range(count))


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_random_scripts_do_what_duckdb_does(lake, seed):
    main, plain, statements = lake.branch("main"), duckdb.connect(), Statements(seed)
    rows = "SELECT i, i * 7 % 40, 's' || i, i / 4, [i, 1], {'x': i} FROM range(30) v(i)"
    start = f"CREATE TABLE t ({COLUMNS}); CREATE TABLE u ({COLUMNS}); "
    start += f"INSERT INTO t {rows}; INSERT INTO u {rows} WHERE i % 2 = 0"
    plain.execute(start)
    main.execute(start.replace(";", " PARTITIONED BY (bucket(3, id));", seed % 2))
    everything = (
        "SELECT 't', t::VARCHAR FROM t UNION ALL SELECT 'u', u::VARCHAR FROM u ORDER BY ALL"
    )
    for _ in range(16):
        script, before = statements.script(), main.commit
        try:
            plain.execute(f"BEGIN; {script}\n; COMMIT")
        except duckdb.ConversionException:
            plain.execute("ROLLBACK")
            with pytest.raises(CorrieError, match="Conversion"):
                main.execute(script)
            assert main.commit == before, script
        else:
            main.execute(script)
            assert main.log(2)[0].id == before or main.log(2)[1].id == before, script
        found = [tuple(row.values()) for row in main.sql(everything).to_pylist()]
        assert found == plain.execute(everything).fetchall(), script
