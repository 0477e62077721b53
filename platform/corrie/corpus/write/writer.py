"""`CorpusWriter`, the one way to change documents. It needs a direct connection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from corrie.access import policy
from corrie.access.principal import EVERYONE, check_identities
from corrie.catalog.model import Entry, check_name
from corrie.connections.checkout import Checkout
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Rights
from corrie.corpus.records.documents import Content, Metadata, content_hash
from corrie.corpus.records.manifest import Manifest, Revision
from corrie.corpus.records.recipe import Recipe, merge_recipes, require_same
from corrie.corpus.versions import versions
from corrie.corpus.versions.versions import KIND, Version
from corrie.corpus.write import building, edits, restaging
from corrie.corpus.write.edits import Plan, Planner, PutRequest
from corrie.corpus.write.fencing import SyncFence
from corrie.corpus.write.staging import Staging, Vectors
from corrie.errors import ConflictError, CorruptDataError, InvalidInputError


@dataclass(frozen=True, slots=True)
class LastSynced:
    """A document's state at its last sync. `by_hand` if readers set by hand override these."""

    hash: str
    stamp: str
    reason: str
    readers: tuple[str, ...]
    by_hand: bool
    containers: tuple[str, ...]
    is_restricted: bool = False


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
        self._erasures = rights.erasures
        self._opened = self._load(checkout.state().get(KIND, name))
        self._formerly = formerly
        self._start = self._planner(self._opened, source)
        self.recipe = self._opened.recipe if self._opened else None
        self._fence = SyncFence(self._connection.database, name, source or "")
        self._may_allow = policy.may(self._connection.principal, "change readers")
        self._rebuilding = False
        self._staging: Staging | None = None
        self._puts: dict[str, PutRequest] = {}
        self._removals: set[str] = set()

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

    @cached_property
    def known(self) -> dict[str, LastSynced]:
        """The source's documents that the caller may read, by path."""
        known = {}
        for path, record in self._start.own().items():
            readers = self._start.rights.readers[record.id]
            given = readers.reason, readers.mirrored, readers.manual is not None
            known[path] = LastSynced(
                record.newest.hash,
                record.stamp,
                *given,
                record.containers,
                EVERYONE not in readers.allow,
            )
        return known

    def check(self, path: str) -> None:
        """Raise what putting a document at `path` would raise."""
        edits.check_path(path)
        self._start.check(path)

    def check_readers(self, path: str, readers: Sequence[str] | None, *, exact: bool) -> None:
        """Raise if new content at `path` would reach more than `readers`."""
        self._start.check_readers(path, readers, exact=exact)

    def contents(self) -> dict[str, str]:
        """For a rebuild: the hash of each original, with a path that it has."""
        policy.require(self._connection.principal, "configure a corpus")
        return {
            revision.hash: record.path for record, revision in self._start.manifest.keys.values()
        }

    def original(self, hash: str) -> bytes:
        """For a rebuild: the bytes of an original."""
        policy.require(self._connection.principal, "configure a corpus")
        return versions.read_file(self._store, hash)

    def has(self, hash: str) -> bool:
        """Whether the content needs no staging: the corpus has it, or a write has staged it."""
        if not self._rebuilding and hash in self._held:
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
        if self._rebuilding or content_hash(original) not in self._held:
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
    ) -> None:
        """Make a staged or held content the newest at `path`.

        With `readers` None they stay as they are, and a new document is for admins only.
        `moved_from` is the path that had this content: the document keeps its id. For `exact`
        and `trusted`, see `PutRequest`.
        """
        self.check(path)
        if approve:
            policy.require(self._connection.principal, "approve documents")
        if metadata is not None:
            edits.check_metadata(path, metadata)
        if not self.has(hash):
            raise InvalidInputError(f"The content of {path} has not been staged.")
        revision = edits.dated(self._revision(hash), modified, datetime.now(UTC))
        allow = None if readers is None else check_identities(readers)
        put = PutRequest(
            path, revision, allow, reason, stamp, metadata, approve, moved_from, exact, containers
        )
        self._puts[path] = put if trusted else replace(put, trusted=False)
        self._removals.discard(path)

    def restore(self, path: str, approved: Revision) -> None:
        """Drop a document's pending revision, and go back to the approved one."""
        self._start.check(path)
        self._puts[path] = PutRequest(path, approved, restores=True)

    def remove(self, path: str) -> None:
        """Take a document out of this ref. Earlier commits keep it."""
        self._start.check(path)
        self._puts.pop(path, None)
        self._removals.add(path)

    def fencing_token(self) -> int:
        """A sync takes this before it lists its source, and passes it to `commit`."""
        return self._fence.take()

    def commit(self, message: str, token: int | None = None) -> WriteResult:
        """Make one commit, or none if no document changed. Keep paths out of `message`."""
        plan, found = Plan({}), "" if token is None else edits.digest_of(self._puts.values())

        def change(entry: Entry | None) -> Entry | None:
            nonlocal plan, token
            if token is not None:
                token = self._fence.claim(token, self._checkout.ref, found, readers=self._may_allow)
            head = self._load(entry)
            plan = self._plan(head, full_sync=token is not None)
            version = self._publish(head, plan, token)
            return Entry(KIND, self._name, self._id, version.id) if version else entry

        try:
            if self._staging:
                self._staging.flush()
            commit = self._checkout.update(KIND, self._name, change, message)
        except CorruptDataError:
            self._rights()  # an erasure is the likelier cause
            raise
        rights = acl_store.rights(self._connection.database, self._id)
        written = (r for r in plan.records.values() if self._rebuilding or r.path in self._puts)
        pending = sum(map(rights.is_pending, written))
        if self._staging is None:
            return WriteResult(commit, 0, 0, pending, plan.warnings())
        self._staging.discard()
        counts = self._staging.embedded, self._staging.reused
        return WriteResult(commit, *counts, pending, plan.warnings())

    def _plan(self, head: Version | None, *, full_sync: bool) -> Plan:
        """Plan against `head`. A full sync also removes what another sync of its source added."""
        planner = self._planner(head, self._start.source)
        if head and self.recipe and not self._rebuilding:
            require_same(self._name, head.recipe, self.recipe)
        puts = self._puts.values()
        new = [planner.digest(p) for p in puts if p.path not in planner.manifest.paths]
        added_meanwhile = (
            planner.own().keys() - self.known.keys() - self._puts.keys() if full_sync else set()
        )
        aliases = acl_store.aliases(self._connection.database, new)
        plan = planner.plan(puts, self._removals | added_meanwhile, aliases)
        if self._rebuilding:
            indexed = head.contents() if head else set()
            plan.records = {
                id: restaging.renewed(record, self._restaged, planner.rights, indexed)
                for id, record in plan.records.items()
            }
        return plan

    def _publish(self, head: Version | None, plan: Plan, token: int | None) -> Version | None:
        # Rights come first: no document is ever committed without its readers.
        if plan.changes_rights:
            with acl_store.transaction(self._connection, self._id) as acl:
                self._require_no_erasure(acl.corpus.erasures)
                sets_readers = self._may_allow and (
                    token is None or self._fence.may_set_readers(acl.sql, token)
                )
                if sets_readers:
                    changed = plan.new_versions.keys() & plan.readers.keys()
                    acl.keep_former_readers({id: plan.new_versions[id] for id in changed})
                    acl.request(plan.requested)
                acl.mirror(plan.readers, replace=sets_readers)
                for readers, ids in plan.by_hand.items():
                    acl.override(ids, readers)
                acl.approve(plan.approved)
                acl.approve(plan.approved_by_rule, by_rule=True)
                acl.alias(plan.aliases)
        differs = plan.differs_from(head.manifest if head else Manifest())
        recipe = self.recipe
        if recipe and head and self._opened and not self._rebuilding:
            recipe = merge_recipes(self._opened.recipe, recipe, head.recipe)
        remade = head is not None and (self._rebuilding or recipe != head.recipe)
        if recipe is None or not (differs or remade):
            return None
        sources: list[building.RowSource] = [self._staging] if self._staging else []
        records = list(plan.records.values())
        if self._rebuilding and head:
            sources.append(restaging.EarlierChunks(self._connection, head, recipe))
            head = None
        elif self._opened:
            sources.append(self._opened)
        return building.publish(self._connection, self._rights(), recipe, records, head, sources)

    def _keys_at(self, path: str | None) -> set[int]:
        start = self._start
        record = start.manifest.paths.get(path or "")
        if record:
            return set(map(record.key, start.rights.readable(start.principal, record)))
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
        held = not self._rebuilding and hash in self._held
        return self._held[hash] if held else self._staged().revisions[hash]

    @cached_property
    def _held(self) -> dict[str, Revision]:
        """The revisions that the caller may read, by hash. A hash must not reveal a hidden one."""
        start = self._start
        readable = (start.rights.readable(start.principal, record) for record in start.manifest)
        return {revision.hash: revision for revisions in readable for revision in revisions}

    def _staged(self) -> Staging:
        if self.recipe is None:
            raise InvalidInputError(f"{self._name} is a new corpus, and needs a recipe first.")
        if self._staging is None:
            self._staging = Staging(self._connection, self._store, self.recipe, self._opened)
        return self._staging

    def _load(self, entry: Entry | None) -> Version | None:
        return versions.load(self._connection, entry) if entry else None

    def _planner(self, version: Version | None, source: str | None) -> Planner:
        manifest = version.manifest if version else Manifest()
        return Planner(manifest, self._rights(), self._connection.principal, source, self._formerly)

    def _rights(self) -> Rights:
        rights = acl_store.rights(self._connection.database, self._id)
        self._require_no_erasure(rights.erasures)
        return rights

    def _require_no_erasure(self, erasures: int) -> None:
        if erasures != self._erasures:
            raise ConflictError(
                f"A document of {self._name} was erased during this write, and all staged content "
                "with it. Nothing was committed. Run it again."
            )
