"""Real git and WebDAV servers on loopback. Each notes its requests, and can be made to fail."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from support import program
from support.folder import Folder
from support.mock_server import mock_server

SECRET = "s3cret-Pa55word"
BASIC = base64.b64encode(f"ada:{SECRET}".encode()).decode()
LOGIN_PAGE = 200, {"Content-Type": "text/html"}, b"<html><body><p>Please sign in.</p></body></html>"


class Repository(Folder):
    """A work tree that git itself commits."""

    def __init__(self, path):
        super().__init__(path)
        self.url = f"git+{path.as_uri()}"
        self.git("init", "--initial-branch=main")

    def git(self, *arguments, day="2024-01-01"):
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        for who in ("GIT_AUTHOR", "GIT_COMMITTER"):
            env |= {f"{who}_NAME": "Ada", f"{who}_EMAIL": "ada@example.com"}
            env |= {f"{who}_DATE": f"{day}T12:00:00Z"}
        command = [program("git"), "-C", self.path, *arguments]
        return subprocess.check_output(command, env=os.environ | env, text=True).strip()

    def commit(self, day="2024-01-01"):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Edit", day=day)


@dataclass
class Server:
    """`instead` has, by path, the status, headers and body to send in place of the real ones."""

    url: str = ""
    requests: list = field(default_factory=list)
    instead: dict = field(default_factory=dict)
    sent: int = 0

    @property
    def login(self):
        return self.url.replace("://", f"://ada:{SECRET}@")

    def paths(self, method):
        """Those asked for since the last call."""
        found, self.requests = self.requests, []
        return sorted(path for used, path in found if used == method)


@contextmanager
def git_server(root):
    """`git http-backend` on the repositories in `root`, behind a login."""
    server = Server()

    def answer(request):
        path, _, query = request.path.partition("?")
        server.requests.append((request.command, path))
        if request.headers["Authorization"] != f"Basic {BASIC}":
            return 401, {"WWW-Authenticate": "Basic"}, b""
        if path in server.instead:
            return server.instead[path]
        env = {"GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "", "PATH_INFO": path}
        env |= {"REQUEST_METHOD": request.command, "QUERY_STRING": query}
        env |= {"CONTENT_TYPE": request.headers.get("Content-Type", "")}
        command = [program("git"), "http-backend"]
        reply = subprocess.run(command, input=request.body, env=env, capture_output=True).stdout
        head, _, body = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        server.sent += len(body)
        return int(headers.pop("Status", "200")[:3]), headers, body

    with mock_server(answer) as server.url:
        yield server


@contextmanager
def webdav_server(root):
    """WsgiDAV on the folder `root`, at /dav, behind a login."""
    from wsgidav.wsgidav_app import WsgiDAVApp

    server = Server()
    app = WsgiDAVApp(
        {
            "provider_mapping": {"/dav": str(root)},
            "simple_dc": {"user_mapping": {"*": {"ada": {"password": SECRET}}}},
            "http_authenticator": {"accept_digest": False, "default_to_digest": False},
            "logging": {"enable": False},
        }
    )

    def answer(environ, start):
        path = environ["PATH_INFO"].encode("latin-1").decode()
        server.requests.append((environ["REQUEST_METHOD"], path))
        if path not in server.instead:
            return app(environ, lambda status, headers, *_: start(status, _end_to_end(headers)))
        environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"] or 0))
        status, headers, body = server.instead[path]
        start(f"{status} Status", list(headers.items()))
        return [body]

    with make_server("127.0.0.1", 0, answer, _Threaded, _Quiet) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        server.url = f"http://127.0.0.1:{listener.server_port}"
        try:
            yield server
        finally:
            listener.shutdown()


def _end_to_end(headers):
    return [header for header in headers if header[0].lower() != "connection"]


class _Threaded(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass
