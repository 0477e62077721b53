"""Tables of tokens, grants, vended credentials, the audit log and the ratings of answers."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, Table, Text, false

from corrie.catalog.schema import metadata

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("subject", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("groups", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("revoked", Boolean, nullable=False),
)

grants = Table(
    "grants",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("principal", Text, primary_key=True),
    Column("level", Text, nullable=False),
)

# Grants go by name and credentials by id: these are the names that each id has had.
# For a run, the name is its owner's.
bindings = Table(
    "bindings",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("lasting", Boolean, nullable=False, server_default=false()),  # in expired history
)

# An entry that holds what `maker` read of the corpus `source`: see auth/closures.py.
closures = Table(
    "closures",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("maker", Text, primary_key=True),
    Column("closed_to", Text),  # NULL: an admin has since given it grants
)

# Prefixes handed to remote writers and not yet committed.
open_writes = Table(
    "open_writes",
    metadata,
    Column("prefix", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("renewed_at", Double, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("subject", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", JSON, nullable=False),
)

# What came of each question. The question itself is in its audit `event`, and goes with that.
answers = Table(
    "answers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("event", BigInteger, nullable=False, index=True),
    Column("declined", Boolean, nullable=False),
    Column("helpful", Boolean),
    Column("comment", Text),
)
