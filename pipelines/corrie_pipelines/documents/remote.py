"""The client's side of a remote sync: upload what changed, then wait for the server's job."""

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter

from corrie.catalog import jobs
from corrie.catalog.database import batches
from corrie.connections.checkout import Checkout
from corrie.errors import CorrieError, InvalidInputError
from corrie.host.progress import notice, progress
from corrie.host.spill import SpillDict
from corrie.sources import File, Source
from corrie.storage.layout import new_id
from corrie_pipelines.documents import intake, pipeline
from corrie_pipelines.documents.containers.expansion import is_container
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.listing import list_documents
from corrie_pipelines.documents.outcome import SyncResult
from corrie_pipelines.documents.rebuilding import RebuildResult
from corrie_pipelines.documents.recipes import RecipeOverrides
from corrie_pipelines.documents.staging import THREADS, or_fault
from corrie_pipelines.documents.uploads import ListingPart, RebuildRequest, SyncRequest, Uploads

T = TypeVar("T")
_SECONDS_BEFORE_NOTICE = 5
_PAGE = 10_000


def sync(checkout: Checkout, corpus: str, source: Source, options: pipeline.Options) -> SyncResult:
    """The source is read here, with this user's rights. The server gets only bytes."""
    uploads, batch = _service(checkout), new_id()
    known, after = SpillDict[tuple[str, str]](), ""
    while page := uploads.known(checkout.ref, corpus, source.name, options, _PAGE, after):
        known.update(page)
        after = max(page)
    held = SpillDict((hash, None) for hash, _ in known.values())
    options = replace(options, turn=uploads.turn(corpus, source.name), guarded=source.guarded)
    listing = list_documents(source, ((path, stamp) for path, (_, stamp) in known.items()))

    def upload(data: bytes) -> str:
        route = f"/v1/corpora/{quote(corpus, safe='')}/uploads/{batch}"
        return str(checkout.connection.server.request("PUT", route, content=data).json()["hash"])

    def send(file: File) -> File:
        if file.fault:
            return file
        hash, stamp = known.get(file.path, ("", ""))
        if file.stamp and file.stamp == stamp:
            return replace(file, hash=hash)
        original = or_fault(intake.read, source, file, Limits())
        if isinstance(original, CorrieError):
            # It stays listed, so that its readers still reach what the corpus holds of it.
            return replace(file, fault=str(original))
        if original.hash in held:
            return replace(file, hash=original.hash)
        # Even a dry run needs a container, to list its members.
        if options.dry_run and or_fault(is_container, file.path, original.data, Limits()):
            listing.containers.append(file.path)
        if not options.dry_run or file.path in listing.containers:
            upload(original.data)  # a refusal here is no fault of the file, and ends the sync
        return replace(file, hash=original.hash)

    def upload_part(part: ListingPart) -> str:
        return upload(TypeAdapter(ListingPart).dump_json(part))

    listed = []
    try:
        with progress(f"Uploading to {corpus}", len(listing.files)) as advance:
            for some in batches(listing.files.values()):
                part = ListingPart()
                for _, sent in THREADS.map(send, some):
                    part.files.append(sent)
                    advance(1)
                listed.append(upload_part(part))
    except BaseException:
        with suppress(CorrieError):
            uploads.discard(batch)
        raise
    rest = ListingPart([], listing.failed, listing.warnings, listing.containers, listing.complete)
    listed.append(upload_part(rest))
    order = SyncRequest(
        checkout.ref, corpus, source.name, batch, listed, options, trusted=source.trusted
    )
    return _result(checkout, uploads.sync(order), SyncResult)


def sync_landed(
    checkout: Checkout, corpus: str, url: str, name: str, options: pipeline.Options
) -> SyncResult:
    """Raw files are in the lake already, so the server reads them, with this user's rights."""
    order = SyncRequest(checkout.ref, corpus, name, new_id(), "", options, url=url)
    return _result(checkout, _service(checkout).sync(order), SyncResult)


def rebuild(
    checkout: Checkout, corpus: str, wishes: RecipeOverrides, ocr_language: str | None
) -> RebuildResult:
    job = _service(checkout).rebuild(RebuildRequest(checkout.ref, corpus, wishes, ocr_language))
    return _result(checkout, job, RebuildResult)


def _service(checkout: Checkout) -> Uploads:
    if checkout.in_transaction:
        raise InvalidInputError(
            "The server commits this by itself. Run it outside the transaction."
        )
    return checkout.connection.service(Uploads)


def _result(checkout: Checkout, job: jobs.Job, kind: type[T]) -> T:
    queue = checkout.connection.jobs
    if jobs.wait(queue, job.id, _SECONDS_BEFORE_NOTICE).state != "done":
        notice(f"The server is working on job {job.id}. It goes on if you stop waiting.")
    return TypeAdapter(kind).validate_python(jobs.wait(queue, job.id).result)
