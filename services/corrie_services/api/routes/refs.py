"""Branches, tags and their history."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from corrie.catalog.commits.merge import Side
from corrie.catalog.listing import Listing, Page
from corrie.catalog.model import MAIN, Commit, RefInfo
from corrie.versioning.changes import Diff, Merged
from corrie.versioning.choices import Choices
from corrie.versioning.history import History
from corrie.versioning.preview import Preview, preview
from corrie.versioning.review import Review, Reviewer
from corrie_services.api.auth import Caller, WatchedCaller
from corrie_services.api.wording import for_caller

router = APIRouter(prefix="/v1/refs", tags=["refs"])


@dataclass
class Refs:
    refs: list[RefInfo]


@dataclass
class Log:
    commits: list[Commit]


@dataclass
class Contents:
    commit: str
    tables: list[str]
    corpora: list[str]
    datasets: list[str]
    files: list[str]
    views: list[str]


class NewRef(BaseModel, extra="forbid"):
    name: str
    kind: Literal["branch", "tag"] = "branch"
    source: str = MAIN


class PreviewRequest(BaseModel, extra="forbid"):
    """`expect` and `expect_target` are the commits that the ref and `into` must still be at.

    `keep` settles whole entries, and `keep_rows` a table's clashing rows, matched by `key` if it
    has those columns. Under `KIND:NAME` it settles clashing documents, files or samples.
    `recompute` computes SQL features again on the merged rows.
    """

    into: str = MAIN
    keep: dict[str, Side] = {}
    expect: str | None = None
    expect_target: str | None = None
    keep_rows: dict[str, Side] = {}
    key: tuple[str, ...] = ()
    recompute: bool = False


class MergeRequest(PreviewRequest):
    message: str | None = None
    dry_run: bool = False


@router.get("")
def list_refs(caller: Caller) -> Refs:
    """Every branch and tag."""
    return Refs(caller.catalog.refs())


@router.post("", status_code=201)
def create_ref(new: NewRef, caller: Caller) -> RefInfo:
    """A new branch or tag at `source`. It copies nothing."""
    return caller.catalog.create_ref(new.name, new.kind, new.source)


@router.get("/{ref:path}/entries")
def list_entries(ref: str, caller: Caller) -> Contents:
    """The names of what the caller may read at a ref."""
    state = caller.catalog.state(ref)
    kinds = "table", "corpus", "dataset", "files", "view"
    names = ([entry.name for entry in state.of(kind)] for kind in kinds)
    return Contents(state.commit, *names)


@router.get("/{ref:path}/log")
def log(ref: str, caller: Caller, limit: int = 50) -> Log:
    """The commits that led to a ref, newest first."""
    return Log(caller.catalog.log(ref, limit))


@router.get("/{ref:path}/diff")
def diff(
    ref: str,
    caller: Caller,
    against: str = MAIN,
    key: Annotated[tuple[str, ...], Query()] = (),
    limit: int = 20,
) -> Diff:
    """What a ref changed since it parted from `against`. With `key`, the changed rows too."""
    return History(caller).diff(ref, against, key, limit)


@router.get("/{ref:path}/review")
def review(ref: str, caller: Caller, against: str = MAIN) -> Review:
    """The commits and entries that a merge would bring, and what earlier merges left out."""
    return Reviewer(caller).review(ref, against)


@router.get("/{ref:path}/changes")
def list_changes(
    ref: str,
    kind: str,
    name: str,
    caller: Caller,
    against: str = MAIN,
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> Listing:
    """A page of the rows, documents, files or samples that a ref changed in one entry."""
    return Reviewer(caller).listing(ref, against, (kind, name), Page(offset, limit))


@router.post("/{ref:path}/preview")
def preview_merge(ref: str, caller: WatchedCaller, request: PreviewRequest) -> Preview:
    """A merge's conflicts, with their clashing rows and ways out, or else its checks' results."""
    choices = Choices(request.keep, request.keep_rows, request.key, request.recompute)
    found = preview(caller, ref, request.into, choices, request.expect, request.expect_target)
    worded = (replace(each, cause=for_caller(each.cause)) for each in found.conflicts)
    checks = (replace(c, fault=c.fault and for_caller(c.fault)) for c in found.checks)
    return replace(found, conflicts=tuple(worded), checks=tuple(checks))


@router.post("/{ref:path}/merge")
def merge(ref: str, caller: Caller, request: MergeRequest | None = None) -> Merged:
    """Merge a ref into a branch. A conflict gets 409, with `conflicts`, and changes nothing."""
    return History(caller).merge(ref, **dict(request or MergeRequest()))


@router.delete("/{ref:path}")
def delete_ref(ref: str, caller: Caller) -> RefInfo:
    """Delete a branch or tag. It can be made again from the reply's `commit` until `gc`."""
    return caller.catalog.delete_ref(ref, caller.catalog.ref(ref).kind)
