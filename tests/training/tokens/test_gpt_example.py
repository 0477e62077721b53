import os
import re
import subprocess
import sys
from hashlib import sha256

import psutil
import pyarrow as pa

import corrie
from corrie_services.local.minio import free_port
from support.commands import ROOT

STEPS = 40


def test_a_run_killed_on_two_ranks_resumes_on_one_with_the_same_batches(lake, texts, tokenizer):
    main, loopback = lake.branch(), "lo" if sys.platform == "linux" else "lo0"
    main.pack("web", pa.table({"text": texts.values()}), tokenizer=tokenizer)
    main.pack("code", pa.table({"text": [f"x{n} = {n}" for n in range(99)]}), tokenizer=tokenizer)

    def start(ranks):
        launch = f"--nproc-per-node {ranks} --master-addr 127.0.0.1 --master-port {free_port()}"
        options = f"web=0.7 code=0.3 --length 16 --steps {STEPS} --every 5"
        example = [*launch.split(), ROOT / "examples" / "train_gpt.py", *options.split()]
        return subprocess.Popen(
            [sys.executable, "-m", "torch.distributed.run", *example],
            env=os.environ | lake.env | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )

    with start(2) as killed:
        # Saving at step 10 waited for the upload of step 5.
        before = "".join(killed.stdout.readline() for _ in range(12))
        for process in [*psutil.Process(killed.pid).children(recursive=True), killed]:
            process.kill()
    after = start(1).communicate()[0]

    mixed = corrie.mix([main.dataset(name).sequences(16) for name in ("web", "code")], [0.7, 0.3])
    unbroken = [sha256(b["input_ids"]).hexdigest()[:16] for b in mixed.loader(12, batches=STEPS)]
    resumed_at = int(re.search(r"resumed at step (\d+), on 1 ranks", after)[1])
    assert 5 <= resumed_at < STEPS
    assert re.findall(r"batch (\w+)", before) == unbroken[:12]
    assert re.findall(r"batch (\w+)", after) == unbroken[resumed_at:]
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", before + after)]
    assert losses[-1] < 0.7 * losses[0]
    assert float(re.search(r"passes: web 0\.\d+, code ([\d.]+)", after)[1]) > 1
