"""What small files cost after many appends, and what a merge of rows costs."""

import argparse
from unittest.mock import patch

import corrie
from corrie.storage.store import Store
from harness import Figure, report, scratch_lake, seconds
from tpch import forget


def appends(main: corrie.Branch, count: int) -> list[Figure]:
    def append(n: int) -> None:
        main.import_table("log", {"n": range(100 * n, 100 * n + 100)}, mode="append")

    main.import_table("log", {"n": [-1]})
    times = sorted(seconds(lambda n=n: append(n)) for n in range(count))
    forget()
    with patch.object(Store, "_blocks", autospec=True, side_effect=Store._blocks) as gets:
        main.sql("SELECT sum(n) FROM log")
    files = f"{main.table('log').info().files} files"
    spread = f"median {times[count // 2] * 1e3:.0f}, slowest {times[-1] * 1e3:.0f}"
    return [
        Figure(f"requests of a cold query after {count} appends", gets.call_count, detail=files),
        Figure("an append, mean ms", sum(times) / count * 1e3, detail=spread),
    ]


def row_merge(main: corrie.Branch, rows: int) -> Figure:
    main.create_table("t", f"SELECT range AS id, range % 7 AS n, 'x' || n AS s FROM range({rows})")
    branch = main.fork("fix")
    branch.execute("UPDATE t SET n = -1 WHERE id % 100 = 1")
    main.execute("UPDATE t SET n = -2 WHERE id % 100 = 2")
    took = seconds(branch.merge)
    [[changed]] = main.sql("SELECT count(*) FROM t WHERE n < 0").columns
    assert changed.as_py() == rows // 50
    return Figure(f"merging two updates of 1% of {rows:,} rows, seconds", took)


def measure(count: int = 300, rows: int = 2_000_000) -> list[Figure]:
    with scratch_lake() as lake:
        return [*appends(lake.branch(), count), row_merge(lake.branch(), rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--rows", type=int, default=2_000_000)
    report(measure(**vars(parser.parse_args())))
