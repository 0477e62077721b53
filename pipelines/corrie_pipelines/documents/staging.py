"""Turns originals into staged chunks.

Threads or Ray's workers parse and chunk. Those workers embed as well; otherwise the writer does,
in batches that suit a GPU.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from corrie import models
from corrie.connections.connection import Connection
from corrie.corpus.records.documents import Content
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.write.staging import Vectors
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import (
    AccessDeniedError,
    CorrieError,
    InvalidInputError,
    LimitError,
    NotFoundError,
)
from corrie.executors import Cluster, Threads
from corrie.host.spill import SpillDict
from corrie.models import served
from corrie.models.bundle import ModelBundle
from corrie.settings import Settings
from corrie_pipelines.documents.chunking import chunk
from corrie_pipelines.documents.extraction import Extracted
from corrie_pipelines.documents.parsers import Parsers

R = TypeVar("R")

# Faults of one file. Any other, such as a store that is down, ends the run.
_OF_ONE_FILE = (InvalidInputError, LimitError, NotFoundError, AccessDeniedError)
THREADS = Threads(min(os.cpu_count() or 1, 8))


@dataclass(frozen=True)
class Original:
    """A file's bytes, and the path that they were found at."""

    path: str
    hash: str
    data: bytes


@dataclass(frozen=True)
class _Task:
    original: Original
    extracted: Extracted | None
    embedded: Set[str] | None
    """The passages whose vectors the corpus has. None leaves all embedding to the writer."""


@dataclass(frozen=True)
class _Prepared:
    content: Content
    warnings: tuple[str, ...]
    vectors: Vectors = field(default_factory=dict)


class Stager:
    """Parses and chunks files in parallel, and stages them for a commit. `faults` is by hash."""

    def __init__(
        self,
        writer: CorpusWriter,
        parsers: Parsers,
        connection: Connection,
        cluster: Cluster | None,
    ) -> None:
        self._writer, self._parsers, self._cluster = writer, parsers, cluster
        self._executor = cluster or THREADS
        self._models = connection.settings, connection.storage.root
        self._sampled: dict[str, Extracted] = {}
        self.faults: dict[str, CorrieError] = {}
        self.warnings: list[str] = []

    def sample(self, originals: Iterable[Original]) -> list[str]:
        """The texts of a few originals, which `stage` will not extract again."""
        work = partial(_extract, self._parsers)
        for original, found in self._executor.map(work, originals, size=lambda o: len(o.data)):
            if isinstance(found, CorrieError):
                self.faults[original.hash] = found
            else:
                self._sampled[original.hash] = found
        return ["\n".join(block.text for block in e.blocks) for e in self._sampled.values()]

    def stage(
        self,
        originals: Iterable[Original],
        recipe: Recipe,
        done: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Skips what the corpus has, or an interrupted run left staged."""
        model: Callable[[], models.Embedder]
        is_served = recipe.embedder.startswith(served.SCHEME)
        if is_served:  # Workers only count tokens, so they get neither the address nor the key.
            model = partial(models.load_embedder, recipe.embedder, Settings())
        elif self._cluster:
            model = ModelBundle(recipe.embedder, *self._models).open
        else:
            model = partial(models.load_embedder, recipe.embedder, *self._models)
        work = partial(_prepare, self._parsers, model, recipe)
        tasks = self._tasks(originals, done, embed=bool(self._cluster) and not is_served)
        for task, found in self._executor.map(work, tasks, size=lambda t: len(t.original.data)):
            self._keep(task.original, found)
            done(1)

    def _tasks(
        self, originals: Iterable[Original], done: Callable[[int], None], *, embed: bool
    ) -> Iterator[_Task]:
        seen = SpillDict((hash, None) for hash in self.faults)
        for original in originals:
            if original.hash in seen or self._writer.has(original.hash):
                done(1)
                continue
            seen[original.hash] = None
            embedded = self._writer.passages(original.path) if embed else None
            yield _Task(original, self._sampled.pop(original.hash, None), embedded)

    def _keep(self, original: Original, found: _Prepared | CorrieError) -> None:
        if isinstance(found, CorrieError):
            self.faults[original.hash] = found
        else:
            self._writer.stage(original.data, found.content, original.path, found.vectors)
            self.warnings += (f"{original.path}: {warning}" for warning in found.warnings)


def _prepare(
    parsers: Parsers, model: Callable[[], models.Embedder], recipe: Recipe, task: _Task
) -> _Prepared | CorrieError:
    found = task.extracted or _extract(parsers, task.original)
    if isinstance(found, CorrieError):
        return found
    embedder = model()
    sizes = recipe.chunk_tokens, recipe.overlap_tokens
    content = or_fault(chunk, found, embedder, *sizes, recipe.chunker)
    if isinstance(content, CorrieError):
        return content
    if task.embedded is None:
        return _Prepared(content, found.warnings)
    new = {piece.passage for piece in content.chunks} - task.embedded
    # One at a time, which keeps a task to the one core that it was given.
    return _Prepared(content, found.warnings, {p: embedder.embed_passages([p])[0] for p in new})


def _extract(parsers: Parsers, original: Original) -> Extracted | CorrieError:
    return or_fault(parsers.extract, original.data, original.path)


def or_fault(work: Callable[..., R], *arguments: Any) -> R | CorrieError:
    """The result of work on one file, or that file's fault."""
    try:
        return work(*arguments)
    except _OF_ONE_FILE as error:
        return type(error)(str(error))  # a traceback would keep the file's bytes in memory
