"""Ray nodes on one machine, inside a network namespace, since Ray listens on every address."""

import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

# Given to the loopback device: Ray replaces 127.0.0.1 by the address of its way to the internet.
HOST = "192.0.2.1"
HEAD = f"{HOST}:6379"
CLIENT = f"ray://{HOST}:10001"


def environment():
    """For the command that enters the namespace."""
    return os.environ | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Or under `uv run` it would upload the checkout.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "HF_HUB_OFFLINE": "1",
    }


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "enter a network namespace first"
    for command in ("link set lo up", f"address replace {HOST}/32 dev lo"):
        subprocess.run(["ip", *command.split()], check=True)


class Node(subprocess.Popen):
    def runs(self, program):
        for process in self._family():
            with suppress(psutil.Error):
                if program in " ".join(process.cmdline()):
                    return True
        return False

    def kill(self):
        for process in self._family():
            with suppress(psutil.Error):
                process.kill()
        self.wait()

    def _family(self):
        if self.poll() is not None:
            return []
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]


class Nodes(ExitStack):
    """A cluster whose nodes have none of Corrie's settings, and see `hidden` folders as empty."""

    def __init__(self, hidden=()):
        super().__init__()
        bring_up_loopback()
        self._hidden, self._started = hidden, 0
        # Short, since it holds Unix sockets.
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp")))
        # Without this file Ray asks the clouds' metadata addresses, even with statistics off.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")

    def start(self, cpus=1, core=None, client=False):
        """Start a node, the head first."""
        command = [Path(sys.executable).with_name("ray"), "start", "--block"]
        command += [f"--node-ip-address={HOST}"]
        command += [f"--num-cpus={cpus}", f"--object-store-memory={400 * 2**20}"]
        # Nothing here reads the workers' logs or scales the cluster, and both monitors poll.
        command += ["--include-log-monitor=false"]
        if self._started:
            command += [f"--address={HEAD}"]
        else:
            command += ["--head", "--include-dashboard=false", f"--temp-dir={self.home}"]
            command += ["--no-monitor"]
            command += ["--ray-client-server-port=10001"] if client else []
        if core is not None:
            command = ["taskset", "--cpu-list", core, *command]
        steps = [["mount", "-t", "tmpfs", "none", folder] for folder in self._hidden]
        script = " && ".join(shlex.join(map(str, step)) for step in [*steps, ["exec", *command]])
        env = {k: v for k, v in os.environ.items() if k.startswith(("RAY_", "PYTHON", "PATH"))}
        env |= {"HOME": str(self.home), "PYTHONUNBUFFERED": "1", "GLOO_SOCKET_IFNAME": "lo"}
        # A dead node is noticed in seconds, not in half a minute.
        env |= {"RAY_health_check_period_ms": "500"}
        log = self.home / f"node{self._started}.log"
        with log.open("w") as out:
            node = Node(["unshare", "--mount", "sh", "-c", script], env=env, stdout=out, stderr=out)
        self._started += 1
        self.callback(node.kill)
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None, log.read_text()
            time.sleep(0.1)
        return node
