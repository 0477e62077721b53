"""The lake's registry of fine-tuned models: storing, listing, downloading and deleting them."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from corrie.access import policy
from corrie.catalog.auth import audit, rights
from corrie.catalog.database import insert
from corrie.catalog.schema.lineage import lineage_models, lineage_records
from corrie.catalog.schema.models import model_names, stored_models
from corrie.connections.connection import Connection
from corrie.errors import AccessDeniedError, ConflictError, InvalidInputError, LimitError
from corrie.lineage import recorder
from corrie.lineage.documents import CorpusViews
from corrie.lineage.lookup import Lookup
from corrie.lineage.records import ModelKind, Record, StoredModel
from corrie.models.weights import hashing, stored
from corrie.storage import layout
from corrie.storage.credentials import Credentials, narrowed
from corrie.storage.store import Store

# The server checks an upload on its own disk.
_UPLOAD_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Outcome:
    """What a fine-tuning made, besides the files."""

    kind: ModelKind
    base: str
    metrics: dict[str, float]


def store(connection: Connection, record: str, folder: Path, outcome: Outcome) -> StoredModel:
    """Keep a folder as the model of a record."""
    if not connection.is_remote:
        return Models(connection)._keep(record, folder, outcome)
    models = service(connection)
    keys = partial(models.write, record)
    stored.upload(folder, Store(keys(), _uploads(record), keys))
    return models.finish(record, outcome)


def download(connection: Connection, name: str, folder: Path) -> Path:
    models, folder = service(connection), folder.expanduser().resolve()
    model = models.get(name)
    exact = f"{model}@{model.hash}"
    if connection.is_remote:
        source = Store(models.read(exact), renew=partial(models.read, exact))
    else:
        Models(connection)._require_readable(exact)
        source = connection.storage.root
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        stored.copy(source, model.hash, folder)
    elif not folder.is_dir() or hashing.digest(folder) != model.hash:
        raise ConflictError(f"{folder} holds something else. Choose a new or empty folder.")
    return folder


class Models:
    """The catalog's side of fine-tuned models. Their bytes go straight to the store."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._database = connection.database
        self._caller = connection.principal
        self._lookup = Lookup(connection, ask_registry=False)

    def all(self) -> list[StoredModel]:
        """Every version of every model."""
        with self._database.read() as sql:
            rows = sql.execute(stored_models.select().order_by(*stored_models.primary_key)).all()
        return [self._described(row) for row in rows]

    def get(self, name: str) -> StoredModel:
        """One version."""
        with self._database.read() as sql:
            row = stored.find(sql, name)
        return self._described(row)

    def unfinished(self, name: str) -> Record | None:
        """The caller's fine-tuning under that name that has stored no model yet."""
        records = lineage_records.c
        own = sa.select(records.id).where(
            records.name == name,
            records.author == self._caller.subject,
            records.id.not_in(sa.select(stored_models.c.record)),
        )
        with self._database.read() as sql:
            self._require_name(sql, name)
            ids = sql.scalars(own.order_by(records.time.desc())).all()
            # Other records may have the name too, but only `begin` gives one a run.
            begun = [id for id in ids if rights.names_of(sql, "run", stored.run_of(id))]
        return self._lookup.describe(begun[:1])[0] if begun else None

    def begin(
        self, name: str, commit: str, audience: tuple[str, ...], settings: dict[str, str]
    ) -> Record:
        """Begin a fine-tuning's record, and give the caller a run for its checkpoints."""
        with self._database.write() as sql:
            self._require_name(sql, name)
            id = recorder.create(
                sql, self._caller.subject, name, commit, audience, settings=settings
            )
            # Before anyone can see the id, since a run belongs to whoever uses its name first.
            rights.bind(sql, "run", stored.run_of(id), self._caller.subject)
        return self._lookup.describe([id])[0]

    def write(self, record: str) -> Credentials:
        """Credentials that upload the model of the caller's record."""
        recorder.own(self._connection, record)
        return self._credentials(_uploads(record), _uploads(record))

    def finish(self, record: str, outcome: Outcome) -> StoredModel:
        """Make that upload the next version of the record's name."""
        recorder.own(self._connection, record)
        upload = self._connection.storage.root.under(_uploads(record))
        found = list(upload.list(upload.prefix))
        try:
            if sum(each.size for each in found) > _UPLOAD_BYTES:
                raise LimitError(
                    f"The model is over {_UPLOAD_BYTES // 2**30} GiB, the most that the server "
                    "takes. Fine-tune it with direct access to the lake."
                )
            # A copy, because the caller's credentials can still change the upload.
            with tempfile.TemporaryDirectory(prefix="corrie-model-") as folder:
                stored.download(upload, Path(folder))
                return self._keep(record, Path(folder), outcome)
        finally:
            upload.delete(each.key for each in found)

    def _keep(self, record: str, folder: Path, outcome: Outcome) -> StoredModel:
        """Store a folder as the next version. Files go first, so a crash leaves only garbage."""
        made = recorder.own(self._connection, record)
        name, hash = made.name, hashing.digest(folder)
        files = {path: file.stat().st_size for path, file in hashing.files(folder).items()}
        if not files:
            raise InvalidInputError("The model has no files. Nothing was stored.")
        root, columns = self._connection.storage.root, stored_models.c
        stored.upload(folder, root.under(stored.prefix(hash)))
        with self._database.write() as sql:
            self._require_name(sql, name)
            recorder.find(sql, record)  # it may have been forgotten meanwhile
            if sql.scalar(sa.select(columns.name).where(columns.record == record)):
                raise ConflictError(f"The record {record} has stored its model already.")
            version = sql.execute(
                insert(sql, model_names)
                .values(name=name, owner=made.author, versions=1)
                .on_conflict_do_update(
                    index_elements=["name"], set_={"versions": model_names.c.versions + 1}
                )
                .returning(model_names.c.versions)
            ).scalar_one()
            row = {"record": record, "name": name, "version": version}
            facts = {"format": stored.FORMAT_VERSION, "hash": hash, "files": files}
            sql.execute(stored_models.insert().values(row | facts | vars(outcome)))
            sql.execute(lineage_models.insert().values(row | {"version": str(version)}))
            audit.add(sql, self._caller, "model.store", row | {"hash": hash})
        stored.drop_checkpoints(self._connection, record)
        return self.get(f"{name}/{version}")

    def read(self, name: str) -> Credentials:
        """Credentials that read one model's files."""
        return self._credentials(stored.prefix(self._require_readable(name)))

    def delete(self, name: str) -> None:
        """Delete one version and its record. `gc` then takes its files."""
        policy.require(self._caller, "fine-tune models")
        with self._database.read() as sql:
            model = stored.find(sql, name)
        if "/" not in name:
            raise InvalidInputError(f"Name the version to delete, as in {name}/{model.version}.")
        record = recorder.own(self._connection, model.record)
        with self._database.write() as sql:
            if stored.pinned(model) in stored.in_recipes(sql):
                raise ConflictError(
                    f"A corpus is built with {name}. First rebuild it with another model, "
                    "expire the commits that have this one, and run `corrie gc`."
                )
            sql.execute(stored_models.delete().filter_by(record=record.id))
            recorder.delete(sql, record)
            deleted = {"name": model.name, "version": model.version}
            audit.add(sql, self._caller, "model.delete", deleted)

    def _require_readable(self, name: str) -> str:
        """Raise unless the caller may download the model. Returns its hash."""
        with self._database.read() as sql:
            model = stored.find(sql, name)
            record = recorder.find(sql, model.record)
        corpora = CorpusViews(self._connection, record.commit)
        used = self._lookup.documents(record.id)
        readers = (each for document in corpora.load(used) for each in corpora.readers(document))
        if not policy.may_read_model(self._caller, record.author, record.audience, readers):
            raise AccessDeniedError(
                f"{self._caller.subject} may not have the model {model.name}/{model.version}. "
                f"It is for {', '.join(record.audience) or record.author}, and only for those who "
                "may still read every document that it learnt."
            )
        self._connection.record("model.read", {"name": model.name, "version": model.version})
        return model.hash

    def _require_name(self, sql: sa.Connection, name: str) -> None:
        """A name is its first author's, or another writer's model could pass for its newest."""
        policy.require(self._caller, "fine-tune models")
        if not stored.NAME.fullmatch(name):
            raise InvalidInputError(
                f"{name!r} cannot name a model: use up to 64 of A-Z, a-z, 0-9, '.', '_' or '-'."
            )
        first = sa.select(model_names.c.owner).filter_by(name=name)
        if (owner := sql.scalar(first)) and not policy.may_manage(self._caller, owner):
            raise AccessDeniedError(f"The model {name} is {owner}'s. Choose another name.")

    def _described(self, row: Any) -> StoredModel:
        (record,) = self._lookup.describe([row.record])
        size = sum(row.files.values())
        return StoredModel(
            row.name, row.version, row.kind, row.base, row.hash, size, row.metrics, record
        )

    def _credentials(self, read: str, *write: str) -> Credentials:
        root, settings = self._connection.storage.root, self._connection.settings
        return narrowed(root.credentials, read, *write, endpoint=settings.s3_public_endpoint)


def service(connection: Connection) -> Models:
    return connection.service(Models)


def _uploads(record: str) -> str:
    return f"{layout.UPLOADS}models/{layout.check_id(record)}/"
