"""Two real handbooks, their questions as employees type them, and what counts as right."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from unicodedata import normalize

from harness import DATA

FOLDER = DATA / "handbooks"
BOOKS = ("tts", "eig")
LONGEST_REPLY = 1200


@dataclass(frozen=True)
class Asked:
    book: str
    question: str
    kind: str
    phrases: Sequence[str] = ()
    history: Sequence[dict[str, str]] = ()
    new_subject: bool = False

    def is_answered_by(self, reply: str) -> bool:
        return len(reply) <= LONGEST_REPLY and any(_bare(p) in _bare(reply) for p in self.phrases)


def published(book: str) -> list[Asked]:
    """The questions that come with the handbook. Even-numbered ones are for tuning."""
    return _read(book, FOLDER / f"{book}.jsonl")


def tuning(book: str) -> list[Asked]:
    return published(book)[0::2] + _added(book, "tuning")


def held_out(book: str) -> list[Asked]:
    return published(book)[1::2] + _added(book, "held-out")


def _added(book: str, part: str) -> list[Asked]:
    return _read(book, Path(__file__).with_name("questions") / f"{book}-{part}.jsonl")


def _read(book: str, file: Path) -> list[Asked]:
    names = {field.name for field in fields(Asked)}
    rows = map(json.loads, file.read_text().splitlines())
    return [Asked(book, **{k: v for k, v in row.items() if k in names and v}) for row in rows]


def _bare(text: str) -> str:
    return re.sub(r"[\s*_`]", "", normalize("NFKC", text).casefold())
