"""One kept connection to the store, which makes range requests into the caller's buffer."""

import http.client
import re
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import SplitResult

from corrie.storage.credentials import signed_host

_LOW_WATER = 2**21
_LONGEST_HEAD = 2**16
# http.client reads headers with the e-mail parser, which is slow for so many requests.
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})[^\r]*")
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d+)", re.I)
_LAST = re.compile(rb"^HTTP/1\.0|\r\nconnection:[ \t]*close", re.I)


@dataclass(frozen=True)
class Reply:
    """A reply's head, and as much of its body as came with it."""

    status: int
    line: str
    length: int | None
    is_last: bool
    body: bytes


class Link:
    def __init__(self, url: SplitResult, timeout: float) -> None:
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=timeout)
        connection.connect()
        self.socket: socket.socket = connection.sock

    def get(self, url: SplitResult, start: int, end: int) -> Reply:
        request = f"GET {url.path}?{url.query} HTTP/1.1\r\nHost: {signed_host(url)}\r\n"
        self.socket.sendall(f"{request}Range: bytes={start}-{end - 1}\r\n\r\n".encode())
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _LONGEST_HEAD:
            if not (more := self.socket.recv(4096)):
                raise ConnectionError("the connection was closed")
            received += more
        head, gap, body = received.partition(b"\r\n\r\n")
        if not (gap and (status := _STATUS.match(head))):
            raise ConnectionError("its reply is not HTTP")
        length = int(found[1]) if (found := _LENGTH.search(head)) else None
        line = status[0].partition(b" ")[2].decode("latin-1")
        return Reply(int(status[1]), line, length, bool(_LAST.search(head)), body)

    def receive(self, reply: Reply, buffer: memoryview, deadline: float) -> Iterator[int]:
        """Fill the buffer with the body, and count the bytes of each step.

        The steps are large, since waking a thread for each packet costs more than copying it. The
        mark at which the socket wakes us rises with what has come, so that a slow link still
        makes progress. It stays below what is left, since TLS may hold some of that already.
        """
        done, mark = min(len(reply.body), len(buffer)), 1
        buffer[:done] = reply.body[:done]
        yield done
        while left := len(buffer) - done:
            if time.monotonic() > deadline:
                raise TimeoutError("the read is too slow")
            if (wanted := max(1, min(done, _LOW_WATER, left - 2**16))) != mark:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, mark := wanted)
            if not (count := self.socket.recv_into(buffer[done:])):
                raise ConnectionError("the connection was closed")
            done += count
            yield count
        if mark > 1:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
