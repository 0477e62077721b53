"""A folder on this machine as a source."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import IO

from corrie.errors import InvalidInputError
from corrie.sources.acl import Rule, inherited
from corrie.sources.posix import Modes
from corrie.sources.source import Failure, File, ListOptions, Skipped, Source, printable

NOT_A_FILE = "it is a broken link, or not a regular file"


class Folder(Source):
    """A local folder, listed depth first and by name."""

    guarded = False

    def __init__(self, path: str | os.PathLike[str], options: ListOptions) -> None:
        if not os.fspath(path):
            raise InvalidInputError("The source is empty. Name a folder or an s3:// prefix.")
        if options.posix and os.name != "posix":
            raise InvalidInputError("This system has no POSIX modes. Use .acl files.")
        self._root = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (~name may be a folder)
        self._options, self._targets = options, dict[str, str]()
        self.name, self.warnings = printable(str(self._root)), []
        self.location = self.name
        self._modes = Modes(self._root, self.warnings)

    def list(self, cursor: str = "") -> Iterator[File | Skipped | Failure]:
        after = cursor.split("/")
        entries = self._walk("", after, [self._root])
        return (entry for entry in entries if entry.path.split("/") > after)

    def open(self, file: File) -> IO[bytes]:
        # A file may have become a link since it was listed.
        path = self._inside(file.path) if self._options.links == "inside" else file.path
        if path is None:
            raise InvalidInputError("It is a link that leads out of the source.")
        return (self._root / path).open("rb")

    def local_path(self, file: File, scratch: Path) -> Path:
        return self._root / file.path

    def rule(self, file: File, acls: Mapping[str, Rule]) -> Rule | None:
        # A link has the readers of what it points at, wherever it stands.
        listed = inherited(self._targets.get(file.path, file.path), acls)
        return self._modes.both(listed, file.rule) if listed and file.rule else listed or file.rule

    def watch(self, changed: Callable[[], None], stop: Event) -> None:
        import watchfiles

        for _ in watchfiles.watch(
            self._root, watch_filter=None, stop_event=stop, ignore_permission_denied=True
        ):
            changed()

    def _walk(
        self, prefix: str, after: Sequence[str], above: Sequence[Path]
    ) -> Iterator[File | Skipped | Failure]:
        """`above` has the real paths of this folder and of those on the way to it."""
        with os.scandir(self._root / prefix) as scan:
            entries = sorted((e for e in scan if not after or e.name >= after[0]), key=os.fspath)
        for entry in entries:
            path = prefix + entry.name
            try:
                if found := self._entry(entry, path, above):
                    yield found
                else:
                    rest = after[1:] if after and entry.name == after[0] else ()
                    yield from self._walk(f"{path}/", rest, [*above, Path(entry).resolve()])
            except OSError as error:
                if not self._options.keep_going:
                    raise
                yield Failure(path, f"It cannot be read: {error.strerror}.")

    def _entry(
        self, entry: os.DirEntry[str], path: str, above: Sequence[Path]
    ) -> File | Skipped | None:
        """None is a folder to enter."""
        links, hidden = self._options.links, self._options.hidden
        if entry.is_symlink() and links == "inside":
            if (target := self._inside(path)) is None:
                return Skipped(path, "it is a link that leads out of the source")
            if not entry.is_file() or (hidden(target) and not hidden(path)):
                return Skipped(path, "it is a link that leads to no document")
            self._targets[path] = target
        found = Path(entry) if entry.is_symlink() else entry  # A Path takes a loop for broken.
        if found.is_file():
            return self._file(path, found.stat())
        if not found.is_dir():
            return Skipped(path, NOT_A_FILE)
        if hidden(path):
            return Skipped(f"{path}/", "it is a hidden or system folder")
        if entry.is_symlink() and links == "files":
            return Skipped(f"{path}/", "it is a link to a folder")
        if Path(entry).resolve() in above:
            return Skipped(f"{path}/", "it links to a folder above it")
        return None

    def _file(self, path: str, status: os.stat_result) -> File:
        has_rule = self._options.posix and not self._options.hidden(path)
        rule = self._modes.rule(self._targets.get(path, path), status) if has_rule else None
        return File(path, status.st_size, self._options.stamp(status), modified_at(status), rule)

    def _inside(self, path: str) -> str | None:
        """Where `path` really is, relative to the root; None if that is outside it."""
        real = Path(os.path.realpath(self._root / path))
        return real.relative_to(self._root).as_posix() if real.is_relative_to(self._root) else None


def modified_at(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(min(max(status.st_mtime, 0), 2**33), UTC)


def change_stamp(status: os.stat_result) -> str:
    """The change time catches edits that put the modification time back."""
    tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    # A second write within one tick of the file system's clock would leave no mark.
    if abs(time.time_ns() - status.st_ctime_ns) < tick:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
