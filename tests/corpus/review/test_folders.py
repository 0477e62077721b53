"""Browsing by folder, and acting on a selection, through the routes."""

import random

import pytest

from corrie.access.principal import Principal
from corrie.catalog.schema.jobs import jobs
from corrie.corpus.review import browsing
from corrie.corpus.review.browsing import Scope
from corrie.corpus.versions.view import View
from corrie.sortedmap import SortedMap, canonical
from support import corpus
from support.files import zipped
from support.service import serving

DOCS = "/v1/corpora/docs"
WEN = Principal("wen", "writer", ("ops",))
ODD = ["a*/x.txt", "ab/x.txt", "n[1].txt", "n1.txt", "q?.txt", "qa.txt"]


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake) as service:
        corpus.write(lake, {"start.txt": "Start."})
        service.admin = service.client("root", "admin")
        service.writer = service.client("wen", "writer", ["ops"])
        yield service


@pytest.fixture
def ref(service, request):
    return service.lake.branch().fork(request.node.name[-40:]).name


def act(client, verb, ref, **chosen):
    return client.post(f"{DOCS}/{verb}", json={"ref": ref, **chosen})


def browse(client, ref, **query):
    return client.get(f"{DOCS}/browse", params={"ref": ref, **query}).raise_for_status().json()


def states(service, ref):
    return {d.path: d.status for d in corpus.corpus(service.lake, ref).documents()}


def test_pages_agree_with_the_plain_list_and_read_only_their_own_ranges(service, ref, monkeypatch):
    monkeypatch.setattr(canonical, "MEAN_ROWS", 4)
    chance, lake = random.Random(0), service.lake
    parts = ["a", "a b", "a.b", "É", "z"]
    for readers, approve in [(["group:hr"], True), (["everyone"], True), (["group:ops"], False)]:
        folders = (chance.choices(parts, k=chance.randrange(3)) for _ in range(50))
        paths = ["/".join([*above, f"{chance.random():.5}.txt"]) for above in folders]
        texts = dict.fromkeys([*paths, f"only {readers[0]}/deep/x.txt"], "Text.")
        corpus.write(lake, texts, ref, readers=readers, approve=approve)

    for caller in (None, WEN, Principal("hal", "reader", ("hr",)), Principal("rae")):
        view = View.open(corpus.checkout(lake, ref, caller), "docs")
        documents = corpus.corpus(lake, ref, caller).documents()
        for folder, words, pending in [
            *((folder, "", False) for folder in ("", "a", "a/", "É/z", "only group:hr", "nowhere")),
            *(("", "e\u0301 HR", False), ("a", "7", False), ("", "", True), ("z", "1", True)),
        ]:
            scope, expected = Scope(folder, words, pending), {}
            wanted = words.replace("\u0301", "").lower().split()
            for d in documents:
                plain = f"{d.path} {d.allow}".replace("É", "E").lower()
                has_words = all(word in plain for word in wanted)
                if (
                    d.path.startswith(scope.prefix)
                    and has_words
                    and (d.status == "pending") >= pending
                ):
                    name, slash, _ = d.path.removeprefix(scope.prefix).partition("/")
                    entry = d.path if words or pending else scope.prefix + name + slash
                    expected[entry] = expected.get(entry, 0) + 1
            found, after = [], ""
            while after is not None:
                page = browsing.page(view, scope, 7, after)
                found += sorted(
                    [(f.path, f.documents) for f in page.folders]
                    + [(d.path, 1) for d in page.documents]
                )
                after = page.next
            assert found == list(expected.items())
            assert page.total.documents == sum(expected.values())

    read, rows = set(), SortedMap._rows
    monkeypatch.setattr(SortedMap, "_rows", lambda m, range: read.add(range) or rows(m, range))
    browsing.page(view, Scope(), 3)
    assert 0 < len(read) <= 5 < len(view.version.manifest.map.ranges) / 4


def test_a_filter_finds_no_title_or_reader_of_a_version_that_is_closed(service, ref):
    def put(text, **query):
        address = f"{DOCS}/documents/plan.md"
        service.admin.put(address, params={"ref": ref, **query}, content=text).raise_for_status()

    put("# Picnic\n\nBring food.", allow=["user:rae"], approve=True)
    put("# Layoffs\n\nBring boxes.", allow=["user:rae", "group:board"])
    rae = service.client("rae")
    for words, found in [("picnic", 1), ("layoffs", 0), ("board", 0)]:
        assert browse(rae, ref, filter=words)["total"]["documents"] == found
        assert browse(service.admin, ref, filter=words)["total"]["documents"] == 1 - found
    assert rae.get(f"{DOCS}/changes/plan.md", params={"ref": ref}).json()["spans"] == []


def test_paths_and_folders_are_text_and_never_patterns(service, ref):
    corpus.write(service.lake, dict.fromkeys(ODD, "Odd."), ref, approve=False)
    chosen = {"paths": ["n[1].txt", "q?.txt"], "folders": ["a*"]}
    assert act(service.admin, "approve", ref, **chosen).json()["paths"] == ODD[::2]
    assert [p for p, status in states(service, ref).items() if status == "pending"] == ODD[1::2]
    assert act(service.writer, "remove", ref, **chosen).json()["paths"] == ODD[::2]
    for nothing, status in [({}, 400), ({"filter": "a"}, 400), ({"folders": ["a"]}, 404)]:
        assert act(service.admin, "remove", ref, **nothing).status_code == status
    assert act(service.admin, "remove", ref, paths=["n1.txt", "*"]).status_code == 404
    assert [*states(service, ref)] == [*ODD[1::2], "start.txt"]


def test_only_what_was_listed_is_approved(service, ref):
    lake = service.lake
    corpus.write(lake, {"in/1.txt": "One.", "in/2.txt": "Two."}, ref, approve=False)
    commit = browse(service.admin, ref)["commit"]
    corpus.write(lake, {"in/2.txt": "Swapped."}, ref, approve=False)
    for chosen in ({"folders": ["in"]}, {"paths": ["in/1.txt", "in/2.txt"]}):
        refused = act(service.admin, "approve", ref, commit=commit, **chosen)
        assert (refused.status_code, refused.json()["detail"][:20]) == (409, "in/2.txt has changed")
    assert states(service, ref)["in/1.txt"] == "pending"

    commit = browse(service.admin, ref)["commit"]
    corpus.write(lake, {"in/3.txt": "Late."}, ref, approve=False)
    approved = act(service.admin, "approve", ref, commit=commit, folders=["in"]).json()
    assert approved["paths"] == ["in/1.txt", "in/2.txt"]
    corpus.write(lake, {"in/1.txt": "Worse."}, ref, approve=False)
    assert act(service.admin, "reject", ref, folders=[""]).json()["paths"] == [
        "in/1.txt",
        "in/3.txt",
    ]
    assert states(service, ref) == dict.fromkeys(["in/1.txt", "in/2.txt", "start.txt"], "approved")
    assert corpus.corpus(lake, ref).text("in/1.txt") == "One."


@pytest.mark.parametrize("verb", ["approve", "reject", "readers", "remove"])
def test_nothing_is_done_to_a_document_whose_readers_changed_after_the_listing(service, verb):
    ref, path = service.lake.branch().fork(f"stale-{verb}").name, f"{verb}/1.txt"
    corpus.write(service.lake, {path: "One.", f"{verb}.txt": "Other."}, ref, approve=False)
    docs, listed = corpus.corpus(service.lake, ref), browse(service.admin, ref)
    chosen = {"commit": listed["commit"], "epoch": listed["epoch"]}
    chosen |= {"allow": ["everyone", "user:bo"]} if verb == "readers" else {}
    docs.allow(path, ["group:hr"])
    refused = act(service.admin, verb, ref, folders=[verb], **chosen)
    assert (refused.status_code, path in refused.json()["detail"]) == (409, True)
    assert (docs.document(path).allow, docs.document(path).status) == (("group:hr",), "pending")
    assert act(service.admin, verb, ref, paths=[f"{verb}.txt"], **chosen).status_code == 200


def test_the_epoch_tells_a_writer_nothing(service, ref):
    assert browse(service.writer, ref)["epoch"] is None
    assert act(service.writer, "remove", ref, paths=["start.txt"], epoch=0).status_code == 403


def test_sharing_a_mixed_folder_keeps_each_documents_other_readers(service, ref):
    corpus.write(service.lake, {"mix/1.txt": "1"}, ref, readers=["group:ops", "user:a"])
    corpus.write(service.lake, {"mix/2.txt": "2"}, ref, readers=["group:ops", "user:b"])
    corpus.write(service.lake, {"mix/3.txt": "3"}, ref, readers=["user:hidden"])
    (mix,) = browse(service.writer, ref)["folders"]
    assert (mix["allow"], mix["allow_some"]) == (["group:ops"], ["user:a", "user:b"])
    known = service.writer.get("/v1/principals", params={"ref": ref}).json()["principals"]
    assert known == ["everyone", "group:ops", "user:a", "user:b", "user:wen"]
    service.token("new", groups=["Hidden Valley"])
    query = {"ref": ref, "filter": "hidden", "limit": 1}
    first = service.admin.get("/v1/principals", params=query).json()
    rest = service.admin.get("/v1/principals", params=query | {"after": first["next"]}).json()
    assert first["principals"] + rest["principals"] == ["group:Hidden Valley", "user:hidden"]

    change = {"allow": ["user:c"], "keep_others": True, "drop": ["user:a"]}
    act(service.admin, "readers", ref, folders=["mix"], filter="ops", **change)
    assert [d.allow for d in corpus.corpus(service.lake, ref).documents("mix/*")] == [
        ("group:ops", "user:c"),
        ("group:ops", "user:b", "user:c"),
        ("user:hidden",),
    ]
    assert act(service.admin, "readers", ref, folders=["mix"]).status_code == 422
    removed = act(service.writer, "remove", ref, folders=["mix"]).json()
    assert removed["paths"] == ["mix/1.txt", "mix/2.txt"]


def test_a_writers_upload_stays_theirs_names_them_and_replaces_only_if_asked(service, ref):
    def put(client, path, content, **query):
        return client.put(f"{DOCS}/documents/{path}", params={"ref": ref, **query}, content=content)

    assert put(service.writer, "up/a.txt", "Ten days.", replace=False).status_code == 201
    (mine,) = browse(service.writer, ref, folder="up")["documents"]
    assert (mine["allow"], mine["sent_by"]) == (["user:wen"], "wen")
    act(service.admin, "approve", ref, paths=["up/a.txt"])
    act(service.admin, "readers", ref, paths=["up/a.txt"], allow=["group:ops"])

    other = service.client("oli", "writer", ["ops"])
    assert (
        put(other, "up/a.txt", "Six days.", replace=False).json()["error"] == "AlreadyExistsError"
    )
    assert put(other, "up/a.txt", "Six days.").status_code == 200
    (theirs,) = browse(service.admin, ref, folder="up")["documents"]
    assert (theirs["allow"], theirs["sent_by"]) == (["group:ops"], "oli")
    spans = service.admin.get(f"{DOCS}/changes/up/a.txt", params={"ref": ref}).json()["spans"]
    assert [tuple(span.values()) for span in spans[:2]] == [("removed", "Ten "), ("added", "Six ")]

    # Both are accepted before either has run.
    archives = [zipped({"a.txt": text}) for text in ("First.", "Second.")]
    put(service.writer, "b.zip", archives[0], replace=False, wait=0)
    assert put(service.writer, "b.zip", archives[1], replace=False).status_code == 409
    assert corpus.corpus(service.lake, ref, WEN).text("b.zip/a.txt") == "First."


def test_jobs_name_their_file_and_corpus_until_it_is_erased(service, ref):
    sender = service.client("jo", "writer")
    for path, content in [("good.txt", b"Good."), ("bad.pdf", b"%PDF-1.7 cut")]:
        sender.put(f"{DOCS}/documents/{path}", params={"ref": ref}, content=content)
    first = sender.get("/v1/jobs", params={"limit": 1}).json()
    rest = sender.get("/v1/jobs", params={"after": first["next"]}).json()
    assert [(j["state"], j["path"], j["corpus"]) for j in first["jobs"] + rest["jobs"]] == [
        ("failed", "bad.pdf", "docs"),
        ("done", "good.txt", "docs"),
    ]
    sender.put(f"{DOCS}/documents/good.txt", params={"ref": ref}, content=b"Good.")
    corpus.corpus(service.lake, ref).remove("good.txt", erase=True)
    assert "good.txt" not in sender.get("/v1/jobs").text


def test_a_browser_is_told_no_path_or_flag_and_a_program_is(service, ref):
    corpus.write(service.lake, {"synced.txt": "Synced."}, ref, source="/srv/hr/handbook")
    address, browser = f"{DOCS}/documents/synced.txt?ref={ref}", {"User-Agent": "Mozilla/5.0"}
    assert service.admin.put(address, content="x", headers=browser).json()["detail"] == (
        "synced.txt comes from another source, …/handbook. "
        "Rename the file, or remove that document."
    )
    assert "/srv/hr/handbook" in service.admin.put(address, content="x").json()["detail"]
    job = service.connection.acting_as(WEN).jobs.submit("unknown", {})
    message = "Cannot read /srv/hr/a.txt. Run `corrie fsck`."
    with service.connection.database.write() as sql:
        ended = jobs.update().where(jobs.c.id == job.id)
        sql.execute(ended.values(state="failed", attempts=9, error={"message": message}))
    assert service.writer.get(f"/v1/jobs/{job.id}").json()["error"] == message
    assert service.writer.get("/v1/jobs", headers=browser).json()["jobs"][0]["error"] == (
        "Cannot read …/a.txt."
    )
