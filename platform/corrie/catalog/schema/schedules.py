"""The table of the syncs that the service repeats."""

from sqlalchemy import JSON, Column, Double, Table, Text

from corrie.catalog.schema import metadata

schedules = Table(
    "schedules",
    metadata,
    Column("id", Text, primary_key=True),
    Column("ref", Text, nullable=False),
    Column("corpus", Text, nullable=False),
    Column("name", Text, nullable=False),  # the source's, as its documents have it
    Column("source", Text, nullable=False),
    Column("options", JSON, nullable=False),
    Column("principal", JSON, nullable=False),
    Column("every", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("next_at", Double, nullable=False),
    Column("job", Text),  # the latest
    Column("succeeded_at", Double),
    Column("result", JSON(none_as_null=True)),
    Column("failed_at", Double),
    Column("error", Text),
)
