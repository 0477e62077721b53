"""The rows of a query as a source of documents."""

import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO, Any

import duckdb

from corrie.access.principal import check_identities
from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.sources import File, Source
from corrie.sources.acl import Rule
from corrie.sql import Engine, literal
from corrie.sql.names import quote
from corrie_pipelines.documents.listing import is_hidden

_SPECIAL = ("path", "text", "modified", "readers")
_BATCH_ROWS = 256
_UNCHANGED = "Nothing was changed."


class QuerySource(Source):
    """Runs the query once, with the caller's rights, and keeps the contents in a scratch file."""

    guarded = False

    def __init__(self, checkout: Checkout, query: str) -> None:
        # Readers of a document see this name, so it must not give the query away.
        self.name = f"query:{hashlib.sha256(query.strip().encode()).hexdigest()[:12]}"
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._scratch.close)
        self._files: dict[str, tuple[File, int]] = {}
        with Engine(checkout.connection) as engine:
            rows = _as_documents(engine.select(query, checkout.state()))
            self.trusted = "readers" not in rows.columns
            for batch in rows.to_arrow_reader(_BATCH_ROWS):
                for row in batch.to_pylist():
                    self._add(row)
        self._scratch.flush()

    def list(self, cursor: str = "") -> Iterator[File]:
        return (self._files[path][0] for path in sorted(self._files) if path > cursor)

    def open(self, file: File) -> IO[bytes]:
        listed, offset = self._files[file.path]
        return io.BytesIO(os.pread(self._scratch.fileno(), listed.size, offset))

    def _add(self, row: dict[str, Any]) -> None:
        path, content = row["path"], row["text"] or b""
        if not path or is_hidden(path) or {"", ".."} & set(path.split("/")):
            raise InvalidInputError(
                f"A row has the path {path!r}. Give each the name of a file that is not hidden, "
                f"such as 'tickets/' || id. {_UNCHANGED}"
            )
        if path in self._files:
            raise InvalidInputError(f"Two rows have the path {path!r}. Keep one. {_UNCHANGED}")
        modified = row.get("modified")
        # A document takes a new time only with a new stamp.
        stamp = f"{hashlib.sha256(content).hexdigest()} {modified or ''}"
        rule = _rule(path, row["readers"]) if "readers" in row else None
        file = File(path, len(content), stamp, modified or datetime.now(UTC), rule)
        self._files[path] = file, self._scratch.tell()
        self._scratch.write(content)


def _as_documents(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """The special columns in their own types. The others become lines above the text."""
    types = {name.lower(): str(type) for name, type in zip(rows.columns, rows.types, strict=True)}
    others = [name for name in rows.columns if name.lower() not in _SPECIAL]
    if "path" not in types or not (others or "text" in types) or len(types) < len(rows.columns):
        raise InvalidInputError(
            "The query must give `path` and at least `text` or one other column, each once, as "
            f"in: select id as path, body as text from tickets. {_UNCHANGED}"
        )
    if types.get("text") == "BLOB":
        if others:
            raise InvalidInputError(f"`text` holds files, so {others[0]!r} has no place in it.")
        content = "text"
    else:
        lines = [f"{literal(f'{name}: ')} || {quote(name)}::VARCHAR" for name in others]
        parts = [f"nullif(concat_ws(chr(10), {', '.join(lines)}), '')"] if lines else []
        parts += ["text::VARCHAR"] if "text" in types else []
        content = f"encode(concat_ws(chr(10) || chr(10), {', '.join(parts)}))"
    columns = ["path::VARCHAR AS path", f"{content} AS text"]
    if "modified" in types:
        columns.append("modified::TIMESTAMPTZ AS modified")
    if "readers" in types:
        listed = "readers" if types["readers"].endswith("[]") else "[readers]"
        columns.append(f"{listed}::VARCHAR[] AS readers")
    return rows.project(", ".join(columns))


def _rule(path: str, readers: list[str | None] | None) -> Rule:
    """NULL admits nobody: a join that found no reader must not open the row to `--allow`."""
    try:
        return Rule(check_identities(list(filter(None, readers or ()))), "from the query's readers")
    except InvalidInputError as error:
        raise InvalidInputError(f"The readers of {path}: {error} {_UNCHANGED}") from error
