"""Finds the class folders among those that only split or wrap a dataset."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

_SPLITS = {
    "train": "train|training|trainval",
    "val": "val|valid|validation|validate|validating|validierung|dev",
    "test": "test|testing|tests|holdout|eval|evaluation",
    "predict": "pred|predict|predictions?|inference|unlabell?ed",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CONTAINER = re.compile(
    r"(jpeg)?images|imgs?|labels|masks|annotations?|meta|data|.+\.(tar(\.\w+)?|tgz)", re.IGNORECASE
)


@dataclass
class ClassFolders:
    """Each folder's class, where it has one, and the split folders above the classes."""

    classes: dict[str, str] = field(default_factory=dict)
    splits: list[str] = field(default_factory=list)
    doubtful: bool = False
    """Some of the classes may be splits after all."""
    folders: Counter[str] = field(default_factory=Counter)
    """How many keys lie right in each folder."""

    def of(self, key: str) -> str | None:
        return self.classes.get(_folder(key))


def _folder(key: str) -> str:
    return key[: key.rfind("/") + 1]


@lru_cache(4096)
def split_of(folder: str) -> str | None:
    """The split that a name such as `Training`, `seg_test` or `val2017` stands for."""
    words = [word.lower() for word in _WORD.findall(folder)]
    named = [
        split
        for split, forms in _SPLITS.items()
        if any(re.fullmatch(f"({forms})(set|data|images|s?daten)?", word) for word in words)
    ]
    # `train_test_split` holds splits, and is none.
    return None if not named or {"train", "test"} <= set(named) else named[0]


def class_folders(keys: Iterable[str]) -> ClassFolders:
    """The classes are the highest folders that are neither splits nor wrappers."""
    found = ClassFolders(folders=Counter(map(_folder, keys)))
    _descend(found.folders, "", found)
    return found


def _descend(counts: Mapping[str, int], above: str, found: ClassFolders) -> None:
    folders: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, count in counts.items():
        name, slash, _ = path.removeprefix(above).partition("/")
        if slash:
            folders[name][path] = count
    nested = {name for name in folders if _is_nested(folders[name], f"{above}{name}/")}
    passed = _holders(folders, nested)
    if not passed and len(folders) == 1 and nested and not found.splits:
        [inside] = folders.values()
        passed = [*folders] if len(inside) > 1 else []
    if not above.startswith(tuple(found.splits)):
        found.splits += [f"{above}{name}/" for name in passed if split_of(name)]
    for name in passed:
        _descend(folders[name], f"{above}{name}/", found)
    if not passed:
        found.classes |= {path: name for name, inside in folders.items() for path in inside}
        like_splits = set(filter(split_of, folders))
        found.doubtful |= bool(like_splits & nested) or 2 * len(like_splits) > len(folders)
        found.doubtful |= len(nested) == len(folders) > 1 and _are_parallel(folders, above)


def _is_nested(counts: Mapping[str, int], folder: str) -> bool:
    """Whether most of a folder's files lie in folders of their own."""
    return 2 * counts.get(folder, 0) < sum(counts.values())


def _are_parallel(folders: Mapping[str, Iterable[str]], above: str) -> bool:
    """Whether the same classes come again in each folder, as in folds or splits in any language."""
    inner = (
        {path.removeprefix(f"{above}{name}/").partition("/")[0] for path in paths}
        for name, paths in folders.items()
    )
    shared = set.intersection(*inner) - {""}
    return sum(not (split_of(name) or _CONTAINER.fullmatch(name)) for name in shared) > 1


def _holders(names: Collection[str], nested: Iterable[str]) -> list[str]:
    """Those of some sibling folders that are splits or the like of `images`; none, among classes.

    A class may be called `train` too, so the siblings decide.
    """
    splits = {name: split for name in names if (split := split_of(name))}
    holders = [name for name in names if name in splits or _CONTAINER.fullmatch(name)]
    several, deep = len(set(splits.values())) > 1, not set(holders).isdisjoint(nested)
    if len(holders) == len(names):
        return holders if several or deep or len(splits) < 2 else []
    return holders if several and deep and 2 * len(holders) >= len(names) else []
