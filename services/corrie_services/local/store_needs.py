"""What Corrie needs of an S3 store, each with a trial that `corrie doctor` runs."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

import httpx
from obstore.exceptions import AlreadyExistsError

from corrie.errors import CorrieError, UnavailableError
from corrie.host.network import http_client
from corrie.sources import ListOptions
from corrie.sources.bucket import TaggedBucket
from corrie.storage import layout
from corrie.storage.credentials import narrowed
from corrie.storage.signing import presigned, signed_put
from corrie.storage.store import Store, part_bytes

_CONTENT = b"0123456789"
_SECONDS_FOR_AN_EVENT = 5


@dataclass(frozen=True)
class Need:
    """`trial` gets the lake's keys and an empty prefix, and raises if the store falls short."""

    what: str
    trial: Callable[[Store], None]
    without: str
    is_vital: bool = False
    after: str = "writes"
    """The need without which this one cannot be tried."""


def try_each(root: Store) -> Iterator[tuple[Need, str]]:
    """Each need that could be tried, and the store's fault if it has one."""
    scratch = f"{layout.UPLOADS}doctor/{uuid.uuid4().hex}/"  # where `gc` takes what is left
    met = {""}
    try:
        for number, need in enumerate(NEEDS):
            if need.after not in met:
                continue
            try:
                need.trial(root.under(f"{scratch}{number}/"))
            except CorrieError as error:
                yield need, str(error)
            else:
                met.add(need.what)
                yield need, ""
    finally:
        with suppress(CorrieError):
            root.delete(found.key for found in root.list(scratch))


def _expect(holds: bool, fault: str) -> None:
    if not holds:
        raise UnavailableError(fault)


def _put(store: Store, name: str = "a") -> str:
    store.put(store.prefix + name, _CONTENT)
    return store.prefix + name


def _writes(store: Store) -> None:
    _expect(store.get(_put(store)) == _CONTENT, "It gave back other bytes.")


def _ranges(store: Store) -> None:
    _expect(store.get_range(_put(store), 2, 5) == _CONTENT[2:5], "It gave other bytes.")


def _listings(store: Store) -> None:
    keys = {_put(store, name) for name in ("a", "b/a", "b-a")}
    _expect({found.key for found in store.list(store.prefix)} == keys, "New objects are missing.")


def _deletes(store: Store) -> None:
    store.delete([_put(store, name) for name in "ab"])
    _expect(not next(store.list(store.prefix), None), "Deleted objects are still listed.")


def _multipart(store: Store) -> None:
    key, content = f"{store.prefix}large", os.urandom(part_bytes(0) + 1)
    store.put(key, content)
    _expect(store.get(key) == content, "It gave back other bytes.")


def _conditional_put(store: Store) -> None:
    key = f"{store.prefix}once"
    with store.errors(key):
        store.client().put(key, _CONTENT, mode="create")
        with suppress(AlreadyExistsError):
            store.client().put(key, b"again", mode="create")
    _expect(store.get(key) == _CONTENT, "It overwrote an object in spite of If-None-Match.")


def _signed_urls(store: Store) -> None:
    url = presigned(store.credentials, store.credentials.endpoint, _put(store))
    try:
        with http_client(url, timeout=30) as client:
            reply = client.get(url, headers={"Range": "bytes=2-4"})
    except httpx.HTTPError as error:
        raise UnavailableError("It gave no answer.") from error
    _expect(reply.content == _CONTENT[2:5], f"It answered {reply.status_code}, not the range.")


def _signed_uploads(store: Store) -> None:
    keys, key = store.credentials, f"{store.prefix}a"
    request = signed_put(keys, keys.endpoint, key, sha256(_CONTENT).hexdigest(), len(_CONTENT))
    try:
        with http_client(request.url, headers=request.headers, timeout=30) as client:
            wrong, right = (client.put(request.url, content=c) for c in (_CONTENT[::-1], _CONTENT))
    except httpx.HTTPError as error:
        raise UnavailableError("It gave no answer.") from error
    _expect(not wrong.is_success, "It took other bytes than those that were signed for.")
    _expect(right.is_success, f"It answered {right.status_code}.")


def _vended(store: Store) -> Store:
    """Reads `own/`, and writes `own/new/`."""
    own = f"{store.prefix}own/"
    return Store(narrowed(store.credentials, own, f"{own}new/"), own)


def _temporary_credentials(store: Store) -> None:
    vended = _vended(store)
    _writes(vended.under(folder := f"{vended.prefix}new/"))
    _expect(any(vended.list(folder)), "They list nothing.")


def _temporary_multipart(store: Store) -> None:
    vended = _vended(store)
    _multipart(vended.under(f"{vended.prefix}new/"))


def _session_policies(store: Store) -> None:
    vended, other = _vended(store), _put(store)
    own = _put(store, "own/new/a")
    forbidden: dict[str, Callable[[], object]] = {
        "read": lambda: vended.get(other),
        "list": lambda: _expect(other in {o.key for o in vended.list(store.prefix)}, "Hidden."),
        "write": lambda: _put(vended),
        "delete": lambda: vended.delete([own]),
    }
    allowed = [verb for verb, attempt in forbidden.items() if _succeeds(attempt)]
    _expect(not allowed, f"Credentials may {', '.join(allowed)} what their policy forbids.")


def _succeeds(attempt: Callable[[], object]) -> bool:
    with suppress(CorrieError):
        attempt()
        return True
    return False


def _tags(store: Store) -> None:
    key = _put(store)
    with store.errors(key):
        store.minio().get_object_tags(bucket_name=store.bucket, object_name=key)


def _events(store: Store) -> None:
    heard, stop = threading.Event(), threading.Event()

    def listen() -> None:
        with suppress(CorrieError, OSError, RuntimeError):
            TaggedBucket(store, ListOptions()).watch(heard.set, stop)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    for _ in range(_SECONDS_FOR_AN_EVENT * 10):  # It gives no sign that it has begun to listen.
        _put(store)
        if heard.wait(0.1) or not listener.is_alive():
            break
    stop.set()
    _expect(heard.is_set(), "It sends no events as MinIO does.")


def _no_versions(store: Store) -> None:
    _expect(not store.keeps_versions(), "It is on. Turn it off, or expire old versions there.")


NEEDS = (
    Need("writes", _writes, "Nothing can be stored.", is_vital=True, after=""),
    Need("range reads", _ranges, "Tables and corpora cannot be read.", is_vital=True),
    Need("listings", _listings, "Checkpoints, upkeep and backups are unsafe.", is_vital=True),
    Need("deletes", _deletes, "`gc` and erasure remove nothing.", is_vital=True),
    Need("multipart uploads", _multipart, "No file over 5 MiB can be stored.", is_vital=True),
    Need("conditional PUT", _conditional_put, "Writing to a corpus is unsafe."),
    Need("signed URLs", _signed_urls, "Loaders cannot read datasets."),
    Need("signed uploads", _signed_uploads, "A remote writer could spoil raw files to come."),
    Need(
        "temporary credentials",
        _temporary_credentials,
        "Remote callers, engines and MLflow cannot read or write files.",
    ),
    Need(
        "remote multipart uploads",
        _temporary_multipart,
        "Remote callers, engines and MLflow cannot write files over 5 MiB.",
        after="temporary credentials",
    ),
    Need(
        "session policies",
        _session_policies,
        "Grants do not hold against remote callers.",
        is_vital=True,
        after="temporary credentials",
    ),
    Need("object tags", _tags, "A sync from this store gets no readers from tags."),
    Need("bucket events", _events, "A watched bucket is synced only once a minute."),
    Need("bucket versioning", _no_versions, "It may keep what `gc` and erasure delete.", after=""),
)
