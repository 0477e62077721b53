"""A dataset's documents laid end to end, and cut into rows of one length: no I/O."""

from collections.abc import Iterator, Sequence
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

    def positions(self, rows: Ints) -> Tokens:
        """Each token's position, which is 0 at the start of a row and of a document."""
        length, begins = self.length, rows * self.length
        first = self._edges.searchsorted(begins, "right") - 1
        counts = self._edges.searchsorted(begins + length) - first
        # One entry for each part of a document in a row.
        documents = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
        starts, ends = (
            np.clip(self._edges[documents + n] - np.repeat(begins, counts), 0, length)
            for n in (0, 1)
        )
        columns = np.arange(length, dtype=np.min_scalar_type(length - 1))
        begun = np.repeat(columns[starts], ends - starts).reshape(-1, length)
        return np.subtract(columns, begun, out=begun)
