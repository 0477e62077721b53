"""How a pack's memory grows with its samples, and what a relabel costs beside a repack.

python benchmarks/packing.py [SAMPLES] [--folder] [--labels] [--plain]

It packs a tenth of SAMPLES (default 1,000,000), then all, then all again, and relabels 20. Each
step is a fresh process. The samples are 8 bytes each, from a query or else from class folders.
With --labels, a CSV file labels them, and gives them an attribute.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import Figure, report, scratch_lake

STEP = """
import json, time
import corrie, corrie.training.pack.editing

main = corrie.connect().branch()
started, cpu = time.perf_counter(), time.process_time()
result = {call}
times = [time.perf_counter() - started, time.process_time() - cpu]
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(json.dumps([*times, peak / 1024, result.samples, result.written]))
"""
QUERY = """
select 'c' || n % 10 || '/' || n || '.bin' as key, 'c' || n % 10 as label, printf('%08d', n) as data
from range({count}) t(n)
"""


class Step(NamedTuple):
    seconds: float
    cpu: float
    mib: float
    samples: int
    written: int


def step(call: str, samples: int, written: int) -> Step:
    done = subprocess.run([sys.executable, "-c", STEP.format(call=call)], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    measured = Step(*json.loads(done.stdout))
    assert (measured.samples, measured.written) == (samples, written), measured
    return measured


def files(folder: Path, count: int) -> str:
    for number in range(10):
        (folder / f"c{number}").mkdir(parents=True)
    for number in range(count):
        (folder / f"c{number % 10}/{number}.bin").write_bytes(b"%08d" % number)
    return repr(str(folder))


def label_file(path: Path, count: int) -> str:
    rows = (f"c{n % 10}/{n}.bin,c{n % 10},{n / count}\n" for n in range(count))
    path.write_text("file,label,quality\n" + "".join(rows))
    return repr(str(path))


def measure(many: int, *, folder: bool, labels: bool, plain: bool) -> list[Figure]:
    few, calls = many // 10, {}
    with scratch_lake() as lake, tempfile.TemporaryDirectory() as scratch:
        for count in (few, many):
            query = f"query={QUERY.format(count=count)!r}"
            source = files(Path(scratch, str(count)), count) if folder else query
            if labels:
                source += f", labels={label_file(Path(scratch, f'{count}.csv'), count)}"
            calls[count] = f"main.pack('d{count}', {source}, plain={plain})"
        small, large = (step(call, count, count) for count, call in calls.items())
        again = step(calls[many], many, 0)
        chosen = np.random.default_rng(0).choice(many, 20, replace=False).tolist()
        fixes = {f"c{n % 10}/{n}.bin": f"c{(n + 1) % 10}" for n in chosen}
        relabel = step(f"main.relabel('d{many}', {fixes})", many, 20)
        stored = lake.ref().dataset(f"d{many}").info().stored_bytes
    return [
        Figure(
            f"memory of a pack, {many:,} samples ÷ {few:,}",
            large.mib / small.mib,
            at_most=2,
            detail=f"{large.mib:.0f} and {small.mib:.0f} MiB",
        ),
        Figure(
            f"relabelling 20 of {many:,} ÷ a repack with no change",
            relabel.seconds / again.seconds,
            at_most=0.2,
            detail=f"{relabel.seconds:.2f} and {again.seconds:.1f} s; {again.cpu:.1f} s of CPU",
        ),
        Figure("CPU-microseconds to pack a sample", 1e6 * large.cpu / many),
        Figure("bytes of shard for a sample of 8", stored / many),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("many", metavar="SAMPLES", type=int, nargs="?", default=1_000_000)
    for flag in ("--folder", "--labels", "--plain"):
        parser.add_argument(flag, action="store_true")
    report(measure(**vars(parser.parse_args())))
