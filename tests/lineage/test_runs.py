"""What lineage knows of runs that save checkpoints."""

import pyarrow as pa
import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

import corrie
from corrie.connections import selections


def selected(record):
    return [(each.name, each.split, each.filter) for each in record.selections]


def test_a_checkpointed_run_is_known_with_its_split_and_filter_after_its_data_expires(server):
    lake, ada = server.lake, server.connect("ada", "writer")
    main = lake.branch("main")
    main.import_table("trips", pa.table({"id": range(40), "fare": range(40)}))
    main.import_table("open", pa.table({"id": range(4)}))
    train = ada.ref("main").table("trips").split("id", train=0.9, val=0.1)["train"]
    checkpoints = ada.checkpoints("fares", keep=1)
    with train.loader(4, filter="fare > 3") as loader, checkpoints:
        checkpoints.save(1, loader=loader)
        checkpoints.save(2, nested={"states": [loader.state_dict()]})
    [record] = lake.lineage.trace("trips").used_by
    assert record == ada.lineage.of("fares")
    assert (record.commit, record.author) == (loader.commit, "ada")
    assert selected(record) == [("trips", "train of train=0.9, val=0.1, by id", "fare > 3")]
    assert "step 2" in repr(record) and "where fare > 3" in repr(record)

    def seen_by_bob():
        return server.connect("bob").lineage.of("fares")

    assert seen_by_bob() == record
    main.drop_table("trips")
    lake.expire(days=0)
    assert lake.ref(record.commit).tables() == ["open", "trips"]
    with checkpoints:
        checkpoints.save(3, note="no loader")
    lake.expire(days=0)
    with pytest.raises(corrie.NotFoundError, match="expired"):
        lake.ref(record.commit).tables()
    assert lake.lineage.trace("trips").used_by == (record,) == (seen_by_bob(),)
    lake.access.grant("table", "trips", "user:ada", "read")
    assert (seen_by_bob().inputs, seen_by_bob().selections) == ((), ())
    closed = main.import_table("trips", pa.table({"id": [1]})).commit
    bob = server.connect("bob", "writer")
    with bob.checkpoints("borrowed") as others:  # Naming closed data does not make it his input.
        others.save(1, state=loader.state_dict() | {"commit": closed})
    with pytest.raises(corrie.NotFoundError):
        lake.lineage.of("borrowed")
    with checkpoints:  # A state whose commit is gone is still saved.
        checkpoints.save(4, state=loader.state_dict())

    with pytest.raises(corrie.AccessDeniedError):
        server.connect("bob", "writer").lineage.forget(record.id)
    ada.lineage.forget(record.id)
    with pytest.raises(corrie.NotFoundError):
        ada.lineage.of("fares")


def test_every_source_of_a_mixture_is_recorded_with_its_view(lake):
    main, words = lake.branch("main"), Tokenizer(WordLevel({"<eos>": 0, "?": 1}, unk_token="?"))
    rows = pa.table({"key": [f"it's {n}" for n in range(40)], "label": ["a", "b"] * 20})
    rows, sources = rows.append_column("text", rows["key"]), []
    for name in ("web", "code"):  # Each is opened at a commit of its own.
        main.pack(name, rows, tokenizer=words, eos_token="<eos>")
        sources.append(main.dataset(name))
    web = sources[0].split(train=0.9, val=0.1)["train"].split(a=0.5, b=0.5)["b"]
    code = sources[1].filter("it's 1*", keys=rows["key"].to_pylist(), labels=["b"])
    code = code.where("size > 0 or false -- all")

    def train(run, *views):
        mixture = corrie.mix([view.sequences(2) for view in views])
        with selections.watch() as seen, lake.checkpoints(run) as checkpoints:
            checkpoints.save(1, loader=mixture.loader(2))
        records = lake.lineage.trace(run).made_by
        assert {each for record in records for each in record.selections} == seen
        return records

    [record] = train("gpt", web, code)
    assert (record.commit, [each.name for each in record.inputs]) == (code.commit, ["code", "web"])
    of_code, of_web = selected(record)
    assert of_web == ("web", "train of train=0.9, val=0.1, then b of a=0.5, b=0.5", "")
    again = lake.ref(record.commit).dataset("code").where(of_code[2])
    assert again.index().equals(code.index()) and len(again) == 6

    main.remove_samples("web", ["it's 0"])
    many = main.dataset("web").filter(keys=[f"it's {n}" for n in range(1000)])
    records = train("versions", web, many)
    assert {record.commit for record in records} == {web.commit, many.commit}
    assert "key IN (1,000 keys with the hash" in repr(records)
