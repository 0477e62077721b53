"""Raw files: what one commit costs in a large set, and `put` and `get` against `rclone copy`.

Each transfer is a whole command, with its start-up. rclone must be on the PATH, or named.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

import corrie
from corrie.catalog.model import Change
from corrie.connections.checkout import Checkout
from corrie.files import layout
from corrie.files.records import Record
from corrie.lake import connection_of
from corrie.sortedmap import drop_cache
from harness import Figure, report, scratch_lake, seconds

REPEAT = 15


def fill(lake: corrie.Lake, name: str, files: int) -> None:
    """A set whose files are only listed: none of this reads their bytes."""
    connection, entry, now = connection_of(lake), layout.entry_of(name), datetime.now(UTC)
    paths = (f"{n // 1000:05}/image-{n:08}.jpg" for n in range(files))
    records = (
        Record(path, 10**5, hashlib.sha256(path.encode()).hexdigest(), now) for path in paths
    )
    root = layout.derive(layout.load(connection, entry), ((r.path, r.row()) for r in records))
    Checkout(connection, "main").commit([Change(None, layout.entry_of(name, root))], "Fill")


def one_file(lake: corrie.Lake, files: int) -> tuple[float, float]:
    """Seconds for a commit of one file and for its diff, each with nothing in memory."""
    name, numbers = f"set{files}", count()
    fill(lake, name, files)
    branch = lake.branch()

    def commit() -> None:
        drop_cache()
        number = next(numbers)
        path = f"{number * files // REPEAT // 1000:05}/new-{number}"
        assert branch.files(name).put({path: path.encode()}).added == 1

    def diff() -> None:
        drop_cache()
        assert lake.ref(new).diff(old).entries[0].details["added"] == 1

    commits, diffs = [], []
    for _ in range(REPEAT):
        old = branch.commit
        commits.append(seconds(commit))
        new = branch.commit
        diffs.append(seconds(diff))
    return sorted(commits)[REPEAT // 2], sorted(diffs)[REPEAT // 2]


def growth(files: int) -> Iterator[Figure]:
    with scratch_lake() as lake:
        small, large = one_file(lake, 1000), one_file(lake, files)
    for what, few, many in zip(("commit", "diff"), small, large, strict=True):
        detail = f"{many * 1000:.0f} ms against {few * 1000:.0f} ms"
        yield Figure(f"{what} of one file, at {files:,} ÷ at 1,000", many / few, 2, None, detail)


@contextmanager
def as_caller(lake: corrie.Lake, remote: bool) -> Iterator[dict[str, str]]:
    """The variables for `corrie`: the owner's, or a writer's with a server."""
    if not remote:
        yield {}
        return
    import threading

    from corrie_services.api.server import listen, server_for

    server = server_for(connection_of(lake))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            token = lake.access.create_token("bench", "writer").token
            yield {
                "CORRIE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}",
                "CORRIE_TOKEN": token,
            }
        finally:
            server.should_exit = True
            thread.join()


def transfers(files: int, size: int, rclone: str, remote: bool) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        scratch_lake() as lake,
        as_caller(lake, remote) as variables,
    ):
        source, copy = Path(scratch, "source"), Path(scratch, "copy")
        for number in range(files):
            (folder := source / str(number // 100)).mkdir(parents=True, exist_ok=True)
            with (folder / str(number)).open("wb") as file:
                file.writelines(os.urandom(min(2**24, size - at)) for at in range(0, size, 2**24))
        keys = connection_of(lake).storage.root.credentials
        # rclone's own S3 client cannot load AWS_CA_BUNDLE, and the store is plain HTTP.
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        env |= variables | {
            "RCLONE_CONFIG": os.devnull,
            "RCLONE_S3_PROVIDER": "Minio",
            "RCLONE_S3_ENDPOINT": keys.endpoint,
            "RCLONE_S3_ACCESS_KEY_ID": keys.access_key,
            "RCLONE_S3_SECRET_ACCESS_KEY": keys.secret_key,
        }

        def timed(*command: object) -> float:
            os.sync()
            options = {"env": env, "check": True, "stdout": subprocess.DEVNULL}
            taken = seconds(partial(subprocess.run, list(map(str, command)), **options))
            if copy in command:
                assert sum(f.stat().st_size for f in copy.glob("*/*")) == files * size
                shutil.rmtree(copy)
            return taken

        ours, theirs = (
            (sys.executable, "-m", "corrie_services", "files"),
            f":s3:{keys.bucket}/plain",
        )
        times = {
            "put": (timed(rclone, "copy", source, theirs), timed(*ours, "put", "raw", source)),
            "get": (timed(rclone, "copy", theirs, copy), timed(*ours, "get", "raw", ".", copy)),
        }
    for verb, (peer, own) in times.items():
        what = f"{verb} {files:,} × {size / 1e6:,g} MB, rate ÷ rclone's"
        yield Figure(what, peer / own, at_least=0.8, detail=f"{own:.1f} s against {peer:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="A share of the full sizes.")
    parser.add_argument("--rclone", default="rclone")
    parser.add_argument("--remote", action="store_true", help="With a token, through a server.")
    given = parser.parse_args()
    if not shutil.which(given.rclone):
        parser.error("rclone was not found. conda-forge has it.")
    figures = [*growth(int(1_000_000 * given.scale))]
    figures += transfers(int(10_000 * given.scale), 100_000, given.rclone, given.remote)
    figures += transfers(1, int(2e9 * given.scale), given.rclone, given.remote)
    report(figures)
