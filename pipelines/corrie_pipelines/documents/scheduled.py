"""The job of a sync that the service repeats."""

from dataclasses import replace
from typing import Any

from corrie.catalog import scheduler
from corrie.connections.checkout import Checkout
from corrie.connections.connection import DirectConnection
from corrie.errors import CorrieError, UnavailableError, check_format
from corrie.schedules import with_servers_reach
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.listing import open_for_sync
from corrie_pipelines.documents.outcome import SyncResult
from corrie_pipelines.documents.pipeline import Options, Sync
from corrie_pipelines.documents.recipes import RecipeOverrides
from corrie_pipelines.documents.uploads import encode

_MOST_FAILURES = 100
_COUNTS = ("added", "updated", "removed", "unchanged", "pending")


def run(connection: DirectConnection, payload: dict[str, Any]) -> dict[str, Any]:
    """Some files may fail in a sync that succeeds. One in which all do is an error."""
    check_format("This job", payload["format"], scheduler.FORMAT)
    checkout = Checkout(with_servers_reach(connection), payload["ref"]).deriving()
    try:
        result = _sync(checkout, payload["corpus"], payload["source"], payload["options"])
    except UnavailableError as error:
        # The worker would try again at once. A source that is down can wait for its next turn.
        raise CorrieError(str(error)) from error
    if result.failed and not (result.added or result.updated or result.unchanged):
        first = result.failed[0]
        raise CorrieError(f"No file could be synced. {first.path}: {first.reason}")
    counts = {name: getattr(result, name) for name in _COUNTS}
    counts |= {"failed": len(result.failed), "warnings": len(result.warnings)}
    brief = replace(result, changes=(), failed=result.failed[:_MOST_FAILURES])
    return encode(brief) | {"counts": counts}


def _sync(checkout: Checkout, corpus: str, location: str, given: dict[str, Any]) -> SyncResult:
    source = open_for_sync(location, checkout, posix=given.get("posix", False))
    source.name = given.get("source_name", source.name)
    options = Options(
        allow=tuple(given.get("allow", ())),
        approve=given.get("approve", False),
        metadata=given.get("metadata"),
        ocr_language=given.get("ocr_language"),
        wishes=RecipeOverrides(given.get("model"), given.get("language")),
        guarded=True,
        allow_removal=given.get("allow_removal", False),
    )
    return Sync(checkout, corpus, source, options, Limits()).run()


JOBS = {scheduler.KIND: run}
