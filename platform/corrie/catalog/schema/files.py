"""The table by which an erasure changes old versions of a set of files, and no commit."""

from sqlalchemy import Column, Table, Text

from corrie.catalog.schema import metadata

# An entry's location is the key of its root, unless a row here names another.
remapped_roots = Table(
    "remapped_roots",
    metadata,
    Column("location", Text, primary_key=True),
    Column("root", Text, nullable=False),
)
