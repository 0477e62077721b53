"""Datasets over plain HTTP: look through the samples, and correct their labels.

A key can be any text, such as `../a`, which a client would rewrite in a path. So it is a parameter.
"""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, FiniteFloat, StrictInt

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.training.browse import samples
from corrie.training.browse.samples import DatasetSummary, Sample, SamplePage, Samples
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1/datasets/{name}", tags=["datasets"])

_BINARY = "application/octet-stream"
# The console's origin holds tokens, so no browser may take a sample for a page.
_INERT = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


class Labels(BaseModel, extra="forbid"):
    """`labels` are by whole key. A name that no class has makes a new one."""

    labels: dict[str, str | StrictInt | FiniteFloat] = Field(min_length=1, max_length=10_000)
    ref: str = MAIN
    message: str | None = None


class Relabelled(BaseModel):
    changed: int
    commit: str


def _open(name: str, caller: Caller, ref: str = MAIN) -> Samples:
    return Samples(Checkout(caller, ref), name)


Opened = Annotated[Samples, Depends(_open)]


@router.get("")
def describe_dataset(dataset: Opened) -> DatasetSummary:
    """A dataset's size, fields, classes and attributes."""
    return dataset.summary()


@router.get("/samples")
def list_samples(
    dataset: Opened,
    where: Annotated[str, Query(description="SQL, over the columns of `samples()`.")] = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    after: str = "",
) -> SamplePage:
    """A page of the samples that meet `where`, in order of key, with a preview of each field."""
    return dataset.page(where, limit, after)


@router.get("/sample")
def get_sample(dataset: Opened, key: str, response: Response) -> Sample:
    """One sample, with longer previews."""
    response.headers["Corrie-Commit"] = dataset.commit
    return dataset.sample(key)


@router.get("/content", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
def get_content(dataset: Opened, key: str, field: str | None = None) -> Response:
    """The bytes of a sample's field, as a download. Its only field needs no name."""
    size, blocks = dataset.content(key, field)
    headers = _INERT | {"Corrie-Commit": dataset.commit, "Content-Length": str(size)}
    return StreamingResponse(blocks, 200, headers | {"Content-Disposition": "attachment"}, _BINARY)


@router.get(
    "/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}, "image/png": {}}}},
)
def get_thumbnail(
    dataset: Opened,
    key: str,
    field: str | None = None,
    size: Annotated[int, Query(ge=16, le=2048)] = 256,
) -> Response:
    """A field's image as a new JPEG or PNG, of at most `size` pixels a side."""
    picture, media_type = dataset.thumbnail(key, field, size)
    return Response(picture, 200, _INERT | {"Corrie-Commit": dataset.commit}, media_type)


@router.post("/relabel")
def relabel(name: str, new: Labels, caller: Caller) -> Relabelled:
    """Change the labels of some samples on a branch, as one commit."""
    result = samples.relabel(Checkout(caller, new.ref), name, new.labels, new.message)
    return Relabelled(changed=result.written, commit=result.commit)
