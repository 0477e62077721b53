"""Keys to a bucket, and how the lake's own keys are narrowed for a caller through STS."""

import json
import os
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlencode, urlsplit
from xml.etree import ElementTree

from corrie.errors import InvalidInputError, UnavailableError
from corrie.host.network import proxy_options

if TYPE_CHECKING:
    from minio import Minio

LIFETIME_SECONDS = 15 * 60
SILENCE_SECONDS = 120

# obstore and Lance fill each setting that they are not given from AWS_<SETTING>.
S3_DEFAULTS = {
    "aws_conditional_put": "etag",
    "aws_disable_bulk_delete": "false",
    "aws_request_payer": "false",
    "aws_s3_express": "false",
    "aws_skip_signature": "false",
    "aws_unsigned_payload": "false",
    "aws_virtual_hosted_style_request": "false",
}
_TOKEN_VARIABLES = {"AWS_SESSION_TOKEN", "AWS_TOKEN", "SESSION_TOKEN", "TOKEN"}


@dataclass(frozen=True)
class Credentials:
    """S3 keys, with the endpoint and the bucket that they are for."""

    endpoint: str
    region: str
    bucket: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    session_token: str | None = field(default=None, repr=False)
    expires_at: float | None = None

    def minio(self) -> "Minio":
        from minio import Minio

        address = urlsplit(self.endpoint)
        return Minio(
            endpoint=address.netloc,
            access_key=self.access_key,
            secret_key=self.secret_key,
            session_token=self.session_token,
            secure=address.scheme == "https",
            region=self.region,
        )

    def iceberg_properties(self) -> dict[str, str]:
        properties = {
            "s3.endpoint": self.endpoint,
            "s3.region": self.region,
            "s3.access-key-id": self.access_key,
            "s3.secret-access-key": self.secret_key,
            "s3.path-style-access": "true",
        }
        if self.session_token:
            properties["s3.session-token"] = self.session_token
        return properties

    def lance_options(self) -> dict[str, str]:
        """Lance's `storage_options`, which leave it nothing to take from the environment."""
        refuse_ambient_encryption()
        http = http_options(self.endpoint)
        allowed = os.environ.get("AWS_ALLOW_HTTP", "true").lower()
        if http["allow_http"] == "true" and allowed not in ("1", "true", "on", "yes", "y"):
            raise InvalidInputError(
                f"AWS_ALLOW_HTTP forbids Lance to reach the lake's store at {self.endpoint}, and "
                "Corrie cannot overrule it. Unset it for this program."
            )
        options = {
            **S3_DEFAULTS,
            **http,
            "aws_endpoint": self.endpoint,
            "aws_endpoint_url_s3": self.endpoint,
            "aws_region": self.region,
            "aws_access_key_id": self.access_key,
            "aws_secret_access_key": self.secret_key,
        }
        # An empty token keeps out the environment's. Lance sends it, which not every store takes.
        if self.session_token or _TOKEN_VARIABLES & {name.upper() for name in os.environ}:
            options["aws_session_token"] = self.session_token or ""
        return options


def http_options(endpoint: str) -> dict[str, str]:
    """For the HTTP client inside obstore and Lance. A request ends on silence, not on its age."""
    return {
        **proxy_options(endpoint),
        "allow_http": str(endpoint.lower().startswith("http://")).lower(),
        "allow_invalid_certificates": "false",
        "http1_only": "true",
        "http2_only": "false",
        "connect_timeout": "5s",
        "read_timeout": f"{SILENCE_SECONDS}s",
        "timeout": "1year",  # It cannot be turned off.
    }


def refuse_ambient_encryption() -> None:
    """obstore and Lance have no setting for "as the bucket says" that could overrule this one."""
    if "AWS_SERVER_SIDE_ENCRYPTION" in os.environ:
        raise InvalidInputError(
            "AWS_SERVER_SIDE_ENCRYPTION would apply to the lake's objects too. Unset it for this "
            "program. To encrypt the lake, set a default encryption on its bucket."
        )


def session_policy(bucket: str, read: str, *write: str) -> dict[str, Any]:
    """Read and list under one prefix, and perhaps add objects under others. Never delete."""
    arn = f"arn:aws:s3:::{bucket}"
    statements = [
        # SeaweedFS checks a listing against its prefix, and MinIO against the bucket.
        {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"{arn}/{read}*"],
        },
        {
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": [arn],
            "Condition": {"StringLike": {"s3:prefix": [f"{read}*"]}},
        },
        # MinIO lets a session make keys for its parent user unless that is denied outright.
        {"Effect": "Deny", "Action": ["admin:*"], "Resource": ["arn:aws:s3:::*"]},
    ]
    if write:
        actions = ["s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]
        resources = [f"{arn}/{prefix}*" for prefix in write]
        statements.append({"Effect": "Allow", "Action": actions, "Resource": resources})
    return {"Version": "2012-10-17", "Statement": statements}


def narrowed(root: Credentials, read: str, *write: str, endpoint: str = "") -> Credentials:
    """Short-lived credentials that can do what `session_policy` says, and nothing else.

    `endpoint` is the store's address for whoever gets them, if that is another.
    """
    asked_at = time.time()
    reply = _assume_role(root, session_policy(root.bucket, read, *write))
    names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
    access_key, secret_key, session_token = (reply.findtext(f".//{{*}}{name}") for name in names)
    if not (access_key and secret_key and session_token):
        reason = reply.findtext(".//{*}Message") or "its reply holds none"
        raise UnavailableError(f"The store gave no temporary credentials: {reason.rstrip('.')}.")
    return replace(
        root,
        endpoint=endpoint or root.endpoint,
        access_key=access_key,
        secret_key=secret_key,
        session_token=session_token,
        expires_at=asked_at + LIFETIME_SECONDS,
    )


def signed_host(url: SplitResult) -> str:
    """The Host header as a signature has it."""
    return url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")


def _assume_role(root: Credentials, policy: dict[str, Any]) -> ElementTree.Element:
    """Not by minio's AssumeRoleProvider, which asks for an hour if it is told less."""
    from minio.credentials.credentials import Credentials as Keys
    from minio.signer import sign_v4_sts
    from urllib3 import PoolManager, Retry
    from urllib3.exceptions import HTTPError

    form = {
        "Action": "AssumeRole",
        "Version": "2011-06-15",
        "RoleSessionName": "corrie",
        "DurationSeconds": LIFETIME_SECONDS,
        "Policy": json.dumps(policy),
    }
    body, address, now = urlencode(form).encode(), urlsplit(root.endpoint), datetime.now(UTC)
    headers: Any = sign_v4_sts(
        method="POST",
        url=address,
        region=root.region,
        headers={
            "Content-Type": "application/x-www-form-urlencoded",
            "Host": signed_host(address),
            "X-Amz-Date": f"{now:%Y%m%dT%H%M%SZ}",
        },
        credentials=Keys(access_key=root.access_key, secret_key=root.secret_key),
        content_sha256=sha256(body).hexdigest(),
        date=now,
    )
    # Asking twice does no harm, though urllib3 would not repeat a POST by itself.
    again = Retry(
        3, allowed_methods=None, status_forcelist=(500, 502, 503, 504), backoff_factor=0.2
    )
    try:
        with PoolManager(retries=again, timeout=30) as http:
            reply = http.request("POST", root.endpoint, body=body, headers=headers)
        return ElementTree.fromstring(reply.data)
    except HTTPError as error:
        raise UnavailableError(f"The store gave no temporary credentials: {error}") from error
    except ElementTree.ParseError as error:
        raise UnavailableError(
            f"The store gave no temporary credentials: it answered {reply.status}."
        ) from error
