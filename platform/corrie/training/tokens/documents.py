"""Makes documents of rows and of long texts: tables of `key`, `text` and any other columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corrie.errors import InvalidInputError
from corrie.sources import Skipped

LONGEST = 2**20
"""In characters. One core tokenises a document, and a loader reads it whole to check it."""
CHUNK_BYTES = 2**19
"""The text of one task."""
_TEXT = pa.large_string()


def cut(key: str, pieces: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A text as `KEY`, and if it is long `KEY#2` and so on, cut at a paragraph where possible."""
    text, name, number = "", key, 1
    for piece in pieces:
        text += piece
        start = 0
        while len(text) - start > LONGEST:
            limits = start + LONGEST // 2, start + LONGEST
            ends = (
                at + len(gap) for gap in ("\n\n", "\n", " ") if (at := text.rfind(gap, *limits)) > 0
            )
            end = next(ends, limits[1])
            yield name, text[start:end]
            start, number = end, number + 1
            name = f"{key}#{number}"
        text = text[start:]
    if text:
        yield name, text


def table_of(texts: list[tuple[str, str]]) -> pa.Table:
    columns = (pa.array(column, _TEXT) for column in zip(*texts, strict=True))
    return pa.table([*columns], ["key", "text"])


@dataclass
class RowDocuments:
    """Reads a document from each row. Rows without text are counted in `skipped`.

    Without a key column, a key is a hash of the text. Row numbers would make an append replace
    other documents, and would move documents between splits.
    """

    text: str | None
    key: str | None
    skipped: list[Skipped]
    _seen: list[NDArray[np.uint64]] = field(default_factory=list, init=False)

    def read(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], what: str
    ) -> Iterator[pa.Table]:
        """Refuses a schema without text at once."""
        return self._documents(batches, *self._columns(schema, what), what)

    def _documents(
        self, batches: Iterable[pa.RecordBatch], key: str | None, text: str, what: str
    ) -> Iterator[pa.Table]:
        empty = 0
        for batch in batches:
            others = [name for name in batch.schema.names if name not in (key, text)]
            rows = pa.table(batch).filter(
                pc.binary_length(batch[text].cast(_TEXT)).cast(pa.bool_())
            )
            empty += len(batch) - len(rows)
            texts = rows[text].cast(_TEXT)
            keys = _given(rows[key], key, what) if key else self._hashed(texts)
            # A column that the documents' own would hide gets another name.
            kept = {name + "_" * (name in ("key", "text")): rows[name] for name in others}
            yield from _in_chunks(pa.table({"key": keys, "text": texts, **kept}))
        if empty:
            self.skipped.append(Skipped(what, f"{empty:,} of its rows have no text"))

    def _columns(self, schema: pa.Schema, what: str) -> tuple[str | None, str]:
        names = schema.names
        if len(set(names)) < len(names):
            raise InvalidInputError(f"{what} has two columns of one name. Name each once.")
        key = self.key or ("key" if "key" in names else None)
        text = self.text or next((name for name in names if name.lower() == "text"), "text")
        for option, name in (("--key", key), ("--text", text)):
            if name and name not in names:
                raise InvalidInputError(
                    f"{what} has no column {name!r}, only {', '.join(names)}. Pass {option}."
                )
        kind = schema.field(text).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if kind not in (pa.string(), _TEXT, pa.string_view(), pa.null()):
            raise InvalidInputError(
                f"The column {text} of {what} is {kind}, not text. Make text of it in a query."
            )
        return key, text

    def _hashed(self, texts: pa.ChunkedArray) -> pa.Array:
        """A text that comes again gets `-2`, `-3` and so on. That takes 8 bytes for each text."""
        contents = texts.cast(pa.large_binary()).to_pylist()
        hashes = np.fromiter(map(xxh3_64_intdigest, contents), np.uint64, len(contents))
        order = hashes.argsort(kind="stable")
        ranked, before = hashes[order], np.empty(len(hashes), np.int64)
        before[order] = np.arange(len(ranked)) - ranked.searchsorted(ranked)
        for seen in self._seen:
            before += seen.searchsorted(hashes, "right") - seen.searchsorted(hashes)
        while self._seen and len(self._seen[-1]) <= 2 * len(ranked):  # Keeps the sorted runs few.
            ranked = np.sort(np.concatenate([self._seen.pop(), ranked]), kind="stable")
        self._seen.append(ranked)
        pairs = zip(hashes.tolist(), before.tolist(), strict=True)
        return pa.array(
            [f"{hash:016x}-{n + 1}" if n else f"{hash:016x}" for hash, n in pairs], _TEXT
        )


def _given(column: pa.ChunkedArray, name: str, what: str) -> pa.Array:
    keys = column.to_pylist()
    if None in keys or "" in keys:
        raise InvalidInputError(f"A row of {what} has no {name}. Nothing was packed.")
    return pa.array(map(str, keys), _TEXT)


def _in_chunks(documents: pa.Table) -> Iterator[pa.Table]:
    sizes = pc.binary_length(documents["text"]).to_numpy()
    for at in np.flatnonzero(sizes > LONGEST).tolist():
        for part in cut(documents["key"][at].as_py(), [documents["text"][at].as_py()]):
            key, text = table_of([part]).columns
            yield documents.slice(at, 1).set_column(0, "key", key).set_column(1, "text", text)
    short = sizes <= LONGEST
    documents, starts = documents.filter(short), np.cumsum(sizes[short]) - sizes[short]
    firsts = np.flatnonzero(np.diff(starts // CHUNK_BYTES, prepend=-1)).tolist()
    yield from (documents[low:high] for low, high in pairwise([*firsts, len(documents)]))
