"""Prints the results of queries, and reads queries from a terminal or a pipe."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import click
import duckdb
from rich.cells import cell_len

from corrie import statements
from corrie.connections.checkout import Checkout
from corrie.errors import CorrieError, InvalidInputError
from corrie.host.wording import counted
from corrie.sql import Engine, rendering
from corrie_services.cli.output import printable, short

_TABLE_ROWS = 1000
_HELP = """\
End a statement with ;   Tab completes the names of tables.
SHOW TABLES;  DESCRIBE name;  SUMMARIZE name;
.ref REF      read another branch, tag or commit
.help  .quit"""


@dataclass
class Shell:
    """Runs SQL on a ref, and prints the results in `format`."""

    checkout: Checkout
    format: rendering.Format | Literal["table"]
    max_rows: int | None
    params: dict[str, str]
    exact: bool = False
    write: bool = False
    message: str | None = None

    def run(self, query: str) -> None:
        if self.write and not statements.is_query(self.checkout.connection, query):
            self._run_script(query)
            return
        state = self.checkout.state()
        with Engine(self.checkout.connection) as engine:
            result = engine.select(query, state, self.params or None)
            # DuckDB does not always notice Ctrl-C, so it works on a thread while this one waits.
            with ThreadPoolExecutor(1) as thread:
                printing = thread.submit(self._print, result, state.commit)
                try:
                    sent = printing.result()
                finally:
                    while not printing.done():
                        engine.db.interrupt()
                        wait([printing], timeout=0.1)
        rows = counted(sent.rows, "row")
        if sent.truncated:
            click.echo(f"Only the first {rows}. Raise --max-rows, or use --format csv.", err=True)
        elif self.format == "table":
            click.echo(f"{rows} at {short(state.commit)}", err=True)

    def _run_script(self, script: str) -> None:
        executed = statements.execute(self.checkout, script, self.params, self.message)
        if self.format != "table":
            sys.stdout.buffer.write(statements.report(executed, self.format)[0].read())
            return
        for done in executed.statements:
            rows = f": {counted(done.rows, 'row')}" if done.rows is not None else ""
            click.echo(f"{done.statement} {done.name}".rstrip() + rows)
            for note in done.notes:
                click.echo(printable(note), err=True)
        click.echo(f"{self.checkout.ref} is at {short(executed.commit)}", err=True)

    def interact(self) -> None:
        """At a terminal an error is shown and the shell goes on. From a pipe, it ends the run."""
        if self.write and not sys.stdin.isatty():
            self.run(sys.stdin.read())
            return
        if not sys.stdin.isatty():
            for statement in self._statements(prompt=False):
                self._execute(statement)
            return
        self._complete_names()
        mode = "Each statement is a commit." if self.write else "Read-only SQL."
        click.echo(f"{mode} Type .help for help.", err=True)
        while True:
            try:
                for statement in self._statements(prompt=True):
                    self._execute(statement)
                return
            except CorrieError as error:
                click.echo(printable(str(error)), err=True)
            except KeyboardInterrupt:
                click.echo(err=True)

    def _statements(self, *, prompt: bool) -> Iterator[str]:
        pending = ""
        with suppress(EOFError):
            while True:
                label = "... " if pending else f"{self.checkout.ref}> "
                line = input(label if prompt else "")
                if not pending and line.strip() in (".quit", ".exit", "exit", "quit", "\\q"):
                    return
                if not pending and line.lstrip().startswith("."):
                    yield line.strip()
                    continue
                *complete, pending = _split(f"{pending}{line}\n")
                yield from filter(duckdb.tokenize, complete)
                if not duckdb.tokenize(pending) and "/*" not in pending:
                    pending = ""
        if duckdb.tokenize(pending):
            yield pending

    def _execute(self, statement: str) -> None:
        match statement.split():
            case [".help"]:
                click.echo(_HELP)
            case [".ref", ref]:
                checkout = Checkout(self.checkout.connection, ref)
                checkout.state()
                self.checkout = checkout
                self._complete_names()
            case [command, *_] if command.startswith("."):
                raise InvalidInputError(f"Cannot understand {statement!r}. Type .help for help.")
            case _:
                self.run(statement.strip())

    def _complete_names(self) -> None:
        state = self.checkout.state()
        names = [entry.name for kind in ("table", "view") for entry in state.of(kind)]
        with suppress(ImportError):
            import readline

            def complete(text: str, index: int) -> str | None:
                found = [name for name in names if name.startswith(text.lower())]
                return found[index] if index < len(found) else None

            readline.set_completer(complete)
            readline.parse_and_bind("tab: complete")

    def _print(self, result: duckdb.DuckDBPyRelation, commit: str) -> rendering.Sent:
        if self.format == "table":
            return self._print_table(result, commit)
        reply = rendering.Reply(self.format, commit, self.max_rows, exact=self.exact)
        return rendering.write(result, sys.stdout.buffer, reply)

    def _print_table(self, result: duckdb.DuckDBPyRelation, commit: str) -> rendering.Sent:
        cap = _TABLE_ROWS if self.max_rows is None else self.max_rows
        rows = rendering.as_text(result.limit(cap + 1)).fetchall()
        header, *body = ([_cell(value) for value in row] for row in [result.columns, *rows[:cap]])
        widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
        numbers = [rendering.is_number(type) for type in result.types]
        for row in [header, ["-" * width for width in widths], *body]:
            click.echo("  ".join(map(_padded, row, widths, numbers)).rstrip())
        return rendering.Sent(commit, len(body), truncated=len(rows) > cap)


def _split(text: str) -> list[str]:
    """Statements, by the semicolons outside strings and comments. The last one is unfinished."""
    encoded = text.encode(errors="replace")
    ends = [
        at
        for at, kind in duckdb.tokenize(encoded.decode())
        if kind == duckdb.token_type.operator and encoded[at : at + 1] == b";"
    ]
    spans = zip([-1, *ends], [*ends, len(encoded)], strict=True)
    return [encoded[start + 1 : end].decode() for start, end in spans]


def _cell(text: str | None) -> str:
    return "NULL" if text is None else printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding
