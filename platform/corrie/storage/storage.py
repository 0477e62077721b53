"""Opens an entry's objects for a caller: with the lake's own keys, or with vended ones."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError
from corrie.storage import layout
from corrie.storage.credentials import Credentials
from corrie.storage.store import Store


class Stored(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def id(self) -> str: ...


@dataclass(frozen=True)
class WriteAccess:
    """A fresh prefix for one write, and credentials that can write only there."""

    prefix: str
    credentials: Credentials


class Vendor(Protocol):
    """Vends storage credentials for runs, and for the kinds that declare them."""

    def read(self, kind: str, id: str) -> Credentials:
        """Credentials that read one entry or run."""

    def write(self, kind: str, name: str, id: str) -> WriteAccess:
        """Credentials that also add objects under one fresh prefix."""

    def renew(self, prefix: str) -> Credentials:
        """New credentials for a prefix that the caller holds and has not committed."""

    def discard(self, run: str, prefix: str) -> None:
        """Delete one write of the caller's run, such as an old checkpoint."""


class Storage(ABC):
    """Gives a caller a `Store` to read an entry, or to write its next version."""

    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor

    @abstractmethod
    def _reader(self, kind: str, id: str) -> Store: ...

    @abstractmethod
    def writer(self, kind: str, name: str, id: str) -> Store:
        """Reads the entry, and adds objects under its fresh `prefix`. Take one for each commit."""

    @abstractmethod
    def joined(self, prefix: str) -> Store:
        """A `writer` that another process of the same caller has taken, by its `prefix`."""

    @property
    def root(self) -> Store:
        """The whole bucket. Only code that runs beside the catalog has it."""
        raise AccessDeniedError("This needs direct access to the lake: run it on the server.")

    def reader(self, entry: Stored) -> Store:
        return self._reader(entry.kind, entry.id)

    def run(self, name: str) -> Store:
        """Reads and lists the files of a run. `writer("run", name, name)` adds to them."""
        return self._reader("run", name)

    def external(self, url: str) -> Store:
        """A user's own `s3://bucket/prefix`, read with the AWS_* variables of this process."""
        bucket, prefix = _split(url)
        env = os.environ
        if not (env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY")):
            raise InvalidInputError(
                f"No credentials for {url}. Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY "
                "and, for a store other than AWS, AWS_ENDPOINT_URL."
            )
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1"
        endpoint = env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL")
        credentials = Credentials(
            endpoint or f"https://s3.{region}.amazonaws.com",
            region,
            bucket,
            env["AWS_ACCESS_KEY_ID"],
            env["AWS_SECRET_ACCESS_KEY"],
            env.get("AWS_SESSION_TOKEN"),
        )
        return Store(credentials, prefix, external=True)


class DirectStorage(Storage):
    """Uses the lake's own keys. The catalog has already hidden what the caller may not read."""

    def __init__(self, vendor: Vendor, root: Store, *, owner: bool) -> None:
        super().__init__(vendor)
        self._root = root
        self._owner = owner

    @property
    def root(self) -> Store:
        return self._root

    def _reader(self, kind: str, id: str) -> Store:
        return self._root.under(layout.prefix(kind, id))

    def writer(self, kind: str, name: str, id: str) -> Store:
        return self._root.under(layout.fresh_prefix(kind, id))

    def joined(self, prefix: str) -> Store:
        return self._root.under(prefix)

    def external(self, url: str) -> Store:
        """The owner also reaches the other buckets of the lake's own store."""
        if not self._owner:
            raise AccessDeniedError(f"The server does not read {url} for a caller. Upload it.")
        bucket, prefix = _split(url)
        store = Store(replace(self._root.credentials, bucket=bucket), prefix)
        if "AWS_ACCESS_KEY_ID" in os.environ and not _is_listable(store):
            return super().external(url)
        return store


class VendedStorage(Storage):
    def __init__(self, vendor: Vendor) -> None:
        super().__init__(vendor)
        self._readers: dict[tuple[str, str], Store] = {}

    def _reader(self, kind: str, id: str) -> Store:
        if (kind, id) not in self._readers:
            renew = partial(self.vendor.read, kind, id)
            self._readers[kind, id] = Store(renew(), layout.prefix(kind, id), renew)
        return self._readers[kind, id]

    def writer(self, kind: str, name: str, id: str) -> Store:
        access = self.vendor.write(kind, name, id)
        return Store(access.credentials, access.prefix, partial(self.vendor.renew, access.prefix))

    def joined(self, prefix: str) -> Store:
        renew = partial(self.vendor.renew, prefix)
        return Store(renew(), prefix, renew)


def _split(url: str) -> tuple[str, str]:
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not url.startswith("s3://") or not bucket:
        raise InvalidInputError(f"{url} is not of the form s3://BUCKET/PREFIX.")
    return bucket, prefix


def _is_listable(store: Store) -> bool:
    try:
        next(store.list(store.prefix), None)
    except (NotFoundError, AccessDeniedError, InvalidInputError):  # the last, in another region
        return False
    return True
