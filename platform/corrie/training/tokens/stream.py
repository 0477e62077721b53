"""A dataset's documents laid end to end, and cut into rows of one length: no I/O."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrie.training.loader.batch_source import coalesce
from corrie.training.loader.order import Ints

# This shapes the blocks, and so the order: see ORDER_VERSION.
_BLOCK_BYTES = 4 * 2**20

Tokens = NDArray[np.unsignedinteger]


class TokenStream:
    """Finds the documents of any rows. A block is the rows that begin in one stretch of a shard.

    A row runs on into the next block or shard, so only the stream's very end is left over.
    """

    def __init__(self, index: pa.Table, dtype: str, length: int) -> None:
        self.dtype, self.length = np.dtype(dtype).newbyteorder("<"), length
        self.shard, self.start, size = (index[c].to_numpy() for c in ("shard", "offset", "length"))
        self.end = self.start + size
        # Where each document begins, in tokens, and where the last one ends.
        self._edges = np.concatenate([[0], np.cumsum(size // self.dtype.itemsize)])
        self.rows, self.remainder = divmod(int(self._edges[-1]), length)
        stretch = self.start // _BLOCK_BYTES
        begins = (np.diff(self.shard, prepend=-1) != 0) | (np.diff(stretch, prepend=-1) != 0)
        first_rows = np.unique(-(-self._edges[:-1][begins] // length))
        self.first_rows = first_rows[first_rows < self.rows]
        self.sizes = np.diff(self.first_rows, append=self.rows)

    def documents(self, rows: range) -> range:
        """Those that have a token in these rows."""
        first = self._edges.searchsorted(rows.start * self.length, "right") - 1
        return range(first, self._edges.searchsorted(rows.stop * self.length))

    def runs(self, documents: range) -> Iterator[range]:
        """The documents in groups that one request reads."""
        shards = self.shard[documents.start : documents.stop]
        cuts = np.flatnonzero(np.diff(shards)) + 1 + documents.start
        for low, high in pairwise([documents.start, *cuts.tolist(), documents.stop]):
            for group in coalesce(self.start[low:high], self.end[low:high]):
                yield range(low + group.start, low + group.stop)

    def tokens_in(self, run: range, content: memoryview) -> Tokens:
        """A run's tokens, without what lies between its documents."""
        tokens = np.frombuffer(content, self.dtype)
        if len(tokens) == self._edges[run.stop] - self._edges[run.start]:
            return tokens
        bounds = np.column_stack([self.start[run.start : run.stop], self.end[run.start : run.stop]])
        stretches = np.diff(bounds.ravel()) // self.dtype.itemsize
        return tokens[np.repeat(np.arange(len(stretches)) % 2 == 0, stretches)]

    def cut(self, rows: range, runs: Sequence[Tokens]) -> Tokens:
        """The rows, from the tokens of all their documents."""
        tokens = runs[0] if len(runs) == 1 else np.concatenate(runs)
        skip = rows.start * self.length - self._edges[self.documents(rows).start]
        return tokens[skip : skip + len(rows) * self.length].reshape(-1, self.length)

    def parts(self, rows: Ints) -> tuple[list[int], list[int]]:
        """The length of each part of a document in these rows, and each row's first part."""
        begins, first = rows * self.length, self._first_documents[rows]
        following = self._first_documents[rows + 1]
        counts = following - first + (self._edges[following] < begins + self.length)
        edges = np.concatenate([[0], counts.cumsum()])
        documents = np.arange(edges[-1]) + np.repeat(first - edges[:-1], counts)
        starts, ends = (
            np.clip(self._edges[documents + n] - np.repeat(begins, counts), 0, self.length)
            for n in (0, 1)
        )
        return (ends - starts).tolist(), edges.tolist()

    @cached_property
    def _first_documents(self) -> Ints:
        """The document in which each row begins, and the one after the last row's end."""
        return self._edges.searchsorted(np.arange(self.rows + 1) * self.length, "right") - 1
