import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corrie


def ids(table, **options):
    return sorted(table.to_arrow(["id"], **options)["id"].to_pylist())


def loaded(table, **options):
    return sorted(
        int(n) for batch in table.loader(64, columns=["id"], **options) for n in batch["id"]
    )


def test_a_split_is_the_same_rows_by_every_way_and_stays_so_as_the_table_changes(lake, tmp_path):
    main = lake.branch("main")
    main.import_table("t", main.sql("select range as id, range % 50 as user from range(1000)"))
    train, val = main.table("t").split(train=0.8, val=0.2).values()
    before = ids(val)
    assert sorted(ids(train) + before) == list(range(1000))
    assert (len(before), before[:4]) == (211, [4, 6, 9, 10])  # No release may move a row.
    assert val.info().rows == val.export(tmp_path / "val.parquet") == len(before)
    assert (
        loaded(val) == sorted(pq.read_table(tmp_path / "val.parquet")["id"].to_pylist()) == before
    )
    either = "id < 100 or id > 900 -- a comment"
    wanted = [n for n in before if not 100 <= n <= 900]
    assert ids(val, filter=either) == loaded(val, filter=either) == wanted
    halves = val.split(a=0.5, b=0.5)
    assert sorted(ids(halves["a"]) + ids(halves["b"])) == before
    assert not hasattr(val, "delete")
    with pytest.raises(corrie.InvalidInputError, match="choice of rows"):
        train.loader(8).load_state_dict(val.loader(8).state_dict())

    more = "select range as id, range % 50 as user from range(1000, 1200)"
    main.import_table("t", main.sql(more), mode="append")
    main.table("t").add_columns({"twice": "id * 2"})
    assert ids(main.table("t").split(train=0.8, val=0.2)["val"], filter="id < 1000") == before
    by_user = main.table("t").split("user", train=0.5, val=0.5).values()
    ours, theirs = (set(part.to_arrow()["user"].to_pylist()) for part in by_user)
    assert ours and theirs and not ours & theirs

    with pytest.raises(corrie.InvalidInputError, match="add up to 1"):
        main.table("t").split(train=0.8)
    with pytest.raises(corrie.CorrieError, match="nope"):
        main.table("t").split("nope", train=0.8, val=0.2)
    with pytest.raises(corrie.InvalidInputError, match="is by id, user"):
        val.split("user", a=0.5, b=0.5)


def test_sql_and_the_loader_agree_on_a_split_of_any_types(lake):
    makers = {
        "a 'b\" c": str,
        "float": lambda n: n / 7,
        "money": lambda n: Decimal(n) / 100,
        "day": lambda n: date.fromordinal(700_000 + n),
        "time": lambda n: datetime.fromtimestamp(n * 1000.5, UTC),
        "bytes": lambda n: bytes([n]),
        "uuid": lambda n: uuid.UUID(int=n),
        "list": lambda n: [n, None],
        "struct": lambda n: {"x": n},
    }
    columns = {
        name: [make(n) if n % 9 else None for n in range(60)] for name, make in makers.items()
    }
    lake.branch("main").import_table("t", pa.table({"id": range(60), **columns}))
    val = lake.ref("main").table("t").split(train=0.5, val=0.5)["val"]
    assert 15 < len(ids(val)) < 45
    assert loaded(val) == ids(val)
