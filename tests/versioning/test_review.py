"""What a review lists, and what a preview says of a merge, through the public routes."""

import secrets

import pytest

from support import corpus
from support.service import serving

FARES = {"id": [1, 2, 2**53 + 1], "zone": ["N", "N", None], "fare": [5, 5, 20]}


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake) as service:
        main = lake.branch("main")
        main.import_table("trips", FARES)
        main.files("raw").put(dict.fromkeys("abc", b"0"))
        main.pack(
            "words",
            query="select *, k as text from (values ('a', 'x'), ('b', 'x'), ('c', 'y')) t(k, l)",
            key="k",
            label="l",
        )
        corpus.write(lake, {"a.txt": "One.", "b.txt": "Two."})
        corpus.write(lake, {"secret.txt": "Hush."}, readers=[])
        yield service


class Pair:
    """Two new branches of main, as one role sees them."""

    def __init__(self, service):
        self.target = service.lake.branch("main").fork(f"target-{secrets.token_hex(3)}")
        self.source = self.target.fork(f"source-{secrets.token_hex(3)}")
        self._service = service

    def get(self, route, role="reader", **query):
        query = {"against": self.target.name, **query}
        address = f"/v1/refs/{self.source.name}/{route}"
        return self._service.client(role, role).get(address, params=query).json()

    def changes(self, kind, name, **query):
        return self.get("changes", kind=kind, name=name, **query)

    def post(self, route, role="writer", **body):
        body = {"into": self.target.name, **body}
        address = f"/v1/refs/{self.source.name}/{route}"
        return self._service.client(role, role).post(address, json=body).json()

    def conflict(self, role="writer", **body):
        (found,) = self.post("preview", role, **body)["conflicts"]
        return found, [" ".join(filter(None, (w["option"], w["side"]))) for w in found["ways"]]

    def write(self, side, texts, **options):
        corpus.write(self._service.lake, texts, getattr(self, side).name, **options)


@pytest.fixture
def pair(service):
    return Pair(service)


def values(listing, name):
    return [tuple(side and side[name] for side in item.values()) for item in listing["items"]]


def versions(clashes, name):
    return [[[i[name] for i in side] for side in clash.values()] for clash in clashes["items"]]


def test_rows_are_paired_without_a_declared_key_and_come_exact_and_by_the_page(pair):
    pair.source.execute("""
        update trips set fare = 21 where fare = 20; delete from trips where id = 1;
        insert into trips values (7, repeat('x', 5000), 1)""")
    found = pair.changes("table", "trips")
    assert (found["key"], found["counts"]) == (["id"], {"added": 1, "changed": 1, "removed": 1})
    assert values(found, "id") == [("1", None), (None, "7"), ("9007199254740993",) * 2]
    assert values(found, "fare")[2] == ("20", "21")
    assert len(values(found, "zone")[1][1]) < 1100
    assert pair.changes("table", "trips", offset=1, limit=1)["items"] == found["items"][1:2]


def test_rows_that_no_columns_tell_apart_are_still_shown_side_by_side(pair):
    rows = {"a": [1, 1, 2, 1], "b": [1, 1, 1, 2], "c": [1, 1, 1, 1], "fare": [1, 2, 1, 1]}
    pair.source.import_table("alike", rows)
    pair.source.merge(pair.target)
    for side, fare in ((pair.source, 8), (pair.target, 9)):
        side.execute(f"update alike set fare = {fare} where fare = 2")
    assert values(pair.changes("table", "alike"), "fare") == [("2", "8")]
    conflict, ways = pair.conflict()
    assert versions(conflict["clashes"], "fare") == [[["2"], ["8"], ["9"]]]
    assert ways == ["keep source", "keep target"]
    key = [f"table:alike={column}" for column in conflict["clashes"]["key"]]
    assert "keep_rows source" in pair.conflict(key=[*key, "table:trips=id"])[1]


def test_new_tables_appends_and_features_show_their_values(pair):
    pair.source.create_table("many", "select range as n from range(50)")
    pair.source.table("trips").add_columns({"twice": "fare * 2"})
    assert values(pair.changes("table", "many", offset=48), "n") == [(None, "48"), (None, "49")]
    for counts in ({}, {"changed": 1}):
        found = pair.changes("table", "trips")
        new = {(row["after"]["twice"], "twice" in row["before"]) for row in found["examples"]}
        assert (found["counts"], new) == (counts, {("10", False), ("40", False)})
        pair.source.execute("update trips set zone = 'S' where id = 2")
    pair.source.merge(pair.target)
    pair.source.import_table("many", {"n": [-1]}, mode="append")
    assert values(pair.changes("table", "many"), "n") == [(None, "-1")]


def test_a_column_that_was_dropped_and_added_again_shows_its_lost_values(pair):
    pair.source.execute("alter table trips drop zone; alter table trips add zone varchar")
    found = pair.changes("table", "trips")
    assert (found["counts"], values(found, "zone")) == ({"changed": 2}, [("N", None)] * 2)
    assert "(+2 added, -2 removed)" in str(pair.source.diff(pair.target))


def test_an_integer_that_a_double_rounds_is_a_change_and_the_others_are_not(pair):
    as_doubles = "select id::double as id, zone, fare::double as fare from trips"
    pair.source.create_table("trips", as_doubles, replace=True)
    found = pair.changes("table", "trips")
    assert (found["counts"], values(found, "id")) == (
        {"changed": 1},
        [(f"{2**53 + 1}", f"{2**53}")],
    )
    assert f"id {2**53 + 1} -> {2**53}" in str(pair.source.diff(pair.target, key="fare"))


def test_a_recomputed_column_and_a_few_values_in_a_new_one_are_listed(pair):
    pair.source.table("trips").add_columns({"tip": "fare * 2"})
    pair.source.merge(pair.target)
    pair.source.table("trips").add_columns({"tip": "least(fare * 2, 30)"}, replace=True)
    pair.source.execute("alter table trips add note varchar")
    assert values(pair.changes("table", "trips"), "tip") == [("40", "30")]
    pair.source.execute("update trips set note = 'late' where id = 2")
    assert [row["after"]["id"] for row in pair.changes("table", "trips")["examples"]] == ["2"]


def test_a_feature_that_becomes_a_plain_column_is_noted(pair):
    pair.source.table("trips").add_columns({"tip": "fare * 2"})
    pair.source.merge(pair.target)
    pair.source.create_table("trips", "from trips", replace=True)
    assert "~ column tip is no longer a feature" in pair.changes("table", "trips")["notes"]


def test_the_order_of_columns_a_query_and_the_ids_of_classes_are_noted(pair):
    pair.source.create_table("trips", "select zone, id, fare from trips", replace=True)
    assert pair.changes("table", "trips")["notes"] == [
        "~ columns are now in the order zone, id, fare",
        "~ from the query: select zone, id, fare from trips",
    ]
    for label in ("typo", "x"):
        pair.source.relabel("words", {"a": label})
    assert pair.changes("dataset", "words")["notes"] == ["classes added: typo"]
    pair.source.drop_dataset("words")
    pair.source.pack("words", query="select 'c' as k, 'y' as l, k as text", key="k", label="l")
    assert "classes are numbered anew: y; they were x, y" in str(pair.source.diff(pair.target))


def test_rows_that_share_a_clashing_key_are_counted(pair):
    for side, fare in ((pair.source, 6), (pair.target, 7)):
        side.execute(f"update trips set fare = {fare} where zone = 'N'")
    clashes = pair.conflict(key=["zone"])[0]["clashes"]
    assert (clashes["total"], clashes["changed_rows"]) == (1, {"source": 2, "target": 2})


@pytest.mark.parametrize("target_moves", [False, True])
def test_an_approved_version_under_a_pending_one_is_listed_and_merged(service, pair, target_moves):
    path = f"{pair.source.name}.txt"
    pair.write("source", {path: "Old."})
    pair.source.merge(pair.target)
    pair.write("source", {path: "Approved."})
    pair.write("source", {path: "Old."}, approve=False)
    if target_moves:
        pair.write("target", {f"other-{path}": "Other."})
    ((_, searched),) = [
        item.values() for item in pair.changes("corpus", "docs", role="admin")["items"]
    ]
    assert f"updated {path}" in str(pair.source.diff(pair.target))
    pair.source.merge(pair.target)
    merged = corpus.corpus(service.lake, pair.target.name)
    assert merged.text(path, hash=searched["searched"]) == "Approved."
    assert (path, "Approved.") in corpus.found(service.lake, pair.target.name)


def test_a_review_lists_commits_and_every_kind_but_nothing_closed(service, pair):
    pair.source.files("raw").put({"a": b"12"})
    pair.source.files("new").put(dict.fromkeys("xyz", b""))
    pair.source.relabel("words", {"a": "y"})
    pair.source.execute("create view cheap as from trips; create table pay as select 1 as n")
    service.lake.access.grant("table", "pay", "user:boss")
    pair.write("source", {"a.txt": "Uno."})
    pair.write("source", {"secret.txt": "Shh."}, readers=[])
    pair.target.files("raw").remove("c")
    review = pair.get("review")
    assert [e["name"] for e in review["entries"]] == ["docs", "words", "new", "raw", "cheap"]
    assert review["ahead"] == [commit.id for commit in pair.source.log(6)]
    assert review["behind"] == 1
    assert values(pair.changes("files", "raw"), "size") == [("1", "2")]
    assert values(pair.changes("files", "new", offset=1, limit=1), "path") == [(None, "y")]
    assert values(pair.changes("dataset", "words"), "label") == [("x", "y")]
    assert values(pair.changes("corpus", "docs"), "path") == [("a.txt", "a.txt")]
    assert pair.changes("corpus", "docs", role="admin")["total"] == 2
    client, refs = service.client(), {"ref": review["commit"], "against": review["base"]}
    compared = client.get("/v1/corpora/docs/changes/a.txt", params=refs).json()["spans"]
    assert [span["text"] for span in compared if span["kind"] != "same"] == ["One", "Uno"]
    assert client.get(
        "/v1/corpora/docs/changes/a.txt", params=refs | {"was": "secret.txt"}
    ).is_error
    closed, absent = (pair.changes("table", name)["detail"] for name in ("pay", "nope"))
    assert closed.replace("pay", "nope") == absent


def test_clashing_rows_are_shown_and_what_a_merge_left_out_stays_visible(pair):
    pair.source.execute("update trips set fare = fare + 1 where id < 3")
    pair.target.execute("delete from trips where id = 1")
    pair.source.files("raw").put({"a": b"source"})
    pair.target.files("raw").put({"a": b"target"})
    keep = {"files:raw": "target"}
    conflict, ways = pair.conflict(keep=keep)
    assert versions(conflict["clashes"], "fare") == [[["5"], ["6"], []]]
    assert ways == ["keep_rows source", "keep_rows target", "keep source", "keep target"]
    assert "--" not in conflict["cause"]

    merged = pair.post("merge", keep=keep, keep_rows={"table:trips": "target"})["commit"]
    review = pair.get("review", "writer")
    assert (review["entries"], review["merged_in"]) == ([], merged)
    files, table = review["left_out"]
    assert (files["name"], files["clashes"]) == ("raw", None)
    assert versions(table["clashes"], "fare") == [[["5"], ["6"], []]]


def test_a_merge_that_took_everything_left_nothing_out(pair):
    pair.source.execute("update trips set fare = 6 where id = 1; delete from trips where id = 2")
    pair.target.execute(
        "update trips set fare = 7 where id = 1; insert into trips values (9, 'S', 1)"
    )
    pair.source.merge(pair.target, keep_rows={"trips": "source"}, key="id")
    assert pair.get("review", "writer")["left_out"] == []


def test_recompute_is_offered_for_a_query_and_never_for_python(service, pair):
    pair.source.table("trips").add_columns({"rank": "rank() over (order by fare)"})
    pair.target.import_table("trips", {"id": [9]}, mode="append")
    assert pair.conflict()[1] == ["recompute", "keep source", "keep target"]
    for side, fare in ((pair.source, 6), (pair.target, 7)):
        side.execute(f"update trips set fare = {fare} where id = 1")
    first = pair.conflict()[0]["ways"][0]
    assert first == {"option": "keep_rows", "side": "source", "recompute": True}

    other = Pair(service)
    other.source.table("trips").add_columns(lambda rows: {"one": [1] * len(rows)})
    other.target.import_table("trips", {"id": [9]}, mode="append")
    assert other.conflict()[1] == ["keep source", "keep target"]


@pytest.mark.parametrize("keep", ["source", "target"])
def test_clashing_files_samples_and_documents_are_settled_alone(service, pair, keep):
    for side, own in (("source", "b"), ("target", "c")):
        branch = getattr(pair, side)
        branch.files("raw").put(dict.fromkeys(("a", own), side.encode()))
        branch.relabel("words", dict.fromkeys(("a", own), side))
        pair.write(side, dict.fromkeys(("a.txt", "new.txt", f"{own}.txt"), side))
    documents, samples, files = (c["clashes"] for c in pair.post("preview")["conflicts"])
    assert versions(samples, "label") == [[["x"], ["source"], ["target"]]]
    assert versions(files, "path") == [[["a"]] * 3]
    assert versions(documents, "path") == [[["a.txt"]] * 3, [[], ["new.txt"], ["new.txt"]]]

    entries = "corpus:docs", "dataset:words", "files:raw"
    pair.source.merge(pair.target, keep_rows=dict.fromkeys(entries, keep))
    expected, merged = [keep, "source", "target"], pair.target
    assert [merged.files("raw").open(name).read().decode() for name in "abc"] == expected
    assert merged.sql("select label from samples('words') order by key")[0].to_pylist() == expected
    assert corpus.found(service.lake, merged.name)[:4] == [
        *zip(("a.txt", "b.txt", "c.txt", "new.txt"), [*expected, keep], strict=True)
    ]


def test_a_writer_is_offered_no_way_that_changes_a_document_closed_to_them(pair):
    for side in ("source", "target"):
        pair.write(side, {"secret.txt": side}, readers=[])
        pair.write(side, {"b.txt": side})
    conflict, ways = pair.conflict()
    assert (ways, "secret" in str(conflict)) == (["keep target"], False)
    assert pair.post("merge", keep_rows={"corpus:docs": "source"})["status"] == 409
    assert len(pair.conflict("admin")[1]) == 4


def test_a_writer_cannot_bring_an_earlier_document_back_by_settling_a_clash(pair):
    pair.write("source", {"a.txt": "Earlier."})
    pair.write("target", {"a.txt": "Later."})
    assert pair.conflict()[1] == ["keep_rows target", "keep target"]
    assert pair.post("merge", keep_rows={"corpus:docs": "source"})["status"] == 403


def test_a_preview_reports_every_check_and_gives_only_an_admin_their_rows(pair):
    pair.target.protect(["from trips where fare < 0", "select count(*) > 0 from trips", "from no"])
    pair.source.execute("update trips set fare = -1 where id = 1")
    head = pair.target.commit
    results = [(check["fault"], check["rows"]) for check in pair.post("preview")["checks"]]
    assert results == [("finds 1 row(s)", []), (None, []), ("cannot run", [])]
    assert pair.post("preview", "admin")["checks"][0]["rows"][0]["fare"] == "-1"
    assert pair.post("preview", expect=head)["error"] == "ConflictError"
    assert pair.target.commit == head
