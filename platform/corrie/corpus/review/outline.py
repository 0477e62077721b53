"""The headings of a document. Its text does not mark them, but its chunks name their sections."""

from corrie.corpus.versions.view import View


def headings(view: View, path: str, hash: str | None) -> list[str]:
    """Sorted. A version that has lost its index has none."""
    seen, revision = view.find(path, hash)
    if view.version.lance is None:
        return []
    found = view.version.chunks().scan([seen.record.key(revision)], ["section"])
    sections = {section for rows in found for section in rows["section"].drop_null().to_pylist()}
    return sorted({heading for section in sections for heading in section.split(" > ")})
