"""`Sequences`: a dataset of tokens, or a view of it, as rows of one length."""

from typing import Protocol, Unpack

import pyarrow as pa

from corrie.catalog.model import SHORT_ID
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.training.loader.loader import Loader
from corrie.training.loader.options import LoaderOptions, whole_number
from corrie.training.shards.version import Version
from corrie.training.tokens.batches import TokenBatches
from corrie.training.tokens.facts import TokenFacts
from corrie.training.tokens.stream import TokenStream


class _Dataset(Protocol):
    name: str
    commit: str
    _connection: Connection
    _version: Version

    @property
    def _index(self) -> pa.Table: ...

    @property
    def _described(self) -> tuple[str, str]: ...

    def _at(self, commit: str) -> "_Dataset": ...


class Sequences:
    """Documents laid end to end, and cut into rows. Get them from `Dataset.sequences`.

    Its `len` is the number of rows.
    """

    def __init__(self, dataset: _Dataset, length: int, labels: bool) -> None:
        self.name, self.commit = dataset.name, dataset.commit
        self.length = whole_number("length", length, 1)
        self._dataset, self._connection, self._labels = dataset, dataset._connection, labels
        dtype = TokenFacts.of(dataset._version).dtype
        self._stream = TokenStream(dataset._index, dtype, self.length)
        if not len(self):
            raise InvalidInputError(
                f"This part of {self.name} has {self.tokens:,} tokens, which fill no row of "
                f"{length:,}. Take shorter rows, or more documents."
            )

    def __len__(self) -> int:
        return self._stream.rows

    def __repr__(self) -> str:
        return (
            f"<Sequences of {self.name}: {len(self):,} rows of {self.length:,} tokens and "
            f"{self.remainder:,} left over, at {self.commit[:SHORT_ID]}>"
        )

    @property
    def tokens(self) -> int:
        """The tokens of all the documents, with the one that ends each."""
        return len(self) * self.length + self.remainder

    @property
    def remainder(self) -> int:
        """The last tokens, which fill no row. An epoch has all the others once."""
        return self._stream.remainder

    def loader(self, batch_size: int, **options: Unpack[LoaderOptions]) -> Loader:
        """Shuffled batches of `input_ids` and `position_ids`, each `[batch_size, length]`.

        Positions are 0 where a row or a document begins. `corrie.Loader` lists the options.
        """
        return Loader(self._connection, self._source(self.commit), batch_size, **options)

    def _source(self, commit: str) -> TokenBatches:
        if commit != self.commit:
            earlier = Sequences(self._dataset._at(commit), self.length, self._labels)
            return earlier._source(earlier.commit)
        version, index = self._dataset._version, self._dataset._index
        source = TokenBatches(version, commit, index, self._stream, self._labels, self._source)
        source.split, source.filter = self._dataset._described
        return source
