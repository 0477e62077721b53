"""DuckDB's tokens, nested by their brackets, so that pieces of SQL can be cut out as written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from corrie.sql.tokens import tokens as sql_tokens

_CLOSERS = {"(": ")", "[": "]", "{": "}", "CASE": "END"}
QUERY_STARTS = (
    "SELECT",
    "FROM",
    "WITH",
    "VALUES",
    "TABLE",
    "PIVOT",
    "UNPIVOT",
    "DESCRIBE",
    "SUMMARIZE",
    "SHOW",
)


@dataclass(slots=True)
class Token:
    """One token, or all from a bracket or a CASE to its end.

    `word` is a keyword in upper case, or an operator. It is empty for a name or a constant.
    """

    source: bytes
    start: int
    end: int
    word: str
    inside: list["Token"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end].decode()

    @property
    def name(self) -> str:
        """The identifier that it spells."""
        text = self.text
        return text[1:-1].replace('""', '"') if text.startswith('"') else text

    @property
    def is_subquery(self) -> bool:
        words = [token.word for token in self.inside[:2]] if self.word == "(" else []
        # VALUES can also name a column.
        return words == ["VALUES", "("] or (
            len(words) == 2 and words[0] in QUERY_STARTS and words[0] != "VALUES"
        )


Tokens = Sequence[Token]


def flat(text: str) -> list[Token]:
    """The tokens of any text, without its comments."""
    source = text.encode()
    found: list[Token] = []
    for token in sql_tokens(text):
        # In `trips.end` and `$from`, a keyword is only a name.
        is_keyword = token.kind == "keyword" and not (found and found[-1].word in (".", "$"))
        word = token.text.upper() if is_keyword or token.kind == "operator" else ""
        found.append(Token(source, token.start, token.end, word))
    return found


def nested(text: str) -> list[Token]:
    """The outermost tokens of valid SQL."""
    outermost: list[Token] = []
    opened: list[Token] = []
    previous = ""
    for token in flat(text):
        is_alias, previous = previous == "AS" and token.word.isalpha(), token.word
        if opened and token.word == _CLOSERS[opened[-1].word] and not is_alias:
            opened.pop().end = token.end
            continue
        (opened[-1].inside if opened else outermost).append(token)
        if token.word in _CLOSERS and not is_alias:
            opened.append(token)
    return outermost


def text_of(tokens: Tokens) -> str:
    """The SQL from the first token to the last, as it was written."""
    return tokens[0].source[tokens[0].start : tokens[-1].end].decode() if tokens else ""


def unwrapped(tokens: Tokens) -> Tokens:
    """Without the parentheses that enclose all of them."""
    while len(tokens) == 1 and tokens[0].word == "(":
        tokens = tokens[0].inside
    return tokens


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """The runs of tokens between separators. Empty ones are left out."""
    cuts = [at for at, token in enumerate(tokens) if token.word == separator]
    runs = zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
    return [tokens[start + 1 : end] for start, end in runs if end > start + 1]


def find(tokens: Tokens, *words: str, start: int = 0) -> int:
    """The place of the first of these words, or else the end."""
    for at in range(start, len(tokens)):
        # The FROM of IS DISTINCT FROM starts no clause.
        if tokens[at].word in words and not (at and tokens[at - 1].word == "DISTINCT"):
            return at
    return len(tokens)
