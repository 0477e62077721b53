"""Reads the bytes of a sample's fields, by its row of an index, in bounded memory."""

from collections.abc import Iterator

from xxhash import xxh3_64

from corrie.errors import CorruptDataError, NotFoundError
from corrie.sortedmap import Row
from corrie.training.shards.rows import checked
from corrie.training.shards.version import Version

_SMALL_FIELD_BYTES = 2**15
_BLOCK_BYTES = 2**22


class Contents:
    def __init__(self, version: Version, row: Row) -> None:
        self._store, self._row = version.store, row
        self._shard = version.manifest.shards[row["shard"]].key
        names = [name for name in version.manifest.fields if row[f"size.{name}"] is not None]
        self.sizes: dict[str, int] = {name: row[f"size.{name}"] for name in names}
        """Of the fields that this sample has."""

    def field(self, name: str | None) -> str:
        """That field, or with no name the sample's only one."""
        if name is None and len(self.sizes) == 1:
            return next(iter(self.sizes))
        if name not in self.sizes:
            raise NotFoundError(
                f"Name a field that the sample {self._row['key']} has: {', '.join(self.sizes)}."
            )
        return name

    def heads(self, most: int) -> dict[str, bytes]:
        """The first bytes of each field: in one request, unless that would fetch much more."""
        row = self._row
        starts = {name: row[f"start.{name}"] for name in self.sizes}
        spans = {name: (at, at + min(self.sizes[name], most)) for name, at in starts.items()}
        if row["length"] > _SMALL_FIELD_BYTES * len(spans):
            return {name: bytes(self._read(*span)) for name, span in spans.items()}
        record = checked(self._read(0, row["length"]), row, self._shard)
        return {name: record[start:end] for name, (start, end) in spans.items()}

    def blocks(self, name: str) -> Iterator[memoryview]:
        """A whole field. If the sample is damaged, an error replaces the last block."""
        row, digest, held = self._row, xxh3_64(), None
        start = row[f"start.{name}"]
        end = start + self.sizes[name]
        # The checksum covers all its fields.
        for at in range(0, row["length"], _BLOCK_BYTES):
            digest.update(block := self._read(at, min(at + _BLOCK_BYTES, row["length"])))
            if part := block[max(start - at, 0) : max(end - at, 0)]:
                yield from [held] if held else ()
                held = part
        if digest.intdigest() != row["checksum"]:
            raise CorruptDataError(f"The sample {row['key']} does not match its checksum.")
        yield from [held] if held else ()

    def _read(self, start: int, end: int) -> memoryview:
        if start == end:
            return memoryview(b"")
        offset = self._row["offset"]
        return self._store.get_range(self._shard, offset + start, offset + end)
