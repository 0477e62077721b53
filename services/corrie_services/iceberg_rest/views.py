"""Views for other engines. The lake keeps their history, so each is served with one version."""

import json
from dataclasses import replace

from pyiceberg.schema import Schema
from pyiceberg.view.metadata import ViewVersion

from corrie import formats
from corrie.catalog.model import Entry, State
from corrie.connections.checkout import Checkout
from corrie.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from corrie.sql.names import split_name, table_name
from corrie.sql.relations.views import KIND, Definition
from corrie.views import edits
from corrie.warehouse.iceberg import schemas
from corrie_services.iceberg_rest import errors, messages, namespaces, vending
from corrie_services.iceberg_rest.namespaces import Name
from corrie_services.iceberg_rest.vending import Json

_LAST_ADDED = -1
_VERSION_ID = 1


def find(state: State, name: Name) -> Entry:
    if entry := namespaces.entry(state, KIND, name):
        return entry
    raise errors.NoSuchViewException(f"There is no view {'.'.join(name)!r} on this ref.")


def load(checkout: Checkout, name: Name) -> Json:
    """No file lies at its locations: the catalog holds all of a view."""
    state = checkout.state()
    entry = find(state, name)
    definition = Definition.of(entry)
    declared = dict(definition.declared)
    schema = declared.pop("schema", None) or _json(_schema(checkout, state, entry))
    time = checkout.connection.catalog.resolve(state.commit).time
    logged = {"version-id": _VERSION_ID, "timestamp-ms": int(time.timestamp() * 1000)}
    version = {
        "schema-id": 0,
        "summary": {},
        "default-namespace": [definition.namespace],
        "representations": [
            {"type": "sql", "sql": sql, "dialect": dialect}
            for dialect, sql in definition.sql.items()
        ],
    }
    location = vending.uri(checkout, f"views/{entry.id}")
    metadata = {
        "view-uuid": entry.id,
        "format-version": 1,
        "location": location,
        "current-version-id": _VERSION_ID,
        "versions": [version | declared | logged],
        "version-log": [logged],
        "schemas": [schema | {"schema-id": 0}],
        "properties": definition.properties,
    }
    return {"metadata-location": f"{location}/{entry.location}.metadata.json", "metadata": metadata}


def create(checkout: Checkout, namespace: str, request: messages.CreateView) -> Json:
    checkout.require_writable()
    name = namespaces.new_name(checkout.state(), (namespace, request.name))
    made = _definition(request.view_version, request.view_schema, request.properties or {})

    def define(before: Definition | None) -> Definition:
        if before:
            raise AlreadyExistsError(f"The view {name} already exists.")
        return made

    with errors.taken_names():
        edits.put_view(checkout, name, define, f"Create the view {name} from an Iceberg client")
    return load(checkout, split_name(name))


def commit(checkout: Checkout, name: Name, request: messages.CommitView) -> Json:
    """Replace its query, or change its properties."""
    checkout.require_writable()
    entry = find(checkout.state(), name)
    if any(wanted.uuid != entry.id for wanted in request.requirements or ()):
        raise errors.CommitFailedException(f"{entry.name} is another view by now. Load it again.")

    def define(before: Definition | None) -> Definition:
        if before is None:
            raise errors.CommitFailedException(f"The view {entry.name} has been dropped.")
        return _updated(checkout, entry, before, request)

    edits.put_view(
        checkout, entry.name, define, f"Change the view {entry.name} from an Iceberg client"
    )
    return load(checkout, name)


def rename(checkout: Checkout, request: messages.Rename) -> None:
    checkout.require_writable()
    state = checkout.state()
    old = find(state, request.source.parts)
    with errors.taken_names():
        edits.rename_view(checkout, old.name, namespaces.new_name(state, request.destination.parts))


def drop(checkout: Checkout, name: Name) -> None:
    checkout.require_writable()
    edits.drop_view(checkout, find(checkout.state(), name).name)


def _updated(
    checkout: Checkout, entry: Entry, view: Definition, request: messages.CommitView
) -> Definition:
    known: dict[int, Schema] = {}
    versions = {_VERSION_ID: view}
    current, properties = view, dict(view.properties)
    for update in request.updates:
        match update:
            case messages.ViewUpdate(action="add-schema", view_schema=Schema() as schema):
                known[schema.schema_id] = known[_LAST_ADDED] = schema
            case messages.ViewUpdate(action="add-view-version", view_version=ViewVersion() as new):
                if new.schema_id == 0 and 0 not in known:
                    served = load(checkout, split_name(entry.name))["metadata"]["schemas"][0]
                    known[0] = Schema.model_validate(served)
                if new.schema_id not in known:
                    raise InvalidInputError(f"The view has no schema {new.schema_id}.")
                added = _definition(new, known[new.schema_id], {})
                versions[new.version_id] = versions[_LAST_ADDED] = added
            case messages.ViewUpdate(action="set-current-view-version", view_version_id=chosen):
                if chosen not in versions:
                    raise InvalidInputError(f"The view has no version {chosen}. Revert its commit.")
                current = versions[chosen]
            case messages.ViewUpdate(action="set-properties"):
                properties |= update.updates
            case messages.ViewUpdate(action="remove-properties"):
                properties = {k: v for k, v in properties.items() if k not in update.removals}
            case messages.ViewUpdate(action="set-location"):
                pass
            case _:
                raise InvalidInputError(f"A view takes no such update: {update.action}.")
    return replace(current, properties=properties)


def _definition(version: ViewVersion, schema: Schema, properties: dict[str, str]) -> Definition:
    sql = {each.root.dialect.lower(): each.root.sql for each in version.representations}
    if not sql or len(sql) < len(version.representations):
        raise InvalidInputError("A view has one query or more, each in another dialect.")
    parts = [namespaces.holder(level) for level in version.default_namespace]
    namespace = split_name(table_name(".".join([*parts, "view"])))[0]
    said = {k: v for k, v in _json(version).items() if k.startswith(("summary", "default-"))}
    return Definition(sql, namespace, said | {"schema": _json(schema)}, properties)


def _schema(checkout: Checkout, state: State, entry: Entry) -> Schema:
    """From the query, with the caller's rights. So it follows its tables, and tells of no other."""
    try:
        arrow = edits.shape_of(checkout, state, entry.name).schema
    except NotFoundError as error:
        raise InvalidInputError(str(error)) from error  # A 404 would say that there is no view.
    return Schema(*schemas.new_fields(formats.conform(arrow.empty_table()).schema, lambda _: 1))


def _json(model: Schema | ViewVersion) -> Json:
    return json.loads(model.model_dump_json())
