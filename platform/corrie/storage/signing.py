"""Requests that are signed with the lake's keys, for a client that has none."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from corrie.storage.credentials import Credentials, signed_host

_BINARY = "application/octet-stream"
_signer = lru_cache(maxsize=64)(Credentials.minio)


@dataclass(frozen=True)
class SignedPut:
    """PUT the bytes to `url` with these headers, within 15 minutes. 412: they are there already."""

    url: str
    headers: dict[str, str]


def presigned(keys: Credentials, endpoint: str, key: str, seconds: float = 24 * 3600) -> str:
    """A URL that reads one object, as plain bytes: some stores would guess at a type."""
    return _signer(replace(keys, endpoint=endpoint)).presigned_get_object(
        bucket_name=keys.bucket,
        object_name=key,
        expires=timedelta(seconds=seconds),
        response_headers={"response-content-type": _BINARY},
    )


def signed_put(keys: Credentials, endpoint: str, key: str, sha256: str, size: int) -> SignedPut:
    """The signature covers the content's hash, so the store takes no other bytes for this key."""
    from minio.credentials.credentials import Credentials as Keys
    from minio.signer import sign_v4_s3

    url, now = urlsplit(f"{endpoint.rstrip('/')}/{keys.bucket}/{key}"), datetime.now(UTC)
    headers: Any = {
        "Content-Length": str(size),
        "Content-Type": _BINARY,  # so that no browser runs it
        "Host": signed_host(url),
        "If-None-Match": "*",  # not every store checks the hash
        "X-Amz-Content-Sha256": sha256,
        "X-Amz-Date": f"{now:%Y%m%dT%H%M%SZ}",
    }
    headers = sign_v4_s3(
        method="PUT",
        url=url,
        region=keys.region,
        headers=headers,
        credentials=Keys(access_key=keys.access_key, secret_key=keys.secret_key),
        content_sha256=sha256,
        date=now,
    )
    return SignedPut(url.geturl(), headers)
