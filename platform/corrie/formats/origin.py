"""A file as its source lists it, before it is fetched or unpacked."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from xxhash import xxh3_128

from corrie.sources.folder import change_stamp
from corrie.sources.source import printable


@dataclass(eq=False)
class Origin:
    """`name` is as the caller knows it. A pipe and a Delta table have no `location`."""

    name: str
    fetch: Callable[[], Path]
    # Its absolute path or its URL.
    location: str = ""
    # It changes whenever the content may have, and is empty if unknown.
    stamp: str = ""
    partition: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def at(cls, name: str, path: Path, partition: dict[str, str | None]) -> Self:
        """A local file."""
        stamp = change_stamp(path.stat())
        return cls(name, lambda: path, printable(str(path.resolve())), stamp, partition)

    @cached_property
    def path(self) -> Path:
        return self.fetch()

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, xxh3_128).hexdigest()
