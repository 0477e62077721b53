"""`Samples`: one dataset at one commit, read a page or a sample at a time for a server's caller."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from corrie.catalog.auth.rights import Access
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, LimitError, NotFoundError
from corrie.executors import Threads
from corrie.host.paging import first_page
from corrie.host.wording import counted
from corrie.sortedmap import Row
from corrie.sql import check_expression
from corrie.sql.worker_pool import Worker, borrow_worker
from corrie.training.browse import decoders
from corrie.training.browse.contents import Contents
from corrie.training.browse.previews import Preview, preview
from corrie.training.pack import editing
from corrie.training.pack.packing import PackResult
from corrie.training.shards import attributes, relation
from corrie.training.shards.manifest import KIND, LabelType
from corrie.training.shards.rows import number_text
from corrie.training.shards.version import Version
from corrie.training.tokens.facts import DEFINITION, FIELD, TokenFacts
from corrie.training.tokens.tokenizer import PinnedTokenizer

_HEAD_IN_A_PAGE = 1024
_HEAD_ALONE = 2**15
_MOST_IMAGE_BYTES = 64 * 2**20
_DECODING_SECONDS = 15
_AT_ONCE = Threads(8)


@dataclass(frozen=True)
class DatasetSummary:
    """`attributes` has the type of each. `writable` is whether the caller's rights allow edits."""

    name: str
    commit: str
    samples: int
    bytes: int
    fields: tuple[str, ...]
    label_type: LabelType
    classes: tuple[str, ...]
    attributes: dict[str, str]
    tokenizer: str | None
    tokens: int | None
    writable: bool


@dataclass(frozen=True)
class Sample:
    """Its label, which is a class's name or a number, and its attributes are given as text."""

    key: str
    label: str | None
    attributes: attributes.Values
    fields: list[Preview]


@dataclass(frozen=True)
class SamplePage:
    """`next` is the `after` of the next page, if there is one. Ask for that at `commit`."""

    samples: list[Sample]
    commit: str
    next: str | None


class Samples:
    """Unlike a `Dataset`, it never holds the whole list of samples."""

    def __init__(self, checkout: Checkout, name: str) -> None:
        state, self._connection = checkout.state(), checkout.connection
        self.commit, self._entry = state.commit, state.require(KIND, name)
        self._version = Version(self._connection.storage.reader(self._entry), self._entry)
        self._manifest = self._version.manifest
        has_tokens = DEFINITION in self._manifest.files
        self._tokens = TokenFacts.of(self._version) if has_tokens else None

    def summary(self) -> DatasetSummary:
        entry, manifest, tokens = self._entry, self._manifest, self._tokens
        with self._connection.database.read() as sql:
            access = Access.load(sql, self._connection.principal, [entry.id])
        return DatasetSummary(
            name=entry.name,
            commit=self.commit,
            samples=manifest.samples,
            bytes=manifest.bytes,
            fields=manifest.fields,
            label_type=self._version.label_type,
            classes=manifest.classes,
            attributes=manifest.attributes,
            tokenizer=tokens.tokenizer if tokens else None,
            tokens=manifest.bytes // tokens.width if tokens else None,
            writable=access.may(entry, "write"),
        )

    def page(self, where: str, limit: int, after: str) -> SamplePage:
        """In order of key, the samples past `after` that meet an SQL condition, if there is one."""
        found = list(islice(self._rows(where, after, limit + 1), limit + 1))
        rows, last = first_page(found, limit, lambda row: row["key"])
        return SamplePage(self._described(rows, _HEAD_IN_A_PAGE), self.commit, last)

    def sample(self, key: str) -> Sample:
        return self._described([self._row(key)], _HEAD_ALONE)[0]

    def content(self, key: str, field: str | None) -> tuple[int, Iterator[memoryview]]:
        """A field's size, and its bytes."""
        contents = Contents(self._version, self._row(key))
        name = contents.field(field)
        return contents.sizes[name], contents.blocks(name)

    def thumbnail(self, key: str, field: str | None, side: int) -> tuple[bytes, str]:
        """A field's image, drawn anew to fit a square, and the media type of that."""
        size, blocks = self.content(key, field)
        if size > _MOST_IMAGE_BYTES:
            raise LimitError(f"The image is too large to show: over {_MOST_IMAGE_BYTES >> 20} MiB.")
        with self._worker() as worker:  # Taken first, so that few images are in memory at once.
            return worker.call(decoders.thumbnail, b"".join(blocks), side)

    def _row(self, key: str) -> Row:
        for row in self._version.index_of([key]).to_pylist():
            return row
        raise NotFoundError(f"Dataset {self._entry.name} has no sample {key!r}.")

    def _rows(self, where: str, after: str, most: int) -> Iterator[Row]:
        if where.strip() and not check_expression(where).row_wise:
            raise InvalidInputError(
                "A filter must depend on each sample alone: no subquery, aggregate or random()."
            )
        seconds, started = self._connection.settings.sql_seconds, time.monotonic()
        for index in self._version.indexes(after):
            if time.monotonic() > started + seconds:
                raise LimitError(f"The filter ran past the server's limit of {seconds} s.")
            yield from self._meeting(index, where)[:most].to_pylist()

    def _meeting(self, index: pa.Table, where: str) -> pa.Table:
        if not where.strip():
            return index
        return index.filter(relation.meets(self._connection, self._version, index, where))

    def _described(self, rows: list[Row], most: int) -> list[Sample]:
        contents = [Contents(self._version, row) for row in rows]
        read = list(_AT_ONCE.map(lambda each: each.heads(most), contents, ordered=True))
        fields = [
            [preview(name, each.sizes[name], head) for name, head in heads.items()]
            for each, heads in read
        ]
        if self._tokens and rows:
            texts = self._decoded([heads[FIELD] for _, heads in read], self._tokens)
            for previews, text in zip(fields, texts, strict=True):
                size = previews[0].size
                count = counted(size // self._tokens.width, "token")
                previews[0] = Preview(FIELD, size, "tokens", "bin", count, text, size > most)
        return [
            Sample(row["key"], self._label(row), attributes.decode(row["attributes"]), previews)
            for row, previews in zip(rows, fields, strict=True)
        ]

    def _decoded(self, documents: list[bytes], tokens: TokenFacts) -> list[str]:
        dtype = np.dtype(tokens.dtype).newbyteorder("<")
        ids = [np.frombuffer(document, dtype).tolist() for document in documents]
        with self._worker() as worker:
            return worker.call(decoders.texts, PinnedTokenizer.of(self._version).definition, ids)

    def _label(self, row: Row) -> str | None:
        if classes := self._manifest.classes:
            return classes[row["label"]]
        return None if self._version.label_type == "none" else number_text(row["label"])

    @contextmanager
    def _worker(self) -> Iterator[Worker]:
        with borrow_worker(self._connection) as worker:
            worker.seconds_left = min(worker.seconds_left, _DECODING_SECONDS)
            try:
                yield worker
            except LimitError as error:
                if worker.alive:
                    raise
                raise LimitError("Showing this takes too much time or memory.") from error


def relabel(
    checkout: Checkout, name: str, labels: Mapping[str, str | float], message: str | None
) -> PackResult:
    """As `Branch.relabel`, by whole keys alone: a removed sample's key must not find its like."""
    checkout.require_writable()
    entry = checkout.state().require(KIND, name)
    found = Version(checkout.connection.storage.reader(entry), entry).get(labels)
    for key, label in labels.items():
        if key not in found:
            raise NotFoundError(f"Dataset {name} has no sample {key!r}. Nothing was changed.")
        if not str(label).strip():
            raise InvalidInputError(f"The label of {key!r} is empty. Nothing was changed.")
    return editing.relabel(checkout.deriving(), name, labels, message=message)
