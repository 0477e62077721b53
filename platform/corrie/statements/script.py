"""Runs a script: its statements in order, as one commit or none."""

import re
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from corrie.catalog.model import Change
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import CorrieError
from corrie.host.wording import counted
from corrie.sql.engine import Deadline
from corrie.sql.planner import Params
from corrie.sql.spooling import Result, fenced
from corrie.statements import parameters, parsing
from corrie.statements.definitions import Definition
from corrie.statements.parsing import Statement
from corrie.statements.results import Executed, StatementResult
from corrie.statements.rows import RowStatement
from corrie.statements.session import Session

_ROW_STATEMENTS: dict[type, Callable[[RowStatement], StatementResult]] = {
    exp.Insert: RowStatement.insert,
    exp.Update: RowStatement.update,
    exp.Delete: RowStatement.delete,
    exp.Merge: RowStatement.merge,
    exp.TruncateTable: RowStatement.truncate,
}


def execute(
    checkout: Checkout, script: str, params: Params = None, message: str | None = None
) -> Executed:
    """If another writer changes one of its tables first, the whole script runs again."""
    connection = checkout.connection
    checkout.require_writable()
    deadline = Deadline(connection.settings.sql_seconds if connection.serves_caller else None)
    statements = fenced(connection, parsing.parse, script)
    wanted = set().union(*(parameters.names_in(statement.text) for statement in statements))
    values = parameters.by_name(params, wanted)

    def attempt(staging: Checkout) -> tuple[StatementResult, ...]:
        session = Session(staging, values, deadline)
        results = tuple(_run(session, statement, len(statements) > 1) for statement in statements)
        connection.check_cancelled()
        ended = (entry for entry in staging.state().entries if entry.id in session.temporary)
        staging.commit([Change(entry, None) for entry in ended], "")
        return results

    results, commit = checkout.atomically(attempt, message)
    return Executed(commit, results)


def is_query(connection: Connection, sql: str) -> bool:
    """Whether this is one query, whose rows are wanted, and so not a script for `execute`."""
    return fenced(connection, parsing.is_query, sql)


def renames(connection: Connection, script: str) -> bool:
    """Whether it renames a table or a view: the one statement with an effect on other refs."""
    return fenced(connection, parsing.renames, script)


def parameters_of(connection: Connection, sql: str) -> list[str]:
    """The names of the parameters of a query or a script. Those of `?` are numbers, in order."""
    return fenced(connection, parameters.listed, sql)


def _run(session: Session, statement: Statement, one_of_several: bool) -> StatementResult:
    try:
        session.deadline.check()
        if (tree := statement.tree) is None:
            rows = counted(session.run(statement.text, Result.count), "row")
            note = f"The query gave {rows}. To see them, send it alone."
            return StatementResult("SELECT", "", None, (note,))
        if run := _ROW_STATEMENTS.get(type(tree)):
            deriving = replace(session, checkout=session.checkout.deriving())
            return run(RowStatement(deriving, statement, tree))
        return Definition(session, statement, tree).run()
    except CorrieError as error:
        # DuckDB quotes the query that the statement became, which the caller did not write.
        cause = re.sub(r"\s*\n\n(LINE \d+:| {7}).*", "", str(error), flags=re.DOTALL)
        cause = cause.removesuffix(" Nothing was written.")
        place = f"In the statement at line {statement.line}: " if one_of_several else ""
        error.args = (f"{place}{cause}\nNothing was written.",)
        raise
