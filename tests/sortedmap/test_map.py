"""The sorted map against a plain dict, with ranges of a few rows so that their ends move."""

import io
from datetime import UTC, datetime
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corrie import sortedmap
from corrie.errors import AccessDeniedError, CorruptDataError, FormatVersionError, InvalidInputError
from corrie.sortedmap import RangeWriter, SortedMap, canonical, comparing, ranges
from corrie.storage.store import Store

PART = pa.struct([("at", pa.timestamp("us", "UTC")), ("tags", pa.list_(pa.string()))])
SCHEMA = pa.schema([("key", pa.string()), ("value", pa.string()), ("parts", pa.list_(PART))])

keys = st.text("ab/\0é\uffff😀", min_size=1, max_size=3)
parts = st.fixed_dictionaries(
    {
        "at": st.sampled_from([None, datetime(2020, 1, 2, tzinfo=UTC)]),
        "tags": st.none() | st.lists(st.sampled_from([None, "", "x"]), max_size=2),
    }
)
values = st.fixed_dictionaries(
    {
        "value": st.sampled_from([None, "", "a", "b" * 150]),
        "parts": st.none() | st.lists(st.none() | parts, max_size=2),
    }
)
edits = st.dictionaries(keys, st.none() | values, max_size=25)
some = settings(
    max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def store(lake, monkeypatch):
    monkeypatch.setattr(canonical, "MEAN_ROWS", 4)
    monkeypatch.setattr(canonical, "MOST_BYTES", 400)
    monkeypatch.setattr(comparing, "_FEW", 1)
    monkeypatch.setattr(sortedmap.map, "_EDITS_AT_ONCE", 3)
    return lake._connection.storage.root


def applied(old, changes):
    return old.apply(sorted(changes.items()), RangeWriter(old.store, f"maps/{uuid4().hex}/"))


def modelled(model, changes):
    rows = model | {key: row and row | {"key": key} for key, row in changes.items()}
    return {key: rows[key] for key in sorted(rows, key=str.encode) if rows[key]}


def listed(tables):
    return [row for table in tables for row in table.to_pylist()]


def numbers(store, count):
    return applied(SortedMap(store, SCHEMA), {f"{n:04}": {"value": "v"} for n in range(count)})


@some
@given(steps=st.lists(edits, max_size=3), prefix=keys, after=keys, data=st.data())
def test_a_map_holds_and_compares_as_a_dict_does(store, steps, prefix, after, data):
    found, model = SortedMap(store, SCHEMA), {}
    for changes in steps:
        changes |= dict.fromkeys(data.draw(st.sets(st.sampled_from([*model, "a"]))))
        old, was = found, model
        found, model = applied(old, changes), modelled(was, changes)
        assert list(old.diff(found)) == [
            (key, was.get(key), model.get(key))
            for key in sorted(was | model)
            if was.get(key) != model.get(key)
        ]
    found.save("maps/root")
    sortedmap.drop_cache()
    found = SortedMap.open(store, SCHEMA, "maps/root")

    found.validate("maps/", ())
    assert (found.count, listed(found.scan())) == (len(model), [*model.values()])
    assert listed(found.scan(prefix[0], after)) == [
        row for key, row in model.items() if key.startswith(prefix[0]) and key > after
    ]
    wanted = {prefix, after, *[*model][::2]}
    assert found.get(wanted).to_pylist() == [model[key] for key in model if key in wanted]
    at_once = applied(SortedMap(store, SCHEMA), model)
    assert [range[:4] for range in at_once.ranges] == [range[:4] for range in found.ranges]


@given(base=edits, source=edits, target=edits)
def test_a_merge_conflicts_only_where_both_sides_changed_a_key_differently(base, source, target):
    base = modelled({}, base)
    theirs, ours = modelled(base, source), modelled(base, target)

    def diff(side):
        tables = (pa.Table.from_pylist([*rows.values()], SCHEMA) for rows in (base, side))
        return comparing.diff(*([table] if table else [] for table in tables))

    merged = sortedmap.merge(diff(theirs), diff(ours), dict.__eq__)

    assert [(change.key, change.after, conflicts) for change, conflicts in merged] == [
        (key, theirs.get(key), ours.get(key) != base.get(key))
        for key in sorted(base | theirs)
        if theirs.get(key) not in (base.get(key), ours.get(key))
    ]


@given(a=values, b=values)
def test_rows_have_one_digest_exactly_if_they_are_equal(a, b):
    both = pa.Table.from_pylist([a | {"key": "k"}, b | {"key": "k"}], SCHEMA)
    assert (canonical.digest(both[:1]) == canonical.digest(both[1:])) == (a == b)


def test_one_change_writes_one_range_and_its_diff_reads_two(store, monkeypatch):
    old = numbers(store, 200)
    new = applied(old, {"0100": {"value": "w"}})
    sortedmap.drop_cache()
    read, get = [], Store.get
    monkeypatch.setattr(Store, "get", lambda self, key: read.append(key) or get(self, key))

    assert [change.key for change in old.diff(new)] == ["0100"]
    assert (len(set(new.ranges) - set(old.ranges)), len(read)) == (1, 2)
    assert applied(new, {"0100": {"value": "w"}, "absent": None}).ranges == new.ranges


def test_broken_text_is_not_found(store):
    found = numbers(store, 20)
    broken = f"{found.ranges[0].first}\ud800"
    assert (len(found.get([broken])), list(found.scan(broken))) == (0, [])


def test_a_range_with_other_rows_or_of_a_newer_format_is_refused(store, monkeypatch):
    found = numbers(store, 20)
    first, second, *_ = found.ranges
    store.put(first.key, store.get(second.key))
    sortedmap.drop_cache()
    with pytest.raises(CorruptDataError, match="damaged"):
        found.get([first.first])

    monkeypatch.setattr(ranges, "FORMAT_VERSION", 0)
    with pytest.raises(FormatVersionError):
        found.get([second.first])


def test_a_clients_map_must_be_its_own_in_order_and_as_listed(store):
    good = numbers(store, 20)
    first, second, *_ = good.ranges

    def validate(*listed, prefix="maps/"):
        SortedMap(store, SCHEMA, listed).validate(prefix, ())

    with pytest.raises(AccessDeniedError):
        validate(first, prefix="other/")
    with pytest.raises(AccessDeniedError):
        validate(first._replace(key="maps/../secret"))
    backwards = pa.Table.from_pylist([{"key": key} for key in "acb"], SCHEMA)
    unsorted = RangeWriter(store, "maps/x/").write(backwards)
    lies = [first._replace(rows=99), first._replace(last="0"), first._replace(digest="0"), unsorted]
    for bad in [(second, first), *([lie] for lie in lies)]:
        with pytest.raises(InvalidInputError):
            validate(*bad)


def test_a_small_object_that_would_decode_to_much_is_not_decoded(store):
    rows = pa.Table.from_pylist([{"key": f"{n}", "value": "v" * 999} for n in range(9)], SCHEMA)
    range_ = RangeWriter(store, "maps/x/").write(rows)
    packed = io.BytesIO()
    pq.write_table(rows.replace_schema_metadata({"corrie.sortedmap": "1"}), packed)
    store.put(range_.key, packed.getvalue())

    with pytest.raises(CorruptDataError):
        ranges.fetch(store, range_, SCHEMA)
