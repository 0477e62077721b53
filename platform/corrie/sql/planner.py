"""Asks DuckDB which rows and columns of each table a query needs, before any data is fetched.

The query is planned over empty tables, so DuckDB itself resolves names, folds constants,
binds parameters and carries filters through views and joins.
"""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from corrie.errors import CorrieError, InvalidInputError
from corrie.sql.database import empty_session, open_database, translate
from corrie.sql.names import define_view, quote
from corrie.sql.syntax import Node, parse

if TYPE_CHECKING:
    from corrie.catalog.kind import Columns

Params = Sequence[Any] | Mapping[str, Any] | None
Setup = Sequence[tuple[str, str]]
"""Statements to run once the tables exist, each after the name of the view that it defines."""

# The others could draw conclusions from the tables being empty.
_OPTIMIZERS = (
    "expression_rewriter",
    "filter_pullup",
    "filter_pushdown",
    "cte_filter_pusher",
    "unused_columns",
)
_lock = threading.Lock()


@dataclass(frozen=True)
class Statement:
    """A query that is ready to run, with no need of the catalog or the store."""

    setup: str
    query: str
    params: Params = None


@dataclass
class Pushdown:
    """The filters and the projection that a query pushes down to one table."""

    filters: list[list[Node]] = field(default_factory=list)
    """For each time that it is read: conditions, on columns named fID, that all hold."""
    columns: set[int] = field(default_factory=set)
    """The field ids of the top-level columns that it reads."""


@dataclass(frozen=True)
class Shape:
    """The columns of a result: as Arrow gives them, and their types as SQL spells them."""

    schema: pa.Schema
    types: tuple[str, ...]
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The type that the query expects of each parameter, if DuckDB can tell them all."""


def plan(
    query: str, params: Params, tables: Mapping[str, "Columns"], setup: Setup = ()
) -> dict[str, Pushdown]:
    """How a checked query reads each table. Raises DuckDB's error if the query does not bind."""
    names = list(tables)
    with _stand_ins(tables, setup) as session:
        try:
            [(_, explained)] = session.execute(f"EXPLAIN (FORMAT JSON) {query}", params).fetchall()
        except duckdb.Error:
            session.sql(query, params=params)  # The same error, without EXPLAIN in its text.
            raise
    pushed = {name: Pushdown() for name in names}
    for scan in _table_scans(json.loads(explained)):
        table = pushed[names[int(scan["Table"].rstrip('"').rpartition(" ")[2])]]
        table.filters.append(_conditions(scan.get("Filters") or []))
        table.columns.update(map(int, re.findall(r"\bf(\d{1,9})\b", json.dumps(scan))))
    return pushed


def describe(query: str, params: Params, tables: Mapping[str, "Columns"], setup: Setup) -> Shape:
    """The columns of a checked query."""
    try:
        with _stand_ins(tables, setup) as session:
            result = session.sql(query, params=params)
            # Not the query with LIMIT 0, which this database would start to run.
            nulls = session.sql("SELECT 1").select(*map(_null_of, result.types))
            schema = nulls.to_arrow_table().rename_columns(result.columns).schema
            parameters = _parameter_types(session, query) if params else {}
            return Shape(schema, tuple(map(str, result.types)), parameters)
    except duckdb.Error as error:
        raise translate(error) from None


def evaluate(select: str, params: Params) -> Any:
    """The one value of a checked query that reads no table, as JSON has it."""
    with _lock, _planner(os.getpid()).cursor() as session:
        [(value,)] = session.execute(select, params).fetchall()
    return json.loads(value)


def _null_of(type: DuckDBPyType) -> duckdb.Expression:
    return duckdb.ConstantExpression(None).cast(type)


def _parameter_types(session: duckdb.DuckDBPyConnection, query: str) -> dict[str, str]:
    types: dict[str, str] = {}

    def note(node: Node) -> Node:
        if node.get("expression_class") == "BOUND_PARAMETER":
            type = node["return_type"]
            digits = "({width},{scale})" if type["id"] == "DECIMAL" else ""
            types[node["identifier"]] = type["id"] + digits.format_map(type["type_info"] or {})
        return node

    [(plan,)] = session.execute("SELECT json_serialize_plan(?)", [query]).fetchall()
    json.loads(plan, object_hook=note)
    return types


@contextmanager
def _stand_ins(
    tables: Mapping[str, "Columns"], setup: Setup
) -> Iterator[duckdb.DuckDBPyConnection]:
    with _lock, empty_session(_planner(os.getpid())) as session:
        for number, (name, columns) in enumerate(tables.items()):
            stand_in = f'"stand in {number}"'
            definitions = ", ".join(f"f{id_} {type}" for id_, (_, type) in columns.items())
            session.execute(f"CREATE TABLE {stand_in} ({definitions})")
            renames = ", ".join(f"f{id_} AS {quote(name)}" for id_, (name, _) in columns.items())
            session.execute(define_view(name, f"SELECT {renames} FROM {stand_in}"))
        for view, statement in setup:
            try:
                session.execute(statement)
            except duckdb.Error as error:
                cause = str(translate(error)).partition("\n\nLINE")[0]
                raise InvalidInputError(f"View {view} cannot be read. {cause}") from None
        yield session


@cache
def _planner(pid: int) -> duckdb.DuckDBPyConnection:
    with open_database(None, {"threads": 1}) as database:
        known = [name for (name,) in database.execute("FROM duckdb_optimizers()").fetchall()]
    disabled = ",".join(name for name in known if name not in _OPTIMIZERS)
    return open_database(None, {"threads": 1, "disabled_optimizers": disabled})


def _table_scans(operators: list[Node]) -> Iterator[Node]:
    for operator in operators:
        if "Table" in operator["extra_info"]:
            yield operator["extra_info"]
        yield from _table_scans(operator["children"])


def _conditions(filters: str | list[str]) -> list[Node]:
    lines = [filters] if isinstance(filters, str) else filters
    if any(line.count("'") % 2 for line in lines):
        return []  # A string with a line break has been cut in two.
    conditions = []
    for line in lines:
        try:
            conditions += parse("SELECT " + line.removeprefix("optional: "))[0]["select_list"]
        except CorrieError:
            continue  # Leaving a condition out only reads more files.
    return conditions
