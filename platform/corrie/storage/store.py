"""An S3 client for one bucket, which renews its credentials and raises Corrie's errors."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from corrie.errors import InvalidInputError, NotFoundError, UnavailableError
from corrie.storage.credentials import (
    LIFETIME_SECONDS,
    S3_DEFAULTS,
    Credentials,
    http_options,
    refuse_ambient_encryption,
)
from corrie.storage.failures import explained

if TYPE_CHECKING:
    from minio import Minio
    from obstore.store import S3Credential, S3Store

_RENEW_WITH_SECONDS_LEFT = 5 * 60
_USABLE_WITH_SECONDS_LEFT = 30
_PART_BYTES = 5 * 2**20
_PARTS_AT_ONCE = 12
_SECONDS_FOR_A_PART = 5 * 60


@dataclass(frozen=True)
class ObjectInfo:
    key: str
    size: int
    modified: datetime
    etag: str


class Store:
    """Reads, writes and lists objects. Keys are whole keys; `prefix` is the part it was made for.

    Temporary credentials are renewed before they end, so ask for `credentials` or a client
    at each use rather than keeping one. A store can be pickled.

    An `external` store is the user's own, so AWS_* variables such as AWS_REQUEST_PAYER apply to it.
    """

    def __init__(
        self,
        credentials: Credentials,
        prefix: str = "",
        renew: Callable[[], Credentials] | None = None,
        external: bool = False,
    ) -> None:
        self.prefix = prefix
        self._external = external
        self._credentials = _on_this_clock(credentials)
        self._renew = renew
        self._clients: dict[tuple[int, str, int], S3Store] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._credentials, self.prefix, self._renew, self._external)

    def __repr__(self) -> str:
        return f"Store({self.uri(self.prefix)})"

    def under(self, prefix: str) -> "Store":
        """The same credentials and connections, for another prefix."""
        store = Store(self._credentials, prefix, self._renew, self._external)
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

    def client(self, endpoint: str | None = None, upload_seconds: int = 0) -> "S3Store":
        """An obstore client, for the usual endpoint or for another node of the same store.

        obstore takes the time that it spends sending for silence. So a client for uploads gives
        each request `upload_seconds` in all.
        """
        keys = self.credentials
        slot = (os.getpid(), endpoint or keys.endpoint, upload_seconds)
        if slot not in self._clients:
            # A copy renews its keys: a cycle through the client would never be collected.
            provider = partial(_signing_keys, Store(keys, renew=self._renew))
            self._clients[slot] = _obstore(
                replace(keys, endpoint=slot[1]), provider, self._external, upload_seconds
            )
        return self._clients[slot]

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
        return b"".join(self._blocks(key))

    def get_range(self, key: str, start: int, end: int) -> memoryview:
        blocks = list(self._blocks(key, (start, end)))
        return memoryview(blocks[0] if len(blocks) == 1 else b"".join(blocks))

    def download(self, key: str, file: IO[bytes]) -> None:
        for block in self._blocks(key, streamed=True):
            file.write(block)

    def _blocks(
        self, key: str, span: tuple[int, int] | None = None, *, streamed: bool = False
    ) -> Iterator[bytes]:
        """A download that breaks off goes on by range, for as long as each try brings bytes.

        obstore does that too, but only within the first seconds of a request.
        """
        from obstore.exceptions import GenericError

        options: Any = {"range": span} if span else {}
        resumed = False
        with self.errors(key):
            while True:
                reply = self.client().get(key, options=options)
                (start, end), etag = reply.range, reply.meta["e_tag"]
                position = start
                try:
                    # A break loses the unfinished block, so a poor link gets small ones.
                    size = 2**14 if resumed else 2**22
                    blocks: Any = reply.stream(size) if streamed or resumed else [reply.bytes()]
                    for block in blocks:
                        position += len(block)
                        yield block
                except GenericError:
                    if not etag or (resumed and position == start):
                        raise
                else:
                    return
                if position == end:
                    return
                options, resumed = {"range": (position, end), "if_match": etag}, True

    def put(self, key: str, content: bytes | Path | IO[bytes], *, whole: bool = False) -> None:
        """A large object goes in parts, side by side, unless it is to go `whole`."""
        refuse_ambient_encryption()
        size = _size(content)
        with self.errors(key):
            self.client(upload_seconds=_upload_seconds(size)).put(
                key,
                content,
                use_multipart=False if whole else None,
                chunk_size=part_bytes(size),
                max_concurrency=_PARTS_AT_ONCE,
            )

    def head(self, key: str) -> ObjectInfo:
        with self.errors(key):
            return _info(self.client().head(key))

    def list(self, prefix: str, after: str = "") -> Iterator[ObjectInfo]:
        """Every object in the folder `prefix`, at any depth, whose key sorts after `after`."""
        from obstore.exceptions import InvalidPathError

        last = after
        with self.errors(prefix):
            try:
                for page in self.client().list(
                    prefix or None, offset=after or None, chunk_size=1000
                ):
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
            raise explained(error, self._credentials, self.uri(key), self._external) from error
        except Exception as error:
            if type(error).__module__.startswith(("minio.", "urllib3.")):
                raise explained(error, self._credentials, self.uri(key), self._external) from error
            if isinstance(error, ValueError) and not is_readable(key.rstrip("/")):
                raise InvalidInputError(
                    f"{self.uri(key)!r} cannot be read, since its name has a control character "
                    "or an empty part. Rename the object."
                ) from error
            raise


def part_bytes(size: int) -> int:
    """The parts of an upload: S3 takes up to 10,000, of 5 MiB or more."""
    return max(_PART_BYTES, -(-size // 10_000))


def _upload_seconds(size: int) -> int:
    """How long one part may take. It shares the link with those that are sent beside it."""
    at_once = min(size, _PARTS_AT_ONCE * part_bytes(size))
    return _SECONDS_FOR_A_PART * max(1, math.ceil(at_once / _PART_BYTES))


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


def _signing_keys(store: Store) -> "S3Credential":
    """obstore asks again when they near their end, so an upload can outlast them."""
    keys = store.credentials
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.session_token or None,
        "expires_at": datetime.fromtimestamp(keys.expires_at, UTC) if keys.expires_at else None,
    }


def _obstore(
    keys: Credentials, provider: Callable[[], "S3Credential"], external: bool, upload_seconds: int
) -> "S3Store":
    from obstore.store import S3Store

    config: Any = {} if external else S3_DEFAULTS
    http: Any = http_options(keys.endpoint)
    if upload_seconds:
        http |= dict.fromkeys(("timeout", "read_timeout"), f"{upload_seconds}s")
    return S3Store(
        keys.bucket,
        config=config,
        aws_endpoint_url_s3=keys.endpoint,
        region=keys.region,
        credential_provider=provider,
        client_options=http,
        retry_config={
            "max_retries": 6,
            "retry_timeout": timedelta(seconds=30),
            "backoff": {
                "init_backoff": timedelta(milliseconds=100),
                "max_backoff": timedelta(seconds=2),
                "base": 2,
            },
        },
    )


def _info(meta: Any) -> ObjectInfo:
    return ObjectInfo(meta["path"], meta["size"], meta["last_modified"], meta["e_tag"] or "")
