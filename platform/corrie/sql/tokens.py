"""SQL text as DuckDB's tokens, with their places in bytes, as its parser counts them."""

import re
from dataclasses import dataclass
from itertools import pairwise

import duckdb

# The parser takes these for spaces, and then counts each as one byte. The tokenizer does neither.
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")


@dataclass(frozen=True)
class Token:
    start: int
    text: str
    kind: str
    """As DuckDB calls it, such as "keyword" or "operator"."""

    @property
    def end(self) -> int:
        return self.start + len(self.text.encode())

    @property
    def name(self) -> str:
        """The identifier that it spells, in lower case."""
        return self.text.strip("\"'").lower()


def tokens(text: str) -> list[Token]:
    """All but the comments."""
    pieces = _pieces(text)
    return [Token(at, piece.rstrip(), kind) for at, kind, piece in pieces if kind != "comment"]


def with_plain_spaces(text: str) -> str:
    """The same statement, in which the parser's places and the tokenizer's agree."""
    if not _ODD_SPACES.search(text):
        return text
    return "".join(
        piece if kind == "string_const" or piece.startswith('"') else _ODD_SPACES.sub(" ", piece)
        for _, kind, piece in _pieces(text)
    )


def _pieces(text: str) -> list[tuple[int, str, str]]:
    encoded = text.encode()
    starts = [(at, kind.name) for at, kind in duckdb.tokenize(text)]
    spans = pairwise([*starts, (len(encoded), "")])
    return [(at, kind, encoded[at:end].decode()) for (at, kind), (end, _) in spans]
