import pickle
import random

import pytest

from corrie import AccessDeniedError, ConflictError, NotFoundError
from corrie.access.principal import Principal
from corrie.corpus.acl import store as acl_store
from corrie.corpus.records.documents import content_hash
from corrie.corpus.search import corrections, search
from corrie.corpus.write.writer import CorpusWriter
from corrie.sortedmap import canonical
from support.corpus import RECIPE, checkout, corpus, found, put, write

FIONA = Principal("fiona", "reader", ("finance",))
OTTO = Principal("otto", "reader", ("it's \\ odd",))
WENDY = Principal("wendy", "writer")
BUDGET = {"budget.txt": "The travel budget is nine million euros."}
LEAVE = {"leave.txt": "Parental leave lasts sixteen weeks."}


def paths(lake, ref="main", caller=None):
    return [path for path, _ in found(lake, ref, caller)]


def test_a_document_for_a_group_does_not_exist_for_others(lake):
    write(lake, LEAVE)
    lake.branch("main").tag("before")
    write(lake, BUDGET, readers=["group:finance"])

    assert paths(lake, caller=FIONA) == ["budget.txt", "leave.txt"]
    assert paths(lake, caller=OTTO) == ["leave.txt"]
    outside = corpus(lake, caller=OTTO)
    assert [document.path for document in outside.documents()] == ["leave.txt"]
    assert outside.info().documents == 1
    assert not outside.search("budget", mode="keyword").hits
    for read in ("text", "original", "who", "document"):
        with pytest.raises(NotFoundError) as hidden:
            getattr(outside, read)("budget.txt")
        with pytest.raises(NotFoundError) as absent:
            getattr(corpus(lake, "before"), read)("budget.txt")
        assert str(hidden.value) == str(absent.value)


def test_documents_with_the_same_readers_are_counted_each_by_its_own_versions(lake):
    write(lake, {f"{name}.txt": f"{name}\nin two chunks" for name in "abcd"}, readers=["user:x"])
    wider = {f"{name}.txt": f"{name}\nin three\nchunks" for name in "ab"}
    write(lake, wider, readers=["everyone"], approve=False)
    corpus(lake).approve("b.txt")
    corpus(lake).allow("d.txt", ["group:finance"])

    def counted(caller):
        info = corpus(lake, caller=caller).info()
        return info.documents, info.chunks, info.pending

    assert counted(None) == (4, 10, 1)
    assert counted(Principal("x")) == (3, 7, 0)
    assert counted(Principal("x", "writer")) == (3, 8, 1)
    assert (counted(FIONA), counted(OTTO), counted(WENDY)) == ((2, 5, 0), (1, 3, 0), (1, 3, 0))


def test_revoked_reader_gets_no_hit_at_an_old_tag_and_no_commit_is_made(lake):
    head = write(lake, BUDGET, readers=["group:finance"]).commit
    lake.branch("main").tag("v1")
    assert paths(lake, "v1", FIONA) == ["budget.txt"]

    corpus(lake).allow("*", ["group:it's \\ odd"])

    assert paths(lake, "v1", FIONA) == []
    assert paths(lake, "v1", OTTO) == ["budget.txt"]
    assert corpus(lake).info().commit == head


def test_a_file_named_like_a_glob_shields_no_other_from_a_revocation(lake):
    write(lake, dict.fromkeys(["hr/*", "hr/pay.txt", "a[1].txt", "a1.txt"], "text"))

    assert corpus(lake).allow("hr/*", []) == ["hr/*", "hr/pay.txt"]
    assert corpus(lake).allow("hr/[*]", []) == ["hr/*"]
    assert corpus(lake).allow("a[1].txt", []) == ["a[1].txt"]


def test_a_right_revoked_during_a_search_holds_for_that_search(lake, monkeypatch):
    write(lake, BUDGET | LEAVE)
    retrieve = search._retrieve

    def revoke_after_retrieving(*arguments):
        monkeypatch.setattr(search, "_retrieve", retrieve)
        retrieved = retrieve(*arguments)
        corpus(lake).allow("budget.txt", [])
        return retrieved

    monkeypatch.setattr(search, "_retrieve", revoke_after_retrieving)
    assert paths(lake, caller=OTTO) == ["leave.txt"]


def test_the_last_approved_version_serves_while_a_change_is_pending(lake):
    write(lake, {"a.txt": "first"}, approve=False)
    assert found(lake) == []
    assert corpus(lake, caller=OTTO).documents() == []
    corpus(lake).approve("a.txt")
    write(lake, {"a.txt": "second"}, approve=False)
    reviewed = corpus(lake).document("a.txt").hash
    assert write(lake, {"a.txt": "third"}, approve=False).pending == 1

    assert found(lake) == [("a.txt", "first")]
    assert corpus(lake, caller=OTTO).text("a.txt") == "first"
    assert corpus(lake).text("a.txt") == "third"
    with pytest.raises(ConflictError, match="Review it again"):
        corpus(lake).approve("a.txt", hash=reviewed)

    corpus(lake, caller=Principal("ada", "admin")).approve("a.txt")
    assert found(lake) == [("a.txt", "third")]
    document = corpus(lake).document("a.txt")
    assert (document.status, document.approved_by) == ("approved", "ada")
    assert document.approved_at >= document.modified


def test_a_rule_approves_new_content_at_its_paths(lake):
    corpus(lake).auto_approve("news/*")
    write(lake, {"news/a.txt": "news", "b.txt": "other"}, caller=WENDY, approve=False)

    assert paths(lake) == ["news/a.txt"]
    assert corpus(lake).who("news/a.txt").approved_by == "rule"


def test_readers_set_by_hand_outlast_syncs_renames_and_a_removal(lake):
    write(lake, BUDGET, reason="from .acl")
    assert corpus(lake).who("budget.txt").reason == "from .acl"
    corpus(lake).allow("budget.txt", "group:finance")

    written = write(lake, {"budget.txt": "Ten million."})
    assert "set by hand" in written.warnings[0]
    write(lake, {"costs.txt": "Ten million."}, moved_from="budget.txt")
    corpus(lake).remove("costs.txt")
    write(lake, {"costs.txt": "Ten million."})

    assert paths(lake, caller=OTTO) == []
    assert "set by hand, in place of everyone" in str(corpus(lake).who("costs.txt"))
    corpus(lake).inherit("*")
    assert paths(lake, caller=OTTO) == ["costs.txt"]


def test_other_content_at_a_removed_path_is_another_document(lake):
    write(lake, BUDGET, readers=["group:finance"])
    lake.branch("main").tag("v1")
    corpus(lake).remove("budget.txt")
    write(lake, {"budget.txt": "Nothing secret."})

    assert paths(lake, caller=OTTO) == ["budget.txt"]
    assert paths(lake, "v1", OTTO) == []


def test_a_writer_sets_first_readers_and_nothing_more(lake):
    write(lake, BUDGET, readers=["group:finance"])
    as_writer = {"caller": WENDY, "approve": False}
    write(lake, LEAVE, readers=["user:wendy"], **as_writer)

    assert "only an admin" in write(lake, LEAVE, **as_writer).warnings[0]
    assert corpus(lake).document("leave.txt").allow == ("user:wendy",)
    with pytest.raises(ConflictError, match="is taken"):
        write(lake, {"budget.txt": "Mine now."}, **as_writer)
    with pytest.raises(ConflictError, match="is taken"):
        write(lake, {"mine.txt": BUDGET["budget.txt"]}, moved_from="budget.txt", **as_writer)
    with pytest.raises(NotFoundError):
        corpus(lake, caller=WENDY).remove("budget.txt")
    theirs = corpus(lake, caller=WENDY)
    for forbidden in (
        lambda: write(lake, LEAVE, caller=WENDY),
        lambda: write(lake, LEAVE, caller=OTTO, approve=False),
        lambda: theirs.approve("*"),
        lambda: theirs.allow("*", ["everyone"]),
        lambda: theirs.auto_approve(["*"]),
        lambda: theirs.remove("*", erase=True),
        theirs.location,
    ):
        with pytest.raises(AccessDeniedError):
            forbidden()


def test_a_writer_learns_nothing_from_the_hash_of_a_hidden_content(lake):
    write(lake, BUDGET, readers=["group:finance"])
    with CorpusWriter(checkout(lake), "docs", source="test") as unfinished:
        put(unfinished, "plan.txt", "Staged")
        unfinished._staging.flush()

    with CorpusWriter(checkout(lake, caller=WENDY), "docs", source="test") as writer:
        assert writer.known == {}
        assert not writer.has(corpus(lake).document("budget.txt").hash)
        assert not writer.has(content_hash(b"Staged"))


def test_a_reader_of_few_documents_still_gets_k_hits_from_the_indices(lake):
    with CorpusWriter(checkout(lake), "docs", source="test") as writer:
        writer.use(RECIPE)
        for number in range(300):
            put(writer, f"big/{number}.txt", "budget", readers=["group:finance"])
        for number in range(5):
            put(writer, f"odd/{number}.txt", "lunch budget", readers=["group:it's \\ odd"])
        writer.commit("Write")
    corpus(lake).allow("odd/0.txt", [])
    corpus(lake).allow("big/7.txt", ["user:otto"])

    for mode in ("keyword", "vector"):
        hits = corpus(lake, caller=OTTO).search("budget", mode=mode, rerank=False)
        assert {hit.path for hit in hits} == {"big/7.txt", *(f"odd/{n}.txt" for n in range(1, 5))}


def test_rights_changed_by_another_connection_are_seen_at_once(lake):
    write(lake, BUDGET)
    other = pickle.loads(pickle.dumps(lake._connection))
    id = checkout(lake).state().require("corpus", "docs").id
    ids = [document.id for document in corpus(lake).documents()]
    before = acl_store.rights(other.database, id, ids)
    corpus(lake).allow("*", [])

    assert [r.allow for r in before.readers.values()] == [("everyone",)]
    assert [r.allow for r in acl_store.rights(other.database, id, ids).readers.values()] == [()]


@pytest.mark.parametrize(("seed", "most_changed"), [(1, 1000), (2, 1)])
def test_search_finds_exactly_what_a_plain_model_allows(lake, monkeypatch, seed, most_changed):
    """The model keeps every content that a document had on a ref, and scans them all."""
    monkeypatch.setattr(corrections, "MOST_CHANGED", most_changed)
    monkeypatch.setattr(canonical, "MEAN_ROWS", 2)
    chance = random.Random(seed)
    lists = [[], ["everyone"], ["group:finance"], ["user:otto", "user:fiona"]]
    refs, branches = {"main": {}}, ["main"]  # ref -> path -> (id, contents)
    mirrored, manual, approved = {}, {}, set()
    held = {}  # (id, text) -> the lists of readers from before a later content brought wider ones

    def serving(id, contents):
        return next((text for text in reversed(contents) if (id, text) in approved), None)

    def edit(ref, step):
        path, text = f"{chance.randrange(5)}.txt", f"text {step}"
        id, contents = refs[ref].get(path, (step, []))
        approve = chance.random() < 0.5
        readers = chance.choice([*lists, None])
        write(lake, {path: text}, ref, readers=readers, approve=approve)
        # An approval that comes after a content was replaced does not bring it back.
        refs[ref][path] = id, [*filter(None, [serving(id, contents)]), text]
        former = mirrored.get(id, [])
        if "everyone" not in former and not set(readers or ()) <= set(former):
            for earlier in (lists for (of, _), lists in held.items() if of == id):
                earlier.append(former + manual.get(id, []))
        held[id, text] = []
        mirrored[id] = former if readers is None else readers
        approved.update([(id, text)] * approve)

    edit("main", -1)
    for step in range(35):
        ref = chance.choice(branches)
        action = chance.choice(["edit"] * 3 + ["approve", "allow", "move", "remove", "fork", "tag"])
        path = chance.choice(sorted(refs[ref]) or [None])
        if action == "edit" or path is None:
            edit(ref, step)
        elif action == "approve":
            corpus(lake, ref).approve(path)
            approved.add((refs[ref][path][0], refs[ref][path][1][-1]))
        elif action == "allow":
            manual[refs[ref][path][0]] = readers = chance.choice(lists)
            corpus(lake, ref).allow(path, readers)
            if (newest := (refs[ref][path][0], refs[ref][path][1][-1])) in approved:
                held[newest] = []
        elif action == "move":
            _, contents = refs[ref][f"m{step}.txt"] = refs[ref].pop(path)
            moved = {f"m{step}.txt": contents[-1]}
            write(lake, moved, ref, readers=None, approve=False, moved_from=path)
        elif action == "remove":
            corpus(lake, ref).remove(path)
            del refs[ref][path]
        else:
            getattr(lake.branch(ref), action)(f"r{step}")
            refs[f"r{step}"] = dict(refs[ref])
            branches += [f"r{step}"] * (action == "fork")

        for name in refs if step % 7 == 6 else [ref]:
            for caller in (FIONA, OTTO, Principal("ada", "admin")):
                expected = sorted(
                    (path, serving(id, contents))
                    for path, (id, contents) in refs[name].items()
                    if serving(id, contents)
                    and all(
                        caller.is_admin or caller.identities & set(readers)
                        for readers in [
                            manual.get(id, mirrored[id]),
                            *held[id, serving(id, contents)],
                        ]
                    )
                )
                hits = corpus(lake, name, caller).search("text", 50, rerank=False)
                assert sorted((hit.path, hit.text) for hit in hits) == expected, (step, action)
                if not caller.is_admin:
                    assert corpus(lake, name, caller).info().documents == len(expected)
