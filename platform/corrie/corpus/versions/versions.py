"""Corpus versions. A commit holds only a version's id; the catalog maps that to stored objects."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from corrie.catalog.commits import collection
from corrie.catalog.database import Database
from corrie.catalog.kind import StoredObject
from corrie.catalog.model import Entry
from corrie.catalog.schema.documents import corpora, corpus_versions
from corrie.connections.connection import Connection
from corrie.corpus.index import rows
from corrie.corpus.index.snapshot import IndexStats, Snapshot
from corrie.corpus.index.table import Chunks, Tables
from corrie.corpus.records.documents import content_hash
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.records.record import Record, Revision, from_json
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.versions.whole_manifest import WholeManifest
from corrie.errors import CorruptDataError, NotFoundError, StaleError, check_format
from corrie.storage import layout
from corrie.storage.store import Store

KIND = "corpus"
# 1 had no threshold in its recipe. 1 and 2 kept the manifest in one file. 3 had no links.
FORMAT_VERSION = 4


@dataclass(frozen=True)
class Version:
    """One version of a corpus: its manifest, its recipe and its Lance snapshot."""

    id: str
    database: Database
    store: Store
    recipe: Recipe
    manifest_key: str
    lance: Snapshot | None
    format: int = FORMAT_VERSION

    @property
    def corpus(self) -> str:
        return layout.id_of(self.store.prefix)

    @property
    def manifest(self) -> Manifest:
        kind = Manifest if self.format >= 3 else WholeManifest
        return kind.open(self.database, self.store, self.manifest_key)

    def chunks(self) -> Chunks:
        return Tables(self.store).open(self.snapshot())

    def snapshot(self) -> Snapshot:
        if self.lance is None:
            raise NotFoundError(
                "This version of the corpus has no index: it is empty, or no ref or pin held it "
                "when a document was erased. Use a later commit, or rebuild it on a branch."
            )
        return self.lance

    def holds(self, wanted: Mapping[str, tuple[Record, Revision]]) -> dict[str, int]:
        """For those of these contents that have rows here, the key of the rows."""
        if self.lance is None:
            return {}
        manifest = self.manifest

        def keys(records: Iterable[Record]) -> dict[str, int]:
            held = ((record, each) for record in records for each in record.revisions)
            return {each.content: r.key(each) for r, each in held if each.content in wanted}

        found = keys(manifest.get(record.path for record, _ in wanted.values()).values())
        moved = {wanted[content][1].hash for content in wanted.keys() - found.keys()}
        return keys(manifest.with_hashes(moved)) | found

    def rows(self, held: Mapping[str, int]) -> Iterator[pa.Table]:
        """The bare rows of what `holds` has found."""
        return self.chunks().scan(held.values(), rows.BARE_COLUMNS)

    def owner(self, row: Mapping[str, Any]) -> tuple[Record, Revision]:
        """The document and the revision of a Lance row that has the `owner_columns`."""
        if not self.owner_columns and isinstance(manifest := self.manifest, WholeManifest):
            return manifest.contents.owners[row["revision"]]
        record = from_json(row["record"])
        return record, next(r for r in record.revisions if record.key(r) == row["revision"])

    @property
    def owner_columns(self) -> list[str]:
        return ["record"] if self.format >= 3 else []

    def columns(self) -> dict[str, Any]:
        """The columns of its catalog row that say where and how it is stored."""
        lance = asdict(self.lance) if self.lance else None
        return {"manifest": self.manifest_key, "lance": lance, "format": self.format}


def store_of(connection: Connection, corpus: str) -> Store:
    return connection.storage.root.under(layout.prefix(KIND, corpus))


def file_key(store: Store, hash: str) -> str:
    """Originals and extracted texts are stored by hash, so each is stored once."""
    return f"{store.prefix}files/{hash}"


def read_file(store: Store, hash: str) -> bytes:
    try:
        data = store.get(file_key(store, hash))
    except NotFoundError as error:
        raise CorruptDataError(f"{error} Run `corrie fsck`.") from error
    if content_hash(data) != hash:
        raise CorruptDataError(f"{file_key(store, hash)} is damaged. Restore it from a backup.")
    return data


def objects_of(version: Version, seen: set[str]) -> Iterator[StoredObject]:
    """Every stored object that a version needs, but for what the lists in `seen` name."""
    yield StoredObject(version.manifest_key)
    manifest = version.manifest
    new = [range for range in manifest.map.ranges if range.key not in seen]
    yield from (StoredObject(range.key, range.size) for range in new)
    for range, found in zip(new, manifest.map.read(new), strict=True):
        revisions = found["revisions"].combine_chunks().flatten()
        columns = (revisions.field(name).to_pylist() for name in ("hash", "size", "text_hash"))
        for hash, size, text_hash in zip(*columns, strict=True):
            yield StoredObject(file_key(version.store, hash), size)
            yield StoredObject(file_key(version.store, text_hash))
        seen.add(range.key)
    yield from index_objects(version, seen)


def index_objects(version: Version, seen: set[str]) -> Iterator[StoredObject]:
    if version.lance:
        tables = Tables(version.store)
        yield StoredObject(tables.folder(version.lance.table))
        yield from tables.files(version.lance, seen)
        if isinstance(manifest := version.manifest, WholeManifest):
            yield from (StoredObject(*file) for file in manifest.contents.index_files.items())


def distinct_ranges(history: Iterable[Version], prefix: str = "") -> Iterator[pa.Table]:
    """The rows of every range that may have such paths, once, whichever versions share it."""
    seen: set[str] = set()
    for map in (version.manifest.map for version in history):
        new = [range for range in map.overlapping(prefix) if range.key not in seen]
        seen.update(range.key for range in new)
        yield from map.read(new)


def unit(key: str) -> str:
    """The unit of garbage collection for a key: its Lance table's prefix, or else itself."""
    return "".join(key.partition(".lance/")[:2])


def draft(recipe: Recipe, manifest: Manifest, lance: Snapshot | None) -> Version:
    """Store a manifest's root. The version exists once it is registered."""
    id = uuid.uuid4().hex
    key = f"{manifest.map.store.prefix}manifests/{id}.parquet"
    manifest.map.save(key)
    return Version(id, manifest.database, manifest.map.store, recipe, key, lance)


def register(connection: Connection, version: Version, *, erasures: int, exclusive: bool) -> None:
    """Add a version to the catalog, unless an erasure has removed what it was built on."""
    corpus, manifest = version.corpus, [version.manifest_key]
    with collection.naming(connection.database, version.store, [corpus], lambda _: manifest) as sql:
        if sql.scalar(sa.select(corpora.c.erasures).where(corpora.c.id == corpus)) != erasures:
            raise StaleError("A document was erased during this write. Try again.")
        sql.execute(
            corpus_versions.insert().values(
                id=version.id,
                corpus=corpus,
                recipe=asdict(version.recipe),
                continued=not exclusive,
                created_at=time.time(),
                **version.columns(),
            )
        )


def claim(connection: Connection, version: Version) -> bool:
    """Try to be the first to build on this version, who alone may extend its Lance branch."""
    unclaimed = corpus_versions.update().where(
        corpus_versions.c.id == version.id, ~corpus_versions.c.continued
    )
    with connection.database.write() as sql:
        return sql.execute(unclaimed.values(continued=True)).rowcount == 1


def load(connection: Connection, entry: Entry) -> Version:
    query = corpus_versions.select().where(
        corpus_versions.c.id == entry.location, corpus_versions.c.corpus == entry.id
    )
    with connection.database.read() as sql:
        row = sql.execute(query).first()
    if row is None:
        raise CorruptDataError(
            f"The catalog has no version {entry.location} of corpus {entry.name}. "
            "Run `corrie fsck`."
        )
    return from_row(connection, row)


def from_row(connection: Connection, row: Any) -> Version:
    check_format("This corpus", row.format, FORMAT_VERSION)
    check_format("This corpus's analyser", row.recipe["analyser"], Recipe.analyser)
    check_format("This corpus's chunker", row.recipe["chunker"], Recipe.chunker)
    lance = row.lance and Snapshot(**row.lance | {"wear": IndexStats(**row.lance["wear"])})
    store = store_of(connection, row.corpus)
    recipe = Recipe(**row.recipe)
    return Version(row.id, connection.database, store, recipe, row.manifest, lance, row.format)
