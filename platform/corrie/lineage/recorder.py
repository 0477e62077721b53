"""Writes the lineage records of tracked runs, checkpointed runs and fine-tunings."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple
from typing import Any

import sqlalchemy as sa

from corrie.access import policy
from corrie.access.principal import check_identities
from corrie.catalog.commits import graph
from corrie.catalog.database import insert
from corrie.catalog.model import Entry, State
from corrie.catalog.schema.history import pins
from corrie.catalog.schema.lineage import (
    lineage_documents,
    lineage_inputs,
    lineage_models,
    lineage_records,
)
from corrie.connections.connection import Connection
from corrie.connections.selections import Selection
from corrie.errors import AccessDeniedError, InvalidInputError, NotFoundError
from corrie.lineage.documents import CorpusViews
from corrie.lineage.lookup import Lookup
from corrie.lineage.records import SELECTIONS, Input, Model, Record, UsedDocument
from corrie.lineage.registry import RUN_ID

_NO_PIN = ""


class Recorder:
    """Notes what a run read and made."""

    def __init__(self, connection: Connection) -> None:
        policy.require(connection.principal, "keep a commit for good")
        self._connection = connection

    def record(
        self, name: str, ref: str, audience: tuple[str, ...] = (), run: str | None = None
    ) -> Record:
        """Begin the record of a run on `ref`'s commit, which is kept from then on.

        A run that learns documents names the `audience` that may use its model.
        """
        if run is not None and not RUN_ID.fullmatch(run):
            raise InvalidInputError(f"{run!r} is not the id of an MLflow run.")
        with self._connection.database.write() as sql:
            id = create(sql, self._connection.principal.subject, name, ref, audience, run=run)
        return Lookup(self._connection, ask_registry=False).describe([id])[0]

    def add(
        self,
        id: str,
        inputs: tuple[Input, ...] = (),
        documents: tuple[UsedDocument, ...] = (),
        models: tuple[Model, ...] = (),
        selections: tuple[Selection, ...] = (),
    ) -> None:
        """Add what a run read and made. Documents must be approved, and open to its audience."""
        row = own(self._connection, id)
        if documents and not row.audience:
            raise InvalidInputError("Only a record with an audience lists documents.")
        corpora = CorpusViews(self._connection, row.commit)
        for document in corpora.load(documents):
            corpora.require(row.audience, document)
        read = {*inputs, *(Input("corpus", document.corpus) for document in documents)}
        state = self._connection.catalog.state(row.commit)
        ids = {state.require(each.kind, each.name).id for each in read}
        selected = [each for each, entry in self._entries(selections).items() if entry.id in ids]
        additions = {
            lineage_inputs: _input_rows(state, read),
            lineage_documents: [
                {"corpus": used.corpus, "document": used.id, "hash": used.hash}
                for used in documents
            ],
            lineage_models: [{"name": _checked(m.name), "version": m.version} for m in models],
        }
        with self._connection.database.write() as sql:
            for table, rows in additions.items():
                if rows:
                    statement = insert(sql, table).on_conflict_do_nothing()
                    sql.execute(statement, [{"record": id, **values} for values in rows])
            _amend(sql, id, selected)

    def checkpointed(self, name: str, step: int, selections: tuple[Selection, ...]) -> None:
        """Note what a run had read at a checkpoint. The checkpoint keeps the data; this does not.

        The run has one record, and another wherever no one commit has all the versions read.
        """
        author, left = self._connection.principal.subject, self._entries(selections)
        states = [self._connection.catalog.state(c) for c in sorted({s.commit for s in left})]

        def held(state: State) -> list[Selection]:
            return [each for each, entry in left.items() if entry in state.entries]

        while left:
            selected = held(state := max(states, key=lambda state: len(held(state))))
            rows = _input_rows(state, {Input(each.kind, each.name) for each in selected})
            same = {"name": name, "commit": state.commit, "author": author, "pin": _NO_PIN}
            with self._connection.database.write() as sql:
                id = sql.scalar(sa.select(lineage_records.c.id).filter_by(**same))
                id = id or create(sql, author, name, state.commit, (), pinned=False)
                statement = insert(sql, lineage_inputs).on_conflict_do_nothing()
                sql.execute(statement, [{"record": id, **values} for values in rows])
                _amend(sql, id, selected, checkpoint=f"step {step}")
                sql.execute(lineage_records.update().filter_by(id=id).values(time=time.time()))
            left = {each: entry for each, entry in left.items() if each not in selected}

    def _entries(self, selections: Iterable[Selection]) -> dict[Selection, Entry]:
        """The version that each one is of, where its commit lives and the caller may read it."""
        found = {}
        for each in selections:
            with suppress(NotFoundError):
                state = self._connection.catalog.state(each.commit)
                if state.lists(entry := state.require(each.kind, each.name)):
                    found[each] = entry
        return found


def create(
    sql: sa.Connection,
    author: str,
    name: str,
    ref: str,
    audience: tuple[str, ...],
    *,
    run: str | None = None,
    settings: dict[str, str] | None = None,
    pinned: bool = True,
) -> str:
    """Inside a write: add a record and its pin, and return their id."""
    id, vertex = secrets.token_hex(16), graph.resolve(sql, ref)
    vertex.live_tree()
    pin = secrets.token_hex(16) if pinned else _NO_PIN
    if pinned:
        sql.execute(pins.insert().values(id=pin, commit=vertex.id, holder=author))
    sql.execute(
        lineage_records.insert().values(
            id=id,
            name=_checked(name),
            commit=vertex.id,
            pin=pin,
            author=author,
            time=time.time(),
            audience=check_identities(audience),
            run=run,
            settings=settings or {},
        )
    )
    return id


def delete(sql: sa.Connection, row: sa.Row[Any]) -> None:
    """Inside a write: remove a record and its pin."""
    for table in (lineage_inputs, lineage_documents, lineage_models):
        sql.execute(table.delete().filter_by(record=row.id))
    sql.execute(lineage_records.delete().filter_by(id=row.id))
    sql.execute(pins.delete().filter_by(id=row.pin))


def find(sql: sa.Connection, id: str) -> sa.Row[Any]:
    row = sql.execute(lineage_records.select().filter_by(id=id)).first()
    if row is None:
        raise NotFoundError(f"There is no lineage record {id!r}. `corrie lineage` shows ids.")
    return row


def own(connection: Connection, id: str) -> sa.Row[Any]:
    """A record that the caller may change."""
    policy.require(connection.principal, "keep a commit for good")
    with connection.database.read() as sql:
        row = find(sql, id)
    if not policy.may_manage(connection.principal, row.author):
        raise AccessDeniedError(f"Only {row.author} or an admin may change this record.")
    return row


def _amend(sql: sa.Connection, id: str, selections: Iterable[Selection], **settings: str) -> None:
    """Inside a write: add to a record's selections and settings."""
    stored = find(sql, id).settings | settings
    if known := {*map(tuple, stored.get(SELECTIONS, ())), *map(astuple, selections)}:
        stored[SELECTIONS] = sorted(known)
    sql.execute(lineage_records.update().filter_by(id=id).values(settings=stored))


def _input_rows(state: State, inputs: Iterable[Input]) -> list[dict[str, str]]:
    entries = (state.require(read.kind, read.name) for read in inputs)
    return [{"kind": entry.kind, "name": entry.name, "entry": entry.id} for entry in entries]


def _checked(name: str) -> str:
    if not 0 < len(name) <= 256 or not name.isprintable():
        raise InvalidInputError(
            f"{name!r} cannot name a run or a model: use 1 to 256 printable characters."
        )
    return name


def recorder(connection: Connection) -> Recorder:
    return connection.service(Recorder)


def checkpointed(
    connection: Connection, run: str, step: int, selections: tuple[Selection, ...]
) -> None:
    recorder(connection).checkpointed(run, step, selections)
