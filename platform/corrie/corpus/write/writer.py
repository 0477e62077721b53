"""`CorpusWriter`, the one way to change documents. It needs a direct connection."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, Self

from corrie.access import policy
from corrie.access.principal import check_identities
from corrie.catalog.database import batches
from corrie.catalog.model import Entry, check_name
from corrie.connections.checkout import Checkout
from corrie.corpus.acl import store as acl_store
from corrie.corpus.records.documents import Content, Metadata, content_hash
from corrie.corpus.records.recipe import Recipe, merge_recipes, require_same
from corrie.corpus.records.record import Revision
from corrie.corpus.versions import versions
from corrie.corpus.versions.manifest import Manifest
from corrie.corpus.versions.versions import KIND, Version
from corrie.corpus.write import building, edits, puts, restaging, senders
from corrie.corpus.write.building import Edits
from corrie.corpus.write.edits import Plan, PutRequest
from corrie.corpus.write.fencing import SyncFence
from corrie.corpus.write.planning import Planning, record_rights
from corrie.corpus.write.puts import LastSynced, Put
from corrie.corpus.write.staging import Staging, Vectors
from corrie.errors import ConflictError, CorruptDataError, InvalidInputError
from corrie.host.spill import SpillDict


@dataclass(frozen=True)
class WriteResult:
    """A commit's result: the chunks `embedded` and `reused`, and the documents `pending`."""

    commit: str
    embedded: int
    reused: int
    pending: int
    warnings: tuple[str, ...]


class CorpusWriter:
    """A transaction on a corpus: `stage` contents, `put` them at paths, `commit`. Not thread-safe.

    Staged content depends on no version, so a lost race repeats only the last step, and a killed
    write leaves its embedding for the next. A path belongs to the `source` that put it there. A
    source takes over the paths that it had under the name `formerly`.
    """

    def __init__(
        self, checkout: Checkout, name: str, *, source: str | None, formerly: str | None = None
    ) -> None:
        self._checkout, self._connection = checkout, checkout.connection
        self._name = check_name(KIND, name)
        policy.require(self._connection.principal, "add documents")
        checkout.require_writable()
        self._id = acl_store.corpus_id(self._connection.database, name)
        self._store = versions.store_of(self._connection, self._id)
        rights = acl_store.rights(self._connection.database, self._id)
        if rights.unswept:  # it could delete a file that this write stores again
            raise ConflictError(
                f"An erasure in {name} has not finished. Try again shortly. If it was "
                "interrupted, an admin must run it again."
            )
        self._rights_at_start = rights
        self._opened = self._load(checkout.state().get(KIND, name))
        manifest = self._manifest(self._opened)
        self._start = Planning(manifest, self._connection.principal, source, formerly)
        self.recipe = self._opened.recipe if self._opened else None
        self._fence = SyncFence(self._connection.database, name, source or "")
        self._may_allow = policy.may(self._connection.principal, "change readers")
        self._rebuilding = False
        self._staging: Staging | None = None
        self._known: SpillDict[LastSynced] | None = None
        self._held = lru_cache(1024)(self._start.held)
        self._puts = SpillDict[Put]()
        self._requests = SpillDict[PutRequest]()  # of the puts that may change something
        self._removals = SpillDict[None]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._staging:
            self._staging.close()

    def use(self, recipe: Recipe, *, rebuild: bool = False) -> None:
        """Say how contents are chunked and embedded. A rebuild stages all of `contents()` anew."""
        if rebuild:
            policy.require(self._connection.principal, "configure a corpus")
        elif self._opened:
            require_same(self._name, self._opened.recipe, recipe)
        if self._staging:
            raise InvalidInputError("The recipe cannot change once content is staged.")
        self.recipe, self._rebuilding = recipe, rebuild

    @property
    def known(self) -> Mapping[str, LastSynced]:
        """The source's documents that the caller may read, by path."""
        if self._known is None:
            records = chain.from_iterable(self._start.manifest.matching())
            self._known = puts.known(records, self._start)
        return self._known

    def known_after(self, after: str, limit: int | None) -> dict[str, LastSynced]:
        """A page of `known`. It runs past `limit` to the end of a container."""
        records = chain.from_iterable(self._start.manifest.matching(after=after))
        page: dict[str, LastSynced] = {}
        for _, together in groupby(self._start.own(records), lambda own: own[0].names[0]):
            page |= {record.path: LastSynced.of(record, rights) for record, rights in together}
            if limit is not None and len(page) >= limit:
                break
        return page

    def know_only(self, paths: Collection[str], hashes: Collection[str]) -> None:
        """Keep `known` to what is at or in these paths, or has one of these contents."""
        manifest = self._start.manifest
        records = manifest.get(paths).values(), manifest.with_hashes(hashes)
        self._known = puts.known(chain(*records, *map(manifest.members, paths)), self._start)

    def check(self, path: str) -> None:
        """Raise what putting a document at `path` would raise."""
        if not (self._known and path in self._known):
            edits.check_path(path)
            if self._opened:
                self._start.planner([path]).check(path)

    def check_readers(self, path: str, readers: Sequence[str] | None, *, exact: bool) -> None:
        """Raise if new content at `path` would reach more than `readers`."""
        self._start.planner([path]).check_readers(path, readers, exact=exact)

    def contents(self) -> Mapping[str, str]:
        """For a rebuild: the hash of each original, with a path that it has."""
        policy.require(self._connection.principal, "configure a corpus")
        records = chain.from_iterable(self._start.manifest.matching())
        return SpillDict((revision.hash, r.path) for r in records for revision in r.revisions)

    def original(self, hash: str) -> bytes:
        """For a rebuild: the bytes of an original."""
        policy.require(self._connection.principal, "configure a corpus")
        return versions.read_file(self._store, hash)

    def has(self, hash: str) -> bool:
        """Whether the content needs no staging: the corpus has it, or a write has staged it."""
        if not self._rebuilding and self._held(hash):
            return True
        return self.recipe is not None and self._staged().has(hash)

    def stage(
        self,
        original: bytes,
        content: Content,
        path: str | None = None,
        vectors: Vectors | None = None,
    ) -> None:
        """Store and embed a content. Chunks that the document at `path` has keep their vectors.

        `vectors` are those that were made elsewhere, by the recipe's model.
        """
        if self._rebuilding or not self._held(content_hash(original)):
            self._staged().add(original, content, path, self._keys_at(path), vectors or {})

    def passages(self, path: str) -> set[str]:
        """The passages that a content staged for `path` will not need embedded."""
        return set(self._staged().earlier_vectors(self._keys_at(path)))

    def put(
        self,
        path: str,
        hash: str,
        *,
        readers: Sequence[str] | None = None,
        reason: str = "",
        stamp: str = "",
        modified: datetime | None = None,
        metadata: Metadata | None = None,
        approve: bool = False,
        moved_from: str | None = None,
        exact: bool = False,
        containers: tuple[str, ...] | None = None,
        trusted: bool = True,
        url: str | None = None,
        dated: bool = False,
    ) -> None:
        """Make a staged or held content the newest at `path`.

        With `readers` None they stay as they are, and a new document is for admins only.
        `moved_from` is the path that had this content: the document keeps its id. For `exact`
        and `trusted`, see `PutRequest`; for `url` and `dated`, `Record`.
        """
        self.check(path)
        if approve:
            policy.require(self._connection.principal, "approve documents")
        if metadata is not None:
            edits.check_metadata(path, metadata)
        put = self._puts[path] = {
            "hash": hash,
            "modified": modified,
            "readers": None if readers is None else check_identities(readers),
            "reason": reason,
            "stamp": stamp,
            "metadata": metadata,
            "approve": approve,
            "moved_from": moved_from,
            "exact": exact,
            "containers": containers,
            "trusted": trusted,
            "url": edits.link(url),
            "dated": dated,
        }
        self._removals.pop(path, None)
        last = self._known.get(path) if self._known else None
        if last and last.is_same(put, self._start.source):
            self._requests.pop(path, None)
        else:
            self._requests[path] = self._request(path, **put)

    def restore(self, path: str, approved: Revision) -> None:
        """Drop a document's pending revision, and go back to the approved one."""
        self._requests[path] = PutRequest(path, approved, restores=True)

    def remove(self, path: str) -> None:
        """Take a document out of this ref. Earlier commits keep it."""
        self.check(path)
        self._puts.pop(path, None)
        self._requests.pop(path, None)
        self._removals[path] = None

    def remove_all(self, paths: Iterable[str]) -> None:
        """For a write that puts nothing at these paths. The commit checks them, in batches."""
        self._removals.update(dict.fromkeys(paths))

    def fencing_token(self) -> int:
        """A sync takes this before it lists its source, and passes it to `commit`."""
        return self._fence.take()

    def commit(self, message: str, token: int | None = None) -> WriteResult:
        """Make one commit, or none if no document changed. Keep paths out of `message`."""
        found = "" if token is None else puts.digest_of(self._puts)
        written, warnings = Edits(), tuple[str, ...]()

        def change(entry: Entry | None) -> Entry | None:
            nonlocal token, written, warnings
            if token is not None:
                token = self._fence.claim(token, self._checkout.ref, found, readers=self._may_allow)
            head = self._load(entry)
            plans = self._plans(head, full_sync=token is not None)
            written, warnings = self._edits(head, plans.values()), edits.warnings(plans.values())
            # Rights come first: no document is ever committed without its readers.
            is_change = False
            for plan in plans.values():
                self._set_rights(plan, token)
                is_change |= plan.is_change or bool(plan.removed)
            version = self._publish(head, written, is_change)
            senders.record(self._connection, (key for plan in plans.values() for key in plan.sent))
            return Entry(KIND, self._name, self._id, version.id) if version else entry

        try:
            if self._staging:
                self._staging.flush()
            commit = self._checkout.update(KIND, self._name, change, message)
        except CorruptDataError:
            self._require_no_erasure(self._start.rights(()).erasures)  # the likelier cause
            raise
        pending = 0
        for records in batches(filter(None, written.values())):
            rights = self._start.rights(record.id for record in records)
            pending += sum(map(rights.is_pending, records))
        if self._staging is None:
            return WriteResult(commit, 0, 0, pending, warnings)
        self._staging.discard()
        counts = self._staging.embedded, self._staging.reused
        return WriteResult(commit, *counts, pending, warnings)

    def _plans(self, head: Version | None, *, full_sync: bool) -> SpillDict[Plan]:
        """Plan against `head`. A full sync also removes what another sync of its source added."""
        self._require_no_erasure(self._start.rights(()).erasures)
        if head and self.recipe and not self._rebuilding:
            require_same(self._name, head.recipe, self.recipe)
        planning, added = replace(self._start, manifest=self._manifest(head)), Edits()
        if full_sync or self._known:
            since = self._rights_at_start.epoch
            for path, record in puts.overtaken(self._start.manifest, planning.manifest, since):
                if put := self._puts.get(path):
                    self._requests[path] = self._requests.get(path) or self._request(path, **put)
                elif record and full_sync and path not in self.known:
                    added[path] = record
        also = (record.path for record, _ in planning.own(filter(None, added.values())))
        plans = planning.plans(self._requests, chain(self._removals, also))
        return SpillDict((f"{number:09}", plan) for number, plan in enumerate(plans))

    def _edits(self, head: Version | None, plans: Iterable[Plan]) -> Edits:
        found = Edits()
        for plan in plans:
            found.update(dict.fromkeys(plan.removed) | {r.path: r for r in plan.records.values()})
        if self._rebuilding and head:
            for records in head.manifest.matching():
                rights = self._start.rights(record.id for record in records)
                for record in filter(None, (found.get(r.path, r) for r in records)):
                    found[record.path] = restaging.renewed(
                        record, self._restaged, rights, is_indexed=head.lance is not None
                    )
        return found

    def _set_rights(self, plan: Plan, token: int | None) -> None:
        if not plan.changes_rights:
            return
        with acl_store.transaction(self._connection, self._id) as acl:
            self._require_no_erasure(acl.corpus.erasures)
            sets_readers = self._may_allow and (
                token is None or self._fence.may_set_readers(acl.sql, token)
            )
            record_rights(acl, plan, sets_readers=sets_readers)

    def _publish(self, head: Version | None, written: Edits, is_change: bool) -> Version | None:
        recipe = self.recipe
        if recipe and head and self._opened and not self._rebuilding:
            recipe = merge_recipes(self._opened.recipe, recipe, head.recipe)
        remade = head is not None and (self._rebuilding or recipe != head.recipe)
        if recipe is None or not (is_change or remade):
            return None
        sources: list[building.RowSource] = [self._staging] if self._staging else []
        if self._rebuilding and head:
            sources.append(restaging.EarlierChunks(self._connection, head, recipe))
        elif self._opened:
            sources.append(self._opened)
        self._require_no_erasure((opened := self._start.rights(())).erasures)
        return building.publish(
            self._connection, opened, recipe, head, written, sources, rebuild=self._rebuilding
        )

    def _request(self, path: str, hash: str, modified: datetime | None, **rest: Any) -> PutRequest:
        if not self.has(hash):
            raise InvalidInputError(f"The content of {path} has not been staged.")
        revision = edits.dated(self._revision(hash), modified, datetime.now(UTC))
        return PutRequest(path, revision, **rest)

    def _keys_at(self, path: str | None) -> set[int]:
        for record in self._start.manifest.get([path] if path else []).values():
            readable = self._start.rights([record.id]).readable(self._start.principal, record)
            return set(map(record.key, readable))
        return set()

    def _restaged(self, revision: Revision) -> Revision:
        if not self.has(revision.hash):
            raise ConflictError(
                f"A rebuild needs every document of {self._name}, and one is missing: it could "
                "not be read, or was added meanwhile. Nothing was changed."
            )
        restaged = replace(self._revision(revision.hash), epoch=revision.epoch)
        return edits.dated(restaged, revision.modified, datetime.now(UTC))

    def _revision(self, hash: str) -> Revision:
        held = None if self._rebuilding else self._held(hash)
        return held or self._staged().revisions[hash]

    def _staged(self) -> Staging:
        if self.recipe is None:
            raise InvalidInputError(f"{self._name} is a new corpus, and needs a recipe first.")
        if self._staging is None:
            self._staging = Staging(self._connection, self._store, self.recipe, self._opened)
        return self._staging

    def _load(self, entry: Entry | None) -> Version | None:
        return versions.load(self._connection, entry) if entry else None

    def _manifest(self, version: Version | None) -> Manifest:
        database = self._connection.database
        return version.manifest if version else Manifest.empty(database, self._store)

    def _require_no_erasure(self, erasures: int) -> None:
        if erasures != self._rights_at_start.erasures:
            raise ConflictError(
                f"A document of {self._name} was erased during this write, and all staged content "
                "with it. Nothing was committed. Run it again."
            )
