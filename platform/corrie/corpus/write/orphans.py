"""Finds documents that no version of a corpus lists, but whose text is still in the store.

`gc` forgets an expired version, yet a Lance table keeps the rows of all its versions. And a write
that never committed leaves what it had staged, and its paths in the catalog.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import pyarrow.compute as pc

from corrie.catalog.schema.documents import document_revisions
from corrie.corpus.index.table import Tables
from corrie.corpus.records.record import fits
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.versions.versions import Version, distinct_ranges
from corrie.corpus.write import staging
from corrie.errors import CorruptDataError
from corrie.storage.store import Store

_CONTAINERS = (".zip", ".mbox")
Names = Callable[[str], tuple[str, ...]]


@dataclass(frozen=True)
class Orphan:
    """A content in the store that no manifest lists. `id` is empty if it was only staged.

    `names` are the paths, its own or its containers', by which it was found.
    """

    id: str
    path: str
    content: str
    text: str
    names: tuple[str, ...]


def matching(here: Manifest, listed: Sequence[Version], glob: str) -> list[Orphan]:
    """The orphans at paths that fit `glob`, given the versions that are `listed`."""
    containers, keys = set[str](), set[int]()
    for rows in distinct_ranges(listed):
        containers.update(pc.list_flatten(rows["containers"]).unique().to_pylist())
        keys.update(rows["revisions"].combine_chunks().flatten().field("key").to_pylist())

    def fitting(path: str) -> tuple[str, ...]:
        """Rows do not record their containers, so those are told by name."""
        *above, _ = accumulate(path.split("/"), "{}/{}".format)
        around = (p for p in above if p in containers or p.lower().endswith(_CONTAINERS))
        return tuple(name for name in (*around, path) if fits(name, glob))

    store = here.map.store
    in_lance = list(_in_lance(store, listed, keys, fitting))
    return [*in_lance, *_staged(store, fitting), *_in_catalog(here, keys, fitting)]


def _in_catalog(here: Manifest, seen: set[int], fitting: Names) -> Iterator[Orphan]:
    remembered = document_revisions.select().filter_by(corpus=here.corpus)
    with here.database.read() as sql:
        for row in sql.execute(remembered.execution_options(yield_per=1000)):
            if row.key not in seen and (names := fitting(row.path)):
                yield Orphan(row.document, row.path, row.hash, "", names)


def _in_lance(
    store: Store, listed: Sequence[Version], seen: set[int], fitting: Names
) -> Iterator[Orphan]:
    tables = Tables(store)
    known = {tables.location(version.lance) for version in listed if version.lance}
    for at in (at for at in tables.all_versions() if at not in known):
        with suppress(CorruptDataError):  # a table that gc was deleting: the next gc ends that
            chunks = tables.open_at(at)
            for owner in chunks.owners(["document", "path", "content"]):
                if owner["revision"] not in seen and (names := fitting(owner["path"])):
                    rows = chunks.scan([owner["revision"]], ["text"])
                    text = "\n".join(text for some in rows for text in some["text"].to_pylist())
                    yield Orphan(owner["document"], owner["path"], owner["content"], text, names)
                seen.add(owner["revision"])


def _staged(store: Store, fitting: Names) -> Iterator[Orphan]:
    for _, rows in staging.batches(store, staging.folder(store)):
        for content, path in staging.paths_of(rows).items():
            if names := fitting(path):
                texts = rows.filter(pc.field("content") == content)["text"].to_pylist()
                yield Orphan("", path, content, "\n".join(texts), names)
