"""`POST /v1/sql` as the little of DB-API that dbt uses."""

import json
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import date, datetime
from decimal import Decimal
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from dbt_common.exceptions import DbtDatabaseError

_PAUSES_WHEN_BUSY = (1, 2, 4, 8, 15, 30)
# What JSON carries as text, by the first word of its type.
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("BIGINT", "UBIGINT", "HUGEINT"), int),
    **dict.fromkeys(("FLOAT", "DOUBLE"), float),
    "DECIMAL": Decimal,
    "DATE": date.fromisoformat,
    "TIMESTAMP": datetime.fromisoformat,
}


class Session:
    """A connection that is its own cursor. Each call is one commit or none, so none stays open."""

    def __init__(self, url: str, token: str, branch: str) -> None:
        self._url, self._token, self._branch = url, token, branch
        self._http: HTTPConnection | None = None
        self.message: str | None = None
        self.description: list[tuple[str, str]] = []
        self.rows: list[list[Any]] = []

    def cursor(self) -> "Session":
        return self

    def execute(self, sql: str, bindings: list[Any] | None = None) -> None:
        request = {"query": sql, "params": bindings, "ref": self._branch}
        body = json.dumps(request | {"write": True, "message": self.message}).encode()
        for pause in (*_PAUSES_WHEN_BUSY, 0):
            status, reply = self._post(body)
            if status != HTTPStatus.TOO_MANY_REQUESTS:
                break
            time.sleep(pause)
        if status != HTTPStatus.OK:
            raise DbtDatabaseError(reply.get("detail") or f"{self._url} answered {status}.")
        self.description = [(column["name"], column["type"]) for column in reply["columns"]]
        self.rows, self._truncated = reply["rows"], reply["truncated"]

    def fetchmany(self, size: int | None) -> list[list[Any]]:
        if self._truncated and (size is None or size > len(self.rows)):
            raise DbtDatabaseError(f"The result is past the server's cap of {len(self.rows)} rows.")
        types = [type.replace("(", " ").split()[0] for _, type in self.description]
        return [list(map(_read, row, types)) for row in self.rows[:size]]

    def fetchall(self) -> list[list[Any]]:
        return self.fetchmany(None)

    def close(self) -> None:
        """From another thread, this cancels: the server ends a query whose caller has gone."""
        with suppress(AttributeError, OSError):
            self._http.sock.shutdown(socket.SHUT_RDWR)

    def _post(self, body: bytes) -> tuple[int, dict[str, Any]]:
        address = urlsplit(self._url)
        connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            with closing(connect(address.netloc)) as self._http:
                self._http.request("POST", f"{address.path.rstrip('/')}/v1/sql", body, headers)
                reply = self._http.getresponse()
                is_json = "json" in reply.getheader("Content-Type", "")
                return reply.status, json.load(reply) if is_json else {}
        except (OSError, HTTPException) as error:
            raise DbtDatabaseError(f"No answer from Corrie at {self._url}: {error}") from None


def _read(value: Any, type: str) -> Any:
    """A date that Python lacks, such as infinity, stays text."""
    if type in _READERS and isinstance(value, str):
        with suppress(ValueError):
            return _READERS[type](value)
    return value
