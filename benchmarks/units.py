"""What one more document or data file costs the process that handles them all.

python benchmarks/units.py

Each cost is the slope between two sizes, in fresh processes. docs/scaling.md multiplies them out.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import corrie
import corrie_pipelines
from corrie import models
from harness import Figure, report, scratch_lake

MEASURED = """
import json, sys, time
sys.path.insert(0, {folder!r})
import corrie, pyarrow as pa, units

main = corrie.connect().branch()
{code}
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(json.dumps([time.process_time() - started, peak * 1024]))
"""


def sync(main: corrie.Branch, folder: str) -> None:
    """With random vectors in place of the model's: this is about documents, not chunks."""
    embedder = models.load_embedder(
        models.PRESETS["fast"].embedder, main._checkout.connection.settings
    )
    embedder.embed_passages = lambda texts: np.random.rand(len(texts), 384).astype(np.float32)
    options = {"allow": ["everyone"], "approve": True, "model": "fast", "language": "en"}
    corrie_pipelines.sync(main, Path(folder).name, folder, **options)


def cost(imports: str, code: str) -> np.ndarray:
    """The processor time of `code`, and the process's peak memory."""
    timed = f"import {imports}\nstarted = time.process_time()\n{code}"
    script = MEASURED.format(folder=sys.path[0], code=timed)
    return np.array(json.loads(subprocess.check_output([sys.executable, "-c", script])))


def slopes(what: str, costs: dict[int, np.ndarray]) -> list[Figure]:
    (few, low), (many, high) = costs.items()
    seconds, size = (high - low) / (many - few)
    times = f"{low[0]:.2f} s at {few:,}, {high[0]:.2f} s at {many:,}"
    sizes = f"{low[1] / 2**20:.0f} and {high[1] / 2**20:.0f} MiB"
    return [
        Figure(f"{what}: CPU-microseconds", seconds * 1e6, detail=times),
        Figure(f"{what}: KB of memory", size / 1000, detail=sizes),
    ]


def documents(main: corrie.Branch) -> list[Figure]:
    first, again = {}, {}
    for count in (16_000, 64_000):
        with tempfile.TemporaryDirectory(prefix="docs") as folder:
            for number in range(count):
                path = Path(folder, f"team-{number % 100}", f"rule-{number}.txt")
                path.parent.mkdir(exist_ok=True)
                path.write_text(f"Rule {number} applies.")
            first[count] = cost("lancedb", f"units.sync(main, {folder!r})")
            path.write_text("One rule has changed.")
            again[count] = cost("lancedb", f"units.sync(main, {folder!r})")
    return [*slopes("a document, first sync", first), *slopes("a document, later sync", again)]


def files(main: corrie.Branch) -> list[Figure]:
    plans = {}
    for count in (200, 4_000):
        rows = pa.table({"part": range(count)} | {f"c{n}": range(count) for n in range(15)})
        main.import_table(f"t{count}", rows, partition_by="part")
        query = f'main.sql("select * from t{count} where part = 7")'
        plans[count] = cost("corrie.table, corrie.sql.queries", query)
    return slopes("a data file, first query of one partition", plans)


def measure() -> list[Figure]:
    with scratch_lake() as lake:
        return [figure for part in (documents, files) for figure in part(lake.branch())]


if __name__ == "__main__":
    report(measure())
