"""Real servers for tests."""

import os
import shutil
import subprocess

import pytest


def lacking(reason):
    """Skip on a user's machine. In CI everything must be there, so fail."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH")


def uv():
    """`make test` runs under a uv that need not be on PATH."""
    return os.environ.get("UV") or program("uv")


def isolated():
    """The start of a command that runs with no network, and whose processes end with it."""
    own = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([program("unshare"), *own, "true"]).returncode:
        lacking("this user cannot make a network namespace")
    return ["unshare", *own]
