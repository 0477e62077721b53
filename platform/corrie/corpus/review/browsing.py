"""Lists a corpus by folder. A range is read only if the caller sees a part of it on the page."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrie.access import policy
from corrie.corpus.records.documents import Document
from corrie.corpus.versions import counts
from corrie.corpus.versions.counts import Count
from corrie.corpus.versions.view import View
from corrie.corpus.write import senders
from corrie.host.paging import first_page

_MOST_READERS = 50
_ACCENTS = "[\u0300-\u036f]"
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Scope:
    """The documents below `folder` that have each word of `filter` in a path, title or reader."""

    folder: str = ""
    filter: str = ""
    pending: bool = False

    @property
    def prefix(self) -> str:
        return self.folder and f"{self.folder.removesuffix('/')}/"

    def entry_of(self, path: str) -> str:
        """The subfolder that has it, or itself. A narrowed listing has documents of any depth."""
        if self.filter.strip() or self.pending:
            return path
        return path[: path.find("/", len(self.prefix)) + 1 or None]


@dataclass(frozen=True)
class Folder:
    """What the caller may read below a path.

    `allow` are the readers that all of it has, and `allow_some` the first 50 that a part has.
    `pending_allow` and `pending_allow_some` are the same for the pending documents alone.
    """

    path: str
    documents: int
    pending: int
    allow: tuple[str, ...]
    allow_some: tuple[str, ...]
    pending_allow: tuple[str, ...]
    pending_allow_some: tuple[str, ...]

    @classmethod
    def of(cls, path: str, found: Iterable[Count]) -> "Folder":
        found = list(found)
        pending = [count for count in found if count.is_pending]
        return cls(
            path,
            sum(count.documents for count in found),
            sum(count.documents for count in pending),
            *_readers(found),
            *_readers(pending),
        )


def _readers(found: list[Count]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of all, and those of only some."""
    lists = {count.allow for count in found}
    times = Counter(reader for readers in lists for reader in readers)
    return (
        tuple(sorted(reader for reader, n in times.items() if n == len(lists))),
        tuple(sorted(reader for reader, n in times.items() if n < len(lists))[:_MOST_READERS]),
    )


@dataclass(frozen=True)
class ListedDocument(Document):
    """A document and, while its content is pending, who sent that."""

    sent_by: str | None = None
    sent_at: datetime | None = None


@dataclass(frozen=True)
class FolderPage:
    """`total` covers all pages. `next` is the `after` of the next page, if there is one.

    `epoch` counts the changes of the corpus's readers and approvals. Only admins are told it.
    """

    total: Folder
    folders: list[Folder]
    documents: list[ListedDocument]
    commit: str
    next: str | None
    epoch: int | None


def page(view: View, scope: Scope, limit: int, after: str = "") -> FolderPage:
    grouped = groupby(_counted(view, scope, scope.entry_of, after), itemgetter(0))
    summed = (Folder.of(path, map(itemgetter(1), found)) for path, found in grouped)
    entries, last = first_page(list(islice(summed, limit + 1)), limit, lambda entry: entry.path)
    everything = map(itemgetter(1), _counted(view, scope, lambda _: ""))
    return FolderPage(
        Folder.of(scope.prefix, everything),
        [entry for entry in entries if entry.path.endswith("/")],
        _listed(view, [entry.path for entry in entries if not entry.path.endswith("/")]),
        view.commit,
        last,
        view.epoch if policy.may(view.principal, "change readers") else None,
    )


def paths(view: View, scope: Scope) -> Iterator[str]:
    return map(itemgetter(0), _counted(view, scope, str))


def _listed(view: View, paths: list[str]) -> list[ListedDocument]:
    found = view.visible(view.version.manifest.get(paths).values())
    waiting = {each.record.id: each.revisions[-1].hash for each in found if not each.approval}
    sent = senders.of(view.version.database, waiting)
    return [ListedDocument(**vars(e.document()), **sent.get(e.record.id, {})) for e in found]


def _counted(
    view: View, scope: Scope, entry_of: Callable[[str], str], after: str = ""
) -> Iterator[tuple[str, Count]]:
    """The scope's documents in order, counted by entry. Chunks are not counted."""
    manifest, prefix, words = view.version.manifest, scope.prefix, scope.filter.split()
    start = after + _LAST_CHARACTER if after.endswith("/") else after
    ranges = manifest.map.overlapping(prefix, start)
    for range, tally in counts.tallies(manifest, view.epoch, ranges):
        seen = {
            group: count
            for group, count in enumerate(tally.seen_by(view.principal))
            if count and (count.is_pending or not scope.pending)
        }
        if not seen:
            continue
        is_inside = range.first.startswith(prefix) and range.last.startswith(prefix)
        if is_inside and not words and (entry := entry_of(range.first)) == entry_of(range.last):
            found = [(entry, count) for count in seen.values()]
        else:
            (rows,), groups = manifest.map.read([range]), np.asarray(tally.groups)
            chosen = np.isin(groups, list(seen)) & _mask(pc.starts_with(rows["path"], prefix))
            if words:
                chosen &= _having(words, rows, groups, seen)
            entries = map(entry_of, rows["path"].filter(chosen).to_pylist())
            times = Counter(zip(entries, groups[chosen].tolist(), strict=True))
            found = [(e, seen[group]._replace(documents=n)) for (e, group), n in times.items()]
        yield from (each for each in found if not after or each[0] > after)


def _having(
    words: list[str], rows: pa.Table, groups: NDArray[np.uint32], seen: dict[int, Count]
) -> NDArray[np.bool_]:
    """Only the title and the readers that the caller is shown count, or a filter would leak."""
    shown = [seen.get(group) for group in range(groups.max() + 1)]
    revisions = rows["revisions"].combine_chunks()
    newest = np.array([count.revision if count else 0 for count in shown])[groups]
    titles = revisions.values.field("title").take(revisions.offsets.to_numpy()[:-1] + newest)
    readers = pa.array([" ".join(count.allow) if count else "" for count in shown]).take(groups)
    texts = _folded(pc.binary_join_element_wise(rows["path"], titles, readers, " "))
    wanted = _folded(pa.array(words)).to_pylist()
    return np.all([_mask(pc.match_substring(texts, word)) for word in wanted], axis=0)


def _folded(texts: pa.Array) -> pa.Array:
    """Without case and accents, which a Mac stores apart from their letters, and people omit."""
    return pc.utf8_lower(pc.replace_substring_regex(pc.utf8_normalize(texts, "NFD"), _ACCENTS, ""))


def _mask(found: pa.Array) -> NDArray[np.bool_]:
    return found.to_numpy(zero_copy_only=False)
