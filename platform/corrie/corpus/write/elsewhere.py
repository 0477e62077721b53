"""Finds where else in the lake the text of erased documents may lie."""

import glob
import re
import shlex
from collections.abc import Collection, Iterator

from corrie.catalog.commits import derivations, retention
from corrie.catalog.kind import kind_of
from corrie.connections.connection import Connection
from corrie.corpus.records.record import Record
from corrie.errors import CorrieError
from corrie.sources.lake import SCHEME, LakeUrl

_FILES = "files"
_CONTAINERS_HASH = re.compile(r"\d+:([0-9a-f]{64}):")  # in the stamp of a member


def notes(connection: Connection, corpus: str, records: Collection[Record]) -> list[str]:
    """The raw files that these forms of documents came from or equal, and what was made of them."""
    with connection.database.read() as sql:
        kept = retention.entries(sql, retention.kept(sql))
    hashes = {revision.hash for record in records for revision in record.revisions}
    stamps = (_CONTAINERS_HASH.match(record.stamp) for record in records if record.containers)
    hashes.update(found[1] for found in stamps if found)
    graph, found = derivations.Graph(connection.database), []
    reads = graph.reading([corpus])
    for id, name in sorted({(entry.id, entry.name) for entry in kept if entry.kind == _FILES}):
        versions, synced = [e for e in kept if e.id == id], set(_synced_from(name, records))
        try:
            paths = sorted(kind_of(connection, _FILES).holding(versions, hashes, synced))
        except CorrieError as error:  # the erasure is done, and must say so
            found.append(f"the files {name}, which could not be searched: {error}")
            continue
        found += (f"the raw file {name}/{path}: `{_erasing(name, path)}`" for path in paths)
        reads += graph.reading_files(id, paths)
    if made := graph.holders(reads, (entry for entry in kept if entry.id != corpus)):
        found.append(f"what was made from the corpus or from those files: {', '.join(made)}")
    return found


def _synced_from(name: str, records: Collection[Record]) -> Iterator[str]:
    """Other versions of those files may hold the text too, under hashes that no sync has seen."""
    for record in records:
        if record.source.startswith(f"{SCHEME}{name}/"):
            yield record.source.removeprefix(str(LakeUrl(name, None, ""))) + record.names[0]


def _erasing(name: str, path: str) -> str:
    literal = glob.escape(path) if "*" in path or "?" in path or "[[]" in path else path
    end_of_options = ["--"] if path.startswith("-") else []
    return shlex.join(["corrie", "files", "rm", "--erase", name, *end_of_options, literal])
