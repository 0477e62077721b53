"""What lineage knows of runs that save checkpoints."""

import pyarrow as pa
import pytest

import corrie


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
    with checkpoints:  # A state whose commit is gone is still saved.
        checkpoints.save(4, state=loader.state_dict())

    with pytest.raises(corrie.AccessDeniedError):
        server.connect("bob", "writer").lineage.forget(record.id)
    ada.lineage.forget(record.id)
    with pytest.raises(corrie.NotFoundError):
        ada.lineage.of("fares")
