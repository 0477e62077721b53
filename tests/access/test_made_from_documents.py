"""What SQL makes of documents starts closed to all but its maker and admins."""

import pytest

import corrie
from support import corpus
from support.service import serving

HITS = "select path, text from search('docs', 'pay', mode := 'keyword', rerank := false)"
PATHS = "select path from documents('docs')"


@pytest.fixture(scope="module")
def server(new_lake):
    with new_lake() as lake, serving(lake) as service:
        corpus.write(lake, {"pay.txt": "Pay rises in May."}, readers=("group:hr",))
        lake.branch().execute(f"create view paths as {PATHS}; create table notes (path text)")
        lake.branch().tag("v1")
        yield service


@pytest.fixture
def branches(server, request):
    """One new branch, as its maker sees it, and as another writer with the same groups does."""
    name = f"work{len(server.lake.refs())}"
    server.lake.create_branch(name)
    return (server.connect(who, "writer", ["hr"]).branch(name) for who in ("hal", "wen"))


def names(ref):
    return {*ref.tables(), *ref.datasets()} - {"notes"}


@pytest.mark.parametrize(
    "script",
    [
        f"create table made as {HITS}",
        "create table made as from paths at (version => 'v1')",
        f"create table made (path text); insert into made {PATHS}",
        "create table made as select '' as path; update made set path = (from paths)",
        f"create temp table step as {HITS}; create table made as from step",
        f"create table step as {HITS}; alter table step rename to made",
    ],
)
def test_a_script_closes_what_it_fills(server, branches, script):
    maker, other = branches
    maker.execute(script)
    assert maker.sql("select path from made")["path"].to_pylist() == ["pay.txt"]
    assert names(other) == set()
    assert "made" not in other.log()[0].message
    entry = maker._checkout.state().get("table", "made")
    with pytest.raises(corrie.AccessDeniedError):
        other._checkout.connection.storage.reader(entry)
    sources = {str(link.source) for link in server.lake.lineage.trace("made", maker.name).upstream}
    assert "corpus docs" in sources


def test_so_does_each_other_way_of_filling(server, branches):
    maker, other = branches
    assert "starts closed" in maker.create_table("first", HITS).notes[0]
    maker.create_table("second", "from first")
    maker.pack("packed", query=HITS)
    for name in ("inserted", "featured", "untouched"):
        maker.import_table(name, {"path": ["x"]})
    request = {"query": "insert into inserted from paths", "write": True, "ref": maker.name}
    server.client("hal", "writer", ["hr"]).post("/v1/sql", json=request).raise_for_status()
    maker.table("featured").add_columns({"last": "(select max(path) from paths)"})
    assert names(other) == {"untouched"}
    assert len(names(maker)) == len(names(server.lake.ref(maker.name))) == 6


def test_a_merge_computes_no_feature_from_documents(branches):
    maker, _ = branches
    maker.import_table("ranked", {"n": [1]})
    maker.execute("create view listed as select 'none' as path")
    side = maker.fork(f"{maker.name}-side")
    side.table("ranked").add_columns({"last": "(select max(path) from listed)"})
    maker.execute(f"create or replace view listed as {PATHS}; insert into ranked values (2)")
    with pytest.raises(corrie.MergeConflictError, match="It reads documents"):
        side.merge(into=maker, recompute=True)


def test_work_on_a_branch_closes_nothing_that_another_ref_has(branches):
    maker, other = branches
    head = maker.commit
    with pytest.raises(corrie.ConflictError, match="would close table notes"):
        maker.execute(f"create table fine as {PATHS}; insert into notes {PATHS}")
    assert (maker.commit, other.tables()) == (head, ["notes"])


def test_an_admin_shares_it_and_only_its_maker_goes_on_filling_it(server, branches):
    (maker, other), access = branches, server.lake.access
    access.grant("table", "shared", "everyone", "write")
    maker.create_table("shared", PATHS)
    maker.create_table("kept", PATHS)
    maker.fork(f"{maker.name}-copy")
    assert names(other) == set()
    assert [g.principal for g in access.grants() if g.name == "kept"] == ["user:hal"]

    access.revoke("table", "shared", "everyone")
    access.grant("table", "shared", "user:wen", "write")
    maker.execute(f"insert into shared {PATHS}")
    other.create_table("summary", "select count(*) as n from shared")
    assert other.sql("from summary")["n"].to_pylist() == [2]
    with pytest.raises(corrie.ConflictError, match="would close table shared"):
        other.execute(f"insert into shared {PATHS}")

    access.revoke("table", "kept", "user:hal")
    assert names(maker) == {"shared", "summary"}
    access.reset_grants("table", "kept")
    assert names(other) == {"kept", "shared", "summary"}
