"""What the loader's benchmarks run on: generated JPEGs, a lake that holds them, and a slow link."""

import fcntl
import multiprocessing
import os
import re
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import corrie
from corrie.training.bench import synthetic_jpegs

CLASSES = 100
_HEAD = re.compile(rb"HTTP/1\.1 20[06] .*?content-length: (\d+).*?\r\n\r\n", re.I | re.S)


@dataclass(frozen=True)
class Photos:
    """A label-sorted folder of JPEGs, packed on first use."""

    kilobytes: int
    samples: int = 8000

    @property
    def name(self) -> str:
        return f"photos-{self.kilobytes}kb-{self.samples}"

    def folder(self) -> Path:
        """Links to 200 distinct images: neither the store nor a loader can tell."""
        folder = Path(os.environ["CORRIE_HOME"]) / self.name
        if not folder.exists():
            images, paths = synthetic_jpegs(self.kilobytes * 1000, 200), []
            for number in range(self.samples):
                paths.append(folder / str(number * CLASSES // self.samples) / f"{number}.jpg")
                paths[-1].parent.mkdir(parents=True, exist_ok=True)
                if number < len(images):
                    paths[-1].write_bytes(images[number])
                else:
                    paths[-1].hardlink_to(paths[number % len(images)])
        return folder

    def open(self, lake: corrie.Lake) -> corrie.Dataset:
        if self.name not in lake.ref("main").datasets():
            lake.branch("main").pack(self.name, self.folder())
            os.sync()
        return lake.ref("main").dataset(self.name)


@contextmanager
def delayed(endpoint: str, seconds: float) -> Iterator[str]:
    """A loopback proxy, in a process of its own, that holds every request back (Linux only)."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(endpoint.rpartition(":")[2])
        proxy = multiprocessing.get_context("fork").Process(
            target=_serve, args=(listener, port, seconds), daemon=True
        )
        proxy.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            proxy.kill()
            proxy.join()


def _serve(listener: socket.socket, port: int, seconds: float) -> None:
    while True:
        client, store = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for end in (client, store):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_requests, args=(client, store, seconds)).start()
        threading.Thread(target=_replies, args=(store, client)).start()


def _requests(client: socket.socket, store: socket.socket, seconds: float) -> None:
    with suppress(OSError):
        while request := client.recv(65536):
            time.sleep(seconds)
            store.sendall(request)
        store.shutdown(socket.SHUT_RDWR)


def _replies(store: socket.socket, client: socket.socket) -> None:
    """Spliced in large steps, not copied: the proxy shares its cores with what it measures."""
    out, into = os.pipe()
    fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 2**20)
    with suppress(OSError), store, client:
        while start := store.recv(4096):
            client.sendall(start)
            head = _HEAD.match(start)
            left = head.end() + int(head[1]) - len(start) if head else 0
            while left > 0:
                store.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, min(left, 2**19))
                select.select([store], [], [])
                if not (moved := os.splice(store.fileno(), into, min(left, 2**20))):
                    raise ConnectionError
                left -= moved
                while moved:
                    moved -= os.splice(out, client.fileno(), moved)
            store.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    os.close(out)
    os.close(into)
