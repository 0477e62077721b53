"""What a day's load costs as the table takes in more files.

python benchmarks/increments.py [FILES]
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import corrie
from harness import Figure, report, scratch_lake, seconds

FILES = 10_000


def _day(lake: corrie.Lake, count: int) -> tuple[float, float, int]:
    """After so many files: the times to add one and to find none new, and the metadata's size."""
    main, name = lake.branch(), f"after_{count}"
    with tempfile.TemporaryDirectory() as folder:

        def land(number: int) -> Path:
            (path := Path(folder, f"{number:07}.jsonl")).write_text(f'{{"id": {number}}}\n')
            return path

        load = partial(main.import_table, name, mode="append", new_files=True)
        for number in range(count):
            land(number)
        load(folder)
        one = statistics.median(seconds(partial(load, land(count + n))) for n in range(5))
        none = seconds(partial(load, folder), repeat=3)
    assert main.table(name).info().rows == count + 5
    store = lake._connection.storage.root
    return one, none, store.head(store.key(main.table(name).metadata_location)).size


def measure(files: int = FILES) -> list[Figure]:
    with scratch_lake() as lake:
        (one, _, size), (late, none, late_size) = (_day(lake, n) for n in (files // 100, files))
    return [
        Figure(
            "append of one new file, after 100x the files",
            late / one,
            detail=f"{one * 1000:.0f} ms, {late * 1000:.0f} ms",
        ),
        Figure(
            "the table's metadata, after 100x the files",
            late_size / size,
            detail=f"{size:,} and {late_size:,} bytes",
        ),
        Figure(f"seconds to find nothing new among {files:,} files", none),
    ]


if __name__ == "__main__":
    report(measure(*map(int, sys.argv[1:])))
