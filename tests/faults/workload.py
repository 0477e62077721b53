"""What the processes of the crash test run, and what must hold of the lake afterwards.

Each write has a number and two parts, so that half a write can be told from none.
"""

import itertools
import os
import random
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa

import corrie
import corrie_pipelines
from corrie.connection import DirectConnection
from corrie.settings import Settings
from corrie.storage.store import Store
from corrie_services.api.server import listen, server_for

KINDS = ("import", "merge", "sync", "pack", "gc")
GRACE = 20  # seconds: longer than any write here, also one whose client has died


def serve(env, port):
    os.environ.update(env)
    server_for(DirectConnection.as_owner(Settings.load())).run([listen("127.0.0.1", port)])


def write_forever(env, remote, folder, seed):
    os.environ.update(env)
    chance = random.Random(seed)
    for number in itertools.count(seed * 100_000):
        kind = chance.choice(KINDS)
        try:
            with corrie.connect(**chance.choice([{}, remote])) as lake:
                write(lake, kind, number, folder)
        except corrie.CorrieError as error:
            note(folder, "refused", kind, number, error)
            time.sleep(0.2)
        else:
            note(folder, "done", kind, number)


def write_out_of_order(env, folder):
    """The fault that the checks exist to find: a commit before its data, and then a crash."""
    os.environ.update(env)
    put = Store.put
    Store.put = lambda store, key, content: key.endswith(".parquet") or put(store, key, content)
    write(corrie.connect(), "import", -2, folder)
    os._exit(0)


def write(lake, kind, number, folder):
    main, row = lake.branch("main"), pa.table({"number": [number]})
    if kind in ("import", "merge"):
        branch = main.fork(f"b{number}") if kind == "merge" else main
        with branch.transaction():
            for table in ("first", "second"):
                mode = "append" if table in branch.tables() else "create"
                branch.import_table(table, row, mode=mode)
        if kind == "merge":
            main.table("first").compact()
            branch.merge()
            branch.delete()
    elif kind == "sync":
        source = add_files(folder, kind, number)
        result = corrie_pipelines.sync(main, "docs", source, allow=["everyone"], approve=True)
        if result.failed:
            raise corrie.CorrieError(result.failed)
    elif kind == "pack":
        main.pack("samples", add_files(folder, kind, number))
    else:
        lake.expire(days=GRACE / 86400)
        lake.gc(GRACE)


def add_files(folder, kind, number):
    draft, source = folder / f"draft{number}", folder / kind
    draft.mkdir()
    source.mkdir(exist_ok=True)
    for part in ("first", "second"):
        (draft / f"{part}.txt").write_text(f"This is the {part} part of write {number}.")
    draft.rename(source / str(number))
    return source


def note(folder, *words):
    with (folder / "journal").open("a") as journal:
        journal.write(" ".join(" ".join(map(str, words)).split()) + "\n")


def journal(folder, outcome):
    lines = (line.split(" ", 3) for line in Path(folder, "journal").read_text().splitlines())
    return [(kind, int(number)) for said, kind, number, *_ in lines if said == outcome]


def check(lake, folder):
    acknowledged = journal(folder, "done")
    assert not (problems := lake.fsck().problems), problems
    ref = lake.ref(lake.ref("main").commit)
    rows = ref.sql("select number, 1 from first union all select number, 2 from second")
    keys = [
        key for batch in ref.dataset("samples").loader(500, cache=False) for key in batch["key"]
    ]
    documents = [d.path for d in ref.corpus("docs").documents() if d.status == "approved"]
    parts = [
        *zip(*rows.to_pydict().values(), strict=True),
        *(tuple(path.split("/")) for path in keys + documents),
    ]
    assert len(parts) == len(set(parts)), "a write was applied twice"
    present = Counter(int(number) for number, _ in parts)
    assert set(present.values()) == {2}, "half of a write is there"
    lost = [number for kind, number in acknowledged if kind != "gc" and number not in present]
    assert lost == [], "an acknowledged write is gone"
