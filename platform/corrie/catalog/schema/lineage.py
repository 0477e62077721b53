"""Tables that record which data each run, model and entry was made from."""

from sqlalchemy import JSON, Column, Double, Index, Integer, Table, Text

from corrie.catalog.schema import metadata

lineage_records = Table(
    "lineage_records",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("commit", Text, nullable=False),
    Column("pin", Text, nullable=False),  # shown to nobody, so that nobody can release it
    Column("author", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("audience", JSON, nullable=False),
    Column("run", Text, index=True),  # MLflow's id
    Column("settings", JSON, nullable=False),
)

lineage_inputs = Table(
    "lineage_inputs",
    metadata,
    Column("record", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True, index=True),
    Column("entry", Text, nullable=False, index=True),  # its id, which outlasts a rename
)

lineage_models = Table(
    "lineage_models",
    metadata,
    Column("record", Text, primary_key=True),
    Column("name", Text, primary_key=True, index=True),
    Column("version", Text, primary_key=True),
)

# One row for each read of a write: see commits/derivations.py.
derivations = Table(
    "derivations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("earlier", JSON, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("entry", Text, nullable=False, index=True),
    Column("commit", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("source_kind", Text, nullable=False),
    Column("source_name", Text, nullable=False),
    Column("source_entry", Text, nullable=False, index=True),
    Column("source_origins", JSON, nullable=False),
    Column("source_commit", Text, nullable=False),
    Column("source_path", Text, nullable=False),
)

# No paths: those stay in the corpus, where rights and erasure reach them.
lineage_documents = Table(
    "lineage_documents",
    metadata,
    Column("record", Text, primary_key=True),
    Column("corpus", Text, primary_key=True),
    Column("document", Text, primary_key=True),
    Column("hash", Text, nullable=False),  # empty once the document is erased
    Index("lineage_documents_by_document", "document"),
)
