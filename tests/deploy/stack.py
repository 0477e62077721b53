"""Runs the compose file without Docker: each service in a network namespace of its own.

The namespaces hang on a bridge in one more, which stands for the host and has no way out.
Commands, variables, names and ports are the file's own. Volumes become folders, and this
machine's programs stand in for the images.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

import psutil

from corrie.host import programs
from corrie_services.local import minio
from support import isolated, postgres, program
from support.commands import BIN, ROOT, wait_for

GATEWAY = "192.0.2.1"
# What the official image makes of its variables.
_POSTGRES = """
initdb -D "$0" -U "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" -A scram-sha-256 -E UTF8 -N
echo "host all all all scram-sha-256" >> "$0/pg_hba.conf"
echo "create database $POSTGRES_DB" | postgres --single -D "$0" -F postgres
exec postgres -D "$0" -h '*' -k '' -F
"""


def configuration(folder, *options, dotenv=None, shell=None):
    """The services as compose reads them, in a checkout whose .env holds `dotenv`."""
    (folder / "deploy").symlink_to(ROOT / "deploy")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    if dotenv:
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in dotenv.items()))
    command = [programs.find("docker-compose", "docker-compose"), *options, "config"]
    env = {"PATH": os.environ["PATH"]} | (shell or {})
    found = subprocess.check_output([*command, "--format", "json"], cwd=folder, env=env)
    return json.loads(found)["services"]


class Stack(ExitStack):
    """`run(None, ...)` runs on the host, and `run("api", ...)` is `compose exec api ...`."""

    def __init__(self, services, folder, cached):
        """`cached` are variables that lead to models on this machine, since none can be fetched."""
        super().__init__()
        self.services, self.folder = services, folder
        self._addresses = {name: f"192.0.2.{n}" for n, name in enumerate(services, 2)}
        folders = [BIN, postgres.programs(), programs.find("minio", minio.PACKAGE).parent]
        self._env = {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH"}}
        self._env |= cached | {"PATH": ":".join([*map(str, folders), os.environ["PATH"]])}

    def up(self):
        self._make_network()
        shutil.copytree(ROOT / "notebooks", self.folder / "notebooks")
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            self._start(name)

    def run(self, service, *command, **variables):
        process = self.spawn(service, *command, stdout=subprocess.PIPE, **variables)
        output, _ = process.communicate()
        assert process.returncode == 0, output
        return output

    def spawn(self, service, *command, stdout=None, stderr=None, **variables):
        home = self.folder / f"home-{service or 'host'}"
        home.mkdir(exist_ok=True)
        env, enter = self._env | {"HOME": str(home)}, [*self._nsenter, f"--wd={home}"]
        if service:
            own = self.services[service].get("environment", {})
            env |= {name: self._mounted(service, v) for name, v in own.items() if v is not None}
            command = [self._mounted(service, word) for word in command]
            hosts = 'mount --bind "$0" /etc/hosts && exec unshare --map-user=1000 "$@"'
            enter += ["nsenter", f"--net=/run/netns/{service}", "unshare", "--mount"]
            enter += ["sh", "-c", hosts, self.folder / f"hosts-{service}"]
        return subprocess.Popen(
            [*enter, *command], env=env | variables, stdout=stdout, stderr=stderr, text=True
        )

    def _make_network(self):
        # Everything in the namespaces ends with `cat`, and that ends with this process.
        command = [*isolated(), "sh", "-c", "echo && exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(subprocess.Popen(command, **pipes))
        holder.stdout.readline()
        [first] = psutil.Process(holder.pid).children()
        self._nsenter = [program("nsenter"), f"--target={first.pid}", "--preserve-credentials"]
        self._nsenter += ["--user", "--net", "--pid", "--mount"]
        steps = [
            "link set lo up",
            "link add name docker0 up type bridge",
            f"address add {GATEWAY}/24 dev docker0",
        ]
        for name, address in self._addresses.items():
            steps += [
                f"netns add {name}",
                f"link add name to-{name} up master docker0 type veth peer name eth0 netns {name}",
                f"-netns {name} address add {address}/24 dev eth0",
                f"-netns {name} link set eth0 up",
                f"-netns {name} link set lo up",
            ]
            extra = dict(host.split("=") for host in self.services[name].get("extra_hosts", []))
            hosts = {"localhost": "127.0.0.1"} | self._addresses | extra
            lines = "".join(f"{address} {host}\n" for host, address in hosts.items())
            (self.folder / f"hosts-{name}").write_text(lines.replace("host-gateway", GATEWAY))
        self.run(None, "mount", "-t", "tmpfs", "none", "/run")
        for step in steps:
            self.run(None, program("ip"), *step.split())

    def _mounted(self, service, text):
        for volume in self.services[service]["volumes"]:
            if Path(text).is_relative_to(volume["target"]):
                (self.folder / volume["source"]).mkdir(exist_ok=True)
                return f"{self.folder / volume['source']}{text.removeprefix(volume['target'])}"
        return text

    def _start(self, name):
        service = self.services[name]
        if "healthcheck" not in service:
            self.run(name, *service["command"])
            return
        entry_points = {
            "minio": ["minio"],
            "postgres": ["sh", "-ec", _POSTGRES, "/var/lib/postgresql/data"],
        }
        process = self.spawn(name, *entry_points.get(name, []), *service["command"] or [])
        for port in service.get("ports", []):
            outside = f"TCP4-LISTEN:{port['published']},bind={port['host_ip']},fork,nodelay"
            inside = f"TCP4:{self._addresses[name]}:{port['target']},nodelay"
            self.spawn(None, program("socat"), outside, inside)

        def is_healthy():
            assert process.poll() is None, f"{name} stopped"
            check = service["healthcheck"]["test"][1:]
            return self.spawn(name, *check, stderr=subprocess.DEVNULL).wait() == 0

        wait_for(is_healthy, pause=0.5)  # a check starts Python, which slows what it waits for
