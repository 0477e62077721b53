"""Raw files over plain HTTP: list, fetch, put and remove."""

from dataclasses import dataclass
from datetime import UTC, datetime
from glob import escape
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field
from starlette.concurrency import run_in_threadpool

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.files import WritableFiles, committing, reading
from corrie.files.committing import PutResult
from corrie.files.files import RemoveResult
from corrie.files.records import KIND, PART_BYTES, FileInfo, Part, Record, check_path, metadata_text
from corrie.files.service import FileSets
from corrie.files.version import Version
from corrie.host.paging import first_page
from corrie.storage.signing import SignedPut
from corrie_services.api.auth import Caller
from corrie_services.api.limits import spooled
from corrie_services.api.rpc import expose

router = APIRouter()
expose(router, FileSets)
_files = APIRouter(prefix="/v1/files/{name}", tags=["files"])

_MOST_BODY_BYTES = 256 * 2**20
_URL_SECONDS = 15 * 60
_BINARY = "application/octet-stream"
_BYTES = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


@dataclass
class FilePage:
    """`next` is the `after` of the next page, if there is one. Ask for that at `commit`."""

    files: list[FileInfo]
    commit: str
    next: str | None
    folders: list[str]


@dataclass
class FileUrls:
    """The bytes are those of the `urls`, joined in order."""

    file: FileInfo
    urls: list[str]
    commit: str


@dataclass
class SignedPuts:
    requests: list[SignedPut]


class NewParts(BaseModel, extra="forbid"):
    parts: list[Part]


class NewFile(BaseModel, extra="forbid"):
    """A file of more than 16 MiB also lists the hashes of its `parts`."""

    path: str
    size: int
    sha256: Sha256
    parts: list[Sha256] = []
    modified: AwareDatetime | None = None
    metadata: dict[str, Any] = {}

    def record(self) -> Record:
        modified, digests = self.modified or datetime.now(UTC), bytes.fromhex("".join(self.parts))
        text = metadata_text(self.metadata)
        return Record(self.path, self.size, self.sha256, modified, text, digests)


class FileChanges(BaseModel, extra="forbid"):
    put: list[NewFile] = []
    remove: list[str] = []
    ref: str = MAIN
    message: str | None = None


@_files.get("")
def list_files(
    name: str,
    caller: Caller,
    prefix: str = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    after: str = "",
    ref: str = MAIN,
    delimiter: Literal["/"] | None = None,
) -> FilePage:
    """A page of the files under `prefix`, by path. With `delimiter`, deeper ones are `folders`."""
    version, commit = _open(caller, ref, name)
    listing = version.children if delimiter else version.records
    found = list(islice(listing(prefix, after), limit + 1))
    page, last = first_page(found, limit, lambda each: each if isinstance(each, str) else each.path)
    files = [each.info() for each in page if isinstance(each, Record)]
    folders = [each for each in page if isinstance(each, str)]
    return FilePage(files, commit, last, folders)


@_files.get("/content/{path:path}", response_class=Response, responses={200: _BYTES, 307: {}})
def get_file(
    name: str, path: str, caller: Caller, ref: str = MAIN, redirect: bool = True
) -> Response:
    """A redirect to the store; or the bytes, without `redirect` or past 16 MiB. See `urls`."""
    version, commit = _open(caller, ref, name)
    record = version.record(path)
    headers = {"Cache-Control": "no-store", "Corrie-Commit": commit, "Corrie-SHA256": record.sha256}
    if redirect and record.size <= PART_BYTES:
        return RedirectResponse(version.urls(record, _URL_SECONDS)[0], headers=headers)
    headers |= {"Content-Length": str(record.size), "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(reading.blocks(version.store, record), 200, headers, _BINARY)


@_files.get("/urls/{path:path}")
def get_file_urls(name: str, path: str, caller: Caller, ref: str = MAIN) -> FileUrls:
    """Where a file of any size can be fetched from the store, for the next 15 minutes."""
    version, commit = _open(caller, ref, name)
    record = version.record(path)
    return FileUrls(record.info(), version.urls(record, _URL_SECONDS), commit)


@_files.put(
    "/content/{path:path}",
    openapi_extra={"requestBody": _BYTES},
    responses={201: {"model": PutResult}},
)
async def put_file(
    name: str,
    path: str,
    request: Request,
    caller: Caller,
    response: Response,
    ref: str = MAIN,
    metadata: Annotated[str | None, Query(description="A JSON object.")] = None,
    message: str | None = None,
) -> PutResult:
    """Add (201) or replace (200) one file of up to 256 MiB. For more, see `parts`."""
    checkout = Checkout(caller, ref)
    check_path(path)
    await run_in_threadpool(committing.require_writable, checkout, name)
    async with spooled(request, _MOST_BODY_BYTES, "An uploaded file") as file:
        put = WritableFiles(checkout, name).put
        result = await run_in_threadpool(put, {path: file}, metadata=metadata, message=message)
    response.status_code = 201 if result.added else 200
    return result


@_files.post("/parts")
def sign_parts(name: str, new: NewParts, caller: Caller) -> SignedPuts:
    """Requests that send parts straight to the store. Cut a file at every 16 MiB; then `commit`."""
    return SignedPuts(FileSets(caller).sign(name, new.parts))


@_files.post("/commit")
def commit_files(name: str, changes: FileChanges, caller: Caller) -> PutResult:
    """Put files whose parts are in the store, and remove others, as one commit."""
    records = [file.record() for file in changes.put]
    checkout = Checkout(caller, changes.ref)
    return committing.commit_stored(checkout, name, records, changes.remove, changes.message)


@_files.delete("/content/{path:path}")
def delete_file(
    name: str, path: str, caller: Caller, ref: str = MAIN, erase: bool = False
) -> RemoveResult:
    """Remove one file from a branch; with `erase`, from every commit and from the store."""
    return WritableFiles(Checkout(caller, ref), name).remove(escape(path), erase=erase)


def _open(caller: Caller, ref: str, name: str) -> tuple[Version, str]:
    state = caller.catalog.state(ref)
    return Version(caller, state.require(KIND, name)), state.commit


router.include_router(_files)
