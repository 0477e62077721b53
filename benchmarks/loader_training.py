"""The parts of `loader.py` that need no peer: ranks, accelerators, scale, tables, checkpoints."""

import io
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import S3FileSystem

import corrie
from corrie.training.fetch.cache import await_filling
from harness import Figure, seconds
from loader_setup import Photos

USUAL, TENFOLD = Photos(112), Photos(112, 80_000)
H100_BATCH, H100_SECONDS = 400, 0.224


def ranks(lake: corrie.Lake) -> Iterator[Figure]:
    dataset, fetched = USUAL.open(lake), 0
    for rank in range(8):
        loader = dataset.loader(32, rank=rank, world_size=8, cache=False)
        sum(1 for _ in loader)
        fetched += loader.stats().bytes["store"]
    yield Figure("bytes fetched by 8 ranks ÷ the dataset", fetched / dataset.info().bytes, 1.2)


def shuffle(lake: corrie.Lake) -> Iterator[Figure]:
    dataset = USUAL.open(lake)
    index = dataset.index().to_pydict()
    rows = {key: row for row, key in enumerate(index["key"])}
    loader, draws = dataset.loader(64, last_batch="drop", cache=False), np.random.default_rng(0)
    ours, full = [], []
    for epoch in range(2):
        loader.set_epoch(epoch)
        ours.append(np.array([[rows[key] for key in batch["key"]] for batch in loader]))
        full.append(draws.permutation(len(rows))[: ours[0].size].reshape(-1, 64))

    def distinct(column: str, epochs: list[np.ndarray]) -> float:
        return np.mean([len(set(batch)) for batch in np.array(index[column])[epochs[0]]])

    def met_again(epochs: list[np.ndarray]) -> float:
        step = np.full(len(rows), -1)
        step[epochs[1]] = np.arange(len(epochs[1]))[:, None]
        later = step[epochs[0]]
        return (later[:, :, None] == later[:, None, :]).sum(axis=2).mean() - 1

    for what, count in (
        ("classes in a batch of 64", lambda epochs: distinct("label", epochs)),
        ("shards in a batch of 64", lambda epochs: distinct("shard", epochs)),
        ("batch-mates met again in the next epoch", met_again),
    ):
        yield Figure(what, count(ours), detail=f"a full permutation: {count(full):.3g}")


def _accelerator(rank: int, world_size: int, barrier: object, results: object) -> None:
    """MLPerf Storage's method: sleep for each step, in lockstep, and leave out the first."""
    dataset = corrie.connect().ref("main").dataset(TENFOLD.name)
    barrier.wait()
    batches = islice(dataset.loader(H100_BATCH, rank=rank, world_size=world_size), 25)
    ends = []
    for _ in batches:
        time.sleep(H100_SECONDS)
        barrier.wait()
        ends.append(time.perf_counter())
    results.put(H100_SECONDS * (len(ends) - 1) / (ends[-1] - ends[0]))


def _utilisation(count: int) -> float:
    _empty_cache()
    spawn = multiprocessing.get_context("spawn")
    shared = spawn.Barrier(count), spawn.Queue()
    jobs = [spawn.Process(target=_accelerator, args=(n, count, *shared)) for n in range(count)]
    for job in jobs:
        job.start()
    busy = 100 * min(shared[1].get(timeout=120) for _ in jobs)
    for job in jobs:
        job.join()
    return busy


def accelerators(lake: corrie.Lake) -> Iterator[Figure]:
    """The loader is cold in both runs. In the second, the store has the samples in its memory."""
    TENFOLD.open(lake)
    passed = {"disk": 0, "memory": 0}
    for count in range(2, 9):
        for path in Path(os.environ["CORRIE_HOME"], "objects").rglob("part.*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for source in passed:
            busy = _utilisation(count)
            what = f"utilisation of {count} simulated H100s, from the store's {source}, %"
            yield Figure(what, busy, at_least=90 if count == 3 else None)
            passed[source] = count if busy >= 90 else passed[source]
        if count >= 3 and count not in passed.values():
            break
    for source, count in passed.items():
        yield Figure(f"the most simulated H100s at 90% or more, from the store's {source}", count)


def _start_and_peak(name: str, whole: bool) -> tuple[float, int]:
    import minio  # noqa: F401  Imports take the same time at any size, and would flatter the ratio.

    import corrie.training.dataset

    lake = corrie.connect()
    began = time.perf_counter()
    batches = iter(lake.ref("main").dataset(name).loader(64))
    next(batches)
    first = time.perf_counter() - began
    sum(1 for _ in batches) if whole else batches.close()
    # Not getrusage, whose peak starts from the parent's size.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return first, int(peak) * 1024


def scale(lake: corrie.Lake) -> Iterator[Figure]:
    starts, peaks = [], []
    for photos in (USUAL, TENFOLD):
        photos.open(lake)
        runs = []
        for whole in (False, False, False, False, True):
            _empty_cache()
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                runs.append(fresh.submit(_start_and_peak, photos.name, whole).result())
        starts.append(1000 * statistics.median(first for first, _ in runs))
        peaks.append(runs[-1][1] / 1e6)
    for what, (few, many), unit in (
        ("time to first batch", starts, "ms"),
        ("peak memory", peaks, "MB"),
    ):
        detail = f"{many:,.0f} ÷ {few:,.0f} {unit}"
        yield Figure(f"{what} at 10× the samples", many / few, 1.5, detail=detail)


def table(lake: corrie.Lake) -> Iterator[Figure]:
    rows, main = 6_000_000, lake.branch("main")
    if "features" not in main.tables():
        draws = np.random.default_rng(0)
        columns = {f"x{n}": draws.normal(size=rows).astype("f4") for n in range(8)}
        columns |= {f"n{n}": draws.integers(10 ** (n + 1), size=rows) for n in range(6)}
        columns["city"] = pa.array([f"city {n}" for n in range(500)]).take(columns["n2"] // 2)
        main.import_table("features", pa.table(columns | {"label": np.arange(rows) * 2 // rows}))
    store = main.table("features").loader(1)._source.store
    files = [f.key for f in store.list(store.prefix) if f.key.endswith(".parquet")]
    keys = store.credentials
    filesystem = S3FileSystem(
        endpoint_override=keys.endpoint,
        region=keys.region,
        access_key=keys.access_key,
        secret_key=keys.secret_key,
    )
    footers = {
        key: pq.read_metadata(f"{store.bucket}/{key}", filesystem=filesystem) for key in files
    }
    groups = [(key, n) for key in files for n in range(footers[key].num_row_groups)]

    for what, columns in (("16 columns", None), ("3 columns", ["x0", "n3", "label"])):

        def direct(group: tuple[str, int], columns: list[str] | None = columns) -> int:
            path, footer = f"{store.bucket}/{group[0]}", footers[group[0]]
            with pq.ParquetFile(path, metadata=footer, filesystem=filesystem, pre_buffer=True) as f:
                read = f.read_row_group(group[1], columns, use_threads=False)
            return min(len(column.to_numpy()) for column in read.columns)

        def loaded(columns: list[str] | None = columns) -> None:
            loader = main.table("features").loader(1024, columns=columns, seed=0)
            assert sum(len(batch["label"]) for batch in loader) == rows

        pairs = []
        with ThreadPoolExecutor(4) as pool:
            for _ in range(7):
                _empty_cache()
                pairs.append((seconds(loaded), seconds(lambda: sum(pool.map(direct, groups)))))
        ours, limit = (rows / statistics.median(times) / 1e6 for times in zip(*pairs, strict=True))
        detail = f"{ours:.1f} ÷ {limit:.1f} million rows/s"
        yield Figure(
            f"a table, {what} ÷ its row groups, unshuffled", ours / limit, None, 0.8, detail
        )


def checkpoint(lake: corrie.Lake) -> Iterator[Figure]:
    import torch

    model = {f"layer{n}": torch.randn(2**22) for n in range(32)}
    root = lake._connection.storage.root

    def synchronous() -> None:
        with io.BytesIO() as file:
            torch.save(model, file)
            file.seek(0)
            root.put("peers/checkpoint.pt", file)

    plain, blocked = seconds(synchronous, 3), []
    with lake.checkpoints("benchmark", keep=1) as checkpoints:
        for step in range(4):
            blocked.append(seconds(lambda step=step: checkpoints.save(step, model=model)))
            checkpoints.wait()
    for what, took in (("first", blocked[0]), ("later", statistics.median(blocked[1:]))):
        what = f"blocked by a {what} 512 MB checkpoint ÷ a synchronous save"
        yield Figure(what, took / plain, 0.15, detail=f"{took:.3f} ÷ {plain:.2f} s")


def _empty_cache() -> None:
    await_filling(None)
    shutil.rmtree(os.environ["CORRIE_CACHE_DIR"], ignore_errors=True)
    os.sync()


PARTS = {part.__name__: part for part in (ranks, shuffle, accelerators, scale, table, checkpoint)}
