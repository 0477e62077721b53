"""Short texts that change when a step's code, its sources or a branch do."""

import hashlib
import inspect
import json
import marshal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from corrie.catalog.protocol import Catalog
from corrie.errors import NotFoundError
from corrie.storage.storage import Storage
from corrie_pipelines.flows.plan import Plan, Step


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def code(flow: Plan, step: Step) -> str:
    """A step's own text, and the rest of its file but for the other steps."""
    try:
        rest = "".join(inspect.findsource(inspect.unwrap(step.function))[0])
    except (OSError, TypeError):
        rest = ""
    for other in flow.steps.values():
        rest = rest.replace(_text(other.function), "")
    return digest([_text(step.function), [line for line in rest.splitlines() if line.strip()]])


def source(storage: Storage, place: str) -> str:
    """The names, sizes and times or ETags of a file, a folder or an `s3://` prefix."""
    if place.startswith("s3://"):
        store = storage.external(place)
        folder = store.prefix.rpartition("/")[0]
        under = (o for o in store.list(folder and f"{folder}/") if o.key.startswith(store.prefix))
        return digest(sorted((o.key, o.size, o.etag) for o in under))
    path = Path(place).expanduser().absolute()
    if not path.exists():
        raise NotFoundError(f"The source {place} is no file, folder or s3:// prefix.")
    return digest(sorted(_files(path, set())))


def head(catalog: Catalog, flow: Plan, branch: str) -> str:
    """A branch's newest commit that is not this flow's own merge, which must not start it again."""
    commit = catalog.resolve(branch)
    while commit.message == merge_message(flow):
        commit = catalog.resolve(commit.parents[0])
    return commit.id


def merge_message(flow: Plan) -> str:
    return f"Merge a run of flow {flow.name}"


def _files(path: Path, seen: set[Path]) -> Iterator[tuple[str, int, int]]:
    if path.is_file():
        status = path.stat()
        yield str(path), status.st_size, status.st_mtime_ns
    elif path.is_dir() and path.resolve() not in seen:  # links can form a loop
        seen.add(path.resolve())
        for inner in sorted(path.iterdir()):
            yield from _files(inner, seen)


def _text(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt
        return marshal.dumps(function.__code__).hex()
