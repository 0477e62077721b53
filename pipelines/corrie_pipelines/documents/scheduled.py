"""The job of a sync that the service repeats."""

from dataclasses import replace
from typing import Any

from corrie.branch import Branch
from corrie.catalog import scheduler
from corrie.connections.checkout import Checkout
from corrie.connections.connection import DirectConnection
from corrie.errors import CorrieError, UnavailableError, check_format
from corrie.schedules import with_servers_reach
from corrie_pipelines.documents.entry import sync
from corrie_pipelines.documents.uploads import encode

_MOST_FAILURES = 100


def run(connection: DirectConnection, payload: dict[str, Any]) -> dict[str, Any]:
    """Some files may fail in a sync that succeeds. One in which all do is an error."""
    check_format("This job", payload["format"], scheduler.FORMAT)
    branch = Branch(Checkout(with_servers_reach(connection), payload["ref"]))
    try:
        result = sync(
            branch,
            payload["corpus"],
            payload["source"],
            notify=lambda _: None,
            **payload["options"],
        )
    except UnavailableError as error:
        # The worker would try again at once. A source that is down can wait for its next turn.
        raise CorrieError(str(error)) from error
    if result.failed and not (result.added or result.updated or result.unchanged):
        first = result.failed[0]
        raise CorrieError(f"No file could be synced. {first.path}: {first.reason}")
    counts = {key: getattr(result, key) for key in ("added", "updated", "removed", "unchanged")}
    counts |= {"failed": len(result.failed), "warnings": len(result.warnings)}
    brief = replace(result, changes=(), failed=result.failed[:_MOST_FAILURES])
    return encode(brief) | {"counts": counts | {"pending": result.pending}}


JOBS = {scheduler.KIND: run}
