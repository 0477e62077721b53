from sqlalchemy import JSON, Column, Integer, Table, Text

from corrie.catalog.schema import metadata

# Fine-tuned models. The lineage record says who may have one, and the files lie in models/HASH/.
stored_models = Table(
    "stored_models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("record", Text, nullable=False, unique=True),
    Column("format", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("base", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Column("files", JSON, nullable=False),  # each one's size, by its path
    Column("metrics", JSON, nullable=False),
)
