"""The `Source` interface, and the entries of its listing."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event
from types import MappingProxyType
from typing import IO, Literal

from corrie.errors import UnavailableError
from corrie.settings import Settings
from corrie.sources.acl import Rule, inherited

UNKNOWN_SIZE = -1


@dataclass(frozen=True, slots=True)
class File:
    """A listed file. `stamp` changes whenever the content may have; it is empty if unknown.

    `url` is the original's page, for citations; only http and https are kept. With `dated`,
    `modified` is when it was last edited, and not when it was copied. A file with a `fault` fails
    unread. In a remote sync the client has tried to read the file, and gives that or its `hash`.
    """

    path: str
    size: int
    stamp: str
    modified: datetime
    rule: Rule | None = None
    hash: str | None = None
    fault: str | None = None
    url: str | None = None
    dated: bool = False

    @classmethod
    def named(cls, path: str) -> "File":
        """A file to open without listing it. The path '' is the source's own location."""
        return cls(path, 0, "", datetime.now(UTC))


@dataclass(frozen=True, slots=True)
class Failure:
    """A file that could not be synced, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class Skipped:
    """A file that was left out, and why. A folder's path ends in a slash."""

    path: str
    reason: str


@dataclass(frozen=True)
class ListOptions:
    """How syncs, imports, packs and flows differ in listing. A source may ignore any of them."""

    hidden: Callable[[str], bool] = lambda path: False
    """The paths that the caller drops, so that a source need not enter such folders."""
    links: Literal["all", "files", "inside"] = "all"
    """Which links to follow: all, those to files, or those to visible files of the source."""
    stamp: Callable[[os.stat_result], str] = lambda status: str(status.st_mtime_ns)
    """A local file's stamp. Callers store theirs, so none may change its form."""
    glob: str = ""
    """What the caller will pick from the listing, for lineage to record."""
    keep_going: bool = False
    """List what cannot be read as a `Failure`, and do not raise."""
    readers: bool = False
    """Give each file the `rule` that the source itself holds, such as an object's tag."""
    posix: bool = False
    """Take that rule from POSIX modes."""
    any_scheme: bool = False
    """Also take repositories, sites and drives, which can be listed only as a whole."""


class Source:
    """A tree of files. A subclass sets `name`, and implements `list` and `open`.

    Both raise a `CorrieError`, or an `OSError` for a local file. `name` is stored with each
    document, and tells it from those of other sources.
    """

    name: str
    location = ""
    """What opens it again from another working folder, if the URL that it was given does not."""
    warnings: Sequence[str] = ()
    trusted = True
    """False where the lake's writers can edit the `.acl` files, so that those let nobody new in."""
    guarded = True
    """A sync removes nothing if the listing has a `Failure`, and stops if it would remove most."""
    complete = True
    """Set by `list` to False if it has left files out, as at a limit. Nothing is then removed."""
    stamps: Mapping[str, str] = MappingProxyType({})
    """Set before `list`: by path, the stamps of the files that the last sync took. A file that is
    listed with that stamp is not opened."""

    def list(self, cursor: str = "") -> Iterator[File | Skipped | Failure]:
        """Stream the entries in a stable order, from after the path `cursor`.

        A listing that fails raises: it never looks empty or complete.
        """
        raise NotImplementedError

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """The file's bytes. A remote file that does not exist raises `NotFoundError`."""
        raise NotImplementedError

    def local_path(self, file: File, scratch: Path) -> Path:
        """The file on this machine: a copy in the folder `scratch`, unless it is local."""
        with self.open(file) as stream, NamedTemporaryFile(dir=scratch, delete=False) as copy:
            shutil.copyfileobj(stream, copy)
        return Path(copy.name)

    def signed_url(self, file: File, settings: Settings) -> str | None:
        """A URL from which a Ray worker can fetch the file. Without one it is sent the bytes."""
        return None

    def rule(self, file: File, acls: Mapping[str, Rule]) -> Rule | None:
        """Who may read a synced file, given the `.acl` files by folder."""
        return file.rule or inherited(file.path, acls)

    def is_public(self) -> bool:
        """Whether every user of the lake may read these files."""
        return False

    def watch(self, changed: Callable[[], None], stop: Event) -> None:
        """Call `changed` after each change, until `stop` is set."""
        raise UnavailableError(f"{self.name} sends no events.")


def state_folder(name: str, settings: Settings) -> Path:
    """A private folder that a source keeps between syncs. It is a cache, and may be empty."""
    folder = settings.cache_dir / "sources" / hashlib.sha256(name.encode()).hexdigest()[:32]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def let_settle(file: File) -> None:
    """Call it before reading a file whose stamp has whole seconds: a later edit then changes it."""
    if file.dated and -1 < (age := time.time() - file.modified.timestamp()) < 1:
        time.sleep(1 - age)


def printable(path: str) -> str:
    """The path with the bytes that are not UTF-8 escaped."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
