"""What a commit, a search and a replica cost as a corpus grows to a million documents.

Each document has one chunk, of synthetic text and a random vector. The fill skips staging, so
no original is stored for it. What is timed takes the whole write path, but for the embedding.

    python benchmarks/corpus_scale.py [DOCUMENTS]
"""

import itertools
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

import corrie
from corrie import models
from corrie.access.principal import Principal
from corrie.catalog.database import batches
from corrie.catalog.model import Entry
from corrie.connections.checkout import Checkout
from corrie.corpus import Corpus
from corrie.corpus.acl import store as acl_store
from corrie.corpus.index import rows
from corrie.corpus.records.documents import Chunk, Content, content_hash
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.write import building
from corrie.corpus.write.writer import CorpusWriter
from harness import Figure, report, scratch_lake, seconds

RECIPE = Recipe(models.PRESETS["fast"].embedder)
FEW, COMMITS = 1000, 16
RARE = Principal("rare", "reader", ("rare",))
STAFF = Principal("staff", "reader", ("staff",))
REPLICA = """
import json, sys
sys.path.insert(0, {folder!r})
import corrie, corpus_scale, lancedb
from corrie.corpus.index import table
session = lancedb.Session(index_cache_size_bytes=0, metadata_cache_size_bytes=0)
table._session = lambda: session
lake = corrie.connect()
for caller in (corpus_scale.STAFF, corpus_scale.RARE):
    for number in range(5):
        corpus_scale.search(lake, "many", caller, number)
    corpus_scale.opened(lake, "many", caller).documents(limit=100, after="team-500")
status = dict(line.split(":") for line in open("/proc/self/status"))
print(json.dumps([int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM")]))
"""
dice, serial = np.random.default_rng(0), itertools.count()


def text_of(number: int) -> str:
    words = (f"term{(number * step) % size}" for step, size in enumerate((97, 997, 9973, 99991), 1))
    return f"Rule {number} applies to {' '.join(words)}."


def directions(count: int) -> np.ndarray:
    vectors = dice.standard_normal((count, 384), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Synthetic:
    """Rows for any content. A revision's size is its document's number."""

    def holds(self, wanted: Mapping[str, tuple[Record, Revision]]) -> dict[str, int]:
        return {content: revision.size for content, (_, revision) in wanted.items()}

    def rows(self, held: Mapping[str, int]) -> Iterator[pa.Table]:
        chunks = [(name, Chunk(text := text_of(n), 0, len(text))) for name, n in held.items()]
        yield rows.bare(chunks, directions(len(held)), "en")


def fill(lake: corrie.Lake, name: str, count: int) -> None:
    """One document in a thousand is also for the group `rare`."""
    connection, edits, now = lake._connection, building.Edits(), datetime.now(UTC)
    corpus = acl_store.corpus_id(connection.database, name)
    for numbers in batches(range(count)):
        records, readers = [], {}
        for number in numbers:
            hash = content_hash(f"{name} {text_of(number)}".encode())
            revision = Revision(hash, hash[::-1], number, "txt", f"Rule {number}", 1, now)
            path = f"team-{number * 1000 // count:03}/rule-{number}.txt"
            records.append(Record(hash[:32], path, "benchmark", (revision,)))
            groups = ("group:staff",) if number % 1000 else ("group:rare", "group:staff")
            readers[hash[:32]] = groups, "given with the document"
        with acl_store.transaction(connection, corpus) as acl:
            acl.mirror(readers, replace=True)
            acl.approve([(record.id, record.newest) for record in records])
        edits.update((record.path, record) for record in records)
    opened = acl_store.rights(connection.database, corpus)
    version = building.publish(connection, opened, RECIPE, None, edits, [Synthetic()])
    entry = Entry("corpus", name, corpus, version.id)
    Checkout(connection, "main").update("corpus", name, lambda _: entry, "Fill")


def upload(lake: corrie.Lake, name: str, paragraphs: int = 1) -> None:
    """Stage and commit one new document, at a random place among the others."""
    lines = [" ".join(map(text_of, dice.integers(10**9, size=8))) for _ in range(paragraphs)]
    text, path = "\n".join(lines), f"team-{dice.integers(1000):03}/new-{dice.integers(10**9)}.txt"
    chunks = [Chunk(line, text.index(line), text.index(line) + len(line)) for line in lines]
    with CorpusWriter(Checkout(lake._connection, "main"), name, source="upload") as writer:
        writer.use(RECIPE)
        vectors = dict(zip(lines, directions(len(lines)), strict=True))
        writer.stage(text.encode(), Content(text, chunks, "txt"), path, vectors)
        writer.put(path, content_hash(text.encode()), readers=["group:staff"], approve=True)
        writer.commit("Upload")


def opened(lake: corrie.Lake, name: str, caller: Principal) -> Corpus:
    return Corpus(Checkout(lake._connection.acting_as(caller), "main"), name)


def search(lake: corrie.Lake, name: str, caller: Principal, number: int) -> int:
    return len(opened(lake, name, caller).search(f"who applies term{number}", rerank=False))


def commits(lake: corrie.Lake) -> list[Figure]:
    """The two corpora take turns. Every eighth commit also merges files."""
    times: dict[str, list[float]] = {"few": [], "many": [], "first": [], "later": []}
    for name in ("few", "many"):
        upload(lake, name)
    for number in range(3):
        search(lake, "many", STAFF, number)
    for _ in range(COMMITS):
        for name in ("few", "many"):
            times[name].append(seconds(lambda name=name: upload(lake, name)))
        for name in ("first", "later"):
            times[name].append(seconds(lambda: search(lake, "many", STAFF, next(serial))))
    figures = []
    for what, over, under, target in (
        ("commit of one document, at many / at 1,000", "many", "few", 2),
        ("first search after it / a later one", "first", "later", 3),
    ):
        for average in (statistics.median, statistics.mean):
            a, b = average(times[over]), average(times[under])
            detail = f"{1000 * a:.0f} ms, {1000 * b:.0f} ms; longest {1000 * max(times[over]):.0f}"
            figures.append(Figure(f"{what}, {average.__name__}", a / b, target, detail=detail))
    return figures


def reading(lake: corrie.Lake) -> list[Figure]:
    script = REPLICA.format(folder=sys.path[0])
    held, peak = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    staff = opened(lake, "many", STAFF)

    def filtered() -> None:
        staff.search("who applies", rerank=False, filter={"path": "team-007/*"})

    return [
        Figure(
            "a replica's memory, without Lance's cache, MB", held, 500, detail=f"peak {peak:.0f}"
        ),
        Figure("hits of 10 for a reader of 0.1%", search(lake, "many", RARE, 7), at_least=10),
        Figure(
            "a page of 100, seconds", seconds(lambda: staff.documents(limit=100, after="team-7"))
        ),
        Figure("first search with a new filter, seconds", seconds(filtered)),
        Figure("first count of the documents, seconds", seconds(staff.info)),
        Figure("a later count, seconds", seconds(staff.info)),
    ]


def rare_work(lake: corrie.Lake) -> list[Figure]:
    refresh = seconds(lambda: upload(lake, "many", 501))
    search(lake, "many", STAFF, 0)
    changed = lake.branch().corpus("many").allow("team-00[0-4]/*", ["group:rare"])
    after = [seconds(lambda: search(lake, "many", STAFF, 1)) for _ in range(2)]
    detail = f"{len(changed):,} documents; a later one {after[1]:.2f}"
    return [
        Figure("a commit that indexes 500 new rows, seconds", refresh),
        Figure("first search after new readers for 0.5%, seconds", after[0], detail=detail),
    ]


def growth(lake: corrie.Lake) -> Figure:
    """Documents of three chunks, with all history kept."""
    root, sizes = lake._connection.storage.root, []
    prefix = f"corpora/{acl_store.corpus_id(lake._connection.database, 'grown')}/"
    for uploads in (20, 180):
        for _ in range(uploads):
            upload(lake, "grown", 3)
        sizes.append(sum(found.size for found in root.list(prefix)))
    detail = f"{sizes[1] / 1e6:.1f} MB, {sizes[0] / 1e6:.2f} MB"
    return Figure("bytes after 200 uploads / after 20", sizes[1] / sizes[0], 12, detail=detail)


def measure(many: int = 1_000_000) -> list[Figure]:
    with scratch_lake() as lake:
        fill(lake, "few", FEW)
        filled = seconds(lambda: fill(lake, "many", many))
        built = Figure("the fill, microseconds a document", filled / many * 1e6)
        return [built, *commits(lake), *reading(lake), *rare_work(lake), growth(lake)]


if __name__ == "__main__":
    report(measure(*map(int, sys.argv[1:])))
