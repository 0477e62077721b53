"""Lineage over several hops, through appends, branches, reverts and closed entries."""

import pyarrow as pa
import pytest

import corrie
from corrie.catalog.commits.derivations import Derivation, Read
from corrie.catalog.model import Change
from corrie.lineage.recorder import recorder
from corrie.lineage.records import Input, Model

ROWS = pa.table({"n": [1, 2]})


def hops(links):
    return [f"{link.source.name}>{link.target.name}" for link in links]


def back(lake, name, ref="main"):
    return sorted(hops(lake.lineage.trace(name, ref).upstream))


def train(lake, name, *inputs):
    record = recorder(lake._connection).record(name, "main")
    recorder(lake._connection).add(record.id, inputs=inputs, models=(Model(name, "1"),))
    return record


def chain(lake):
    main = lake.branch()
    main.import_table("a", ROWS)
    read_at = main.commit
    main.create_table("b", "from a")
    main.create_table("c", "from b")
    main.pack("samples", query="from c")
    return read_at


def test_chain_is_followed_both_ways_also_once_its_commits_have_expired(any_lake):
    read_at = chain(any_lake)
    record = train(any_lake, "model", Input("dataset", "samples"))
    any_lake.branch().drop_table("b")
    any_lake.branch().rename_table("c", "d")
    any_lake.expire(days=0)

    upstream = any_lake.lineage.trace("model").upstream
    assert hops(upstream) == ["samples>model", "d>samples", "b>d", "a>b"]
    assert upstream[-1].read_at == (read_at,)
    onward = any_lake.lineage.trace("a")
    assert hops(onward.downstream) == ["a>b", "b>d", "d>samples", "samples>model"]
    assert [run.id for run in onward.used_by] == [record.id]


def test_a_version_has_the_inputs_of_the_data_that_it_holds(lake):
    main = lake.branch()
    for name in ("a", "other"):
        main.import_table(name, ROWS)
    main.import_table("t", ROWS)
    first = main.create_table("t", "from a", replace=True).commit
    main.revert(first)
    assert back(lake, "t") == []

    main.create_table("t", "from a", replace=True)
    main.import_table("t", ROWS, mode="append")
    main.create_table("t", "from t union all from other", replace=True)
    assert back(lake, "t") == ["a>t", "other>t"]
    early = train(lake, "early", Input("table", "t"))

    main.create_table("t", "from other", replace=True)
    main.create_table("later", "from t")
    train(lake, "late", Input("table", "t"))
    assert (back(lake, "t"), back(lake, "t", first)) == (["other>t"], ["a>t"])
    onward = lake.lineage.trace("a")
    assert (hops(onward.downstream), onward.used_by) == (
        ["a>t", "t>early"],
        (lake.lineage.of(early.id),),
    )

    main.import_table("t", ROWS, mode="replace")
    assert back(lake, "t") == []


def test_a_merge_has_the_inputs_of_both_sides(lake):
    main = lake.branch()
    main.import_table("a", ROWS)
    main.import_table("rates", pa.table({"id": [1, 2], "rate": [5, 6]}))
    main.create_table("t", "from a")
    side = main.fork("side")
    side.table("t").add_columns({"rate": "rates.rate"}, join="join rates on rates.id = t.n")
    main.table("t").add_columns({"twice": "2 * n"})
    assert back(lake, "t") == ["a>t"]
    side.merge()
    assert back(lake, "t") == ["a>t", "rates>t"]


def test_what_a_transaction_staged_is_read_at_its_commit(lake):
    main = lake.branch()
    with main.transaction() as transaction:
        staged = main.import_table("a", ROWS)
        main.create_table("b", "from a")
        main.create_table("c", "from b")
    upstream = lake.lineage.trace("c").upstream
    assert hops(upstream) == ["b>c", "a>b"]
    assert {link.read_at for link in upstream} == {(transaction.commit,)} != {(staged.commit,)}


def test_a_closed_entry_ends_a_chain_and_is_not_named(lake, server):
    chain(lake)
    lake.branch().rename_table("b", "salaries")
    lake.access.grant("table", "salaries", "group:hr", "read")
    for dropped in (False, True):
        ada = server.connect("ada")
        assert (back(ada, "samples"), ada.lineage.trace("a").downstream) == (["c>samples"], ())
        assert "salaries" not in repr(ada._catalog.state("main"))
        assert len(back(server.connect("bo", groups=["hr"]), "samples")) == 3
        if not dropped:
            lake.branch().drop_table("salaries")


def test_views_are_links_at_the_ref(lake):
    main = lake.branch()
    main.import_table("a", ROWS)
    main.import_table("other", ROWS)
    main.create_table("b", "from a")
    main.execute("create view inner_ as from b")
    main.execute("create view outer_ as from inner_ union all from other")
    main.tag("v1")
    assert hops(lake.lineage.trace("a").downstream) == ["a>b", "b>inner_", "inner_>outer_"]
    assert back(lake, "OUTER_") == ["a>b", "b>inner_", "inner_>outer_", "other>outer_"]

    main.create_table("b", "from other", replace=True)
    main.execute("create or replace view inner_ as from other")
    main.execute("create view old as from inner_ at (version => 'v1')")
    main.execute("create view broken as from b")
    assert hops(lake.lineage.trace("a").downstream) == ["a>b", "b>inner_", "inner_>old"]
    assert back(lake, "old") == ["a>b", "b>inner_", "inner_>old"]
    main.drop_table("b")
    assert (back(lake, "inner_"), back(lake, "broken")) == (["other>inner_"], [])


def test_a_closed_view_or_input_has_no_link(lake, server):
    main = lake.branch()
    for name in ("a", "salaries"):
        main.import_table(name, ROWS)
    for view, table in {"secret": "a", "paid": "salaries", "shown": "a", "top": "secret"}.items():
        main.execute(f"create view {view} as from {table}")
    for name in ("secret", "salaries"):
        lake.access.grant("table", name, "group:hr", "read")
    ada, bo = server.connect("ada"), server.connect("bo", groups=["hr"])
    assert hops(ada.lineage.trace("a").downstream) == ["a>shown"]
    assert (back(ada, "paid"), back(ada, "top")) == ([], [])
    assert (back(bo, "paid"), back(bo, "top")) == (["salaries>paid"], ["a>secret", "secret>top"])


def test_a_writer_cannot_add_to_the_lineage_of_a_closed_entry(lake, server):
    chain(lake)
    lake.access.grant("table", "b", "group:hr", "write")
    state = lake._catalog.state("main")
    open_, closed = state.get("table", "a"), state.get("table", "b")
    claim = Derivation("0" * 32, closed, (), (Read(open_, state.commit),))
    with pytest.raises(corrie.AccessDeniedError):
        server.connect("eve", "writer")._catalog.commit(
            "main", [Change(open_, None)], "Drop", "nonce", (claim,)
        )


def test_command_prints_the_chain_as_a_tree(lake, cli):
    chain(lake)
    lines = [line.partition(" at ")[0] for line in cli("lineage", "b").stdout.splitlines()]
    assert lines == [
        *("Made from:", "  table b", "    table a", ""),
        *("Made into:", "  table b", "    table c", "      dataset samples"),
    ]
    [link] = cli("lineage", "b", "--json").json["upstream"]
    assert (link["source"], link["path"]) == ({"kind": "table", "name": "a"}, "")
