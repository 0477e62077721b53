"""Views: made, read, versioned and merged."""

from dataclasses import replace

import pyarrow as pa
import pytest

import corrie
from corrie.catalog.model import Change
from corrie.ref import checkout_of
from corrie.sql.relations import resolving
from corrie.sql.relations.views import Definition
from corrie.views import edits


def create(branch, name, query, **options):
    return edits.create_view(checkout_of(branch), name, query, **options)


def column(ref, query):
    return ref.sql(query).column(0).to_pylist()


@pytest.fixture
def main(lake):
    main = lake.branch()
    main.import_table("trips", pa.table({"id": [1, 2, 3], "fare": [5, 20, 50]}))
    create(main, "dear", "select id from trips where fare > 10; -- the ones to look at")
    return main


def test_a_view_reads_the_rows_of_the_ref_that_it_is_read_at(main):
    before = main.tag("before")
    main.import_table("trips", pa.table({"id": [4], "fare": [99]}), mode="append")
    create(main, "sales.dearest", 'select max(id) from "default".dear', columns=["last"])

    assert column(before, "from dear order by 1") == [2, 3]
    assert main.sql("from sales.dearest").to_pydict() == {"last": [4]}
    assert column(main, "from dear except from dear at (version => 'before')") == [4]
    assert (main.views(), main.tables()) == (["dear", "sales.dearest"], ["trips"])
    assert column(main, "show tables") == ["dear", "sales.dearest", "trips"]
    assert main.table("trips").delete("id in (from dear)").rows == 3


def test_a_bare_name_in_a_view_is_not_taken_from_its_namespace_or_its_reader(main):
    main.import_table("sales.trips", pa.table({"id": [7]}))
    create(main, "sales.ids", "select id from trips")
    assert column(main, "from sales.ids union all from sales.trips order by 1") == [1, 2, 3, 7]
    assert column(main, "with trips as (select 0 id) from sales.ids order by 1") == [1, 2, 3]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from nowhere", "no table 'nowhere'"),
        ("select tip from trips", '"tip" not found'),
        ("from trips where fare > ?", "no parameters"),
        ("from trips; drop table trips", "read-only"),
        ("from read_csv('x.csv')", "not available"),
        ("select 1) union all (select 2", "syntax error"),
        ("from dear", "cannot read itself: dear reads dear"),
    ],
)
def test_a_view_that_would_not_run_is_refused(main, query, cause):
    head = main.commit
    with pytest.raises(corrie.CorrieError, match=cause):
        create(main, "dear", query, replace=True)
    assert main.commit == head


def test_a_broken_view_is_named_with_the_cause(main):
    create(main, "above", "from dear")
    main.import_table("trips", pa.table({"id": [1]}), mode="replace")
    with pytest.raises(corrie.InvalidInputError, match=r'^View dear cannot be read.*"fare"'):
        main.sql("from above")
    main.drop_table("trips")
    with pytest.raises(corrie.NotFoundError, match=r"^View dear cannot be read.*no table 'trips'"):
        main.sql("from above")


def test_a_circle_that_a_merge_made_and_deep_nesting_are_refused(main, monkeypatch):
    create(main, "other", "select 1 id")
    side = main.fork("side")
    create(side, "other", "from dear", replace=True)
    create(main, "dear", "from other", replace=True)
    create(main, "third", "from dear")
    with monkeypatch.context() as patch:
        patch.setattr(resolving, "DEEPEST_VIEW", 3)
        assert column(main, "from third") == [1]
        with pytest.raises(corrie.InvalidInputError, match="over 3 deep"):
            create(main, "fourth", "from dear, third")
    side.merge()
    with pytest.raises(corrie.InvalidInputError, match="itself: dear reads other reads dear"):
        main.sql("from third")


def test_tables_and_views_have_one_set_of_names(main):
    checkout = checkout_of(main)
    for clash in (
        lambda: create(main, "TRIPS", "select 1", replace=True),
        lambda: main.import_table("dear", pa.table({"n": [1]}), mode="replace"),
        lambda: main.rename_table("trips", "dear"),
        lambda: edits.rename_view(checkout, "dear", "trips"),
    ):
        with pytest.raises(corrie.AlreadyExistsError, match=r"so no (table|view) can have"):
            clash()
    with pytest.raises(corrie.AlreadyExistsError), main.transaction():
        main.rename_table("trips", "dear")
        pytest.fail("A transaction must not get to read a name that is two things.")
    with pytest.raises(corrie.NotFoundError, match="dear is a view, not a table"):
        main.drop_table("dear")
    with main.transaction():
        main.create_table("kept", "from dear")
        edits.drop_view(checkout, "dear")
        main.rename_table("kept", "dear")
    assert (main.views(), main.tables()) == ([], ["dear", "trips"])


@pytest.mark.parametrize(("keep", "value"), [("source", "view"), ("target", "table")])
def test_a_merge_does_not_bring_a_view_and_a_table_of_one_name(main, keep, value):
    side = main.fork("side")
    create(side, "both", "select 'view'")
    main.create_table("both", "select 'table' as kind")
    with pytest.raises(corrie.MergeConflictError, match="a view on the source, a table on the"):
        side.merge()
    side.merge(keep={"both": keep})
    assert column(main, 'from "both"') == [value]
    assert column(main, "show tables").count("both") == 1


def test_views_are_diffed_merged_and_reverted(main):
    create(main, "dear", "select id\nfrom trips\nwhere fare > 10", replace=True)
    side, rival = main.fork("side"), main.fork("rival")
    for branch, least in ((side, 30), (rival, 40)):
        create(branch, "dear", f"select id\nfrom trips\nwhere fare > {least}", replace=True)
        create(branch, "same", "select 1")
    changed, added = side.diff().entries
    assert changed.lines == ("  from trips", "- where fare > 10", "+ where fare > 30")
    assert (added.kind, added.details) == ("view", {"before": None, "after": "select 1"})

    merged = side.merge()
    assert column(main, "from dear") == [3]
    with pytest.raises(corrie.MergeConflictError) as conflict:
        rival.merge()
    assert [(c.name, c.cause) for c in conflict.value.conflicts] == [
        ("dear", "both sides changed its query")
    ]
    main.revert(merged.commit)
    assert (column(main, "from dear order by 1"), main.views()) == ([2, 3], ["dear"])


def test_a_view_gives_nobody_a_right(server, main):
    writer, client = server.connect("wen", "writer").branch(), server.client("wen", "writer")
    create(writer, "everything", "from trips")
    assert column(writer, "from dear order by 1") == [2, 3]

    server.lake.access.grant("table", "trips", "group:hr")
    reply = client.post("/v1/sql", json={"query": "from dear"})
    assert reply.status_code == 404
    assert "no table 'trips'" in reply.json()["detail"]
    with pytest.raises(corrie.NotFoundError, match="no table 'trips'"):
        writer.sql("from everything")
    assert column(writer, "select count(*) from information_schema.columns") == [0]

    server.lake.access.grant("view", "dear", "group:hr")
    assert writer.views() == client.get("/v1/refs/main/entries").json()["views"] == ["everything"]
    assert "dear" not in " ".join(commit.message for commit in writer.log())
    with pytest.raises(corrie.AccessDeniedError):
        create(writer, "dear", "select 1")
    assert column(server.connect("hal", groups=["hr"]).ref(), "from dear order by 1") == [2, 3]


def test_the_server_stores_no_malformed_view_and_runs_no_unchecked_one(server):
    checkout = checkout_of(server.connect("wen", "writer").branch())
    sound = Definition({"duckdb": "from duckdb_views()"}).entry("v", "one")
    for entry in (
        replace(sound, meta={}),
        replace(sound, name="V"),
        Definition({}).entry("v", "one"),
        Definition({"duckdb": 1}).entry("v", "one"),
    ):
        with pytest.raises(corrie.InvalidInputError, match="not a view"):
            checkout.commit([Change(None, entry)], "Add v")
    checkout.commit([Change(None, sound)], "Add v")
    reply = server.client().post("/v1/sql", json={"query": "from v"})
    assert "duckdb_views() is not available" in reply.json()["detail"]


def test_a_table_is_stale_when_its_view_changes_or_the_other_ref_that_it_read(main):
    side = main.fork("side")
    side.create_table("ids", "from dear")
    side.create_table("own", "from trips except from trips at (version => 'main')")
    assert not any(side.table(name).info().stale for name in ("ids", "own"))
    create(side, "dear", "select id from trips", replace=True)
    main.table("trips").delete("id = 1")
    assert all(side.table(name).info().stale for name in ("ids", "own"))
    side.table("own").rebuild()
    assert (column(side, "from own"), side.table("own").info().stale) == ([1], False)
