"""Views as a kind of entry: how the catalog diffs, merges and validates them."""

import difflib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from corrie.catalog.kind import Details, DiffOptions, EntryConflictError, Kind, StoredObject
from corrie.catalog.model import Change, Entry
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.sql.names import table_name
from corrie.sql.relations.views import DIALECT, Definition


class ViewKind(Kind):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def diff(self, before: Entry | None, after: Entry | None, options: DiffOptions) -> Details:
        old, new = _text(before), _text(after)
        changed = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), n=1)
        lines = [line.rstrip() for line in list(changed)[3:]]
        shown = ["…" if line.startswith("@@") else f"{line[:1]} {line[1:]}" for line in lines]
        return Details(tuple(shown) or ("the same query",), {"before": old, "after": new})

    def merge(self, base: Entry | None, source: Entry, target: Entry, **_: Any) -> Entry:
        """Two edits of one query are never mixed: the result might run, and be wrong."""
        was = Definition.of(base) if base else Definition({})
        theirs, ours = Definition.of(source), Definition.of(target)
        query = _changed("query", *(replace(each, properties={}) for each in (was, theirs, ours)))
        properties = _changed("properties", was.properties, theirs.properties, ours.properties)
        return replace(query, properties=properties).entry(target.name, target.id)

    def objects(self, entry: Entry, seen: set[str] | None = None) -> Iterable[StoredObject]:
        return ()

    def validate(self, change: Change) -> None:
        """The query itself passes the fences each time that it is read."""
        if not (entry := change.after):
            return
        try:
            definition = TypeAdapter(Definition).validate_python(vars(Definition.of(entry)))
            table_name(f"{definition.namespace}.view")
            is_sound = (
                definition.sql and definition.entry(table_name(entry.name), entry.id) == entry
            )
        except (KeyError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise InvalidInputError(f"{entry.name} is not a view as Corrie stores one.")


def _text(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    texts = sorted(Definition.of(entry).sql.items())
    return "\n".join(
        sql if dialect == DIALECT else f"-- {dialect}\n{sql}" for dialect, sql in texts
    )


def _changed(what: str, base: Any, source: Any, target: Any) -> Any:
    if source not in (base, target) and target != base:
        raise EntryConflictError(f"both sides changed its {what}")
    return target if source == base else source
