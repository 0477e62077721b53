"""The links of views. A view stores no data, so they come from its query at one ref."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import cached_property

from corrie import sql
from corrie.catalog.commits.derivations import Edge
from corrie.catalog.model import Entry, State
from corrie.connections.connection import Connection

_Version = tuple[str, str]
"""An entry's id and a commit: with AT, a view reads another version than the ref has."""


class ViewLinks:
    """`state` is the caller's, so closed views and closed inputs have no links."""

    def __init__(self, connection: Connection, state: State) -> None:
        self._connection, self._state = connection, state

    @cached_property
    def _edges(self) -> list[Edge]:
        """Every view is parsed for these, which a model's lineage can do without."""
        reads = sql.view_reads(self._connection, self._state) if self._state.of("view") else []
        return [
            Edge("", (), read.entry, "", str(read.commit), view.entry, str(view.commit), 0)
            for read, view in reads
        ]

    def upstream(self, entries: Iterable[Entry]) -> list[Edge]:
        """What the views among these read, also through other views."""
        views = {(entry.id, self._state.commit) for entry in entries if entry.kind == "view"}
        if not views:
            return []
        return self._walk((e for e in self._edges if _target(e) in views), _target, _source)

    def downstream(self, holds_data: Callable[[Entry], bool]) -> list[Edge]:
        """The views on versions that hold some data, and the views on those."""
        return self._walk((e for e in self._edges if holds_data(e.source)), _source, _target)

    def _walk(
        self,
        first: Iterable[Edge],
        near: Callable[[Edge], _Version],
        far: Callable[[Edge], _Version],
    ) -> list[Edge]:
        onward = defaultdict(list)
        for edge in self._edges:
            onward[near(edge)].append(edge)
        found, waiting = [], deque(first)
        while waiting:
            found.append(edge := waiting.popleft())
            waiting += onward.pop(far(edge), ())
        return found


def _source(edge: Edge) -> _Version:
    return edge.source.id, edge.read_at


def _target(edge: Edge) -> _Version:
    return edge.target.id, edge.written_at
