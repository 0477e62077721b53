"""The server's side of a remote sync or an upload: files wait in the store for their job."""

import hashlib
import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any, cast

from pydantic import TypeAdapter, ValidationError

from corrie.access import policy
from corrie.catalog.jobs import Job, batch_prefix
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection, DirectConnection
from corrie.corpus.write.fencing import SyncFence
from corrie.corpus.write.puts import LastSynced
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    check_format,
)
from corrie.sources import Failure, File, Source
from corrie.sources.lake import LakeUrl
from corrie.storage.layout import check_id, new_id
from corrie_pipelines.documents import rebuilding
from corrie_pipelines.documents.containers import stamps
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.listing import Listing, open_for_sync
from corrie_pipelines.documents.outcome import SyncResult
from corrie_pipelines.documents.pipeline import Options, Sync
from corrie_pipelines.documents.recipes import RecipeOverrides

SOURCE_OF_UPLOADS = "upload"
_FORMAT = 1


@dataclass
class ListingPart:
    """A `Listing`, or some of it, as a client sends it."""

    files: list[File] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    containers: list[str] = field(default_factory=list)
    complete: bool = True


@dataclass(frozen=True)
class SyncRequest:
    """A remote sync's job: the client's listing. Files that the corpus lacks are in `batch`.

    A listing can be too long for a request's body, so it may be the hashes of uploaded parts.
    """

    ref: str
    corpus: str
    source: str
    batch: str
    listing: ListingPart | str | list[str]
    options: Options
    format: int = _FORMAT
    url: str | None = None
    """Raw files of the lake to sync, in place of a listing."""
    trusted: bool = True


@dataclass(frozen=True)
class RebuildRequest:
    ref: str
    corpus: str
    wishes: RecipeOverrides
    ocr_language: str | None = None
    format: int = _FORMAT


class Uploads:
    """What a remote sync asks of the server."""

    def __init__(self, connection: Connection) -> None:
        policy.require(connection.principal, "add documents")
        self._connection = cast(DirectConnection, connection)

    def known(
        self,
        ref: str,
        corpus: str,
        source: str,
        options: Options,
        limit: int | None = None,
        after: str = "",
    ) -> dict[str, tuple[str, str]]:
        """The hash and the stamp of each of the source's files that the caller may read.

        With `limit`, about that many: those from after the path `after`.
        """
        checkout = Checkout(self._connection, ref)
        options.require_rights(checkout)
        with CorpusWriter(checkout, corpus, source=source, formerly=options.moved_from) as writer:
            page = writer.known_after(after, limit)
        files = page | dict(stamps.complete(stamps.by_container(page)))
        return {path: (known.hash, known.stamp) for path, known in files.items()}

    def turn(self, corpus: str, source: str) -> int:
        """A number that orders this sync among the source's. Take it before listing."""
        return SyncFence(self._connection.database, corpus, source).take()

    def sync(self, order: SyncRequest) -> Job:
        """Queue the sync."""
        order.options.require_rights(Checkout(self._connection, order.ref))
        check_id(order.batch)
        return self._connection.jobs.submit("sync", encode(order), concurrency_key=order.corpus)

    def rebuild(self, order: RebuildRequest) -> Job:
        """Queue a rebuild."""
        policy.require(self._connection.principal, "configure a corpus")
        return self._connection.jobs.submit("rebuild", encode(order), concurrency_key=order.corpus)

    def discard(self, batch: str) -> None:
        """Delete the files of one of the caller's batches."""
        store = self._connection.storage.root
        store.delete(found.key for found in store.list(_prefix(self._connection, batch)))


class FileUploads(Uploads):
    """Also takes files' bytes, which come by plain PUT and not by RPC."""

    def check(
        self, ref: str, corpus: str, path: str, options: Options, replaces: bool = True
    ) -> None:
        """Raise whatever refuses an upload without its content. Call it before reading that."""
        checkout = Checkout(self._connection, ref)
        options.require_rights(checkout)
        with CorpusWriter(checkout, corpus, source=SOURCE_OF_UPLOADS) as writer:
            writer.check(path)
            if not replaces and _held(writer, path):
                raise _taken(corpus, path)
            writer.check_readers(path, options.allow, exact=True)

    def receive(self, batch: str, data: bytes | IO[bytes]) -> str:
        """Keep one file for a job to come, and return its hash."""
        file, digest = _as_file(data), hashlib.sha256()
        file.seek(0)
        while block := file.read(2**18):
            digest.update(block)
        file.seek(0)
        hash, store = digest.hexdigest(), self._connection.storage.root
        key = _prefix(self._connection, batch) + hash
        with store.errors(key):  # `Store.put` would hold twelve parts at once
            store.client().put(key, file, max_concurrency=1)
        return hash

    def put(
        self,
        ref: str,
        corpus: str,
        path: str,
        data: bytes | IO[bytes],
        options: Options,
        replaces: bool = True,
    ) -> Job:
        """Queue one document. What can be refused without reading it is refused now."""
        self.check(ref, corpus, path, options, replaces)
        batch, size = new_id(), _as_file(data).seek(0, io.SEEK_END)
        file = File(path, size, "", datetime.now(UTC), hash=self.receive(batch, data))
        order = SyncRequest(ref, corpus, SOURCE_OF_UPLOADS, batch, ListingPart([file]), options)
        payload = encode(order) | {"path": path, "hash": file.hash, "replaces": replaces}
        return self._connection.jobs.submit("upload", payload, concurrency_key=order.corpus)


class _Uploaded(Source):
    """The files that a client has listed and uploaded, as the source of the server's sync."""

    guarded = False  # the client says so in the options

    def __init__(self, connection: Connection, order: SyncRequest) -> None:
        self.name, self.trusted, self._listing = order.source, order.trusted, order.listing
        self._store = connection.storage.root.under(_prefix(connection, order.batch))

    def listing(self) -> Listing:
        whole, given = Listing(), self._listing
        for part in map(self._part, given if isinstance(given, list) else [given]):
            whole.files.update((file.path, file) for file in part.files)
            whole.failed += part.failed
            whole.warnings += part.warnings
            whole.containers += part.containers
            whole.complete &= part.complete
        return whole

    def _part(self, given: ListingPart | str) -> ListingPart:
        if isinstance(given, ListingPart):
            return given
        try:
            return TypeAdapter(ListingPart).validate_json(self._get(given))
        except ValidationError as error:
            raise InvalidInputError("The list of files is malformed. Sync again.") from error

    def open(self, file: File) -> IO[bytes]:
        return io.BytesIO(self._get(file.hash or ""))

    def _get(self, hash: str) -> bytes:
        try:
            if re.fullmatch("[0-9a-f]{64}", hash):
                with suppress(NotFoundError):
                    data = io.BytesIO()  # `get` would hold the file twice
                    self._store.download(self._store.prefix + hash, data)
                    return data.getvalue()
                self._store.probe()
        except (AccessDeniedError, NotFoundError) as error:
            # A store that refuses the lake's keys, or lacks its bucket, is no fault of the file.
            raise UnavailableError(str(error)) from error
        raise InvalidInputError("The server does not have its content. Send it again.")


def _as_file(data: bytes | IO[bytes]) -> IO[bytes]:
    return io.BytesIO(data) if isinstance(data, bytes) else data


def _prefix(connection: Connection, batch: str) -> str:
    return batch_prefix(connection.principal.subject, batch)


def encode(value: object) -> dict[str, Any]:
    """A dataclass as JSON."""
    return TypeAdapter(type(value)).dump_python(value, mode="json")


def _sync(connection: Connection, payload: dict[str, Any]) -> tuple[Sync, SyncResult]:
    check_format("This job", payload["format"], _FORMAT)
    order = TypeAdapter(SyncRequest).validate_python(payload)
    if order.url is not None:
        checkout = Checkout(connection, order.ref).deriving()
        # Parsed first: a caller must not make the server read a folder of its own.
        files = open_for_sync(str(LakeUrl.parse(order.url)), checkout)
        files.name = order.source
        sync = Sync(checkout, order.corpus, files, order.options, Limits())
        return sync, sync.run()
    checkout, source = Checkout(connection, order.ref), _Uploaded(connection, order)
    sync = Sync(checkout, order.corpus, source, order.options, Limits())
    return sync, sync.run(source.listing())


def _run_sync(connection: Connection, payload: dict[str, Any]) -> dict[str, Any]:
    return encode(_sync(connection, payload)[1])


def _held(writer: CorpusWriter, path: str) -> Mapping[str, LastSynced]:
    """The uploaded document at a path, or the members of the container there."""
    writer.know_only([path], ())
    return writer.known


def _taken(corpus: str, path: str) -> AlreadyExistsError:
    return AlreadyExistsError(f"{corpus} already has {path}. Replace it, or use another path.")


def _at_its_turn(connection: Connection, payload: dict[str, Any]) -> dict[str, Any]:
    """Whether an upload is a new document is sure only once those before it have run."""
    corpus, path, options = payload["corpus"], payload["path"], payload["options"]
    checkout, caller = Checkout(connection, payload["ref"]), connection.principal
    with CorpusWriter(checkout, corpus, source=SOURCE_OF_UPLOADS) as writer:
        held = _held(writer, path)
    is_repeat = path in held and held[path].hash == payload["hash"]  # as after a crash
    if held and not (payload["replaces"] or is_repeat):
        raise _taken(corpus, path)
    if held or options["allow"] or caller.is_admin:
        return payload
    # With no readers it would vanish for its sender, and block its path.
    return payload | {"options": options | {"allow": [f"user:{caller.subject}"]}}


def _run_upload(connection: Connection, payload: dict[str, Any]) -> dict[str, Any]:
    check_format("This job", payload["format"], _FORMAT)
    is_labelled = "path" in payload  # not if an earlier release queued it
    sync, result = _sync(connection, _at_its_turn(connection, payload) if is_labelled else payload)
    if not (result.changes or result.unchanged):  # else the other members of a container are in
        for path, fault in sync.faults.items():
            raise type(fault)(f"{path}: {fault}")
    return encode(result)


def _run_rebuild(connection: Connection, payload: dict[str, Any]) -> dict[str, Any]:
    check_format("This job", payload["format"], _FORMAT)
    order = TypeAdapter(RebuildRequest).validate_python(payload)
    checkout = Checkout(connection, order.ref)
    return encode(
        rebuilding.run(checkout, order.corpus, order.wishes, order.ocr_language, Limits())
    )


JOBS: dict[str, Callable[[Connection, dict[str, Any]], dict[str, Any]]] = {
    "sync": _run_sync,
    "upload": _run_upload,
    "rebuild": _run_rebuild,
}
