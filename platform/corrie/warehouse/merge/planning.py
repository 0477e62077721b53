"""Decides how two versions of a table combine, or why they cannot. Nothing here does I/O."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from pyiceberg.schema import Schema
from pyiceberg.types import NestedField

from corrie.catalog.kind import EntryConflictError
from corrie.errors import InvalidInputError
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.lineage import Definition, Lineage, key_ids, new_token
from corrie.warehouse.iceberg.partitions import Term

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")
OTHER: Mapping[Side, Side] = {"source": "target", "target": "source"}

T = TypeVar("T")


@dataclass(frozen=True)
class Version:
    """A summary of the base, source or target of a merge. Its files are relative to the base."""

    schema: Schema
    lineage: Lineage
    partitioning: tuple[Term, ...] = ()
    properties: tuple[tuple[str, str], ...] = ()
    added: frozenset[str] = frozenset()
    # The base's data files that it removed, rewrote or deleted rows from.
    touched: frozenset[str] = frozenset()
    # Every field id that it has had.
    past_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Plan:
    """The merged table's metadata, and which files to take over or rewrite."""

    schema: Schema
    lineage: Lineage
    partitioning: tuple[Term, ...]
    properties: dict[str, str]
    # Whose changes to files are applied.
    files_from: tuple[Side, ...]
    # Whose files lack a row-wise feature, and are rewritten with it.
    replay: tuple[Side, ...]
    # The source's features whose values are joined to the same rows of the target.
    carry: tuple[int, ...]
    # Keys that a side upserted on, which must not be among the other's new rows.
    upserts: tuple[tuple[Side, tuple[int, ...]], ...]
    # Both sides rewrote one file, so files cannot stand for their rows.
    by_row: bool
    # The columns in which a difference is a change to the row.
    compared: tuple[int, ...]
    drops_columns: bool


def plan(base: Version, source: Version, target: Version, *, recompute: bool = False) -> Plan:
    """With `recompute`, a query's feature that some rows lack is marked stale, and no conflict."""
    if recompute:
        source = _with_targets_queries(source, target)
    source = _without_duplicate_features(base, source, target, recompute)
    sides: dict[Side, Version] = {"source": source, "target": target}
    schema = _schema(base, source, target)
    lineage = _lineage(base, source, target, schema)
    # For each side, the merged features whose present values its files do not hold.
    lacks = {
        side: [f for f in lineage.features if f.version != _version(version, f.field_id)]
        for side, version in sides.items()
    }
    opaque = {side: [f.field_id for f in lacks[side] if not f.replayable] for side in SIDES}
    same_rows = source.lineage.rows == target.lineage.rows
    if recompute:
        queries = {f.field_id for side in SIDES for f in lacks[side] if f.kind == "query"}
        opaque = {side: [i for i in opaque[side] if i not in queries] for side in SIDES}
        lineage = lineage.with_stale(queries)

    files_from = _choose_files(base, sides, opaque, schema)
    carry: tuple[int, ...] = ()
    for side in files_from:
        alone = len(files_from) == 1
        if opaque[side] and alone and same_rows:
            carry = tuple(opaque[side])
        elif opaque[side] and (alone or sides[side].added - sides[OTHER[side]].added):
            raise _cannot_replay(lineage.by_id[opaque[side][0]], schema, side)
    for side in files_from:
        _check_readable(base, sides[side], sides[OTHER[side]], side, schema)

    replay = tuple(side for side in files_from if any(f.replayable for f in lacks[side]))
    for lacked in ({feature.field_id for feature in lacks[side]} for side in SIDES):
        # A query that one side ran has not seen the other's new values of its inputs.
        readers = lineage.dependents(lacked) - lacked
        lineage = lineage.with_stale(i for i in readers if not lineage.by_id[i].replayable)
    computed = {
        f.field_id for f in lineage.features if f.replayable or (recompute and f.kind == "query")
    }
    computed |= {feature.field_id for side in SIDES for feature in lacks[side]}
    compared = tuple(id_ for id_ in schemas.by_id(schema) if id_ not in computed)
    return Plan(
        schema,
        lineage,
        _partitioning(base, source, target, schema),
        _properties(base, source, target),
        files_from,
        replay,
        carry,
        tuple(_upserts(base, sides, lineage)) if len(files_from) == 2 else (),
        len(files_from) == 2 and bool(source.touched & target.touched),
        compared,
        not base.schema.field_ids - base.lineage.by_id.keys() <= schema.field_ids,
    )


def _choose_files(
    base: Version, sides: Mapping[Side, Version], opaque: Mapping[Side, list[int]], schema: Schema
) -> tuple[Side, ...]:
    source, target = sides["source"], sides["target"]
    if not source.touched & target.touched:
        return SIDES
    # A side that only added features or compacted has nothing in its files that the other needs.
    if source.lineage.rows == target.lineage.rows:
        return ("source",) if opaque["target"] and not opaque["source"] else ("target",)
    for side in SIDES:
        if sides[OTHER[side]].lineage.rows == base.lineage.rows:
            return (side,)
    for side in SIDES:
        if opaque[side]:
            features = sides[OTHER[side]].lineage.by_id
            raise _cannot_replay(features[opaque[side][0]], schema, side)
    if len({version.lineage.replaced for version in (base, source, target)}) == 3:
        raise EntryConflictError("both sides replaced all of its rows")
    return SIDES


def _cannot_replay(feature: Definition, schema: Schema, changed: Side) -> EntryConflictError:
    origin = {"python": "a Python function", "frame": "a frame"}.get(feature.kind, "a query")
    way_out = "To compute it again on the merged rows, pass --recompute"
    return EntryConflictError(
        f"feature {schema.find_column_name(feature.field_id)!r} of the {OTHER[changed]} comes from "
        f"{origin}, so it cannot be replayed on the {changed}'s new or changed rows",
        way_out if feature.kind == "query" else "",
    )


def _check_readable(
    base: Version, ours: Version, theirs: Version, side: Side, schema: Schema
) -> None:
    """Refuse files of one side that would read wrongly under the merged schema."""
    written = schemas.by_id(ours.schema)
    for field in schema.fields:
        mine = written.get(field.field_id)
        if mine and ours.added and not _reads_as(mine, field):
            cause = f"has another type on the {OTHER[side]}, and new rows on the {side}"
        elif mine or field.field_id in theirs.lineage.by_id:
            continue
        elif ours.added and schemas.lookup(base.schema, field.name) and _lost(field, ours, schema):
            cause = f"was replaced on the {OTHER[side]}, so the {side}'s new rows would lose it"
        elif ours.touched and field.field_id in base.past_ids:
            cause = f"is restored, but the {side} has since rewritten files without its values"
        else:
            continue
        raise EntryConflictError(f"column {field.name!r} {cause}")


def _reads_as(stored: NestedField, wanted: NestedField) -> bool:
    """Only a revert narrows a type. Fields within a nested type go by their own ids."""
    old, new = stored.field_type, wanted.field_type
    return old == new or not old.is_primitive or schemas.widens(old, new)


def _lost(field: NestedField, ours: Version, schema: Schema) -> bool:
    """Whether `field` takes the name of a column of ours that the merge drops."""
    namesake = schemas.lookup(ours.schema, field.name)
    return namesake is not None and namesake.field_id not in schema.field_ids


def _three_way(base: T, source: T, target: T, conflict: str) -> T:
    if source in (base, target):
        return target
    if target == base:
        return source
    raise EntryConflictError(conflict)


def _schema(base: Version, source: Version, target: Version) -> Schema:
    was, theirs, ours = (schemas.by_id(v.schema) for v in (base, source, target))
    fields = []
    # The target's order, unless only the source changed it.
    for id_ in theirs | ours if list(ours) == list(was) else ours | theirs:
        if id_ in theirs and id_ in ours:
            fields.append(_field(was.get(id_), theirs[id_], ours[id_]))
            continue
        side: Side = "source" if id_ in theirs else "target"
        field, holder = (theirs[id_], source) if id_ in theirs else (ours[id_], target)
        if id_ not in was:
            fields.append(field.model_copy(update={"required": False}))
        elif field != was[id_] or _version(holder, id_) != _version(base, id_):
            cause = f"was dropped on the {OTHER[side]} and changed on the {side}"
            raise EntryConflictError(f"column {was[id_].name!r} {cause}")
    names = [field.name.casefold() for field in fields]
    if twice := next((f.name for f in fields if names.count(f.name.casefold()) > 1), None):
        raise EntryConflictError(f"both sides made a column named {twice!r}, and differently")
    if not fields:
        raise EntryConflictError("together the two sides drop every column")
    keyed = (
        source if target.schema.identifier_field_ids == base.schema.identifier_field_ids else target
    )
    return schemas.with_fields(keyed.schema, fields)


def _field(base: NestedField | None, source: NestedField, target: NestedField) -> NestedField:
    conflict = f"column {(base or target).name!r} was changed differently on each side"
    merged = {
        part: _three_way(
            getattr(base, part, None), getattr(source, part), getattr(target, part), conflict
        )
        for part in ("name", "field_type", "doc")
    }
    return target.model_copy(update=merged | {"required": source.required and target.required})


def _version(version: Version, field_id: int) -> str | None:
    feature = version.lineage.by_id.get(field_id)
    return feature.version if feature else None


def _lineage(base: Version, source: Version, target: Version, schema: Schema) -> Lineage:
    was, theirs, ours = base.lineage, source.lineage, target.lineage
    columns = schemas.by_id(schema)
    features = []
    for id_ in (id_ for id_ in ours.by_id | theirs.by_id if id_ in columns):
        name = columns[id_].name
        feature = _feature(name, was.by_id.get(id_), theirs.by_id.get(id_), ours.by_id.get(id_))
        if feature is None:
            continue
        lost_inputs = set(feature.inputs.values()) - columns.keys()
        if feature.replayable and not feature.stale and lost_inputs:
            raise EntryConflictError(f"feature {name!r} reads a column that the other side dropped")
        features.append(feature)
    upserts = {
        key: _token(
            was.upserts.get(key, ""), theirs.upserts.get(key, ""), ours.upserts.get(key, "")
        )
        for key in ours.upserts | theirs.upserts
    }
    rows = _token(was.rows, theirs.rows, ours.rows)
    made = theirs if (ours.query, ours.inputs) == (was.query, was.inputs) else ours
    merged = Lineage(rows, tuple(features), upserts, made.query, made.inputs).restricted_to(columns)
    merged = replace(merged, replaced=_token(was.replaced, theirs.replaced, ours.replaced))
    try:
        merged.replay_order()
    except InvalidInputError:
        raise EntryConflictError("the two sides' features would read one another") from None
    return merged


def _feature(
    name: str, base: Definition | None, source: Definition | None, target: Definition | None
) -> Definition | None:
    if source and target and source.version == target.version:
        return replace(target, stale=source.stale or target.stale)
    if source and target and _alike(source, target):
        return source if base and base.version == target.version else target
    was, theirs, ours = (feature.version if feature else None for feature in (base, source, target))
    winner = _three_way(
        was, theirs, ours, f"feature {name!r} was computed differently on each side"
    )
    return target if winner == ours else source


def _token(base: str, source: str, target: str) -> str:
    return target if source in (base, target) else source if target == base else new_token()


def _alike(one: Definition, other: Definition, recompute: bool = False) -> bool:
    """Whether one's values can stand for the other's."""
    mine, theirs = ((f.kind, f.text, f.join, f.inputs) for f in (one, other))
    return mine == theirs and (one.replayable or (recompute and one.kind == "query"))


def _with_targets_queries(source: Version, target: Version) -> Version:
    """Where each side ran a feature's query again, neither's values will stay."""
    twins = (
        replace(feature, version=other.version, stale=True)
        for feature in source.lineage.features
        if (other := target.lineage.by_id.get(feature.field_id)) and feature.kind == "query"
        if feature.version != other.version and _alike(feature, other, recompute=True)
    )
    return replace(source, lineage=source.lineage.with_features(twins))


def _without_duplicate_features(
    base: Version, source: Version, target: Version, recompute: bool
) -> Version:
    """Where both sides added the same SQL feature, the target's stands for both."""
    kept_as: dict[int, int] = {}

    def rebound(feature: Definition) -> Definition:
        return replace(feature, inputs={n: kept_as.get(i, i) for n, i in feature.inputs.items()})

    shared: Set[int] = base.schema.field_ids | (source.schema.field_ids & target.schema.field_ids)
    for feature in (*source.lineage.features, *source.lineage.replay_order()):
        namesake = schemas.lookup(target.schema, source.schema.find_field(feature.field_id).name)
        other = target.lineage.by_id.get(namesake.field_id) if namesake else None
        if other is None or {other.field_id, feature.field_id} & shared:
            continue
        if _alike(rebound(feature), other, recompute):
            kept_as[feature.field_id] = other.field_id
    if not kept_as:
        return source
    fields = [field for field in source.schema.fields if field.field_id not in kept_as]
    lineage = source.lineage.with_features(map(rebound, source.lineage.features))
    lineage = lineage.restricted_to(field.field_id for field in fields)
    return replace(source, schema=schemas.with_fields(source.schema, fields), lineage=lineage)


def _partitioning(
    base: Version, source: Version, target: Version, schema: Schema
) -> tuple[Term, ...]:
    merged = _three_way(
        base.partitioning,
        source.partitioning,
        target.partitioning,
        "each side changed the partitioning, and differently",
    )
    if any(source_id not in schema.field_ids for source_id, _ in merged):
        raise EntryConflictError("one side partitions by a column that the other dropped")
    return merged


def _properties(base: Version, source: Version, target: Version) -> dict[str, str]:
    was, theirs, ours = (dict(version.properties) for version in (base, source, target))
    merged = {}
    for key in ours | theirs:
        cause = f"property {key} was set differently on each side"
        value = _three_way(was.get(key), theirs.get(key), ours.get(key), cause)
        if value is not None:
            merged[key] = value
    return merged


def _upserts(
    base: Version, sides: Mapping[Side, Version], merged: Lineage
) -> Iterator[tuple[Side, tuple[int, ...]]]:
    for side in SIDES:
        other = sides[OTHER[side]]
        for key, token in sides[side].lineage.upserts.items():
            known = token in (base.lineage.upserts.get(key), other.lineage.upserts.get(key))
            if key in merged.upserts and not known and set(key_ids(key)) <= other.schema.field_ids:
                yield side, tuple(key_ids(key))
