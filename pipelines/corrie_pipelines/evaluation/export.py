"""Writes the questions that people asked in vain as a question set, for someone to complete."""

import codecs
import io
import re
from collections.abc import Iterable

import pyarrow as pa

from corrie.corpus.answers.feedback import MissedQuestion
from corrie.sql import database, rendering

# The first three are those of a question set. The others help whoever fills it in.
_COLUMNS = ("question", "document", "answer", "outcome", "corpora", "shown", "comment")
_BLANKS = re.compile(r"[\s\x00-\x1f\ufeff]+")


def as_csv(questions: Iterable[MissedQuestion]) -> bytes:
    """A row for each different question. Nobody has said what is right, so that is left blank."""
    repeats: dict[str, list[MissedQuestion]] = {}
    for each in questions:
        if text := _one_line(each.question or ""):
            repeats.setdefault(text, []).append(each)
    rows = [
        {
            "question": text,
            "outcome": _joined("declined" if each.declined else "unhelpful" for each in asked),
            "corpora": _joined(name for each in asked for name in each.corpora),
            "shown": _joined(path for each in asked for path in each.shown),
            "comment": _joined(each.comment for each in asked if each.comment),
        }
        for text, asked in repeats.items()
    ]
    table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(_COLUMNS, pa.string())))
    out = io.BytesIO()
    out.write(codecs.BOM_UTF8)  # Without it Excel misreads accents.
    with database.open_database(None, {"threads": 1}) as session:
        rendering.write(session.from_arrow(table), out, rendering.Reply("csv", commit=""))
    return out.getvalue()


def _one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def _joined(texts: Iterable[str]) -> str | None:
    return "; ".join(dict.fromkeys(map(_one_line, texts))) or None
