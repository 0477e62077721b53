"""A corpus's documents: upload, read, list and remove one."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from glob import escape
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from corrie.catalog import jobs
from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.corpus import Corpus, WritableCorpus
from corrie.corpus.records.documents import Document, DocumentAccess, Removal
from corrie.corpus.review import reading
from corrie.errors import UnavailableError
from corrie.host.paging import first_page
from corrie.storage.layout import check_id
from corrie_pipelines.documents import uploads
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.pipeline import Options, parse_metadata
from corrie_pipelines.documents.uploads import FileUploads, Uploads
from corrie_services.api import wording
from corrie_services.api.auth import Caller
from corrie_services.api.limits import spooled
from corrie_services.api.rpc import expose

JOBS = uploads.JOBS
router = APIRouter()
expose(router, Uploads)
_corpus = APIRouter(prefix="/v1/corpora/{corpus}", tags=["documents"])

_BINARY = "application/octet-stream"
_BYTES = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
_INERT = {"pdf": "application/pdf", "png": "image/png", "jpeg": "image/jpeg"}


@dataclass
class Documents:
    """`next` is the `after` of the next page, if there is one. Ask for that at `commit`."""

    documents: list[Document]
    commit: str
    next: str | None = None


@dataclass
class Uploaded:
    """`status` is the document's, approved or pending; with 202 it is the job's state."""

    path: str
    status: str
    job: str
    commit: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass
class Received:
    hash: str


@_corpus.put(
    "/documents/{path:path}",
    openapi_extra={"requestBody": _BYTES},
    responses={201: {"model": Uploaded}, 202: {"model": Uploaded}},
)
async def put_document(
    corpus: str,
    path: str,
    request: Request,
    caller: Caller,
    response: Response,
    allow: Annotated[tuple[str, ...], Query()] = (),
    approve: bool = False,
    ref: str = MAIN,
    metadata: Annotated[str | None, Query(description="A JSON object, for filters.")] = None,
    ocr_language: str | None = None,
    wait: Annotated[float, Query(ge=0, le=600)] = 30,
    replace: Annotated[bool, Query(description="If false, a taken path gets 409.")] = True,
) -> Uploaded:
    """Add (201) or replace (200) a document. After `wait` seconds: 202, with its job.

    Without `allow`, a document keeps its readers, and a new one is for its sender and admins.
    """
    fields = parse_metadata(metadata)
    options = Options(allow, approve, partial=True, metadata=fields, ocr_language=ocr_language)
    service = FileUploads(caller)
    await run_in_threadpool(service.check, ref, corpus, path, options, replace)
    async with spooled(request, Limits.file_bytes) as file:
        job = await run_in_threadpool(service.put, ref, corpus, path, file, options, replace)
    # Polled from the event loop, so that waiting uploads hold no threads.
    started = time.monotonic()
    while not jobs.is_done(job) and (waited := time.monotonic() - started) < wait:
        await asyncio.sleep(min(0.05 + waited / 20, 0.5))
        with suppress(UnavailableError):  # the job is accepted, and outlasts the outage
            job = await run_in_threadpool(caller.jobs.get, job.id)
    if (result := job.result) is None:
        response.status_code, response.headers["Location"] = 202, f"/v1/jobs/{job.id}"
        return Uploaded(path, job.state, job.id)
    response.status_code = 201 if result["added"] else 200
    status = "pending" if result["pending"] else "approved"
    failed = (f"Failed: {member['path']}: {member['reason']}" for member in result["failed"])
    warnings = tuple(map(wording.for_caller, (*result["notes"], *result["warnings"], *failed)))
    return Uploaded(path, status, job.id, result["commit"], warnings)


@_corpus.put("/uploads/{batch}", openapi_extra={"requestBody": _BYTES})
async def put_file_of_sync(corpus: str, batch: str, request: Request, caller: Caller) -> Received:
    """Hold a file for the job of a remote sync. The library calls this."""
    service = FileUploads(caller)
    check_id(batch)
    async with spooled(request, Limits.file_bytes) as file:
        return Received(await run_in_threadpool(service.receive, batch, file))


@_corpus.get("/documents")
def list_documents(
    corpus: str,
    caller: Caller,
    glob: str = "*",
    ref: str = MAIN,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    after: str = "",
    pending: bool = False,
) -> Documents:
    """The documents that the caller may read, by path. With `pending`, only those that wait."""
    checkout = Checkout(caller, ref).frozen()
    one_more = limit and limit + 1
    found = Corpus(checkout, corpus).documents(glob, limit=one_more, after=after, pending=pending)
    page, last = first_page(found, limit, lambda document: document.path)
    return Documents(page, checkout.state().commit, last)


@_corpus.get("/documents/{path:path}", response_class=Response, responses={200: _BYTES})
def get_document(
    corpus: str, path: str, caller: Caller, ref: str = MAIN, hash: str | None = None
) -> Response:
    """The original file. With a hit's `hash`, the version that the hit came from."""
    checkout = Checkout(caller, ref).frozen()
    documents = Corpus(checkout, corpus)
    name = quote(path.rpartition("/")[2], safe="")
    # An uploaded page must never run with the console's origin.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
        "Corrie-Commit": checkout.state().commit,
    }
    media_type = _INERT.get(documents.document(path).type, _BINARY)
    return Response(documents.original(path, hash=hash), headers=headers, media_type=media_type)


@_corpus.delete("/documents/{path:path}")
def delete_document(
    corpus: str, path: str, caller: Caller, ref: str = MAIN, erase: bool = False
) -> Removal:
    """Remove one document from a branch; with `erase`, from every ref and from the store."""
    return WritableCorpus(Checkout(caller, ref), corpus).remove(escape(path), erase=erase)


@_corpus.get("/text/{path:path}")
def get_text(
    corpus: str,
    path: str,
    caller: Caller,
    ref: str = MAIN,
    hash: str | None = None,
    headings: bool = False,
) -> reading.DocumentText:
    """The extracted text, into which the offsets of hits and citations point."""
    return reading.text(Checkout(caller, ref), corpus, path, hash, headings=headings)


@_corpus.get("/readers/{path:path}")
def get_readers(corpus: str, path: str, caller: Caller, ref: str = MAIN) -> DocumentAccess:
    """Who may read a document, and why."""
    return Corpus(Checkout(caller, ref), corpus).who(path)


router.include_router(_corpus)
