"""Opens one document: its text, or the file that it was made from. Each read is audited."""

from dataclasses import dataclass

from corrie.connections.checkout import Checkout
from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions import versions
from corrie.corpus.versions.versions import Version
from corrie.corpus.versions.view import View, Visible


@dataclass
class DocumentText:
    """`headings` are the lines of the text that name a section, if they were asked for."""

    text: str
    commit: str
    title: str
    approved: bool
    headings: list[str]


def text(
    checkout: Checkout, name: str, path: str, hash: str | None, *, headings: bool = False
) -> DocumentText:
    view, seen, revision = _open(checkout, name, path, hash)
    return DocumentText(
        versions.read_file(view.version.store, revision.text_hash).decode(),
        view.commit,
        revision.title,
        seen.rights.approval(seen.record, revision) is not None,
        _headings(view.version, seen.record, revision) if headings else [],
    )


def original(checkout: Checkout, name: str, path: str, hash: str | None) -> bytes:
    view, _, revision = _open(checkout, name, path, hash)
    return versions.read_file(view.version.store, revision.hash)


def _open(
    checkout: Checkout, name: str, path: str, hash: str | None
) -> tuple[View, Visible, Revision]:
    view = View.open(checkout, name)
    seen, revision = view.find(path, hash)
    read = {"corpus": view.name, "commit": view.commit, "documents": [seen.record.id]}
    checkout.connection.record("docs.read", read)
    return view, seen, revision


def _headings(version: Version, record: Record, revision: Revision) -> list[str]:
    """The text does not mark them, but chunks name their sections. With no index there are none."""
    if version.lance is None:
        return []
    found = version.chunks().scan([record.key(revision)], ["section"])
    sections = {section for rows in found for section in rows["section"].drop_null().to_pylist()}
    return sorted({heading for section in sections for heading in section.split(" > ")})
