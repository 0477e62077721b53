"""Search filters. They are matched against the manifest, and never reach Lance as text."""

import json
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrie.corpus.records.record import fits
from corrie.errors import InvalidInputError

MOST_VALUES = 1000
LONGEST_VALUE = 1024
LONGEST_FILTER = 100_000

_FIELDS = ("path", "type", "modified", "metadata")
_BOUNDS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}

Test = tuple[str, Callable[[Any], bool]]
"""One of the fields, and what its value must meet."""


@dataclass(frozen=True)
class Filter:
    """Conditions that a document must all meet. A list of values means any one of them.

    Filters that were written alike are equal, so that what they select can be cached.
    """

    written: str
    tests: tuple[Test, ...] = field(compare=False)

    def split(self, rows: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The keys of the revisions in a manifest's rows that match, and of those that do not."""
        lists = rows["revisions"].combine_chunks()
        revisions, owners = lists.flatten(), pc.list_parent_indices(lists)
        both = revisions.field("metadata"), rows["metadata"].take(owners).combine_chunks()
        columns = {
            "path": rows["path"].take(owners).combine_chunks(),
            "type": revisions.field("type"),
            "modified": revisions.field("modified"),
            "metadata": pc.binary_join_element_wise(*both, "\n"),
        }
        matches = np.ones(len(revisions), bool)
        for name in {name for name, _ in self.tests}:
            distinct = columns[name].dictionary_encode()
            values = distinct.dictionary.to_pylist()
            values = list(map(_merged, values)) if name == "metadata" else values
            for passes in (test for tested, test in self.tests if tested == name):
                matches &= np.array(list(map(passes, values)), bool)[distinct.indices.to_numpy()]
        keys = revisions.field("key").to_numpy()
        return keys[matches], keys[~matches]

    @classmethod
    def parse(cls, given: dict[str, Any] | None) -> "Filter":
        """Check `{"path": ..., "type": ..., "modified": {...}, "metadata": {...}}`."""
        tests: list[Test] = []
        for name, value in _mapping("filter", {} if given is None else given).items():
            if name not in _FIELDS:
                raise InvalidInputError(
                    f"filter has no field {name[:80]!r}. Use {', '.join(_FIELDS)}; "
                    'your own fields go under "metadata".'
                )
            if name == "path":
                tests.append(_path(_strings("filter.path", value)))
            elif name == "type":
                tests.append(_type(_strings("filter.type", value)))
            elif name == "modified":
                tests += [_modified(*bound) for bound in _bounds("filter.modified", value)]
            else:
                tests += [_metadata(*item) for item in _mapping("filter.metadata", value).items()]
        if len(written := repr(given or {})) > LONGEST_FILTER:
            raise InvalidInputError(
                f"filter has {len(written):,} characters. The most is {LONGEST_FILTER:,}."
            )
        return cls(written, tuple(tests))


def _merged(both: str) -> dict[str, Any]:
    """As `Record.metadata_of` does."""
    own, given = map(json.loads, both.split("\n"))
    return own | given


def _path(globs: list[str]) -> Test:
    return "path", lambda path: any(fits(path, glob) for glob in globs)


def _type(names: list[str]) -> Test:
    types = {name.lower().removeprefix(".") for name in names}
    return "type", types.__contains__


def _modified(bound: str, value: object) -> Test:
    moment = _moment(f"filter.modified.{bound}", value)
    if not isinstance(moment, datetime):
        # "Up to the 5th" includes that whole day, and "after the 5th" none of it.
        moment = datetime.combine(moment, time.max if bound in ("lte", "gt") else time.min)
    limit = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return "modified", lambda modified: _BOUNDS[bound](modified, limit)


def _moment(where: str, value: object) -> date:
    if isinstance(value, date):
        return value
    if isinstance(value, str):
        for kind in (date, datetime):
            try:
                return kind.fromisoformat(value)
            except ValueError:
                continue
    raise InvalidInputError(f"{where} must be a date or a time in ISO 8601, such as 2024-03-01.")


def _metadata(name: str, wanted: object) -> Test:
    where = f"filter.metadata.{name[:80]}"
    if isinstance(wanted, dict):
        limits = [(_BOUNDS[b], _scalar(f"{where}.{b}", v)) for b, v in _bounds(where, wanted)]

        def accepts(value: Any) -> bool:
            return all(_alike(value, limit) and holds(value, limit) for holds, limit in limits)
    else:
        choices = [_scalar(where, value) for value in _values(where, wanted)]

        def accepts(value: Any) -> bool:
            return any(_alike(value, choice) and value == choice for choice in choices)

    def test(metadata: dict[str, Any]) -> bool:
        held = metadata.get(name, [])
        return any(map(accepts, held if isinstance(held, list) else [held]))

    return "metadata", test


def _alike(a: object, b: object) -> bool:
    """Text compares with text, numbers with numbers, and true is not 1."""
    return all(isinstance(a, kind) == isinstance(b, kind) for kind in (str, bool))


def _mapping(where: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        raise InvalidInputError(f'{where} must be an object, such as {{"name": "value"}}.')
    if len(value) > MOST_VALUES:
        raise InvalidInputError(f"{where} has {len(value):,} fields. The most is {MOST_VALUES:,}.")
    return value


def _bounds(where: str, value: object) -> list[tuple[str, Any]]:
    if not isinstance(value, dict) or not value or not value.keys() <= _BOUNDS.keys():
        raise InvalidInputError(f"{where} must be an object with any of {', '.join(_BOUNDS)}.")
    return list(value.items())


def _values(where: str, value: object) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) > MOST_VALUES:
        raise InvalidInputError(f"{where} has {len(values):,} values. The most is {MOST_VALUES:,}.")
    return values


def _strings(where: str, value: object) -> list[str]:
    values = _values(where, value)
    if not all(isinstance(item, str) and len(item) <= LONGEST_VALUE for item in values):
        raise InvalidInputError(
            f"{where} must be text of up to {LONGEST_VALUE:,} characters, or a list of such."
        )
    return values


def _scalar(where: str, value: object) -> Any:
    if not isinstance(value, str | int | float):
        raise InvalidInputError(f"{where} must be text, a number, true or false.")
    return value
