"""The tour. Each step shows a real command, then runs it."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import click

import corrie
from corrie import models
from corrie.access import policy
from corrie.host.progress import notice
from corrie.settings import Settings
from corrie_services.demo import samples
from corrie_services.local import embedded

_BRANCH = "demo/tips"
_CORPUS = "demo-handbook"
_DATASET = "demo-shapes"
_RAW = "demo-raw"
_RAW_DOCUMENTS = "demo-documents"
_TABLE = "demo.trips"
_FINANCE_QUESTION = "How large is the bonus pool?"


def run() -> None:
    url = _service_url()
    settings = Settings.load()
    folder = settings.home / "samples"
    with corrie.connect() as lake:
        policy.require(lake.access.whoami(), "manage tokens")
        notice("Preparing three small models. The first time, they are downloaded and converted.")
        preset = models.PRESETS["english"]
        models.prepare(
            settings.model_dir,
            embedder=preset.embedder,
            reranker=preset.reranker,
            reader=preset.reader,
        )
        samples.write(folder)
        tokens = {
            "admin": lake.access.create_token("demo-admin", "admin").token,
            "finance": lake.access.create_token("demo-finance", groups=("finance",)).token,
            "staff": lake.access.create_token("demo-staff").token,
        }
        with chdir(folder):
            _files()
            _warehouse(lake)
            _training(lake)
            _documents(lake)
            _service(settings.url or settings.internal_url or url, tokens)
            _history(lake)
    _farewell(url, tokens, settings)


def _service_url() -> str:
    """The server that the environment names, as under compose; else the embedded lake's."""
    if os.environ.get("CORRIE_URL") or os.environ.get("CORRIE_PUBLIC_URL"):
        settings = Settings.load()
        return (settings.url or settings.public_url).rstrip("/")
    notice("Starting the lake")
    return embedded.start().url


def _files() -> None:
    _heading("1. Raw files: land them as they came, and derive the rest")
    _corrie("files", "put", _RAW, "trips.csv")
    _corrie("files", "put", _RAW, "shapes", "--prefix", "shapes")
    close = ["grant", "add", "files", _RAW_DOCUMENTS, "group:finance"]
    _corrie(*close, note="the handbook has finance/budget.md")
    _corrie("files", "put", _RAW_DOCUMENTS, "handbook")
    _corrie("files", "ls", _RAW_DOCUMENTS)


def _warehouse(lake: corrie.Lake) -> None:
    _heading("2. Warehouse: try a feature on a branch")
    if _BRANCH in [ref.name for ref in lake.refs()]:
        lake.branch(_BRANCH).delete()
    if _TABLE in lake.ref().tables():
        lake.branch().drop_table(_TABLE)
    _corrie("table", "import", _TABLE, f"corrie://{_RAW}/trips.csv")
    _corrie("branch", "create", _BRANCH)
    _corrie("table", "add-columns", _TABLE, "tip_rate = tip / fare", "--ref", _BRANCH)
    _corrie("branch", "diff", _BRANCH)
    _corrie("sql", f"select * from {_TABLE} limit 2", note="main has no tip_rate yet")
    _corrie("branch", "merge", _BRANCH)
    _corrie("sql", f"select zone, round(avg(tip_rate), 3) as tip_rate from {_TABLE} group by 1")
    _corrie("branch", "delete", _BRANCH)


def _training(lake: corrie.Lake) -> None:
    _heading("3. Training: stream shuffled batches from the store")
    _corrie("dataset", "pack", _DATASET, f"corrie://{_RAW}/shapes")
    _prompt(f'>>> lake.ref("main").dataset("{_DATASET}").loader(batch_size=64, seed=0)')
    for batch in lake.ref("main").dataset(_DATASET).loader(batch_size=64, seed=0):
        first = ", ".join(batch["key"][:3])
        click.echo(f"{len(batch['key'])} samples: {first}, ... labels {batch['label'][:3]}")


def _documents(lake: corrie.Lake) -> None:
    _heading("4. Documents: a corpus whose readers mirror the folder's")
    options = ["--allow", "everyone", "--approve"]
    earlier = lake.ref().corpus(_CORPUS).documents() if _CORPUS in lake.ref().corpora() else []
    if any(document.source == "demo" for document in earlier):  # an earlier release's tour
        options += ["--moved-from", "demo"]
    _corrie("docs", "sync", _CORPUS, f"corrie://{_RAW_DOCUMENTS}", *options)
    _corrie("docs", "list", _CORPUS)


def _service(url: str, tokens: dict[str, str]) -> None:
    _heading("5. Service: cited answers, from what each caller may read")
    with _as_caller(url, tokens["staff"]):
        _corrie("ask", _CORPUS, "How long is parental leave?", note="with the staff token")
        _corrie("ask", _CORPUS, _FINANCE_QUESTION, note="with the staff token")
    with _as_caller(url, tokens["finance"]):
        _corrie("ask", _CORPUS, _FINANCE_QUESTION, note="with the finance token")


def _history(lake: corrie.Lake) -> None:
    _heading("One commit pins the raw files, and all that was made of them")
    taken = {ref.name for ref in lake.refs()}
    names = (f"demo-{number}" for number in range(1, len(taken) + 1))
    _corrie("tag", "create", next(name for name in names if name not in taken))
    _corrie("log", "--limit", "6")
    _corrie("lineage", _RAW)


def _farewell(url: str, tokens: dict[str, str], settings: Settings) -> None:
    _heading("The lake is running")
    lines = {"console": url, "REST": f"{url}/docs", "samples": str(settings.home / "samples")}
    if settings.notebook_url:
        lines["JupyterLab"] = f"{settings.notebook_url}/lab?token={settings.notebook_token}"
    lines |= {f"{name} token": token for name, token in tokens.items()}
    for name, value in lines.items():
        click.echo(f"{name:<15}{value}")
    curl = [
        *("curl", "-sS", f"{url}/v1/corpora/{_CORPUS}/ask"),
        *("-H", f"Authorization: Bearer {tokens['finance']}"),
        *("-H", "Content-Type: application/json"),
        *("-d", json.dumps({"question": _FINANCE_QUESTION})),
    ]
    click.echo(f"\n{shlex.join(curl)}")


def _corrie(*arguments: str, note: str = "") -> None:
    _prompt(f"$ corrie {shlex.join(arguments)}" + (f"   # {note}" if note else ""))
    click.get_current_context().find_root().command.main(arguments, "corrie", standalone_mode=False)


@contextmanager
def _as_caller(url: str, token: str) -> Iterator[None]:
    before = {name: os.environ.get(name, "") for name in ("CORRIE_URL", "CORRIE_TOKEN")}
    os.environ.update(CORRIE_URL=url, CORRIE_TOKEN=token)
    try:
        yield
    finally:
        os.environ.update(before)


def _heading(text: str) -> None:
    click.secho(f"\n== {text} ==", bold=True)


def _prompt(text: str) -> None:
    click.secho(f"\n{text}", fg="cyan")
