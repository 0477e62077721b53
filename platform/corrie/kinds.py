"""The kinds of entry that a commit holds, and what each one needs of the layers below it.

Access, the catalog and storage know a kind only by its line here. It is plain data, so that they
import none of a kind's libraries. Whatever a kind does not ask for, it does not get.
"""

from dataclasses import dataclass
from typing import Literal

from corrie.errors import InvalidInputError


@dataclass(frozen=True)
class KindSpec:
    """The declaration of one kind. With the defaults, only admins can see its entries."""

    code: str | None = None
    """Its subclass of `catalog.kind.Kind`, as `module:Class`."""
    folder: str | None = None
    """The top folder of its objects in the bucket."""
    readers: Literal["admins", "grants", "own rules"] = "admins"
    """With "own rules", every caller reaches an entry, and the kind's code filters its parts."""
    credentials: bool = False
    """Remote callers get storage credentials for the entries that they may read."""
    parent: str | None = None
    """The kind whose grants cover its entries, which are then named `PARENT.NAME`."""
    shares_names: str | None = None
    """The kind with which it has one set of names, and so one set of grants."""
    field_ids: bool = False
    """The catalog numbers its columns, so that no two branches use one id."""
    content_addressed: bool = False
    """An object may be written again, with the same bytes, after its commit.

    Since writes share such objects, no caller gets credentials that write there.
    """
    version_macro: bool = False
    """SQL has `KIND_version(name)`, by which a merge check names the version of an entry."""
    noun: str | None = None
    """What messages call one entry, if not by the kind's name."""


KINDS = {
    "namespace": KindSpec(readers="grants"),
    "table": KindSpec(
        "corrie.warehouse.kind:TableKind",
        "tables/",
        readers="grants",
        credentials=True,
        parent="namespace",
        field_ids=True,
    ),
    "corpus": KindSpec(
        "corrie.corpus.kind:CorpusKind",
        "corpora/",
        readers="own rules",
        content_addressed=True,
        version_macro=True,
    ),
    "dataset": KindSpec(
        "corrie.training.kind:DatasetKind", "datasets/", readers="grants", credentials=True
    ),
    "view": KindSpec(
        "corrie.views.kind:ViewKind", readers="grants", parent="namespace", shares_names="table"
    ),
    "files": KindSpec(
        "corrie.files.kind:FilesKind",
        "files/",
        readers="grants",
        credentials=True,
        content_addressed=True,
        noun="set of files",
    ),
}
STORED = tuple(name for name, kind in KINDS.items() if kind.folder)
"""The kinds that keep objects. The catalog holds all of a namespace or a view."""
SCOPES = tuple(name for name, kind in KINDS.items() if kind.readers == "grants")
"""The kinds that a grant can name."""


TABLE_FUNCTIONS = {
    "files": ("files", "corrie.files.relations:files"),
    "documents": ("corpus", "corrie.corpus.relations:documents"),
    "search": ("corpus", "corrie.corpus.relations:search"),
    "samples": ("dataset", "corrie.training.relations:samples"),
}
"""SQL's table functions: the kind of entry that each reads, and its code, as `module:function`."""


def rivals(kind: str) -> list[str]:
    """The other kinds that take their names from the same set."""
    shared = KINDS.get(kind, KindSpec()).shares_names
    return [name for name, spec in KINDS.items() if name == shared or spec.shares_names == kind]


def spec_of(kind: str) -> KindSpec:
    if kind not in KINDS:
        raise InvalidInputError(f"{kind!r} is not a kind of entry.")
    return KINDS[kind]


def noun_of(kind: str) -> str:
    return KINDS.get(kind, KindSpec()).noun or kind
