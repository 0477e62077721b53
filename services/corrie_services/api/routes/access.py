"""Tokens, grants, and what someone can read. All of it is for admins."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel

from corrie.access.policy import Grant, Level
from corrie.access.principal import Principal, Role
from corrie.catalog.auth.directory import NewToken, TokenInfo, is_valid
from corrie.catalog.model import MAIN
from corrie.corpus.records.documents import Document
from corrie.errors import InvalidInputError
from corrie.host.paging import first_page
from corrie.maintenance.access_review import AccessReview, Readable, principals_of
from corrie_services.api.auth import Caller

router = APIRouter(prefix="/v1", tags=["access"])

T = TypeVar("T")
Limit = Annotated[int, Query(ge=1, le=10_000)]


@dataclass
class Tokens:
    """Here and in the other listings, `next` is the `after` of the next page, if there is one."""

    tokens: list[TokenInfo]
    next: str | None


@dataclass
class Grants:
    grants: list[Grant]
    next: str | None


@dataclass
class ReadableEntries:
    """`person` has the rights that were tried. `holds` has those of each of their valid tokens."""

    person: Principal
    holds: list[Principal]
    commit: str
    entries: list[Readable]
    next: str | None


@dataclass
class ReadableDocuments:
    commit: str
    documents: list[Document]
    next: str | None


class TokenRequest(BaseModel, extra="forbid"):
    subject: str
    role: Role = "reader"
    groups: tuple[str, ...] = ()
    days: float = 90


class GrantRequest(BaseModel, extra="forbid"):
    scope: str
    name: str
    principal: str
    level: Level = "read"


@router.get("/tokens")
def list_tokens(
    caller: Caller, subject: str = "", ended: bool = False, limit: Limit = 100, after: str = ""
) -> Tokens:
    """The valid tokens, by subject; with `ended`, all. `subject` matches any part of the name."""
    found = (
        token
        for token in caller.directory.tokens()
        if subject.casefold() in token.subject.casefold() and (ended or is_valid(token))
    )
    return Tokens(
        *_page(found, lambda t: (t.subject, t.created_at.isoformat(), t.id), limit, after)
    )


@router.post("/tokens", status_code=201)
def create_token(request: TokenRequest, caller: Caller, response: Response) -> NewToken:
    """A new token. Only this reply has its secret."""
    response.headers["Cache-Control"] = "no-store"
    return caller.directory.create_token(**dict(request))


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(id: str, caller: Caller) -> None:
    """End a token at once."""
    caller.directory.revoke_token(id)


@router.get("/grants")
def list_grants(caller: Caller, limit: Limit = 100, after: str = "") -> Grants:
    """The grants, by scope and name."""
    grants = caller.directory.grants()
    return Grants(*_page(grants, lambda g: (g.scope, g.name, g.principal, g.level), limit, after))


@router.post("/grants")
def add_grant(request: GrantRequest, caller: Caller) -> Grant:
    """Let a principal in. The first grant on a name closes it to everyone else, on every ref."""
    return caller.directory.grant(**dict(request))


@router.delete("/grants/{scope}/{name}/{principal:path}", status_code=204)
def revoke_grant(scope: str, name: str, principal: str, caller: Caller) -> None:
    """Take one grant back. The name stays closed, even if that was its last."""
    caller.directory.revoke(scope, name, principal)


@router.post("/grants/{scope}/{name}/reset", status_code=204)
def reset_grants(scope: str, name: str, caller: Caller) -> None:
    """Drop every grant on a name, which opens it again."""
    caller.directory.reset_grants(scope, name)


def _person(
    caller: Caller,
    subject: str,
    role: Annotated[Role | None, Query(description="By default, as in their newest token.")] = None,
    group: Annotated[tuple[str, ...], Query(description="With `role`.")] = (),
) -> Principal:
    if role:
        return Principal(subject, role, group)
    if group:
        raise InvalidInputError("Give a role with the groups.")
    return next(iter(principals_of(caller, subject)), Principal(subject))


Person = Annotated[Principal, Depends(_person)]


@router.get("/access")
def list_readable_entries(
    caller: Caller, person: Person, ref: str = MAIN, limit: Limit = 100, after: str = ""
) -> ReadableEntries:
    """The tables, views, files, datasets and corpora that someone can read at a ref."""
    review = AccessReview(caller, person, ref)
    entries, last = _page(review.entries(), lambda entry: entry.key, limit, after)
    holds = principals_of(caller, person.subject)
    return ReadableEntries(person, holds, review.state.commit, review.describe(entries), last)


@router.get("/access/corpora/{corpus}")
def list_readable_documents(
    corpus: str,
    caller: Caller,
    person: Person,
    ref: str = MAIN,
    limit: Limit = 100,
    after: str = "",
) -> ReadableDocuments:
    """The documents of a corpus that someone can read, as their own listing has them."""
    review = AccessReview(caller, person, ref)
    found = review.documents(corpus, limit + 1, after)
    return ReadableDocuments(review.state.commit, *first_page(found, limit, lambda d: d.path))


def _page(
    items: Iterable[T], key: Callable[[T], tuple[str, ...]], limit: int, after: str
) -> tuple[list[T], str | None]:
    """One page of a list that is in memory, and the cursor of the next. No name holds a tab."""
    rest = sorted((item for item in items if "\t".join(key(item)) > after), key=key)
    return first_page(rest, limit, lambda item: "\t".join(key(item)))
