"""Reads the Lance table behind a corpus version, and writes the table's next version."""

import functools
import json
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrie.catalog.kind import StoredObject
from corrie.corpus.index.prefilter import Prefilter
from corrie.corpus.index.snapshot import IndexStats, Snapshot
from corrie.corpus.records.documents import LanceLocation
from corrie.errors import CorruptDataError, NotFoundError, UnavailableError
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store

# Below this, scanning the rows beats an index.
_INDEXED_FROM = 256
_ROWS_PER_PARTITION = 4096
_EXHAUSTIVE_BELOW = 20_000
_DELETED_AT_ONCE = 20_000
# A write lists its Lance branch's objects, so it moves to a new branch before those are many.
_WRITES_A_BRANCH = 128
# Lance prunes old versions when it optimises, and commits pin those.
_NEVER = timedelta(days=36500)
# Lance's default moves with its releases, and a replica on an older one must read what we write.
_LANCE_FORMAT = "2.2"
_VERSION_FILE = re.compile(r"/(\w+)\.lance/(?:tree/(\w+)/)?_versions/")


class Tables:
    """Creates, opens and extends the Lance tables under one corpus's prefix."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._uri = store.uri(f"{store.prefix}lance")

    def folder(self, table: str) -> str:
        return f"{self._store.prefix}lance/{table}.lance/"

    def files(self, snapshot: Snapshot, seen: set[str]) -> Iterator[StoredObject]:
        """The objects that were in the snapshot's table, but for those of the lists `seen`."""
        key = snapshot.files
        while key and key not in seen:
            seen.add(key)
            yield StoredObject(key)
            try:
                listed = json.loads(self._store.get(key))
            except (NotFoundError, ValueError) as error:
                raise CorruptDataError(f"{key} is missing or damaged.") from error
            folder, key = self.folder(snapshot.table), listed["earlier"]
            yield from (StoredObject(folder + name, n) for name, n in listed["sizes"].items())

    def location(self, snapshot: Snapshot) -> LanceLocation:
        return LanceLocation(self._uri, snapshot.table, snapshot.branch, snapshot.version)

    def open(self, snapshot: Snapshot) -> "Chunks":
        return self.open_at(self.location(snapshot))

    def open_at(self, location: LanceLocation) -> "Chunks":
        with _errors():
            return _open(self._store.credentials, location)

    def all_versions(self) -> Iterator[LanceLocation]:
        """Every version of every branch of every table, whether or not a commit names it."""
        keys = (found.key for found in self._store.list(f"{self._store.prefix}lance/"))
        for name, branch in {m.groups() for key in keys if (m := _VERSION_FILE.search(key))}:
            with suppress(CorruptDataError), _errors():  # gc was deleting it
                for each in self._database().open_table(name, branch=branch).list_versions():
                    yield LanceLocation(self._uri, name, branch, each["version"])

    def create(self, rows: pa.RecordBatchReader) -> Snapshot:
        """A new table, with all its indices."""
        from lancedb.index import FTS, BTree, IvfSq, LabelList

        with _errors():
            table = self._database().create_table(uuid.uuid4().hex, _numbered(rows, 0))
            count = table.count_rows()
            # The analyser has already done the work, in the same way as for queries.
            verbatim = FTS(
                base_tokenizer="whitespace",
                lower_case=False,
                stem=False,
                remove_stop_words=False,
                ascii_folding=False,
                max_token_length=None,
                memory_limit=256,
            )
            table.create_index("terms", config=verbatim)
            if count >= _INDEXED_FROM:
                table.create_index("revision", config=BTree())
                table.create_index("labels", config=LabelList())
                partitions = max(count // _ROWS_PER_PARTITION, 1)
                table.create_index("vector", config=IvfSq("l2", num_partitions=partitions))
            stats = IndexStats(count, rows=count)
            return self._with_files(Snapshot(table.name, None, table.version, stats))

    def extend(
        self,
        base: Snapshot,
        deleted: Sequence[int],
        added: pa.RecordBatchReader | None,
        *,
        exclusive: bool,
    ) -> Snapshot | None:
        """Change the rows of `base`, whose stats count this write already.

        Only an `exclusive` write may stay on its Lance branch. None unless the count of rows comes
        out right: an append whose reply was lost may be applied twice.
        """
        with _errors():
            table = self._database().open_table(base.table, branch=base.branch)
            new, stats = base, base.wear
            is_long = stats.writes - base.branched > _WRITES_A_BRANCH
            if not exclusive or table.version != base.version or is_long:
                new = replace(base, branch=uuid.uuid4().hex, branched=stats.writes)
                table = table.branches.create(new.branch, base.branch, base.version)
            for start in range(0, len(deleted), _DELETED_AT_ONCE):
                table.delete(Prefilter((), besides=deleted[start : start + _DELETED_AT_ONCE]).sql())
            if added is not None:
                table.add(_numbered(added, stats.writes))
            if table.count_rows() != stats.rows:
                return None
            if stats.maintenance_due() == "refresh":
                merged = {"target_rows_per_fragment": stats.fragment_rows()}
                table.optimize(cleanup_older_than=_NEVER, compaction_options=merged)
                stats = replace(stats, unindexed=0, appends=0, refreshes=stats.refreshes + 1)
            elif (recent := stats.merged_writes()) > 1:
                # An update moves its rows into one file, and unlike `optimize` touches no index.
                table.update(f"write > {stats.writes - recent:d}", values_sql={"write": "write"})
            new = replace(new, version=table.version, wear=stats)
        return self._with_files(new)

    def _with_files(self, snapshot: Snapshot) -> Snapshot:
        """Record the objects that a write has added, for `fsck`. Lance does not tell them."""
        folder = self.folder(snapshot.table)
        own = f"{folder}tree/{snapshot.branch}/" if snapshot.branch else folder
        new = [
            found
            for found in self._store.list(own)
            # Lance overwrites its JSON files, and ours are JSON too.
            if found.modified.timestamp() >= snapshot.listed and not found.key.endswith(".json")
        ]
        sizes = {found.key.removeprefix(folder): found.size for found in new}
        key = f"{folder}_corrie/{uuid.uuid4().hex}.json"
        self._store.put(key, json.dumps({"earlier": snapshot.files, "sizes": sizes}).encode())
        stats, total = snapshot.wear, snapshot.wear.bytes + sum(sizes.values())
        stats = replace(stats, first_bytes=stats.first_bytes or total, bytes=total)
        newest = max((found.modified.timestamp() for found in new), default=snapshot.listed)
        return replace(snapshot, files=key, listed=newest, wear=stats)

    def _database(self) -> Any:
        return _connect(self._store.credentials, self._uri)


class Chunks:
    """Queries one snapshot. Searches return row ids, so that only the best rows are fetched."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def by_terms(self, terms: Sequence[str], where: str | None, limit: int) -> dict[int, float]:
        """BM25 scores."""
        from lancedb.query import MatchQuery

        if not terms:
            return {}
        query = self._table.search(MatchQuery(" ".join(dict.fromkeys(terms)), "terms"))
        return _scores(query, "_score", where, limit)

    def by_vector(
        self, vector: NDArray[np.float32], where: str | None, limit: int, among: int
    ) -> dict[int, float]:
        """Cosines. If `where` passes few rows (`among`), the best can be in any partition."""
        effort = 1.0 if among < _EXHAUSTIVE_BELOW else 0.9
        query = self._table.search(vector, vector_column_name="vector").search_effort(effort)
        distances = _scores(query, "_distance", where, limit)
        return {row: 1 - squared / 2 for row, squared in distances.items()}

    def take(self, rows: Sequence[int], columns: list[str]) -> dict[int, dict[str, Any]]:
        if not rows:
            return {}
        with _errors():
            found = self._table.take_row_ids(list(rows)).select(columns).with_row_id().to_arrow()
        return {row["_rowid"]: row for row in found.to_pylist()}

    def count(self, where: str | None) -> int:
        with _errors():
            return self._table.count_rows(where)

    def owners(self, columns: list[str], where: str | None = None) -> Iterator[dict[str, Any]]:
        """The key and these columns of each revision that has rows. Some may come twice."""
        with _errors():
            query = self._table.search().select(["revision", *columns]).limit(None)
            for batch in (query.where(where) if where else query).to_batches(8192):
                _, firsts = np.unique(batch["revision"].to_numpy(), return_index=True)
                yield from batch.take(firsts).to_pylist()

    def scan(self, revisions: Collection[int], columns: list[str]) -> Iterator[pa.Table]:
        """The rows of some revisions, a batch at a time."""
        if not revisions:
            return
        with _errors():
            query = self._table.search().where(Prefilter((), besides=revisions).sql())
            for batch in query.select(columns).limit(None).to_batches(1024):
                yield pa.Table.from_batches([batch])


def drop_caches() -> None:
    """Let go of the indices and open tables that this process holds in memory."""
    for cached in (_open, _connect_with, _session):
        cached.cache_clear()


def _numbered(rows: pa.RecordBatchReader, write: int) -> pa.RecordBatchReader:
    """Each row says which of the table's writes added it."""
    column = pa.field("write", pa.int64())
    batches = (batch.append_column(column, pa.repeat(write, len(batch))) for batch in rows)
    return pa.RecordBatchReader.from_batches(rows.schema.append(column), batches)


def _scores(query: Any, column: str, where: str | None, limit: int) -> dict[int, float]:
    query = query.select([column]).with_row_id(True).limit(limit)
    with _errors():
        found = (query.where(where, prefilter=True) if where else query).to_arrow()
    return dict(zip(found["_rowid"].to_pylist(), found[column].to_pylist(), strict=True))


@functools.cache
def _session() -> Any:
    """One cache of indices for all tables, which versions of a table mostly share."""
    import lancedb

    return lancedb.Session(index_cache_size_bytes=2**31, metadata_cache_size_bytes=2**28)


def _connect(credentials: Credentials, uri: str) -> Any:
    options = credentials.lance_options() | {
        "client_max_retries": "4",
        "client_retry_timeout": "30",
        "new_table_data_storage_version": _LANCE_FORMAT,
    }
    return _connect_with(uri, **options)


@functools.lru_cache(maxsize=64)
def _connect_with(uri: str, **options: str) -> Any:
    import lancedb

    return lancedb.connect(uri, storage_options=options, session=_session())


@functools.lru_cache(maxsize=64)
def _open(credentials: Credentials, at: LanceLocation) -> Chunks:
    database = _connect(credentials, at.uri)
    return Chunks(database.open_table(at.table, branch=at.branch, version=at.version))


@contextmanager
def _errors() -> Iterator[None]:
    """Lance's messages can quote a filter, so they stay in the cause and out of the reply."""
    try:
        yield
    except (RuntimeError, ValueError, OSError) as error:
        if "not found" in str(error).lower():
            raise CorruptDataError(
                "Part of the corpus's index is missing from the store. Run `corrie fsck`."
            ) from error
        raise UnavailableError(
            "The corpus's index cannot be read or written. Check that the store runs "
            "(`corrie status`) and has room."
        ) from error
