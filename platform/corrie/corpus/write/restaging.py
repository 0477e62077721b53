"""What a rebuild makes of a document's revisions, when today's readers find hidden text in them.

Comments and hidden rows that an approval did not cover wait for another. Until then the document
keeps its approved text, in the chunks that it had.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from corrie import models
from corrie.connections.connection import Connection
from corrie.corpus.acl.rights import Rights
from corrie.corpus.index import rows
from corrie.corpus.records.documents import Chunk
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions.versions import Version


def renewed(
    record: Record, restaged: Callable[[Revision], Revision], rights: Rights, *, is_indexed: bool
) -> Record:
    """The record with its revisions read again. `is_indexed` if it has chunks so far."""

    def again(old: Revision) -> Revision:
        new = restaged(old)
        # The same text shows nothing that its reviewer could not see.
        is_same = new.text_hash == old.text_hash
        return replace(new, has_hidden_text=old.has_hidden_text) if is_same else new

    newest, serving = again(record.newest), rights.serving(record)
    if serving is None or rights.approval(record, newest):
        return replace(record, revisions=(newest,))
    if rights.approval(record, approved := again(serving)):
        return replace(record, revisions=(approved, newest))
    return replace(record, revisions=(serving, newest) if is_indexed else (newest,))


@dataclass(frozen=True)
class EarlierChunks:
    """A version's chunks as rows of another recipe: cut as they were, but embedded by its model."""

    connection: Connection
    version: Version
    recipe: Recipe

    def holds(self, wanted: Mapping[str, tuple[Record, Revision]]) -> dict[str, int]:
        return self.version.holds(wanted)

    def rows(self, held: Mapping[str, int]) -> Iterator[pa.Table]:
        for table in filter(len, self.version.rows(held)):
            chunks = list(map(_chunk, table.drop_columns(["vector", "terms"]).to_pylist()))
            if self.recipe.embedder == self.version.recipe.embedder:
                vectors = rows.vectors_of(table)
            else:
                places = self.connection.settings, self.version.store
                embedder = models.load_embedder(self.recipe.embedder, *places)
                vectors = embedder.embed_passages([chunk.passage for _, chunk in chunks])
            yield rows.bare(chunks, vectors, self.recipe.language)


def _chunk(row: dict[str, Any]) -> tuple[str, Chunk]:
    return row.pop("content"), Chunk(**row, end=row["start"] + len(row["text"]))
