"""The value types of lineage: records, their inputs and flags, and stored models."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from corrie.catalog.model import SHORT_ID
from corrie.connections.selections import Selection
from corrie.versioning.changes import EntryName

ModelKind = Literal["embedder", "lora"]
RUN = "run"
SELECTIONS = "selections"
"""Their key in a record's stored settings."""


@dataclass(frozen=True, order=True)
class Input(EntryName):
    """An entry that was read, under its name at the record's commit."""


@dataclass(frozen=True)
class Model:
    """A model that a run made: a version in MLflow's registry, or any other name."""

    name: str
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name}/{self.version}" if self.version else self.name


@dataclass(frozen=True)
class UsedDocument:
    """One content of a document that a model was trained on. `path` is filled in on reading."""

    corpus: str
    id: str
    hash: str
    path: str = ""


@dataclass(frozen=True)
class Flag:
    """A warning that a model was trained on a document that its audience may no longer read.

    `path` is None unless the caller may read the document, and always once it is erased.
    """

    cause: Literal["revoked", "erased"]
    corpus: str
    path: str | None = None

    def __str__(self) -> str:
        what = f"{self.corpus}/{self.path}" if self.path else f"a document of {self.corpus}"
        return f"{what} was {self.cause} after training"


@dataclass(frozen=True, repr=False)
class Record:
    """One training run and its data. `lake.ref(record.commit)` reads exactly that data.

    `run` is its id in MLflow, and `settings` are a fine-tuning's. `warning` says why `models` may
    lack some. `selections` has the splits and filters through which it read tables and datasets.
    Inputs and documents that the caller may not read are left out.
    """

    id: str
    name: str
    commit: str
    author: str
    time: datetime
    models: tuple[Model, ...]
    inputs: tuple[Input, ...]
    audience: tuple[str, ...]
    documents: int
    flags: tuple[Flag, ...]
    run: str | None
    settings: dict[str, str]
    warning: str | None
    selections: tuple[Selection, ...] = ()

    def __repr__(self) -> str:
        facts = [
            ("run", f"{self.name}, by {self.author}, {self.time:%Y-%m-%d %H:%M} UTC"),
            ("record", self.id),
            ("commit", self.commit[:SHORT_ID]),
            ("read", ", ".join(map(str, self.inputs))),
            *(("selected", str(s)) for s in self.selections if s.split or s.filter),
            ("audience", ", ".join(self.audience)),
            ("documents", f"{self.documents:,}" if self.audience else ""),
            *self.settings.items(),
            ("warning", self.warning),
            *(("FLAGGED", str(flag)) for flag in self.flags),
        ]
        title = ", ".join(map(str, self.models)) or self.name
        width = max(len(label) for label, _ in facts)
        return "\n".join([title, *(f"  {label:{width}}  {text}" for label, text in facts if text)])


@dataclass(frozen=True, repr=False)
class StoredModel:
    """A fine-tuned model in the lake. As text it is `lake:NAME/VERSION`, which a rebuild takes.

    `base` is the model that it was made from, and `hash` names its files. `record` has its
    audience, its commit and its flags.
    """

    name: str
    version: int
    kind: ModelKind
    base: str
    hash: str
    bytes: int
    metrics: dict[str, float]
    record: Record

    def __str__(self) -> str:
        return f"lake:{self.name}/{self.version}"

    def __repr__(self) -> str:
        record = self.record
        metrics = ", ".join(f"{name} {value:,.6g}" for name, value in self.metrics.items())
        learnt = f"{record.documents:,} documents, for {', '.join(record.audience)}"
        return "\n".join([f"{self}: {learnt}", metrics, *(f"FLAGGED: {f}" for f in record.flags)])


@dataclass(frozen=True)
class Link:
    """One hop of lineage: `target`, which may be a run, was made from `source`.

    `path` is the file, folder or glob that was read of a set of files. `read_at` has each commit at
    which the source was read, newest first, and `written_at` is the target's after the newest.
    """

    source: Input
    path: str
    read_at: tuple[str, ...]
    target: Input
    written_at: str


@dataclass(frozen=True, repr=False)
class Trace:
    """The lineage of one name, over any number of hops.

    `made_by` and `used_by` are runs, newest first. `upstream` leads back to the raw files, and
    `downstream` on to all that was made of it; both start with the nearest links.
    """

    made_by: tuple[Record, ...]
    used_by: tuple[Record, ...]
    upstream: tuple[Link, ...] = ()
    downstream: tuple[Link, ...] = ()

    def __repr__(self) -> str:
        back = [(link.target, link.source, _read(link)) for link in self.upstream]
        on = [(link.source, link.target, _written(link)) for link in self.downstream]
        parts = (
            _runs("Made by", self.made_by),
            "\n".join(["Made from:", *_tree(back)] if back else []),
            "\n".join(["Made into:", *_tree(on)] if on else []),
            _runs("Used by", self.used_by),
        )
        return "\n\n".join(filter(None, parts))


def _runs(title: str, records: Sequence[Record]) -> str:
    return "\n\n".join([f"{title} {len(records)} run(s):", *map(repr, records)] if records else [])


def _read(link: Link) -> str:
    newest, *earlier = link.read_at
    what = f"{link.source}/{link.path}" if link.path else link.source
    return f"{what} at {newest[:SHORT_ID]}" + (f" and {len(earlier):,} earlier" if earlier else "")


def _written(link: Link) -> str:
    part = f", from {link.path}" if link.path else ""
    return f"{link.target} at {link.written_at[:SHORT_ID]}{part}"


def _tree(hops: Sequence[tuple[Input, Input, str]]) -> Iterator[str]:
    """Indented lines, from each hop's start, end and label. What repeats is unfolded once."""
    below = defaultdict(list)
    for start, end, label in hops:
        below[start].append((end, label))
    while below:
        root = next(iter(below))
        waiting = [(1, root, str(root))]
        while waiting:
            depth, node, label = waiting.pop()
            yield "  " * depth + label
            waiting += [(depth + 1, *hop) for hop in reversed(below.pop(node, []))]
