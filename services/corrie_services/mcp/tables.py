"""The tools on tables: to read at any ref, and to write on a branch of the agent's own."""

from typing import IO

from pydantic import Field
from pydantic_core import from_json

from corrie import statements
from corrie.access import policy
from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, InvalidInputError, LimitError
from corrie.sql import queries
from corrie.sql.names import quote_table, table_name
from corrie_services.mcp.tool import MOST_BYTES, RefName, Reply, Tool, fitted, listing, too_large


class ListTables(Tool):
    """List the tables and views that you may read."""

    name = "list_tables"

    after: str = Field("", description="For the next page, the last name.")
    ref: RefName = MAIN

    def run(self, lake: Connection) -> Reply:
        state = Checkout(lake, self.ref).state()
        names = sorted(entry.name for kind in ("table", "view") for entry in state.of(kind))
        return listing(state.commit, "tables", names, self.after)


class DescribeTable(Tool):
    """Give the names and types of the columns of a table or a view.

    For their ranges and their share of NULLs, use sql: `summarize TABLE`.
    """

    name = "describe_table"

    table: str = Field(description="As list_tables gives it.")
    start: int = Field(0, ge=0, description="How many columns to pass over.")
    ref: RefName = MAIN

    def run(self, lake: Connection) -> Reply:
        state = Checkout(lake, self.ref).state()
        shape = queries.describe(lake, state, f"FROM {quote_table(table_name(self.table))}")
        pairs = zip(shape.schema.names, shape.types, strict=True)
        columns = [{"name": name, "type": type} for name, type in pairs][self.start :]
        return fitted(
            len(columns),
            lambda kept: {"commit": state.commit, "columns": columns[:kept]},
            lambda kept: f"There are more columns. Pass start={self.start + max(kept, 1)}.",
        )


class _Sql(Tool):
    params: list[str | int | float | bool | None] | None = Field(
        None, description="A value for each `?`."
    )


class Sql(_Sql):
    """Run one read-only query, in DuckDB's dialect. Aggregate in SQL, since replies are short.

    Besides tables and views, it reads documents('CORPUS'), search('CORPUS', 'words', k := 10),
    files('NAME'), samples('DATASET'), and a table at another ref: `TABLE AT (VERSION => 'REF')`.
    Decimals, times and very large integers come back as text.
    """

    name = "sql"

    query: str = Field(description="SELECT, DESCRIBE or SUMMARIZE.")
    max_rows: int = Field(100, ge=1, le=5000)
    ref: RefName = MAIN

    def run(self, lake: Connection) -> Reply:
        if not statements.is_query(lake, self.query):
            raise InvalidInputError(
                "sql takes one query that only reads. Changes take the tools create_branch and "
                "write, which come with a writer's token."
            )
        checkout = Checkout(lake, self.ref)
        file, sent = queries.answer(checkout, self.query, self.params, "json", self.max_rows)
        with file:
            result = _whole_rows(file)
        rows = result["rows"]

        def advice(kept: int) -> str:
            cause = "max_rows" if kept == self.max_rows else f"{MOST_BYTES:,} bytes"
            return (
                f"Cut after {kept} rows, at the limit of {cause}. Aggregate, select fewer columns, "
                "shorten text with left(), or page with ORDER BY and OFFSET."
            )

        return fitted(
            len(rows),
            lambda kept: {"commit": sent.commit, "columns": result["columns"], "rows": rows[:kept]},
            advice,
            more=sent.truncated or len(rows) < sent.rows,
        )


class CreateBranch(Tool):
    """Make a branch to write to. It copies nothing, and main does not change.

    You cannot merge: when your work is done, tell the user the branch's name, for review.
    """

    name = "create_branch"
    writes = True

    branch: str = Field(description=f"Such as `{policy.AGENT_BRANCHES}fix-fares`.")
    source: str = Field(MAIN, description="The branch, tag or commit to start from.")

    def run(self, lake: Connection) -> Reply:
        name = policy.AGENT_BRANCHES + self.branch.removeprefix(policy.AGENT_BRANCHES)
        made = lake.catalog.create_ref(name, "branch", self.source)
        return {"commit": made.commit, "branch": made.name, "truncated": False}


class Write(_Sql):
    """Change tables on a branch from create_branch, as one commit or not at all.

    It takes INSERT, UPDATE, DELETE, MERGE and TRUNCATE, and CREATE, ALTER and DROP of tables, views
    and schemas, in DuckDB's dialect. To see the result, use sql with the branch as its `ref`.
    """

    name = "write"
    writes = True

    branch: str = Field(description="As create_branch gave it.")
    statements: str = Field(description="One or more, separated by `;`.")
    message: str = Field(min_length=1, description="What changes and why, for the reviewer.")

    def run(self, lake: Connection) -> Reply:
        _require_own(lake, self.branch)
        if statements.is_query(lake, self.statements):
            raise InvalidInputError("That changes no table. To read, use the tool sql.")
        if statements.renames(lake, self.statements):
            raise AccessDeniedError(
                "An agent may not rename, since the new name's grants would hold on main too. "
                "Use CREATE TABLE new AS FROM old, and DROP the old one."
            )
        checkout = Checkout(lake, self.branch)
        executed = statements.execute(checkout, self.statements, self.params, self.message)
        done = executed.statements
        return fitted(
            len(done),
            lambda kept: {"commit": executed.commit, "statements": done[:kept]},
            lambda kept: f"All {len(done)} statements are committed. Only {kept} are listed.",
        )


def _require_own(lake: Connection, branch: str) -> None:
    """The name must be a branch's very own, so no other spelling of a ref gets through."""
    own = [
        ref.name
        for ref in lake.catalog.refs()
        if ref.kind == "branch" and policy.may_agent_write(lake.principal, ref.name, ref.created_by)
    ]
    if branch not in own:
        known = f" Yours: {', '.join(own)}." if own else ""
        raise AccessDeniedError(
            f"An agent may not write to {branch!r}, but only to a branch that it has made with "
            f"create_branch. A person merges that.{known}"
        )


def _whole_rows(file: IO[bytes]) -> Reply:
    """The start of a result, which can be far too large to parse whole."""
    start = file.read(MOST_BYTES)
    try:
        result = from_json(start, allow_partial=True)
    except ValueError:
        raise LimitError("A value is nested too deeply. Cast it to VARCHAR.") from None
    if "rows" not in result:
        raise too_large()
    if "truncated" not in result:  # the last key: without it, the last row may be a part of one
        del result["rows"][-1:]
    return result
