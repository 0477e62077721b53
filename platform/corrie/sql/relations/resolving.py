"""Finds what each reference in a query stands for, with the caller's rights, through its views."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from xxhash import xxh3_64_hexdigest

from corrie.access.policy import DEFAULT_NAMESPACE
from corrie.catalog.commits.derivations import Read
from corrie.catalog.kind import Columns, Kind, Scan, kind_of
from corrie.catalog.model import SHORT_ID, Entry, EntryAt, State
from corrie.connections.checkout import Checkout
from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, InvalidInputError, LimitError, NotFoundError
from corrie.kinds import KINDS, STORED, TABLE_FUNCTIONS
from corrie.sql import planner
from corrie.sql.database import literal
from corrie.sql.names import (
    CATALOG,
    INFORMATION_SCHEMA,
    define_long_names,
    define_view,
    name_at,
    quote,
    quote_table,
    split_name,
)
from corrie.sql.planner import Params, Setup, Shape
from corrie.sql.relations import explaining, information_schema, rewriting, views
from corrie.sql.relations.rewriting import Arguments
from corrie.sql.relations.rows import Rows
from corrie.sql.syntax import Query, Reference, check_query, check_view

Call = Callable[..., Any]
"""Runs a step that touches a caller's text: here, or in a worker."""

DEEPEST_VIEW = 32
_MOST_CALLS = 100
_VERSION_MACROS = {f"{kind}_version": kind for kind, spec in KINDS.items() if spec.version_macro}
_PLACE_MACROS = {
    "current_schema": DEFAULT_NAMESPACE,
    "current_database": CATALOG,
    "current_catalog": CATALOG,
}


@dataclass(frozen=True)
class _Scope:
    """Where names are looked up. `ref` is set by AT, and `views` are those being expanded.

    `reader` is the last of those, at its own commit.
    """

    state: State
    ref: str = ""
    namespace: str = DEFAULT_NAMESPACE
    views: tuple[str, ...] = ()
    reader: Read | None = None

    def local(self, name: str) -> str:
        """What DuckDB calls it. The last part stays, since a query qualifies columns with it."""
        namespace, table = split_name(name)
        return f"{namespace}@{self.state.commit[:SHORT_ID]}.{table}" if self.ref else name


class Resolver:
    """Collects the relations of one query, by the names that they get in DuckDB."""

    def __init__(self, connection: Connection, call: Call, state: State) -> None:
        """`state` holds only what the caller may read, so other tables do not exist."""
        self._connection, self._call, self._state = connection, call, state
        self.tables: dict[str, Entry] = {}
        self.rows: dict[str, Rows] = {}
        self.deterministic = True
        self._views: list[tuple[str, str]] = []
        self._heights: dict[str, int] = {}
        self._states: dict[str, State] = {}
        self._words = ""
        self._view_reads: list[tuple[Read, Read]] = []

    def resolve(self, query: Query, params: Params) -> tuple[str, Params]:
        """The text and the parameters to run, once the relations are defined."""
        if query.lists_tables:
            names = sorted(entry.name for entry in self._listed(self._state))
            return "SELECT unnest(?::VARCHAR[]) AS name", [names]
        return self._expand(query, params, _Scope(self._state))[:2]

    def view_reads(self) -> list[tuple[Read, Read]]:
        """Each entry that a view names, with that view. One that fails gives what it got to."""
        for view in self._state.of(views.KIND):
            with suppress(AccessDeniedError, InvalidInputError, NotFoundError):
                self._view(view, _Scope(self._state))
        return self._view_reads

    def setup(self, *, long_names: bool = False) -> Setup:
        """The macros and the views, in order. Few queries use the first, so the rest get none."""
        macros = [
            f"{name}() AS {literal(v)}" for name, v in _PLACE_MACROS.items() if name in self._words
        ]
        for name, kind in _VERSION_MACROS.items():
            if name in self._words:
                entries = self._state.of(kind)
                pairs = ", ".join(f"{literal(e.name)}: {literal(e.location)}" for e in entries)
                macros.append(f"{name}(name) AS (MAP {{{pairs}}}::MAP(VARCHAR, VARCHAR))[name]")
        setup = [("", f"CREATE OR REPLACE MACRO {macro}") for macro in macros]
        if not (long_names or DEFAULT_NAMESPACE in self._words):
            return setup + self._views
        setup.append(("", define_long_names(self.tables)))
        return setup + [(v, f"{text};{define_long_names([v])}") for v, text in self._views]

    def scan(self, name: str) -> Scan:
        entry = self.tables[name]
        return kind_of(self._connection, entry.kind).scan(entry)

    def _expand(self, query: Query, params: Params, scope: _Scope) -> tuple[str, Params, int]:
        """Also gives the length of the longest chain of views below it."""
        self.deterministic &= query.deterministic
        self._words += query.text.lower()
        given: Mapping[Reference, Arguments] = {}
        if with_arguments := sum(each.form != "name" for each in query.references):
            if with_arguments > _MOST_CALLS:
                raise LimitError(f"A query has at most {_MOST_CALLS} table functions and ATs.")
            given = self._call(rewriting.arguments, query, params)
        names = {each: self._find(each, given.get(each), scope) for each in query.references}
        height = max((self._heights.get(name, 0) for name in names.values()), default=0)
        moved = {
            each: name if "." in name else f"main.{name}"
            for each, name in names.items()
            if each.form != "name" or len(each.path) > 2 or name != name_at(each.path)
        }
        if not moved:
            return query.text, params, height
        text, params = self._call(rewriting.redirect, query, params, moved)
        return text, params, height

    def _find(self, reference: Reference, given: Arguments | None, scope: _Scope) -> str:
        if given and reference.form == "call":
            return self._function(reference.path[0], given, scope)
        if given:
            scope = self._at(given[1]["version"], scope)
        name = name_at(reference.path, scope.namespace)
        if split_name(name)[0] == INFORMATION_SCHEMA:
            return self._listing(split_name(name)[1], scope)
        if scope.state.get(views.KIND, name):
            return self._view(self._require(views.KIND, name, scope), scope)
        # Kinds are imported on demand, so ask those first that have the name. If none that SQL
        # can read has it, the first of those reports it missing.
        holders = (kind for kind in STORED if scope.state.get(kind, name))
        kind = next(filter(self._is_scannable, chain(holders, STORED)))
        self.tables[scope.local(name)] = self._require(kind, name, scope)
        return scope.local(name)

    def _require(self, kind: str, name: str, scope: _Scope) -> Entry:
        entry = scope.state.require(kind, name)
        if scope.ref:
            self._state.note(EntryAt(**vars(entry), ref=scope.ref), scope.state.commit)
        if scope.reader:
            self._view_reads.append((Read(entry, scope.state.commit), scope.reader))
        return entry

    def _at(self, ref: Any, scope: _Scope) -> _Scope:
        if not isinstance(ref, str):
            raise InvalidInputError("AT takes a branch, a tag or a commit: AT (VERSION => 'v1').")
        if ref not in self._states:
            self._states[ref] = self._connection.catalog.state(ref)
        return replace(scope, state=self._states[ref], ref=ref)

    def _view(self, entry: Entry, scope: _Scope) -> str:
        name = scope.local(entry.name)
        trail = (*scope.views, name)
        if name in scope.views:
            circle = (split_name(view)[1] for view in trail[trail.index(name) :])
            raise InvalidInputError(f"A view cannot read itself: {' reads '.join(circle)}.")
        if len(scope.views) + self._heights.get(name, 1) > DEEPEST_VIEW:
            # No LimitError, which means the worker's: a listing passes over a view like this.
            raise InvalidInputError(
                f"A view is nested over {DEEPEST_VIEW} deep. Make one of those below it a table."
            )
        if name in self._heights:
            return name
        try:
            definition = views.Definition.of(entry)
            query = self._call(check_view, definition.query())
            if scope.ref and any(macro in query.text.lower() for macro in _VERSION_MACROS):
                raise InvalidInputError("It asks for the version of an entry, so it takes no AT.")
            reader = Read(entry, scope.state.commit)
            inner = replace(scope, namespace=definition.namespace, views=trail, reader=reader)
            text, _, height = self._expand(query, None, inner)
        except (InvalidInputError, NotFoundError) as error:
            if str(error).startswith(("View ", "A view ")):
                raise
            raise type(error)(f"View {entry.name} cannot be read. {error}") from None
        # DuckDB would look for the query's names in the view's own schema first.
        body = f"view {name.replace('.', ' ')}"
        alias = define_view(name, f"FROM main.{quote(body)}")
        self._views.append((name, f"{define_view(body, text)};\n{alias}"))
        self._heights[name] = height + 1
        return name

    def _function(self, function: str, given: Arguments, scope: _Scope) -> str:
        key = json.dumps([scope.ref, given], sort_keys=True).encode()
        name = f"call {xxh3_64_hexdigest(key)}.{function}"
        if name in self.rows:
            return name
        kind, code = TABLE_FUNCTIONS[function]
        read = pkgutil.resolve_name(code)
        checkout = Checkout(self._connection, scope.state.commit, scope.state)
        signature = inspect.signature(partial(read, checkout))
        try:
            bound = signature.bind(*given[0], **given[1])
        except TypeError as error:
            usage = ", ".join(
                p.name if p.default is p.empty else f"{p.name} := {json.dumps(p.default)}"
                for p in signature.parameters.values()
            ).replace('"', "'")
            raise InvalidInputError(f"Write {function}({usage}): {error}.") from None
        if not isinstance(bound.args[0], str):
            raise InvalidInputError(f"{function}() starts with a name, as in {function}('name').")
        entry = scope.state.get(kind, bound.args[0])
        if entry and not scope.state.lists(entry):
            # It must look as it does to a remote caller, whose state lacks it.
            State(scope.state.commit, tuple(scope.state.of(kind))).require(*entry.key)
        self._require(kind, bound.args[0], scope)
        self.rows[name] = read(checkout, *bound.args, **bound.kwargs)
        return name

    def _listing(self, table: str, scope: _Scope) -> str:
        name = scope.local(f"information schema.{table}")
        shape = partial(self._shape, scope.state)
        self.rows[name] = information_schema.rows(table, scope.state, self._listed, shape)
        return name

    def _shape(self, state: State, entry: Entry) -> Shape | None:
        try:
            return describe(self._connection, self._call, state, f"FROM {quote_table(entry.name)}")
        except (InvalidInputError, NotFoundError):
            return None

    def _listed(self, state: State) -> list[Entry]:
        kinds = filter(self._is_scannable, {e.kind for e in state.entries} & set(STORED))
        return [entry for kind in (*kinds, views.KIND) for entry in state.of(kind)]

    def _is_scannable(self, kind: str) -> bool:
        return type(kind_of(self._connection, kind)).scan is not Kind.scan


def describe(
    connection: Connection, call: Call, state: State, query: str, params: Params = None
) -> Shape:
    """The columns of a caller's query, for which no rows are fetched."""
    checked = call(check_query, query)
    resolver = Resolver(connection, call, state)
    text, params = resolver.resolve(checked, params)
    tables: dict[str, Columns] = {name: resolver.scan(name).columns() for name in resolver.tables}
    tables |= {name: rows.columns() for name, rows in resolver.rows.items()}
    shape = call(planner.describe, text, params, tables, resolver.setup())
    return explaining.SHAPE if checked.explain else shape
