"""Every decision on access. Pure functions; what no rule allows is denied."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from corrie.access.principal import EVERYONE, ROLES, Principal, Role
from corrie.errors import AccessDeniedError
from corrie.kinds import KINDS, KindSpec

Level = Literal["read", "write"]
DEFAULT_NAMESPACE = "default"
# Matches no caller. It stands in for the last grant, so that revoking never widens access.
ADMINS_ONLY = "admins only"
AGENT_BRANCHES = "agent/"

# Each action completes the sentence "... may not".
_LEAST_ROLE: dict[str, Role] = {
    "read": "reader",
    "create or delete refs": "writer",
    "commit": "writer",
    "merge": "writer",
    "add documents": "writer",
    "remove documents": "writer",
    "keep a commit for good": "writer",
    "write checkpoints": "writer",
    "fine-tune models": "writer",
    "approve documents": "admin",
    "reject documents": "admin",
    "change readers": "admin",
    "erase documents": "admin",
    "erase files": "admin",
    "configure a corpus": "admin",
    "manage grants": "admin",
    "manage tokens": "admin",
    "protect branches": "admin",
    "read the audit log": "admin",
    "review the access of others": "admin",
    "maintain the lake": "admin",
    "schedule syncs": "admin",
    "have the server read a database": "admin",
    "have the server fetch an address": "admin",
}


@dataclass(frozen=True)
class Grant:
    """Lets `principal` read, or read and write, the entry of kind `scope` with this name."""

    scope: str
    name: str
    principal: str
    level: Level


def may(principal: Principal, action: str) -> bool:
    least = _LEAST_ROLE.get(action)
    return least is not None and ROLES.index(principal.role) >= ROLES.index(least)


def require(principal: Principal, action: str) -> None:
    if not may(principal, action):
        raise AccessDeniedError(
            f"{principal.subject} ({principal.role}) may not {action}: "
            f"that takes the role {_LEAST_ROLE[action]}."
        )


def may_read_document(principal: Principal, readers: Iterable[str]) -> bool:
    """No readers means admins only."""
    return principal.is_admin or not principal.identities.isdisjoint(readers)


def audience_may_read(audience: Iterable[str], readers: Collection[str]) -> bool:
    """Every member does. Groups come with tokens, so a user is not taken to be in one."""
    return EVERYONE in readers or all(name in readers for name in audience)


def common_readers(
    one: Sequence[str],
    other: Sequence[str],
    is_member: Callable[[str, str], bool] = lambda _user, _group: False,
) -> tuple[str, ...]:
    """The principals that are sure to be admitted by both lists."""

    def admits(readers: Sequence[str], principal: str) -> bool:
        if EVERYONE in readers or principal in readers:
            return True
        groups = (r.removeprefix("group:") for r in readers if r.startswith("group:"))
        user = principal.removeprefix("user:")
        return principal.startswith("user:") and any(is_member(user, group) for group in groups)

    return tuple(sorted({p for p in (*one, *other) if admits(one, p) and admits(other, p)}))


def may_read_model(
    principal: Principal, author: str, audience: Sequence[str], documents: Iterable[Sequence[str]]
) -> bool:
    """A model can give away what it learnt, so the readers of each of its documents count too."""
    is_meant = may_manage(principal, author) or may_read_document(principal, audience)
    return is_meant and all(may_read_document(principal, readers) for readers in documents)


def may_manage(principal: Principal, creator: str) -> bool:
    """Tags, pins, jobs and runs belong to whoever made them, and to admins."""
    return principal.is_admin or principal.subject == creator


def may_agent_write(principal: Principal, branch: str, creator: str) -> bool:
    """Only to its caller's branches under `agent/`, whatever the role: a person merges them.

    The caller's other branches are out of reach too, since they may be what production reads.
    """
    is_own = branch.startswith(AGENT_BRANCHES) and principal.subject == creator
    return is_own and may(principal, "commit")


def may_access(
    principal: Principal, kind: str, name: str, level: Level, grants: Sequence[Grant]
) -> bool:
    """An entry is open to every caller's role until a grant names it or its parent.

    From then on only grantees get in, and an entry's own grants replace its parent's. A kind that
    declares no readers is for admins.
    """
    if principal.is_admin:
        return True
    if _spec(kind).readers == "admins" or (level == "write" and not may(principal, "commit")):
        return False
    for scope in _scopes(kind, name):
        if found := [g for g in grants if (g.scope, g.name) == scope]:
            return any(
                g.principal in principal.identities and level in ("read", g.level) for g in found
            )
    return True


def is_restricted(kind: str) -> bool:
    """Callers read different parts of such an entry, so what is made of it starts closed."""
    return _spec(kind).readers == "own rules"


def as_maker(principal: Principal) -> str:
    """The one identity that gets into what this caller makes of a restricted entry."""
    return ADMINS_ONLY if principal.is_admin else f"user:{principal.subject}"


def may_enter(principal: Principal, makers: Collection[str]) -> bool:
    """What two makers have filled holds things that neither may read."""
    return principal.is_admin or principal.identities.issuperset(makers)


def require_access(
    principal: Principal, kind: str, name: str, level: Level, grants: Sequence[Grant]
) -> None:
    if level == "write":
        require(principal, "commit")
    if not may_access(principal, kind, name, level, grants):
        raise AccessDeniedError(
            f"{principal.subject} may not {level} {kind} {name}. An admin can grant that."
        )


def grant_scope(kind: str) -> str:
    """The kind that grants on its entries name."""
    return _spec(kind).shares_names or kind


def grant_name(scope: str, name: str) -> str:
    """One spelling for each name, so that no other spelling slips past a grant."""
    return short_name(name) if _spec(scope).parent else name.casefold()


def short_name(name: str) -> str:
    """Case-folded, and without the default namespace."""
    return name.casefold().removeprefix(f"{DEFAULT_NAMESPACE}.")


def _scopes(kind: str, name: str) -> list[tuple[str, str]]:
    kind, name = grant_scope(kind), grant_name(kind, name)
    if parent := _spec(kind).parent:
        return [(kind, name), (parent, name.rpartition(".")[0] or DEFAULT_NAMESPACE)]
    return [(kind, name)]


def _spec(kind: str) -> KindSpec:
    return KINDS.get(kind, KindSpec())
