"""Finds the sample that each name in a list of labels stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from unicodedata import normalize

from corrie.training.pack.folders import split_of
from corrie.training.shards.tar import split_extension

_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,5}$")


@dataclass
class Matches:
    """The name that stands for each sample, by the sample's key."""

    names: dict[str, str] = field(default_factory=dict)
    doubt: str | None = None
    """The first name that fits two samples, or sample that fits two names, in words."""
    nearness: int | None = None
    """How many folders the names that are longer than their keys share with the packed one."""


class Matcher:
    """A name fits a sample if either path ends with the other, with or without the extension."""

    def __init__(self, keys: Iterable[str], *, whole_files: bool = True, root: str = "") -> None:
        """With `whole_files`, keys end with a file's extension. Their paths start from `root`."""
        self._whole_files = whole_files
        self._root = plain_path(root).split("/")[::-1]
        paths = ((key, plain_path(key)) for key in keys)
        self._forms = {
            key: (path, split_extension(path)[0] if whole_files else path) for key, path in paths
        }
        """Each sample's path, with its extension and without."""

    def match(self, names: Iterable[str], nearness: int = 0) -> Matches:
        """Longer names count only if they have this `nearness`, or more."""
        paths = {plain_path(name): name for name in names}
        if not self._whole_files:
            paths = {_EXTENSION.sub("", path): name for path, name in paths.items()} | paths
        found = self._match_shorter(paths)
        used = set(found.names.values())
        if longer := {p: name for p, name in paths.items() if "/" in p and name not in used}:
            self._match_longer(longer, found, nearness)
        return found

    def _match_shorter(self, paths: dict[str, str]) -> Matches:
        """Names that are a key or its ending. A whole key stands for that sample alone."""
        found = Matches()
        partly: defaultdict[str, list[str]] = defaultdict(list)
        for key, (path, stem) in self._forms.items():
            start = 0
            while (name := paths.get(path[start:]) or paths.get(stem[start:])) is None:
                if not (start := path.find("/", start) + 1):
                    break
            if name and start:
                partly[name].append(key)
            elif name:
                found.names[key] = name
        for name in set(found.names.values()):
            partly.pop(name, None)
        for name, (first, *others) in partly.items():
            found.names[first] = name
            for key in others:
                found.names[key] = name
                if self._forms[key][1] != self._forms[first][1]:
                    found.doubt = found.doubt or f"The label of {name} fits both {first} and {key}"
        return found

    def _match_longer(self, paths: dict[str, str], found: Matches, least: int) -> None:
        """Names that start above the packed folder. Those that lead to it rule out the others."""
        keys = defaultdict(list)
        for key, forms in self._forms.items():
            for form in set(forms):
                keys[form].append(key)
        by_nearness: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
        for path, name in paths.items():
            if ending := next((ending for ending in _endings(path) if ending in keys), None):
                nearness = _nearness(path.removesuffix(ending).split("/")[-2::-1], self._root)
                if nearness is not None and nearness >= least:
                    by_nearness[nearness] += [(key, name) for key in keys[ending]]
        settled, found.nearness = set(found.names), max(by_nearness, default=None)
        for key, name in by_nearness[found.nearness or 0]:
            if key not in settled and (first := found.names.setdefault(key, name)) != name:
                found.doubt = found.doubt or f"The labels of {first} and {name} both fit {key}"


def plain_path(name: str) -> str:
    """A path as any system writes it, in one spelling."""
    parts = normalize("NFC", name).replace("\\", "/").split("/")
    path = "/".join([part for part in parts if part not in ("", ".")])
    stem, extension = split_extension(path)
    return f"{stem}.{extension}" if 0 < len(extension) < 5 else path


def base_name(name: str) -> str:
    """What a name has in common with any key that it fits."""
    return plain_path(name).rpartition("/")[2].partition(".")[0]


def _nearness(above: list[str], root: list[str]) -> int | None:
    """How many folders two paths share, going up. None if they then part into different splits.

    Train and test files often have the same names.
    """
    for shared, (one, other) in enumerate(zip(above, root, strict=False)):
        if one != other:
            return None if len({split_of(one), split_of(other)} - {None}) > 1 else shared
    return min(len(above), len(root))


def _endings(path: str) -> Iterator[str]:
    """`a/b/c`, `b/c` and `c`."""
    yield path
    while "/" in path:
        yield (path := path.partition("/")[2])
