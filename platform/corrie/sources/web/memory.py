"""What each address answered last time. A 304 has no body, so its page's links come from here."""

import json
import sqlite3
import zlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from corrie.sources.web.pages import Page


class Memory:
    """A cache, which holds no page's text. Whatever goes wrong with it only costs a download."""

    def __init__(self, folder: Path) -> None:
        file = folder / "pages-1.db"  # count up when a `Page` gets another field or meaning
        try:
            self._database = _connect(file)
        except sqlite3.DatabaseError:
            with suppress(OSError):
                file.unlink()
            self._database = _connect(":memory:")

    def get(self, target: str) -> Page | None:
        for (packed,) in self._run("SELECT page FROM pages WHERE target = ?", target):
            with suppress(zlib.error):
                fields = json.loads(zlib.decompress(packed))
                return Page(**fields | {"links": tuple(fields["links"])})
        return None

    def put(self, target: str, page: Page) -> None:
        packed = zlib.compress(json.dumps(vars(page)).encode())
        self._run("REPLACE INTO pages VALUES (?, ?)", target, packed)

    def keep_only(self, targets: Container[str]) -> None:
        for (target,) in self._run("SELECT target FROM pages"):
            if target not in targets:
                self._run("DELETE FROM pages WHERE target = ?", target)

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        with suppress(sqlite3.DatabaseError):
            return self._database.execute(statement, values).fetchall()
        return []


def _connect(file: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(file, timeout=30, isolation_level=None)
    try:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS pages (target TEXT PRIMARY KEY, page BLOB)")
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database
