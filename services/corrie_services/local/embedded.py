"""Starting, finding and stopping the embedded lake of one CORRIE_HOME."""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from corrie.errors import ConflictError, UnavailableError
from corrie.host.progress import notice
from corrie.settings import SAVED_FORMAT, Settings
from corrie_services.local import minio, mlflow, processes
from corrie_services.local.minio import LOOPBACK
from corrie_services.local.private import private_opener, write_private

DEFAULT_PORT = 8470
DEFAULT_FLIGHT_PORT = 8815
_START_SECONDS = 600  # the first start may fetch MinIO


@dataclass(frozen=True)
class Status:
    """The embedded lake's state. It is `running` if its process lives, `ready` if it answers."""

    running: bool
    ready: bool
    url: str
    s3_endpoint: str
    home: Path
    mlflow_url: str | None
    flight_url: str


def status() -> Status:
    settings = Settings.load()
    running = processes.find(settings.home, "service") is not None
    url = settings.saved().get("url", "")
    ready = running and processes.is_healthy(f"{url}/readyz")
    flight_url = settings.saved().get("flight_url", "")  # saved later, but before it is ready
    return Status(
        running, ready, url, settings.s3_endpoint, settings.home, mlflow.url(settings), flight_url
    )


def run(port: int | None, on_ready: Callable[[Status], None], with_mlflow: bool = False) -> None:
    """Run the lake in this process until it is told to stop."""
    from corrie.connections.connection import DirectConnection
    from corrie_services.api.server import listen, server_for
    from corrie_services.flight.server import serving

    settings = Settings.load()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.umask(0o077)
    # uvicorn raises the signal again after its own shutdown: MinIO must still be stopped then.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: sys.exit(0))
    with _sole_runner(settings), ExitStack() as stack:
        processes.end(processes.find(settings.home, "minio"))  # left by a run that was killed
        last_port = _port(settings.saved().get("url", "")) or DEFAULT_PORT
        listener = stack.enter_context(listen(LOOPBACK, port or minio.free_port(last_port)))
        saved = _save_addresses(settings, listener)
        stack.callback(processes.forget, settings.home)
        processes.record(settings.home, service=os.getpid())
        store = _start_minio(settings, saved["s3"], stack) if _is_embedded() else None
        lake = DirectConnection.as_owner(Settings.load())
        server = server_for(lake)
        flight_port = minio.free_port(_port(saved.get("flight_url", "")) or DEFAULT_FLIGHT_PORT)
        saved["flight_url"] = stack.enter_context(serving(lake, LOOPBACK, flight_port))
        write_private(settings.saved_file, json.dumps(saved, indent=2))
        mlflow.stop(settings)  # one left behind may hold the store's earlier address
        stack.callback(mlflow.stop, settings)  # it can also be added while the lake runs
        if with_mlflow:
            mlflow.start(Settings.load())

        def watch() -> None:
            while not server.started:
                time.sleep(0.02)
            on_ready(status())
            if store:
                store.wait()
                server.should_exit = True

        threading.Thread(target=watch, daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run([listener])
            if store and store.poll() is not None:
                raise UnavailableError(f"MinIO stopped. Its log is {settings.home / 'minio.log'}.")


def start(port: int | None = None, with_mlflow: bool = False) -> Status:
    """Run the lake in the background, unless it runs already, and wait until it is ready."""
    now = _start_lake(port)
    if with_mlflow:
        mlflow.start(Settings.load())
        return status()
    return now


def _start_lake(port: int | None) -> Status:
    settings = Settings.load()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(settings.home / "start.lock"):
        now = status()
        if now.running and port and port != _port(now.url):
            raise ConflictError(f"This lake already runs at {now.url}. Run `corrie down` first.")
        if now.ready:
            return now
        stop()
        log = settings.home / "corrie.log"
        command = [sys.executable, "-m", "corrie_services", "up"]
        if port:
            command += ["--port", str(port)]
        with open(log, "wb", opener=private_opener) as output:
            child = subprocess.Popen(
                command,
                cwd=settings.home,
                env=os.environ | _absolute_folders(settings),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=output,
                start_new_session=True,
            )
        return _wait_for(child, log)


def stop() -> bool:
    """Stop the service, MinIO and MLflow. False if nothing was running."""
    settings = Settings.load()
    stopped = processes.stop(settings.home, "service", "minio")
    return mlflow.stop(settings) or stopped


def _wait_for(child: subprocess.Popen[bytes], log: Path) -> Status:
    deadline = time.monotonic() + _START_SECONDS
    with log.open() as lines:
        while child.poll() is None and time.monotonic() < deadline:
            if (now := status()).ready:
                return now
            for line in lines:
                if line.startswith("Fetching"):
                    notice(line.rstrip())
            time.sleep(0.1)
    child.terminate()
    cause = log.read_text().strip().rpartition("\n")[2].removeprefix("Error: ")
    raise UnavailableError(f"The lake did not start. {cause or f'See {log}.'}")


@contextmanager
def _sole_runner(settings: Settings) -> Iterator[None]:
    try:
        lock = FileLock(settings.home / "run.lock").acquire(timeout=0)
    except Timeout:
        raise ConflictError(
            f"This lake already runs at {settings.public_url}. Stop it with `corrie down`, "
            "or set CORRIE_HOME to another folder for a second lake."
        ) from None
    with lock:
        yield


def _is_embedded() -> bool:
    return not os.environ.get("CORRIE_S3_ENDPOINT")


def _save_addresses(settings: Settings, listener: socket) -> dict[str, Any]:
    saved: dict[str, Any] = settings.saved() | {
        "format": SAVED_FORMAT,
        "url": f"http://{LOOPBACK}:{listener.getsockname()[1]}",
    }
    if _is_embedded():
        keys = {"s3_access_key": secrets.token_hex(10), "s3_secret_key": secrets.token_hex(20)}
        store = saved.setdefault("s3", keys)
        port = minio.free_port(_port(store.get("s3_endpoint", "")))
        store["s3_endpoint"] = f"http://{LOOPBACK}:{port}"
    write_private(settings.saved_file, json.dumps(saved, indent=2))
    return saved


def _start_minio(
    settings: Settings, store: dict[str, str], stack: ExitStack
) -> subprocess.Popen[bytes]:
    port = _port(store["s3_endpoint"])
    process = minio.start(settings.home, port, store["s3_access_key"], store["s3_secret_key"])
    stack.callback(minio.stop, process)
    processes.record(settings.home, service=os.getpid(), minio=process.pid)
    minio.wait_until_ready(process, settings.home, port)
    return process


def _absolute_folders(settings: Settings) -> dict[str, str]:
    """The background process has another working folder."""
    folders = ("home", "cache_dir", "model_dir", "program_dir")
    return {f"CORRIE_{name.upper()}": str(getattr(settings, name)) for name in folders}


def _port(url: str) -> int:
    return urlsplit(url).port or 0
