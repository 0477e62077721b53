"""EXPLAIN: DuckDB's plan, a line to a row, with nothing in it of the machine that made it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corrie.sql.database import empty_session, exact_path, open_database
from corrie.sql.planner import Shape, Statement
from corrie.sql.syntax import Node

SHAPE = Shape(pa.schema([("plan", pa.string())]), ("VARCHAR",))


def operators(statement: Statement, folder: Path) -> list[str]:
    """The plan of a statement over the files in `folder`, of which it reads only the footers."""
    with open_database(folder, {"threads": 1}) as database, empty_session(database) as session:
        session.execute(statement.setup)
        explained = session.execute(f"EXPLAIN (FORMAT JSON) {statement.query}", statement.params)
        [(_, tree)] = explained.fetchall()
    spellings = "|".join(re.escape(each) for each in (str(folder), exact_path(folder)))
    return [re.sub(rf"({spellings})[\w/.-]*", "…", line) for line in _lines(json.loads(tree))]


def as_statement(lines: list[str]) -> Statement:
    return Statement("", "SELECT unnest(?::VARCHAR[]) AS plan", [lines])


def _lines(nodes: list[Node], indent: str = "") -> Iterator[str]:
    for node in nodes:
        facts = dict(node["extra_info"])
        rows = facts.pop("Estimated Cardinality", "")
        yield f"{indent}{node['name'].strip()}" + (f" (~{rows} rows)" if rows else "")
        for key, value in facts.items():
            text = ", ".join(value) if isinstance(value, list) else value
            if text and key != "Function":
                yield f"{indent}    {key}: {text}"
        yield from _lines(node["children"], f"{indent}  ")
