"""The installed `corrie` command, as a user runs it."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]


def corrie(*arguments, env, exit_code=0, bin=BIN):
    done = subprocess.run(
        [bin / "corrie", *map(str, arguments)], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == exit_code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    if "--json" in arguments and done.stdout:
        done.json = json.loads(done.stdout)
    return done


def wait_for(condition, seconds=180, pause=0.1):
    """The first true result of `condition`, which may fail while a server starts."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, OSError):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(f"still not true after {seconds} s")
