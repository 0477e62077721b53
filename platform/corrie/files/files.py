"""`Files` and `WritableFiles`: a set of raw files at a ref."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.files import committing, downloading, layout, putting
from corrie.files.committing import Plan, PutResult
from corrie.files.records import KIND, FileInfo, Record, check_path, metadata_text
from corrie.files.service import FileSets
from corrie.files.version import Version


@dataclass(frozen=True)
class GetResult:
    """What was copied to this machine, and from which commit."""

    files: int
    bytes: int
    commit: str


@dataclass(frozen=True)
class RemoveResult:
    """The files that were removed. After an erasure, `beyond_reach` is what may remain."""

    paths: tuple[str, ...]
    commit: str
    beyond_reach: tuple[str, ...] = ()


class Files:
    """A set of raw files, by path. Get one from `Ref.files`."""

    def __init__(self, checkout: Checkout, name: str) -> None:
        self._checkout, self._connection, self._name = checkout, checkout.connection, name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r}, ref={self._checkout.ref!r})"

    def list(
        self, prefix: str = "", *, limit: int | None = None, after: str = ""
    ) -> list[FileInfo]:
        """The files whose paths start with `prefix`, in order: up to `limit`, past `after`."""
        if limit is not None and not 0 <= limit < 2**63:
            raise InvalidInputError("limit is a number of files, 0 or more.")
        records = self._version()[0].records(prefix, after)
        return [record.info() for record in islice(records, limit)]

    def open(self, path: str) -> IO[bytes]:
        """A file's bytes, to read and seek in. Reading it all checks its hash."""
        version, _ = self._version()
        return version.open(version.record(path))

    def get(self, path: str, destination: str | os.PathLike[str]) -> GetResult:
        """Copy a file, or what a folder holds, to this machine. The path "" is the whole set.

        It replaces files of the same names, and writes nothing outside `destination`.
        """
        version, commit = self._version()
        target = Path(destination).expanduser()
        if record := version.find([path]).get(path):
            if target.is_dir() or os.fspath(destination).endswith(("/", os.sep)):
                target /= path.rpartition("/")[2]
            elif target.is_symlink():
                raise InvalidInputError(f"{target} is a link. Name a file or a folder to copy to.")
            files, target = {target.name: record}, target.parent
        else:
            folder = _folder(path)
            files = {r.path.removeprefix(folder): r for r in version.records(folder)}
            if folder and not files:
                raise NotFoundError(f"There is no file or folder {path!r} in {self._name}.")
        downloading.download(version.store, files, target)
        return GetResult(len(files), sum(record.size for record in files.values()), commit)

    def _version(self) -> tuple[Version, str]:
        state = self._checkout.state()
        return Version(self._connection, state.require(KIND, self._name)), state.commit


class WritableFiles(Files):
    """A set of raw files on a branch. Get one from `Branch.files`; its first put creates it."""

    def put(
        self,
        source: str | os.PathLike[str] | putting.Contents,
        *,
        prefix: str = "",
        mirror: bool = False,
        metadata: Mapping[str, Any] | str | None = None,
        message: str | None = None,
    ) -> PutResult:
        """Store a folder, a file, an `s3://` prefix or `{path: bytes}`, as one commit.

        It uploads only content that the set lacks, also after a put that was killed.

        prefix: the folder of the set that the files go to.
        mirror: also remove the files of that folder that the source lacks.
        metadata: a JSON object for each of these files. Without it, they keep theirs.
        """
        committing.require_writable(self._checkout, self._name)
        folder = _folder(prefix)
        text = None if metadata is None else metadata_text(metadata)
        listing = putting.list_source(self._checkout, source, folder)
        skipped = {each.path.rstrip("/") for each in listing.skipped}

        def held(version: Version | None) -> dict[str, Record]:
            if version and mirror:
                return {record.path: record for record in version.records(folder)}
            return version.find(listing.files) if version else {}

        entry = self._checkout.state().get(KIND, self._name)
        known = held(Version(self._connection, entry) if entry else None)
        records = putting.store(self._connection, self._name, listing, known)

        def decide(version: Version | None) -> Plan:
            now = held(version)
            described = (
                replace(r, metadata=text or now[r.path].metadata) if text or r.path in now else r
                for r in records
            )
            # What was skipped is not known to be gone.
            gone = (p for p in now.keys() - listing.files if not _is_below(p, skipped))
            return committing.plan(described, now, gone)

        plan, commit = committing.commit(self._checkout, self._name, decide, message)
        return plan.result(len(records), commit, listing.skipped)

    def remove(self, glob: str, *, erase: bool = False, message: str | None = None) -> RemoveResult:
        """Remove the matching files from this branch. `*` also matches across folders.

        With `erase`, an admin removes them from every commit of every ref, and from the store.
        """
        if erase:
            if self._checkout.in_transaction:
                raise InvalidInputError("Cannot erase inside a transaction: it cannot be undone.")
            commit = self._checkout.state().commit
            erased = self._connection.service(FileSets).erase(self._name, glob)
            return RemoveResult(erased.paths, commit, erased.beyond_reach)
        self._checkout.require_writable()
        self._checkout.state().require(KIND, self._name)

        def decide(version: Version | None) -> Plan:
            tables = version.tables(layout.literal_start(glob)) if version else ()
            paths = (path for rows in tables for path in rows["path"].to_pylist())
            if not (found := layout.matching(paths, glob)):
                raise NotFoundError(
                    f"No file of {self._name} matches {glob!r}. For a folder, write 'FOLDER/*'."
                )
            return Plan(removed=found)

        plan, commit = committing.commit(self._checkout, self._name, decide, message)
        return RemoveResult(tuple(plan.removed), commit)


def _folder(path: str) -> str:
    """As a prefix of paths: empty, or ending in a slash."""
    return "" if path in ("", ".", "/", "./") else f"{check_path(path.removesuffix('/'))}/"


def _is_below(path: str, others: set[str]) -> bool:
    """Whether it is one of them, or inside one."""
    return bool(others) and not others.isdisjoint([path, *downloading.folders_of(path)])
