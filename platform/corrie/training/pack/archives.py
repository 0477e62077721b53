"""Finds the samples in tar files, which are WebDataset shards or plain archives of a folder."""

import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from corrie.errors import InvalidInputError
from corrie.host.progress import notice
from corrie.host.spill import SpillList
from corrie.sources import File, Skipped, Source
from corrie.training.pack.contents import Place, Spool
from corrie.training.pack.samples import (
    TARS,
    Files,
    Listing,
    Repeats,
    Sample,
    add_field,
    from_files,
    is_litter,
)
from corrie.training.shards.tar import split_extension, split_name

Members = SpillList[tuple[str, str, Place]]
"""Each member's tar file, name and bytes, one tar file after another."""

# What WebDataset takes for the field of `cat.12.jpg`: the rest of a file's name.
_NUMBERED = re.compile(r".*\d.*\.")


def are_tars(files: Files) -> bool:
    """Tar files, with at most a few notes about them."""
    notes, tars = ("json", "md", "txt", "parquet", "yaml", "idx", ""), 0
    for path in files.sorted_keys():
        if path.lower().endswith(TARS):
            tars += 1
        elif split_extension(path)[1] not in notes:
            return False
    return tars > 0 and len(files) - tars <= 2 * tars + 5


def from_tars(files: Files, listing: Listing, spool: Spool, *, group: bool, labelled: bool) -> bool:
    """List the samples, and say whether their folders are to label them.

    `labelled` says that the labels come from elsewhere.
    """
    members = _read(files, listing, spool)
    fields, folders, samples, cut = Counter[str](), set[tuple[str, str]](), 0, None
    for path, inside in groupby(members, itemgetter(0)):
        names = [split_name(name) for _, name, _ in inside]
        fields.update(field for _, field in names)
        folders.update((path, key.rpartition("/")[0]) for key, _ in names)
        samples += len({key for key, _ in names})
        cut = cut or next((f"{k}.{field}" for k, field in names if _NUMBERED.match(field)), None)
    if "cls" not in fields and not _have_fields(fields, samples):
        if cut:
            notice(f"Each file is a sample: {cut} is not named as in a WebDataset shard.")
        if cut or (len(folders) > len(dict(folders)) and not labelled):
            _from_archives(members, listing, group)
            return not labelled
    _from_shards(members, listing, spool)
    if "cls" in fields or labelled:
        return False
    if not group and len({folder for _, folder in folders}) > 1:
        notice("The samples have no labels. If their folders are the classes, pass --group.")
    return group


def _have_fields(fields: Counter[str], samples: int) -> bool:
    """Whether WebDataset's rule gives samples that mostly have the same two or more fields."""
    usual = [field for field, count in fields.items() if 2 * count > samples]
    # `cat.0.jpg` to `dog.999.jpg` are not two samples, but many keys may each have a few views.
    return len(usual) > 1 and (samples > 2 * len(usual) or not all(map(_NUMBERED.match, usual)))


def _from_archives(members: Members, listing: Listing, group: bool) -> None:
    tars = groupby(members, itemgetter(0))
    clash = Repeats(name for _, inside in tars for name in {name for _, name, _ in inside})
    files = ((f"{path}/{name}" if clash else name, place) for path, name, place in members)
    from_files(files, listing, group=group)


def _from_shards(members: Members, listing: Listing, spool: Spool) -> None:
    """A `cls` member is the label."""
    # Some writers number each shard's samples from zero.
    clash = Repeats(key for _, key, _ in _grouped(members))
    for path, key, fields in _grouped(members):
        cls = fields.pop("cls", None)
        label = spool.content(cls).read().decode(errors="replace") if cls else None
        listing.add(Sample(f"{path}/{key}" if clash else key, fields, label))


def _grouped(members: Members) -> Iterator[tuple[str, str, dict[str, Place]]]:
    for path, inside in groupby(members, itemgetter(0)):
        samples: dict[str, dict[str, Place]] = {}
        for _, name, place in inside:
            key, extension = split_name(name)
            add_field(samples.setdefault(key, {}), key, extension or "bin", place)
        yield from ((path, key, fields) for key, fields in samples.items())


def _read(files: Files, listing: Listing, spool: Spool) -> Members:
    assert listing.source
    members = Members()
    for path, file in files:
        if not path.lower().endswith(TARS):
            listing.skipped.append(Skipped(path, "it is not a tar shard"))
            continue
        for name, data in _members(path, listing.source, file):
            if is_litter(name):
                listing.skipped.append(Skipped(f"{path}/{name}", "it is a hidden or system file"))
            else:
                members.add((path, name, spool.add(data)))
    return members


def _members(path: str, source: Source, shard: File) -> Iterator[tuple[str, bytes]]:
    with (
        TemporaryDirectory() as scratch,
        source.local_path(shard, Path(scratch)).open("rb") as file,
    ):
        try:
            with tarfile.open(fileobj=file, errors="replace") as tar:
                for member in tar:
                    if not member.isdir() and (data := tar.extractfile(member)):
                        yield member.name.removeprefix("./"), data.read()
                # tarfile stops quietly at a damaged header, and would lose the rest.
                stream: Any = tar.fileobj
                stream.seek(tar.offset)
                if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise tarfile.ReadError("it is cut short or damaged")
        except (tarfile.TarError, EOFError, KeyError, OSError, zlib.error) as error:
            cause = str(error).partition(":\n")[0]
            raise InvalidInputError(
                f"{path} is not a whole tar file: {cause}. Nothing was packed."
            ) from error
