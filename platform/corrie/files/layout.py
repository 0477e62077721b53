"""Where a set's objects lie, and how a version is opened and stored.

files/ID/roots/    a root for each version
files/ID/ranges/   the ranges that roots share
files/ID/parts/    the bytes, by hash and size
"""

import re
import uuid
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

import pyarrow as pa
import sqlalchemy as sa

from corrie.catalog.model import Entry, check_name
from corrie.catalog.schema.files import remapped_roots
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.files.records import KIND, SCHEMA, Part, check_text, parts_of
from corrie.sortedmap import Edit, RangeWriter, SortedMap
from corrie.storage.layout import prefix
from corrie.storage.store import Store

_NAMES = uuid.UUID("6f1d0c52-8f0b-4a55-9d0e-3b7c1a2e5f44")


def entry_of(name: str, location: str = "") -> Entry:
    """The id follows from the name, so that all branches and all tries of a put share parts."""
    return Entry(KIND, name, str(uuid.uuid5(_NAMES, check_name(KIND, name))), location)


def check_entry(entry: Entry) -> Entry:
    """For one that a client names. Clients cannot write roots, so any root of the set is sound."""
    root = rf"{prefix(KIND, entry_of(entry.name).id)}roots/[0-9a-f]{{32}}\.parquet"
    if entry != entry_of(entry.name, entry.location) or not re.fullmatch(root, entry.location):
        raise InvalidInputError(f"That is no version of the set of files {entry.name}.")
    return entry


def part_key(store: Store, part: Part) -> str:
    """`store` is the set's. With the size in it, a key that exists proves a record's claim."""
    return f"{store.prefix}parts/{part.sha256[:2]}/{part.sha256}-{part.size}"


def parts_in(rows: pa.Table) -> Iterator[Part]:
    for content in zip(*rows.select(["size", "sha256", "parts"]).to_pydict().values(), strict=True):
        yield from parts_of(*content)


def root_of(connection: Connection, location: str) -> str:
    with connection.database.read() as sql:
        query = sa.select(remapped_roots.c.root).filter_by(location=location)
        return sql.scalar(query) or location


def load(connection: Connection, entry: Entry) -> SortedMap:
    """Beside the catalog. An entry without a location is empty."""
    store = connection.storage.reader(entry)
    if not entry.location:
        return SortedMap(store, SCHEMA)
    return SortedMap.open(store, SCHEMA, root_of(connection, entry.location))


def range_writer(store: Store) -> RangeWriter:
    return RangeWriter(store, f"{store.prefix}ranges/{uuid.uuid4().hex}-")


def derive(files: SortedMap, edits: Iterable[Edit], writer: RangeWriter | None = None) -> str:
    """Store the version after these edits, and return its root."""
    root = f"{files.store.prefix}roots/{uuid.uuid4().hex}.parquet"
    files.apply(edits, writer or range_writer(files.store)).save(root)
    return root


def literal_start(glob: str) -> str:
    return re.split(r"[*?[]", check_text(glob))[0]


def matching(paths: Iterable[str], glob: str) -> list[str]:
    """As for documents: `*` crosses folders, and `a[1].txt` means the file of that name, if any."""
    name = None if any(sign in glob for sign in ("*", "?", "[[]")) else glob
    found = {path for path in paths if path == name or fnmatchcase(path, glob)}
    return [glob] if name in found else sorted(found)


def some(paths: list[str]) -> str:
    """The first few, for a message."""
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if len(paths) > 5 else "")
