"""The rows that one search may rank: those that the caller may find, and that its filter passes."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field

import cachetools
import numpy as np

from corrie.corpus.index import prefilter
from corrie.corpus.index.prefilter import Prefilter
from corrie.corpus.records.filters import Filter
from corrie.corpus.search import corrections
from corrie.corpus.search.corrections import Corrections, Keys
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.versions.view import View

_MOST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Scope:
    """How many rows, and the Lance filter that passes them."""

    rows: int
    where: str | None


@dataclass
class _Snapshot:
    """What is known of one Lance snapshot. The lock has its searches share the work."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    corrections: Corrections | None = None


_snapshots = cachetools.LRUCache[object, _Snapshot](16)
_scopes = cachetools.LRUCache[object, Scope](_MOST_BYTES, lambda s: 1000 + len(s.where or ""))
_splits = cachetools.LRUCache[object, tuple[Keys, Keys]](
    _MOST_BYTES, lambda split: 1000 + sum(keys.nbytes for keys in split)
)
_lock = threading.Lock()


def scope_of(view: View, filter: Filter) -> Scope:
    """It holds until a document or a right changes."""
    version = view.version
    if version.lance is None and not any(view.counts()):  # else the caller learns why it fails
        return Scope(0, None)
    name = version.database, version.manifest_key, view.epoch, view.principal, filter
    with _lock:
        scope = _scopes.get(name)
    if scope is None:
        allowed = _allowed(view)
        where = prefilter.both(allowed, _matching(view, filter))
        chunks = version.chunks()
        rows = chunks.count(where)
        scope = Scope(rows, where if rows < chunks.count(None) else None)
        with _lock, suppress(ValueError):  # too large to keep
            _scopes[name] = scope
    return scope


def _allowed(view: View) -> Prefilter:
    with _lock:
        known = _snapshots.setdefault(
            (view.version.database, view.version.manifest_key), _Snapshot()
        )
    with known.lock:
        found = known.corrections = corrections.current(view.version, known.corrections, view.epoch)
    return found.prefilter(view.principal)


def _matching(view: View, filter: Filter) -> Prefilter:
    if not filter.tests:
        return Prefilter(None)
    matched, others = map(np.concatenate, zip(*_split(view.version.manifest, filter), strict=True))
    if len(matched) < len(others):
        return Prefilter((), besides=matched.tolist())
    return Prefilter(None, without=others.tolist())


def _split(manifest: Manifest, filter: Filter) -> list[tuple[Keys, Keys]]:
    """After a commit, only the ranges that it wrote are read."""
    with _lock:
        known = {range: _splits.get((range.digest, filter)) for range in manifest.map.ranges}
    lacking = [range for range, split in known.items() if split is None]
    for range, rows in zip(lacking, manifest.map.read(lacking), strict=True):
        split = known[range] = filter.split(rows)
        with _lock:
            _splits[range.digest, filter] = split
    return [split for split in known.values() if split]
