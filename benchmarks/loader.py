"""The loader against the store's limit and against its peers.

    python benchmarks/loader.py [PART]... [--peers PYTHON]

docs/benchmarks/loader.md describes each part, and how to install the peers.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path

from xxhash import xxh3_64_intdigest

import corrie
import loader_training
from corrie.sortedmap import drop_cache
from corrie.storage.store import Store
from corrie.training.fetch.cache import await_filling
from harness import Figure, report, scratch_lake, seconds
from loader_setup import Photos, delayed

BATCH = 64
CORES = os.cpu_count()
USUAL = Photos(112)
SIZES = {"50kb": Photos(50), "112kb": USUAL, "1mb": Photos(1000)}
OF_THE_LIMIT = {50: 0.65, 112: 0.8, 1000: 0.85}
SETTINGS = {
    "litdata": [
        {"workers": workers, "ahead": ahead, "backend": backend, "window": window}
        for workers, ahead, backend, window in (
            (0, 4, "process", 0),
            (0, 16, "process", 0),
            (0, 16, "process", "all"),
            (2, 4, "process", 0),
            (2, 4, "thread", 0),
        )
    ],
    "webdataset": [{"workers": w} for w in (0, 2, 4)],
    "s3torchconnector": [{"workers": w} for w in (0, 2, 4)],
}
DECODING = {  # Bound by the processor: a worker for each core.
    "litdata": [
        {"workers": CORES, "ahead": 4, "backend": b, "window": 0} for b in ("process", "thread")
    ],
    "webdataset": [{"workers": CORES}],
    "s3torchconnector": [{"workers": CORES}],
    "spdl": [{"workers": CORES}, {"workers": 2 * CORES}],
}


def empty(folder: Path) -> Path:
    await_filling(None)
    deadline = time.monotonic() + 60
    while folder.exists() and time.monotonic() < deadline:  # litData's downloads outlast its trial.
        shutil.rmtree(folder, ignore_errors=True)
        time.sleep(0.5)
    folder.mkdir(parents=True)
    os.sync()  # So that no trial pays for the writes of the one before it.
    return folder


def corrie_rate(
    lake: corrie.Lake, photos: Photos, *, cold: bool, reads: bool = False, **options: object
) -> float:
    """Samples a second, from opening the dataset to its last batch. `reads` hashes every byte."""
    if cold:
        empty(Path(os.environ["CORRIE_CACHE_DIR"]))
    drop_cache()
    began = time.perf_counter()
    with lake.ref("main").dataset(photos.name).loader(BATCH, **options) as loader:
        samples = sum(
            len([*map(xxh3_64_intdigest, batch["data"])] if reads else batch["key"])
            for batch in loader
        )
        took = time.perf_counter() - began
    assert samples == photos.samples
    return samples / took


def limit_rate(dataset: corrie.Dataset, threads: int, most: int | None = None) -> float:
    client, shards = dataset._store.client(), dataset._manifest.shards[:most]
    with ThreadPoolExecutor(threads) as pool:
        took = seconds(lambda: sum(pool.map(lambda s: len(client.get(s.key).bytes()), shards)))
    return sum(shard.samples for shard in shards) / took


def drain(store: Store, keys: list[str], threads: int = 4) -> float:
    """Seconds to fetch objects and keep no bytes. The store then has them in its memory."""

    def fetch(key: str) -> int:
        return sum(map(len, store.client().get(key).stream(min_chunk_size=2**18)))

    with ThreadPoolExecutor(threads) as pool:
        return seconds(lambda: sum(pool.map(fetch, keys)))


def cold(lake: corrie.Lake, photos: Photos, repeat: int) -> tuple[float, list[Figure]]:
    dataset, size = photos.open(lake), f"{photos.kilobytes} KB"
    shards = [shard.key for shard in dataset._manifest.shards]
    drain(dataset._store, shards)  # So that neither side is the first to read the store's disk.
    threads = max((2, 4, 8), key=lambda n: limit_rate(dataset, n, 16))
    runs = []
    for _ in range(repeat):
        empty(Path(os.environ["CORRIE_CACHE_DIR"]))
        began = time.process_time()
        rate = corrie_rate(lake, photos, cold=False)
        per_core = dataset.info().bytes / 1e6 / (time.process_time() - began)
        limits = limit_rate(dataset, threads), photos.samples / drain(dataset._store, shards)
        runs.append((rate, per_core, *limits))
    ours, per_core, limit, drained = map(statistics.median, zip(*runs, strict=True))
    return ours, [
        Figure(
            f"loader, cold, {size} ÷ parallel GETs of whole shards",
            ours / limit,
            at_least=0.85,
            detail=f"{ours:,.0f} ÷ {limit:,.0f} samples/s ({threads} GETs at once)",
        ),
        Figure(
            "the same ÷ GETs that keep no bytes",
            ours / drained,
            at_least=OF_THE_LIMIT[photos.kilobytes],
            detail=f"{drained:,.0f}",
        ),
        Figure(f"cold, {size}: MB for each second of the loader's processor time", per_core),
    ]


def warm_rates(lake: corrie.Lake, photos: Photos) -> list[float]:
    """Three epochs, after one that fills the cache."""
    empty(Path(os.environ["CORRIE_CACHE_DIR"]))
    with photos.open(lake).loader(8) as loader:
        for _ in loader:  # At 600 MB/s, as three H100s would read.
            time.sleep(8 * photos.kilobytes / 600_000)
    return [corrie_rate(lake, photos, cold=False, reads=True, seed=seed) for seed in range(1, 4)]


def peer_variables(lake: corrie.Lake, python: str) -> dict[str, str]:
    keys = lake._connection.storage.root.credentials
    return os.environ | {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_REGION": keys.region,
        "AWS_ENDPOINT_URL": keys.endpoint,
        "PYTHONWARNINGS": "ignore",
        "LD_LIBRARY_PATH": str(Path(python).parents[1] / "lib"),  # FFmpeg, for SPDL
    }


class Peers:
    """Each peer at the best of its `SETTINGS`, on the same MinIO and the same samples."""

    def __init__(self, lake: corrie.Lake, process: subprocess.Popen[str]) -> None:
        self._lake, self._process = lake, process

    @classmethod
    @contextmanager
    def running(cls, lake: corrie.Lake, python: str) -> Iterator["Peers"]:
        env = peer_variables(lake, python)
        command = [python, Path(__file__).with_name("loader_peers.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=env, text=True, **pipes) as process:
            yield cls(lake, process)

    def prepare(self, photos: Photos) -> dict[str, object]:
        """litData gets its own format. The others read Corrie's shards, which are WebDataset's."""
        root, dataset = self._lake._connection.storage.root, photos.open(self._lake)
        prefix, scratch = f"peers/{photos.name}", Path(os.environ["CORRIE_HOME"]) / "peer-cache"
        if not any(found.key.endswith("index.json") for found in root.list(prefix)):
            self._ask({"write": [str(photos.folder()), str(empty(scratch))]})
            for path in sorted(scratch.iterdir()):
                root.put(f"{prefix}/{path.name}", path)
        return {
            "litdata": root.uri(prefix),
            "chunks": [root.uri(found.key) for found in root.list(prefix)],
            "urls": dataset.shard_urls(),
            "shards": [root.uri(shard.key) for shard in dataset._manifest.shards],
            "endpoint": root.credentials.endpoint,
            "region": root.credentials.region,
            "cache": str(scratch),
            "batch_size": BATCH,
        }

    def rates(self, photos: Photos, mode: str) -> dict[str, float]:
        """Each peer's best over its settings.

        Where an epoch is long, settings are tried on its start, and the winner runs all of it.
        """
        is_warm = mode == "warm"
        base = self.prepare(photos) | {"decode": mode == "decoded"}
        base |= {"caches": is_warm, "reads": is_warm}
        trial = min(photos.samples, 2000 if base["decode"] else 10**6 // photos.kilobytes)
        cache, best, root = Path(base["cache"]), [], self._lake._connection.storage.root

        def run(setting: dict[str, object], limit: int) -> tuple[float, str, dict[str, object]]:
            if mode != "warm":
                empty(cache)
            reply = self._ask(base | setting | {"limit": limit})
            assert reply["samples"] >= limit
            shown = ", ".join(f"{k}={v}" for k, v in setting.items() if k != "peer")
            name = f"{setting['peer']} {reply['version']} ({shown})"
            return reply["samples"] / reply["seconds"], name, setting

        for peer, settings in (DECODING if base["decode"] else SETTINGS).items():
            tried = [setting | {"peer": peer} for setting in settings]
            if mode != "warm":  # As for Corrie, the store has read its disk already.
                objects = base["chunks" if peer == "litdata" else "shards"]
                drain(root, [root.key(uri) for uri in objects])
            else:
                if peer == "s3torchconnector":  # It has no cache.
                    continue
                empty(cache)
                run(tried[0], photos.samples)
                os.sync()
            if len(tried) > 1 and trial < photos.samples:
                tried = [max((run(setting, trial) for setting in tried), key=itemgetter(0))[2]]
            best.append(max((run(setting, photos.samples) for setting in tried), key=itemgetter(0)))
        empty(cache)
        return {name: rate for rate, name, _ in best}

    def _ask(self, request: dict[str, object]) -> dict:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def against(what: str, ours: float, peers: dict[str, float], target: float) -> Figure:
    detail = f"{ours:,.0f} samples/s; " + "; ".join(f"{p} {r:,.0f}" for p, r in peers.items())
    return Figure(f"{what} ÷ the fastest peer", ours / max(peers.values()), None, target, detail)


def cold_part(lake: corrie.Lake, photos: Photos, peers: Peers | None) -> Iterator[Figure]:
    ours, figures = cold(lake, photos, 1 if photos.kilobytes > 500 else 5)
    yield from figures
    empty(Path(os.environ["CORRIE_CACHE_DIR"]))
    if peers:
        yield against(f"cold, {photos.kilobytes} KB", ours, peers.rates(photos, "cold"), 2)


def warm_part(lake: corrie.Lake, photos: Photos, peers: Peers | None) -> Iterator[Figure]:
    what = f"warm, {photos.kilobytes} KB"
    first, *later = warm_rates(lake, photos)
    warm = statistics.median(later)
    yield Figure(f"{what}: samples/s", warm, detail=f"{first:,.0f} in the first warm epoch")
    empty(Path(os.environ["CORRIE_CACHE_DIR"]))
    if peers:
        rates = peers.rates(photos, "warm")
        yield against(what, warm, rates, 2)
        yield against(f"{what}, the first epoch", first, rates, 2)


def decoded(lake: corrie.Lake, peers: Peers | None) -> Iterator[Figure]:
    dataset = USUAL.open(lake)
    drain(dataset._store, [shard.key for shard in dataset._manifest.shards])
    images, began = corrie.Images(224, crop="random", flip=True), time.process_time()
    ours = corrie_rate(lake, USUAL, cold=True, decode=images)
    detail = f"{USUAL.samples / (time.process_time() - began):,.0f} a second of processor time"
    yield Figure("decoded to 224 × 224: samples/s", ours, detail=detail)
    if peers:
        rates = peers.rates(USUAL, "decoded")
        spdl = {name: rates.pop(name) for name in [*rates] if name.startswith("spdl")}
        yield against("decoded to 224 × 224, without SPDL", ours, rates, 2.5)
        yield against("decoded to 224 × 224, SPDL alone", ours, spdl, 1)


def latency(lake: corrie.Lake) -> Iterator[Figure]:
    """Whole epochs of 9 GB, for at least ten seconds on each side. The sides take turns."""
    photos = loader_training.TENFOLD
    dataset = photos.open(lake)
    drain(dataset._store, [shard.key for shard in dataset._manifest.shards])
    direct, times = os.environ["CORRIE_S3_ENDPOINT"], {"20 ms": [], "0 ms": [], "direct": []}
    with delayed(direct, 0.02) as slow, delayed(direct, 0) as quick:
        while min(map(sum, times.values())) < 10:
            for name, endpoint in zip(times, (slow, quick, direct), strict=True):
                os.environ["CORRIE_S3_ENDPOINT"] = endpoint
                with corrie.connect() as through:
                    times[name].append(photos.samples / corrie_rate(through, photos, cold=True))
    late, *others = (photos.samples / statistics.mean(taken) for taken in times.values())
    for name, rate in zip(("the proxy with no delay", "no proxy"), others, strict=True):
        detail = f"{late:,.0f} ÷ {rate:,.0f} samples/s, over {sum(times['20 ms']):.0f} s"
        yield Figure(f"20 ms added to each request ÷ {name}", late / rate, None, 0.9, detail)


def parts(lake: corrie.Lake, peers: Peers | None) -> dict[str, Callable[[], Iterator[Figure]]]:
    return {
        **{f"cold-{size}": partial(cold_part, lake, SIZES[size], peers) for size in SIZES},
        **{f"warm-{size}": partial(warm_part, lake, SIZES[size], peers) for size in SIZES},
        "decoded": partial(decoded, lake, peers),
        "latency": partial(latency, lake),
        **{name: partial(part, lake) for name, part in loader_training.PARTS.items()},
    }


def headline() -> list[Figure]:
    with scratch_lake() as lake:
        return cold(lake, USUAL, 5)[1][:1]


def measure(names: list[str], python: str | None) -> Iterator[Figure]:
    with scratch_lake() as lake, ExitStack() as stack:
        peers = stack.enter_context(Peers.running(lake, python)) if python else None
        known = parts(lake, peers)
        for name in names or known:
            yield from known[name]()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts(None, None)))
    parser.add_argument("--peers", metavar="PYTHON", help="the Python of the peers' environment")
    arguments = parser.parse_args()
    figures = []
    try:
        figures.extend(measure(arguments.parts, arguments.peers))
    finally:
        report(figures)
