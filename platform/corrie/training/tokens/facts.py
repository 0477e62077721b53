"""What a manifest records of its dataset's tokenizer."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from corrie.errors import CorruptDataError, InvalidInputError
from corrie.training.shards.version import Version

FIELD = "tokens"
"""The one field of a document: its ids, little-endian."""
DEFINITION = "tokenizer.json"


@dataclass(frozen=True)
class TokenFacts:
    """Two are equal if their ids mean the same, so that their rows can share a batch."""

    tokenizer: str = field(compare=False)
    vocabulary: str
    """A hash of the tokens, in order of id."""
    eos_id: int
    dtype: str

    @classmethod
    def of(cls, version: Version) -> Self:
        name, manifest = version.entry.name, version.manifest
        if DEFINITION not in manifest.files:
            raise InvalidInputError(f"{name} holds no tokens. Pack text anew, with --tokenizer.")
        try:
            return cls(**manifest.facts)
        except TypeError as error:
            raise CorruptDataError(f"The manifest of {name} names no tokenizer.") from error

    @property
    def width(self) -> int:
        """The bytes of one token."""
        return np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{self.tokenizer} (vocabulary {self.vocabulary[:8]}, end of text {self.eos_id})"
