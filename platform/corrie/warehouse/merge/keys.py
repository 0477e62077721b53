"""The columns by which a merge matches a row with its new versions."""

from collections.abc import Iterator, Sequence
from itertools import compress, groupby

from corrie.catalog.kind import EntryConflictError, MergeOptions
from corrie.sql import Engine
from corrie.warehouse.iceberg import schemas
from corrie.warehouse.iceberg.lineage import key_ids
from corrie.warehouse.merge.planning import SIDES, Plan
from corrie.warehouse.write.relations import count

# Each candidate costs a query, and keys are seldom far to the right.
_CANDIDATE_COLUMNS = 24

Key = tuple[int, ...]
"""Field ids."""


def known(plan: Plan, options: MergeOptions) -> Key | None:
    """The caller's key if the table has its columns, else Iceberg's, else that of its upserts."""
    named = [schemas.lookup(plan.schema, name) for name in options.key]
    found = [
        [field.field_id for field in named if field] if all(named) else [],
        plan.schema.identifier_field_ids,
        *(key for _, key in plan.upserts),
        *map(key_ids, reversed(plan.lineage.upserts)),
    ]
    present = schemas.by_id(plan.schema).keys()
    key = next((tuple(dict.fromkeys(k)) for k in found if k and set(k) <= present), None)
    if key is None and options.key and options.keep_rows:
        raise EntryConflictError(f"it has no column {options.key[named.index(None)]!r} for --key")
    return key


def infer(engine: Engine, compared: Key) -> Key | None:
    """Of the columns that tell the old rows apart, those that match most of them with new rows.

    It reads the relations `changed` and `all_rows`.
    """
    scores = {key: _matches(engine, key) for key in dict.fromkeys(_candidates(compared)) if key}
    best_first = sorted((key for key in scores if scores[key]), key=lambda key: -scores[key])
    if not best_first:
        return None
    # Hashes, because every row of the base is read, and a collision only passes a key over.
    hashes = ", ".join(f"hash(f{id_}) AS f{id_}" for id_ in compared)
    engine.db.execute(f"""
        CREATE TABLE old_rows AS
        SELECT DISTINCT ON (digest) {hashes} FROM all_rows WHERE version = 'base'""")
    rows = count(engine, "old_rows")
    for _, tied in groupby(best_first, scores.get):
        for key in sorted(tied, key=lambda key: _repeats(engine, key)):
            if count(engine, f"(SELECT DISTINCT {columns(key)} FROM old_rows)") == rows:
                return key
    return None


def nearest(engine: Engine, compared: Key) -> Key | None:
    """Where there is no key: most of the columns, in which old rows agree with new ones.

    They need not tell rows apart, so they are for showing rows side by side. It reads `changed`.
    """
    sums = (
        " AND ".join(f"sum(hash(f{id_})::HUGEINT * ({side} - base)) = 0" for side in SIDES)
        for id_ in compared
    )
    (same,) = engine.db.execute(f"SELECT {', '.join(sums) or 0} FROM changed").fetchall()
    untouched = tuple(compress(compared, same))
    candidates = (untouched, *_all_but_one(compared))
    scores = {key: _matches(engine, key) for key in candidates if 2 * len(key) > len(compared)}
    return max((key for key in scores if scores[key]), key=lambda key: scores[key], default=None)


def columns(key: Sequence[int]) -> str:
    """For a select list or a grouping. With no columns, all rows are alike."""
    return ", ".join(f"f{id_}" for id_ in key) or "NULL::INTEGER"


def _candidates(compared: Key) -> Iterator[Key]:
    """The likeliest first: one column, the leading columns, and all but one."""
    places = range(min(len(compared), _CANDIDATE_COLUMNS))
    yield from (compared[n : n + 1] for n in places)
    yield from (compared[:n] for n in places)
    yield from _all_but_one(compared)


def _all_but_one(compared: Key) -> Iterator[Key]:
    places = range(min(len(compared), _CANDIDATE_COLUMNS))
    return (compared[:n] + compared[n + 1 :] for n in places)


def _repeats(engine: Engine, key: Key) -> bool:
    """Whether a side has several changed rows with one value, as it has once a day is appended."""
    several = " OR ".join(f"count(*) FILTER ({side} > 0) > 1" for side in SIDES)
    return bool(count(engine, f"(SELECT 1 FROM changed GROUP BY {columns(key)} HAVING {several})"))


def _matches(engine: Engine, key: Key) -> int:
    """How often a side removed a row with some key, and added another with it."""
    replaced = (f"(bool_or({s} < base) AND bool_or({s} > base))::INTEGER" for s in SIDES)
    groups = f"SELECT {' + '.join(replaced)} AS n FROM changed GROUP BY {columns(key)}"
    return engine.db.execute(f"SELECT sum(n) FROM ({groups})").fetchall()[0][0]
