"""What tools ask before they query: the tables that the caller may read, and what SQL can do."""

from importlib.metadata import version
from typing import Any

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError, NotFoundError
from corrie.sql.names import CATALOG, quote
from corrie.sql.queries import describe, query
from corrie.sql.syntax import MAX_LENGTH
from corrie_services.flight import column_types
from corrie_services.flight import messages as m

_INFO_VALUE = pa.dense_union(
    [
        pa.field("string_value", pa.string()),
        pa.field("bool_value", pa.bool_()),
        pa.field("bigint_value", pa.int64()),
        pa.field("int32_bitmask", pa.int32()),
        pa.field("string_list", pa.list_(pa.string())),
        pa.field("int32_to_int32_list_map", pa.map_(pa.int32(), pa.list_(pa.int32()))),
    ]
)
_TYPES = {
    "": pa.string(),
    "int": pa.int32(),
    "bool": pa.bool_(),
    "byte": pa.uint8(),
    "code": pa.uint32(),
    "binary": pa.binary(),
    "words": pa.list_(pa.field("item", pa.string(), nullable=False)),
    "value": _INFO_VALUE,
}
_KEYS = """pk_catalog_name pk_db_schema_name pk_table_name! pk_column_name! fk_catalog_name
    fk_db_schema_name fk_table_name! fk_column_name! key_sequence!:int fk_key_name pk_key_name
    update_rule!:byte delete_rule!:byte"""
# The protocol's schemas, where ! is NOT NULL. The lake has no keys, so those lists are empty.
COMMANDS = {
    "CommandGetCatalogs": "catalog_name!",
    "CommandGetDbSchemas": "catalog_name db_schema_name!",
    "CommandGetTables": "catalog_name db_schema_name table_name! table_type!",
    "CommandGetTableTypes": "table_type!",
    "CommandGetSqlInfo": "info_name!:code value!:value",
    "CommandGetXdbcTypeInfo": """type_name! data_type!:int column_size:int literal_prefix
        literal_suffix create_params:words nullable!:int case_sensitive!:bool searchable!:int
        unsigned_attribute:bool fixed_prec_scale!:bool auto_increment:bool local_type_name
        minimum_scale:int maximum_scale:int sql_data_type!:int datetime_subcode:int
        num_prec_radix:int interval_precision:int""",
    "CommandGetPrimaryKeys": """catalog_name db_schema_name table_name! column_name! key_name
        key_sequence!:int""",
    "CommandGetExportedKeys": _KEYS,
    "CommandGetImportedKeys": _KEYS,
    "CommandGetCrossReference": _KEYS,
}
_TABLE_TYPES = {"BASE TABLE": "TABLE", "VIEW": "VIEW"}
_MATCHES = r"coalesce({} LIKE ?::VARCHAR ESCAPE '\', true)"


def schema(command: str, body: bytes) -> pa.Schema:
    columns = COMMANDS[command].split()
    if command == "CommandGetTables" and m.parse(m.CommandGetTables, body).include_schema:
        columns.append("table_schema!:binary")
    parts = (column.partition(":") for column in columns)
    return pa.schema(
        pa.field(name.rstrip("!"), _TYPES[type], not name.endswith("!")) for name, _, type in parts
    )


def rows(checkout: Checkout, command: str, body: bytes) -> pa.Table:
    found: list[dict[str, Any]] = []
    match command:
        case "CommandGetCatalogs":
            found = [{"catalog_name": CATALOG}]
        case "CommandGetDbSchemas":
            found = _schemas(checkout, m.parse(m.CommandGetDbSchemas, body))
        case "CommandGetTables":
            found = _tables(checkout.frozen(), m.parse(m.CommandGetTables, body))
        case "CommandGetTableTypes":
            found = [{"table_type": type} for type in _TABLE_TYPES.values()]
        case "CommandGetXdbcTypeInfo":
            found = _type_info(m.parse(m.CommandGetXdbcTypeInfo, body))
        case "CommandGetSqlInfo":
            return pa.table(_sql_info(m.parse(m.CommandGetSqlInfo, body)), schema(command, body))
    return pa.Table.from_pylist(found, schema(command, body))


def _schemas(checkout: Checkout, asked: m.CommandGetDbSchemas) -> list[dict[str, Any]]:
    select = f"""
        SELECT catalog_name, schema_name AS db_schema_name FROM information_schema.schemata
        WHERE coalesce(catalog_name = ?::VARCHAR, true) AND {_MATCHES.format("schema_name")}
        ORDER BY ALL"""
    return query(checkout, select, _given(asked, "catalog", "db_schema_filter_pattern")).to_pylist()


def _tables(checkout: Checkout, asked: m.CommandGetTables) -> list[dict[str, Any]]:
    select = f"""
        SELECT table_catalog AS catalog_name, table_schema AS db_schema_name, table_name, table_type
        FROM information_schema.tables WHERE coalesce(table_catalog = ?::VARCHAR, true)
        AND {_MATCHES.format("db_schema_name")} AND {_MATCHES.format("table_name")} ORDER BY ALL"""
    filters = _given(asked, "catalog", "db_schema_filter_pattern", "table_name_filter_pattern")
    wanted = {_TABLE_TYPES.get(type.upper(), type.upper()) for type in asked.table_types}
    found = []
    for row in query(checkout, select, filters).to_pylist():
        row["table_type"] = _TABLE_TYPES[row["table_type"]]
        if not wanted or row["table_type"] in wanted:
            found.append(row | (_columns(checkout, row) if asked.include_schema else {}))
    return found


def _columns(checkout: Checkout, table: dict[str, Any]) -> dict[str, bytes]:
    name = f"{quote(table['db_schema_name'])}.{quote(table['table_name'])}"
    try:
        columns = column_types.annotated(
            describe(checkout.connection, checkout.state(), f"FROM {name}")
        )
    except (InvalidInputError, NotFoundError):
        columns = pa.schema([])  # One view that cannot be read must not hide the other tables.
    return {"table_schema": columns.serialize().to_pybytes()}


def _given(message: Any, *fields: str) -> list[str | None]:
    return [getattr(message, field) if field in message else None for field in fields]


def _type_info(asked: m.CommandGetXdbcTypeInfo) -> list[dict[str, Any]]:
    return [
        {"type_name": name, "data_type": code, "sql_data_type": code}
        | {"nullable": 1, "searchable": 3, "case_sensitive": name == "VARCHAR"}
        | {"fixed_prec_scale": False}
        for name, (code, _) in column_types.TYPES.items()
        if "data_type" not in asked or asked.data_type == code
    ]


def _sql_info(asked: m.CommandGetSqlInfo) -> list[pa.Array]:
    """By the protocol's codes, in a group for each member of the union."""
    groups: list[dict[int, Any]] = [
        {
            0: "Corrie",
            1: version("corrie"),
            2: pa.__version__,
            504: '"',  # quotes a name
            513: "\\",  # escapes a pattern
            514: "",  # more characters of a bare name
            529: "schema",  # the words for these three
            530: "procedure",
            531: "catalog",
        },
        # It takes SQL, a cancel, DDL on schemas and tables, aliases, and a catalog before a name.
        dict.fromkeys((4, 9, 501, 502, 506, 515, 516, 518, 520, 521, 523, 524, 532, 572), True)
        # It is not read-only, and has no Substrait, ingestion, catalog DDL or transactions.
        | dict.fromkeys((3, 5, 10, 500, 536, 537, 563, 573), False),
        {557: MAX_LENGTH},
        # No transactions; names ignore case, quoted or not; NULLs sort last.
        {8: 0, 503: 1, 505: 1, 507: 3},
        {code: [] for code in range(508, 513)},  # more keywords, and functions for ODBC escapes
        {517: []},  # CONVERT
    ]
    wanted = set(asked.info)
    groups = [{k: v for k, v in group.items() if k in wanted or not wanted} for group in groups]
    values = pa.UnionArray.from_dense(
        pa.array([member for member, group in enumerate(groups) for _ in group], pa.int8()),
        pa.array([offset for group in groups for offset in range(len(group))], pa.int32()),
        [pa.array(g.values(), field.type) for g, field in zip(groups, _INFO_VALUE, strict=True)],
        [field.name for field in _INFO_VALUE],
    )
    return [pa.array([code for group in groups for code in group], pa.uint32()), values]
