"""Turns INSERT, UPDATE, DELETE and MERGE into the query that gives their changes. No I/O here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from corrie.errors import InvalidInputError, NotFoundError
from corrie.sql.names import quote
from corrie.warehouse.scan.statements import ROW_COLUMN
from corrie.warehouse.write.patching import ACTION_COLUMN, Action

NUMBERED = "corrie_target"
"""By this name a query reads the table that it changes, with a number for each row."""
SOURCE = "corrie_source"

_ALIKE = re.compile(r"(?P<integer>-?\d{1,18})|(?P<text>'[^']*')|\$(?P<parameter>\w+)")


@dataclass(frozen=True)
class Target:
    """The table that a statement changes."""

    name: str
    types: Mapping[str, str]
    """By column, its type in DuckDB."""
    generated: frozenset[str] = frozenset()
    """Its row-wise features, which are always computed."""

    def columns(self, names: Sequence[str]) -> list[str]:
        """The table's own spelling of these columns."""
        spelled = {name.lower(): name for name in self.types}
        if unknown := [name for name in names if name.lower() not in spelled]:
            raise NotFoundError(
                f"Table {self.name} has no column {unknown[0]!r}. It has: {', '.join(self.types)}."
            )
        found = [spelled[name.lower()] for name in names]
        if len(set(found)) < len(found):
            raise InvalidInputError(f"Column {max(found, key=found.count)!r} is given twice.")
        return found

    def for_values(self, count: int, named: Sequence[str] = ()) -> list[str]:
        """The columns that so many values are for. Unnamed, they may leave out the features."""
        plain = [name for name in self.types if name not in self.generated]
        for columns in [self.columns(named)] if named else [list(self.types), plain]:
            if len(columns) == count:
                return columns
        raise InvalidInputError(
            f"There are {count} values for the {len(columns)} columns ({', '.join(columns)}) of "
            f"{self.name}. Give one for each, or name the columns that they are for."
        )

    def cast(self, column: str, value: str) -> str:
        return f"CAST({'NULL' if value.upper() == 'DEFAULT' else value} AS {self.types[column]})"


@dataclass(frozen=True)
class Clause:
    """What happens to the rows that meet a condition: `verb` is None for DO NOTHING."""

    verb: str | None
    values: Mapping[str, str] = field(default_factory=dict)
    condition: str | None = None


@dataclass(frozen=True)
class Branch:
    """The rows of `FROM rows`. Each takes the first clause whose condition it meets."""

    rows: str
    clauses: Sequence[Clause]


def inserted(target: Target, columns: Sequence[str], query: str, ctes: str) -> str:
    """A query's rows as those of the table. `columns` are those that its own are for."""
    casts = (f"{target.cast(name, f'#{n}')} AS {quote(name)}" for n, name in enumerate(columns, 1))
    return f"{ctes} SELECT {', '.join(casts)} FROM ({query})"


def typed_values(
    target: Target, columns: Sequence[str], rows: Sequence[Sequence[str]], params: Mapping[str, Any]
) -> str:
    """A VALUES list in which each value goes straight to its column's type, as in an INSERT.

    In a query, the values of a column would first get a type in common.
    """

    def kind(value: str) -> object:
        if not (found := _ALIKE.fullmatch(value)):
            return "NoneType" if value.upper() == "NULL" else object()
        if not found["parameter"]:
            return found.lastgroup
        name = type(params[found["parameter"].lower()]).__name__
        return name if name in ("int", "float", "str", "bool", "date", "NoneType") else object()

    # Where they are alike no cast is needed, which keeps a long list within the limit of length.
    cells = (
        [target.cast(name, value) for value in values]
        if len(set(map(kind, values)) - {"NoneType"}) > 1 or "DEFAULT" in map(str.upper, values)
        else values
        for name, values in zip(columns, zip(*rows, strict=True), strict=True)
    )
    return "VALUES " + ",".join(f"({','.join(row)})" for row in zip(*cells, strict=True))


def actions(branches: Sequence[Branch]) -> list[Action]:
    """What each number in the column `ACTION_COLUMN` stands for."""
    clauses = (clause for branch in branches for clause in branch.clauses if clause.verb)
    return [Action(str(clause.verb), frozenset(clause.values)) for clause in clauses]


def changed(
    target: Target, branches: Sequence[Branch], size: int, ctes: str, source: str, distinct: bool
) -> str:
    """The patch that the clauses make. New rows are numbered on from `size`.

    `source` is a MERGE's, which is read once however many branches join it.
    """
    assigned = {name for action in actions(branches) for name in action.columns}
    columns = [name for name in target.types if name in assigned]
    selects, number = [], 0
    for branch in branches:
        cases = []
        for clause in branch.clauses:
            values = (
                f"{quote(c)}: {target.cast(c, clause.values.get(c, 'NULL'))}" for c in columns
            )
            change = f"{{{', '.join([f'{ACTION_COLUMN}: {number}', *values])}}}"
            # CASE computes a value only for the rows that take it.
            cases.append(
                f"WHEN ({clause.condition or 'true'}) THEN {change if clause.verb else 'NULL'}"
            )
            number += bool(clause.verb)
        if not (verbs := {clause.verb for clause in branch.clauses} - {None}):
            continue
        row = f"{size} + row_number() OVER ()" if verbs == {"INSERT"} else ROW_COLUMN
        selects.append(
            f"SELECT {row} AS {ROW_COLUMN}, CASE {' '.join(cases)} END AS corrie_change "
            f"FROM {branch.rows}"
        )
    once = f"WITH {SOURCE} AS MATERIALIZED (FROM {source})" if source else ""
    return (
        f"{ctes} SELECT {'DISTINCT' * distinct} {ROW_COLUMN}, corrie_change.* "
        f"FROM ({once} {' UNION ALL '.join(selects)}) "
        f"WHERE corrie_change IS NOT NULL ORDER BY {ROW_COLUMN}"
    )
