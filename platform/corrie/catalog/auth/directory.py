"""Tokens, grants and the audit log."""

import hashlib
import secrets
import time
from dataclasses import asdict, astuple, dataclass, field
from datetime import datetime
from typing import Any

from corrie.access import policy
from corrie.access.policy import ADMINS_ONLY, Grant, Level
from corrie.access.principal import ROLES, Principal, Role, check_identities, check_subject
from corrie.catalog.auth import audit, closures, rights
from corrie.catalog.auth.audit import AuditEvent
from corrie.catalog.database import Database, insert, moment
from corrie.catalog.model import check_name
from corrie.catalog.schema.access import grants, tokens
from corrie.errors import AuthenticationError, InvalidInputError, NotFoundError
from corrie.kinds import SCOPES

TOKEN_PREFIX = "corrie_"


@dataclass(frozen=True)
class TokenInfo:
    """What is known of a token. The token itself is not stored."""

    id: str
    subject: str
    role: Role
    groups: tuple[str, ...]
    created_at: datetime
    expires_at: datetime
    revoked: bool


@dataclass(frozen=True)
class NewToken(TokenInfo):
    """A token that was just made. Its secret, `token`, is shown only this once."""

    token: str = field(repr=False)


class Directory:
    """Manages tokens and grants, and reads the audit log. All but `whoami` is for admins."""

    def __init__(self, database: Database, principal: Principal) -> None:
        self._database = database
        self._principal = principal

    def whoami(self) -> Principal:
        """The caller."""
        return self._principal

    def create_token(
        self, subject: str, role: Role = "reader", groups: tuple[str, ...] = (), days: float = 90
    ) -> NewToken:
        """A token that lasts `days`."""
        policy.require(self._principal, "manage tokens")
        if role not in ROLES:
            raise InvalidInputError(f"{role!r} is not a role. Use one of: {', '.join(ROLES)}.")
        if not 0 < days <= 3650:
            raise InvalidInputError("A token lasts more than 0 and at most 3,650 days.")
        if isinstance(groups, str):
            groups = (groups,)
        token, now = TOKEN_PREFIX + secrets.token_urlsafe(32), time.time()
        row = {
            "id": secrets.token_hex(6),
            "subject": check_subject(subject),
            "role": role,
            "groups": sorted({check_subject(group, "group") for group in groups}),
            "created_at": now,
            "expires_at": now + days * 86400,
            "revoked": False,
        }
        with self._database.write() as sql:
            sql.execute(tokens.insert().values(digest=_digest(token), **row))
            audit.add(sql, self._principal, "token.create", row)
        return NewToken(**vars(_token_info(row)), token=token)

    def tokens(self) -> list[TokenInfo]:
        """Every token, newest first."""
        policy.require(self._principal, "manage tokens")
        with self._database.read() as sql:
            rows = sql.execute(tokens.select().order_by(tokens.c.created_at.desc()))
            return [_token_info(row) for row in rows.mappings()]

    def revoke_token(self, id: str) -> None:
        """End a token at once."""
        policy.require(self._principal, "manage tokens")
        with self._database.write() as sql:
            revoked = tokens.update().where(tokens.c.id == id).values(revoked=True)
            if not sql.execute(revoked).rowcount:
                raise NotFoundError("No token has that id. `corrie token list` shows the ids.")
            audit.add(sql, self._principal, "token.revoke", {"id": id})

    def grant(self, scope: str, name: str, principal: str, level: Level = "read") -> Grant:
        """Let a principal in. The first grant on a name closes it to everyone else.

        `scope` is the kind of entry that has the name, as `grants` and a diff spell it.
        """
        policy.require(self._principal, "manage grants")
        if scope not in SCOPES or level not in ("read", "write"):
            raise InvalidInputError(f"Grant read or write on one of: {', '.join(SCOPES)}.")
        check_identities([principal])
        scope = policy.grant_scope(scope)
        grant = Grant(scope, policy.grant_name(scope, check_name(scope, name)), principal, level)
        with self._database.write() as sql:
            # A sole maker stays in. Several would get to read each other's.
            if len(makers := closures.lift(sql, scope, grant.name)) == 1:
                sql.execute(insert(sql, grants).values(asdict(makers[0])).on_conflict_do_nothing())
            sql.execute(grants.delete().where(*_on(scope, name), grants.c.principal == ADMINS_ONLY))
            sql.execute(
                insert(sql, grants)
                .values(asdict(grant))
                .on_conflict_do_update(index_elements=grants.primary_key, set_={"level": level})
            )
            audit.add(sql, self._principal, "grant.add", asdict(grant))
        return grant

    def revoke(self, scope: str, name: str, principal: str) -> None:
        """Take a grant back. If it was the last, the name stays closed to all but admins."""
        policy.require(self._principal, "manage grants")
        scope = policy.grant_scope(scope)
        with self._database.write() as sql:
            doomed = grants.delete().where(*_on(scope, name), grants.c.principal == principal)
            was_maker = closures.revoke(sql, scope, policy.grant_name(scope, name), principal)
            if not (was_granted := sql.execute(doomed).rowcount) and not was_maker:
                raise NotFoundError(f"{principal} has no grant on {scope} {name}.")
            if was_granted and not sql.execute(grants.select().where(*_on(scope, name))).first():
                closed = Grant(scope, policy.grant_name(scope, name), ADMINS_ONLY, "write")
                sql.execute(grants.insert().values(asdict(closed)))
            detail = {"scope": scope, "name": name, "principal": principal}
            audit.add(sql, self._principal, "grant.revoke", detail)

    def reset_grants(self, scope: str, name: str) -> None:
        """Drop every grant on a name, which opens it again."""
        policy.require(self._principal, "manage grants")
        with self._database.write() as sql:
            lifted = closures.lift(sql, policy.grant_scope(scope), policy.grant_name(scope, name))
            if not (sql.execute(grants.delete().where(*_on(scope, name))).rowcount or lifted):
                raise NotFoundError(f"There is no grant on {scope} {name}.")
            audit.add(sql, self._principal, "grant.reset", {"scope": scope, "name": name})

    def grants(self) -> list[Grant]:
        """Every grant. What was made from documents, and is still closed, shows as its maker's."""
        policy.require(self._principal, "manage grants")
        with self._database.read() as sql:
            return sorted({*rights.all_grants(sql), *closures.as_grants(sql)}, key=astuple)

    def audit(
        self,
        subject: str | None = None,
        action: str | None = None,
        since: datetime | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[AuditEvent]:
        """Events, newest first. `action` matches a start; `before` pages by event id."""
        policy.require(self._principal, "read the audit log")
        if not 0 < limit <= 10_000:
            raise InvalidInputError("limit must be from 1 to 10,000.")
        with self._database.read() as sql:
            return audit.search(sql, subject, action, since, before, limit)


def is_valid(token: TokenInfo) -> bool:
    return not token.revoked and token.expires_at.timestamp() >= time.time()


def authenticate(database: Database, token: str) -> Principal:
    with database.read() as sql:
        row = sql.execute(tokens.select().where(tokens.c.digest == _digest(token))).first()
    if row is None or not is_valid(_token_info(row._mapping)):
        raise AuthenticationError(
            "The token is unknown, expired or revoked. An admin makes one with "
            "`corrie token create`."
        )
    return Principal(row.subject, row.role, tuple(row.groups))


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def _on(scope: str, name: str) -> tuple[Any, Any]:
    scope, name = policy.grant_scope(scope), policy.grant_name(scope, name)
    return grants.c.scope == scope, grants.c.name == name


def _token_info(row: Any) -> TokenInfo:
    times = moment(row["created_at"]), moment(row["expires_at"])
    return TokenInfo(
        row["id"], row["subject"], row["role"], tuple(row["groups"]), *times, row["revoked"]
    )
