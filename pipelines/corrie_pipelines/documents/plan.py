"""What a sync changes, as a pure function of what the corpus holds and what the source shows."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Change:
    """What happens to one document. `origin` is the path that a renamed one had."""

    action: Literal["add", "update", "rename", "remove"]
    path: str
    origin: str | None = None

    def __str__(self) -> str:
        return f"{self.action:<7}{f'{self.origin} -> ' if self.origin else ''}{self.path}"


def plan(
    known: Mapping[str, str], found: Mapping[str, str], spared: Collection[str]
) -> list[Change]:
    """The changes that turn `known` into `found`; both map a path to its content's hash.

    `spared` are files and folders that could not be read. What was known there stays.
    """
    gone: dict[str, list[str]] = defaultdict(list)
    for path in sorted(p for p in known if p not in found and not is_under(p, spared)):
        gone[known[path]].append(path)
    new = sorted(path for path in found if path not in known)
    origins: dict[str, str] = {}
    # Among copies of one content, a file that kept its name is the one that moved.
    for must_match in (True, False):
        for path in (path for path in new if path not in origins):
            copies = gone.get(found[path], [])
            origin = next((c for c in copies if not must_match or _name(c) == _name(path)), None)
            if origin is not None:
                origins[path] = origin
                copies.remove(origin)
    changes = [
        *(Change("rename" if p in origins else "add", p, origins.get(p)) for p in new),
        *(Change("update", p) for p, hash in found.items() if known.get(p, hash) != hash),
        *(Change("remove", path) for paths in gone.values() for path in paths),
    ]
    return sorted(changes, key=lambda change: change.path)


def is_under(path: str, places: Collection[str]) -> bool:
    """Whether `path` is one of `places`, or in a folder that is."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
