"""How a loader's state names the data that it read, and finds that data again."""

from collections.abc import Mapping
from typing import Any

from corrie.errors import InvalidInputError, NotFoundError
from corrie.training.loader.batch_source import BatchSource


def identity(source: BatchSource) -> dict[str, Any]:
    return {
        "name": source.entry.name,
        "id": source.entry.id,
        "commit": source.commit,
        "fingerprint": source.fingerprint,
    }


def as_saved(source: BatchSource, saved: Mapping[str, Any]) -> BatchSource:
    """`source` if it holds what the `saved` identity names, or else itself at the saved commit."""
    name, id = source.entry.name, source.entry.id
    if saved["id"] == id or saved["name"] == name:
        if (saved["id"], saved["fingerprint"]) != (id, source.fingerprint):
            try:
                source = source.reopen(saved["commit"])
            except NotFoundError as error:
                raise NotFoundError(f"This state cannot be resumed here: {error}") from error
        if (saved["id"], saved["fingerprint"]) == (id, source.fingerprint):
            return source
    other = "another" if saved["name"] == name else repr(saved["name"]) + ", not this"
    raise InvalidInputError(
        f"This state is of {other} {source.entry.kind}, view or choice of rows, so it cannot "
        f"resume a loader of {name}."
    )
