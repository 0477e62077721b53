"""Hashes of a step's code and inputs, which decide whether a flow must run it again."""

import hashlib
import inspect
import json
import marshal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from corrie.catalog.catalog import Catalog
from corrie.connections.checkout import Checkout
from corrie.errors import NotFoundError
from corrie.sources import File, ListOptions, is_url, open_source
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


def source(checkout: Checkout, place: str) -> str:
    """The names, sizes and times, ETags or hashes of a file, a folder or a URL."""
    if is_url(place):
        scheme, _, host, key, *_ = *place.split("/", 3), ""
        folder, slash, _ = key.rpartition("/")  # A prefix may end inside a name.
        files = _files(checkout, f"{scheme}//{host}/{folder}")
        found = ((folder + slash + f.path, f.size, f.stamp or str(f.modified)) for f in files)
        return digest(sorted(file for file in found if file[0].startswith(key)))
    path = Path(place).expanduser().absolute()
    if not path.exists():
        raise NotFoundError(
            f"The source {place} is no file, folder, s3:// prefix or corrie:// URL."
        )
    if not path.is_dir():
        return digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns)])
    return digest(
        sorted((str(path / f.path), f.size, int(f.stamp)) for f in _files(checkout, path))
    )


def head(catalog: Catalog, flow: Plan, branch: str) -> str:
    """A branch's newest commit that is not this flow's own merge, which must not start it again."""
    commit = catalog.resolve(branch)
    while commit.message == merge_message(flow):
        commit = catalog.resolve(commit.parents[0])
    return commit.id


def merge_message(flow: Plan) -> str:
    return f"Merge a run of flow {flow.name}"


def _files(checkout: Checkout, place: str | Path) -> Iterator[File]:
    return (f for f in open_source(place, checkout, ListOptions()).list() if isinstance(f, File))


def _text(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt
        return marshal.dumps(function.__code__).hex()
