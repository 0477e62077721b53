"""Checksummed local copies of Parquet files, with holes for the columns that nobody has read.

A copy has every block at its own offset. Between the last one and the footer, where no Parquet
reader looks, lies a table of the blocks and their checksums:

    blocks and holes | block table | its length, and the checksum of table and footer | footer
"""

import errno
import os
import struct
import time
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corrie.errors import CorruptDataError
from corrie.storage.store import Store

_BLOCK = np.dtype([("column", "<i8"), ("start", "<i8"), ("end", "<i8"), ("checksum", "<u8")])
_SEAL = struct.Struct("<QQ")
_ANY_COLUMN = -1
"""Stands for the field id of a block that any query may read, such as a Bloom filter."""
_HOLE = 0
"""Stands for the checksum of a block that has not been fetched."""

_TAIL = 256 * 1024
# Moving fewer bytes than this costs less than another request.
_WORTH_SKIPPING = 512 * 1024
_SMALL_FILE = 2 * _WORTH_SKIPPING
_LARGEST_BLOCK = 512 * 1024
_LARGEST_REQUEST = 4 * 1024 * 1024
_REQUESTS_AT_ONCE = 4
_WORTH_A_THREAD = 2 * 1024 * 1024
_SETTLED_SECONDS = 60


@dataclass(frozen=True)
class _Index:
    """A copy's block table, sorted by offset, and the original's footer."""

    blocks: NDArray[Any]
    footer: bytes

    def needed(self, columns: Collection[int] | None) -> NDArray[np.bool_]:
        if columns is None:
            return np.ones(len(self.blocks), bool)
        return np.isin(self.blocks["column"], [_ANY_COLUMN, *columns])

    def held(self) -> NDArray[np.bool_]:
        return self.blocks["checksum"] != _HOLE


def field_id(field: pa.Field) -> int | None:
    found = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if found is None else int(found)


def is_whole(path: Path, url: str) -> bool:
    """Whether there is a copy at `path`, and it has no holes. Its blocks are not checked."""
    index = _read_index(path, url)
    return index is not None and bool(index.held().all())


def is_intact(path: Path, url: str, columns: Collection[int] | None) -> bool:
    """Whether a copy has the columns of these field ids, or all, and they match their checksums."""
    index = _read_index(path, url)
    if index is None or not index.held()[needed := index.needed(columns)].all():
        return False
    blocks = index.blocks[needed]

    def check(part: NDArray[Any]) -> bool:
        return sum(1 for _ in _intact(path, part)) == len(part)

    threads = min(pa.cpu_count(), int((blocks["end"] - blocks["start"]).sum()) // _WORTH_A_THREAD)
    if threads < 2:
        return check(blocks)
    with ThreadPoolExecutor(threads) as pool:
        return all(pool.map(check, np.array_split(blocks, threads)))


def complete(
    store: Store, url: str, size: int, path: Path, columns: Collection[int] | None
) -> None:
    """Put a new copy at `path`, with these columns and all that the one there has.

    Only missing and damaged blocks are fetched.
    """
    key, draft = store.key(url), path.with_name(uuid.uuid4().hex)
    tail: bytes | None = None
    if (index := _read_index(path, url)) is None:
        if path.exists():  # A relation may be waiting to read any of its columns.
            columns = None
        tail = _tail(store, key, size)
        index = _new_index(url, size, tail)
    whole = memoryview(tail) if tail and len(tail) == size else None
    blocks, missing = index.blocks, index.needed(columns) | index.held()
    with draft.open("wb") as copy:
        for number, content in _intact(path, blocks):
            _write(copy.fileno(), content, blocks["start"][number])
            missing[number] = False

        def fetch(numbers: list[int]) -> None:
            first, last = int(blocks["start"][numbers[0]]), int(blocks["end"][numbers].max())
            fetched = whole[first:last] if whole else store.get_range(key, first, last)
            if len(fetched) != last - first:
                raise _damaged(url)
            for number, (_, start, end, _) in zip(numbers, blocks[numbers].tolist(), strict=True):
                content = fetched[start - first : end - first]
                blocks["checksum"][number] = xxh3_64_intdigest(content)
                _write(copy.fileno(), content, start)

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(fetch, _requests(blocks, missing)))
        table = blocks.tobytes()
        copy.seek(size - len(index.footer))
        copy.write(table + _SEAL.pack(len(table), _seal(url, table, index.footer)) + index.footer)
    # DuckDB parses a footer anew for each query while its file looks freshly written.
    os.utime(draft, (time.time(), time.time() - _SETTLED_SECONDS))
    draft.replace(path)


def _seal(url: str, table: bytes, footer: bytes) -> int:
    return xxh3_64_intdigest(url.encode() + table + footer)


def _read_index(path: Path, url: str) -> _Index | None:
    """None if there is no copy, or its block table or footer is damaged."""
    with suppress(OSError, struct.error), path.open("rb") as copy:
        # Seeking to before the start fails, so a damaged length never makes a read too large.
        copy.seek(-8, os.SEEK_END)
        sealed_at = copy.seek(-_footer_length(copy.read()) - _SEAL.size, os.SEEK_END)
        length, seal = _SEAL.unpack(copy.read(_SEAL.size))
        if length <= sealed_at:
            footer = copy.read()
            table = os.pread(copy.fileno(), length, sealed_at - length)
            if _seal(url, table, footer) == seal:
                return _Index(np.frombuffer(table, _BLOCK).copy(), footer)
    return None


def _intact(path: Path, blocks: NDArray[Any]) -> Iterator[tuple[int, bytes]]:
    """The numbers and bytes of the blocks that are in a copy and match their checksums."""
    # Not mapped: an error of the disk would then be a signal that ends the server.
    with suppress(OSError), path.open("rb", buffering=0) as copy:
        for number, (_, start, end, checksum) in enumerate(blocks.tolist()):
            if checksum != _HOLE:
                content = os.pread(copy.fileno(), end - start, start)
                if xxh3_64_intdigest(content) == checksum:
                    yield number, content


def _write(file: int, content: bytes | memoryview, start: int) -> None:
    if os.pwrite(file, content, start) < len(content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _footer_length(tail: bytes) -> int:
    return int.from_bytes(tail[-8:-4], "little") + 8


def _tail(store: Store, key: str, size: int) -> bytes:
    """The end of the stored file, with all of its footer. A small file comes whole."""
    small = size <= _SMALL_FILE
    tail = store.get(key) if small else bytes(store.get_range(key, size - _TAIL, size))
    length = _footer_length(tail)
    if len(tail) != (size if small else _TAIL) or not tail.endswith(b"PAR1") or length > size:
        raise _damaged(store.uri(key))
    return tail if length <= len(tail) else bytes(store.get_range(key, size - length, size))


def _new_index(url: str, size: int, tail: bytes) -> _Index:
    """The index of a copy that is all holes."""
    footer = tail[-_footer_length(tail) :]
    try:
        metadata = pq.read_metadata(pa.BufferReader(footer))
        chunks = [] if size <= _SMALL_FILE else _chunks(metadata)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(url) from error
    spans, position, footer_at = [], 0, size - len(footer)
    for start, end, column in [*sorted(chunks), (footer_at, footer_at, _ANY_COLUMN)]:
        if not 0 <= start <= end <= footer_at:
            raise _damaged(url)
        spans += [(_ANY_COLUMN, position, start), (column, start, end)]
        position = max(position, end)
    blocks = [
        (column, start, min(start + _LARGEST_BLOCK, end), _HOLE)
        for column, first, end in spans
        for start in range(first, end, _LARGEST_BLOCK)
    ]
    return _Index(np.sort(np.array(blocks, _BLOCK), order="start"), footer)


def _chunks(metadata: pq.FileMetaData) -> list[tuple[int, int, int]]:
    """The start and end of each column chunk, and the field id of its top-level column."""
    schema = metadata.schema.to_arrow_schema()
    owners = [field_id(field) for field in schema for _ in range(_leaves(field.type))]
    chunks = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for leaf, owner in enumerate(owners if len(owners) == group.num_columns else ()):
            chunk = group.column(leaf)
            start = min(
                chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset
            )
            if owner is not None and chunk.num_values:
                chunks.append((start, start + chunk.total_compressed_size, owner))
    return chunks


def _leaves(type: pa.DataType) -> int:
    return sum(_leaves(type.field(index).type) for index in range(type.num_fields)) or 1


def _requests(blocks: NDArray[Any], chosen: NDArray[np.bool_]) -> list[list[int]]:
    """The numbers of the chosen blocks, in as few range reads as is worth while."""
    requests: list[list[int]] = []
    first = position = 0
    for number in np.flatnonzero(chosen).tolist():
        _, start, end, _ = blocks[number].item()
        if not requests or start - position >= _WORTH_SKIPPING or end - first > _LARGEST_REQUEST:
            requests.append([])
            first = start
        requests[-1].append(number)
        position = end
    return requests


def _damaged(url: str) -> CorruptDataError:
    return CorruptDataError(f"{url} is not the Parquet file that was committed. Run `corrie fsck`.")
