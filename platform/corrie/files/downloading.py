"""Copies files to a folder on this machine, and writes nothing outside it."""

import os
import secrets
import stat
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePath

from corrie.errors import ConflictError, InvalidInputError
from corrie.executors import Threads
from corrie.files import reading
from corrie.files.records import Record, check_path
from corrie.files.uploading import batched
from corrie.host.progress import progress
from corrie.storage.store import Store

_SMALL_AT_ONCE = Threads(12)


def download(store: Store, files: Mapping[str, Record], folder: Path) -> None:
    """`files` are by their paths below `folder`. Each appears whole and checked, or not at all."""
    try:
        _download(store, files, folder)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {error.filename2 or error.filename or folder}: {error.strerror}."
        ) from error


def _download(store: Store, files: Mapping[str, Record], folder: Path) -> None:
    folders = sorted({above for path in files for above in folders_of(path)})
    folder.mkdir(parents=True, exist_ok=True)
    _require_room(folder, files, folders)
    for path in folders:
        (folder / path).mkdir(exist_ok=True)

    def save_all(paths: list[str]) -> None:
        for path in paths:
            _save(store, files[path], folder / path, lambda _: None)

    small = [path for path, record in files.items() if record.size <= reading.BLOCK_BYTES]
    total = sum(record.size for record in files.values())
    with progress("Downloading, in bytes", total) as advance:
        for paths, _ in _SMALL_AT_ONCE.map(save_all, batched(small, lambda p: files[p].size)):
            advance(sum(files[path].size for path in paths))
        for path, record in files.items():
            if record.size > reading.BLOCK_BYTES:
                _save(store, record, folder / path, advance)


def _save(store: Store, record: Record, target: Path, advance: Callable[[int], None]) -> None:
    draft = target.with_name(f".corrie-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            for block in reading.blocks(store, record):
                file.write(block)
                advance(len(block))
        os.utime(draft, (record.modified.timestamp(),) * 2)
        draft.replace(target)  # this replaces a link, and does not follow it
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def folders_of(path: str) -> Iterable[str]:
    return accumulate(path.split("/")[:-1], lambda above, name: f"{above}/{name}")


def _require_room(folder: Path, files: Mapping[str, Record], folders: list[str]) -> None:
    """Refuse before anything is written."""

    def refuse(fault: str) -> ConflictError:
        return ConflictError(f"{fault}. Nothing was copied to {folder}.")

    for path in folders:
        if path in files:
            raise refuse(f"{path} is both a file and a folder in the set. Get them one by one")
        if (folder / path).is_symlink():
            raise refuse(f"{folder / path} is a link, which may lead elsewhere. Remove it")
        if (folder / path).is_file():
            raise refuse(f"{folder / path} is a file, where a folder is needed. Remove it")
    for path in files:
        # On Windows, a backslash or a drive would change its meaning.
        if os.name != "posix" and (":" in path or PurePath(path).as_posix() != path):
            raise InvalidInputError(f"{path} cannot be a file's path on this system.")
        with suppress(FileNotFoundError):
            mode = (target := folder / check_path(path)).lstat().st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                raise refuse(f"{target} is a folder or a device, where a file is needed")
    spellings: dict[str, list[str]] = {}
    for path in (*files, *folders):
        others = spellings.setdefault(unicodedata.normalize("NFD", path.casefold()), [])
        for other in others:
            # Two spellings of a folder do no harm.
            if (path in files or other in files) and _are_one(folder, other, path):
                raise refuse(f"{other} and {path} are one name on this disk. Get them one by one")
        others.append(path)


def _are_one(folder: Path, one: str, other: str) -> bool:
    """Whether this disk takes two spellings for the same path, as macOS does by default."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, one).mkdir(parents=True)
        return Path(scratch, other).exists()
