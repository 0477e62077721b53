"""An import: checks its options, finds what is new in its source, and commits that once."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from corrie import formats
from corrie.access import policy
from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout, retry_races
from corrie.errors import InvalidInputError, StaleError
from corrie.formats import databases
from corrie.host.wording import without_secrets
from corrie.sql import Engine
from corrie.sql.names import table_name
from corrie.warehouse.iceberg.stored import KIND, StoredTable
from corrie.warehouse.write import cursors, loading
from corrie.warehouse.write.draft import Draft, Written, commit
from corrie.warehouse.write.intake import Intake, NothingNew
from corrie.warehouse.write.loading import Names
from corrie.warehouse.write.relations import with_engine

MODES = ("create", "append", "replace", "upsert")


class _Overtaken(Exception):
    """Another writer changed what the input was read against."""

    def __init__(self, table: StoredTable | None) -> None:
        self.table = table


def import_table(
    checkout: Checkout, name: str, source: formats.Importable, **options: Any
) -> Written:
    """Read files, frames or a database into a table, in one commit or none.

    `options` are those of `_Import` and of `ReadOptions`.
    """
    own = {key: options.pop(key) for key in _Import.__dataclass_fields__.keys() & options.keys()}
    if isinstance(source, list | tuple) and len(source) == 1 and databases.is_url(source[0]):
        source = source[0]
    job = _Import(checkout.deriving(), table_name(name), source, _read_options(options), **own)
    checkout.require_writable()
    try:
        return retry_races(job.attempt)
    except formats.NarrowColumnError as error:
        command = ["corrie", "table", "alter", job.name, "--widen", error.path, error.wider]
        command += ["--ref", checkout.ref] if checkout.ref != MAIN else []
        raise InvalidInputError(
            f"{error.fault} Nothing was imported. To take in such values, first run "
            f"`{shlex.join(command)}`."
        ) from error


@dataclass(frozen=True, repr=False)  # The source may hold a password.
class _Import:
    """The arguments of `Branch.import_table`."""

    checkout: Checkout
    name: str
    source: formats.Importable
    reading: formats.ReadOptions
    mode: str = "create"
    key: Names | None = None
    partition_by: Names | None = None
    add_columns: bool = False
    new_files: bool = False
    query: str | None = None
    cursor: str | None = None
    message: str | None = None

    def __post_init__(self) -> None:
        if fault := next(self._faults(), None):
            raise InvalidInputError(fault)

    def _faults(self) -> Iterator[str]:
        mode, is_database = self.mode, databases.is_url(self.source)
        if mode not in MODES:
            yield f"{mode!r} is not a mode. Use create, append, replace or upsert."
        if mode == "upsert" and not self.key:
            yield "An upsert needs the columns that identify a row: pass --key."
        if mode != "upsert" and self.key:
            yield f"--key is for --mode upsert, not {mode}."
        if self.add_columns and mode in ("create", "replace"):
            yield f"--add-columns is for --mode append or upsert, not {mode}."
        if mode == "replace" and (self.new_files or self.cursor):
            yield "--new-files and --cursor are for --mode append or upsert, not replace."
        if is_database and not self.query:
            yield "Say what to read from the database: pass --query 'SELECT * FROM …'."
        if not is_database and (self.query or self.cursor):
            yield "--query and --cursor are for one postgresql:// or sqlite:// URL."
        named = self.source if isinstance(self.source, list | tuple) else [self.source]
        if self.new_files and (is_database or not all(map(formats.is_path, named))):
            yield "--new-files is for a path or a URL of files, or a list of those."

    def attempt(self) -> Written:
        checkout, state = self.checkout, self.checkout.state()
        entry = state.get(KIND, self.name)
        if entry and self.mode == "create":
            raise loading.exists(self.name)
        adds = self.mode in ("append", "upsert")
        table = StoredTable.load(checkout.connection, entry) if entry and adds else None
        intake = Intake(table, self.mode, bool(self.new_files or self.cursor))
        cursor = None
        if table and self.cursor:
            cursor = cursors.Cursor.of(checkout.connection, table, self.cursor)
        try:
            with formats.read(
                self._queried(cursor, intake) if self.query else self.source,
                self.reading,
                schema=_schema(table),
                grow=self.add_columns,
                checkout=checkout,
                choose=intake.choose,
            ) as reading:
                if cursor:
                    reading.filter = cursor.unseen
                return self._land(reading, table, intake)
        except NothingNew:
            return Written(self.name, 0, state.commit, tuple(intake.notes))

    def _queried(self, cursor: cursors.Cursor | None, intake: Intake) -> Iterator[pa.RecordBatch]:
        connection, since = self.checkout.connection, None
        if connection.serves_caller:
            policy.require(connection.principal, "have the server read a database")
        if self.cursor:
            since = databases.Since(self.cursor, cursor.last if cursor else None)
            intake.follow(self.cursor, without_secrets(self.source))
        return databases.query(self.source, str(self.query), since)

    def _land(self, reading: formats.Reading, table: StoredTable | None, intake: Intake) -> Written:
        while True:
            try:
                written = self._commit(reading, table, intake)
            except _Overtaken as race:
                if intake.incremental:
                    raise StaleError(f"Other imports keep changing {self.name}.") from None
                # A stream cannot be opened twice, so its parts are read in the new types.
                table, reading = race.table, reading.for_table(_schema(race.table))
                continue
            notes = (*intake.notes, *reading.warnings, *written.notes)
            return replace(written, notes=notes, detected=tuple(map(str, reading.detected)))

    def _commit(
        self, reading: formats.Reading, table: StoredTable | None, intake: Intake
    ) -> Written:
        checkout, name, mode = self.checkout, self.name, self.mode
        adds = mode in ("append", "upsert")
        message = self.message or f"{mode.capitalize()}{' to' * adds} {name}"
        if not adds:
            return loading.overwrite(
                checkout,
                name,
                reading,
                mode == "replace",
                self.partition_by,
                message,
                then=intake.record,
            )

        def edit(engine: Engine | None, draft: Draft) -> None:
            if _schema(draft.before) != _schema(table) or intake.is_overtaken(draft.before):
                raise _Overtaken(draft.before)
            loading.prepare(draft, reading.schema, self.partition_by)
            if engine:
                loading.upsert(engine, draft, reading, self.key or (), self.add_columns)
            else:
                loading.append(draft, reading, self.add_columns)
            intake.record(draft)

        def land(engine: Engine | None) -> Written:
            return commit(checkout, name, partial(edit, engine), message, may_create=True)

        return with_engine(checkout.connection, land) if mode == "upsert" else land(None)


def _schema(table: StoredTable | None) -> pa.Schema | None:
    return table.arrow_schema if table else None


def _read_options(given: dict[str, Any]) -> formats.ReadOptions:
    known = formats.ReadOptions.__dataclass_fields__
    if unknown := given.keys() - known.keys():
        raise InvalidInputError(
            f"There is no import option {min(unknown)!r}. For reading files there are: "
            f"{', '.join(known)}."
        )
    return formats.ReadOptions(**given)
