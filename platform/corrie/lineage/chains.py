"""Follows data over any number of hops, with the caller's rights. A closed entry ends a chain."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import sqlalchemy as sa

from corrie.catalog.auth.rights import Access
from corrie.catalog.commits import graph, tree
from corrie.catalog.commits.derivations import Edge, Graph, origins
from corrie.catalog.model import Entry, State
from corrie.catalog.schema.lineage import lineage_inputs, lineage_records
from corrie.connections.connection import Connection
from corrie.files.version import Version
from corrie.kinds import SCOPES
from corrie.lineage.records import RUN, Input, Link, Record
from corrie.lineage.views import ViewLinks


class Chains:
    """One request's walks. `state` is the caller's, at the ref whose names and versions count."""

    def __init__(self, connection: Connection, state: State) -> None:
        self._connection, self._database, self._state = connection, connection.database, state
        with self._database.read() as sql:
            self._access = Access.load(sql, connection.principal)
        self._graph = Graph(self._database, self._is_open)
        self._views = ViewLinks(connection, state)
        self._seen: dict[str, bool] = {}

    def upstream(self, runs: Sequence[Record], versions: Sequence[Entry]) -> tuple[Link, ...]:
        """What went into these runs and versions, nearest first."""
        read = [*self._read_by(runs), *self._views.upstream(versions)]
        return self._links([*read, *self._graph.upstream([*versions, *(e.source for e in read)])])

    def downstream(self, entries: Sequence[Entry], path: str) -> tuple[list[Edge], list[str]]:
        """What was made of any version of these entries, and the ids of the runs that read that."""
        first = [edge for e in entries for edge in self._graph.reading_files(e.id, [path])]
        edges, holding = self._graph.downstream([e for e in first if self._was_there(e, path)])
        named = {entry.id for entry in entries}

        def holds_data(version: Entry) -> bool:
            return any((version.id, origin) in holding for origin in origins(version))

        if named:
            edges += self._views.downstream(lambda read: read.id in named or holds_data(read))
        readers = sa.select(lineage_inputs, lineage_records.c.commit).join_from(
            lineage_inputs, lineage_records, lineage_inputs.c.record == lineage_records.c.id
        )
        ids, runs = {entry for entry, _ in holding}, []
        with self._database.read() as sql:
            rows = sql.execute(readers.where(lineage_inputs.c.entry.in_(ids))).all()
        for row in rows:
            if any(map(holds_data, self._at(row.commit, {(row.kind, row.name)}))):
                runs.append(row.record)
        return edges, runs

    def links(
        self, entries: Sequence[Entry], edges: Sequence[Edge], runs: Sequence[Record]
    ) -> tuple[Link, ...]:
        """The links of `downstream`'s edges, and on to the runs."""
        ids = {entry.id for entry in (*entries, *(edge.target for edge in edges))}
        return self._links([*edges, *(e for e in self._read_by(runs) if e.source.id in ids)])

    def _was_there(self, read: Edge, path: str) -> bool:
        """A file that came after a read of its folder was not read. An expired commit may have."""
        versions = self._at(read.read_at, {read.source.key}) if path else []
        return all(Version(self._connection, entry).has(path) for entry in versions)

    def _read_by(self, runs: Iterable[Record]) -> list[Edge]:
        edges: list[Edge] = []
        for run in runs:
            made, at, time = Entry(RUN, run.name, run.id, ""), run.commit, run.time.timestamp()
            read = self._at(at, {(each.kind, each.name) for each in run.inputs})
            edges += (Edge(run.id, (), entry, "", at, made, at, time) for entry in read)
        return edges

    def _links(self, edges: Iterable[Edge]) -> tuple[Link, ...]:
        alike = defaultdict(list)
        for edge in edges:
            alike[self._input(edge.source), edge.path, self._input(edge.target)].append(edge)
        links = []
        for (source, path, target), found in alike.items():
            found.sort(key=lambda edge: -edge.time)
            read_at = tuple(dict.fromkeys(edge.read_at for edge in found))
            links.append(Link(source, path, read_at, target, found[0].written_at))
        return tuple(links)

    def _input(self, entry: Entry) -> Input:
        return Input(*self._by_id.get(entry.id, entry).key)

    def _is_open(self, edge: Edge) -> bool:
        return self._sees(edge.source, edge.read_at) and self._sees(edge.target, edge.written_at)

    def _sees(self, entry: Entry, commit: str) -> bool:
        if entry.id not in self._seen:
            self._seen[entry.id] = self._decide(entry, commit)
        return self._seen[entry.id]

    def _decide(self, entry: Entry, commit: str) -> bool:
        if now := self._by_id.get(entry.id):
            return self._state.lists(now)
        if self._access.principal.is_admin or entry.kind in SCOPES:
            return self._access.may(entry, "read")
        # A kind with rules of its own decides by a version's contents.
        then = self._at(commit, {entry.key})
        return any(self._access.may(e, "read") and self._state.lists(e) for e in then)

    def _at(self, commit: str, keys: set[tuple[str, str]]) -> list[Entry]:
        with self._database.read() as sql:
            vertex = graph.find(sql, commit)
            found = tree.find(sql, vertex.tree, keys) if vertex and vertex.tree else []
        return sorted(found, key=lambda entry: entry.key)

    @cached_property
    def _by_id(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in self._state.entries}
