"""What every benchmark shares: a throwaway lake on a real MinIO, timing, and the report."""

import os
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import corrie
from corrie_services.cli.output import columns
from corrie_services.local import minio

DATA = Path(os.environ.get("CORRIE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")


@dataclass(frozen=True)
class Figure:
    """A measured value and its target: `at_most`, `at_least`, or neither."""

    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"<= {self.at_most:g} {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f">= {self.at_least:g} {'met' if self.value >= self.at_least else 'MISSED'}"
        return ""


def report(figures: list[Figure]) -> None:
    rows = [(f.what, f"{f.value:.3g}", f.target, f.detail) for f in figures]
    print(columns(["what", "measured", "target", "detail"], rows), flush=True)


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The median time of `repeat` runs."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@contextmanager
def scratch_store() -> Iterator[None]:
    """An empty store and cache, where the first `corrie.connect()`, in any child, makes a lake."""
    before = dict(os.environ)
    port, keys = minio.free_port(), (secrets.token_hex(8), secrets.token_hex(16))
    with (
        tempfile.TemporaryDirectory(prefix="corrie-bench-") as folder,
        minio.running(Path(folder), port, *keys),
    ):
        os.environ.update(
            CORRIE_URL="",
            CORRIE_TOKEN="",
            CORRIE_CATALOG_URL="",
            CORRIE_HOME=folder,
            CORRIE_CACHE_DIR=f"{folder}/cache",
            CORRIE_S3_ENDPOINT=f"http://127.0.0.1:{port}",
            CORRIE_S3_ACCESS_KEY=keys[0],
            CORRIE_S3_SECRET_KEY=keys[1],
        )
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


@contextmanager
def scratch_lake() -> Iterator[corrie.Lake]:
    with scratch_store(), corrie.connect() as lake:
        yield lake
