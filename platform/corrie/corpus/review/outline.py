"""The headings of a document. Its text does not mark them, but its chunks name their sections."""

from corrie.corpus.records.record import Record, Revision
from corrie.corpus.versions.versions import Version


def headings(version: Version, record: Record, revision: Revision) -> list[str]:
    """Sorted. A version that has lost its index has none."""
    if version.lance is None:
        return []
    found = version.chunks().scan([record.key(revision)], ["section"])
    sections = {section for rows in found for section in rows["section"].drop_null().to_pylist()}
    return sorted({heading for section in sections for heading in section.split(" > ")})
