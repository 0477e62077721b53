"""The RPC protocol behind `Lake.lineage`."""

from corrie.catalog.auth import audit
from corrie.catalog.model import MAIN
from corrie.catalog.schema.models import stored_models
from corrie.connections.connection import Connection
from corrie.errors import ConflictError, NotFoundError
from corrie.lineage import recorder
from corrie.lineage.chains import Chains
from corrie.lineage.documents import CorpusViews
from corrie.lineage.lookup import Lookup
from corrie.lineage.records import Record, Trace, UsedDocument
from corrie.models.weights import stored
from corrie.sources.lake import SCHEME, LakeUrl


class Lineage:
    """What each model and entry was made from, and what was made of it. This is `Lake.lineage`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of(self, name: str) -> Record:
        """The run that made a model: `NAME` (its newest version), `NAME/3` or `NAME@alias`.

        A run's name, its MLflow id or a record's id do as well.
        """
        lookup = Lookup(self._connection)
        if newest := lookup.describe(lookup.makers(name)[:1]):
            return newest[0]
        raise NotFoundError(f"No tracked run made {name!r}.{lookup.caveat}")

    def trace(self, name: str, ref: str = MAIN) -> Trace:
        """All that went into a model or an entry as `ref` has it, and all that came of it.

        `NAME/PATH` is a document of a corpus, or a file or folder of a set of files, for which a
        `corrie://` URL does as well.
        """
        if name.startswith(SCHEME):
            url = LakeUrl.parse(name)
            name, ref = f"{url.name}/{url.path}".rstrip("/"), url.ref or ref
        lookup = Lookup(self._connection, ref)
        made_by = lookup.describe(lookup.makers(name))
        first, _, path = name.partition("/")
        found = [entry for entry in lookup.named(first) if not path or lookup.holds(entry, path)]
        # What was made from a corpus is not known by document.
        followed = [entry for entry in found if not (path and entry.kind == "corpus")]
        chains = Chains(self._connection, lookup.state)
        edges, runs = chains.downstream(followed, path)
        users = lookup.describe(list({*runs, *lookup.users(name, followed)}))
        used_by = tuple(sorted(users, key=lambda record: record.time, reverse=True))
        if not (made_by or used_by or found):
            raise NotFoundError(
                f"No tracked run made or read {name!r}, and {ref} has no such data. Name a model, "
                "a run, a table, a view, a dataset, a corpus, a set of files or NAME/PATH."
                + lookup.caveat
            )
        upstream = chains.upstream(made_by, found)
        return Trace(made_by, used_by, upstream, chains.links(followed, edges, used_by))

    def documents(self, id: str) -> list[UsedDocument]:
        """The documents of a record that the caller may read."""
        with self._connection.database.read() as sql:
            commit = recorder.find(sql, id).commit
        listed = Lookup(self._connection).documents(id)
        used = CorpusViews(self._connection, commit).readable(listed)
        return sorted(used, key=lambda document: (document.corpus, document.path))

    def forget(self, id: str) -> None:
        """Delete a tracked run's record, or an unfinished fine-tuning, and free its commit."""
        row = recorder.own(self._connection, id)
        with self._connection.database.write() as sql:
            model = sql.execute(stored_models.select().filter_by(record=id)).first()
            if model:
                raise ConflictError(
                    f"This record belongs to a fine-tuned model, and goes with it: "
                    f"`corrie model delete {model.name}/{model.version}`."
                )
            recorder.delete(sql, row)
            forgotten = {"run": row.name, "commit": row.commit}
            audit.add(sql, self._connection.principal, "lineage.forget", forgotten)
        stored.drop_checkpoints(self._connection, id)
