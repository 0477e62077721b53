"""Reads server-sent events, as the HTML standard defines them."""

import codecs
from collections.abc import Iterable, Iterator


def read(blocks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """The name and the data of each event. One that the stream's end cuts off is dropped."""
    name, data = b"", list[bytes]()
    for line in _lines(blocks):
        field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if not line:
            if any(data):
                yield name.decode(errors="replace") or "message", b"\n".join(data)
            name, data = b"", []
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"data":
            data.append(value.removeprefix(b" "))


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """httpx's iter_lines also breaks at characters that JSON strings may hold, such as U+2028."""
    unfinished, after_return = bytearray(), False
    for block in filter(None, blocks):
        for piece in block.removeprefix(b"\n" if after_return else b"").splitlines(keepends=True):
            unfinished += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")):
                yield bytes(unfinished)
                unfinished.clear()
        after_return = block.endswith(b"\r")
