"""`information_schema`, made from what the caller may read. DuckDB's own is never reached."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from corrie.access.policy import DEFAULT_NAMESPACE
from corrie.catalog.kind import Filters
from corrie.catalog.model import Entry, State
from corrie.errors import NotFoundError
from corrie.sql.names import CATALOG, INFORMATION_SCHEMA, split_name
from corrie.sql.planner import Shape
from corrie.sql.relations import views
from corrie.sql.relations.rows import Rows
from corrie.sql.syntax import Node

Row = dict[str, Any]

_TABLE = "table_catalog table_schema table_name"
_CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
_TABLE_NAME = "f3"
# A # marks a number. The lake has no constraints, but tools that reflect a table ask for them.
_COLUMNS = {
    "schemata": "catalog_name schema_name",
    "tables": f"{_TABLE} table_type",
    "views": f"{_TABLE} view_definition",
    "columns": f"""{_TABLE} column_name #ordinal_position column_default is_nullable data_type
        #character_maximum_length #numeric_precision #numeric_scale""",
    "table_constraints": f"{_CONSTRAINT} {_TABLE} constraint_type",
    "key_column_usage": f"{_CONSTRAINT} {_TABLE} column_name #ordinal_position",
}


def rows(
    table: str,
    state: State,
    listed: Callable[[State], list[Entry]],
    shape: Callable[[Entry], Shape | None],
) -> Rows:
    """`shape` is None for a view that the caller cannot run. Its columns are left out."""
    if table not in _COLUMNS:
        raise NotFoundError(f"{INFORMATION_SCHEMA} has no {table!r}. It has {', '.join(_COLUMNS)}.")
    schema = pa.schema(
        (name.lstrip("#"), pa.int32() if name.startswith("#") else pa.string())
        for name in _COLUMNS[table].split()
    )

    def read(filters: Filters) -> Iterator[pa.Table]:
        entries = sorted(listed(state), key=lambda entry: split_name(entry.name))
        found: list[Row] = []
        if table == "schemata":
            found = [{"catalog_name": CATALOG, "schema_name": n} for n in _schemas(state, entries)]
        elif table == "tables":
            found = [_named(entry) | {"table_type": _type(entry)} for entry in entries]
        elif table == "views":
            found = [_view(entry) for entry in entries if entry.kind == views.KIND]
        elif table == "columns":
            # Each takes a read of the store, and tools ask table by table.
            wanted = (entry for entry in entries if _may_match(entry, filters))
            found = [row for entry in wanted for row in _columns(entry, shape(entry))]
        yield pa.Table.from_pylist(found, schema)

    return Rows(schema, read)


def _schemas(state: State, entries: list[Entry]) -> list[str]:
    created = (entry.name for entry in state.of("namespace"))
    return sorted({DEFAULT_NAMESPACE, *created, *(split_name(e.name)[0] for e in entries)})


def _named(entry: Entry) -> Row:
    return dict(zip(_TABLE.split(), (CATALOG, *split_name(entry.name)), strict=True))


def _type(entry: Entry) -> str:
    return "VIEW" if entry.kind == views.KIND else "BASE TABLE"


def _view(entry: Entry) -> Row:
    texts = views.Definition.of(entry).sql
    return _named(entry) | {"view_definition": texts.get(views.DIALECT) or min(texts.values())}


def _columns(entry: Entry, shape: Shape | None) -> Iterator[Row]:
    columns = zip(shape.schema.names, shape.types, strict=True) if shape else ()
    for position, (name, type) in enumerate(columns, 1):
        decimal = re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", type)
        yield _named(entry) | {
            "column_name": name,
            "ordinal_position": position,
            "is_nullable": "YES",
            "data_type": type,
            "numeric_precision": int(decimal[1]) if decimal else None,
            "numeric_scale": int(decimal[2]) if decimal else None,
        }


def _may_match(entry: Entry, filters: Filters) -> bool:
    name = split_name(entry.name)[1]
    return any(all(_required_name(each) in (None, name) for each in scan) for scan in filters)


def _required_name(condition: Node) -> str | None:
    """The text in `table_name = '…'`."""
    if condition["type"] == "COMPARE_EQUAL":
        literal = condition["right"].get("literal", {})
        if (
            condition["left"].get("column_names") == [_TABLE_NAME]
            and literal.get("kind") == "STRING"
        ):
            return literal.get("text")
    return None
