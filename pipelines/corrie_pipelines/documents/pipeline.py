"""Runs a sync with direct access to the lake: list, read what changed, stage, plan, commit."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain

from pydantic import TypeAdapter

from corrie.access import policy
from corrie.access.principal import EVERYONE, check_identities
from corrie.connections.checkout import Checkout
from corrie.corpus.records.documents import Metadata
from corrie.corpus.records.recipe import Recipe
from corrie.corpus.write.edits import some
from corrie.corpus.write.puts import LastSynced
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import ConflictError, CorrieError, InvalidInputError
from corrie.executors import Cluster
from corrie.host.progress import progress
from corrie.host.spill import SpillDict
from corrie.models import PRESETS
from corrie.sources import Failure, File, Source, acl
from corrie_pipelines.documents import recipes
from corrie_pipelines.documents.containers import stamps
from corrie_pipelines.documents.extraction.blocks import Limits
from corrie_pipelines.documents.intake import Intake
from corrie_pipelines.documents.listing import Listing, list_documents
from corrie_pipelines.documents.outcome import SyncResult
from corrie_pipelines.documents.parsers import Parsers
from corrie_pipelines.documents.plan import Change, is_under, plan
from corrie_pipelines.documents.staging import Stager


@dataclass(frozen=True)
class Options:
    """A sync's options. With `partial`, absent files are not removed.

    `turn` is the fencing token of a client that listed the source earlier. A `guarded` sync, such
    as a scheduled one, stops before it removes most of a source's documents, whatever the source.
    """

    allow: tuple[str, ...] = ()
    approve: bool = False
    dry_run: bool = False
    allow_empty: bool = False
    partial: bool = False
    metadata: Metadata | None = None
    ocr_language: str | None = None
    wishes: recipes.RecipeOverrides = field(default_factory=recipes.RecipeOverrides)
    turn: int | None = None
    moved_from: str | None = None
    guarded: bool = False
    allow_removal: bool = False

    def require_rights(self, checkout: Checkout) -> None:
        """Fail before any file is read."""
        check_identities(self.allow)
        policy.require(checkout.connection.principal, "add documents")
        if self.approve:
            policy.require(checkout.connection.principal, "approve documents")
        # Any other model makes the server download it, read its own folder, or send text away.
        if self.wishes.model not in (None, *PRESETS) or self.wishes.reranker:
            policy.require(checkout.connection.principal, "configure a corpus")
        if not self.dry_run:
            checkout.require_writable()


def parse_metadata(text: str | None) -> Metadata | None:
    """The fields that a command line or a query string gives as a JSON object."""
    try:
        return None if text is None else TypeAdapter(Metadata).validate_json(text, strict=True)
    except ValueError as error:
        raise InvalidInputError(
            'Metadata is a JSON object of text, numbers, booleans and lists, as in {"team": "hr"}.'
        ) from error


class Sync:
    """One sync of a source into a corpus. After `run`, `faults` has each failed file's error."""

    def __init__(
        self,
        checkout: Checkout,
        corpus: str,
        source: Source,
        options: Options,
        limits: Limits,
        cluster: Cluster | None = None,
    ) -> None:
        options.require_rights(checkout)
        self._checkout, self._corpus, self._source = checkout, corpus, source
        self._options, self._limits, self._cluster = options, limits, cluster
        self._connection = checkout.connection
        self._writer = CorpusWriter(
            checkout, corpus, source=source.name, formerly=options.moved_from
        )
        self._turn = options.turn
        self._warnings: list[str] = []
        self._notes: list[str] = []
        self._intake: Intake

    @property
    def faults(self) -> dict[str, CorrieError]:
        return self._intake.faults

    def run(self, listing: Listing | None = None) -> SyncResult:
        """`listing` is given where a client has listed the source."""
        options = self._options
        with self._writer as writer:
            if writer.recipe is not None:
                writer.use(
                    recipes.amend(self._corpus, writer.recipe, options.wishes, self._connection)
                )
            if self._turn is None and not options.partial:
                self._turn = writer.fencing_token()
            listing = listing or list_documents(self._source, stamps.of_files(writer.known))
            if options.partial:
                writer.know_only(
                    listing.files, {file.hash or "" for file in listing.files.values()}
                )
            self._guard(listing)
            self._warnings += listing.warnings
            self._intake = Intake(self._source, listing, writer, self._limits, options.approve)
            self._absorb(self._intake.triage(dry_run=options.dry_run))
            self._warnings += self._intake.warnings
            self._refuse_wider()
            changes = self._plan(listing)
            self._guard_removals(changes)
            self._warn_of_lost_revocations(changes)
            return self._apply(listing, changes)

    def _guard(self, listing: Listing) -> None:
        if listing.files or (listing.failed and not listing.complete):
            return
        name, count = self._source.name, len(self._writer.known)
        if count and not self._options.allow_empty:
            raise ConflictError(
                f"{name} is empty, but {count:,} documents came from it. Nothing was removed. "
                "If they are really gone, sync with --allow-empty."
            )
        if self._writer.recipe is None and not listing.failed:
            raise InvalidInputError(f"{name} holds no files, so no corpus was made.")

    def _guard_removals(self, changes: list[Change]) -> None:
        """An expired login or a moved page looks like a source that has lost its files."""
        options, name, held = self._options, self._source.name, len(self._writer.known)
        gone = sum(change.action == "remove" for change in changes)
        is_meant = options.allow_removal or (options.allow_empty and not self._intake.files)
        if 2 * gone <= held or is_meant or options.partial:
            return
        found = f"{name} no longer has {gone:,} of its {held:,} documents."
        if not (options.guarded or self._source.guarded):
            self._warnings.append(found)
            return
        way_on = "If they are really gone, sync with --allow-removal."
        if not options.dry_run:
            raise ConflictError(f"{found} Nothing was changed. {way_on}")
        self._warnings.append(f"{found} A sync would stop. {way_on}")

    def _absorb(self, files: Mapping[str, File]) -> None:
        if not files:
            return
        intake = self._intake
        with (
            Parsers(self._limits, self._options.ocr_language) as parsers,
            progress(f"Reading files for {self._corpus}", len(files)) as advance,
        ):
            originals = intake.originals(files.values(), advance)
            if self._options.dry_run:
                deque(originals, maxlen=0)
                return
            stager = Stager(self._writer, parsers, self._connection, self._cluster)
            stager.stage(originals, self._writer.recipe or self._first_recipe(stager, files))
        self._warnings += stager.warnings
        for path, hash in intake.hashes.items() if stager.faults else ():
            if hash in stager.faults:
                intake.fail(path, stager.faults[hash])

    def _first_recipe(self, stager: Stager, files: Mapping[str, File]) -> Recipe:
        wishes = self._options.wishes
        texts = stager.sample(() if wishes.language else self._intake.sample(files))
        recipe, note = recipes.first(wishes, texts, self._connection)
        self._writer.use(recipe)
        self._notes.append(note)
        return recipe

    def _refuse_wider(self) -> None:
        """New content must not reach readers whom its source leaves out."""
        intake, known, exact = self._intake, self._writer.known, self._options.partial
        for path, hash in intake.hashes.items():
            if not (last := known.get(path)) or (hash == last.hash and not exact):
                continue
            try:
                if rule := self._rule(intake.files[path], last):
                    self._writer.check_readers(path, rule.readers, exact=exact)
            except ConflictError as error:
                intake.fail(path, error)

    def _plan(self, listing: Listing) -> list[Change]:
        intake, known = self._intake, self._writer.known
        if self._options.partial:  # only what a container no longer holds is gone
            known = {
                path: document
                for path, document in known.items()
                if path in intake.files or not intake.opened.isdisjoint(document.containers)
            }
        spared = {*intake.faults, *(failure.path for failure in listing.failed)}
        hashes = SpillDict((path, each.hash) for path, each in known.items())
        if not listing.complete:
            unseen = [
                p for p, each in known.items() if (*each.containers, p)[0] not in intake.files
            ]
            spared.update(unseen)
            if unseen:
                name = self._source.name
                self._warnings.append(f"Kept {some(unseen)}: {name} answered only in part.")
        return plan(hashes, intake.hashes, spared)

    def _rule(self, file: File | None, known: LastSynced | None) -> acl.Rule | None:
        allow = check_identities(self._options.allow) if file else ()
        return acl.decide(file.rule if file else None, allow, known.reason if known else None)

    def _rule_of_new_members(self, container: str) -> acl.Rule | None:
        """Readers that the container was once given hold for the members that it gains."""
        whole = self._writer.known.get(container)
        earlier = [whole] if whole else [*self._intake.known_members.get(container, {}).values()]
        given = [each.readers for each in earlier if each.reason == acl.GIVEN]
        file = self._intake.files[container]
        if given and not (file.rule or self._options.allow):
            return acl.Rule(reduce(policy.common_readers, given), acl.GIVEN)
        return self._rule(file, None)

    def _warn_of_lost_revocations(self, changes: list[Change]) -> None:
        """Readers set by hand follow a rename, but not a copy, nor a move with an edit."""
        if not (written := [each.path for each in changes if each.action in ("add", "update")]):
            return
        known = self._writer.known
        contents = SpillDict((each.hash, path) for path, each in known.items() if each.by_hand)
        self._warnings += (
            f"{path} is a copy of {original}, but does not get the readers set on that by hand."
            for path in written
            if (original := contents.get(self._intake.hashes[path]))
        )
        self._warnings += (
            f"{change.path} is gone, with its readers set by hand. If it moved, set them again."
            for change in changes
            if change.action == "remove" and known[change.path].by_hand
        )

    def _apply(self, listing: Listing, changes: list[Change]) -> SyncResult:
        writer, options = self._writer, self._options
        readers_changed = self._put(listing, {c.path: c.origin for c in changes if c.origin})
        failed = [*listing.failed, *map(self._failure, self.faults)]
        counts = Counter(change.action for change in changes)
        updated = counts["update"] + counts["rename"]
        written = None
        if not options.dry_run and (self._intake.hashes or writer.known):
            for change in changes:
                if change.action == "remove":
                    writer.remove(change.path)
            written = writer.commit(
                f"Sync {self._corpus}: {counts['add']} added, {updated} updated, "
                f"{counts['remove']} removed",
                None if options.partial else self._turn,
            )
        return SyncResult(
            added=counts["add"],
            updated=updated,
            removed=counts["remove"],
            unchanged=len(self._intake.hashes) - counts["add"] - updated,
            failed=tuple(sorted(failed, key=lambda failure: failure.path)),
            commit=written.commit if written else self._checkout.state().commit,
            renamed=counts["rename"],
            readers_changed=readers_changed,
            pending=written.pending if written else 0,
            embedded=written.embedded if written else 0,
            reused=written.reused if written else 0,
            changes=tuple(changes),
            warnings=(*self._warnings, *(written.warnings if written else ())),
            notes=tuple(self._notes) if written else (),
            dry_run=options.dry_run,
        )

    def _put(self, listing: Listing, origins: dict[str, str]) -> int:
        """Hand each document's content and readers to the writer. Count changes of readers."""
        writer, options, intake, changed = self._writer, self._options, self._intake, 0
        files, unlisted = intake.files, {failure.path for failure in listing.failed}
        # A file that failed keeps its last content, but a revocation must still reach it.
        kept = (
            (path, None)
            for path, known in (writer.known.items() if intake.faults or unlisted else ())
            if any(p in intake.faults for p in (*known.containers, path))
            or is_under(path, unlisted)
            if path not in intake.hashes
        )
        inherited = {container: self._rule_of_new_members(container) for container in intake.opened}
        is_public, exposed = self._source.is_public(), []
        for path, hash in chain(intake.hashes.items(), kept):
            known = writer.known.get(origins.get(path, path))
            containers = intake.containers.get(path, ())
            if known and not hash:
                containers = known.containers
            rule = self._rule(files.get(containers[0] if containers else path), known)
            if containers and not known:
                rule = inherited[containers[0]]
            if known and rule and not hash:  # wider ones were meant for the new
                rule = replace(rule, readers=policy.common_readers(known.readers, rule.readers))
            if known and rule and not known.by_hand:
                held = policy.common_readers(known.readers, rule.readers)
                changed += set(rule.readers if self._source.trusted else held) != set(known.readers)
            is_restricted = rule and EVERYONE not in rule.readers
            if is_public and (is_restricted or (known and known.is_restricted)):
                exposed.append(path)
            if options.dry_run:
                continue
            fresh = files[path] if hash else None
            original = fresh or writer.known[path]
            writer.put(
                path,
                hash or writer.known[path].hash,
                readers=rule.readers if rule else None,
                reason=rule.reason if rule else acl.GIVEN,
                stamp=fresh.stamp if fresh else "",
                modified=fresh.modified if fresh else None,
                metadata=options.metadata,
                approve=options.approve and fresh is not None,
                moved_from=origins.get(path),
                exact=options.partial and fresh is not None,
                # An upload at a member's path leaves it one, so that an erasure still finds it.
                containers=containers if containers or not options.partial else None,
                trusted=self._source.trusted,
                url=original.url,
                dated=original.dated,
            )
        if exposed:
            self._warnings.append(
                f"Not everyone may read {some(exposed)} in {self._corpus}, but everyone may read "
                f"the originals in {self._source.name}. Close those files with `corrie grant add`."
            )
        return changed

    def _failure(self, path: str) -> Failure:
        is_known = path in self._writer.known or path in self._intake.known_members
        stays = " Its earlier version stays." if is_known else ""
        return Failure(path, f"{self.faults[path]}{stays}")
