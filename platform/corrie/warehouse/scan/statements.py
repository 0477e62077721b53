"""Builds the SELECT that reads Parquet files as one Iceberg table. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from corrie.sql.database import exact_path, literal
from corrie.sql.names import quote

FILE_COLUMN = "corrie_file"
POSITION_COLUMN = "corrie_pos"
ROW_COLUMN = "corrie_row"


@dataclass(frozen=True)
class Column:
    """An Iceberg field as DuckDB reads it: a column, or a field, element, key or value in one."""

    id: int
    name: str
    type: str
    """As DuckDB spells it."""
    children: tuple["Column", ...] = ()
    aliases: tuple[str, ...] = ()
    """What it may be called in a file that has no field ids."""
    default: str | None = None
    """Its value, as text, in a file from before it was added."""


@dataclass(frozen=True)
class Layout:
    """How a file's columns map to the table's. Files that share one are read together."""

    names: frozenset[str] | None = None
    """Every name in a file that has no field ids."""
    constants: tuple[tuple[int, str], ...] = ()
    """By field id, the partition values that stand for columns which the file lacks."""
    as_is: bool = False
    """The file's columns are exactly the table's, so it needs no mapping."""


@dataclass(frozen=True)
class LocalFile:
    """A data file on this machine."""

    url: str
    path: str
    rows: int
    layout: Layout
    deletes: tuple[str, ...] = ()
    """Local paths of the position delete files that apply to it."""
    first_row: int = 0
    """The number of its first row, among those of the whole table."""


def scan_sql(
    columns: Sequence[Column],
    files: Sequence[LocalFile],
    *,
    origin: bool = False,
    numbered: bool = False,
) -> str:
    """A SELECT of the live rows of these files.

    `origin` adds each row's file and position, and `numbered` its number in the table.
    """
    if files and not (origin or numbered) and all(f.layout.as_is and not f.deletes for f in files):
        # Binding a mapping takes milliseconds, which a short query notices.
        return f"FROM read_parquet({_paths([f.path for f in files])}, {_options(files)})"
    groups = defaultdict(list)
    for file in files:
        groups[replace(file.layout, as_is=False)].append(file)
    selects = [
        _select(columns, layout, group, origin, numbered) for layout, group in groups.items()
    ]
    if selects:
        return " UNION ALL ".join(selects)
    nulls = [f"NULL::{column.type} AS {quote(column.name)}" for column in columns]
    if origin:
        nulls += [f"NULL::VARCHAR AS {FILE_COLUMN}", f"NULL::BIGINT AS {POSITION_COLUMN}"]
    if numbered:
        nulls.append(f"NULL::BIGINT AS {ROW_COLUMN}")
    return f"SELECT {', '.join(nulls)} LIMIT 0"


def _select(
    columns: Sequence[Column],
    layout: Layout,
    files: Sequence[LocalFile],
    origin: bool,
    numbered: bool,
) -> str:
    source = (
        f"read_parquet({_paths([file.path for file in files])}, "
        f"schema = {_mapping(columns, layout, top=True)}, {_options(files)}) AS data"
    )
    urls = _list([file.url for file in files])
    # Read as `fID`, a column cannot clash with DuckDB's virtual ones, such as `file_index`.
    outputs = [f"f{column.id} AS {quote(column.name)}" for column in columns]
    if origin:
        outputs.append(f"{urls}[data.file_index::BIGINT + 1] AS {FILE_COLUMN}")
        outputs.append(f"data.file_row_number AS {POSITION_COLUMN}")
    if numbered:
        first = f"{[file.first_row for file in files]}[data.file_index::BIGINT + 1]"
        outputs.append(f"{first} + data.file_row_number AS {ROW_COLUMN}")
    if deletes := sorted({path for file in files for path in file.deletes}):
        source += f"""
            ANTI JOIN (
                SELECT number, pos
                FROM read_parquet({_paths(deletes)}, hive_partitioning = false)
                JOIN unnest({urls}) WITH ORDINALITY AS files(file_path, number) USING (file_path)
            ) AS gone
            ON gone.number = data.file_index::BIGINT + 1 AND gone.pos = data.file_row_number"""
    return f"SELECT {', '.join(outputs)} FROM {source}"


def _options(files: Sequence[LocalFile]) -> str:
    return f"hive_partitioning = false, explicit_cardinality = {sum(file.rows for file in files)}"


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def _paths(paths: Sequence[str]) -> str:
    return _list([exact_path(path) for path in paths])


def _mapping(columns: Sequence[Column], layout: Layout, *, top: bool = False) -> str:
    constants = dict(layout.constants)
    entries = []
    for column in columns:
        default = constants.get(column.id, column.default)
        entry = (
            f"name: {literal(f'f{column.id}' if top else column.name)}, "
            f"type: {literal(column.type)}, "
            f"default_value: {'NULL' if default is None else literal(default)}"
        )
        if column.children:
            entry += f", children: {_mapping(column.children, layout)}"
        entries.append(f"{_key(column, layout)}: {{{entry}}}")
    return f"MAP {{{', '.join(entries)}}}"


def _key(column: Column, layout: Layout) -> str:
    if layout.names is None:
        return str(column.id)
    present = (alias for alias in column.aliases if alias in layout.names)
    return literal(next(present, f"no field {column.id}"))
