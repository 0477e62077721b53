"""A remote of the user's rclone as a source. rclone holds the logins, and speaks the protocols."""

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any
from urllib.parse import quote

from corrie.errors import InvalidInputError, NotFoundError, UnavailableError
from corrie.host import programs
from corrie.host.wording import without_secrets
from corrie.settings import Settings
from corrie.sources import credentials
from corrie.sources.source import Failure, File, Skipped, Source, let_settle

PACKAGE = "rclone ==1.73.3"
# A name alone. A connection string, such as `:sftp,pass=…:`, would put its secret in a commit.
_FORM = re.compile(r"rclone://(\w[\w.+ -]*)(?:/(.*?))?(?:#(https?://[^?#@\s]+))?")
_PAGES_BY_ID = {"drive": "https://drive.google.com/open?id=", "box": "https://app.box.com/file/"}
_NO_DATE = datetime(2000, 1, 1, tzinfo=UTC)  # what rclone shows for a file that has none
_NOT_FOUND = (3, 4)

Item = dict[str, Any]


class Rclone(Source):
    """`rclone://REMOTE/PATH[#LINK]`, where `LINK` is the folder's address in a browser."""

    def __init__(self, url: str, settings: Settings) -> None:
        if not (url.isprintable() and (found := _FORM.fullmatch(url))):
            raise InvalidInputError(
                "The source is not of the form rclone://REMOTE/PATH, with a remote that "
                "`rclone listremotes` shows."
            )
        self._remote, path, self._link = found.groups("")
        self._folder = f"{path.rstrip('/')}/" if path else ""
        self._settings, self.name = settings, f"rclone://{self._remote}/{self._folder}"

    def list(self, cursor: str = "") -> Iterator[File | Skipped | Failure]:
        entries = sorted(self._entries(), key=lambda entry: entry.path)
        return (entry for entry in entries if entry.path > cursor)

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        let_settle(file)
        with TemporaryDirectory() as scratch:
            copy = Path(scratch, "copy")  # `cat` would list the file's folder each time
            with self._run("copyto", "--", self._at(file.path), str(copy)) as (_, code, log):
                if code:
                    raise InvalidInputError(f"rclone cannot read it: {self._cause(log)}.")
            with copy.open("rb") as stream:
                yield stream

    def _entries(self) -> Iterator[File | Skipped | Failure]:
        command = "lsjson", "--recursive", "--files-only", "--no-mimetype", "--", self._at("")
        with self._run(*command) as (output, code, log):
            # rclone goes on past a folder that it cannot list, and names that in its log.
            failed = {line.get("object"): line for line in log if line.get("level") == "error"}
            if code < 0 or (code and not failed) or not all(failed):
                kind = NotFoundError if code in _NOT_FOUND else UnavailableError
                raise kind(f"rclone cannot list {self._at('')}: {self._cause(log)}.")
            items = [json.loads(row.rstrip(b",\r\n")) for row in output if row.startswith(b"{")]
        yield from (Failure(str(path), f"{self._cause([why])}.") for path, why in failed.items())
        for line in log:
            if line.get("level") == "notice" and line.get("objectType", "").endswith(".Object"):
                yield Skipped(line["object"], self._cause([line]))
        names, page = Counter(item["Path"] for item in items), self._pages()
        in_doubt = tuple(f"{path}/" for path in failed)  # their .acl files may be missing
        for item in (item for item in items if not item["Path"].startswith(in_doubt)):
            file = _file(item, page(item))
            twins = "Several files have this name. Rename them, as `rclone dedupe` does."
            yield replace(file, fault=twins) if names[file.path] > 1 else file

    def _pages(self) -> Callable[[Item], str | None]:
        """Never `rclone link`, which shares a file with the public."""
        config: Item = {}
        with self._run("config", "dump") as (output, _, _), suppress(ValueError):
            config = json.load(output).get(self._remote, {})
        type, url = (
            os.environ.get(f"RCLONE_CONFIG_{self._remote}_{key}".upper(), str(config.get(key, "")))
            for key in ("type", "url")
        )
        link = self._link
        if not link and type in ("webdav", "http"):
            link = f"{without_secrets(url).rstrip('/')}/{quote(self._folder.strip('/'))}"
        if link:
            return lambda item: f"{link.rstrip('/')}/{quote(item['Path'])}"
        page = _PAGES_BY_ID.get(type)
        return lambda item: page + item["ID"].split()[0] if page and item.get("ID") else None

    def _at(self, path: str) -> str:
        return f"{self._remote}:{self._folder}{path}"

    def _cause(self, log: Sequence[Item]) -> str:
        return credentials.scrubbed(log[-1]["msg"] if log else "it was stopped", self._settings)

    @contextmanager
    def _run(self, *arguments: str) -> Iterator[tuple[IO[bytes], int, Sequence[Item]]]:
        """The output, the exit code and the log."""
        options = "--use-json-log", "--ask-password=false", "--low-level-retries=3", "--retries=1"
        # The user's own settings for these would mix into the output, or take the log away.
        quiet = "--progress=false", "--log-file=", "--dump="
        with TemporaryFile() as output:
            done = subprocess.run(
                [programs.find("rclone", PACKAGE), *options, *quiet, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                check=False,
            )
            output.seek(0)
            yield output, done.returncode, [*map(_log_line, done.stderr.splitlines())]


def _log_line(line: bytes) -> Item:
    try:
        return {"msg": ""} | json.loads(line)
    except (ValueError, TypeError):
        return {"msg": line.decode(errors="replace")}


def _file(item: Item, url: str | None) -> File:
    """Google's documents have no size until they are exported, and rclone gives -1 for that."""
    path, size, time = item["Path"], item["Size"], item.get("ModTime")
    modified = datetime.fromisoformat(time) if time else _NO_DATE
    is_dated = modified != _NO_DATE and modified.year > 1970
    stamp = f"{size} {modified.timestamp()}" if is_dated else ""
    when = modified if is_dated else datetime.now(UTC)
    return File(path, size, stamp, when, url=url, dated=is_dated)
