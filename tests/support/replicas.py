"""More replicas of a service, each a process with its own cache, behind a round-robin nginx."""

import logging
import multiprocessing
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path

import httpx

from corrie.connections.connection import DirectConnection
from corrie_services.api.server import listen, server_for
from corrie_services.local.minio import free_port
from support import program
from support.commands import wait_for

_NGINX = """
daemon off; master_process off; pid pid; events {{}}
http {{
    {folders}
    access_log off; client_max_body_size 0;
    proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
    proxy_read_timeout 1h; proxy_next_upstream off; proxy_set_header Host $http_host;
    upstream corrie {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://corrie; add_header Replica $upstream_addr always; }}
    }}
}}
"""


@contextmanager
def balanced(url, settings, more):
    """The address of a proxy that sends each request to the next of `url` and `more` others."""
    processes = multiprocessing.get_context("spawn")
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        # The replicas' logs join this process's, where `caplog` finds them.
        logs = QueueListener(processes.Queue(), logging.getLogger())
        logs.start()
        cleanup.callback(logs.stop)
        addresses = [url.removeprefix("http://")]
        for port in [free_port() for _ in range(more)]:
            own = replace(settings, cache_dir=folder / f"cache-{port}")
            replica = processes.Process(target=_serve, args=(own, port, logs.queue))
            replica.start()
            cleanup.callback(replica.join)
            cleanup.callback(replica.terminate)
            addresses.append(_answering(port))
        uses = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        config = _NGINX.format(
            folders=" ".join(f"{use}_temp_path {folder};" for use in uses),
            servers=" ".join(f"server {address} max_fails=0;" for address in addresses),
            port=(port := free_port()),
        )
        (folder / "nginx.conf").write_text(config)
        command = [program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
        cleanup.callback(cleanup.enter_context(subprocess.Popen(command)).kill)
        front = f"http://{_answering(port)}"
        assert {httpx.get(front).headers["Replica"] for _ in addresses} == set(addresses)
        yield front


def _answering(port):
    wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/healthz"))
    return f"127.0.0.1:{port}"


def _serve(settings, port, logs):
    logging.getLogger().addHandler(QueueHandler(logs))
    server_for(DirectConnection.as_owner(settings)).run([listen("127.0.0.1", port)])
