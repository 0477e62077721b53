"""Places that hold files, for syncs, table imports, packs and flows: a folder, or a URL.

To add one, subclass `Source` in a module of its own, and name its URL scheme in `SCHEMES`.
"""

import os
from collections.abc import Callable

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.sources.bucket import open_bucket
from corrie.sources.folder import Folder
from corrie.sources.lake import open_files
from corrie.sources.source import Failure, File, ListOptions, Skipped, Source

__all__ = ["Failure", "File", "ListOptions", "Skipped", "Source", "is_url", "open_source"]

SCHEMES: dict[str, Callable[[str, Checkout, ListOptions], Source]] = {
    "s3": open_bucket,
    "corrie": open_files,
}


def is_url(location: str) -> bool:
    """Whether it starts with the scheme of a source."""
    return "://" in location and location.partition("://")[0] in SCHEMES


def open_source(
    location: str | os.PathLike[str], checkout: Checkout, options: ListOptions
) -> Source:
    """The source at a URL or a path, read with the rights of the checkout's caller."""
    if not isinstance(location, str) or "://" not in location:
        return Folder(location, options)
    if options.posix:
        raise InvalidInputError("Objects have no POSIX modes. Use tags or .acl files.")
    if not is_url(location):
        raise InvalidInputError(
            f"{location} is not of the form s3://BUCKET/PREFIX or corrie://NAME/PATH."
        )
    return SCHEMES[location.partition("://")[0]](location, checkout, options)
