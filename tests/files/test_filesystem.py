"""`corrie://` through fsspec, found by its entry point, and the libraries that build on it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import corrie


@pytest.fixture
def fs(lake, monkeypatch):
    for name, value in lake.env.items():
        monkeypatch.setenv(name, value)
    return fsspec.filesystem("corrie")


def commits(lake):
    return len(lake.ref().log())


def test_pandas_polars_and_pyarrow_read_and_write(lake, fs):
    frame = pd.DataFrame({"n": [1, 2, 3], "day": ["a", "a", "b"]})
    frame.to_csv("corrie://raw/in/t.csv.gz", index=False)
    frame.to_parquet("corrie://raw/in/t.parquet")
    lake.branch().fork("try/one").files("raw").put({"in/t.csv": b"n\n7\n"})
    before = commits(lake)
    with fs.transaction:
        table = pa.Table.from_pandas(frame)
        options = {"partitioning": ["day"], "partitioning_flavor": "hive", "format": "parquet"}
        ds.write_dataset(table, "raw/days", filesystem=fs, **options)

    assert commits(lake) == before + 1
    assert pd.read_csv("corrie://raw/in/t.csv.gz").equals(frame)
    assert pd.read_parquet("corrie://raw@main/in/t.parquet").equals(frame)
    assert pd.read_csv("corrie://raw@try%2Fone/in/t.csv").n.tolist() == [7]
    assert pd.read_parquet("corrie://raw/days").n.tolist() == [1, 2, 3]
    assert pq.read_table("raw/days", filesystem=fs, filters=[("day", "=", "b")]).num_rows == 1
    assert pq.read_table("fsspec+corrie://raw/in/t.parquet").num_rows == 3
    with fsspec.open("corrie://raw/in/t.parquet") as file:
        assert pl.read_parquet(file)["n"].to_list() == [1, 2, 3]
    assert pl.read_parquet("corrie://raw/in/t.parquet", use_pyarrow=True).height == 3
    assert pl.scan_pyarrow_dataset(ds.dataset("raw/days", filesystem=fs)).collect().height == 3


def test_it_lists_as_fsspecs_own_memory_does(lake, fs):
    paths = ["a-b", "a/b/c.csv", "a/b/d.txt", "a/e.csv", "a0", "z/\U0010ffff/1", "z/\U0010ffff/2"]
    lake.branch().files("raw").put({path: path.encode() for path in paths})
    memory = fsspec.filesystem("dir", path="/listed", target_protocol="memory")
    memory.pipe({f"raw/{path}": path.encode() for path in paths})

    for path in ("raw", "raw/a", "raw/a/b/", "raw/a0", "raw/z"):
        assert sorted(fs.ls(path, detail=False)) == sorted(memory.ls(path, detail=False))
        assert fs.du(path) == memory.du(path)
        for options in ({}, {"withdirs": True}, {"maxdepth": 2}):
            assert fs.find(path, **options) == memory.find(path, **options)
    for glob in ("raw/**/*.csv", "raw/a*", "raw/*/*", "raw/none/**"):
        assert fs.glob(glob) == memory.glob(glob)
    assert fs.ls("", detail=False) == ["raw"]
    assert fs.cat_file("corrie://raw/a/e.csv", -3) == b"csv"
    assert pickle.loads(pickle.dumps(fs)).cat("raw/a0") == b"a0"
    for missing in ("raw/a/", "raw/a/b/c", "other/a0", "raw@nowhere/a0", "raw/../raw/a0"):
        assert not fs.isfile(missing)
        with pytest.raises(FileNotFoundError):
            fs.open(missing)


def test_a_transaction_is_one_commit_or_none(lake, fs):
    fs.pipe({"raw/old": b"1", "raw/log": b"a"})
    lake.create_branch("side")
    before = commits(lake)

    with pytest.raises(corrie.InvalidInputError, match="one branch"), fs.transaction:
        fs.pipe("raw/lost", b"x")
        fs.pipe("raw@side/lost", b"x")
    with pytest.raises(KeyError), fs.open("raw/half", "wb") as file:
        file.write(b"x")
        raise KeyError
    assert commits(lake) == before

    with fs.transaction:
        fs.pipe("raw/draft", b"2")
        fs.mv("raw/draft", "raw/new")
        fs.copy("raw/new", "other/copy")
        fs.rm("raw/old")
        fs.open("raw/log", "ab").write(b"b")  # the transaction closes it
        assert fs.ls("raw", detail=False) == ["raw/log", "raw/new"]
        lake.branch().files("raw").put({"theirs": b"3"})
        assert commits(lake) == before + 1

    assert commits(lake) == before + 2
    assert fs.cat(fs.find("")) == {
        "raw/log": b"ab",
        "raw/new": b"2",
        "raw/theirs": b"3",
        "other/copy": b"2",
    }
    assert lake.fsck().ok


def test_threads_that_share_it_lose_no_write(lake, fs):
    contents = {f"raw/{number}": bytes([number]) for number in range(8)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fs.pipe, contents, contents.values()))
    assert fs.cat("raw/*") == contents


def test_a_remote_caller_copies_folders_with_their_own_rights(server, folder, large, tmp_path):
    folder["a/big"], folder["a[1]"], folder["a1"] = large, "1", "2"
    writer, reader = (
        fsspec.filesystem("corrie", url=server.url, token=server.token(role, role))
        for role in ("writer", "reader")
    )
    before = commits(server.lake)

    writer.put(f"{folder}/", "raw/in", recursive=True)
    writer.rm("raw/in/a[1]")
    reader.get("raw/in/a", str(tmp_path / "out"), recursive=True)

    assert commits(server.lake) == before + 2
    assert reader.find("raw") == ["raw/in/a/big", "raw/in/a1"]
    assert (tmp_path / "out/big").read_bytes() == large
    with pytest.raises(corrie.AccessDeniedError):
        reader.open("raw/x", "wb")
    with pytest.raises(FileExistsError):
        writer.open("raw/in/a1", "xb")
    with pytest.raises(corrie.InvalidInputError, match="cannot be a file's path"):
        writer.pipe("raw/../x", b"")
    with pytest.raises(corrie.AuthenticationError):
        fsspec.filesystem("corrie", url=server.url, token="wrong").exists("raw/in/a1")
