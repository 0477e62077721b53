"""The public `sync`, `watch` and `rebuild`, on a direct or a remote connection."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from corrie.access.principal import check_identities
from corrie.branch import Branch
from corrie.connections.checkout import Checkout
from corrie.corpus.records.documents import Metadata
from corrie.errors import InvalidInputError
from corrie.executors import Cluster
from corrie.host.progress import notice
from corrie.models.weights import stored
from corrie.ref import checkout_of
from corrie.sources import Source
from corrie.sources.lake import SCHEME
from corrie_pipelines.documents import pipeline, rebuilding, remote, watching
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.listing import open_for_sync
from corrie_pipelines.documents.outcome import SyncResult
from corrie_pipelines.documents.rebuilding import RebuildResult
from corrie_pipelines.documents.recipes import RecipeOverrides

Location = str | os.PathLike[str]


def sync(
    branch: Branch,
    corpus: str,
    source: Location,
    *,
    query: bool = False,
    allow: Sequence[str] = (),
    approve: bool = False,
    posix: bool = False,
    dry_run: bool = False,
    allow_empty: bool = False,
    allow_removal: bool = False,
    source_name: str | None = None,
    moved_from: str | None = None,
    metadata: Metadata | None = None,
    ocr_language: str | None = None,
    model: str | None = None,
    reranker: str | None = None,
    language: str | None = None,
    chunk_tokens: int | None = None,
    overlap_tokens: int | None = None,
    limits: Limits | None = None,
    ray: str | None = None,
    notify: Callable[[str], None] = notice,
) -> SyncResult:
    """Make a corpus hold what a folder, a bucket, a repository, a site or a drive holds.

    It is one commit. A file that cannot be read fails alone, and is in the result's `failed`.

    query: `source` is SQL, whose rows are the documents. It gives `path` and `text`.
    allow: readers of the files that no `.acl` file or object tag covers.
    approve: make the content searchable at once. It takes an admin.
    posix: take readers from each file's owner, group and mode.
    dry_run: report the changes, and make none.
    allow_empty: let a source that has no files left remove all its documents.
    allow_removal: let a repository, a site or a drive remove most of its documents.
    source_name: what tells this source from others; by default its absolute path or URL.
    moved_from: the path or name that this source had before. It takes over those documents.
    metadata: fields for search filters, set on every document of the source.
    ocr_language: tesseract's, such as `deu` or `eng+jpn`; by default it is detected.
    model, language, chunk_tokens, overlap_tokens: the recipe of a new corpus. `model` is
        `english`, `multilingual`, `fast`, a sentence-transformers model's name or folder, or
        `endpoint:MODEL`.
    reranker: in place of the preset's, named as `model` is. Changing it embeds nothing.
    limits: what one document may cost. Like `ray`, it takes direct access to the lake.
    ray: the address of a Ray cluster, whose workers then parse, chunk and embed.
    notify: gets each warning; by default it goes to stderr.
    """
    checkout = _checkout(branch).deriving()
    if posix and allow:
        raise InvalidInputError("POSIX modes name every file's readers. Leave out --allow.")
    options = pipeline.Options(
        allow=check_identities(allow or ()),
        approve=approve,
        dry_run=dry_run,
        allow_empty=allow_empty,
        allow_removal=allow_removal,
        metadata=metadata,
        ocr_language=ocr_language,
        wishes=RecipeOverrides(model, language, chunk_tokens, overlap_tokens, reranker),
        moved_from=moved_from,
    )
    cluster = _cluster(checkout, ray, limits)
    files = _open(checkout, source, query=query, posix=posix)
    files.name = source_name or files.name
    if checkout.connection.is_remote and str(source).startswith(SCHEME):
        result = remote.sync_landed(checkout, corpus, str(source), files.name, options)
    elif checkout.connection.is_remote:
        result = remote.sync(checkout, corpus, files, options)
    else:
        result = pipeline.Sync(checkout, corpus, files, options, limits or Limits(), cluster).run()
    for line in (*result.notes, *(f"Warning: {warning}" for warning in result.warnings)):
        notify(line)
    return result


def watch(branch: Branch, corpus: str, source: Location, **options: Any) -> Iterator[SyncResult]:
    """Sync now and whenever the source changes, and yield the results. `options` are `sync`'s."""
    files = _open(_checkout(branch), source, query=options.get("query", False))
    options.setdefault("notify", functools.cache(notice))  # each warning once
    return watching.repeat(files, lambda: sync(branch, corpus, source, **options))


def rebuild(
    branch: Branch,
    corpus: str,
    *,
    model: str | None = None,
    reranker: str | None = None,
    language: str | None = None,
    chunk_tokens: int | None = None,
    overlap_tokens: int | None = None,
    ocr_language: str | None = None,
    limits: Limits | None = None,
    ray: str | None = None,
) -> RebuildResult:
    """Extract, chunk and embed a corpus again from its originals, with parts of its recipe changed.

    Do it on a branch, compare, and merge. Readers and approval stay. It takes an admin.
    Comments and hidden rows that were not read before wait for approval, and count as `pending`.
    The options are `sync`'s. A corpus that has a preset's earlier models gets its present ones.
    """
    checkout = _checkout(branch)
    wishes = RecipeOverrides(model, language, chunk_tokens, overlap_tokens, reranker)
    cluster = _cluster(checkout, ray, limits)
    if model and model.startswith(stored.SCHEME):
        from corrie.lineage import models

        for flag in models.service(checkout.connection).get(model).record.flags:
            notice(f"Warning: {model} is flagged: {flag}.")
    if checkout.connection.is_remote:
        return remote.rebuild(checkout, corpus, wishes, ocr_language)
    return rebuilding.run(checkout, corpus, wishes, ocr_language, limits or Limits(), cluster)


def _open(checkout: Checkout, source: Location, *, query: bool, posix: bool = False) -> Source:
    if not query:
        return open_for_sync(source, checkout, posix=posix)
    if posix:
        raise InvalidInputError("Rows have no POSIX modes. Give the query a column `readers`.")
    from corrie_pipelines.documents.rows import QuerySource

    return QuerySource(checkout, str(source))


def _cluster(checkout: Checkout, address: str | None, limits: Limits | None) -> Cluster | None:
    """Also refuses what a server would ignore."""
    if checkout.connection.is_remote and (address is not None or limits is not None):
        raise InvalidInputError(
            "A server does this work itself, under its own limits. Ray and other limits take "
            "direct access to the lake: set CORRIE_CATALOG_URL and CORRIE_S3_*, not CORRIE_URL."
        )
    return None if address is None else Cluster(address)


def _checkout(branch: Branch) -> Checkout:
    if not isinstance(branch, Branch):
        raise InvalidInputError('Documents are written to a branch: pass lake.branch("NAME").')
    return checkout_of(branch)
