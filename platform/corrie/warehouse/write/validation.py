"""Validates table metadata from a remote client or another engine, before its commit."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.types import IcebergType

from corrie.catalog.auth.vendor import close_writes
from corrie.connections.connection import Connection
from corrie.errors import InvalidInputError
from corrie.storage.layout import ENGINE_DELETE_FILES, prefix
from corrie.warehouse.iceberg import datafiles, partitions, schemas
from corrie.warehouse.iceberg.stored import StoredTable


def validate(connection: Connection, before: StoredTable | None, after: StoredTable) -> None:
    """Refuse a version that names another's objects, or that Corrie could not read or add to.

    It also closes the prefixes of its new objects, so that no write credentials are vended there.
    """
    schemas.with_fields(after.schema, after.schema.fields)
    _check_ids(after.metadata)
    _check_transforms(after.metadata)
    _check_properties(after)
    # `key` refuses a location outside the table's own folder.
    keys = {after.io.key(location) for location in _new_locations(before, after)}
    for key in keys:
        if _is_overwritable(key):
            raise InvalidInputError(f"Other writers can overwrite {key}. Rename it.")
    specs = after.metadata.specs()
    for manifest in after.manifests():
        if manifest.partition_spec_id not in specs:
            raise InvalidInputError(f"{manifest.manifest_path} has an unknown partition spec.")
    if before:
        _check_types(before, after)
    if after.lineage.taken != (before and before.lineage.taken):
        trusted = set(before.taken.ranges if before else ())
        after.taken.validate(prefix(after.entry.kind, after.entry.id), trusted)
    close_writes(connection.database, after.entry, keys)


def _new_locations(before: StoredTable | None, after: StoredTable) -> Iterator[str]:
    for location, file in after.objects(before):
        if file and file.content == DataFileContent.EQUALITY_DELETES:
            raise InvalidInputError(
                "Corrie cannot read equality deletes yet. Have the engine write position "
                "deletes, or rewrite files (copy-on-write)."
            )
        if file and file.file_format != FileFormat.PARQUET:
            raise InvalidInputError(f"{location} is not Parquet, which Corrie reads.")
        yield location
    yield from (logged.metadata_file for logged in after.metadata.metadata_log)


def _is_overwritable(key: str) -> bool:
    """Whether every engine's credentials cover the key. Stores differ in what a `?` stands for."""
    pattern = f"*/{ENGINE_DELETE_FILES}*"
    return fnmatchcase(key, pattern) or fnmatchcase(key.encode(), pattern.encode())


def _check_ids(metadata: TableMetadataV2) -> None:
    """What the specification asks of ids, and pyiceberg does not check."""
    meanings: dict[int, partitions.Term] = {}
    for spec in metadata.partition_specs:
        names = {field.name for field in spec.fields}
        if len(names) < len(spec.fields) or "" in names:
            raise InvalidInputError("Each partition field needs a name of its own.")
        if len({field.field_id for field in spec.fields}) < len(spec.fields):
            raise InvalidInputError("Each partition field needs an id of its own.")
        for field, term in zip(spec.fields, partitions.terms(spec), strict=True):
            if str(field.transform) != "void" and meanings.setdefault(field.field_id, term) != term:
                raise InvalidInputError(f"The partition field id {field.field_id} is used already.")
    if any(order.fields and not order.order_id for order in metadata.sort_orders):
        raise InvalidInputError("The sort order id 0 is kept for no order.")


def _check_transforms(metadata: TableMetadataV2) -> None:
    spec, order = metadata.spec(), metadata.sort_order()
    try:
        spec.check_compatible(metadata.schema())
        order.check_compatible(metadata.schema())
    except ValidationError as error:
        raise InvalidInputError(f"{error}. Choose another column or transform.") from error
    for field in spec.fields:
        size = str(field.transform).rstrip("]").partition("[")[2]
        if size and not 0 < int(size) < 2**31:
            raise InvalidInputError(f"{field.transform} needs a size from 1 to {2**31 - 1:,}.")


def _check_properties(table: StoredTable) -> None:
    datafiles.WriteProperties.of(table.schema, table.metadata.properties)
    try:
        table.metadata.name_mapping()
    except ValueError as error:
        raise InvalidInputError("schema.name-mapping.default is not a name mapping.") from error


def _check_types(before: StoredTable, after: StoredTable) -> None:
    """A field may only widen, and stays in its struct, as long as files from before are kept."""
    old: dict[int, tuple[int | None, IcebergType]] = {}
    for schema in (*before.metadata.schemas, before.schema):
        old |= _parents_and_types(schema)
    for id_, (parent, now) in _parents_and_types(after.schema).items():
        old_parent, was = old.get(id_, (parent, now))
        alike = was == now if was.is_primitive else type(was) is type(now)
        if parent == old_parent and (alike or schemas.widens(was, now)):
            continue
        if before.files(before.manifests()).keys() & after.files(after.manifests()).keys():
            raise InvalidInputError(
                f"Column {after.schema.find_column_name(id_)!r} cannot change in this way while "
                "the table keeps its files. Iceberg widens int to long, float to double, and a "
                "decimal to more digits, and moves no field into or out of another."
            )
        return


def _parents_and_types(schema: Schema) -> dict[int, tuple[int | None, IcebergType]]:
    types = {id_: field.field_type for id_, field in index_by_id(schema).items()}
    parents = {c.field_id: id_ for id_, kind in types.items() for c in schemas.children(kind)}
    return {id_: (parents.get(id_), kind) for id_, kind in types.items()}
