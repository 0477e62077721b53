"""One suite for the three catalogs. Namespace entries keep it free of any file format."""

import pickle
import secrets
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import corrie
from corrie.catalog.model import Change, Entry
from corrie.connections.checkout import Checkout


def entry(name, version=0):
    return Entry("namespace", name, f"id-{name}", "", {"version": version})


def put(lake, branch, name, version=0):
    checkout = Checkout(lake._connection, branch)
    return checkout.update("namespace", name, lambda _: entry(name, version), f"Put {name}")


def held(lake, ref):
    return {e.name: e.meta["version"] for e in lake._catalog.state(ref).entries}


def commit(lake, *changes, nonce=None):
    return lake._catalog.commit("main", list(changes), "A change", nonce or secrets.token_hex())


def test_branches_and_tags_keep_their_own_state(any_lake):
    first = put(any_lake, "main", "a")
    any_lake.branch("main").tag("v1")
    any_lake.branch("main").fork("team/try")
    put(any_lake, "team/try", "a", 1)
    put(any_lake, "main", "b")

    assert held(any_lake, "team/try") == {"a": 1}
    assert held(any_lake, "main") == {"a": 0, "b": 0}
    assert held(any_lake, "v1") == held(any_lake, first) == held(any_lake, first[:8]) == {"a": 0}
    assert [(r.name, r.kind) for r in any_lake.refs()] == [
        ("main", "branch"),
        ("team/try", "branch"),
        ("v1", "tag"),
    ]


def test_stale_change_commits_none_of_its_entries(any_lake):
    put(any_lake, "main", "a", 1)
    with pytest.raises(corrie.StaleError, match="namespace a"):
        commit(any_lake, Change(None, entry("b")), Change(entry("a", 0), entry("a", 2)))
    assert held(any_lake, "main") == {"a": 1}


def test_repeated_commit_is_applied_once(any_lake):
    first = commit(any_lake, Change(None, entry("a")), nonce="once")
    put(any_lake, "main", "a", 1)
    assert commit(any_lake, Change(None, entry("a")), nonce="once") == first
    assert held(any_lake, "main") == {"a": 1}


def test_racing_writers_lose_no_update(any_lake):
    put(any_lake, "main", "count")

    def add(_):
        checkout = Checkout(any_lake._connection, "main")
        checkout.update("namespace", "count", lambda e: entry("count", e.meta["version"] + 1), "+1")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert held(any_lake, "main") == {"count": 24}


def test_log_and_time_find_earlier_commits(any_lake):
    put(any_lake, "main", "a")
    put(any_lake, "main", "b")
    log = any_lake.ref("main").log()

    assert [c.message for c in log] == ["Put b", "Put a", "Create the lake"]
    assert log[0].parents == (log[1].id,)
    assert log[0].author == any_lake.access.whoami().subject
    assert held(any_lake, f"main@{log[1].time.isoformat()}") == {"a": 0}
    with pytest.raises(corrie.NotFoundError, match="did not exist yet"):
        any_lake.ref("main@2001-01-01")


def test_bad_refs_are_refused_by_cause(any_lake):
    main = any_lake.branch("main")
    main.tag("v1")
    for name in ["", "a b", "../x", "a@b", "-a", "a//b", "0123456789ab", "x\n"]:
        with pytest.raises(corrie.InvalidInputError, match="cannot name a branch"):
            main.fork(name)
    with pytest.raises(corrie.AlreadyExistsError, match="already a tag"):
        main.fork("v1")
    with pytest.raises(corrie.NotFoundError, match="'nope'"):
        any_lake.ref("nope")
    with pytest.raises(corrie.InvalidInputError, match="is a tag"):
        put(any_lake, "v1", "a")
    with pytest.raises(corrie.ConflictError, match="default branch"):
        main.delete()


def test_transaction_commits_all_or_nothing(any_lake):
    checkout = Checkout(any_lake._connection, "main")

    def write_both():
        for name in "ab":
            checkout.update("namespace", name, lambda _, name=name: entry(name), "unused")
        assert len(checkout.state().entries) == 2
        assert held(any_lake, "main") == {}

    with pytest.raises(ZeroDivisionError), checkout.transaction():
        write_both()
        raise ZeroDivisionError
    with checkout.transaction("Both") as both:
        write_both()
    assert both.commit == any_lake.ref().commit
    assert held(any_lake, "main") == {"a": 0, "b": 0}
    assert [c.message for c in any_lake.ref().log()] == ["Both", "Create the lake"]


def test_merge_goes_both_ways_and_more_than_once(any_lake):
    main = any_lake.branch()
    side = main.fork("side")
    put(any_lake, "side", "a")
    put(any_lake, "main", "b")
    assert [(e.name, e.change) for e in side.diff().entries] == [("a", "added")]
    assert [*map(str, side.merge(dry_run=True).entries)] == ["namespace a"]
    assert held(any_lake, "main") == {"b": 0}

    side.merge()
    assert side.merge().entries == ()
    put(any_lake, "main", "a", 1)
    main.merge(into=side)
    put(any_lake, "side", "a", 2)
    side.merge()
    assert held(any_lake, "main") == {"a": 2, "b": 0}


def test_conflict_names_entry_and_cause_and_keep_settles_it(any_lake):
    put(any_lake, "main", "a")
    side = any_lake.branch().fork("side")
    put(any_lake, "side", "a", 1)
    put(any_lake, "side", "b")
    commit(any_lake, Change(entry("a"), None))

    with pytest.raises(corrie.MergeConflictError, match="--keep a=source") as raised:
        side.merge()
    assert list(map(str, raised.value.conflicts)) == [
        "namespace a: dropped on the target, changed on the source"
    ]
    assert held(any_lake, "main") == {}
    side.merge(keep={"a": "source"})
    assert held(any_lake, "main") == {"a": 1, "b": 0}


def crossed(lake):
    """A branch that has merged `p` and `q`, as main has by itself: the two have two bases."""
    for name in "pq":
        lake.create_branch(name)
        put(lake, name, name)
    lake.branch("p").merge()
    lake.branch("q").merge()
    side = lake.create_branch("side", "p")
    lake.branch("q").merge(into=side)
    return side


def test_a_diff_after_crossing_merges_has_only_what_the_branch_did_itself(lake):
    side = crossed(lake)
    assert not side.diff()
    put(lake, "side", "p", 1)
    put(lake, "side", "q", 1)
    assert [(e.name, e.change) for e in side.diff().entries] == [("p", "changed"), ("q", "changed")]


def test_crossing_merges_do_not_bring_back_a_dropped_entry(lake):
    side = crossed(lake)
    commit(lake, Change(entry("p"), None), Change(entry("q"), None))

    side.merge()
    assert held(lake, "main") == {}


def test_revert_undoes_one_commit_and_keeps_later_ones(any_lake):
    put(any_lake, "main", "a")
    mistake = put(any_lake, "main", "a", 1)
    put(any_lake, "main", "b")
    any_lake.branch().revert(mistake)
    assert held(any_lake, "main") == {"a": 0, "b": 0}


def test_protected_branch_changes_only_by_merge(any_lake):
    main = any_lake.branch()
    main.protect()
    with pytest.raises(corrie.AccessDeniedError, match="only by merge"):
        put(any_lake, "main", "a")
    side = main.fork("side")
    put(any_lake, "side", "a")
    side.merge()
    assert held(any_lake, "main") == {"a": 0}


def test_deleted_branch_can_be_restored_until_gc(any_lake):
    any_lake.create_branch("side")
    put(any_lake, "side", "a")
    head = any_lake.branch("side").delete()
    any_lake.gc()
    any_lake.create_branch("again", head).delete()
    assert any_lake.gc(0, dry_run=True).commits == any_lake.gc(0).commits == 1
    with pytest.raises(corrie.NotFoundError, match="expired"):
        any_lake.create_branch("again", head)


def test_expiry_spares_heads_tags_merge_bases_and_pins(any_lake):
    commits = [put(any_lake, "main", "a", version) for version in range(6)]
    any_lake.create_tag("v1", commits[1])
    any_lake.create_branch("side", commits[2])
    put(any_lake, "side", "b")
    any_lake._catalog.pin(commits[3], 600)
    any_lake._catalog.unpin(any_lake._catalog.pin(commits[4], None))

    assert any_lake.expire(days=0).commits == 3
    assert [held(any_lake, commits[n]) for n in (1, 2, 3, 5)] == [{"a": n} for n in (1, 2, 3, 5)]
    with pytest.raises(corrie.NotFoundError, match="expired"):
        held(any_lake, commits[4])
    any_lake.branch("side").merge()
    assert held(any_lake, "main") == {"a": 5, "b": 0}


def test_field_ids_are_never_given_twice(any_lake):
    reserve = any_lake._catalog.reserve_field_ids
    assert [reserve("t", 3, 2), reserve("t", 3, 1), reserve("t", 0, 0)] == [5, 6, 6]


def test_connection_survives_pickling(any_lake):
    copy = corrie.Lake(pickle.loads(pickle.dumps(any_lake._connection)))
    put(copy, "main", "a")
    assert held(any_lake, "main") == {"a": 0}


def test_a_merge_is_refused_once_either_side_has_moved_since_its_review(any_lake):
    main, side = any_lake.branch(), any_lake.create_branch("side")
    side.import_table("a", pa.table({"n": [1]}))
    reviewed, target = side.diff().commit, main.commit
    side.import_table("b", pa.table({"n": [1]}))
    with pytest.raises(corrie.ConflictError, match="side is at"):
        side.merge(expect=reviewed)
    main.import_table("c", pa.table({"n": [1]}))
    with pytest.raises(corrie.ConflictError, match="main is at"):
        side.merge(expect=side.commit, expect_target=target)
    with pytest.raises(corrie.InvalidInputError, match="commit's id"):
        side.merge(expect="side")
    assert main.tables() == ["c"]
    side.merge(expect=side.commit[:12], expect_target=main.commit)
    assert main.tables() == ["a", "b", "c"]


def test_a_commit_with_the_longest_message_can_be_reverted(lake):
    main = lake.branch()
    main.revert(main.import_table("t", pa.table({"n": [1]}), message="x" * 100_000).commit)
    assert main.tables() == []
