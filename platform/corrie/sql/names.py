"""Table names: their rules, their quoting, and the views that give them meaning in DuckDB."""

import re
from collections.abc import Iterable, Sequence

from corrie.access.policy import DEFAULT_NAMESPACE
from corrie.errors import InvalidInputError

CATALOG = "corrie"
"""The first part of a name of three parts."""
INFORMATION_SCHEMA = "information_schema"

_PART = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,127}")
# DuckDB keeps these schemas for itself, so a table inside one could not be queried.
_RESERVED_NAMESPACES = {"main", INFORMATION_SCHEMA, "pg_catalog", "temp", "system", "memory"}


def table_name(name: str) -> str:
    """The one spelling under which the catalog keeps a table.

    SQL ignores case, so names are lower case. `default.trips` is `trips`.
    """
    parts = name.split(".") if isinstance(name, str) else []
    if not 1 <= len(parts) <= 2 or not all(_PART.fullmatch(part) for part in parts):
        raise InvalidInputError(
            f"{name!r} is not a table name. Use NAME or NAMESPACE.NAME, made of letters, "
            "digits, '_' and '-', and starting with a letter or '_'."
        )
    namespace, table = split_name(name.lower())
    if namespace in _RESERVED_NAMESPACES:
        raise InvalidInputError(f"SQL reserves the namespace {namespace!r}. Choose another.")
    return table if namespace == DEFAULT_NAMESPACE else f"{namespace}.{table}"


def name_at(path: Sequence[str], namespace: str = DEFAULT_NAMESPACE) -> str:
    """The table that SQL means by the parts of a name. `main` is DuckDB's word for `default`."""
    *parents, table = path
    if len(parents) == 2 and parents[0].lower() == CATALOG:
        del parents[0]
    parents = [DEFAULT_NAMESPACE if part.lower() == "main" else part for part in parents]
    if [part.lower() for part in parents] == [INFORMATION_SCHEMA]:
        return f"{INFORMATION_SCHEMA}.{table.lower()}"
    # A quoted "sales.csv" is one name, by which DuckDB would look for a file.
    return table_name(".".join(p.replace(".", "/") for p in (*(parents or [namespace]), table)))


def split_name(name: str) -> tuple[str, str]:
    """The namespace and the table of a name."""
    namespace, _, table = name.rpartition(".")
    return namespace or DEFAULT_NAMESPACE, table


def quote(identifier: str) -> str:
    """Any text as one SQL identifier."""
    return '"' + identifier.replace('"', '""') + '"'


def quote_table(name: str) -> str:
    """A table's name as SQL."""
    return ".".join(map(quote, name.split(".")))


def define_view(name: str, select: str) -> str:
    """Statements that give a table's name to a SELECT."""
    namespace, table = split_name(name)
    schema = "main" if namespace == DEFAULT_NAMESPACE else quote(namespace)
    view = f"CREATE OR REPLACE VIEW {schema}.{quote(table)} AS {select}"
    return view if schema == "main" else f"CREATE SCHEMA IF NOT EXISTS {schema}; {view}"


def define_long_names(names: Iterable[str]) -> str:
    """Statements that let `trips` be called `"default".trips` as well."""
    schema = quote(DEFAULT_NAMESPACE)
    views = (
        f"CREATE OR REPLACE VIEW {schema}.{quote(name)} AS FROM main.{quote(name)}"
        for name in names
        if "." not in name
    )
    return ";".join([f"CREATE SCHEMA IF NOT EXISTS {schema}", *views])
