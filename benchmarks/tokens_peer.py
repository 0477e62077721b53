"""litData's side of `tokens.py`. It runs in the peers' own environment, without Corrie.

Takes a job as JSON, and prints the tokens a second of each setting. Every trial gets a forked
process and an empty cache.
"""

import json
import multiprocessing
import os
import shutil
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", AWS_EC2_METADATA_DISABLED="true")

import litdata
import numpy as np
import torch
from litdata.streaming import Cache, TokensLoader, downloader

downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # Or its fast path refuses a local MinIO.


def write(job):
    cache = Cache(job["folder"], chunk_bytes="64MB", item_loader=TokensLoader())
    tokens, edges = np.load(job["tokens"], mmap_mode="r"), np.load(job["edges"])
    for number, document in enumerate(np.split(np.asarray(tokens), edges[1:-1])):
        cache[number] = document
    cache.done()
    cache.merge()


def stacked(rows):
    """Quicker than PyTorch's own collation, which makes a tensor of each row."""
    return torch.from_numpy(np.array(rows))


def rate(job, workers, ahead, backend="process"):
    began = time.perf_counter()
    dataset = litdata.StreamingDataset(
        job["uri"],
        cache_dir=job["folder"],
        item_loader=TokensLoader(job["length"]),
        shuffle=True,
        max_cache_size="50GB",
        max_pre_download=ahead,
        storage_options={"endpoint_url": job["endpoint"], "region_name": job["region"]},
    )
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=job["batch_size"],
        num_workers=workers,
        collate_fn=stacked,
        backend=backend,
    )
    # An embedding takes no 16-bit ids, and Corrie's batches are 64-bit too.
    tokens = sum(batch.long().numel() for batch in loader)
    took = time.perf_counter() - began
    assert tokens > 0.99 * job["count"]
    return tokens / took


def trial(job, setting):
    shutil.rmtree(job["folder"], ignore_errors=True)
    Path(job["folder"]).mkdir()
    os.sync()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(rate, job, **setting).result()


def rates(job):
    """Each setting runs once, and the fastest again, for the median."""
    found = [[trial(job, setting)] for setting in job["settings"]]
    best = found.index(max(found))
    found[best] += [trial(job, job["settings"][best]) for _ in range(job["repeat"] - 1)]
    shown = (", ".join(f"{k}={v}" for k, v in setting.items()) for setting in job["settings"])
    names = (f"litData {version('litdata')} ({setting})" for setting in shown)
    return dict(zip(names, map(statistics.median, found), strict=True))


def main():
    job, replies = json.loads(sys.argv[1]), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever litData prints must not be taken for the reply.
    print(json.dumps(write(job) if "tokens" in job else rates(job)), file=replies, flush=True)


if __name__ == "__main__":
    main()
