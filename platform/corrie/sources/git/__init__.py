"""A revision of a git repository as a source. Files are read from its objects, with no checkout."""

import io
import os
import posixpath
import re
import shutil
import stat
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO

from dulwich.errors import ApplyDeltaError, ChecksumMismatch, FileFormatException
from dulwich.object_store import iter_tree_contents
from dulwich.objects import S_ISGITLINK, ObjectID

from corrie.errors import InvalidInputError, NotFoundError, UnavailableError
from corrie.settings import Settings
from corrie.sources import acl
from corrie.sources.git import fetching, history
from corrie.sources.git.address import Address, page_of
from corrie.sources.source import UNKNOWN_SIZE, File, Skipped, Source, state_folder

_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
_DAMAGE = (KeyError, AssertionError, zlib.error, ApplyDeltaError, ChecksumMismatch)
_MOST_LINKS = 8

Entries = dict[str, tuple[int, ObjectID]]
"""The mode and the id of each file, by path."""


class Git(Source):
    """A file's stamp is the id of its content, and its date that of its last commit."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._address, self._settings = Address.parse(url), settings
        self.name, self.location = self._address.name, str(self._address)
        self._targets: dict[str, str] = {}
        self._lock = threading.Lock()  # for dulwich's packs

    def list(self, cursor: str = "") -> Iterator[File | Skipped]:
        self._revision = revision = fetching.fetch(self._address, self._settings)
        weakref.finalize(self, revision.repo.close)
        # An old tag holds old .acl files, and a branch has those that nobody has reviewed.
        self.trusted, folder = revision.is_default, self._address.folder
        with self._reading():
            entries, cache = self._entries(), state_folder(self.name, self._settings) / "dates"
            times = history.last_changes(revision.repo, revision.commit, folder, entries, cache)
        if len(times) < len(entries):
            self.warnings = [f"{self.name} is a shallow clone, which lacks some files' dates."]
        entries |= self._acl_from_above(entries)
        for path in sorted(path for path in entries if path > cursor):
            if S_ISGITLINK(entries[path][0]):
                yield Skipped(f"{path}/", "it is a submodule. Sync its repository as a source")
            elif not (target := self._follow(path, entries)):
                yield Skipped(path, "it is a link that leads to no document of the source")
            else:
                self._targets[path], time = target, times.get(target, revision.commit.commit_time)
                modified = datetime.fromtimestamp(min(max(time, 0), 2**33), UTC)
                url = page_of(revision.origin, revision.label, posixpath.join(folder, target))
                stamp = entries[target][1].decode()
                yield File(path, UNKNOWN_SIZE, stamp, modified, url=url, dated=target in times)

    def open(self, file: File) -> IO[bytes]:
        data = self._blob(ObjectID(file.stamp.encode()))
        if len(data) < 1024 and _LFS_POINTER.match(data):
            raise InvalidInputError(
                "It is kept in Git LFS, which is not read. Sync a checkout of it as a folder."
            )
        return io.BytesIO(data)

    def rule(self, file: File, acls: Mapping[str, acl.Rule]) -> acl.Rule | None:
        # A link has the readers of what it points at, wherever it stands.
        return acl.inherited(self._targets[file.path], acls)

    def _entries(self) -> Entries:
        repo, folder = self._revision.repo, self._address.folder
        if not (tree := history.tree_at(repo, self._revision.commit, folder)):
            where = f"{self._address.remote} at {self._revision.label}"
            raise NotFoundError(
                f"{where} has no folder {folder!r}. A branch goes after @, and a folder after #."
            )
        found = iter_tree_contents(repo.object_store, tree)
        return {os.fsdecode(entry.path): (entry.mode, entry.sha) for entry in found}

    def _acl_from_above(self, entries: Entries) -> Entries:
        """A folder is no more open for being synced without the rest of its repository."""
        folder = self._address.folder
        while folder and acl.ACL_FILE not in entries:
            folder = posixpath.dirname(folder)
            path = posixpath.join(folder, acl.ACL_FILE)
            if found := history.entry_at(self._revision.repo, self._revision.commit, path):
                # A link's target would be looked for from the wrong folder, so it denies.
                return {acl.ACL_FILE: found if stat.S_ISREG(found[0]) else (0, found[1])}
        return {}

    def _follow(self, path: str, entries: Entries) -> str | None:
        """The regular file that `path` is, or links to. A link never brings out a hidden file."""
        target = path
        for _ in range(_MOST_LINKS):
            mode, id = entries.get(target, (0, ObjectID(b"")))
            if not stat.S_ISLNK(mode):
                is_exposed = "/." in f"/{target}" and "/." not in f"/{path}"
                return target if stat.S_ISREG(mode) and not is_exposed else None
            link = os.fsdecode(self._blob(id))
            target = posixpath.normpath(posixpath.join(posixpath.dirname(target), link))
        return None

    def _blob(self, id: ObjectID) -> bytes:
        with self._lock, self._reading():
            return self._revision.repo.object_store[id].as_raw_string()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, FileFormatException) as error:
            shutil.rmtree(fetching.clone_of(self._address, self._settings), ignore_errors=True)
            raise UnavailableError(
                f"The clone of {self._address.remote} is damaged or partial. Sync again."
            ) from error
