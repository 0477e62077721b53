"""The URL of raw files in the lake itself, and the source that reads them."""

import pkgutil
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.sources.source import ListOptions, Source

SCHEME = "corrie://"


@dataclass(frozen=True)
class LakeUrl:
    """`corrie://NAME[@REF]/PATH`. A `/` in the ref is `%2F`; the path stands as it is."""

    name: str
    ref: str | None
    path: str

    @classmethod
    def parse(cls, url: str) -> Self:
        host, _, path = url.removeprefix(SCHEME).partition("/")
        name, at, ref = host.partition("@")
        if not (url.startswith(SCHEME) and name) or (at and not ref) or path.startswith("/"):
            raise InvalidInputError(f"{url} is not of the form {SCHEME}NAME[@REF]/PATH.")
        return cls(name, unquote(ref) or None, path)

    def __str__(self) -> str:
        ref = f"@{quote(self.ref, safe='@:+')}" if self.ref else ""
        return f"{SCHEME}{self.name}{ref}/{self.path}"


def open_files(url: str, checkout: Checkout, options: ListOptions) -> Source:
    """The class belongs to the kind, which lies above sources, so it is imported on first use."""
    return pkgutil.resolve_name("corrie.files.source:LandedFiles")(url, checkout, options)
