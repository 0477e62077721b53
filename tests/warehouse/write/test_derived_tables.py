"""Tables made from queries go stale, and are rebuilt."""

import pytest

from corrie.errors import ConflictError, InvalidInputError, NotFoundError


@pytest.fixture
def main(lake):
    main = lake.branch("main")
    main.import_table("raw", {"n": [1, 2]})
    main.import_table("rates", {"rate": [10]})
    main.create_table("clean", "select n from raw where n > 0")
    main.create_table("scale", "select rate from rates")
    main.create_table("total", "select sum(n * rate)::bigint as total from clean, scale")
    return main


def stale(ref):
    infos = (ref.table(name).info() for name in ref.tables())
    return {info.name: info.changed_inputs for info in infos if info.stale}


def total(ref):
    return ref.table("total").to_arrow()["total"].to_pylist()


def test_a_rebuild_brings_stale_ancestors_up_to_date_in_one_commit(main, cli):
    assert stale(main) == {}
    main.import_table("raw", {"n": [3]}, mode="append")
    assert stale(main) == {"clean": ("raw",), "total": ("clean",)}
    assert cli("table", "list").stdout.count("stale") == 2
    assert "refresh total --rebuild" in cli("table", "show", "total").stdout
    before, fresh = main.commit, main.table("scale").metadata_location

    done = cli("table", "refresh", "total", "--rebuild", "--json")

    assert (total(main), stale(main)) == ([60], {})
    assert (main.log()[0].id, main.log()[0].parents) == (done.json["commit"], (before,))
    assert main.table("scale").metadata_location == fresh
    assert "Rebuilt clean first" in done.stderr

    assert main.table("raw").compact().rows == 3
    assert stale(main) == {}
    main.table("raw").add_columns({"twice": "2 * n"})
    assert stale(main).keys() == {"clean", "total"}


def test_staleness_follows_merges_and_reverts(main):
    work = main.fork("work")
    work.import_table("raw", {"n": [3]}, mode="append")
    work.table("total").rebuild()
    main.table("total").add_columns({"half": "total / 2"})
    work.merge()
    assert (total(main), stale(main)) == ([60], {})

    added = main.import_table("rates", {"rate": [1]}, mode="append")
    assert stale(main).keys() == {"scale", "total"}
    main.revert(added.commit)
    assert stale(main) == {}


def test_a_rebuild_that_fails_changes_nothing(main):
    main.import_table("raw", {"n": [3]}, mode="append")
    main.drop_table("rates")
    main.create_table("own", "select 1 as n")
    main.create_table("own", "select n + 1 as n from own", replace=True)
    before = main.commit

    assert stale(main)["scale"] == ("rates",)
    assert "own" not in stale(main)
    with pytest.raises(NotFoundError, match="rates"):
        main.table("total").rebuild()
    with pytest.raises(InvalidInputError, match="no query"):
        main.table("raw").rebuild()
    with pytest.raises(ConflictError, match="apply twice"):
        main.table("own").rebuild()
    assert main.commit == before


def test_a_reader_learns_nothing_of_an_input_that_is_closed_to_them(main, cli, server):
    cli("grant", "add", "table", "raw", "user:bob")
    main.import_table("raw", {"n": [3]}, mode="append")
    assert stale(server.connect("ada", "reader").ref("main")) == {}
    bob = server.connect("bob", "writer").branch("main")
    assert stale(bob).keys() == {"clean", "total"}
    bob.table("total").rebuild()
    assert total(main) == [60]


def test_staleness_is_seen_through_a_view(main):
    main.execute("create view big as from clean where n > 1; create table seen as from big")
    assert stale(main) == {}
    main.execute("insert into raw values (3)")
    assert stale(main)["seen"] == ("clean",)

    assert main.table("seen").rebuild().rows == 2
    assert stale(main).keys() == {"total"}
    main.execute("create or replace view big as from clean")
    assert stale(main)["seen"] == ("big",)


def test_a_table_of_raw_files_is_stale_once_they_change(main, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    main.files("landed").put(tmp_path / "a.txt")
    main.create_table("listed", "select path from files('landed')")
    assert stale(main) == {}
    main.files("landed").put(tmp_path / "a.txt", prefix="more/")
    assert stale(main) == {"listed": ("landed",)}
    assert (main.table("listed").rebuild().rows, stale(main)) == (2, {})
