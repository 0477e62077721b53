"""Finds the lineage records for the name of a model, a run or some data."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.auth.rights import Access
from corrie.catalog.database import moment
from corrie.catalog.model import MAIN, Entry, State
from corrie.catalog.schema.lineage import lineage_documents as used_documents
from corrie.catalog.schema.lineage import lineage_inputs as inputs
from corrie.catalog.schema.lineage import lineage_models as models
from corrie.catalog.schema.lineage import lineage_records as records
from corrie.catalog.schema.models import stored_models
from corrie.connections.connection import Connection
from corrie.connections.selections import Selection
from corrie.errors import NotFoundError, UnavailableError
from corrie.files.version import Version
from corrie.lineage import registry
from corrie.lineage.documents import CorpusViews
from corrie.lineage.records import SELECTIONS, Input, Model, Record, UsedDocument
from corrie.models.weights import stored

_Versions = Iterable[tuple[str, Model]]


class Lookup:
    """One request's lineage queries, with the caller's rights. `describe` loads the ids found."""

    def __init__(
        self, connection: Connection, ref: str = MAIN, *, ask_registry: bool = True
    ) -> None:
        self._connection, self._ref = connection, ref
        url = registry.address(connection.settings) if ask_registry else ""
        self._registry = registry.Registry(url) if url else None
        self._states: dict[str, State] = {}
        self.caveat = ""

    def makers(self, name: str) -> list[str]:
        """The runs behind a model, highest version first; then the runs of that name."""
        # First the names that no other writer's record can claim.
        if self._rows(records.select().filter_by(id=name)):
            return [name]
        if name.startswith(stored.SCHEME):
            with self._connection.database.read() as sql:
                return [stored.find(sql, name).record]
        model, version, alias = registry.split(name)
        registered = self._ask(lambda mlflow: mlflow.named(name))
        rank = {run: _number(found.version) for run, found in reversed(registered)}
        noted = sa.select(records.c.id, records.c.time, models.c.version).join_from(
            records, models, records.c.id == models.c.record
        )
        # Only MLflow knows aliases.
        noted = noted.where(models.c.name == (name if alias else model))
        ranked = [
            (_number(row.version), row.time, row.id)
            for row in self._rows(noted)
            if version in ("", row.version)
        ]
        same = (records.c[column] == name for column in ("name", "run"))
        for row in self._rows(records.select().where(sa.or_(*same, records.c.run.in_(rank)))):
            ranked.append((rank.get(row.run, -1), row.time, row.id))
        ids = [id for *_, id in sorted(ranked, reverse=True)]
        # A tracked run may register the same name, and must not hide a fine-tuned model's flags.
        if not (alias or name.startswith("models:/")):
            own = stored_models.select().filter_by(name=model).order_by(sa.desc("version"))
            ids[:0] = (row.record for row in self._rows(own) if version in ("", str(row.version)))
        return list(dict.fromkeys(ids))

    def users(self, name: str, entries: Sequence[Entry]) -> list[str]:
        """The runs that read one of these entries, what had this name, or that document."""
        table = policy.grant_name("table", name)
        named = sa.or_(
            inputs.c.name == name,
            sa.and_(inputs.c.kind == "table", inputs.c.name == table),
            inputs.c.entry.in_([entry.id for entry in entries]),
        )
        found = [row for row in self._inputs(named) if self._may_read(row)]
        found += self._users_of_document(name)
        return [row.record for row in found]

    def named(self, name: str) -> list[Entry]:
        """What the ref calls by that name."""
        in_sql = dict.fromkeys(("table", "view"), policy.grant_name("table", name))
        found = (e for e in self.state.entries if e.name == in_sql.get(e.kind, name))
        return list(filter(self.state.lists, found))

    def holds(self, entry: Entry, path: str) -> bool:
        """Whether an entry of the ref has something at that path, which the caller may read."""
        if entry.kind == "corpus":
            return bool(CorpusViews(self._connection, self.state.commit).id_at(entry.name, path))
        return entry.kind == "files" and Version(self._connection, entry).has(path)

    def documents(self, id: str) -> list[UsedDocument]:
        """All that a record lists, whoever may read them."""
        rows = self._rows(used_documents.select().where(used_documents.c.record == id))
        return [UsedDocument(row.corpus, row.document, row.hash) for row in rows]

    def describe(self, ids: Sequence[str]) -> tuple[Record, ...]:
        rows = [row for id in ids for row in self._rows(records.select().where(records.c.id == id))]
        runs = [row.run for row in rows if row.run]
        registered = self._ask(lambda mlflow: mlflow.made_by(runs))
        return tuple(
            self._record(row, [model for run, model in registered if run == row.run])
            for row in rows
        )

    def _record(self, row: Any, registered: list[Model]) -> Record:
        noted = self._rows(models.select().where(models.c.record == row.id))
        made = {*registered, *(Model(model.name, model.version) for model in noted)}
        read = {
            (e.kind, e.name) for e in self._inputs(inputs.c.record == row.id) if self._may_read(e)
        }
        settings = dict(row.settings)
        selections = [Selection(*fields) for fields in settings.pop(SELECTIONS, ())]
        corpora, used = CorpusViews(self._connection, row.commit), self.documents(row.id)
        return Record(
            id=row.id,
            name=row.name,
            commit=row.commit,
            author=row.author,
            time=moment(row.time),
            models=tuple(sorted(made, key=lambda model: (model.name, _number(model.version)))),
            inputs=tuple(sorted(Input(*key) for key in read)),
            audience=tuple(row.audience),
            documents=sum(1 for _ in corpora.readable(used)),
            flags=corpora.flags(row.audience, used),
            run=row.run,
            settings={k: corpora.shown(v) if k == "corpus" else v for k, v in settings.items()},
            warning=self.caveat.strip() or None,
            selections=tuple(each for each in selections if (each.kind, each.name) in read),
        )

    def _users_of_document(self, name: str) -> list[Any]:
        """A run that lists no documents counts for all that its corpus held."""
        corpus, _, path = name.partition("/")
        readers = self._inputs(sa.and_(inputs.c.kind == "corpus", inputs.c.name == corpus))
        if not (path and readers):
            return []
        commits = {row.commit for row in readers}
        if self.state.get("corpus", corpus):
            commits.add(self.state.commit)
        at = {commit: CorpusViews(self._connection, commit) for commit in commits}
        # A document may have had this path at one of these commits only.
        ids = {id for corpora in at.values() if (id := corpora.id_at(corpus, path))}
        listing = used_documents.select().where(used_documents.c.document.in_(ids))
        listed = {row.record for row in self._rows(listing)}
        return [
            row
            for row in readers
            if row.record in listed
            or (not row.audience and any(at[row.commit].path(corpus, id) for id in ids))
        ]

    def _inputs(self, condition: sa.ColumnElement[bool]) -> Sequence[Any]:
        joined = sa.select(inputs, records.c.commit, records.c.time, records.c.audience).join_from(
            inputs, records, inputs.c.record == records.c.id
        )
        return self._rows(joined.where(condition))

    def _may_read(self, row: Any) -> bool:
        if row.commit not in self._states:
            try:
                self._states[row.commit] = self._connection.catalog.state(row.commit)
            except NotFoundError:  # A checkpointed run's record outlasts its commit.
                return self._access.may(Entry(row.kind, row.name, row.entry, ""), "read")
        state = self._states[row.commit]
        entry = state.get(row.kind, row.name)
        return entry is not None and state.lists(entry)

    def _ask(self, question: Callable[[registry.Registry], _Versions]) -> list[tuple[str, Model]]:
        """Query MLflow. If it is down, set `caveat` and go on with the lake's own records."""
        try:
            return list(question(self._registry)) if self._registry else []
        except UnavailableError as error:
            self._registry = None
            self.caveat = f" {error}, so models registered after their run are not known."
            return []

    def _rows(self, query: Any) -> Sequence[Any]:
        with self._connection.database.read() as sql:
            return sql.execute(query).all()

    @cached_property
    def _access(self) -> Access:
        with self._connection.database.read() as sql:
            return Access.load(sql, self._connection.principal)

    @cached_property
    def state(self) -> State:
        return self._connection.catalog.state(self._ref)


def _number(version: str) -> int:
    return int(version) if version.isdecimal() and len(version) < 19 else 0
