"""SQL on the lake against DuckDB on local Parquet: TPC-H at scale factor 1, and pruning."""

import argparse
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

import duckdb
import psutil

import corrie
from corrie.settings import Settings
from corrie.sql import Engine, binding, syntax
from corrie.warehouse.iceberg import stored
from corrie.warehouse.scan import mapping
from harness import Figure, report, scratch_lake, seconds

QUERIES = dict(enumerate(Path(__file__).with_suffix(".sql").read_text().split(";")[:-1], 1))


@dataclass(frozen=True)
class Times:
    duckdb: float
    warm: float
    new: float
    """Warm, but for a query text that has not been seen before."""
    cold: float


@contextmanager
def loaded(
    scale: float, tables: Sequence[str] = ()
) -> Iterator[tuple[corrie.Branch, duckdb.DuckDBPyConnection]]:
    """The same data in a lake, and as views over local files in a plain DuckDB."""
    generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    with tempfile.TemporaryDirectory() as folder, scratch_lake() as lake, duckdb.connect() as plain:
        only = ["--tables", ",".join(tables)] if tables else []
        subprocess.run([generator, "parquet", "-q", f"-s{scale}", "-o", folder, *only], check=True)
        plain.execute("SET parquet_metadata_cache = true")  # as Corrie does
        for file in Path(folder).glob("*.parquet"):
            lake.branch("main").import_table(file.stem, file)
            plain.read_parquet(str(file)).create_view(file.stem)
        yield lake.branch("main"), plain


def forget() -> None:
    """Empty the disk cache, and all that this process remembers of tables and queries."""
    shutil.rmtree(Settings.load().cache_dir / "ranges-v1", ignore_errors=True)
    binding._plan_cache.clear()
    syntax.check_query.cache_clear()
    for module in (stored, mapping):
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()


def timed(main: corrie.Branch, plain: duckdb.DuckDBPyConnection, query: str, rounds: int) -> Times:
    """Medians of rounds that alternate, so that a slow moment hits all alike."""
    samples = []
    for _ in range(rounds):
        forget()
        cold = seconds(lambda: main.sql(query))
        warm = seconds(lambda: main.sql(query))
        new = seconds(lambda: main.sql(f"{query} -- {time.time()}"))
        samples.append((seconds(lambda: plain.sql(query).to_arrow_table()), warm, new, cold))
    assert main.sql(query).equals(plain.sql(query).to_arrow_table()), query
    return Times(*map(statistics.median, zip(*samples, strict=True)))


def profile(main: corrie.Branch, plain: duckdb.DuckDBPyConnection) -> None:
    """Where a query's CPU time goes. Preparing is all before the run: plan, fetch and check."""
    spent: Counter[str] = Counter()
    store = psutil.Process().children(recursive=True)

    def stores() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in store)

    @contextmanager
    def counting(what: str, clock: Callable[[], float] = time.process_time) -> Iterator[None]:
        started = clock()
        yield
        spent[what] += clock() - started

    for query in QUERIES.values():
        forget()
        for case in ("cold", "new text"):
            with Engine(main._checkout.connection) as engine:
                with counting(f"{case}: MinIO", stores), counting(f"{case}: prepare"):
                    result = engine.select(f"{query} -- {case}", main._checkout.state())
                with counting(f"{case}: run"):
                    result.to_arrow_table()
        with counting("DuckDB"):
            plain.sql(query).to_arrow_table()
    print("CPU ms of a mean query")
    for what, total in spent.items():
        print(f"{what:20}{total * 1e3 / len(QUERIES):5.0f}")


def warm_figure(number: int, times: Times) -> Figure:
    detail = f"{times.warm * 1000:.0f} ms against {times.duckdb * 1000:.0f} ms"
    return Figure(f"TPC-H Q{number}, warm / DuckDB", times.warm / times.duckdb, 1.25, detail=detail)


def pruning(main: corrie.Branch, plain: duckdb.DuckDBPyConnection) -> Figure:
    """Counts every byte on the loopback interface: metadata, data and HTTP."""
    rows = plain.sql("SELECT *, o_custkey % 100 AS part FROM orders").to_arrow_table()
    main.import_table("parted", rows, partition_by=["part"])
    size = sum(t.file.file_size_in_bytes for t in stored.find(main._checkout, "parted").tasks())
    forget()

    def received() -> int:
        counters = psutil.net_io_counters(pernic=True)
        return (counters.get("lo") or counters["lo0"]).bytes_recv

    before = received()
    main.sql("SELECT * FROM parted WHERE part = 42")
    read = received() - before
    detail = f"{read / 1e6:.2f} of {size / 1e6:.1f} MB"
    return Figure("1 of 100 partitions, cold: % of bytes", 100 * read / size, 3, detail=detail)


def headline() -> list[Figure]:
    with loaded(1, ["lineitem"]) as (main, plain):
        return [warm_figure(n, timed(main, plain, QUERIES[n], rounds=7)) for n in (1, 6)]


def measure(scale: float = 1, rounds: int = 3) -> list[Figure]:
    with loaded(scale) as (main, plain):
        times = {n: timed(main, plain, query, rounds) for n, query in QUERIES.items()}
        profile(main, plain)
        pruned = pruning(main, plain)
    print("query  DuckDB ms  warm ms  new ms  cold ms")
    for number, t in times.items():
        row = zip(astuple(t), (9, 7, 6, 7), strict=True)
        print(f"{number:5}", *(f"{value * 1e3:{width}.0f}" for value, width in row), sep="  ")
    warm = statistics.geometric_mean(t.warm / t.duckdb for t in times.values())
    new = statistics.geometric_mean(t.new / t.duckdb for t in times.values())
    cold = statistics.geometric_mean(t.cold / t.duckdb for t in times.values())
    return [
        *(warm_figure(number, times[number]) for number in (1, 6)),
        Figure("22 queries, warm / DuckDB (geometric mean)", warm, 1.25),
        Figure("22 queries, warm data and a new query text", new, 1.1),
        Figure("22 queries, cold / DuckDB (geometric mean)", cold, 1.8),
        pruned,
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    report(measure(**vars(parser.parse_args())))
