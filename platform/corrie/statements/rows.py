"""Runs the statements that change rows: INSERT, UPDATE, DELETE, TRUNCATE and MERGE."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from sqlglot import exp

from corrie.catalog.model import Entry, State
from corrie.errors import InvalidInputError
from corrie.sql import Engine
from corrie.sql.names import quote, split_name
from corrie.sql.spooling import Result, fenced
from corrie.statements import changes, expressions, parsing
from corrie.statements.changes import NUMBERED, SOURCE, Branch, Clause, Target
from corrie.statements.parsing import Statement, unsupported
from corrie.statements.results import StatementResult
from corrie.statements.session import Session
from corrie.warehouse.iceberg.stored import KIND, find
from corrie.warehouse.scan.mapping import columns_of
from corrie.warehouse.scan.reading import NumberedEntry
from corrie.warehouse.write import patching, rowwise
from corrie.warehouse.write.draft import Draft, commit
from corrie.warehouse.write.relations import with_engine


@dataclass(frozen=True)
class _WithNumbered(State):
    """A state in which the name `NUMBERED` is the table that a statement changes."""

    state: State
    numbered: Entry

    def get(self, kind: str, name: str) -> Entry | None:
        return self.numbered if (kind, name) == (KIND, NUMBERED) else self.state.get(kind, name)

    def require(self, kind: str, name: str) -> Entry:
        return self.numbered if (kind, name) == (KIND, NUMBERED) else self.state.require(kind, name)

    def note(self, entry: Entry, commit: str) -> None:
        self.state.note(entry, commit)

    def lists(self, entry: Entry) -> bool:
        return self.state.lists(entry)


class RowStatement:
    """One statement, and the table that it changes."""

    def __init__(self, session: Session, statement: Statement, tree: exp.Expr) -> None:
        self._session, self._tree = session, tree
        self._text, self._ctes = statement.text, statement.ctes
        named = tree.this or tree.expressions[0]
        self._table = table = find(session.checkout, parsing.name_of(named))
        session.require_write(table.entry)
        features = rowwise.computable(table.schema, table.lineage)
        self._target = Target(
            table.name,
            {column.name: column.type for column in columns_of(table.metadata)},
            frozenset(str(table.schema.find_column_name(f.field_id)) for f in features),
        )
        self._alias = named.alias or split_name(table.name)[1]
        self._numbered = f"{NUMBERED} AS {quote(self._alias)}"
        # The query of the changes knows these tables by an alias alone.
        self._renamed = [[part.name for part in named.find(exp.Table).parts]]

    def insert(self) -> StatementResult:
        tree, target, session = self._tree, self._target, self._session
        named = [column.name for column in tree.this.expressions]
        if tree.args.get("default"):
            query, named = "VALUES (DEFAULT)", list(target.types)[:1]
        else:
            query = tree.expression.selects[0].name
        rows = expressions.values_of(query)
        if tree.args.get("by_name"):
            columns = target.columns(self._columns_of(query))
        elif rows and len(set(map(len, rows))) == 1:
            columns = target.for_values(len(rows[0]), named)
            query = changes.typed_values(target, columns, rows, session.params)
        else:
            columns = target.for_values(len(self._columns_of(query)), named)
        return session.run(
            changes.inserted(target, columns, query, self._ctes),
            lambda result: self._commit("INSERT", lambda _, draft: patching.append(draft, result)),
        )

    def update(self) -> StatementResult:
        source = self._tree.args.get("from_")
        clause = Clause("UPDATE", self._assignments(self._tree))
        return self._patch("UPDATE", [self._filtered(source and source.this, clause)])

    def delete(self) -> StatementResult:
        [source] = self._tree.args.get("using") or [None]
        if not (source or self._tree.args.get("where")):
            return self._commit("DELETE", patching.empty)
        return self._patch("DELETE", [self._filtered(source, Clause("DELETE"))])

    def truncate(self) -> StatementResult:
        return self._commit("TRUNCATE", patching.empty)

    def merge(self) -> StatementResult:
        args, target = self._tree.args, self._numbered
        source = f"{SOURCE} AS {quote(self._source_alias)}"
        self._renamed.append(expressions.path_of(args["using"].name))
        shared = self._target.columns([column.name for column in args.get("using_cond") or ()])
        condition = "" if shared else self._expression(args["on"])
        on = f"USING ({', '.join(map(quote, shared))})" if shared else f"ON ({condition})"
        # Each kind of clause sees only the tables that have a row for it, as in DuckDB.
        joins = {
            (True, False): f"{target} JOIN {source} {on}",
            (False, False): f"{source} ANTI JOIN {target} {on}",
            (False, True): f"{target} ANTI JOIN {source} {on}",
        }
        whens = args["whens"].expressions
        branches = [
            Branch(rows, [self._clause(when) for when in whens if _case(when) == case])
            for case, rows in joins.items()
        ]
        if any(c.verb == "INSERT" for branch in branches[::2] for c in branch.clauses):
            raise unsupported(self._text, "Only WHEN NOT MATCHED [BY TARGET] can INSERT.")
        if any(clause.verb in ("UPDATE", "DELETE") for clause in branches[1].clauses):
            raise unsupported(self._text, "WHEN NOT MATCHED has no row to UPDATE or DELETE.")
        equated = expressions.equated(condition, self._alias, self._source_alias)
        key = shared or [name for name in self._target.types if name.lower() in equated]
        return self._patch("MERGE", branches, args["using"].name, key)

    def _filtered(self, source: exp.Expr | None, clause: Clause) -> Branch:
        where = self._tree.args.get("where")
        tables = f"{self._numbered}, {source.name}" if source else self._numbered
        condition = self._expression(where.this) if where else "true"
        return Branch(f"{tables} WHERE ({condition})", [clause])

    def _clause(self, when: exp.When) -> Clause:
        condition = when.args.get("condition") and self._expression(when.args["condition"])
        then, target = when.args["then"], self._target
        if not isinstance(then, exp.Insert | exp.Update):
            return Clause("DELETE" if then.name.upper() == "DELETE" else None, {}, condition)
        verb = then.key.upper()
        if then.find(exp.EQ):
            return Clause(verb, self._assignments(then), condition)
        if then.expression:
            values = list(map(self._expression, then.expression.expressions))
            named = [column.name for column in then.this.expressions] if then.this else []
            columns = target.for_values(len(values), named)
        else:
            given = self._source_columns
            values = [f"{quote(self._source_alias)}.{quote(name)}" for name in given]
            columns = (
                target.columns(given) if then.find(exp.Star) else target.for_values(len(given))
            )
        return Clause(verb, dict(zip(columns, values, strict=True)), condition)

    def _assignments(self, update: exp.Expr) -> dict[str, str]:
        if not all(isinstance(pair.this, exp.Column) for pair in update.expressions):
            raise unsupported(self._text, "Set each column by itself: SET a = ..., b = ...")
        columns = self._target.columns([pair.this.name for pair in update.expressions])
        if features := self._target.generated.intersection(columns):
            raise InvalidInputError(
                f"Column {min(features)!r} is a feature, computed from its row. Set the columns "
                "that it reads, or define it again."
            )
        values = (self._expression(pair.expression) for pair in update.expressions)
        return dict(zip(columns, values, strict=True))

    def _expression(self, hidden: exp.Expr) -> str:
        """Its text, unless it would take the row's number for one of the columns."""
        alias = self._alias.lower()
        is_column = alias in map(str.lower, self._target.types)
        if expressions.reads_whole_row(hidden.name, None if is_column else alias):
            raise unsupported(hidden.name, "Name the columns, not the whole row.")
        return expressions.shortened(hidden.name, self._renamed)

    @cached_property
    def _source_alias(self) -> str:
        source = self._tree.args["using"].name
        return fenced(self._session.checkout.connection, expressions.alias_of, source)

    @cached_property
    def _source_columns(self) -> list[str]:
        return self._columns_of(f"FROM {self._tree.args['using'].name}")

    def _columns_of(self, query: str) -> list[str]:
        return self._session.schema_of(f"{self._ctes} FROM ({query})").names

    def _patch(
        self, verb: str, branches: Sequence[Branch], source: str = "", key: Sequence[str] = ()
    ) -> StatementResult:
        if not (actions := changes.actions(branches)):
            return StatementResult(verb, self._table.name, 0)
        state = self._session.checkout.state()
        numbered = NumberedEntry(**vars(self._table.entry))
        state = _WithNumbered(state.commit, state.entries, state, numbered)
        size = sum(task.file.record_count for task in self._table.tasks())

        def apply(result: Result) -> StatementResult | None:
            patch = patching.Patch(result, actions, self._table)
            return None if patch.repeats_rows else self._commit(verb, partial(patch.apply, key=key))

        # A join can find a row several times. That is harmless if each find changes it alike.
        for distinct in (False, True):
            query = changes.changed(self._target, branches, size, self._ctes, source, distinct)
            if done := self._session.run(query, apply, state, spooled=True):
                return done
        raise InvalidInputError(
            f"A row of {self._table.name} matches several rows that would change it in different "
            "ways. Keep one for each, as with QUALIFY row_number() OVER (PARTITION BY ...) = 1."
        )

    def _commit(self, verb: str, edit: Callable[[Engine, Draft], None]) -> StatementResult:
        checkout, name = self._session.checkout, self._table.name
        written = with_engine(
            checkout.connection,
            lambda engine: commit(checkout, name, partial(edit, engine), verb),
            deadline=self._session.deadline,
        )
        return StatementResult(verb, name, written.rows, written.notes)


def _case(when: exp.When) -> tuple[bool, bool]:
    return bool(when.args.get("matched")), bool(when.args.get("source"))
