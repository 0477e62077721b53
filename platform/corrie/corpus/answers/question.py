"""A question, checked, with the conversation that led to it."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from corrie.corpus.filters import Filter
from corrie.corpus.query import LONGEST_QUERY, check_text, is_unicode
from corrie.errors import InvalidInputError

MOST_TURNS = 200
LONGEST_HISTORY = 1_000_000

_ASKS_FOR_FACT = re.compile(r"\b(who|whom|whose|what|which|when|where|why|how)\b")
_ASKS_YES_OR_NO = re.compile(
    r"^((?!wh[aiyo]|how)[^,]*, )?"
    r"(am|is|are|was|were|do|does|did|can|could|may|must|shall|should|will|would|has|have)"
    r"(n['’]?t)? (?!.*\b(what|which|whom|how (many|much|long))\b)"
)
_ASKS_HOW_TO = re.compile(
    r"\bhow (to|(do|does|can|could|should|would) (i|we|you|one|someone))\b"
    r"|\bwhat (to do|(do|should|must|can) (i|we|you) do|happens (if|when))\b"
    r"|\b(steps|procedure|process|policy|rules?) (for|to|on|about)\b|\bpolicy\W*$"
)
# Not "World War I", "the US" or "i.e.".
_PERSONAL = re.compile(
    r"\b(?i:my|our|we|"
    r"(do|did|can|could|may|must|shall|should|will|would|am|have|if|when) i)\b(?!\.)"
)


@dataclass(frozen=True)
class Turn:
    """One earlier message of a conversation."""

    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True)
class Question:
    """`history` is oldest first. `filter` narrows the documents, as in a search."""

    text: str
    history: tuple[Turn, ...] = ()
    filter: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_text("question", self.text)
        Filter.parse(self.filter)
        if len(self.history) > MOST_TURNS:
            raise InvalidInputError(f"history has over {MOST_TURNS} turns. Send the last ones.")
        for turn in self.history:
            if turn.role not in ("user", "assistant") or not isinstance(turn.content, str):
                raise InvalidInputError("history takes text, with the role user or assistant.")
            if not is_unicode(turn.content):
                raise InvalidInputError("history is not valid Unicode. Send it as UTF-8.")
        if sum(len(turn.content) for turn in self.history) > LONGEST_HISTORY:
            raise InvalidInputError(
                f"history has over {LONGEST_HISTORY:,} characters. Send the last turns."
            )

    @property
    def in_context(self) -> str | None:
        """For searching: a follow-up such as "and in France?" after the questions before it."""
        earlier = [turn.content for turn in self.history if turn.role == "user"][-2:]
        return " ".join([*earlier, self.text])[-LONGEST_QUERY:] if earlier else None


def wants_phrase(question: str) -> bool:
    """Whether a few words would answer this English question.

    A reader is trained on such questions alone. It finds no answer to "Can I work abroad?",
    "How do I book a trip?" or a few keywords, even in the passage that settles them.
    """
    text = " ".join(question.lower().split())
    return bool(_ASKS_FOR_FACT.search(text)) and not (
        _ASKS_YES_OR_NO.search(text) or _ASKS_HOW_TO.search(text)
    )


def is_personal(question: str) -> bool:
    """Whether an English question is about the asker, as in "Who approves my expenses?"."""
    return bool(_PERSONAL.search(question))
