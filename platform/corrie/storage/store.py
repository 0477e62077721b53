"""One bucket, seen through one set of credentials."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from corrie.errors import (
    AccessDeniedError,
    CorrieError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from corrie.storage.credentials import LIFETIME_SECONDS, Credentials

if TYPE_CHECKING:
    from minio import Minio
    from obstore.store import S3Store
    from pyarrow.fs import S3FileSystem

_RENEW_WITH_SECONDS_LEFT = 5 * 60
_USABLE_WITH_SECONDS_LEFT = 30
_REFUSALS = {
    "AccessDenied": "",
    "ExpiredToken": ": the credentials have expired",
    "InvalidAccessKeyId": ": the access key is unknown or has expired",
    "RequestTimeTooSkewed": ": this machine's clock and the store's differ too much",
    "SignatureDoesNotMatch": ": the secret key is wrong, or a proxy changed the request",
}


@dataclass(frozen=True)
class ObjectInfo:
    key: str
    size: int
    modified: datetime
    etag: str


class Store:
    """Keys are whole keys in the bucket. `prefix` is the part that this store was made for.

    Temporary credentials are renewed before they end, so ask for `credentials` or a client
    at each use rather than keeping one. A store can be pickled.
    """

    def __init__(
        self,
        credentials: Credentials,
        prefix: str = "",
        renew: Callable[[], Credentials] | None = None,
    ) -> None:
        self.prefix = prefix
        self._credentials = _on_this_clock(credentials)
        self._renew = renew
        self._clients: dict[tuple[int, str], S3Store] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._credentials, self.prefix, self._renew)

    def __repr__(self) -> str:
        return f"Store({self.uri(self.prefix)})"

    def under(self, prefix: str) -> "Store":
        """The same credentials and connections, for another prefix."""
        store = Store(self._credentials, prefix, self._renew)
        store._clients = self._clients
        return store

    @property
    def credentials(self) -> Credentials:
        ends = self._credentials.expires_at
        if self._renew and ends and ends - time.time() < _RENEW_WITH_SECONDS_LEFT:
            try:
                self._credentials, self._clients = _on_this_clock(self._renew()), {}
            except UnavailableError:
                if ends - time.time() < _USABLE_WITH_SECONDS_LEFT:  # else outlast a restart
                    raise
        return self._credentials

    @property
    def bucket(self) -> str:
        return self._credentials.bucket

    def uri(self, key: str) -> str:
        return f"s3://{self.bucket}/{key}"

    def key(self, uri: str) -> str:
        if not uri.startswith(self.uri("")):
            raise InvalidInputError(f"{uri} is not in the bucket {self.bucket}.")
        return uri.removeprefix(self.uri(""))

    def client(self, endpoint: str | None = None) -> "S3Store":
        """An obstore client, for the usual endpoint or for another node of the same store."""
        keys = self.credentials
        slot = (os.getpid(), endpoint or keys.endpoint)
        if slot not in self._clients:
            self._clients[slot] = _obstore(keys, slot[1])
        return self._clients[slot]

    def arrow_filesystem(self) -> "S3FileSystem":
        """Its paths are `bucket/key`."""
        from pyarrow.fs import S3FileSystem

        keys = self.credentials
        return S3FileSystem(
            endpoint_override=keys.endpoint,
            region=keys.region,
            access_key=keys.access_key,
            secret_key=keys.secret_key,
            session_token=keys.session_token,
        )

    def minio(self) -> "Minio":
        """For what obstore does not do: buckets, object tags and notifications."""
        return self.credentials.minio()

    def probe(self) -> None:
        """Raise unless the store answers, takes the keys and has the bucket."""
        next(self.list("corrie-probe/"), None)

    def keeps_versions(self) -> bool:
        """True if the bucket's own versioning is on, so that deleted objects stay."""
        with self.errors(""):
            return self.minio().get_bucket_versioning(bucket_name=self.bucket).status == "Enabled"

    def ensure_bucket(self) -> None:
        from minio.error import S3Error

        try:
            self.probe()
        except NotFoundError:
            try:
                self.minio().make_bucket(bucket_name=self.bucket)
            except (S3Error, ValueError) as error:
                raise InvalidInputError(f"Cannot make the bucket {self.bucket}: {error}") from error

    def get(self, key: str) -> bytes:
        with self.errors(key):
            return self.client().get(key).bytes().to_bytes()

    def get_range(self, key: str, start: int, end: int) -> memoryview:
        with self.errors(key):
            return memoryview(self.client().get_range(key, start=start, end=end))

    def download(self, key: str, file: IO[bytes]) -> None:
        with self.errors(key):
            for block in self.client().get(key).stream(min_chunk_size=2**22):
                file.write(block)

    def put(self, key: str, content: bytes | Path | IO[bytes]) -> None:
        with self.errors(key):
            self.client().put(key, content, chunk_size=part_bytes(_size(content)))

    def head(self, key: str) -> ObjectInfo:
        with self.errors(key):
            return _info(self.client().head(key))

    def list(self, prefix: str) -> Iterator[ObjectInfo]:
        """Every object in the folder `prefix`, at any depth."""
        from obstore.exceptions import InvalidPathError

        last = ""
        with self.errors(prefix):
            try:
                for page in self.client().list(prefix or None, chunk_size=1000):
                    yield from map(_info, page)
                    last = page[-1]["path"]
            except InvalidPathError:
                # One stray key must not stop every listing, and with them `gc` and backups.
                for o in self.minio().list_objects(
                    bucket_name=self.bucket,
                    prefix=f"{prefix.rstrip('/')}/".lstrip("/"),
                    recursive=True,
                    start_after=last,
                ):
                    yield ObjectInfo(o.object_name, o.size, o.last_modified, o.etag)

    def delete(self, keys: Iterable[str]) -> None:
        plain = []
        for key in keys:
            if is_readable(key):
                plain.append(key)
            else:
                with self.errors(key):
                    self.minio().remove_object(bucket_name=self.bucket, object_name=key)
        if plain:
            with self.errors(plain[0]):
                self.client().delete(plain)

    @contextmanager
    def errors(self, key: str) -> Iterator[None]:
        """Turn the clients' errors into Corrie's."""
        from obstore.exceptions import BaseError

        try:
            yield
        except FileNotFoundError as error:
            raise NotFoundError(f"{self.uri(key)} does not exist.") from error
        except (BaseError, PermissionError) as error:
            raise self._explained(key, error) from error
        except Exception as error:
            if type(error).__module__.startswith(("minio.", "urllib3.")):
                raise self._explained(key, error) from error
            if isinstance(error, ValueError) and not is_readable(key.rstrip("/")):
                raise InvalidInputError(
                    f"{self.uri(key)!r} cannot be read, since its name has a control character "
                    "or an empty part. Rename the object."
                ) from error
            raise

    def _explained(self, key: str, error: Exception) -> CorrieError:
        from obstore.exceptions import PermissionDeniedError, UnauthenticatedError

        named = re.search(r"(?:<Code>|; code: )(\w+)", str(error))
        code = named[1] if named else ""
        if code == "NoSuchBucket":
            return NotFoundError(f"The bucket {self.bucket} does not exist.")
        if code == "NoSuchKey":
            return NotFoundError(f"{self.uri(key)} does not exist.")
        denied = isinstance(error, PermissionDeniedError | UnauthenticatedError | PermissionError)
        if denied or code in _REFUSALS or "403 Forbidden" in str(error).partition("\n")[0]:
            advice = _REFUSALS.get(code, "")
            return AccessDeniedError(f"The store refused access to {self.uri(key)}{advice}.")
        fault = f"is failing with {code}" if code else "cannot be reached or is failing"
        return UnavailableError(
            f"The store at {self._credentials.endpoint} {fault}. "
            "Check that it runs (`corrie status`) and has free space."
        )


def part_bytes(size: int) -> int:
    """The parts of an upload: S3 takes up to 10,000, of 5 MiB or more."""
    return max(5 * 2**20, -(-size // 10_000))


def is_readable(key: str) -> bool:
    """S3 allows any key, but obstore, Lance and PyArrow do not. Corrie writes only these."""
    return not re.search(r"[\x00-\x1f\x7f]|(^|/)\.{0,2}(/|$)", key)


def _size(content: bytes | Path | IO[bytes]) -> int:
    if isinstance(content, Path):
        return content.stat().st_size
    if isinstance(content, Sized):
        return len(content)
    start, end = content.tell(), content.seek(0, os.SEEK_END)
    content.seek(start)
    return end - start


def _on_this_clock(keys: Credentials) -> Credentials:
    """The server's clock set `expires_at`. If this one lags, they end sooner than they say."""
    latest = time.time() + LIFETIME_SECONDS
    return replace(keys, expires_at=latest) if (keys.expires_at or 0) > latest else keys


def _obstore(keys: Credentials, endpoint: str) -> "S3Store":
    from obstore.store import S3Store

    session: dict[str, Any] = {"session_token": keys.session_token} if keys.session_token else {}
    return S3Store(
        keys.bucket,
        endpoint=endpoint,
        region=keys.region,
        access_key_id=keys.access_key,
        secret_access_key=keys.secret_key,
        client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
        retry_config={
            "max_retries": 6,
            "retry_timeout": timedelta(seconds=30),
            "backoff": {
                "init_backoff": timedelta(milliseconds=100),
                "max_backoff": timedelta(seconds=2),
                "base": 2,
            },
        },
        **session,
    )


def _info(meta: Any) -> ObjectInfo:
    return ObjectInfo(meta["path"], meta["size"], meta["last_modified"], meta["e_tag"] or "")
