"""Web sites on loopback: one that a test scripts, and a folder behind a real nginx."""

import hashlib
import socket
import subprocess
from contextlib import contextmanager

from support.commands import wait_for
from support.mock_server import mock_server


def page(text, *links, head=""):
    menu = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<!doctype html><head>{head}</head><nav>{menu}</nav><p>{text}</p>"


def sitemap(*urls, index=False):
    """A URL may come as a pair, with its date."""
    whole, each = ("sitemapindex", "sitemap") if index else ("urlset", "url")
    pairs = (url if isinstance(url, tuple) else (url, "") for url in urls)
    entries = (f"<{each}><loc>{u}</loc><lastmod>{date}</lastmod></{each}>" for u, date in pairs)
    return (
        f'<{whole} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{"".join(entries)}</{whole}>'
    )


class MockSite(dict):
    """By target: HTML, a status, `(status, headers, body)`, or a function of the request."""

    def __init__(self):
        self.log = []

    def asked(self, status=None):
        """The targets that were asked for since the last call, but for robots.txt."""
        log, self.log = self.log, []
        return [t for t, s in log if t != "/robots.txt" and status in (None, s)]

    def answer(self, request):
        request.log_message = lambda *_: None
        found = self.get(request.path, 404)
        found = found(request) if callable(found) else found
        if not isinstance(found, tuple):
            found = (found, {}, b"") if isinstance(found, int) else (200, {}, found)
        status, headers, body = found
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": "text/html", "ETag": hashlib.sha1(body).hexdigest()} | headers
        if status == 200 and request.headers["If-None-Match"] == headers["ETag"]:
            status, body = 304, b""
        self.log.append((request.path, status))
        return status, headers, body


@contextmanager
def mock_site():
    site = MockSite()
    with mock_server(site.answer) as site.url:
        yield site


@contextmanager
def nginx(program, root, scratch, directives=""):
    """Its address. `scratch/access.log` gets a line for each request: status, bytes, target."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    uses = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (scratch / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {scratch}/pid; events {{}} http {{"
        + "".join(f"{use}_temp_path {scratch};" for use in uses)
        + "types { text/html html; } default_type application/octet-stream;"
        + "log_format short '$status $body_bytes_sent $request_uri';"
        + f"access_log {scratch}/access.log short; log_not_found off;"
        + f"server {{ listen 127.0.0.1:{port}; root {root}; {directives} }} }}"
    )
    with subprocess.Popen([program, "-e", "stderr", "-c", scratch / "nginx.conf"]) as server:
        try:
            wait_for(lambda: socket.create_connection(("127.0.0.1", port))).close()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
