"""Which objects are in a folder, at a cost that follows the questions and not the folder's size."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from corrie.errors import NotFoundError
from corrie.storage.store import Store

_FEW = 64
_LISTED_PER_HEAD = 8  # about what costs the store the same


class Inventory:
    """Lists the folder if that is cheaper than a HEAD for each of `questions` keys."""

    def __init__(self, store: Store, folder: str, questions: int) -> None:
        most = questions * _LISTED_PER_HEAD if questions > _FEW else 0
        self._store = store
        self._listed = {found.key for found in islice(store.list(folder), most)}
        self._is_complete = len(self._listed) < most

    def missing(self, keys: Iterable[str]) -> list[str]:
        unlisted = [key for key in keys if key not in self._listed]
        with ThreadPoolExecutor(8) as pool:
            return [
                k for k, has in zip(unlisted, pool.map(self.has, unlisted), strict=True) if not has
            ]

    def has(self, key: str) -> bool:
        if self._is_complete or key in self._listed:
            return key in self._listed
        try:
            self._store.head(key)
        except NotFoundError:
            return False
        return True
