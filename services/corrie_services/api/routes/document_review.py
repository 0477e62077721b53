"""Looking after a corpus: browse it, compare versions, and approve, share or remove many."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.corpus.records.documents import Removal
from corrie.corpus.review import browsing, comparing, principals
from corrie.corpus.review.bulk import Bulk
from corrie.corpus.review.selection import Selection
from corrie.corpus.versions.view import View
from corrie.host.paging import first_page
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["documents"])

_LONGEST_FILTER = 200
_MOST_ROWS = 1000
Limit = Annotated[int, Query(ge=1, le=_MOST_ROWS)]


@dataclass
class Paths:
    paths: list[str]


@dataclass
class Principals:
    principals: list[str]
    next: str | None


class Chosen(BaseModel, extra="forbid"):
    """Documents by `glob`, or else by `paths` and `folders`, which are plain text."""

    glob: str | None = None
    paths: list[str] = Field([], max_length=_MOST_ROWS)
    folders: list[str] = Field([], max_length=_MOST_ROWS, description='The top folder is "".')
    filter: str = Field("", max_length=_LONGEST_FILTER, description="Narrows the folders.")
    pending: bool = Field(False, description="Narrows the folders.")
    ref: str = MAIN
    commit: str | None = Field(
        None,
        description="That of the listing. Documents that came since are left out, and if one has "
        "changed, the call is refused.",
    )
    epoch: int | None = Field(
        None,
        ge=0,
        lt=2**31,
        description="That of an admin's listing. If a document's readers or approval have changed "
        "since, the call is refused.",
    )

    def of(self, corpus: str, caller: Connection) -> Bulk:
        selection = Selection(**self.model_dump(include={*Selection.__dataclass_fields__}))
        return Bulk(Checkout(caller, self.ref), corpus, selection)


class Approval(Chosen):
    hash: str | None = None


class NewReaders(Chosen):
    allow: list[str]
    keep_others: bool = Field(False, description="Each document also keeps its present readers.")
    drop: list[str] = Field([], description="With `keep_others`: but for these.")


@router.get("/corpora/{corpus}/browse")
def browse_documents(
    corpus: str,
    caller: Caller,
    folder: str = "",
    filter: Annotated[str, Query(max_length=_LONGEST_FILTER)] = "",
    pending: bool = False,
    ref: str = MAIN,
    limit: Limit = 100,
    after: str = "",
) -> browsing.FolderPage:
    """A folder's documents and subfolders, as far as the caller may read them.

    With `pending`, or a `filter` of words in a path, title or reader: its documents at any depth.
    """
    view = View.open(Checkout(caller, ref), corpus)
    return browsing.page(view, browsing.Scope(folder, filter, pending), limit, after)


@router.get("/corpora/{corpus}/changes/{path:path}")
def get_changes(
    corpus: str,
    path: str,
    caller: Caller,
    ref: str = MAIN,
    against: str | None = None,
    was: str | None = None,
) -> comparing.TextChanges:
    """How a document's newest text differs from the approved one, or from that at `against`.

    `was` is its path there, if that is another.
    """
    return comparing.changes(Checkout(caller, ref), corpus, path, against, was)


@router.post("/corpora/{corpus}/readers")
def set_readers(corpus: str, change: NewReaders, caller: Caller) -> Paths:
    """Change the readers of the chosen documents, on every ref. For admins."""
    documents = change.of(corpus, caller)
    if change.keep_others:
        return Paths(documents.amend_readers(change.allow, change.drop))
    return Paths(documents.allow(change.allow))


@router.post("/corpora/{corpus}/approve")
def approve_documents(corpus: str, approval: Approval, caller: Caller) -> Paths:
    """Approve the newest content of the chosen documents. With `hash`, only that content."""
    return Paths(approval.of(corpus, caller).approve())


@router.post("/corpora/{corpus}/reject")
def reject_documents(corpus: str, review: Approval, caller: Caller) -> Removal:
    """Drop the pending content of the chosen documents. Approved versions stay."""
    return review.of(corpus, caller).reject()


@router.post("/corpora/{corpus}/remove")
def remove_documents(corpus: str, chosen: Chosen, caller: Caller) -> Removal:
    """Remove the chosen documents from a branch, in one commit."""
    return chosen.of(corpus, caller).remove()


@router.get("/principals", tags=["callers"])
def list_principals(
    caller: Caller, filter: str = "", ref: str = MAIN, limit: Limit = 100, after: str = ""
) -> Principals:
    """Known users and groups, to pick readers from.

    A writer gets their own, and the readers of what they may read. An admin also gets those of
    tokens, grants and recent audit events.
    """
    found = [name for name in principals.known(Checkout(caller, ref), filter) if name > after]
    return Principals(*first_page(found, limit, str))
