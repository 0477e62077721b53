"""A query on PostgreSQL or SQLite as a stream of Arrow batches, in types that change no value."""

import re
from collections.abc import Iterator

import pyarrow as pa

from corrie.formats.databases import postgres, sqlite
from corrie.formats.databases.since import Since

__all__ = ["Since", "is_url", "query"]


def is_url(source: object) -> bool:
    pattern = r"(?i)(postgres|postgresql|sqlite)(\+\w+)?://"
    return isinstance(source, str) and re.match(pattern, source) is not None


def query(url: str, sql: str, since: Since | None) -> Iterator[pa.RecordBatch]:
    """At least one batch, read in a read-only session. `since` may let earlier rows through."""
    scheme, _, rest = url.partition("://")
    # It is run as a subquery, and may end in a comment.
    sql = sql.rstrip("; \t\r\n") + "\n"
    return (sqlite if scheme.lower().startswith("sqlite") else postgres).query(rest, sql, since)
