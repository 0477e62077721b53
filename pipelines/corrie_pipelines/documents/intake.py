"""Finds the documents in a sync's listing, and their hashes. It reads only what it must."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from corrie.corpus.records.documents import content_hash
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import ConflictError, CorrieError, InvalidInputError, LimitError
from corrie.host.spill import SpillDict
from corrie.sources import File, Source
from corrie.sources.source import UNKNOWN_SIZE
from corrie_pipelines.documents.containers import stamps
from corrie_pipelines.documents.containers.expansion import expand, is_container
from corrie_pipelines.documents.extraction.blocks import Limits, check_limit
from corrie_pipelines.documents.listing import Listing
from corrie_pipelines.documents.staging import THREADS, Original, or_fault

_SAMPLE = 24


def read(source: Source, file: File, limits: Limits) -> Original:
    """A file's bytes. One that is too large is refused unread."""
    check_limit("bytes", file.size, limits.file_bytes)
    is_sized = file.size != UNKNOWN_SIZE
    try:
        with source.open(file) as stream:
            data = stream.read((file.size if is_sized else limits.file_bytes) + 1)
    except OSError as error:
        raise InvalidInputError(f"It cannot be read: {error.strerror}.") from error
    check_limit("bytes", len(data), limits.file_bytes)
    if is_sized and len(data) != file.size:
        raise InvalidInputError("It changed while it was being read. Sync again.")
    return Original(file.path, content_hash(data), data)


class Intake:
    """What a source holds now, by path: each document's `hashes`, or else its `faults`.

    `files` has the listed files and the members of containers, with their container's rule.
    `containers` has the paths around each member, and `opened` the containers that were read.
    """

    def __init__(
        self, source: Source, listing: Listing, writer: CorpusWriter, limits: Limits, approve: bool
    ) -> None:
        self._source, self._listing, self._writer = source, listing, writer
        self._limits, self._approve = limits, approve
        self._held = SpillDict((document.hash, None) for document in writer.known.values())
        self.known_members = stamps.by_container(writer.known)
        self._complete = stamps.complete(self.known_members)
        self._complete_by_hash = SpillDict((each.hash, each) for each in self._complete.values())
        self.files = ChainMap(SpillDict[File](), listing.files)
        self.hashes = SpillDict[str]()
        self.faults: dict[str, CorrieError] = {}
        self.containers = SpillDict[tuple[str, ...]]()
        self.opened: set[str] = set()
        self.warnings: list[str] = []

    def fail(self, path: str, fault: CorrieError) -> None:
        self.faults[path] = fault
        self.hashes.pop(path, None)

    def triage(self, *, dry_run: bool) -> Mapping[str, File]:
        """Note the hashes that are known without reading. Return the files to read."""
        unread, containers = SpillDict[File](), {*self._listing.containers, *self.known_members}
        for file in self._listing.files.values():
            if file.fault:
                self.fail(file.path, InvalidInputError(file.fault))
            if not self._may_write(file.path) or file.fault:
                continue
            last = self._writer.known.get(file.path) or self._complete.get(file.path)
            # A hash that a client merely claims must not open content that it may not read.
            if file.hash and self._recognise(file, file.hash):
                continue
            if file.hash and dry_run and file.path not in containers:
                self.hashes[file.path] = file.hash
            elif not (last and file.stamp == last.stamp != "" and self._recognise(file, last.hash)):
                unread[file.path] = file
        return unread

    def sample(self, files: Mapping[str, File]) -> Iterator[Original]:
        """A few documents from all over `files`. What fails here fails again in `originals`."""
        spread = [files[path] for path in islice(files, 0, None, -(-len(files) // _SAMPLE))]
        for _, found in self._read(spread):
            if isinstance(found, CorrieError):
                continue
            with suppress(InvalidInputError, LimitError):
                if not is_container(found.path, found.data, self._limits):
                    yield found
                    continue
                members = expand(found.path, found.data, self._limits)
                for member in islice(members, _SAMPLE // len(spread)):
                    if isinstance(member.data, bytes):
                        yield Original(member.path, content_hash(member.data), member.data)

    def originals(self, files: Iterable[File], done: Callable[[int], None]) -> Iterator[Original]:
        """Read `files`, and yield the documents in them that the source may not have had."""
        for file, found in self._read(files):
            if isinstance(found, CorrieError):
                self.fail(file.path, found)
            elif not self._recognise(file, found.hash):
                try:
                    yield from self._documents(file, found)
                except (InvalidInputError, LimitError) as error:
                    self.fail(file.path, type(error)(str(error)))
            done(1)

    def _read(self, files: Iterable[File]) -> Iterator[tuple[File, Original | CorrieError]]:
        return THREADS.map(lambda file: or_fault(read, self._source, file, self._limits), files)

    def _may_write(self, path: str) -> bool:
        try:
            self._writer.check(path)
        except (ConflictError, InvalidInputError) as error:
            self.fail(path, error)
            return False
        return True

    def _recognise(self, file: File, hash: str) -> bool:
        """Take a file whose content the source had before, at whatever path."""
        same = self._complete.get(file.path)
        same = same if same and same.hash == hash else self._complete_by_hash.get(hash)
        if same and self._may_split(file.path):

            def here(path: str) -> str:
                return file.path + path.removeprefix(same.path)

            for path, member in same.members.items():
                if self._add(file, here(path), tuple(map(here, member.containers))):
                    self.hashes[here(path)] = member.hash
            self._close(file, hash, [*map(here, same.members)])
            return True
        if hash in self._held:
            self.hashes[file.path] = hash
        return hash in self._held

    def _documents(self, file: File, original: Original) -> Iterator[Original]:
        """The file itself, or its members."""
        if is_container(file.path, original.data, self._limits):
            if self._may_split(file.path):
                yield from self._members(file, original)
                return
            self.warnings.append(
                f"{file.path} stays one document, to keep its readers and its approved version. "
                "To split it, remove it with `corrie docs remove` and sync again."
            )
        elif file.path in self.known_members:
            raise InvalidInputError(
                "It is no longer an archive or an mbox. If it is not damaged, remove its members "
                "with `corrie docs remove`."
            )
        self.hashes[file.path] = original.hash
        yield original

    def _may_split(self, path: str) -> bool:
        """Members replace a document only if they serve at once, and for the same readers."""
        known = self._writer.known.get(path)
        return known is None or (self._approve and not known.by_hand)

    def _members(self, file: File, container: Original) -> Iterator[Original]:
        paths = []
        for member in expand(file.path, container.data, self._limits):
            paths.append(member.path)
            dated = replace(file, modified=member.modified or file.modified)
            if isinstance(member.data, CorrieError):
                self.fail(member.path, member.data)
            elif self._add(dated, member.path, member.containers):
                self.hashes[member.path] = hash = content_hash(member.data)
                yield Original(member.path, hash, member.data)
        if not paths and file.path not in self.known_members:
            raise InvalidInputError("It is empty: it holds no documents.")
        self._close(file, container.hash, paths)

    def _add(self, container: File, path: str, containers: tuple[str, ...]) -> bool:
        """List a member, if it can have its path."""
        if path in self.files:  # as in a bucket, where a.zip/b can lie beside a.zip
            self.warnings.append(f"A member of {container.path} was skipped: {path} is taken.")
            return False
        self.files[path], self.containers[path] = replace(container, path=path), containers
        return self._may_write(path)

    def _close(self, container: File, hash: str, paths: list[str]) -> None:
        self.opened.add(container.path)
        stamp = stamps.of_member(len(paths), hash, container.stamp)
        for path in filter(self.containers.__contains__, paths):
            self.files[path] = replace(self.files[path], stamp=stamp)
