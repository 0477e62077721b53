"""Splits a script into statements, and refuses those that Corrie does not run."""

import logging
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import sqlglot
from sqlglot import exp

from corrie.errors import InvalidInputError
from corrie.sql import syntax
from corrie.sql.names import name_at
from corrie.sql.tokens import with_plain_spaces
from corrie.statements import parameters
from corrie.statements.outline import outline
from corrie.statements.tokens import QUERY_STARTS, Tokens, find, nested, split, text_of

# It warns of what it cannot parse, which is refused here in any case.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_VERBS = ("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP")
_STARTS, _ENDS = ("BEGIN", "START"), ("COMMIT", "END")
_MANUAL = "The manual's page on SQL lists what Corrie runs."
# All that a statement may hold. Anything else would be ignored, so it is refused.
_UNDERSTOOD: dict[type[exp.Expr], set[str]] = {
    exp.Insert: {"this", "expression", "by_name", "default"},
    exp.Update: {"this", "expressions", "from_", "where"},
    exp.Delete: {"this", "using", "where"},
    exp.Merge: {"this", "using", "on", "using_cond", "whens"},
    exp.TruncateTable: {"expressions"},
    exp.Create: {"this", "kind", "replace", "exists", "expression", "properties"},
    exp.Alter: {"this", "kind", "exists", "actions"},
    exp.Drop: {"tables", "kind", "exists", "cascade", "restrict"},
    exp.Table: {"this", "db", "catalog", "alias"},
    exp.TableAlias: {"this"},
    exp.AlterColumn: {"this", "dtype", "drop", "allow_null"},
    exp.ColumnDef: {"this", "kind", "constraints", "exists"},
}


@dataclass(frozen=True)
class Statement:
    """One statement of a script. In its `tree`, each query and expression is a quoted name."""

    text: str
    line: int
    tree: exp.Expr | None = None
    """None for a query."""
    ctes: str = ""
    """The WITH clause before its verb."""


def parse(script: str) -> list[Statement]:
    """The statements of a script, with its `?` parameters numbered."""
    syntax.check_syntax(script)
    script = parameters.numbered(with_plain_spaces(script))
    parts = split(nested(script), ";")
    if len(parts) > 1 and parts[0][0].word in _STARTS and parts[-1][0].word in _ENDS:
        parts = parts[1:-1]
    if not parts:
        raise InvalidInputError("The SQL holds no statement.")
    statements, line, counted = [], 1, 0
    for tokens in parts:
        line += tokens[0].source.count(b"\n", counted, tokens[0].start)
        counted = tokens[0].start
        statements.append(_statement(tokens, line))
    return statements


def is_query(script: str) -> bool:
    """Whether it is one statement that only reads, or that is for the read path to refuse."""
    syntax.check_syntax(script)
    parts = split(nested(with_plain_spaces(script)), ";")
    return len(parts) == 1 and parts[0][_verb(parts[0])].word not in (*_VERBS, *_STARTS, *_ENDS)


def renames(script: str) -> bool:
    """Whether it gives a table or a view another name."""
    return any(each.tree and each.tree.find(exp.AlterRename) for each in parse(script))


def name_of(table: exp.Expr) -> str:
    """The lake's name for the table or the view that a statement names."""
    named: exp.Table = table.this if isinstance(table, exp.Schema) else cast(exp.Table, table)
    return name_at([part.name for part in named.parts])


def unsupported(text: str, advice: str = _MANUAL) -> Exception:
    shown = " ".join(text.split())
    return InvalidInputError(f"Cannot run `{shown[:80]}{'...' * (len(shown) > 80)}`. {advice}")


def _verb(tokens: Tokens) -> int:
    """Where the statement starts, after its WITH clause."""
    if tokens[0].word != "WITH":
        return 0
    after_brackets = (at for at in range(1, len(tokens)) if tokens[at - 1].word == "(")
    return next((at for at in after_brackets if tokens[at].word not in (",", "AS", "USING")), 0)


def _statement(tokens: Tokens, line: int) -> Statement:
    text, start = text_of(tokens), _verb(tokens)
    verb, clauses = tokens[start].word, tokens[start:]
    if verb in (*_STARTS, *_ENDS, "ROLLBACK", "ABORT"):
        raise unsupported(text, "A script is one commit or none: send its statements together.")
    if verb not in _VERBS:
        if verb not in QUERY_STARTS and not clauses[0].inside:
            raise unsupported(text)
        syntax.check_query(text)
        return Statement(text, line)
    words = list(pairwise(token.word for token in clauses))
    if verb == "INSERT" and (("ON", "CONFLICT") in words or words[0][1] == "OR"):
        raise unsupported(text, "A table has no unique key to conflict with. Use MERGE.")
    if find(clauses, "RETURNING") < len(clauses):
        raise unsupported(text, "Leave out RETURNING, and query the table afterwards.")
    try:
        tree = sqlglot.parse_one(outline(clauses), dialect="duckdb")
    except (sqlglot.errors.SqlglotError, ValueError):
        raise unsupported(text, f"Is a name a keyword? Quote it. {_MANUAL}") from None
    if type(tree) not in _UNDERSTOOD:
        raise unsupported(text)
    for node in tree.walk():
        given = {key for key, value in node.args.items() if value}
        if not given <= _UNDERSTOOD.get(type(node), given):
            raise unsupported(text)
    return Statement(text, line, tree, text_of(tokens[:start]))
