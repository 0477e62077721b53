"""The peers' side of `loader.py`. It runs in the peers' own environment, without Corrie.

Reads one JSON request a line, and answers each with one line. Every trial gets a forked process,
so that it starts with nothing left from the last and pays for no import.
"""

import io
import json
import multiprocessing
import os
import random
import sys
import tarfile
import time
from importlib.metadata import version
from pathlib import Path

os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", AWS_EC2_METADATA_DISABLED="true")

import litdata
import s3torchconnector
import spdl.io
import torch
import webdataset
from litdata.streaming import Cache, downloader
from obstore.store import S3Store
from PIL import Image
from spdl.pipeline import PipelineBuilder
from torch.utils.data import DataLoader, IterableDataset
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2
from xxhash import xxh3_64_intdigest

downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # Or its fast path refuses a local MinIO.
AUGMENT = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])


def with_pillow(data):
    return AUGMENT(Image.open(io.BytesIO(data)).convert("RGB"))


def with_torchvision(sample):
    data = torch.frombuffer(sample["data"], dtype=torch.uint8)
    return AUGMENT(decode_jpeg(data, ImageReadMode.RGB)), sample["label"]


def as_views(samples):
    return [sample["data"] for sample in samples], [sample["label"] for sample in samples]


def as_bytes(samples):
    """litData gives views of its mapped files, which cannot leave a worker's process."""
    views, labels = as_views(samples)
    return [*map(bytes, views)], labels


def write_litdata(source, folder):
    cache = Cache(folder, chunk_bytes="64MB")
    for number, path in enumerate(sorted(Path(source).glob("*/*"))):
        cache[number] = {"data": path.read_bytes(), "label": int(path.parent.name)}
    cache.done()
    cache.merge()


def litdata_batches(job):
    dataset = litdata.StreamingDataset(
        job["litdata"],
        cache_dir=job["cache"],
        shuffle=True,
        max_cache_size="50GB",
        max_pre_download=job["ahead"],
        # The default decodes a window of rows for each shuffled one, and then drops the window.
        batch_decode=job["window"],
        storage_options={"endpoint_url": job["endpoint"], "region_name": job["region"]},
        transform=with_torchvision if job["decode"] else None,
    )
    in_processes = job["workers"] and job["backend"] == "process"
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=job["batch_size"],
        num_workers=job["workers"],
        collate_fn=None if job["decode"] else as_bytes if in_processes else as_views,
        backend=job["backend"],
    )
    return (batch[0] for batch in loader)


def webdataset_batches(job):
    dataset = webdataset.WebDataset(
        job["urls"],
        shardshuffle=100,
        empty_check=False,
        cache_dir=job["cache"] if job["caches"] else None,
    ).shuffle(1000)
    if job["decode"]:
        dataset = dataset.decode("pil").to_tuple("jpg", "cls").map_tuple(AUGMENT, int)
    else:
        dataset = dataset.to_tuple("jpg", "cls")
    batched = dataset.batched(job["batch_size"])
    return (b[0] for b in DataLoader(batched, batch_size=None, num_workers=job["workers"]))


class Untarred(IterableDataset):
    """The connector's fastest use: whole shards, read in sequence and not shuffled."""

    def __init__(self, shards, decode):
        self.shards, self.decode = shards, decode

    def __iter__(self):
        for shard in self.shards:
            with tarfile.open(fileobj=shard, mode="r:") as tar:
                for member in tar:
                    if member.name.endswith(".jpg"):
                        data = tar.extractfile(member).read()
                        yield with_pillow(data) if self.decode else data


def s3torchconnector_batches(job):
    shards = s3torchconnector.S3IterableDataset.from_objects(
        job["shards"],
        region=job["region"],
        endpoint=job["endpoint"],
        s3client_config=s3torchconnector.S3ClientConfig(force_path_style=True),
        enable_sharding=True,
    )
    return DataLoader(
        Untarred(shards, job["decode"]), job["batch_size"], num_workers=job["workers"]
    )


def spdl_frames(data):
    """FFmpeg crops, scales and flips as it decodes."""
    area, aspect = random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
    wide, high = f"min(iw,sqrt(iw*ih*{area * aspect}))", f"min(ih,sqrt(iw*ih*{area / aspect}))"
    crop = f"crop='{wide}':'{high}':(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
    flip = ",hflip" if random.random() < 0.5 else ""
    filters = f"{crop},scale=224:224:flags=bilinear{flip},format=rgb24"
    return spdl.io.decode_packets(spdl.io.demux_image(data), filter_desc=filters)


def spdl_batches(job):
    """SPDL has no reader for a store, so obstore fetches whole shards for it, two at a time."""
    bucket = job["shards"][0].split("/")[2]
    store = S3Store(bucket, endpoint=job["endpoint"], client_options={"allow_http": True})

    def fetch(uri):
        shard = memoryview(store.get(uri.split("/", 3)[3]).bytes())
        return [data for name, data in spdl.io.iter_tarfile(shard) if name.endswith(".jpg")]

    def decode(images):
        return spdl.io.to_numpy(spdl.io.convert_frames([*map(spdl_frames, images)]))

    pipeline = (
        PipelineBuilder()
        .add_source(job["shards"])
        .pipe(fetch, concurrency=2)
        .disaggregate()
        .aggregate(job["batch_size"])
        .pipe(decode, concurrency=job["workers"])
        .add_sink(3)
        .build(num_threads=job["workers"] + 2)
    )
    with pipeline.auto_stop():
        yield from pipeline


PEERS = {
    "spdl": spdl_batches,
    "litdata": litdata_batches,
    "webdataset": webdataset_batches,
    "s3torchconnector": s3torchconnector_batches,
}


def answer(job, replies):
    if "write" in job:
        write_litdata(*job["write"])
        reply = {}
    else:
        began, samples = time.perf_counter(), 0
        for batch in PEERS[job["peer"]](job):
            samples += len([*map(xxh3_64_intdigest, batch)] if job["reads"] else batch)
            if samples >= job["limit"]:
                break
        seconds = time.perf_counter() - began
        reply = {"samples": samples, "seconds": seconds, "version": version(job["peer"])}
    os.write(replies, json.dumps(reply).encode() + b"\n")


def main():
    replies = os.dup(1)
    os.dup2(2, 1)  # Whatever the peers print must not be taken for a reply.
    for line in sys.stdin:
        trial = multiprocessing.get_context("fork").Process(
            target=answer, args=(json.loads(line), replies)
        )
        trial.start()
        trial.join()
        if trial.exitcode:
            sys.exit(trial.exitcode)


if __name__ == "__main__":
    main()
