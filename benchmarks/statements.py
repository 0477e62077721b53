"""SQL that writes, on TPC-H's lineitem: CREATE TABLE AS against DuckDB, MERGE against delta-rs.

python benchmarks/statements.py [--scale 1] [--rounds 3]
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable

import deltalake
import duckdb

import corrie
from corrie.settings import Settings
from harness import Figure, report, seconds
from tpch import forget, loaded

KEY = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
MERGE = f"""MERGE INTO lineitem AS t USING changes AS s ON {KEY}
    WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME"""
CHECK = "SELECT count(*), sum(l_quantity), sum(hash(l_orderkey, l_linenumber, l_comment)) FROM"


def compared(
    what: str,
    target: float,
    rounds: int,
    ours: Callable[[int], float],
    peer: Callable[[int], float],
) -> Figure:
    """Medians of rounds that alternate, so that a slow moment hits both alike."""
    samples = [(ours(n), peer(n)) for n in range(rounds)]
    own, other = map(statistics.median, zip(*samples, strict=True))
    return Figure(what, own / other, target, detail=f"{own:.2f} s against {other:.2f} s")


def create(main: corrie.Branch, plain: duckdb.DuckDBPyConnection, rounds: int) -> Figure:
    """Both read local files: Corrie's are in its cache."""
    expected = main.sql(f"{CHECK} lineitem")
    main.sql("SELECT max(COLUMNS(*)) FROM lineitem")
    with tempfile.TemporaryDirectory() as folder:
        figure = compared(
            "CREATE TABLE AS / DuckDB's COPY to local Parquet",
            1.5,
            rounds,
            lambda n: seconds(lambda: main.execute(f"CREATE TABLE copy{n} AS FROM lineitem")),
            lambda n: seconds(lambda: plain.execute(f"COPY lineitem TO '{folder}/{n}.parquet'")),
        )
    assert main.sql(f"{CHECK} copy0").equals(expected)
    return figure


def merge(main: corrie.Branch, plain: duckdb.DuckDBPyConnection, rounds: int) -> Figure:
    """One run of orders from the middle of the table: nine in ten rows change, the rest are new.

    Both start with nothing cached, and write files of their default size.
    """
    [(last,)] = plain.sql("SELECT max(l_orderkey) FROM lineitem").fetchall()
    changes = plain.sql(f"""
        SELECT * REPLACE (
            (l_linenumber + if(l_partkey % 10 = 0, 10, 0))::INT AS l_linenumber,
            'changed' AS l_comment)
        FROM lineitem WHERE l_orderkey BETWEEN {last // 2} AND {last // 2 + last // 100}
    """).to_arrow_table()
    main.import_table("changes", changes)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    uri = f"s3://{Settings.load().s3_bucket}/delta"
    store = {
        "endpoint_url": os.environ["CORRIE_S3_ENDPOINT"],
        "access_key_id": os.environ["CORRIE_S3_ACCESS_KEY"],
        "secret_access_key": os.environ["CORRIE_S3_SECRET_KEY"],
        "region": "us-east-1",
        "allow_http": "true",
    }
    rows = plain.sql("FROM lineitem").to_arrow_reader()
    deltalake.write_deltalake(uri, rows, storage_options=store)
    counts = set()

    def ours(n: int) -> float:
        branch = main.fork(f"merge{n}")
        forget()
        return seconds(lambda: counts.add(branch.execute(MERGE).rows))

    def delta(n: int) -> float:
        def run() -> None:
            table = deltalake.DeltaTable(uri, storage_options=store)
            # Not streamed, so that it skips files by the source's range of keys.
            merger = table.merge(changes, KEY, "s", "t", streamed_exec=False)
            done = merger.when_matched_update_all().when_not_matched_insert_all().execute()
            counts.add(done["num_target_rows_updated"] + done["num_target_rows_inserted"])

        if n:
            deltalake.DeltaTable(uri, storage_options=store).restore(0)
        return seconds(run)

    figure = compared("MERGE of 1%, clustered / delta-rs", 1, rounds, ours, delta)
    assert counts == {changes.num_rows}
    return figure


def measure(scale: float = 1, rounds: int = 3) -> list[Figure]:
    with loaded(scale, ["lineitem"]) as (main, plain):
        return [create(main, plain, rounds), merge(main, plain, rounds)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    report(measure(**vars(parser.parse_args())))
