"""Places that hold files: a folder, or a URL.

To add one, subclass `Source`, and name its URL scheme in `CONNECTORS` or, from another package, in
an entry point of the group `corrie.sources`.
"""

import os
import pkgutil
from collections.abc import Callable
from importlib import metadata

from corrie.access import policy
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, UnavailableError
from corrie.host.wording import without_secrets
from corrie.settings import Settings
from corrie.sources import misspelt
from corrie.sources.bucket import open_bucket
from corrie.sources.credentials import login_for, refuse_in_url
from corrie.sources.folder import Folder
from corrie.sources.lake import open_files
from corrie.sources.source import UNKNOWN_SIZE, Failure, File, ListOptions, Skipped, Source

__all__ = [
    "UNKNOWN_SIZE",
    "Failure",
    "File",
    "ListOptions",
    "Skipped",
    "Source",
    "is_url",
    "login_for",
    "open_source",
]

_ENTRY_POINTS = "corrie.sources"

SCHEMES: dict[str, Callable[[str, Checkout, ListOptions], Source]] = {
    "s3": open_bucket,
    "corrie": open_files,
}
"""Object stores, which also serve table imports, packs and flows."""

CONNECTORS = {
    **{f"git+{way}": "corrie.sources.git:Git" for way in ("file", "http", "https", "ssh")},
    **{f"webdav+{way}": "corrie.sources.webdav:WebDav" for way in ("http", "https")},
    **dict.fromkeys(("http", "https"), "corrie.sources.web:Site"),
    "rclone": "corrie.sources.rclone:Rclone",
}
"""Sources for syncs alone. Each is called with its URL and the settings."""


def is_url(location: str) -> bool:
    """Whether it starts with the scheme of an object store."""
    return "://" in location and location.partition("://")[0] in SCHEMES


def open_source(
    location: str | os.PathLike[str], checkout: Checkout, options: ListOptions
) -> Source:
    """The source at a URL or a path, read with the rights of the checkout's caller.

    It checks the location, and fetches nothing yet.
    """
    if options.any_scheme and isinstance(location, str):
        misspelt.refuse(location)
    if not isinstance(location, str) or "://" not in location:
        return Folder(location, options)
    if options.posix:
        raise InvalidInputError("Objects have no POSIX modes. Use tags or .acl files.")
    if is_url(location):
        return SCHEMES[location.partition("://")[0]](location, checkout, options)
    if not options.any_scheme:
        raise InvalidInputError(
            f"{without_secrets(location)} is not of the form s3://BUCKET/PREFIX or "
            "corrie://NAME/PATH."
        )
    connection = checkout.connection
    if not connection.is_remote:  # with a token, the caller's own machine does the fetching
        policy.require(connection.principal, "have the server fetch an address")
    connector = _connector(location)
    refuse_in_url(location)
    return connector(location, connection.settings)


def _connector(url: str) -> Callable[[str, Settings], Source]:
    scheme = url.partition("://")[0]
    added = {entry.name: entry.value for entry in metadata.entry_points(group=_ENTRY_POINTS)}
    known = added | CONNECTORS
    if scheme not in known:
        raise InvalidInputError(
            f"{without_secrets(url)} is not of the form s3://BUCKET/PREFIX or corrie://NAME/PATH, "
            f"and its scheme is none of {', '.join(sorted(known))}."
        )
    try:
        return pkgutil.resolve_name(known[scheme])
    except (ImportError, AttributeError) as error:
        raise UnavailableError(f"The source for {scheme}:// cannot be loaded: {error}.") from error
