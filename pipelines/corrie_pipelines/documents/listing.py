"""Lists a source for a sync: which files are documents, and who may read each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from corrie.connections.checkout import Checkout
from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError
from corrie.host.spill import SpillDict
from corrie.sources import Failure, File, ListOptions, Skipped, Source, acl, open_source
from corrie.sources.folder import NOT_A_FILE, change_stamp
from corrie.sources.source import printable

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "@eadir"}


@dataclass
class Listing:
    """A source's documents. What is at or under a failed path is unknown, and is not removed.

    In a remote dry run, `containers` are the files that were uploaded, to list their members.
    Unless it is `complete`, nothing at all is removed.
    """

    files: SpillDict[File] = field(default_factory=SpillDict)
    failed: list[Failure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    containers: list[str] = field(default_factory=list)
    complete: bool = True


def open_for_sync(
    location: str | os.PathLike[str], checkout: Checkout, *, posix: bool = False
) -> Source:
    options = ListOptions(
        hidden=lambda path: is_hidden(path) or path != printable(path),
        links="inside",
        stamp=change_stamp,
        keep_going=True,
        readers=True,
        posix=posix,
        any_scheme=True,
    )
    return open_source(location, checkout, options)


def list_documents(source: Source, stamps: Iterable[tuple[str, str]] = ()) -> Listing:
    """Every document with its readers, or an error. `stamps` are the last sync's, by path."""
    listing, acls = Listing(), {}
    if source.guarded:  # the others learn a stamp from their listing, at no cost
        source.stamps = SpillDict(stamps)
    for entry in _entries(source):
        path = entry.path.rstrip("/")
        folder, _, name = path.rpartition("/")
        if name == acl.ACL_FILE and not is_hidden(folder):
            acls[folder] = _read_acl(source, entry, listing)
        elif is_hidden(path):
            continue
        elif path != printable(path):
            reason = "Its name is not valid UTF-8. Rename it."
            listing.failed.append(Failure(printable(path), reason))
        elif isinstance(entry, File):
            listing.files[entry.path] = entry
        elif isinstance(entry, Failure):
            listing.failed.append(entry)
            listing.complete &= not source.guarded
        elif entry.reason != NOT_A_FILE:
            listing.warnings.append(f"{path} was skipped: {entry.reason}.")
    for file in listing.files.values():
        if (rule := source.rule(file, acls)) != file.rule:
            listing.files[file.path] = replace(file, rule=rule)
    listing.warnings += source.warnings
    listing.complete &= source.complete
    return listing


def _entries(source: Source) -> Iterator[File | Skipped | Failure]:
    try:
        yield from source.list()
    except NotADirectoryError as error:
        raise InvalidInputError(f"{source.name} is a file. Name its folder.") from error
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else InvalidInputError
        message = f"The folder {source.name} cannot be read: {error.strerror}."
        raise kind(f"{message} Nothing was changed.") from error


def _read_acl(source: Source, entry: File | Skipped | Failure, listing: Listing) -> acl.Rule:
    path = entry.path.rstrip("/")
    try:
        if isinstance(entry, Skipped):
            raise InvalidInputError("It is not a file inside the source.")
        if isinstance(entry, File) and entry.fault:
            raise InvalidInputError(entry.fault)
        with source.open(entry if isinstance(entry, File) else File.named(path)) as stream:
            content = stream.read(acl.LARGEST_ACL + 1)
        return acl.parse_acl(content, path)
    except (OSError, InvalidInputError, AccessDeniedError, NotFoundError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        listing.failed.append(Failure(path, acl.denial(cause)))
        return acl.unreadable(path)


def is_hidden(path: str) -> bool:
    """Hidden files and folders, Office's lock files, and what file managers leave behind."""
    return any(part.startswith((".", "~$")) or part.lower() in _CLUTTER for part in path.split("/"))
