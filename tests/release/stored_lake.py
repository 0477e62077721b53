"""A small lake with one of everything. Run this module to store it as this release writes it.

Each zip in `lakes/` is a backup, with the results that its release gave. Add one when a stored
format changes, and never replace one.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa

import corrie
import corrie_pipelines
from corrie.corpus.answers import feedback
from corrie.corpus.review import browsing
from corrie.corpus.versions.view import View
from corrie.lineage import models
from corrie.lineage.recorder import recorder
from corrie.lineage.records import UsedDocument
from sources.servers import Repository
from support.files import zipped
from support.store import empty_store

LAKES = Path(__file__).with_name("lakes")
SOURCES = {
    "handbook/leave.md": "# Leave\n\nParental leave lasts 18 weeks.",
    "handbook/travel.md": "# Travel\n\nTrains are preferred to planes.",
    "handbook/finance/.acl": "group:finance",
    "handbook/finance/budget.md": "# Budget\n\nThe bonus pool is 2.4 million euros.",
    **{f"words/{'even' if n % 2 == 0 else 'odd'}/{n}.txt": f"word {n}" for n in range(24)},
}


def sales(*ids):
    return pa.table(
        {
            "id": ids,
            "region": [["north", "süd"][id % 2] for id in ids],
            "day": [date(2026, 1, id) for id in ids],
            "price": pa.array([Decimal(id) / 4 for id in ids], pa.decimal128(8, 2)),
            "tags": [["new"] * (id % 3) for id in ids],
        }
    )


def write_sources():
    for name, text in SOURCES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def sync(branch, **options):
    return corrie_pipelines.sync(
        branch, "handbook", "handbook", allow=["everyone"], source_name="handbook", **options
    )


def store_model(lake):
    """A few bytes in place of weights, which would be megabytes."""
    connection, leave = lake._connection, lake.ref("v1").corpus("handbook").document("leave.md")
    record = models.service(connection).begin("tuned", "v1", ("everyone",), {})
    recorder(connection).add(record.id, documents=(UsedDocument("handbook", leave.id, leave.hash),))
    models.store(connection, record.id, Path("words/odd"), models.Outcome("lora", "base@1", {}))


def land(main):
    """Raw files, one of them erased, and what is derived from them and from documents."""
    raw = main.files("raw")
    raw.put({"days/1.csv": b"n\n1\n", "secret.txt": b"Gone."}, metadata={"from": "till"})
    raw.remove("secret.txt", erase=True)
    main.import_table("hr.days", "corrie://raw/days/", mode="append", new_files=True)
    main.execute(
        "create view hr.total as select sum(n)::int as n from hr.days;"
        "create table listed as select path from documents('pay')"
    )


def train(lake):
    """An edited dataset, tokens, and a checkpoint in shards. Gives the state of a mixture."""
    import torch
    import torch.distributed.checkpoint as dcp
    from tokenizers import Tokenizer, models, pre_tokenizers

    main = lake.branch()
    rows = {"key": ["a", "b", "c"], "label": ["cat", "dog", "cat"], "size": [[1, 2]] * 3}
    main.pack("pets", pa.table(rows), arrays=True)
    main.relabel("pets", pa.table({"key": ["b"], "label": ["eel"], "age": [3]}))
    main.remove_samples("pets", ["c"])
    tokenizer = Tokenizer(models.WordLevel({"END": 0, "word": 1, "?": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    for name in ("even", "odd"):
        main.pack(name, f"words/{name}", tokenizer=tokenizer, eos_token="END")
    dcp.save({"w": torch.arange(3)}, storage_writer=lake.checkpoints("sharded").writer(1))
    next(iter(loader := mixture(main)))
    return loader.state_dict()


def mixture(ref):
    sources = [ref.dataset(name).sequences(4) for name in ("even", "odd")]
    return corrie.mix(sources, weights=[2, 1]).loader(3, seed=1, batches=5)


def fill(lake):
    """Returns what a user would keep outside the lake."""
    main = lake.branch()
    main.import_table("sales", sales(*range(1, 9)), partition_by="region")
    main.table("sales").add_columns({"gross": "price * 2"})
    main.create_table("hr.staff", "select 'ada' as name")
    main.pack("words", "words")
    sync(main, approve=True)
    Path("notes").mkdir()
    Path("notes/lunch.md").write_text("---\ndate: 2019-03-04\nteam: hr\n---\nLunch is at noon.")
    corrie_pipelines.sync(main, "notes", "notes", approve=True, source_name="notes")
    main.corpus("notes").set_threshold(0.25)
    main.tag("v1")
    Path("pay").mkdir()
    for text, allow in [("Ada earns 90.", "group:hr"), ("Pay is fair.", "everyone")]:
        Path("pay/pay.md").write_text(text)
        options = {"allow": [allow], "approve": allow != "everyone", "source_name": "pay"}
        corrie_pipelines.sync(main, "pay", "pay", **options)
    Path("box").mkdir()
    Path("box/a.zip").write_bytes(zipped({"a.html": "<html><p>Ten.<p class=MsoCommentText>Six."}))
    corrie_pipelines.sync(main, "box", "box", approve=True, source_name="box")
    wiki = Repository(Path("wiki").resolve())
    wiki["Home.md"] = "Welcome."
    wiki.git("remote", "add", "origin", "https://git.example/team/wiki.git")
    wiki.commit("2023-05-06")
    corrie_pipelines.sync(main, "wiki", wiki.url, approve=True, source_name="wiki")

    main.fork("open").table("sales").add_columns({"even": "id % 2 = 0"})
    main.table("sales").delete("id = 3")
    main.corpus("handbook").allow("travel.md", ["user:ada"])
    Path("handbook/draft.md").write_text("# Draft\n\nNot approved yet.")
    sync(main)
    land(main)
    main.fork("guarded").protect(["from sales where price < 0"])
    lake.access.grant("namespace", "hr", "group:people")

    loader = lake.ref("v1").dataset("words").loader(4, seed=1)
    next(iter(loader))
    checkpoints = lake.checkpoints("run")
    checkpoints.save(7, weights={"w": np.arange(3.0)}, loader=loader)
    checkpoints.wait()
    store_model(lake)
    lake.sources.add("inbox", "/no/such/inbox", every="1d", allow=["group:hr"])
    answer = main.corpus("handbook").ask("How long is parental leave?")
    feedback.rate(lake._connection, answer.id, False, "Too short.")
    token = lake.access.create_token("eve", "writer", ("finance",), days=3650).token
    return {"token": token, "loader": loader.state_dict(), "mixture": train(lake)}


def results(lake):
    """What users can read. New fields of later releases stay out of it."""

    def at(ref):
        corpus, rows = ref.corpus("handbook"), ref.table("sales").loader(3, columns=["id"], seed=2)
        return {
            "log": [[c.id, c.author, c.message, c.time] for c in ref.log()],
            "tables": {t: ref.table(t).to_arrow().to_pylist() for t in ref.tables()},
            "sum": ref.sql("select sum(gross) from sales")[0].to_pylist(),
            "features": {n: [f.kind, f.definition] for n, f in ref.table("sales").features.items()},
            "row order": [batch["id"].tolist() for batch in rows],
            "documents": [[d.id, d.path, d.status, d.allow] for d in corpus.documents()],
            "text": [corpus.text("leave.md"), corpus.original("leave.md").decode()],
            "hits": [
                corpus.search("parental leave", 1, mode=mode, rerank=False)[0].text
                for mode in ("keyword", "vector")
            ],
            "samples": [
                [batch["key"], [bytes(d).decode() for d in batch["data"]], batch["label"].tolist()]
                for batch in ref.dataset("words").loader(4, seed=1)
            ],
            "split": ref.dataset("words").split(a=0.5, b=0.5)["a"].index()["key"].to_pylist(),
        }

    with tempfile.TemporaryDirectory() as folder:
        weights = (lake.download_model("tuned", Path(folder, "model")) / "1.txt").read_text()
    made = lake.lineage.of("tuned")
    found = {
        "model": [weights, made.commit, [used.path for used in lake.lineage.documents(made.id)]],
        "refs": {r.name: [r.kind, r.commit, r.protected, r.checks] for r in lake.refs()},
        "grants": [[g.scope, g.name, g.principal, g.level] for g in lake.access.grants()],
        "checkpoint": lake.checkpoints("run").load()["weights"]["w"].tolist(),
        **{name: at(lake.ref(name)) for name in ("v1", "main", "open")},
    }
    if "notes" in lake.ref().corpora():  # The first release's lake has none.
        notes = lake.ref().corpus("notes")
        lunch = notes.document("lunch.md")
        found["notes"] = [lunch.modified, lunch.metadata, notes.info().recipe.threshold]
    if "pay" in lake.ref().corpora():  # From format 2 on: wider readers wait for approval.
        pay = lake.ref().corpus("pay").document("pay.md")
        found["pay"] = [pay.status, pay.allow, pay.serving_allow]
        view = View.open(lake.ref()._checkout, "pay")
        (listed,) = browsing.page(view, browsing.Scope(), 1).documents
        if listed.sent_by:  # From format 4 on.
            found["sender"] = listed.sent_by
    if "box" in lake.ref().corpora():  # From the third format of the list of documents on.
        members = lake.ref().corpus("box").documents("a.zip")
        found["box"] = [[member.path, member.status] for member in members]
    if "wiki" in lake.ref().corpora():  # From format 4 on.
        (hit,) = lake.ref().corpus("wiki").search("welcome", rerank=False)
        found["wiki"] = [hit.url, hit.modified, hit.dated]
    if "raw" in (main := lake.ref()).file_sets():  # From format 3 on.
        raw = main.files("raw")
        found["raw"] = [[f.path, f.metadata, raw.open(f.path).read().decode()] for f in raw.list()]
        found["view"] = main.sql("from hr.total").to_pylist()
        # A view's link is not stored: it comes from the view's query.
        *stored, viewed = lake.lineage.trace("raw").downstream
        assert f"{viewed.source} > {viewed.target}" == "table hr.days > view hr.total"
        found["lineage"] = [[link.source, link.target] for link in stored]
    if "pets" in main.datasets():  # From the second format of datasets on.
        found["pets"] = main.sql("select key, label, age from samples('pets')").to_pylist()
        found["arrays"] = next(iter(main.dataset("pets").loader(2)))["size"].tolist()
        found["mixture"] = [batch["input_ids"].tolist() for batch in mixture(main)]
        found["sharded"] = lake.checkpoints("sharded").load()["w"].tolist()
    if scheduled := lake.sources.list():  # From format 4 on.
        found["sources"] = [[s.id, s.corpus, s.source, s.every, s.options] for s in scheduled]
    if missed := feedback.missed(lake._connection, "unhelpful", 10):  # From format 4 on.
        found["ratings"] = [[each.question, each.comment, each.shown] for each in missed]
    return json.loads(json.dumps(found, default=str))


@contextmanager
def empty_lake(folder):
    """The variables of a lake in `folder`, whose bucket has the default name."""
    with empty_store(folder) as store:
        yield store | {"CORRIE_HOME": str(folder), "CORRIE_CACHE_DIR": str(folder / "cache")}


def store(name):
    if (LAKES / f"{name}.zip").exists():
        sys.exit(f"The lake {name} is stored already.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), empty_lake(Path(folder)) as env:
        for variable in [variable for variable in os.environ if variable.startswith("CORRIE_")]:
            del os.environ[variable]
        os.environ.update(env, LOGNAME="owner")
        write_sources()
        with corrie.connect() as lake:
            expected = fill(lake) | {"results": results(lake)}
            lake.backup("backup")
        Path("backup/expected.json").write_text(json.dumps(expected, indent=1))
        shutil.make_archive(str(LAKES / name), "zip", "backup")


if __name__ == "__main__":
    store(*sys.argv[1:])
