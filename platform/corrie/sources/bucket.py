"""A prefix of an S3 bucket as a source."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from itertools import chain, pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event
from typing import IO, Any
from urllib.parse import unquote_plus

from corrie.connections.checkout import Checkout
from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError
from corrie.settings import Settings
from corrie.sources import acl
from corrie.sources.acl import TAG
from corrie.sources.source import Failure, File, ListOptions, Source
from corrie.storage.store import Store

_LINK_LIFETIME = timedelta(hours=12)


def open_bucket(url: str, checkout: Checkout, options: ListOptions) -> Source:
    store = checkout.connection.storage.external(url)
    return (TaggedBucket if options.readers else Bucket)(store, options)


class Bucket(Source):
    """The objects under a prefix, by key. It uses obstore, which is fast and resumes downloads."""

    guarded = False

    def __init__(self, store: Store, options: ListOptions) -> None:
        self._store, self._options = store, options
        self._prefix = f"{store.prefix.strip('/')}/".lstrip("/")
        self.name = store.uri(self._prefix)

    def list(self, cursor: str = "") -> Iterator[File | Failure]:
        objects = self._store.list(self._prefix, after=cursor and self._key(cursor))
        for item, following in pairwise(chain(objects, [None])):
            assert item is not None
            # Consoles mark a folder with an empty object, and obstore drops its final slash.
            folder = f"{item.key.rstrip('/')}/"
            is_folder = folder == self._prefix or (following and following.key.startswith(folder))
            if item.size or not is_folder:
                yield File(item.key.removeprefix(self._prefix), item.size, item.etag, item.modified)

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self._store.get(self._key(file.path)))

    def local_path(self, file: File, scratch: Path) -> Path:
        with NamedTemporaryFile(dir=scratch, delete=False) as copy:
            self._store.download(self._key(file.path), copy)
        return Path(copy.name)

    def signed_url(self, file: File, settings: Settings) -> str:
        import obstore

        is_the_lakes = self._store.credentials.endpoint == settings.s3_endpoint.rstrip("/")
        client = self._store.client(settings.s3_public_endpoint if is_the_lakes else None)
        return obstore.sign(client, "GET", self._key(file.path), _LINK_LIFETIME)

    def _key(self, path: str) -> str:
        return self._prefix + path if path else self._prefix.rstrip("/")


class TaggedBucket(Bucket):
    """A prefix for a sync. MinIO's client reads tags and events, and passes any key as it is."""

    def __init__(self, store: Store, options: ListOptions) -> None:
        super().__init__(store, options)
        self._client, self._bucket = store.minio(), store.bucket

    def list(self, cursor: str = "") -> Iterator[File | Failure]:
        # MinIO lists tags with the objects, but leaves them out in silence if it may not show them.
        trusted = False
        with self._errors():
            for item in self._client.list_objects(
                bucket_name=self._bucket,
                prefix=self._prefix,
                recursive=True,
                include_user_meta=True,
                start_after=self._key(cursor) if cursor else None,
            ):
                path, rule = item.object_name.removeprefix(self._prefix), None
                if item.object_name.endswith("/"):
                    continue
                try:
                    if not self._options.hidden(path):
                        tags = _listed_tags(item) if trusted and item.metadata else self._tags(path)
                        trusted = True
                        rule = acl.parse_tag(tags[TAG]) if TAG in tags else None
                except (InvalidInputError, AccessDeniedError, NotFoundError) as error:
                    yield Failure(path, acl.denial(f"Its tag {TAG}: {error}"))
                    rule = acl.unreadable(f"its tag {TAG}")
                yield File(path, item.size, f"{item.size}:{item.etag}", item.last_modified, rule)

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        with self._errors(file.path):
            key = self._key(file.path)
            reply: Any = self._client.get_object(bucket_name=self._bucket, object_name=key)
            reply.decode_content = False
            try:
                yield reply
            finally:
                reply.close()
                reply.release_conn()

    def watch(self, changed: Callable[[], None], stop: Event) -> None:
        with (
            self._errors(),
            self._client.listen_bucket_notification(
                bucket_name=self._bucket,
                prefix=self._prefix,
                events=("s3:ObjectCreated:*", "s3:ObjectRemoved:*"),
            ) as events,
        ):
            for _ in events:
                if stop.is_set():
                    return
                changed()

    def _tags(self, path: str) -> dict[str, str]:
        from minio.error import S3Error

        with self._errors(path):
            try:
                key = self._prefix + path
                return self._client.get_object_tags(bucket_name=self._bucket, object_name=key) or {}
            except S3Error as error:
                if error.code != "NotImplemented":
                    raise
        return {}

    @contextmanager
    def _errors(self, path: str = "") -> Iterator[None]:
        key = self._prefix + path
        with self._store.errors(key):
            try:
                yield
            except ValueError as error:
                uri = self._store.uri(key)
                raise InvalidInputError(f"{uri} is not a valid name in S3: {error}.") from error


def _listed_tags(item: Any) -> dict[str, str]:
    """The client leaves the tags of a listing URL-encoded."""
    return {unquote_plus(key): unquote_plus(value) for key, value in (item.tags or {}).items()}
