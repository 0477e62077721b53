"""`corrie doctor`: checks the lake, its store, this machine and the extras, and advises."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import corrie
from corrie.errors import how_to_install
from corrie.host import gpu
from corrie.lake import connection_of
from corrie.settings import Settings
from corrie.storage.store import Store
from corrie_services.local import store_needs

_EXTRAS = {
    "postgres": ("psycopg", "a PostgreSQL catalog, and imports from PostgreSQL"),
    "delta": ("deltalake", "imports of Delta tables"),
    "images": ("simplejpeg", "fast image decoding in loaders"),
    "mlflow": ("mlflow", "tracking runs and models"),
    "flows": ("dagster", "flows"),
    "finetune": ("peft", "fine-tuning"),
    "ray": ("ray", "work on several machines"),
    "notebooks": ("jupyterlab", "the notebooks"),
}
_PROGRAMS = {"minio": "the embedded store", "tesseract": "reading scans"}
_LEAST_FREE_BYTES = 2 * 2**30

State = Literal["ok", "absent", "warning", "broken"]


@dataclass(frozen=True)
class Finding:
    """One check's result. `absent` is something optional; `broken` stops the lake from working."""

    what: str
    state: State
    detail: str


def examine() -> list[Finding]:
    settings = Settings.load()
    machine = [_disk(settings), _gpu(), *_programs(settings), _models(settings)]
    return [*_lake(), *machine, *_extras()]


def _lake() -> Iterator[Finding]:
    what = "catalog"
    try:
        with corrie.connect() as lake:
            caller, connection = lake.access.whoami(), connection_of(lake)
            yield Finding(
                what, "ok", f"{len(lake.refs())} ref(s), as {caller.subject} ({caller.role})"
            )
            what = "store"
            if connection.is_remote:
                connection.server.request("GET", "/readyz")
            else:
                connection.storage.root.probe()
            yield Finding(what, "ok", connection.settings.url or connection.settings.s3_endpoint)
            if not connection.is_remote:
                yield from _store(connection.storage.root)
    except corrie.CorrieError as error:
        yield Finding(what, "broken", str(error))


def _store(root: Store) -> Iterator[Finding]:
    for need, fault in store_needs.try_each(root):
        if fault:
            state: State = "broken" if need.is_vital else "warning"
            yield Finding(need.what, state, f"{need.without} {fault}")
        else:
            yield Finding(need.what, "ok", "As Corrie needs it.")


def _gpu() -> Finding:
    found = gpu.examine()
    if found.state == "usable":
        return Finding("gpu", "ok", found.detail)
    state: State = "warning" if found.state == "failing" else "absent"
    return Finding("gpu", state, f"{found.detail} Models run on the CPU.")


def _disk(settings: Settings) -> Finding:
    existing = next(folder for folder in (settings.home, *settings.home.parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    detail = f"{free / 2**30:,.1f} GiB free for {settings.home}"
    if free < _LEAST_FREE_BYTES:
        return Finding("disk", "broken", f"{detail}. Free some space, or move CORRIE_HOME.")
    return Finding("disk", "ok", detail)


def _programs(settings: Settings) -> Iterator[Finding]:
    for name, use in _PROGRAMS.items():
        if path := shutil.which(name) or next(settings.program_dir.glob(f"*/bin/{name}"), None):
            yield Finding(name, "ok", str(path))
        else:
            advice = f"For {use}. Fetched from conda-forge on first use; offline, put it on PATH."
            yield Finding(name, "absent", advice)


def _models(settings: Settings) -> Finding:
    if converted := list(settings.model_dir.glob("**/*.onnx")):
        return Finding("models", "ok", f"{len(converted)} converted, in {settings.model_dir}")
    advice = f"Downloaded on first use. Offline, copy another machine's {settings.model_dir}."
    return Finding("models", "absent", advice)


def _extras() -> Iterator[Finding]:
    for extra, (module, use) in _EXTRAS.items():
        if importlib.util.find_spec(module):
            yield Finding(f"extra {extra}", "ok", f"For {use}.")
        else:
            yield Finding(f"extra {extra}", "absent", f"For {use}. {how_to_install(extra)}")
