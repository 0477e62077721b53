"""The allow-list for callers' SQL, applied to DuckDB's parse tree before anything is bound."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import duckdb

from corrie.errors import InvalidInputError, LimitError, NotFoundError
from corrie.kinds import TABLE_FUNCTIONS
from corrie.sql.database import open_database, translate
from corrie.sql.names import INFORMATION_SCHEMA, name_at, split_name
from corrie.sql.tokens import tokens, with_plain_spaces

Node = dict[str, Any]

MAX_LENGTH = 1_000_000

_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_SOURCES = {"EMPTY", "JOIN", "SUBQUERY", "EXPRESSION_LIST", "PIVOT"}
_GENERATORS = {"generate_series", "json_each", "json_tree", "range", "unnest"}
# These read or change the engine, not data.
_INTERNAL = re.compile(
    "current_(setting|query|query_id|connection_id|transaction_id)|txid_current|getvariable"
    "|(next|curr|set)val|setseed|sleep_ms|pg_sleep|write_log|stats|json_(de)?serialize_.*"
    "|pg_get_.*|format_type|get_block_size|__internal.*"
)
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_MANY_ROWS = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
_EXPLAIN_OPTIONS = {"analyze", "analyse", "format", "verbose"}
_SHOW_TABLES = {'"tables"', "__show_tables_expanded"}


@dataclass(frozen=True)
class Reference:
    """One place where a query reads the lake: by a name, a name with AT, or a table function."""

    form: Literal["name", "at", "call"]
    path: tuple[str, ...]
    start: int | None
    """In bytes of the query's text. The parser gives none for `DESCRIBE name` and the like."""


@dataclass(frozen=True)
class Query:
    """What `check_query` learned of a statement that it allows."""

    text: str
    """The SELECT that was checked, and that is to be run."""
    references: tuple[Reference, ...] = ()
    explain: bool = False
    lists_tables: bool = False
    """It is SHOW TABLES, which the catalog answers."""
    deterministic: bool = False
    """It depends neither on the clock nor on chance, so it always needs the same files."""

    @property
    def tables(self) -> frozenset[str]:
        """The tables and views that it names, for callers that bind by name alone."""
        return _names(self.references)


@dataclass(frozen=True)
class Expression:
    """A scalar SQL expression that `check_expression` allows."""

    sql: str
    """In parentheses, and safe to splice into a statement."""
    columns: frozenset[str]
    """In lower case, every name in it that may be a column."""
    tables: frozenset[str]
    """The lake's tables that its subqueries name."""
    row_wise: bool
    """Its value depends on its own row alone: no window, aggregate, subquery, clock or chance."""


@lru_cache(maxsize=64)
def check_query(text: str) -> Query:
    """Refuse anything but one statement that reads the lake's tables."""
    _check_characters(text)
    text, explain = _without_explain(with_plain_spaces(text))
    statements = parse(text)
    if len(statements) != 1:
        found = f"{len(statements)} statements" if statements else "no statement"
        raise InvalidInputError(f"The query holds {found}. Send one SELECT.")
    source = statements[0].get("from_table", {})
    if source.get("show_type") == "SHOW_SPECIAL" and source["table_name"].lower() in _SHOW_TABLES:
        return Query(text, lists_tables=True)
    references = _references(statements[0])
    return Query(text, references, explain, deterministic=_is_deterministic(statements[0]))


def check_view(text: str) -> Query:
    """Refuse anything but a query without parameters. Its text can follow `CREATE VIEW v AS`."""
    checked = check_query(text)
    if checked.explain or checked.lists_tables or parameters(checked.text):
        raise InvalidInputError("A view is one SELECT, with no parameters.")
    words = [token for token in tokens(checked.text) if token.text != ";"]
    return check_query(
        f"FROM (\n{checked.text.encode()[words[0].start : words[-1].end].decode()}\n)"
    )


def paths(text: str) -> set[tuple[str, ...]]:
    """The parts of each name that a query reads, whether or not it can be a table's."""
    return {reference.path for reference in _tables(parse(text), frozenset())}


def parameters(text: str) -> dict[int, str]:
    """The name or the number of each parameter, by the byte at which it starts."""
    nodes = _expressions(parse(text))
    return {n["query_location"]: n["identifier"] for n in nodes if n["class"] == "PARAMETER"}


def columns(text: str) -> dict[int, list[str]]:
    """The parts of each column's name, by the byte at which it starts."""
    nodes = _expressions(parse(text))
    return {n["query_location"]: n["column_names"] for n in nodes if n["class"] == "COLUMN_REF"}


def check_expression(text: str) -> Expression:
    """Refuse anything but one expression that gives one value for each row."""
    sql = f"({text}\n)" if "--" in text else f"({text})"
    try:
        # Text that reads the same bare and in parentheses cannot break out of them.
        bare, wrapped = parse(f"SELECT {text}"), parse(f"SELECT {sql}")
    except InvalidInputError as error:
        cause = str(error).splitlines()[0]
        raise InvalidInputError(f"{text!r} is not an SQL expression. {cause}") from None
    if _unplaced(bare) != _unplaced(wrapped) or len(wrapped[0].get("select_list", ())) != 1:
        raise InvalidInputError(f"{text!r} is not one SQL expression, such as: tip / fare")
    expression = wrapped[0]["select_list"][0]
    tables = _names(_references(expression))
    for node in _expressions(expression, subqueries=False):
        if node["class"] in ("STAR", "PARAMETER", "POSITIONAL_REFERENCE") or (
            node.get("function_name", "").lower() in _MANY_ROWS
        ):
            raise InvalidInputError(
                f"{text!r} must name its columns and give one value for each row. "
                "Leave out *, COLUMNS, UNNEST, positions and parameters."
            )
    columns = frozenset(
        name.lower()
        for node in _expressions(expression)
        # In `name.upper()` the parser takes the column for the function's schema.
        for name in node.get("column_names") or _path(node)[:-1]
    )
    return Expression(sql, columns, tables, _row_wise(expression))


def parse(text: str) -> list[Node]:
    """The parse trees of the SELECT statements in `text`."""
    _check_characters(text)
    try:
        with _parser(os.getpid()).cursor() as session:
            [(serialized,)] = session.execute(
                "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true)", [text]
            ).fetchall()
            tree = json.loads(serialized)
            if not tree["error"]:
                return [statement["node"] for statement in tree.get("statements", ())]
            # This raises a syntax error with the line and a pointer, if there is one.
            kinds = {statement.type.name for statement in session.extract_statements(text)}
    except duckdb.Error as error:
        raise translate(error) from None
    except RecursionError:
        raise LimitError("The query is nested too deeply. Split it up with WITH.") from None
    if kinds == {"MULTI"}:
        raise InvalidInputError("PIVOT needs its values listed: PIVOT t ON c IN ('a', 'b') ...")
    raise _read_only()


def check_syntax(text: str) -> None:
    """Refuse what DuckDB cannot parse, whatever kinds of statement it holds."""
    _check_characters(text)
    try:
        with _parser(os.getpid()).cursor() as session:
            session.extract_statements(text)
    except duckdb.Error as error:
        raise translate(error) from None


def _check_characters(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The query is longer than {MAX_LENGTH:,} characters. Use parameters.")
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidInputError("The query holds a NUL or a broken character. Remove it.")


def _without_explain(text: str) -> tuple[str, bool]:
    words = tokens(text)[:3] if "explain" in text.lower() else []
    if not words or words[0].text.lower() != "explain":
        return text, False
    if next((word.text.lower() for word in words[1:] if word.text != "("), "") in _EXPLAIN_OPTIONS:
        raise InvalidInputError("EXPLAIN takes no options, and runs nothing. Leave them out.")
    return text.encode()[words[0].end :].decode().lstrip(), True


def _references(tree: Node) -> tuple[Reference, ...]:
    references = tuple(dict.fromkeys(_tables(tree, frozenset())))
    for reference in references:
        try:
            name_at(reference.path)
        except InvalidInputError:
            raise NotFoundError(
                f"There is no table {'.'.join(reference.path)!r}. SQL reads only the lake's "
                "tables, which SHOW TABLES lists."
            ) from None
    return references


def _names(references: Iterable[Reference]) -> frozenset[str]:
    names = set()
    for reference in references:
        name = name_at(reference.path)
        if (
            reference.form != "name"
            or len(reference.path) > 2
            or split_name(name)[0] == INFORMATION_SCHEMA
        ):
            raise InvalidInputError(
                "Here SQL reads only tables and views, as NAME or NAMESPACE.NAME. To use AT or a "
                "table function, put it in a view."
            )
        names.add(name)
    return frozenset(names)


@cache
def _parser(pid: int) -> duckdb.DuckDBPyConnection:
    return open_database(None, {"threads": 1, "max_expression_depth": 250})


def _read_only() -> InvalidInputError:
    return InvalidInputError(
        "SQL is read-only: send SELECT, DESCRIBE TABLE_NAME, SUMMARIZE or SHOW TABLES. "
        'To change a table, use `corrie sql --write`, `Branch.execute` or "write": true.'
    )


def _path(node: Node) -> list[str]:
    return node.get("qualified_name", {}).get("path", [])


def _fold(name: str) -> bytes:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower()


def _tables(node: Any, ctes: frozenset[bytes], *, is_source: bool = False) -> Iterator[Reference]:
    """Validate a subtree, and yield what it reads of the lake, given the WITH names in scope."""
    if isinstance(node, list):
        for item in node:
            yield from _tables(item, ctes)
    if not isinstance(node, dict):
        return
    kind = str(node.get("type"))
    if is_source:
        yield from _source(node, ctes)
    elif kind.endswith("_NODE") and kind not in _QUERIES:
        raise _read_only()
    elif _INTERNAL.fullmatch(node.get("function_name", "").lower()):
        raise InvalidInputError(
            f"{node['function_name']}() is not available: it is not about data."
        )
    for cte in node.get("cte_map", {}).get("map", ()):
        yield from _tables(cte["value"], ctes)
        ctes |= {_fold(cte["key"])}
    for key, child in node.items():
        if key == "right" and kind == "RECURSIVE_CTE_NODE":
            yield from _tables(child, ctes | {_fold(node["cte_name"])})
        elif key != "cte_map" and isinstance(child, dict | list):
            joined = kind == "JOIN" and key in ("left", "right")
            yield from _tables(child, ctes, is_source=joined or key in ("from_table", "source"))


def _source(node: Node, ctes: frozenset[bytes]) -> Iterator[Reference]:
    """Validate one item of a FROM clause."""
    kind = node["type"]
    start = node["query_location"] if node.get("query_location_length") else None
    if kind == "BASE_TABLE":
        *namespace, name = path = _path(node)
        if namespace in ([], ["recurring"]) and _fold(name) in ctes:
            if "at_clause" in node:
                raise InvalidInputError(f"AT follows a table or a view, but WITH defines {name}.")
            return
        if node.get("at_clause", {}).get("unit", "VERSION") != "VERSION":
            raise InvalidInputError("AT takes a ref, as in AT (VERSION => 'main@2026-03-01').")
        yield Reference("at" if "at_clause" in node else "name", tuple(path), start)
    elif kind == "TABLE_FUNCTION":
        name = node["function"].get("function_name", "")
        if name.lower() in TABLE_FUNCTIONS and len(_path(node["function"])) == 1:
            if node.get("with_ordinality") == "WITH_ORDINALITY":
                raise InvalidInputError(f"{name}() has no ordinality. Use row_number() OVER ().")
            yield Reference("call", (name.lower(),), start)
        elif name.lower() not in _GENERATORS:
            raise InvalidInputError(
                f"{name}() is not available: SQL reads only the lake's tables. "
                "To query a file, import it first with `corrie table import`."
            )
    elif kind not in _SOURCES and not (kind == "SHOW_REF" and "query" in node):
        raise _read_only()


def _expressions(node: Any, *, subqueries: bool = True) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        if isinstance(node := waiting.pop(), list):
            waiting += reversed(node)
        elif isinstance(node, dict):
            if "class" in node:
                yield node
            waiting += [
                child
                for key, child in reversed(node.items())
                if type(child) in (dict, list) and (subqueries or key != "subquery")
            ]


def _unplaced(node: Any) -> Any:
    if isinstance(node, dict):
        return {k: _unplaced(v) for k, v in node.items() if not k.startswith("query_location")}
    return [_unplaced(child) for child in node] if isinstance(node, list) else node


def _row_wise(expression: Node) -> bool:
    return _is_deterministic(expression) and not any(
        node["class"] in ("WINDOW", "SUBQUERY") or _function(node).aggregate
        for node in _expanded(expression)
    )


def _is_deterministic(tree: Node) -> bool:
    return not any(
        _function(node).volatile
        or (node.get("function_name", "").lower() == "age" and len(node.get("arguments", ())) == 1)
        or ".".join(node.get("column_names", ())).lower() in _CLOCKS
        for node in _expanded(tree)
    )


def _expanded(tree: Node, expanding: frozenset[str] = frozenset()) -> Iterator[Node]:
    """The expressions in a tree, and those in the built-in macros that it calls."""
    for node in _expressions(tree):
        yield node
        for body in _function(node).bodies - expanding:
            yield from _expanded(parse(f"SELECT {body}")[0], expanding | {body})


@dataclass(frozen=True)
class _Function:
    aggregate: bool = False
    volatile: bool = False
    bodies: frozenset[str] = frozenset()


_UNKNOWN = _Function()


def _function(node: Node) -> _Function:
    name = node.get("function_name")
    return _functions().get(name.lower(), _UNKNOWN) if name else _UNKNOWN


@cache
def _functions() -> dict[str, _Function]:
    with _parser(os.getpid()).cursor() as session:
        rows = session.execute("""
            SELECT
                lower(function_name),
                bool_and(function_type = 'aggregate'),
                -- Many date functions have one overload that depends on the time zone: UTC here.
                bool_and(coalesce(stability <> 'CONSISTENT', false)),
                list(macro_definition) FILTER (function_type = 'macro')
            FROM duckdb_functions()
            WHERE function_type IN ('scalar', 'aggregate', 'macro')
            GROUP BY ALL
        """).fetchall()
    return {name: _Function(a, v, frozenset(bodies or ())) for name, a, v, bodies in rows}
