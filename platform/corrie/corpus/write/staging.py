"""The staging area: content that is embedded but not yet committed.

Each batch also goes to the store, where the next write finds it if this one is killed.
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Set
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from corrie import models
from corrie.connections.connection import Connection
from corrie.corpus.index import rows
from corrie.corpus.records.documents import Chunk, Content, content_hash, passage
from corrie.corpus.records.recipe import Recipe, fingerprint
from corrie.corpus.records.record import Revision
from corrie.corpus.versions import versions
from corrie.corpus.versions.versions import Version
from corrie.errors import InvalidInputError, NotFoundError
from corrie.host.spill import SpillDict
from corrie.storage.store import Store

# A batch ends at the first of these, which bound both memory and the work that a kill can undo.
_BATCH_CHUNKS = 256
_BATCH_BYTES = 2**25
_BATCH_SECONDS = 20
_REVISIONS = TypeAdapter(list[Revision])

Vectors = Mapping[str, np.ndarray]
"""By passage."""


@dataclass
class _Batch:
    """Contents that wait to be embedded together, and stored as one Arrow file."""

    started: float = field(default_factory=time.monotonic)
    revisions: dict[str, Revision] = field(default_factory=dict)
    chunks: list[tuple[str, Chunk]] = field(default_factory=list)
    uploads: list[Future[None]] = field(default_factory=list)
    replaced: set[int] = field(default_factory=set)
    given: dict[str, np.ndarray] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)

    def is_full(self) -> bool:
        return (
            len(self.chunks) >= _BATCH_CHUNKS
            or sum(revision.size for revision in self.revisions.values()) >= _BATCH_BYTES
            or time.monotonic() - self.started >= _BATCH_SECONDS
        )


class Staging:
    """Embeds contents by one recipe, taking the vectors of unchanged chunks from `earlier`."""

    def __init__(
        self, connection: Connection, store: Store, recipe: Recipe, earlier: Version | None
    ) -> None:
        self.revisions = SpillDict[Revision]()
        self.embedded = self.reused = 0
        self._store, self._recipe = store, recipe
        self._settings = connection.settings
        usable = earlier and earlier.lance and earlier.recipe.embedder == recipe.embedder
        self._earlier = earlier if usable else None
        caller = connection.principal  # a writer resumes only what they staged themselves
        owner = "admins" if caller.is_admin else content_hash(caller.subject.encode())[:16]
        self._folder = f"{folder(store)}{owner}/{versions.FORMAT_VERSION}-{fingerprint(recipe)}/"
        self._batch = _Batch()
        self._spool = rows.Spool()
        self._keys: list[str] = []
        self._places = SpillDict[int]()
        self._left: SpillDict[tuple[int, Revision]] | None = None
        self._uploader = ThreadPoolExecutor(2, thread_name_prefix="corrie-upload")

    def has(self, hash: str) -> bool:
        """Whether this write has staged the content, or another one had."""
        if hash not in self.revisions and (left := self._left_by_others().pop(hash, None)):
            place, revision = left
            try:  # gc may have taken the files. Written again, they are too young for the next.
                for key in self._files(revision):
                    self._store.put(key, self._store.get(key))
            except NotFoundError:
                return False
            self.revisions[hash], self._places[revision.content] = revision, place
            self.reused += revision.chunks
        return hash in self.revisions

    def add(
        self,
        original: bytes,
        content: Content,
        path: str | None,
        replaces: Set[int],
        given: Vectors,
    ) -> None:
        """Stage a content. `replaces` are the revisions that may share chunks with it."""
        if not content.chunks:
            raise InvalidInputError("The document has no text.")
        if any(chunk.text != content.text[chunk.start : chunk.end] for chunk in content.chunks):
            raise InvalidInputError("A chunk's text is not what stands between its offsets.")
        text = content.text.encode()
        hash, text_hash = content_hash(original), content_hash(text)
        if hash in self.revisions:
            return
        facts = (hash, text_hash, len(original), content.type, content.title, len(content.chunks))
        batch = self._batch
        revision = self.revisions[hash] = Revision(
            *facts,
            datetime.now(UTC),
            date=content.date,
            metadata=content.metadata,
            has_hidden_text=content.has_hidden_text,
        )
        batch.revisions[revision.content] = revision
        batch.chunks += [(revision.content, chunk) for chunk in content.chunks]
        batch.replaced |= replaces
        batch.given |= given
        if path:
            batch.paths[revision.content] = path
        for name, data in {hash: original, text_hash: text}.items():
            key = versions.file_key(self._store, name)
            batch.uploads.append(self._uploader.submit(self._store.put, key, data))
        if batch.is_full():
            self.flush()

    def flush(self) -> None:
        batch = self._batch
        if not batch.chunks:
            return
        passages = [chunk.passage for _, chunk in batch.chunks]
        vectors = self.earlier_vectors(batch.replaced)
        new = [text for text in dict.fromkeys(passages) if text not in vectors]
        vectors = batch.given | vectors
        if lacking := [text for text in new if text not in vectors]:
            embedder = models.load_embedder(self._recipe.embedder, self._settings, self._store)
            vectors.update(zip(lacking, embedder.embed_passages(lacking), strict=True))
        self.embedded += len(new)
        self.reused += len(passages) - len(new)
        table = rows.bare(
            batch.chunks, np.stack([vectors[p] for p in passages]), self._recipe.language
        )
        for upload in batch.uploads:
            upload.result()
        facts = _REVISIONS.dump_json(list(batch.revisions.values()))
        key = f"{self._folder}{uuid.uuid4().hex}.arrow"
        about = {"of": facts, "paths": json.dumps(batch.paths)}
        self._store.put(key, rows.encode(table.replace_schema_metadata(about)))
        self._places.update(dict.fromkeys(batch.revisions, self._keep(key, table)))
        self._batch = _Batch()

    def holds(self, wanted: Mapping[str, object]) -> dict[str, int]:
        """For those of these contents that are staged, their batch."""
        return {content: self._places[content] for content in wanted if content in self._places}

    def rows(self, held: Mapping[str, int]) -> Iterator[pa.Table]:
        wanted: dict[int, list[str]] = {}
        for content, place in held.items():
            wanted.setdefault(place, []).append(content)
        for place in sorted(wanted):
            yield self._spool[place].filter(pc.field("content").isin(wanted[place]))

    def discard(self) -> None:
        """Delete the batches that a commit has made needless. Other writers have own copies."""
        self._store.delete(self._keys[place] for place in set(self._places.values()))

    def close(self) -> None:
        self._uploader.shutdown(cancel_futures=True)
        self._spool.close()

    def _files(self, revision: Revision) -> set[str]:
        return {versions.file_key(self._store, h) for h in (revision.hash, revision.text_hash)}

    def _keep(self, key: str, table: pa.Table) -> int:
        self._spool.append(table.replace_schema_metadata())
        self._keys.append(key)
        return len(self._keys) - 1

    def earlier_vectors(self, revisions: Set[int]) -> dict[str, np.ndarray]:
        vectors: dict[str, np.ndarray] = {}
        if self._earlier and revisions:
            for table in self._earlier.chunks().scan(revisions, ["context", "text", "vector"]):
                texts = map(passage, table["context"].to_pylist(), table["text"].to_pylist())
                vectors.update(zip(texts, rows.vectors_of(table), strict=True))
        return vectors

    def _left_by_others(self) -> SpillDict[tuple[int, Revision]]:
        if self._left is None:
            self._left = SpillDict()
            for key, table in batches(self._store, self._folder):
                place = self._keep(key, table)
                for revision in _REVISIONS.validate_json(table.schema.metadata[b"of"]):
                    self._left[revision.hash] = place, revision
        return self._left


def folder(store: Store) -> str:
    return f"{store.prefix}staged/"


def batches(store: Store, prefix: str) -> Iterator[tuple[str, pa.Table]]:
    """The stored batches under a prefix, by key."""
    for found in store.list(prefix):
        try:
            yield found.key, rows.decode(store.get(found.key))
        except NotFoundError:  # its writer has committed since the listing
            continue


def paths_of(batch: pa.Table) -> dict[str, str]:
    """The path that each content was staged for, so that an erasure can find it."""
    return json.loads(batch.schema.metadata.get(b"paths", "{}"))
