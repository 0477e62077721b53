"""Connections to a lake: direct to its catalog and store, or remote through a server."""

import getpass
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from corrie.access.principal import Principal
from corrie.catalog import setup
from corrie.catalog.auth import audit
from corrie.catalog.auth.directory import Directory
from corrie.catalog.auth.vendor import SqlVendor
from corrie.catalog.catalog import Catalog, DirectCatalog
from corrie.catalog.database import Database
from corrie.catalog.jobs import JobQueue, Jobs
from corrie.catalog.kind import kind_of
from corrie.errors import AccessDeniedError, CancelledError, InvalidInputError, UnavailableError
from corrie.settings import Settings
from corrie.storage.credentials import Credentials
from corrie.storage.storage import DirectStorage, Storage, VendedStorage, Vendor
from corrie.storage.store import Store

if TYPE_CHECKING:
    from corrie.connections.rpc import Server

T = TypeVar("T")


class Connection:
    """One caller's catalog and storage. It can be pickled, and reopens in the other process."""

    settings: Settings
    catalog: Catalog
    storage: Storage
    directory: Directory
    jobs: Jobs
    is_remote: bool
    serves_caller = False
    """True on a server, where work for one caller must not endanger the others."""
    is_cancelled: Callable[[], bool] | None = None
    """Set by a server for one request: whether its caller has cancelled it, or has gone."""

    @staticmethod
    def open(settings: Settings) -> "Connection":
        return RemoteConnection(settings) if settings.url else DirectConnection.as_owner(settings)

    @cached_property
    def principal(self) -> Principal:
        return self.directory.whoami()

    @property
    def database(self) -> Database:
        raise AccessDeniedError("This needs direct access to the lake: run it on the server.")

    @property
    def server(self) -> "Server":
        raise InvalidInputError("This needs a server: set CORRIE_URL and CORRIE_TOKEN.")

    def service(self, api: Callable[..., T], build: Callable[[Any], T] | None = None) -> T:
        """An instance of the class `api`, or of `build`; when remote, an RPC client for it."""
        return _rpc_client(api, self.server) if self.is_remote else (build or api)(self)

    def record(self, action: str, detail: dict[str, Any]) -> None:
        """Add to the audit log, beside the catalog. Name documents by id, never by text."""
        with self.database.write(serial=False) as sql:
            audit.add(sql, self.principal, action, detail)

    def check_cancelled(self) -> None:
        if self.is_cancelled and self.is_cancelled():
            raise CancelledError("The query was cancelled.")

    def close(self) -> None:
        (self.server if self.is_remote else self.database).close()


class DirectConnection(Connection):
    """Holds the database and the lake's own keys: the owner's connection, or a server's."""

    catalog: DirectCatalog
    jobs: JobQueue
    is_remote = False

    def __init__(
        self, settings: Settings, database: Database, root: Store, caller: Principal | None
    ) -> None:
        self.settings = settings
        self._database = database
        self._caller = caller
        self.serves_caller = caller is not None
        principal = caller or Principal(_login_name(), "admin")
        self.catalog = DirectCatalog(database, root, principal, partial(kind_of, self))
        self.directory = Directory(database, principal)
        self.jobs = JobQueue(database, principal)
        vendor = SqlVendor(database, principal, root, settings.s3_public_endpoint)
        self.storage = DirectStorage(vendor, root, owner=caller is None)

    @classmethod
    def as_owner(cls, settings: Settings) -> "DirectConnection":
        """With the lake's own keys, as an admin. An empty database and store become a lake."""
        root = Store(_root_credentials(settings))
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database(settings.catalog_url, settings.catalog_password)
        setup.prepare(database, root)
        return cls(settings, database, root, None)

    def acting_as(self, caller: Principal | None) -> "DirectConnection":
        """The same lake with a caller's rights; None is the owner. This costs nothing."""
        return DirectConnection(self.settings, self._database, self.storage.root, caller)

    def served_catalog(self) -> Catalog:
        """The catalog for a client's own calls: it validates their changes, and lists no more."""
        kind = partial(kind_of, self)
        return Catalog(self._database, self.storage.root, self.principal, kind, served=True)

    @property
    def database(self) -> Database:
        return self._database

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.settings, self._caller)


class RemoteConnection(Connection):
    """Holds a token: calls go to a server, and bytes to the store with vended credentials."""

    is_remote = True

    def __init__(self, settings: Settings) -> None:
        from corrie.connections.rpc import Server

        self.settings = settings
        self._server = Server(settings.url, settings.token)
        self.catalog = _rpc_client(Catalog, self._server)
        self.directory = _rpc_client(Directory, self._server)
        self.jobs = _rpc_client(Jobs, self._server)
        self.storage = VendedStorage(_rpc_client(Vendor, self._server))

    @property
    def server(self) -> "Server":
        return self._server

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteConnection, (self.settings,)


def _rpc_client(protocol: Callable[..., T], server: "Server") -> T:
    from corrie.connections.rpc import RpcClient

    return cast(T, RpcClient(cast(type, protocol), server))


def _reopen(settings: Settings, caller: Principal | None) -> DirectConnection:
    return DirectConnection.as_owner(settings).acting_as(caller)


def _root_credentials(settings: Settings) -> Credentials:
    if not settings.s3_endpoint:
        raise UnavailableError(
            f"There is no lake in {settings.home}. Start one with `corrie up --detach`, "
            "or set CORRIE_URL and CORRIE_TOKEN."
        )
    if not settings.s3_endpoint.startswith(("http://", "https://")):
        raise InvalidInputError("CORRIE_S3_ENDPOINT must start with http:// or https://.")
    if not (settings.s3_access_key and settings.s3_secret_key):
        raise InvalidInputError("Set CORRIE_S3_ACCESS_KEY and CORRIE_S3_SECRET_KEY as well.")
    return Credentials(
        settings.s3_endpoint.rstrip("/"),
        settings.s3_region,
        settings.s3_bucket,
        settings.s3_access_key,
        settings.s3_secret_key,
    )


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "owner"
