"""Runs CREATE, ALTER and DROP, each as the library's own call for it."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from corrie import formats
from corrie.catalog.model import Change, Entry
from corrie.errors import AlreadyExistsError, ConflictError, InvalidInputError, NotFoundError
from corrie.kinds import KINDS
from corrie.sql.names import name_at, quote, quote_table, split_name, table_name
from corrie.sql.spooling import Result
from corrie.statements.parsing import Statement, name_of, unsupported
from corrie.statements.results import StatementResult
from corrie.statements.session import Session
from corrie.views import edits as views
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.stored import KIND, find
from corrie.warehouse.write import evolution, tables
from corrie.warehouse.write.draft import Draft, Written, commit
from corrie.warehouse.write.loading import overwrite

_NAMESPACE = "namespace"


class Definition:
    """One statement that makes, changes or removes a table, a view or a schema."""

    def __init__(self, session: Session, statement: Statement, tree: exp.Expr) -> None:
        self._session, self._checkout = session, session.checkout
        self._text, self._tree, self._args = statement.text, tree, tree.args
        self._verb = f"{tree.key.upper()} {tree.args['kind']}"

    def run(self) -> StatementResult:
        run = getattr(self, f"_{self._verb.lower().replace(' ', '_')}", None)
        named = self._args.get("tables") or [self._tree.this]
        if run is None or len(named) > 1:
            raise unsupported(self._text)
        kind = {"SCHEMA": _NAMESPACE}.get(self._args["kind"], self._args["kind"].lower())
        name = _schema_name(named[0]) if kind == _NAMESPACE else name_of(named[0])
        state = self._checkout.state()
        entry = state.get(kind, name)
        exists = bool(
            entry or state.rival(kind, name) or (kind == _NAMESPACE and self._members(name))
        )
        creates = isinstance(self._tree, exp.Create)
        if self._args.get("exists") and exists == creates:
            return StatementResult(self._verb, name)
        if creates:
            state.require_free(kind, name)
        if entry or creates:
            self._session.require_write(entry or Entry(kind, name, name, ""))
        if exists and creates and not self._args.get("replace"):
            raise AlreadyExistsError(
                f"{self._args['kind'].capitalize()} {name} already exists. Say CREATE OR REPLACE "
                "or IF NOT EXISTS, or use another name."
            )
        if written := run(name):
            return StatementResult(self._verb, name, written.rows, written.notes)
        return StatementResult(self._verb, name)

    def _create_table(self, name: str) -> Written:
        options = set(map(type, getattr(self._args.get("properties"), "expressions", [])))
        if options - {exp.PartitionedByProperty, exp.TemporaryProperty}:
            raise unsupported(self._text, "The one option that a table takes is PARTITIONED BY.")
        partition_by, replace = self._partitioning(), bool(self._args.get("replace"))
        temporary, held = exp.TemporaryProperty in options, self._checkout.state().get(KIND, name)
        if held and temporary != (held.id in self._session.temporary):
            raise AlreadyExistsError(f"A lasting and a temporary table cannot both be {name}.")
        if self._tree.expression:
            query = self._query()
            written = tables.create_table(
                self._checkout,
                name,
                query,
                replace=replace,
                partition_by=partition_by,
                params=self._session.params_of(query),
                deadline=self._session.deadline,
            )
        else:
            columns = self._tree.this.expressions
            with formats.read(self._schema(columns).empty_table()) as reading:
                written = overwrite(
                    self._checkout, name, reading, replace, partition_by, self._verb
                )
            self._require(name, [column.name for column in columns if _is_not_null(column)], True)
        if temporary:
            self._session.temporary.add(find(self._checkout, name).entry.id)
        return written

    def _drop_table(self, name: str) -> None:
        tables.drop_table(self._checkout, name)

    def _alter_table(self, name: str) -> None:
        checkout, schema = self._checkout, find(self._checkout, name).schema
        if len(self._args["actions"]) > 1:
            raise unsupported(self._text, "Make one change in each ALTER TABLE.")
        match action := self._args["actions"][0]:
            case exp.AlterRename():
                tables.rename_table(checkout, name, _renamed(name, action.this))
            case exp.RenameColumn():
                evolution.rename_column(checkout, name, action.this.name, action.args["to"].name)
            case exp.ColumnDef():
                if not (action.args.get("exists") and schemas.lookup(schema, action.name)):
                    [column] = self._schema([action])
                    evolution.add_column(checkout, name, column.name, column.type)
                    self._require(name, [column.name] if _is_not_null(action) else [], True)
            case exp.Drop(kind="COLUMN"):
                column = action.args["tables"][0].name
                if not action.args.get("exists") or schemas.lookup(schema, column):
                    evolution.drop_columns(checkout, name, [column])
            case exp.AlterColumn() if kind := action.args.get("dtype"):
                [column] = self._schema([exp.ColumnDef(this=action.this, kind=kind)])
                evolution.widen_column(checkout, name, column.name, column.type)
            case exp.AlterColumn() if action.args.get("allow_null") is not None:
                self._require(name, [action.name], not action.args["allow_null"])
            case exp.AlterSet() if (terms := self._partitioning()) is not None:
                evolution.set_partitioning(checkout, name, terms)
            case _:
                raise unsupported(self._text)

    def _create_view(self, name: str) -> None:
        if self._args.get("properties"):
            raise unsupported(self._text, "A view takes no options, and is never temporary.")
        views.create_view(
            self._checkout, name, self._query(), replace=bool(self._args.get("replace"))
        )

    def _drop_view(self, name: str) -> None:
        views.drop_view(self._checkout, name)

    def _alter_view(self, name: str) -> None:
        match self._args["actions"]:
            case [exp.AlterRename() as action]:
                views.rename_view(self._checkout, name, _renamed(name, action.this))
            case _:
                raise unsupported(self._text, "To change a view, say CREATE OR REPLACE VIEW.")

    def _create_schema(self, name: str) -> None:
        if self._args.get("replace"):
            raise unsupported(self._text, "Drop the schema first, or say IF NOT EXISTS.")
        self._checkout.commit([Change(None, Entry(_NAMESPACE, name, name, ""))], self._verb)

    def _drop_schema(self, name: str) -> None:
        entry, members = self._checkout.state().get(_NAMESPACE, name), self._members(name)
        if not (entry or members):
            raise NotFoundError(f"There is no schema {name!r} on {self._checkout.ref}.")
        if members and not self._args.get("cascade"):
            raise ConflictError(
                f"The schema {name} holds {members[0].name}. Drop that first, or say CASCADE."
            )
        dropped = [Change(member, None) for member in filter(None, [entry, *members])]
        self._checkout.commit(dropped, self._verb)

    def _members(self, schema: str) -> list[Entry]:
        state = self._checkout.state()
        kinds = (kind for kind, spec in KINDS.items() if spec.parent == _NAMESPACE)
        return [e for kind in kinds for e in state.of(kind) if split_name(e.name)[0] == schema]

    def _query(self) -> str:
        """What follows AS, under the column names that come before it."""
        query, names = self._tree.expression.selects[0].name, self._tree.this.expressions
        if not all(isinstance(name, exp.Identifier) for name in names):
            raise unsupported(self._text, "Before AS, give only names. Cast in the query.")
        listed = ", ".join(quote(name.name) for name in names)
        return f"SELECT * FROM ({query}) AS named({listed})" if names else query

    def _schema(self, columns: Sequence[exp.Expr]) -> pa.Schema:
        """The columns as a query would give them, so that both ways make the same table."""
        for column in columns:
            if not (isinstance(column, exp.ColumnDef) and column.kind) or not all(
                isinstance(rule.kind, exp.NotNullColumnConstraint) for rule in column.constraints
            ):
                raise unsupported(
                    column.sql("duckdb"),
                    "A column has a name, a type and perhaps NOT NULL. Iceberg keeps no keys, "
                    "defaults or checks: protect the branch with a check.",
                )
        nulls = (f"NULL::{c.args['kind'].sql('duckdb')} AS {quote(c.name)}" for c in columns)
        return self._session.schema_of(f"SELECT {', '.join(nulls)} LIMIT 0")

    def _require(self, name: str, columns: Sequence[str], required: bool) -> None:
        """SET or DROP NOT NULL."""
        if not columns:
            return
        fields = schemas.columns(find(self._checkout, name).schema, columns, name)
        nulls = " OR ".join(f"{quote(field.name)} IS NULL" for field in fields)
        query = f"SELECT 1 FROM {quote_table(name)} WHERE {nulls} LIMIT 1"
        if required and self._session.run(query, Result.count):
            raise InvalidInputError(f"Table {name} has rows where {nulls}. Fill them first.")

        def edit(draft: Draft) -> None:
            changed = {f.field_id: f.model_copy(update={"required": required}) for f in fields}
            draft.set_fields((schemas.by_id(draft.schema) | changed).values())

        commit(self._checkout, name, edit, self._verb)

    def _partitioning(self) -> list[str] | None:
        """The terms of PARTITIONED BY, as the library spells them."""
        found = self._tree.find(exp.PartitionedByProperty)
        return None if found is None else list(map(_term, found.this.expressions))


def _term(term: exp.Expr) -> str:
    if isinstance(term, exp.Identifier | exp.Column):
        return term.name
    if isinstance(term, exp.PartitionedByBucket | exp.PartitionByTruncate):
        how = "bucket" if isinstance(term, exp.PartitionedByBucket) else "truncate"
        return f"{how}({term.expression.name}, {term.this.name})"
    return term.sql("duckdb").replace('"', "")


def _is_not_null(column: exp.Expr) -> bool:
    rules = column.find_all(exp.NotNullColumnConstraint)
    return any(not rule.args.get("allow_null") for rule in rules)


def _renamed(old: str, new: exp.Expr) -> str:
    """As in DuckDB, it stays in its schema."""
    return name_of(new) if new.args.get("db") else f"{split_name(old)[0]}.{name_of(new)}"


def _schema_name(named: exp.Table) -> str:
    path = [part.name for part in named.parts]
    try:
        return split_name(table_name(name_at([*path, "table"])))[0]
    except InvalidInputError as error:
        raise InvalidInputError(f"{'.'.join(path)!r} cannot name a schema. {error}") from error
