"""Random work on a real lake, against a model that knows nothing of files.

The model is a set of operations: a ref holds what its operations add, less what they remove, and
a merge is a union. That needs no common ancestor, so it shares no logic with Corrie's merge.
"""

import itertools
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from corrie import MergeConflictError
from support.fuzz import EFFORT

SEEDS = range(3 * EFFORT)
STEPS = 45
# Around midnight in UTC, so that a day taken in the host's zone would be another day.
TIMES = [datetime(2024, 3, 9, 22, tzinfo=UTC) + timedelta(hours=3 * n) for n in range(4)]
KEY = ("id", "region")
PARTITIONINGS = [(), ("region",), ("day(seen)",), ("bucket(2, id)", "month(seen)")]
PREDICATES = {
    "id = 1": lambda row: row["id"] == 1,
    "id <> 2 AND region = 'n'": lambda row: row["id"] not in (2, None) and row["region"] == "n",
    "NOT (region = 'n') AND id > 6": lambda row: row["region"] == "s" and (row["id"] or 0) > 6,
    "id IS NULL": lambda row: row["id"] is None,
    "id NOT IN (1, NULL)": lambda row: False,
    "seen >= '2024-03-10' AND id < 4": lambda row: (
        row["seen"] is not None and row["seen"] >= TIMES[1] and row["id"] in (0, 1, 2, 3)
    ),
}


@dataclass(frozen=True)
class Column:
    kind: str  # plain, row-wise or python
    name: str
    type: pa.DataType


@dataclass(eq=False)
class Operation:
    kind: str
    rows: dict = field(default_factory=dict)  # row id -> column id -> value
    removes: set = field(default_factory=set)
    columns: dict = field(default_factory=dict)  # column id -> Column, or None to drop it
    names: dict = field(default_factory=dict)
    widens: set = field(default_factory=set)
    values: dict = field(default_factory=dict)  # (row id, column id) -> value


class Model:
    def __init__(self, operations):
        self.operations = operations

    @property
    def columns(self):
        columns = {}
        for step in self.operations:
            columns |= step.columns
            for id_ in (*step.names, *step.widens):
                if old := columns[id_]:
                    kind = pa.int64() if id_ in step.widens else old.type
                    columns[id_] = Column(old.kind, step.names.get(id_, old.name), kind)
        return {id_: column for id_, column in columns.items() if column}

    @property
    def rows(self):
        gone = set().union(*(step.removes for step in self.operations))
        later = {at: value for step in self.operations for at, value in step.values.items()}
        columns = self.columns
        return {
            row_id: {
                id_: twice(row["id"])
                if column.kind == "row-wise"
                else later.get((row_id, id_), row.get(id_))
                for id_, column in columns.items()
            }
            for step in self.operations
            for row_id, row in step.rows.items()
            if row_id not in gone
        }

    def unknown_to(self, other):
        return [step for step in self.operations if step not in other.operations]


def twice(value):
    return None if value is None else 2 * value


def key_of(row):
    return tuple(row[name] for name in KEY)


class Run:
    def __init__(self, lake, seed):
        self.lake, self.random, self.ids = lake, random.Random(seed), itertools.count()
        self.history, self.outcomes = [], Counter()
        types = {"id": pa.int64(), "region": pa.string(), "seen": pa.timestamp("us", "UTC")}
        first = Operation("create", columns={n: Column("plain", n, t) for n, t in types.items()})
        self.models = {"main": Model([first])}
        first.rows = self.new_rows("main", 8)
        self.history.append(first)
        partition_by = self.random.choice(PARTITIONINGS[1:])
        lake.branch().import_table("t", self.frame("main", first.rows), partition_by=partition_by)
        self.tags = {}

    def step(self):
        name = self.random.choice(list(self.models))
        weights = {
            self.append: 5, self.upsert: 4, self.delete: 3, self.replace: 0.4, self.evolve: 4,
            self.feature: 2.5, self.reorganise: 2, self.fork: 1, self.merge: 9, self.collect: 1,
        }  # fmt: skip
        [action] = self.random.choices(list(weights), list(weights.values()))
        print(name, action.__name__)
        if step := action(name, self.lake.branch(name)):
            self.history.append(step)
            self.models[name] = Model([*self.models[name].operations, step])
        self.check(name, self.models[name])

    def check(self, ref, model):
        names = {id_: column.name for id_, column in model.columns.items()}
        found = self.lake.ref(ref).table("t").to_arrow()
        types = {column.name: column.type for column in model.columns.values()}
        assert dict(zip(found.schema.names, found.schema.types, strict=True)) == types
        rows = Counter(tuple(row[name] for name in names.values()) for row in found.to_pylist())
        assert rows == Counter(tuple(row.values()) for row in model.rows.values())
        # Through partition pruning, too.
        query = "SELECT count(*) FROM t WHERE seen < '2024-03-10 00:00:00+00'"
        early = sum(row["seen"] == TIMES[0] for row in model.rows.values())
        assert self.lake.ref(ref).sql(query)[0][0].as_py() == early

    def new_rows(self, name, count):
        pick = self.random.choice
        plain = [i for i, column in self.models[name].columns.items() if column.kind == "plain"]
        return {
            next(self.ids): {id_: pick([None, 1, 2, 3]) for id_ in plain}
            | {
                "id": pick([None, *range(12)]),
                "region": pick([None, "n", "s"]),
                "seen": pick([None, *TIMES]),
            }
            for _ in range(count)
        }

    def frame(self, name, rows):
        columns = self.models[name].columns
        return pa.table(
            {
                column.name: pa.array([row[id_] for row in rows.values()], column.type)
                for id_, column in columns.items()
                if column.kind == "plain"
            }
        )

    def append(self, name, branch):
        rows = self.new_rows(name, self.random.randint(1, 3))
        branch.import_table("t", self.frame(name, rows), mode="append")
        return Operation("append", rows)

    def upsert(self, name, branch):
        unique = {key_of(row): (id_, row) for id_, row in self.new_rows(name, 3).items()}
        old = {i: row for i, row in self.models[name].rows.items() if key_of(row) in unique}
        rows = dict(unique.values())
        python = [i for i, c in self.models[name].columns.items() if c.kind == "python"]
        frame = self.frame(name, rows)
        for id_ in python:
            frame = frame.append_column(self.models[name].columns[id_].name, [[7] * len(rows)])
            rows = {row_id: row | {id_: 7} for row_id, row in rows.items()}
        branch.import_table("t", frame, mode="upsert", key=KEY)
        return Operation("upsert", rows, set(old))

    def delete(self, name, branch):
        text, matches = self.random.choice(list(PREDICATES.items()))
        doomed = {id_ for id_, row in self.models[name].rows.items() if matches(row)}
        assert branch.table("t").delete(text).rows == len(doomed)
        return Operation("delete", removes=doomed) if doomed else None

    def replace(self, name, branch):
        model, rows = self.models[name], self.new_rows(name, 5)
        branch.import_table("t", self.frame(name, rows), mode="replace")
        lost = {id_: None for id_, column in model.columns.items() if column.kind == "python"}
        return Operation("replace", rows, set(model.rows), lost)

    def evolve(self, name, branch):
        table, fresh = branch.table("t"), f"c{next(self.ids)}"
        free = {i: c for i, c in self.models[name].columns.items() if i not in (*KEY, "seen")}
        how = self.random.choice(["add", "rename", "widen", "drop"]) if free else "add"
        if how == "add":
            table.add_empty_column(fresh, pa.int32())
            return Operation(how, columns={fresh: Column("plain", fresh, pa.int32())})
        id_, column = self.random.choice(list(free.items()))
        if how == "rename":
            table.rename_column(column.name, fresh)
            return Operation(how, names={id_: fresh})
        if how == "widen":
            table.widen_column(column.name, pa.int64())
            return Operation(how, widens={id_})
        table.drop_columns(column.name)
        return Operation(how, columns={id_: None})

    def feature(self, name, branch):
        fresh = f"f{next(self.ids)}"
        if self.random.random() < 0.7:
            branch.table("t").add_columns({fresh: "2 * id"})
            return Operation("row-wise", columns={fresh: Column("row-wise", fresh, pa.int64())})
        branch.table("t").add_columns(lambda batch: {fresh: batch["id"]})
        values = {(id_, fresh): row["id"] for id_, row in self.models[name].rows.items()}
        columns = {fresh: Column("python", fresh, pa.int64())}
        return Operation("python", columns=columns, values=values)

    def reorganise(self, name, branch):
        if self.random.random() < 0.5:
            branch.table("t").compact()
            return Operation("compact")
        branch.table("t").partition_by(*self.random.choice(PARTITIONINGS))
        return Operation("partition")

    def fork(self, name, branch):
        if len(self.models) < 3:
            self.models[branch.fork(f"b{next(self.ids)}").name] = self.models[name]

    def restart(self, name):
        self.lake.branch(name).delete()
        self.lake.create_branch(name)
        self.models[name] = self.models["main"]

    def merge(self, name, branch):
        other = self.random.choice([other for other in self.models if other != name])
        source, target = self.models[other], self.models[name]
        head = branch.commit
        try:
            self.lake.branch(other).merge(into=name)
        except MergeConflictError as error:
            print("  from", other, error)
            assert "ancestors" in str(error) or not must_merge(source, target)
            assert branch.commit == head
            self.outcomes["conflict"] += 1
            # The two would go on conflicting, so one of them starts again.
            self.restart(name if other == "main" else other)
            return
        print("  from", other)
        assert not must_conflict(source, target) and not must_conflict(target, source)
        self.outcomes["combined"] += bool(source.unknown_to(target) and target.unknown_to(source))
        known = {*source.operations, *target.operations}
        self.models[name] = Model([step for step in self.history if step in known])
        return

    def collect(self, name, branch):
        self.tags[branch.tag(f"v{next(self.ids)}").name] = self.models[name]
        self.lake.expire(days=0)
        self.lake.gc(grace=0)
        self.check_everything()

    def check_everything(self):
        assert not self.lake.fsck().problems
        for ref, model in (self.models | self.tags).items():
            self.check(ref, model)


def must_merge(source, target):
    kinds = [
        {step.kind for step in a.unknown_to(b)} for a, b in ((source, target), (target, source))
    ]
    quiet = any(side <= {"row-wise", "compact"} for side in kinds)
    return quiet or all(side <= {"append", "add"} for side in kinds)


def must_conflict(one, other):
    ours, theirs = one.unknown_to(other), other.unknown_to(one)
    new_rows = {i: other.rows[i] for step in theirs for i in step.rows if i in other.rows}
    return any(
        step.kind == "python" and step.columns.keys() & one.columns.keys() and new_rows
        for step in ours
    ) or bool(rewritten(one, other))


def rewritten(one, other):
    """The keys that one side upserted and the other added, and whose rows now differ."""
    shared = [i for i, c in one.columns.items() if c.kind == "plain" and i in other.columns]
    common = Model([step for step in one.operations if step in other.operations])

    def bag(model):
        return Counter(
            (key_of(row), tuple(row.get(i) for i in shared)) for row in model.rows.values()
        )

    was, ours, theirs = bag(common), bag(one), bag(other)
    upserts = (step for step in one.unknown_to(other) if step.kind == "upsert")
    upserted = {key_of(row) for step in upserts for row in step.rows.values()}
    added = ({key for key, _ in rows} for rows in (ours - was, theirs - was, ours - theirs))
    return upserted.intersection(*added)


@pytest.fixture
def host_zone(monkeypatch):
    def move_to(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_ref_always_equals_the_model(lake, host_zone, seed):
    zones = itertools.cycle(["Pacific/Auckland", "America/Los_Angeles"])
    host_zone(next(zones))
    run = Run(lake, seed)
    run.fork("main", lake.branch())
    for _ in range(STEPS):
        host_zone(next(zones))
        run.step()
    run.check_everything()
    print(run.outcomes)
    assert run.outcomes["combined"], "this seed merges nothing that both sides changed"
