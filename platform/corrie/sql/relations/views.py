"""A view as the catalog holds it: its query, in the entry itself."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from corrie.access.policy import DEFAULT_NAMESPACE
from corrie.catalog.model import Entry
from corrie.errors import InvalidInputError, LimitError, check_format

KIND = "view"
DIALECT = "duckdb"
FORMAT = 1
# Every read of a ref loads its entries.
_LONGEST = 200_000


@dataclass(frozen=True)
class Definition:
    """A view's query in each dialect that it has. Corrie's own SQL reads only DuckDB's."""

    sql: dict[str, str]
    namespace: str = DEFAULT_NAMESPACE
    """Where the query's names of one part are looked up."""
    declared: dict[str, Any] = field(default_factory=dict)
    """What an Iceberg client said of it, such as its schema, to be served back."""
    properties: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> "Definition":
        stored = dict(entry.meta)
        check_format(f"View {entry.name}", stored.pop("format"), FORMAT)
        return cls(**stored)

    def entry(self, name: str, id: str) -> Entry:
        """Its location is a digest, since a location is what tells two versions apart."""
        meta = {"format": FORMAT, **asdict(self)}
        text = json.dumps(meta, sort_keys=True, ensure_ascii=False)
        if len(text) > _LONGEST:
            raise LimitError(
                f"View {name} has over {_LONGEST:,} characters. Split it into several."
            )
        return Entry(KIND, name, id, hashlib.sha256(text.encode()).hexdigest()[:32], meta)

    def query(self) -> str:
        if DIALECT not in self.sql:
            raise InvalidInputError(
                f"It is in the SQL of {' and '.join(self.sql)}. Read it from there, or create it "
                "again in Corrie."
            )
        return self.sql[DIALECT]
