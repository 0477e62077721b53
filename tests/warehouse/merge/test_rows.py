"""Merges of two sides that rewrote the same files."""

import itertools
import random
from collections import Counter

import pyarrow as pa
import pytest

from corrie import AccessDeniedError, InvalidInputError, MergeConflictError
from corrie.warehouse.iceberg.stored import find
from corrie.warehouse.scan.reading import scan_table
from corrie.warehouse.write.relations import with_engine
from support.fuzz import EFFORT
from support.outside import delete_outside
from support.tables import files_of, rows_of, trips

SCHEMA = pa.schema({"id": pa.int64(), "n": pa.int32(), "tags": pa.list_(pa.string())})
TAGS = [None, (), (None,), ("a",), ("a", "b"), ("a, b",)]
numbers = itertools.count()


@pytest.fixture(scope="module")
def shared_lake(new_lake):
    with new_lake() as lake:
        yield lake


@pytest.fixture
def start(shared_lake):
    """`start(rows)` gives two branches of a table that has them in one file."""

    def fork(rows, *more, **options):
        target = shared_lake.branch().fork(f"target-{next(numbers)}")
        target.import_table("trips", rows)
        for later in more:
            target.import_table("trips", later, **options)
        return target.fork(f"source-{next(numbers)}"), target

    return fork


def update(branch, where, rows):
    """An update that leaves no word of a key."""
    branch.table("trips").delete(where)
    branch.import_table("trips", rows, mode="append")


class Side:
    """A branch, and the bag of rows that it should hold."""

    def __init__(self, branch, rows, random, keyed):
        self.branch, self.rows, self.random, self.keyed = branch, Counter(rows), random, keyed
        self.name = "n"

    def work(self, may_alter):
        steps = [self.write, self.write, self.delete, self.delete_by_file, self.compact]
        for step in self.random.choices(steps + [self.alter] * may_alter, k=3):
            print(self.branch.name, step.__name__)
            step()

    def write(self):
        ids = self.random.sample([None, *range(7)], 2)
        rows = [new_row(self.random, id_) for id_ in ids]
        if self.keyed:
            self.forget(lambda row: row[0] in ids)
        options = {"mode": "upsert", "key": "id"} if self.keyed else {"mode": "append"}
        self.branch.import_table("trips", frame(rows).rename_columns({"n": self.name}), **options)
        self.rows.update(rows)

    def delete(self):
        id_ = self.random.randrange(5)
        self.branch.table("trips").delete(f"id = {id_}")
        self.forget(lambda row: row[0] == id_)

    def delete_by_file(self):
        table = find(self.branch._checkout, "trips")
        rows = with_engine(
            self.branch._checkout.connection,
            lambda engine: scan_table(engine, table, origin=True).order("corrie_pos").fetchall(),
        )
        *values, path, position = self.random.choice(sorted(rows, key=lambda row: str(row[:3])))
        delete_outside(self.branch, [t.file.file_path for t in table.tasks()].index(path), position)
        self.rows -= Counter([plain(values[:3])])

    def compact(self):
        self.branch.table("trips").compact()

    def alter(self):
        table, fresh = self.branch.table("trips"), f"c{next(numbers)}"
        table.widen_column(self.name, "long")
        table.rename_column(self.name, fresh)
        table.add_columns({f"twice_{fresh}": "2 * id"})
        self.name = fresh

    def forget(self, matches):
        self.rows = Counter({row: n for row, n in self.rows.items() if not matches(row)})


def new_row(random, id_):
    return id_, random.choice([None, 1]), random.choice(TAGS)


def plain(row):
    return tuple(tuple(value) if isinstance(value, list) else value for value in row)


def frame(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def held(branch):
    rows = [plain(row.values()) for row in branch.table("trips").to_arrow().to_pylist()]
    assert all(value == (row[0] and 2 * row[0]) for row in rows for value in row[3:])
    return Counter(row[:3] for row in rows)


def diverge(start, seed, keyed):
    chance = random.Random(seed)
    rows = [new_row(chance, id_) for id_ in (None, *range(5))]
    rows += [] if keyed else rows[:3]
    options = {"mode": "upsert", "key": "id"} if keyed else {"mode": "append"}
    branches = start(frame(rows[:4]), frame(rows[4:]), **options)
    sides = [Side(branch, rows, chance, keyed) for branch in branches]
    for number, side in enumerate(sides):
        side.work(may_alter=number == seed % 2)
    return Counter(rows), *sides


@pytest.mark.parametrize("seed", range(8 * EFFORT))
def test_with_a_key_each_row_is_merged_three_ways(start, seed):
    base, source, target = diverge(start, seed, keyed=True)
    was, theirs, ours = ({row[0]: row for row in rows} for rows in (base, source.rows, target.rows))
    keys = was.keys() | theirs.keys() | ours.keys()
    clashes = {k for k in keys if len({was.get(k), theirs.get(k), ours.get(k)}) == 3}
    keep = ["source", "target"][seed // 2 % 2]
    if clashes:
        with pytest.raises(MergeConflictError, match="--keep-rows trips=") as refusal:
            source.branch.merge(into=target.branch)
        named = {k for k in keys if f"(id={'NULL' if k is None else k})" in str(refusal.value)}
        assert named == clashes
    source.branch.merge(into=target.branch, keep_rows={"trips": keep} if clashes else {})

    def merged(key):
        from_source = keep == "source" if key in clashes else ours.get(key) == was.get(key)
        return (theirs if from_source else ours).get(key)

    assert held(target.branch) == Counter(filter(None, map(merged, keys)))


@pytest.mark.parametrize("seed", range(8 * EFFORT))
def test_without_a_key_both_sides_changes_to_the_copies_of_each_row_apply(start, seed):
    base, source, target = diverge(start, seed, keyed=False)
    disputed = (base - source.rows) & (base - target.rows)
    try:
        source.branch.merge(into=target.branch)
    except MergeConflictError:
        assert disputed
        assert held(target.branch) == target.rows
        return
    found, summed = held(target.branch), source.rows + target.rows - base
    for row in {*found, *summed, *disputed}:
        alike = {source.rows[row]} & {target.rows[row]} if disputed else set()
        # Both removing one copy is one change, unless each took its own from another file.
        assert found[row] in {summed[row], *alike}


def test_updates_of_one_file_merge_and_clash_by_row(start):
    source, target = start(trips(1, 2, 3))
    source.execute("UPDATE trips SET tip = 2 WHERE id < 3")
    target.execute("UPDATE trips SET fare = 0 WHERE id > 1")
    with pytest.raises(MergeConflictError, match=r"1 row differently \(id=2\)"):
        source.merge(into=target)
    source.merge(into=target, keep_rows={"trips": "target"})
    assert rows_of(target) == [(1, 10, 2), (2, 0, 1), (3, 0, 1)]


def test_rows_of_one_file_merge_and_the_files_of_new_rows_are_not_copied(start):
    source, target = start(trips(1, 2, 3, 4))
    update(source, "id = 1", trips(1, 5, tip=2.0))
    update(target, "id = 2", trips(2, tip=3.0))
    appended = files_of(source)
    source.merge(into=target)
    assert rows_of(target, "id, tip") == [(1, 2), (2, 3), (3, 1), (4, 1), (5, 2)]
    assert len(appended & files_of(target)) == 1


@pytest.mark.parametrize(("keep", "tips"), [("source", [2, 2]), ("target", [3])])
def test_keep_rows_settles_only_the_clashing_rows_of_a_table_with_no_key(start, keep, tips):
    source, target = start(trips(1, 2, 3, 4, 5))
    update(source, "id IN (1, 2, 3)", trips(1, 2, 3, 6, tip=2.0))
    update(target, "id IN (1, 2, 4)", trips(1, 4, 7, tip=3.0))
    with pytest.raises(
        MergeConflictError, match=r"2 rows differently \(id=1\), \(id=2\)\. .*by id"
    ):
        source.merge(into=target)
    source.merge(into=target, keep_rows={"trips": keep})
    assert rows_of(target, "id, tip") == [
        *enumerate(tips, 1),
        (3, 2),
        (4, 3),
        (5, 1),
        (6, 2),
        (7, 3),
    ]


def test_rows_are_matched_by_several_columns_where_no_one_tells_them_apart(start):
    def lines(*rows):
        return pa.table(list(zip(*rows, strict=True)), names=["qty", "bill", "line"])

    source, target = start(lines((5, 1, 1), (5, 1, 2), (5, 2, 1), (5, 2, 1)))
    update(source, "bill = 1 AND line = 1", lines((6, 1, 1)))
    update(target, "bill = 1", lines((7, 1, 1), (8, 1, 2)))
    source.merge(into=target, keep_rows={"trips": "source"})
    assert rows_of(target) == [(5, 2, 1), (5, 2, 1), (6, 1, 1), (8, 1, 2)]


def test_the_same_change_on_both_sides_is_made_once(start):
    source, target = start(trips(1, 2, 3, 4))
    for side, own in ((source, 3), (target, 4)):
        update(side, f"id IN (1, 2, {own})", trips(1, own, tip=2.0))
    source.merge(into=target)
    assert rows_of(target, "id, tip") == [(1, 2), (3, 2), (4, 2)]


def test_where_nothing_matches_old_rows_with_new_ones_the_caller_names_the_key(start):
    source, target = start(trips(1, 2))
    update(source, "id = 1", trips(3))
    update(target, "id = 1", trips(4))
    keep = {"into": target, "keep_rows": {"trips": "source"}}
    with pytest.raises(MergeConflictError, match=r"\(id=1, fare=10.0, tip=1.0\).* with --key"):
        source.merge(**keep)
    with pytest.raises(MergeConflictError, match="no column 'di'"):
        source.merge(**keep, key="di")
    source.merge(**keep, key="id")
    assert rows_of(target, "id") == [(2,), (3,), (4,)]


@pytest.mark.parametrize("keep", ["source", "target"])
@pytest.mark.parametrize(
    "also", ["update trips set n = 5 where n = 2", "insert into trips values ('N', 5)"]
)
def test_a_key_that_other_changed_rows_share_is_refused(start, keep, also):
    source, target = start(pa.table({"zone": ["N", "N"], "n": [1, 2]}))
    source.execute(f"update trips set n = 3 where n = 1; {also}")
    target.execute("update trips set n = 4 where n = 1")
    with pytest.raises(MergeConflictError, match="Other changed rows have the same zone"):
        source.merge(into=target, keep_rows={"trips": keep}, key="zone")
    assert rows_of(target, "n") == [(2,), (4,)]


def test_a_guessed_key_never_drops_appended_rows_with_a_clash(start):
    keep = {"keep_rows": {"trips": "source"}}
    for days in ([1, 1], None):
        rows = {"hour": [8, 9], "n": [1, 2]}
        source, target = start(pa.table(({"day": days} if days else {}) | rows))
        source.execute("update trips set n = 10 where hour = 8")
        target.execute("update trips set n = 20 where hour = 8")
        target.execute(f"insert into trips values ({'2, ' if days else ''}8, 30)")
        if days:
            source.merge(into=target, **keep)
            assert rows_of(target) == [(1, 8, 10), (1, 9, 2), (2, 8, 30)]
        else:
            with pytest.raises(MergeConflictError, match="Other changed rows have the same hour"):
                source.merge(into=target, **keep)


def test_two_rows_that_a_dropped_column_told_apart_are_not_taken_for_one(start):
    source, target = start(pa.table({"id": [1, 1, 2], "tip": [1, 2, 3]}))
    source.table("trips").delete("tip = 1")
    target.table("trips").delete("tip = 2")
    target.table("trips").drop_columns("tip")
    with pytest.raises(MergeConflictError, match=r"\(id=1\)"):
        source.merge(into=target)


def test_values_from_python_move_with_their_rows(start):
    target, _ = start(trips(1, 2, 3))
    target.table("trips").add_columns(lambda batch: {"score": batch["fare"]})
    source = target.fork(f"scored-{next(numbers)}")
    source.import_table("trips", {"id": [1], "score": [0.5]}, mode="upsert", key="id")
    target.table("trips").delete("id = 2")
    source.merge(into=target)
    assert rows_of(target, "id, score") == [(1, 0.5), (3, 30)]


def test_a_revert_undoes_its_rows_in_a_file_that_was_rewritten_since(start):
    branch, _ = start(trips(1, 2, 3))
    first = branch.import_table("trips", trips(1, 2, tip=2.0), mode="upsert", key="id").commit
    branch.import_table("trips", trips(2, 3, tip=3.0), mode="upsert", key="id")
    with pytest.raises(MergeConflictError, match=r"\(id=2\)"):
        branch.revert(first)
    branch.revert(first, keep_rows={"trips": "target"})
    assert rows_of(branch, "id, tip") == [(1, 1), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"keep_rows": {"tirps": "source"}}, "neither side has that table"),
        ({"keep_rows": {"trips": "ours"}}, "either source or target"),
        ({"keep_rows": {"trips": "source"}, "keep": {"trips": "target"}}, "not both"),
    ],
)
def test_a_wrong_choice_is_refused(start, options, problem):
    source, target = start(trips(1))
    source.table("trips").delete("true")
    with pytest.raises(InvalidInputError, match=problem):
        source.merge(into=target, **options)


def test_rows_are_named_and_settled_in_every_way_in_but_only_for_their_readers(lake, server, cli):
    main = lake.branch()
    main.import_table("trips", trips(*range(700, 712)))
    branch = main.fork("fix")
    for side, tip in ((branch, 2.0), (main, 3.0)):
        side.import_table("trips", trips(*range(700, 712), tip=tip), mode="upsert", key="id")
    lake.access.grant("table", "trips", "user:ada", "write")
    for name in ("one", "two"):
        main.fork(name)

    for keep_rows in ({}, {"trips": "source"}):
        with pytest.raises((AccessDeniedError, InvalidInputError)) as refusal:
            server.connect("bob", "writer").branch("fix").merge(keep_rows=keep_rows)
        assert "id=" not in str(refusal.value)
    ada = server.client("ada", "writer")
    [conflict] = ada.post("/v1/refs/fix/merge").json()["conflicts"]
    assert "12 rows differently (id=700), " in conflict["cause"]
    assert "(id=709) and 2 more" in conflict["cause"]

    ada.post("/v1/refs/fix/merge", json={"keep_rows": {"trips": "source"}}).raise_for_status()
    options = ["--into", "one", "--keep-rows", "trips=target", "--key", "id"]
    cli("branch", "merge", "fix", *options, env=server.env("ada", "writer"))
    cli("branch", "merge", "fix", "--into", "two", "--keep-rows", "trips=source")
    tips = [rows_of(lake.ref(name), "DISTINCT tip") for name in ("main", "one", "two")]
    assert tips == [[(2,)], [(3,)], [(2,)]]
