"""Sorted collections that spill to disk, for work on more items than memory should hold."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Callable, ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from typing import Any, Generic, TypeVar

V = TypeVar("V")
_PAGE = 64
_BATCH = 1024


class SpillDict(MutableMapping[str, V]):
    """Iterates in order of key, and may change meanwhile. Values are copies.

    It is one of SQLite's temporary databases, whose file has no name, so a crash leaves nothing.
    """

    def __init__(self, items: Iterable[tuple[str, V]] = ()) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE items (key BLOB PRIMARY KEY, value BLOB)")
        self._is_used = False  # Many stay empty, and are asked about each document of a sync.
        self.update(items)

    def __getitem__(self, key: str) -> V:
        for (value,) in self._run("SELECT value FROM items WHERE key = ?", _bytes(key)):
            return pickle.loads(value)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        query = "SELECT 1 FROM items WHERE key = ?"
        return isinstance(key, str) and any(self._run(query, _bytes(key)))

    def __setitem__(self, key: str, value: V) -> None:
        self._is_used = True
        self._run("REPLACE INTO items VALUES (?, ?)", _bytes(key), pickle.dumps(value))

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._run("DELETE FROM items WHERE key = ?", _bytes(key))

    def __len__(self) -> int:
        return sum(count for (count,) in self._run("SELECT count(*) FROM items"))

    def __bool__(self) -> bool:
        return any(self._run("SELECT 1 FROM items LIMIT 1"))

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self._rows("NULL"))

    def items(self) -> ItemsView[str, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall() if self._is_used else []

    def _rows(self, column: str = "value") -> Iterator[tuple[str, bytes]]:
        query, start = f"SELECT key, {column} FROM items WHERE key >= ? ORDER BY key LIMIT ?", b""
        while page := self._run(query, start, _PAGE):
            yield from ((_text(key), value) for key, value in page)
            start = page[-1][0] + b"\0"


class _Items(ItemsView[str, V]):
    _mapping: SpillDict[V]

    def __iter__(self) -> Iterator[tuple[str, V]]:
        return ((key, pickle.loads(value)) for key, value in self._mapping._rows())


class _Values(ValuesView[V]):
    _mapping: SpillDict[V]

    def __iter__(self) -> Iterator[V]:
        return (pickle.loads(value) for _, value in self._mapping._rows())


class SpillList(Generic[V]):
    """An external sort: add values, then iterate in order of their keys, as often as needed.

    Equal keys keep the order of adding. It is several times cheaper than a `SpillDict`. Values of
    the named tuple `kind` wait as plain tuples, since pickling a class takes longer than the rest.
    """

    def __init__(self, kind: Any = None) -> None:
        self._dump: Callable[[Any], bytes] = pickle.dumps
        self._load: Callable[[bytes], V] = pickle.loads
        if kind:
            self._dump = lambda value: pickle.dumps(value[:])
            self._load = lambda stored: kind._make(pickle.loads(stored))
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE items (key BLOB, value BLOB)")
        self._pending: list[tuple[bytes, bytes]] = []
        self._count = 0

    def add(self, value: V, key: str = "") -> None:
        self._pending.append((_bytes(key), self._dump(value)))
        self._count += 1
        if len(self._pending) == _BATCH:
            self._flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[V]:
        return (self._load(value) for (value,) in self._sorted("value"))

    def items(self) -> Iterator[tuple[str, V]]:
        return ((_text(key), self._load(value)) for key, value in self._sorted("key, value"))

    def sorted_keys(self) -> Iterator[str]:
        return (_text(key) for (key,) in self._sorted("key"))

    def _sorted(self, columns: str) -> Iterator[tuple[bytes, ...]]:
        self._flush()
        yield from self._database.execute(f"SELECT {columns} FROM items ORDER BY key, rowid")

    def _flush(self) -> None:
        self._database.executemany("INSERT INTO items VALUES (?, ?)", self._pending)
        self._pending.clear()


def _text(key: bytes) -> str:
    return key.decode(errors="surrogatepass")


def _bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
