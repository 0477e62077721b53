"""The profile, and dbt's connections to the service."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from dbt.adapters.contracts.connection import (
    AdapterResponse,
    Connection,
    ConnectionState,
    Credentials,
)
from dbt.adapters.corrie.session import Session
from dbt.adapters.sql import SQLConnectionManager
from dbt_common.exceptions import DbtConfigError

_REPORT = ["statement", "name", "rows", "notes"]


@dataclass
class CorrieCredentials(Credentials):
    database: str = "corrie"
    schema: str = "default"
    url: str = ""
    token: str = ""
    branch: str = ""

    def __post_init__(self) -> None:
        address = urlsplit(self.url)
        if not (address.scheme in ("http", "https") and address.netloc and self.branch):
            raise DbtConfigError("The profile needs a `url`, as http://HOST:PORT, and a `branch`.")
        self.token = self.token.strip()

    @property
    def type(self) -> str:
        return "corrie"

    @property
    def unique_field(self) -> str:
        return self.url

    def _connection_keys(self) -> tuple[str, ...]:
        return "url", "branch", "schema", "database"


class CorrieConnections(SQLConnectionManager):
    TYPE = "corrie"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state != ConnectionState.OPEN:
            profile = connection.credentials
            connection.handle = Session(profile.url, profile.token, profile.branch)
            connection.state = ConnectionState.OPEN
        return connection

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        """dbt enters this for each statement, under the name of the node that it builds."""
        connection = self.get_thread_connection()
        connection.handle.message = f"dbt: {connection.name}"
        yield

    @classmethod
    def get_response(cls, cursor: Session) -> AdapterResponse:
        """A script's reply has a row for each statement. The last with a count is reported."""
        is_report = [name for name, _ in cursor.description] == _REPORT
        counted = [row for row in cursor.rows if row[2] is not None] if is_report else []
        if not counted:
            return AdapterResponse("OK")
        statement, _, rows, _ = counted[-1]
        return AdapterResponse(f"{statement} {rows}", statement, rows)

    @classmethod
    def data_type_code_to_name(cls, type_code: str) -> str:
        return type_code

    def cancel(self, connection: Connection) -> None:
        connection.handle.close()

    def begin(self) -> None:
        """There are no transactions across calls: the branch is what keeps a run apart."""

    def commit(self) -> None:
        pass
