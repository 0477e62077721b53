"""The process that parses documents, one after another. `parsers.py` starts and watches it.

A request is a line of JSON and the file's bytes. The replies are lines of JSON: `{}` at each page,
then the result or the error. JSON, unlike pickle, gives a subverted parser no way back.
"""

import faulthandler
import json
import os
import sys
from typing import Any

from corrie.errors import CorrieError, LimitError
from corrie_pipelines.documents.extraction import Limits, Reading, extract


def main() -> None:
    """Answer requests until the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "w", encoding="ascii")
    # Whatever a library prints must not pass for a reply.
    os.dup2(2, 1)
    silence = os.open(os.devnull, os.O_WRONLY)

    def send(reply: dict[str, Any]) -> None:
        print(json.dumps(reply), file=replies, flush=True)
        # Ends a hung parser even when the parent is gone, and without needing the GIL.
        faulthandler.dump_traceback_later(limits.seconds + 10, exit=True, file=silence)

    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        data = sys.stdin.buffer.read(request["size"])
        limits = Limits(**request["limits"])
        send({})
        send(_answer(data, request["name"], Reading(limits, request["ocr"], lambda: send({}))))
        faulthandler.cancel_dump_traceback_later()


def _answer(data: bytes, name: str, reading: Reading) -> dict[str, Any]:
    try:
        found = extract(data, name, reading)
    except CorrieError as error:
        return {"error": str(error), "is_limit": isinstance(error, LimitError)}
    blocks = [(block.text, block.kind, block.level, block.page) for block in found.blocks]
    return vars(found) | {"blocks": blocks, "date": found.date and found.date.isoformat()}


if __name__ == "__main__":
    try:
        main()
    except BrokenPipeError:
        os._exit(1)
