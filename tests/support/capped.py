"""Runs Python in a child that is short of memory and of processor time."""

import os
import subprocess
import sys
import textwrap

_CAP = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
import corrie

def refused(work, *arguments, **options):
    try:
        work(*arguments, **options)
    except corrie.CorrieError as error:
        print(type(error).__name__, " ".join(str(error).split()), flush=True)
    else:
        raise AssertionError("it was not refused")
"""


def run(code, env=None, cwd=None, memory=2 * 2**30, seconds=60):
    """The lines that `code` printed. In it, `refused(f, *args)` prints the error that f raises.

    The caps hold for the child's own children too. Processor time, unlike the clock's, does not
    depend on what else the machine is doing.
    """
    script = _CAP.format(memory=memory, seconds=seconds) + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout.splitlines()
