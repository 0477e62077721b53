"""Random input for what reads callers' filters and models' replies."""

import re
from datetime import UTC, datetime
from itertools import pairwise

import lancedb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from lancedb.index import LabelList

from corrie.access.principal import Principal
from corrie.corpus.answers import events, markers, units
from corrie.corpus.records.filters import Filter
from corrie.corpus.records.record import SCHEMA, Record, Revision, to_row
from corrie.corpus.search.corrections import Corrections
from corrie.corpus.search.hits import Hit
from corrie.errors import InvalidInputError
from support.fuzz import cases, soup

SIGNS = ["'", "''", '"', "\\", "`", "==", "--", "/*", "]", ")", ",", " OR true", "%", "é", "a", "A"]
NAMES = [f"group:{first}{second}" for first in SIGNS for second in SIGNS]
REVISION = Revision("h", "t", 1, "txt", "", 1, datetime(2025, 1, 1, tzinfo=UTC))
RECORD = Record("id", "a[1].txt", "", (REVISION,), {"a": [1, "x", True], "b": 1.5})
ROWS = pa.Table.from_pylist([to_row(RECORD)], SCHEMA)

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.datetimes()
    | st.sampled_from(["2025-01-01", "0001-01-01T00:00+23:59", "9999-12-31", "\ud800"])
    | soup(*"[]!^-*?\\az&|~", most=8)
)
KEYS = st.sampled_from(["path", "type", "modified", "metadata", "gte", "lt", "a", "b", 1])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2)
)
BOUNDS = st.dictionaries(st.sampled_from(["gte", "gt", "lte", "lt"]), SCALARS, max_size=2)
FILTERS = VALUES | st.one_of(
    st.fixed_dictionaries({"path": SCALARS}),
    st.fixed_dictionaries({"modified": BOUNDS}),
    st.fixed_dictionaries({"metadata": st.dictionaries(KEYS, BOUNDS | VALUES, max_size=2)}),
)


def in_pieces(whole, cuts):
    edges = [0, *sorted(cut for cut in cuts if cut < len(whole)), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


@cases(100)
@given(FILTERS)
@example({"metadata": {1: "x", "a": 1}})
def test_a_filter_is_refused_or_decides(given):
    try:
        filter = Filter.parse(given)
    except InvalidInputError as error:
        assert str(error).startswith("filter")
    else:
        assert [*np.concatenate(filter.split(ROWS))] == [RECORD.key(REVISION)]


def test_a_valid_filter_is_taken_and_decides_rightly():
    for given_, expected in [
        ({"path": "a*.txt"}, True),
        ({"path": "b*"}, False),
        ({"modified": {"gte": "2025-01-01"}}, True),
        ({"modified": {"lt": "2025-01-01"}}, False),
        ({"metadata": {"b": {"gt": 1}}}, True),
        ({"metadata": {"a": "y"}}, False),
    ]:
        assert len(Filter.parse(given_).split(ROWS)[0]) == expected


@pytest.fixture(scope="module", params=["scanned", "indexed"])
def rows(request, tmp_path_factory):
    """A row for each name. Their keys reach the largest that a revision can have."""
    copies = {2**63 - 1 - number: (name,) for number, name in enumerate(NAMES)} | {0: ()}
    data = pa.table({"revision": list(copies), "readers": list(copies.values())})
    table = lancedb.connect(tmp_path_factory.mktemp("lance")).create_table("rows", data)
    if request.param == "indexed":
        table.create_index("readers", config=LabelList())
    return table, copies


@cases(25)
@given(st.frozensets(st.sampled_from(NAMES), max_size=8), st.sets(st.integers(0, 256), max_size=3))
def test_lance_passes_exactly_the_rows_that_the_rendered_filter_means(rows, names, changed):
    """Only tables of the first format are filtered by names, which hold any character."""
    table, copies = rows
    wanted = {key for key, copy in copies.items() if names & set(copy)}
    wanted ^= {list(copies)[index] for index in changed}
    groups = {
        (frozenset(copy), (("everyone",),) if key in wanted else None): np.array([key])
        for key, copy in copies.items()
    }
    caller = Principal("ada", groups=tuple(name.removeprefix("group:") for name in names))
    where = Corrections(0, True, groups).prefilter(caller).sql()
    passed = table.search().where(where).limit(None).to_arrow()
    assert set(passed["revision"].to_pylist()) == wanted


@cases(100)
@given(soup(*".?!。…»\"')] \n\n|-•,;\u00a0\x1c", "Dr", "A", "b", "1", "[1]", " | ", "字", most=60))
def test_the_units_of_any_text_are_in_order_and_quote_every_word(text):
    text = f"Start {text}".rstrip()
    found = units.split(Hit("a.md", text, 1, None, None, "", 0, len(text), "", "id", "hash"))
    assert all(before.body[1] <= after.body[0] for before, after in pairwise(found))
    spans = sorted({span for unit in found for span in unit.spans})
    kept = "".join(markers.quoted(text[start:end]) for start, end in spans)
    assert list(filter(str.isalnum, kept)) == list(filter(str.isalnum, text))


def checked(pieces):
    check = markers.MarkerCheck(2)
    shown = "".join(map(check.feed, pieces)) + check.feed("", last=True)
    return shown, check.cited, check.declined


@cases(150)
@given(
    soup(*"[[]]127, !`\n*", "[1]", "[9]", "٣", "word", "NO_", "ANSWER", "```"),
    st.lists(st.integers(0, 40), max_size=12),
)
@example("[[9]7]", [])
@example("[1 [9]7]", [3])
def test_no_marker_points_at_nothing_however_the_reply_is_cut(reply, cuts):
    shown, cited, declined = checked(in_pieces(reply, cuts))
    assert (shown, cited, declined) == checked([reply])
    assert "![" not in shown
    assert declined or shown.count("word") == reply.count("word")
    if "`" not in reply:
        assert {int(number) for number in re.findall(r"\[(\d{1,3})\]", shown)} == cited <= {1, 2}


def test_a_stray_backtick_does_not_end_the_checking():
    assert checked(["It`s so.\nYes [1] [9]."])[:2] == ("It`s so.\nYes [1].", {1})


@cases(80)
@given(
    st.lists(st.tuples(st.sampled_from(["message", "delta"]), soup(*"a :\n\u2028\f\x85", most=6))),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.lists(st.integers(0, 120), max_size=20),
)
def test_events_come_back_as_sent_with_any_line_end_and_cut(sent, newline, mark, cuts):
    sent = [(name, f"x{data}") for name, data in sent]
    text = "".join(
        f"event: {name}\n: ping\nid: 1\ndata: " + data.replace("\n", "\ndata: ") + "\n\n"
        for name, data in sent
    )
    stream = f"{mark}{text}data: cut off\n".replace("\n", newline).encode()
    assert [(name, data.decode()) for name, data in events.read(in_pieces(stream, cuts))] == sent


@cases(100)
@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"data:", b"event:", b"\n", b"\r"])))
def test_any_stream_gives_the_same_events_however_it_is_cut(blocks):
    assert list(events.read(blocks)) == list(events.read([b"".join(blocks)]))
