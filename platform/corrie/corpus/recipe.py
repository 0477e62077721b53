"""What turns a document's text into searchable rows."""

import hashlib
from dataclasses import astuple, dataclass, replace

from corrie.errors import InvalidInputError

SMALLEST_CHUNK = 16


@dataclass(frozen=True)
class Recipe:
    """How a corpus is chunked, embedded and analysed. Changing it means a rebuild.

    Models are pinned, as `name@revision`. `language` is an ISO 639-1 code, and picks the stemmer
    and the stop words of keyword search. `chunker` and `analyser` are versions of Corrie's own
    rules, so that rows made by different rules never mix.
    """

    embedder: str
    reranker: str | None = None
    language: str = "en"
    chunk_tokens: int = 254
    overlap_tokens: int = 0
    chunker: int = 1
    analyser: int = 1

    def __post_init__(self) -> None:
        if self.chunk_tokens < SMALLEST_CHUNK:
            raise InvalidInputError(
                f"A chunk of {self.chunk_tokens} tokens is too small. Use {SMALLEST_CHUNK} or more."
            )
        if not 0 <= self.overlap_tokens <= self.chunk_tokens // 2:
            raise InvalidInputError(
                f"An overlap of {self.overlap_tokens} tokens does not fit chunks of "
                f"{self.chunk_tokens}. Use 0 to {self.chunk_tokens // 2}."
            )

    def __str__(self) -> str:
        return (
            f"{self.embedder}, language {self.language}, chunks of {self.chunk_tokens} tokens "
            f"overlapping by {self.overlap_tokens}, rules {self.chunker}.{self.analyser}"
        )


def fingerprint(recipe: Recipe) -> str:
    """Equal for recipes that make the same rows. The reranker leaves no mark on them."""
    return hashlib.sha256(repr(astuple(replace(recipe, reranker=None))).encode()).hexdigest()[:16]
