"""Turns originals into staged chunks: parsers run ahead, while one thread chunks and embeds."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

from corrie.connection import Connection
from corrie.corpus import models
from corrie.corpus.recipe import Recipe
from corrie.corpus.writer import CorpusWriter
from corrie.errors import (
    AccessDeniedError,
    CorrieError,
    InvalidInputError,
    LimitError,
    NotFoundError,
)
from corrie_pipelines.documents.chunking import chunk
from corrie_pipelines.documents.extraction import Extracted
from corrie_pipelines.documents.parsers import Parsers

T = TypeVar("T")
R = TypeVar("R")

# Faults of one file. Any other, such as a store that is down, ends the run.
_OF_ONE_FILE = (InvalidInputError, LimitError, NotFoundError, AccessDeniedError)
_WIDTH = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class Original:
    """A file's bytes, and the path that they were found at."""

    path: str
    hash: str
    data: bytes


def ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R | CorrieError]]:
    """Each item with its result or its fault, as they finish. Only a few are held at a time."""
    running: dict[Future[R], T] = {}

    def finished() -> Iterator[tuple[T, R | CorrieError]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            error = future.exception()
            yield running.pop(future), error if isinstance(error, _OF_ONE_FILE) else future.result()

    threads = ThreadPoolExecutor(_WIDTH, thread_name_prefix="corrie-documents")
    try:
        for item in items:
            running[threads.submit(work, item)] = item
            if len(running) > _WIDTH:
                yield from finished()
        while running:
            yield from finished()
    finally:
        # Waiting here would hold up the closing of the parsers that the threads wait for.
        threads.shutdown(wait=False, cancel_futures=True)


class Stager:
    """Stages originals with one writer, and remembers which could not be read, by hash."""

    def __init__(self, writer: CorpusWriter, parsers: Parsers, connection: Connection) -> None:
        self._writer, self._parsers = writer, parsers
        self._model_dir, self._store = connection.settings.model_dir, connection.storage.root
        self._sampled: dict[str, Extracted] = {}
        self.faults: dict[str, CorrieError] = {}
        self.warnings: list[str] = []

    def sample(self, originals: Iterable[Original]) -> list[str]:
        """The texts of a few originals, which `stage` will not extract again."""
        for original, found in ahead(self._extract, originals):
            if isinstance(found, CorrieError):
                self.faults[original.hash] = found
            else:
                self._sampled[original.hash] = found
        return ["\n".join(block.text for block in e.blocks) for e in self._sampled.values()]

    def stage(
        self, originals: Iterable[Original], recipe: Recipe, done: Callable[[int], None]
    ) -> None:
        """Skips what the corpus has, or an interrupted run left staged."""
        for original, found in ahead(self._extract, self._lacking(originals, done)):
            if isinstance(found, CorrieError):
                self.faults[original.hash] = found
            else:
                embedder = models.load_embedder(recipe.embedder, self._model_dir, self._store)
                content = chunk(found, embedder, recipe.chunk_tokens, recipe.overlap_tokens)
                self._writer.stage(original.data, content, original.path or None)
                self.warnings += (f"{original.path}: {warning}" for warning in found.warnings)
            done(1)

    def _lacking(
        self, originals: Iterable[Original], done: Callable[[int], None]
    ) -> Iterator[Original]:
        seen = set(self.faults)
        for original in originals:
            if original.hash in seen or self._writer.has(original.hash):
                done(1)
            else:
                seen.add(original.hash)
                yield original

    def _extract(self, original: Original) -> Extracted:
        found = self._sampled.pop(original.hash, None)
        return found or self._parsers.extract(original.data, original.path)
