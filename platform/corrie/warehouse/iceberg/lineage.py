"""Feature definitions and change tokens: what Corrie records beyond Iceberg's own metadata.

They live in one table property, so they are versioned, forked and reverted with the table.
"""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from pydantic import TypeAdapter

from corrie.errors import CorruptDataError, InvalidInputError, check_format

PROPERTY = "corrie.lineage"
FORMAT_VERSION = 1

FeatureKind = Literal["row-wise", "query", "python", "frame"]


def new_token() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Definition:
    """How one feature column was computed."""

    field_id: int
    kind: FeatureKind
    text: str
    # The table and the columns as the SQL spells them. Ids keep it right after a rename.
    table: str = ""
    inputs: dict[str, int] = field(default_factory=dict)
    join: str = ""
    # Changes each time the whole column is computed.
    version: str = field(default_factory=new_token)
    stale: bool = False

    @property
    def replayable(self) -> bool:
        """Whether a row's value follows from that row alone."""
        return self.kind == "row-wise"


@dataclass(frozen=True)
class Input:
    """An entry that a table's query read. `version` changes when a query could tell."""

    kind: str
    name: str
    version: str
    ref: str = ""
    """Where AT told the query to read it."""


@dataclass(frozen=True)
class Lineage:
    """A table's features, its source query, and tokens by which a merge sees what changed."""

    # Two versions with one token hold the same rows, whatever their files and features.
    rows: str = field(default_factory=new_token)
    features: tuple[Definition, ...] = ()
    # For each key (its field ids, joined by commas), a token of the last upsert on it.
    upserts: dict[str, str] = field(default_factory=dict)
    query: str | None = None
    inputs: tuple[Input, ...] = ()
    # Changes when the table is replaced as a whole.
    replaced: str = ""
    # The location of the record of the files that it has taken in.
    taken: str | None = None
    format: int = FORMAT_VERSION

    @classmethod
    def parse(cls, table: str, properties: Mapping[str, str]) -> "Lineage":
        if PROPERTY not in properties:
            return cls()
        try:
            stored = json.loads(properties[PROPERTY])
            check_format(f"Table {table}", stored["format"], FORMAT_VERSION)
            return _ADAPTER.validate_python(stored)
        except (ValueError, TypeError, KeyError) as error:
            raise CorruptDataError(
                f"The property {PROPERTY} of table {table} cannot be read. "
                "Revert the commit that changed it."
            ) from error

    def dump(self) -> str:
        return _ADAPTER.dump_json(self).decode()

    @property
    def by_id(self) -> dict[int, Definition]:
        return {feature.field_id: feature for feature in self.features}

    def with_new_rows(self, stale: Iterable[int] = ()) -> Self:
        """The lineage after a write that changed rows and outdated the features `stale`."""
        return replace(self.with_stale(stale), rows=new_token())

    def with_stale(self, field_ids: Iterable[int]) -> Self:
        marked = set(field_ids)
        return self.with_features(
            replace(feature, stale=True) for feature in self.features if feature.field_id in marked
        )

    def with_features(self, features: Iterable[Definition]) -> Self:
        added = {feature.field_id: feature for feature in features}
        return replace(self, features=tuple((self.by_id | added).values()))

    def restricted_to(self, field_ids: Iterable[int]) -> Self:
        """Without what was recorded about columns that are gone."""
        kept = set(field_ids)
        return replace(
            self,
            features=tuple(feature for feature in self.features if feature.field_id in kept),
            upserts={key: t for key, t in self.upserts.items() if set(key_ids(key)) <= kept},
        )

    def with_upsert(self, field_ids: Iterable[int]) -> Self:
        key = ",".join(map(str, sorted(field_ids)))
        return replace(self, upserts=self.upserts | {key: new_token()})

    def with_outdated_queries(self, recomputed: Iterable[int]) -> Self:
        """Mark the readers of these columns stale, but for row-wise ones, which are recomputed."""
        return self.with_stale(
            i for i in self.dependents(recomputed) if not self.by_id[i].replayable
        )

    def dependents(self, field_ids: Iterable[int]) -> set[int]:
        """The features that read these columns, directly or through others."""
        found: set[int] = set()
        latest = set(field_ids)
        while latest:
            latest = {f.field_id for f in self.features if latest & set(f.inputs.values())} - found
            found |= latest
        return found

    def replay_order(self) -> list[Definition]:
        """The row-wise features, each after those that it reads."""
        features = {f.field_id: f for f in self.features if f.replayable}
        graph = {id_: feature.inputs.values() for id_, feature in features.items()}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            raise InvalidInputError(
                "A feature cannot be computed from itself, directly or through another feature."
            ) from error
        return [features[id_] for id_ in order if id_ in features]


def key_ids(key: str) -> list[int]:
    """The field ids of one key of `Lineage.upserts`."""
    return [int(part) for part in key.split(",")]


_ADAPTER = TypeAdapter(Lineage)
