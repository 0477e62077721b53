"""Binds the table names in a query to views over local copies of just the data that it needs."""

import operator
import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache

from corrie.catalog.kind import Fetch, Scan
from corrie.catalog.model import State
from corrie.connections.connection import Connection
from corrie.sql.cache import FileCache
from corrie.sql.names import define_view, quote_table
from corrie.sql.planner import Params, Setup, Statement, plan
from corrie.sql.relations import explaining
from corrie.sql.relations.resolving import Resolver
from corrie.sql.syntax import check_query
from corrie.storage.store import Store

# Up to this many cached files and bytes, checking all of them is faster than planning.
_FEW_FILES = 16
_FEW_BYTES = 8 * 2**20
_LONGEST_CACHED = 100_000  # characters of parameters
_TABLES_AT_ONCE = 4

T = TypeVar("T")

Scans = Mapping[str, Scan]
Plans = dict[str, tuple[Any, set[int] | None]]
"""By table, its `Scan.plan`, and the field ids of the columns that are read, or None for all."""
# A dashboard repeats its queries, and planning takes longer than a short query does.
_plan_cache: LRUCache[Hashable, Plans] = LRUCache(maxsize=64)
_lock = threading.Lock()


class Binder:
    """Prepares queries for one sandbox. `call` runs every step that touches a caller's text."""

    def __init__(
        self, connection: Connection, folder: Path, call: Callable[..., Any] = operator.call
    ) -> None:
        self._connection, self._folder, self._call = connection, folder, call
        self._cache = FileCache(connection.settings)
        self.fetch: Fetch = partial(self._cache.fetch, folder)

    def bind(self, query: str, params: Params, state: State) -> Statement:
        """`state` holds only what the caller may read, so other tables do not exist."""
        checked = self._call(check_query, query)
        resolver = Resolver(self._connection, self._call, state)
        text, params = resolver.resolve(checked, params)
        scans, setup = _each(resolver.scan, resolver.tables), resolver.setup()
        plans = self._cached_plans(text, params, resolver, scans, setup)
        if checked.explain:
            return self._explain(Statement("", text, params), resolver, scans, plans)
        return Statement(self._define(resolver, scans, plans, setup), text, params)

    def define_whole(self, name: str, state: State) -> str:
        """Statements that make all of a table or a view visible by its name."""
        resolver = Resolver(self._connection, self._call, state)
        text, _ = resolver.resolve(check_query(f"FROM {quote_table(name)}"), None)
        scans, setup = _each(resolver.scan, resolver.tables), resolver.setup(long_names=True)
        if name not in scans:
            self._plan(text, None, resolver, scans, setup)  # It says which view is broken.
        plans: Plans = {name: (scan.plan([[]]), None) for name, scan in scans.items()}
        plans |= dict.fromkeys(resolver.rows, ([[]], None))
        return self._define(resolver, scans, plans, setup)

    def _define(self, resolver: Resolver, scans: Scans, plans: Plans, setup: Setup) -> str:
        selects = _each(lambda name: scans[name].select(*plans[name], self.fetch), scans)
        # One at a time, since they may need the worker.
        selects |= {n: rows.select(plans[n][0], self._folder) for n, rows in resolver.rows.items()}
        tables = (define_view(name, select) for name, select in selects.items())
        return ";\n".join([*tables, *(statement for _, statement in setup)])

    def _explain(
        self, query: Statement, resolver: Resolver, scans: Scans, plans: Plans
    ) -> Statement:
        reads = []
        for name, scan in scans.items():
            files = _files_read(scan, plans[name][0], self.fetch)
            sizes = scan.files()
            reads.append(f"{name}: reads {len(files & sizes.keys()):,} of {len(sizes):,} files")
        # Only footers are fetched, and no table function is called.
        nothing: Plans = {
            name: (plan if name in scans else [], set()) for name, (plan, _) in plans.items()
        }
        setup = self._define(resolver, scans, nothing, resolver.setup())
        lines = self._call(explaining.operators, replace(query, setup=setup), self._folder)
        return explaining.as_statement([*lines, *reads])

    def _cached_plans(
        self, query: str, params: Params, resolver: Resolver, scans: Scans, setup: Setup
    ) -> Plans:
        versions = tuple((name, entry.location) for name, entry in resolver.tables.items())
        shapes = tuple((name, rows.schema) for name, rows in resolver.rows.items())
        key = (query, tuple(setup), repr(params), versions, shapes)
        with _lock:
            plans = _plan_cache.get(key)
        if plans is None:
            plans = self._plan(query, params, resolver, scans, setup)
            if resolver.deterministic and _are_plain(params) and len(key[2]) < _LONGEST_CACHED:
                with _lock:
                    _plan_cache[key] = plans
        return plans

    def _plan(
        self, query: str, params: Params, resolver: Resolver, scans: Scans, setup: Setup
    ) -> Plans:
        only_tables = not (resolver.rows or any(view for view, _ in setup))
        if only_tables and all(
            map(self._at_hand, _each(lambda n: scans[n].files(), scans).values())
        ):
            return {name: (scan.plan([[]]), None) for name, scan in scans.items()}
        columns = {name: each.columns() for name, each in scans.items()}
        columns |= {name: rows.columns() for name, rows in resolver.rows.items()}
        return {
            name: (scans[name].plan(p.filters) if name in scans else p.filters, p.columns)
            for name, p in self._call(plan, query, params, columns, setup).items()
        }

    def _at_hand(self, sizes: Mapping[str, int]) -> bool:
        few = len(sizes) <= _FEW_FILES and sum(sizes.values()) <= _FEW_BYTES
        return few and all(self._cache.holds(url, size) for url, size in sizes.items())


def _each(work: Callable[[str], T], names: Collection[str]) -> dict[str, T]:
    """Each table waits on several round trips to the store, so let those overlap."""
    if len(names) < 2:
        return {name: work(name) for name in names}
    with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
        return dict(zip(names, pool.map(work, names), strict=True))


def _are_plain(params: Params) -> bool:
    """Whether their `repr` tells them apart."""
    values = params.values() if isinstance(params, Mapping) else () if params is None else params
    return all(isinstance(value, str | int | float | date | Decimal | None) for value in values)


def _files_read(scan: Scan, plan: Any, fetch: Fetch) -> set[str]:
    urls: set[str] = set()

    def noting(store: Store, sizes: Mapping[str, int], columns: Any) -> dict[str, Path]:
        urls.update(sizes)
        return fetch(store, sizes, columns)

    scan.select(plan, set(), noting)
    return urls
