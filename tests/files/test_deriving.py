"""Imports, packs, syncs and flows that read raw files in the lake, and their lineage."""

import io
import pickle
import shlex
import tarfile
import zipfile

import pytest

import corrie
from corrie.files.version import Version
from corrie.lineage.recorder import recorder
from corrie.lineage.records import Input, Model
from corrie.sources import ListOptions, open_source
from corrie.training.pack.contents import SourceFile
from corrie_pipelines import sync, watch
from corrie_pipelines.documents import remote
from corrie_pipelines.documents.pipeline import Options
from corrie_pipelines.flows import fingerprints

DOCS = "corrie://raw/docs"
POOL = b"The bonus pool is 2.4 million."


def put(lake, files, ref="main"):
    return lake.branch(ref).files("raw").put(files).commit


def numbers(ref):
    return ref.sql("select n from t order by n")["n"].to_pylist()


def made_of(lake, name):
    return [link.target.name for link in lake.lineage.trace(name).downstream]


def synced(lake, url=DOCS, **options):
    return sync(lake.branch(), "docs", url, **{"model": "fast", "approve": True} | options)


def paths(lake):
    return [document.path for document in lake.ref().corpus("docs").documents()]


@pytest.fixture
def opened(monkeypatch):
    """The paths of the raw files that are read."""
    read, open_ = [], Version.open
    monkeypatch.setattr(Version, "open", lambda v, r: read.append(r.path) or open_(v, r))
    return read


@pytest.fixture(params=["direct", "remote"])
def admin(request, lake):
    is_remote = request.param == "remote"
    return request.getfixturevalue("server").connect("root", "admin") if is_remote else lake


def test_a_model_leads_back_to_each_version_of_the_files_and_they_lead_to_it(admin):
    main = admin.branch()
    first = put(admin, {"in/1.csv": b"n\n1\n", "in/note.txt": b"x", "other.csv": b"n\n9\n"})
    main.import_table("t", "corrie://raw/in/*.csv")
    second = put(admin, {"in/2.csv": b"n\n2\n"})
    main.import_table("t", "corrie://raw/in/2.csv", mode="append")
    put(admin, {"in/3.csv": b"n\n3\n"})
    main.create_table("features", "from t")
    main.pack("samples", query="from features")
    runs = recorder(admin._connection)
    record = runs.record("run", "main")
    runs.add(record.id, inputs=(Input("dataset", "samples"),), models=(Model("model"),))

    raw = [link for link in admin.lineage.trace("model").upstream if link.source.kind == "files"]
    assert {link.path: link.read_at for link in raw} == {
        "in/*.csv": (first,),
        "in/2.csv": (second,),
    }
    for name in ("raw/in/1.csv", f"corrie://raw@{second}/in/2.csv"):
        assert made_of(admin, name) == ["t", "features", "samples", "run"]
    assert [run.id for run in admin.lineage.trace("raw/in").used_by] == [record.id]
    for unread in ("in/3.csv", "in/note.txt", "other.csv"):
        assert made_of(admin, f"raw/{unread}") == []
    with pytest.raises(corrie.NotFoundError):
        admin.lineage.trace("raw/in/4.csv")


def test_a_url_means_the_ref_being_written_unless_it_names_one(lake):
    put(lake, {"day=1/a.csv": b"n\n1\n"})
    side = lake.branch().fork("try/it")
    put(lake, {"day=1/a.csv": b"n\n2\n"}, side.name)
    side.import_table("t", ["corrie://raw", "corrie://raw@main/day=1/"])
    lake.branch().import_table("t", "corrie://raw@try%2Fit/")
    assert (numbers(side), numbers(lake.ref())) == ([1, 2], [2])
    with side.transaction():
        side.files("raw").put({"b.csv": b"n\n3\n"})
        side.import_table("t", "corrie://raw/b.csv", mode="replace")
    [link] = lake.lineage.trace("t", side.name).upstream
    assert (numbers(side), link.read_at) == ([3], (side.commit,))


def test_a_write_resolves_its_ref_once(lake, monkeypatch):
    put(lake, {"a.csv": b"n\n1\n", "b.csv": b"n\n2\n"})
    open_ = Version.open

    def change_meanwhile(version, record):
        put(lake, {"b.csv": b"n\n9\n"})
        return open_(version, record)

    monkeypatch.setattr(Version, "open", change_meanwhile)
    lake.branch().import_table("t", ["corrie://raw/a.csv", "corrie://raw/b.csv"])
    assert numbers(lake.ref()) == [1, 2]


@pytest.mark.parametrize(
    "url",
    ["corrie://", "corrie://raw@/a", "corrie://raw//a", "corrie://raw@nope/a", "corrie://nope/a"],
)
def test_a_bad_url_is_refused(lake, url):
    commit, main = put(lake, {"a/1.csv": b"n\n1\n"}), lake.branch()
    for write in (main.import_table, main.pack, lambda *given: sync(main, *given)):
        with pytest.raises(corrie.CorrieError, match=r"not of the form|There is no"):
            write("t", url)
    assert main.commit == commit


def test_a_sync_of_a_file_or_of_nothing_says_so(lake):
    put(lake, {"docs/a.txt": b"One."})
    synced(lake, allow=["everyone"])
    with pytest.raises(corrie.InvalidInputError, match="is a file"):
        synced(lake, f"{DOCS}/a.txt")
    assert synced(lake, f"{DOCS}z").warnings == (f"There are no files under {DOCS}z/.",)


def test_a_pack_reads_only_changed_files_and_takes_labels_and_shards(admin, opened):
    main, shard = admin.branch(), io.BytesIO()
    with tarfile.open(fileobj=shard, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("a.txt"))
    put(admin, {"pets/cat/1": b"1", "pets/dog/2": b"2", "one.tar": shard.getvalue()})
    main.pack("pets", "corrie://raw/pets")
    put(admin, {"pets/dog/2": b"3", "labels.csv": b"key,label\ncat/1,a\ndog/2,b\n"})
    opened.clear()
    assert (main.pack("pets", "corrie://raw/pets/").written, opened) == (1, ["pets/dog/2"])
    assert main.pack("pets", "corrie://raw/pets").commit == main.commit

    main.pack("named", "corrie://raw/pets", labels="corrie://raw/labels.csv")
    assert [link.path for link in admin.lineage.trace("named").upstream] == ["pets", "labels.csv"]
    assert main.pack("shard", "corrie://raw/one.tar").samples == 1

    source = open_source("corrie://raw/pets", main._checkout, ListOptions())
    [file] = source.list("cat/1")
    sent = SourceFile(file.size, file.stamp, source, file).portable(admin._connection.settings)
    assert pickle.loads(pickle.dumps(sent)).read() == b"3"


def test_a_flow_sees_a_change_only_in_its_own_source(lake):
    def seen(files):
        put(lake, files)
        return fingerprints.source(lake.branch()._checkout, "corrie://raw/in/")

    assert seen({"in/a": b"1"}) == seen({"out/a": b"1"}) != seen({"in/a": b"2"})


def test_closed_files_are_neither_read_nor_named(lake, server):
    put(lake, {"a.csv": b"n\n1\n", "docs/pool.txt": POOL})
    lake.access.grant("files", "raw", "group:finance", "read")
    lake.branch().import_table("t", "corrie://raw/a.csv")
    assert synced(lake, allow=["everyone"]).warnings == ()
    eve = server.connect("eve", "writer")
    main = eve.branch()
    for write in (main.import_table, main.pack, lambda *given: sync(main, *given)):
        with pytest.raises(corrie.NotFoundError):
            write("mine", DOCS)
    assert eve.lineage.trace("t").upstream == eve.lineage.trace("docs").upstream == ()

    fay = server.connect("fay", groups=["finance"])
    assert made_of(fay, "raw") == ["t", "docs"]
    lake.branch().corpus("docs").allow("*", [])
    assert made_of(fay, "raw") == ["t"]


def test_only_an_admins_approval_lets_new_readers_in(lake, server, opened):
    root, eve = server.connect("root", "admin"), server.connect("eve")
    files = lake.branch().files("raw")
    put(lake, {"docs/leave.txt": b"Leave is long.", "docs/money/pool.txt": POOL})
    lake.branch().tag("open")
    put(lake, {"docs/money/.acl": b"group:finance"})
    [warning] = synced(root, allow=["everyone"]).warnings
    assert "money/pool.txt" in warning and "everyone may read the originals" in warning
    assert root.ref().corpus("docs").document("leave.txt").source == f"{DOCS}/"
    opened.clear()

    def waits(url=DOCS):
        result = synced(root, url, allow=["everyone"])
        return (result.pending, result.readers_changed, paths(eve)) == (1, 0, ["leave.txt"])

    assert waits("corrie://raw@open/docs")
    assert synced(root, allow=["everyone"]).pending == 0
    put(lake, {"docs/money/.acl": b"everyone"})
    assert waits()
    files.remove("*.acl")
    assert waits()
    assert not any(path.endswith(".txt") for path in opened)
    files.remove("docs/money/*")
    put(lake, {"docs/pool.txt": POOL})
    assert waits()

    root.branch().corpus("docs").approve("pool.txt")
    assert paths(eve) == ["leave.txt", "pool.txt"]
    put(lake, {"docs/.acl": b"group:finance"})
    assert (synced(root).readers_changed, paths(eve)) == (2, [])


def test_the_server_reads_no_other_source_for_a_caller(server, folder):
    folder["a.txt"] = "Text."
    checkout = server.connect("root", "admin").branch()._checkout
    with pytest.raises(corrie.InvalidInputError, match="not of the form corrie://"):
        remote.sync_landed(checkout, "docs", str(folder), "name", Options())


def test_a_watch_syncs_after_a_put(lake):
    put(lake, {"docs/a.txt": b"One."})
    results = watch(lake.branch(), "docs", DOCS, model="fast")
    next(results)
    put(lake, {"docs/b.txt": b"Two."})
    assert [change.path for change in next(results).changes] == ["b.txt"]
    results.close()


def test_an_erasure_lists_the_raw_files_and_what_was_made_of_them(lake, cli):
    def archive(*others):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as members:
            for name, content in {"pool.txt": POOL, **dict.fromkeys(others, b"More.")}.items():
                members.writestr(zipfile.ZipInfo(name), content)
        return data.getvalue()

    main = lake.branch()
    put(lake, {"docs/all.zip": archive(), "old/-*.zip": archive(), "old/-a.zip": archive("a")})
    put(lake, {"copies/pool.txt": POOL, "n.csv": b"n\n1\n"})
    synced(lake)
    main.pack("texts", "corrie://raw/copies")
    main.import_table("unrelated", "corrie://raw/n.csv")
    main.create_table("titles", "from documents('docs')")
    main.create_table("counts", "select count(*) from titles")
    main.files("raw").remove("copies/*")

    notes = main.corpus("docs").remove("all.zip/pool.txt", erase=True).beyond_reach
    [made] = [note.rpartition(": ")[2] for note in notes if note.startswith("what was made")]
    assert made == "dataset texts, table counts, table titles"
    commands = [note.split("`")[1] for note in notes if note.startswith("the raw file")]
    erased = [cli(*shlex.split(command)[1:], "--json").json["paths"] for command in commands]
    assert erased == [["copies/pool.txt"], ["docs/all.zip"], ["old/-*.zip"]]
