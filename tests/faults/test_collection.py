import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from support import corpus
from support.commands import wait_for


def test_collection_beside_writers_readers_and_a_training_run_takes_nothing_they_need(lake):
    main, stop, freed = lake.branch(), threading.Event(), []
    samples = pa.table({"data": [bytes([n]) * 1000 for n in range(40)]})
    main.pack("samples", samples)
    main.import_table("t", pa.table({"n": [0, 0]}))
    corpus.write(lake, {"news.txt": "Bulletin 0."})
    loader = main.dataset("samples").loader(8, cache=False)
    first_epoch = [bytes(data) for batch in loader for data in batch["data"]]
    main.drop_dataset("samples")  # from here on, only the loader's pin holds it
    started = {}

    def replace_table(n):
        lake.branch().import_table("t", pa.table({"n": [n, -n]}), mode="replace")

    def replace_document(n):
        corpus.write(lake, {"news.txt": f"Bulletin {n}."})

    def read(_):
        assert lake.ref().sql("select sum(n) from t")[0][0].as_py() == 0
        assert len(corpus.found(lake)) == 1

    def collect(_):
        # The tightest settings that the docs allow: just longer than the work in flight.
        age = time.monotonic() - min(started.values()) + 1
        lake.expire(days=age / 86400)
        freed.append(lake.gc(age).objects)

    def repeat(work):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            started[work] = time.monotonic()
            work(n)

    with ThreadPoolExecutor(4) as pool:
        running = [
            pool.submit(repeat, work) for work in (replace_table, replace_document, read, collect)
        ]
        try:
            wait_for(lambda: sum(map(bool, freed)) >= 10 or any(job.done() for job in running))
        finally:
            stop.set()
        for job in running:
            job.result()

    lake.expire(days=0)
    lake.gc(0)
    assert lake.fsck().ok
    loader.set_epoch(1)
    assert sorted(bytes(data) for batch in loader for data in batch["data"]) == sorted(first_epoch)
    loader.close()
    lake.expire(days=0)
    assert lake.gc(0).bytes > 40_000
