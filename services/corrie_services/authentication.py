"""Who a caller is, by its bearer token, and whether it is within its rate. For every server."""

import time
from collections import Counter

from corrie.access.oidc import Provider
from corrie.access.principal import Principal
from corrie.catalog.auth.directory import TOKEN_PREFIX, authenticate
from corrie.connections.connection import DirectConnection
from corrie.errors import AuthenticationError, BusyError


class Authenticator:
    """Takes the lake's own tokens, and those of its OpenID provider if it has one."""

    def __init__(self, lake: DirectConnection) -> None:
        self._lake = lake
        self._rates = RateLimiter(lake.settings.requests_per_second)
        self.provider = Provider(lake.settings) if lake.settings.oidc_issuer else None

    def admit(self, authorization: str) -> Principal:
        """The caller that an `Authorization` header names. It counts as one request."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise AuthenticationError("Send a token, as the header `Authorization: Bearer TOKEN`.")
        if self.provider and not token.startswith(TOKEN_PREFIX):
            principal = self.provider.identify(token)
        else:
            principal = authenticate(self._lake.database, token)
        self._rates.admit(principal.subject)
        return principal


class RateLimiter:
    """Counts each caller's requests in the present second, on this replica."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._second = 0
        self._counts: Counter[str] = Counter()

    def admit(self, subject: str) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._counts = second, Counter()
        self._counts[subject] += 1
        if self._counts[subject] > self._per_second:
            raise BusyError(f"A caller may send {self._per_second} requests a second. Slow down.")
